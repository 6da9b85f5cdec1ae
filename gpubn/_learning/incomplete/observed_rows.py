"""What the observed cells of a completed table say about an edge, or about a curve."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._blocks import Blocks
from gpubn._families import Parents, as_batch, without_parent
from gpubn._learning.incomplete.rows import Block
from gpubn._learning.parameters import family_forms
from gpubn._network.conditionals.table import cell_counts
from gpubn._scoring.definitions import score_on_part
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset
from gpubn.scores import Score

# Another parent must be observed too, unless that would leave less than this share of the rows.
_LEAST_SHARE = 0.5
# In a long table, a family's cells stand for its rows if they are no more than so many.
_MAX_CELLS = 1 << 15

# It stands for the rows that show all these variables.
Shown = frozenset[int]


class ObservedRows:
    """An edge is judged in the rows that have both its ends, and most of the other parents."""

    def __init__(self, completed: PackedTable, blocks: Blocks[Block]) -> None:
        """`blocks` have the `completed` rows, and show which of their cells were missing."""
        self.completed, self._blocks = completed, blocks
        self._n_missing = blocks.summed(lambda block: np.count_nonzero(block.is_missing, axis=1))
        self._weights: dict[Shown, float] = {}

    def is_lacking(self, child: int, parents: Parents, parent: int) -> bool:
        """Whether some rows show the edge's ends, but not every row shows its family."""
        is_latent = self._n_missing[[child, parent]].max() == self.completed.dataset.n_rows
        return not is_latent and bool(self._n_missing[[child, *parents]].any())

    def weights(self, edges: Sequence[tuple[int, Parents, int]]) -> list[float]:
        """For each child, its parents and one of them: the weight that the edge is judged on."""
        # One pass, after which most edges need no other.
        self._weigh(*(self._shown(x) for y, own, at in edges for x in ([y, at], [y, *own])))
        return [self._weights[self._rows(*edge)] for edge in edges]

    def gains(
        self, child: int, parents: Parents, asked: Sequence[int], score: Score, local: str
    ) -> Floats:
        """What each parent that is asked about adds to the score. It is −inf in too few rows."""
        gains = np.full(len(asked), -np.inf)
        for table, alike in self._tables(child, parents, asked):
            every = tuple(range(len(parents)))
            sets = [every, *(without_parent(every, parents.index(asked[at])) for at in alike)]
            batch = as_batch([(len(parents), own) for own in sets])
            larger, *smaller = score_on_part(table, self.completed.dataset, score, local).precise(
                *batch
            )
            if larger > -np.inf:
                # An edge comes no cheaper for having few rows to show it.
                full, own = (_least_cost(score, x.total) for x in (self.completed, table))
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
        groups: dict[Shown, list[int]] = {}
        for at, parent in enumerate(asked):
            groups.setdefault(self._rows(child, parents, parent), []).append(at)
        for shown, alike in groups.items():
            if self._weights[shown] > 0:
                # NumPy counts the rows as they stand, so nothing is packed.
                family = self._family([*parents, child], shown)
                yield PackedTable(family, "numpy", self.completed.threads, 1), alike

    def _rows(self, child: int, parents: Parents, parent: int) -> Shown:
        kept, every = self._shown([child, parent]), self._shown([child, *parents])
        of_edge, of_family = self._weigh(kept, every)
        if of_family >= _LEAST_SHARE * of_edge:
            return every
        for other in sorted(parents, key=lambda at: (self._n_missing[at], at)):
            if self._weigh(fewer := kept | self._shown([other]))[0] >= _LEAST_SHARE * of_edge:
                kept = fewer
        return kept

    def _shown(self, variables: Iterable[int]) -> Shown:
        return frozenset(at for at in variables if self._n_missing[at])

    def _weigh(self, *sets: Shown) -> list[float]:
        if new := list(set(sets) - self._weights.keys()):
            found = self._blocks.summed(lambda x: [_weight_of(x, shown) for shown in new])
            self._weights.update(zip(new, found, strict=True))
        return [self._weights[shown] for shown in sets]

    def _family(self, members: list[int], shown: Shown) -> Dataset:
        whole = self.completed.dataset
        # The last axis is for the member that was set, after a place for none.
        empty = whole.empty.select(members)
        shape = [*empty.arities.tolist(), 1 if empty.intervened is None else len(members) + 1]
        if not (whole.is_long and 0 < math.prod(shape) <= _MAX_CELLS):
            return whole.of_blocks(self._blocks.mapped(partial(_taken, members, shown)))
        counts = self._blocks.summed(partial(_counts, members, shown, shape))
        *codes, were_set = cells = np.nonzero(counts)
        intervened = None if empty.intervened is None else were_set.astype(np.int32) - 1
        rows = empty.with_codes(np.array(codes, np.uint8))
        return replace(rows, weights=counts[cells], intervened=intervened)


def _are_shown(block: Block, shown: Shown) -> Flags:
    kept = np.ones(block.rows.n_rows, np.bool_)
    kept[block.n_complete :] = ~block.is_missing[list(shown)].any(axis=0)
    return kept if block.rows.weights is None else kept & (block.rows.weights > 0)


def _weight_of(block: Block, shown: Shown) -> float:
    kept, weights = _are_shown(block, shown), block.rows.weights
    return float(np.count_nonzero(kept) if weights is None else weights @ kept)


def _taken(members: list[int], shown: Shown, block: Block) -> Dataset:
    return block.rows.select(members).take(_are_shown(block, shown))


def _counts(members: list[int], shown: Shown, shape: list[int], block: Block) -> Floats:
    rows, weights = block.rows.select(members), _are_shown(block, shown).astype(np.float64)
    were_set = [] if rows.intervened is None else [(rows.intervened + 1).astype(np.uint8)]
    weights = weights if rows.weights is None else weights * rows.weights
    return cell_counts([*rows.codes, *were_set], shape, weights)


def _least_cost(score: Score, n_rows: float) -> float:
    """The part of an edge's cost that grows with the rows, if it has one parameter."""
    return score._parameter_cost(n_rows) + score._edge_cost(1, n_rows)
