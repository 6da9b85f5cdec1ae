"""Remembering the rows that `Scorer.additions` has answered."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Integers
from gpubn._scoring.scorer import Parents, Scorer, padded

Family: TypeAlias = tuple[int, Parents]

_MOST_REMEMBERED_BYTES = 1 << 29


def with_parent(parents: Parents, parent: int) -> Parents:
    return tuple(sorted((*parents, parent)))


def without_parent(parents: Parents, parent: int) -> Parents:
    return tuple([other for other in parents if other != parent])


def batch(families: Sequence[Family]) -> tuple[np.ndarray, np.ndarray]:
    """Families as the children and parents that a `Scorer` takes."""
    children = np.array([child for child, _ in families], dtype=np.int32)
    return children, padded([parents for _, parents in families])


class Additions:
    """A family's row holds its score with each variable added, and its own at the child."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._rows: dict[Family, Integers] = {}
        self._scores: dict[Family, int] = {}

    def _known(self, family: Family) -> Integers | None:
        return self._rows.get(family) if family[1] else self._scorer.singles[family[0]]

    def rows(self, families: Sequence[Family]) -> list[Integers]:
        if 8 * self._scorer.n * len(self._rows) > _MOST_REMEMBERED_BYTES:
            self._rows.clear()
        if new := [family for family in families if family[1] and family not in self._rows]:
            self._rows.update(zip(new, self._scorer.additions(*batch(new)), strict=True))
        singles = self._scorer.singles
        return [self._rows[family] if family[1] else singles[family[0]] for family in families]

    def scores(self, families: Sequence[Family]) -> list[int]:
        """Each family's own score."""
        if new := [
            x for x in dict.fromkeys(families) if x not in self._scores and not self._recall(x)
        ]:
            self._scores.update(zip(new, self._scorer.families(*batch(new)).tolist(), strict=True))
        return [self._scores[family] for family in families]

    def _recall(self, family: Family) -> bool:
        child, parents = family
        row, column = self._known(family), child
        for parent in parents if row is None else ():
            row, column = self._known((child, without_parent(parents, parent))), parent
            if row is not None:
                break
        if row is not None:
            self._scores[family] = int(row[column])
        return row is not None
