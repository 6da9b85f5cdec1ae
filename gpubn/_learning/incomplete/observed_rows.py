"""What the observed cells of a completed table say about an edge, or about a curve."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpubn._arrays import Codes, Flags, Floats
from gpubn._families import Parents, as_batch, without_parent
from gpubn._learning.parameters import family_forms
from gpubn._scoring.definitions import score_on_part
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE
from gpubn.scores import Score

# Another parent must be observed too, unless that would leave less than this share of the rows.
_LEAST_SHARE = 0.5


class ObservedRows:
    """An edge is judged in the rows that have both its ends, and most of the other parents."""

    def __init__(self, completed: PackedTable, codes: Codes) -> None:
        """`codes` shows which cells of the `completed` rows were missing."""
        self._table, self._is_seen = completed, codes != MISSING_CODE
        self._n_seen = np.count_nonzero(self._is_seen, axis=1)

    def is_lacking(self, child: int, parents: Parents, parent: int) -> bool:
        """Whether some rows show the edge's ends, but not every row shows its family."""
        is_latent = not self._n_seen[[child, parent]].all()
        return not is_latent and self._n_seen[[child, *parents]].min() < self._is_seen.shape[1]

    def rows(self, child: int, parents: Parents, parent: int) -> Flags:
        kept = self._is_seen[child] & self._is_seen[parent]
        least = _LEAST_SHARE * self.weight_of(kept)
        for other in sorted(parents, key=lambda at: (-self._n_seen[at], at)):
            if self.weight_of(fewer := kept & self._is_seen[other]) >= least:
                kept = fewer
        weights = self._table.dataset.weights
        return np.asarray(kept if weights is None else kept & (weights > 0))

    def weight_of(self, rows: Flags) -> float:
        weights = self._table.dataset.weights
        return float(np.count_nonzero(rows) if weights is None else weights @ rows)

    def gains(
        self, child: int, parents: Parents, asked: Sequence[int], score: Score, local: str
    ) -> Floats:
        """What each parent that is asked about adds to the score. It is −inf in too few rows."""
        gains = np.full(len(asked), -np.inf)
        for table, alike in self._tables(child, parents, asked):
            every = tuple(range(len(parents)))
            sets = [every, *(without_parent(every, parents.index(asked[at])) for at in alike)]
            batch = as_batch([(len(parents), own) for own in sets])
            larger, *smaller = score_on_part(table, self._table.dataset, score, local).precise(
                *batch
            )
            if larger > -np.inf:
                # An edge comes no cheaper for having few rows to show it.
                full, own = (_least_cost(score, x.total) for x in (self._table, table))
                gains[alike] = larger - np.array(smaller) - (full - own)
        return gains

    def lines(
        self, child: int, parents: Parents, asked: Sequence[int], score: Score | None
    ) -> set[int]:
        """Those of the parents that are asked about which need no curve."""
        curved, dag = set(), [*[()] * len(parents), tuple(range(len(parents)))]
        for table, alike in self._tables(child, parents, asked):
            places = family_forms(table, dag, "auto", score)[-1].curved
            curved |= {asked[at] for at in alike} & {parents[place] for place in places}
        return set(asked) - curved

    def _tables(
        self, child: int, parents: Parents, asked: Sequence[int]
    ) -> Iterator[tuple[PackedTable, list[int]]]:
        """The family's columns in each set of rows, with the places in `asked` that rest on it."""
        groups: dict[bytes, list[int]] = {}
        for at, parent in enumerate(asked):
            groups.setdefault(self.rows(child, parents, parent).tobytes(), []).append(at)
        family = self._table.dataset.select([*parents, child])
        for flags, alike in groups.items():
            if (kept := np.frombuffer(flags, np.bool_)).any():
                # NumPy counts the rows as they stand, so nothing is packed.
                yield PackedTable(family.take(kept), "numpy", self._table.threads, 1), alike


def _least_cost(score: Score, n_rows: float) -> float:
    """The part of an edge's cost that grows with the rows, if it has one parameter."""
    return score._parameter_cost(n_rows) + score._edge_cost(1, n_rows)
