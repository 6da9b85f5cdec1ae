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

    def known(self, family: Family) -> Integers | None:
        return self._rows.get(family) if family[1] else self._scorer.singles[family[0]]

    def rows(self, families: Sequence[Family]) -> list[Integers]:
        if 8 * self._scorer.n * len(self._rows) > _MOST_REMEMBERED_BYTES:
            self._rows.clear()
        if new := [family for family in families if family[1] and family not in self._rows]:
            self._rows.update(zip(new, self._scorer.additions(*batch(new)), strict=True))
        singles = self._scorer.singles
        return [self._rows[family] if family[1] else singles[family[0]] for family in families]

    def scores(self, families: Sequence[Family]) -> list[int]:
        """Each family's own score, counted only if no row at hand holds it."""
        scores = {family: self._recall(*family) for family in families}
        if new := [family for family, score in scores.items() if score is None]:
            scores.update(zip(new, self._scorer.families(*batch(new)).tolist(), strict=True))
        return [scores[family] or 0 for family in families]

    def _recall(self, child: int, parents: Parents) -> int | None:
        if (row := self.known((child, parents))) is not None:
            return int(row[child])
        for at, parent in enumerate(parents):
            if (row := self.known((child, parents[:at] + parents[at + 1 :]))) is not None:
                return int(row[parent])
        return None
