"""Two ways to make the copies of incomplete rows, neither of which depends on the rows' order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Words, numbered
from gpubn._blocks import one_block
from gpubn._learning.incomplete import latent
from gpubn._learning.incomplete.chained_equations import chained
from gpubn._learning.incomplete.rows import FOR_A_SCORE, Block, Completion, Effort, IncompleteRows
from gpubn._network.conditionals.base import Values
from gpubn._network.inference.row_random import generator, mixed
from gpubn._scoring.definitions import needs_counts
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset, find_repeats, row_hashes
from gpubn.scores import Score

# Up to so many rows, the complete ones are sorted too.
_MAX_SORTED = 40_000


def laid_out(
    table: PackedTable, local: str, effort: Effort, seed: int, *, held: bool = False
) -> IncompleteRows:
    """A table is held if it is short, or if its sample has a variable that no row shows."""
    dataset = table.dataset
    held = held or not dataset.is_long or any(_is_unseen(dataset.representative()))
    return (HeldRows if held else LongRows)(table, local, effort, seed)


def for_score(
    table: PackedTable,
    score: Score,
    local: str,
    effort: Effort = FOR_A_SCORE,
    seed: int = 0,
    *,
    held: bool = False,
) -> IncompleteRows:
    """With a fixed seed, so that a graph has one score."""
    local = "conditional" if needs_counts(score) else local
    return laid_out(table.as_scored_by(score), local, effort, seed, held=held)


class HeldRows(IncompleteRows):
    """One block in memory, whose copies stand in the order of what they hold."""

    def _laid_out(self, dataset: Dataset) -> Dataset:
        dataset = (dataset.held() if dataset.is_long else dataset.representative()).detached()
        self._complete, others = map(np.flatnonzero, _complete_and_not(dataset))
        self._others = others[dataset.take(others).rows_by_content()]
        if dataset.n_rows <= _MAX_SORTED:
            # Then not even the rounding depends on the order, which a draw could magnify.
            self._complete = self._complete[dataset.take(self._complete).rows_by_content()]
        self.n_complete, self.incomplete = len(self._complete), dataset.take(self._others)
        weights = self.incomplete.row_weights
        self.incomplete_weight, self.is_lacking = float(weights.sum()), _is_lacking(self.incomplete)
        self.has_latent = not self.n_complete and bool(_is_unseen(self.incomplete).any())
        rate = self._rate(len(weights), self.incomplete_weight, self.n_complete)
        times = np.maximum(np.rint(rate * weights), 1).astype(np.int64)
        # For each row of a completion: the table's row behind it, and its share of that row.
        self.sources = np.append(self._complete, self._others.repeat(times))
        self.shares = np.append(np.ones(self.n_complete), (1 / times).repeat(times))
        self.unfilled, self.n_rows = _weighted(dataset, self.sources, self.shares), len(self.shares)
        self.blocks = one_block(Block.of(self.unfilled, self.n_complete))
        if not self.has_regressions:
            distinct = self.incomplete.distinct()
            self.distinct, self.n_distinct = one_block(distinct), distinct.n_rows
        return dataset

    def _first_filler(self, n_sweeps: int) -> Callable[[Block], Values]:
        random = self.random()
        values, _ = chained(self.unfilled, self.n_complete, n_sweeps, random, self.is_lacking)
        is_latent = np.isnan(values).any(axis=1)
        for at in np.flatnonzero(is_latent):
            values[at] = latent.equal_groups(values[~is_latent], self.table.arities[at], random)
        return lambda _: values

    def with_points(self, rows: Integers, shares: Floats, values: Floats) -> Completion:
        """With other copies, which are of these `incomplete` rows."""
        sources = np.append(self._complete, self._others[rows])
        unfilled = _weighted(self.dataset, sources, np.append(np.ones(self.n_complete), shares))
        return self.completion(one_block(Block.of(unfilled, self.n_complete).with_values(values)))


class LongRows(IncompleteRows):
    """The rows stay in their blocks, and a copy's draws come from a hash of what it holds.

    Equal rows would then get equal draws, which would pass for strong evidence. So the incomplete
    rows that the sample has, as it has all common ones, are pooled over the blocks, and dealt out
    to them again as numbered copies.
    """

    def _laid_out(self, dataset: Dataset) -> Dataset:
        self._sample = sample = dataset.representative()
        common = sample.take(_complete_and_not(sample)[1])
        hashes, firsts = np.unique(row_hashes(common), return_index=True)
        if len(firsts) == common.n_rows:
            hashes, firsts = hashes[:0], firsts[:0]  # No row repeats much.
        blocks, unit = dataset.in_blocks(self.table.threads), self.table.unit
        found = blocks.summed(partial(_census, hashes, unit))
        pooled, others = found.pooled * unit, found.other_weight * unit
        self.incomplete_weight, self.is_lacking = pooled.sum() + others, found.is_lacking
        self.n_distinct = len(hashes) + found.n_others
        self.pattern = np.array([0, MISSING_CODE], np.uint8) * self.is_lacking[:, None]
        pool = common.take(firsts, pooled).detached()
        hands = [pool.take(x) for x in np.array_split(np.arange(pool.n_rows), found.n_blocks)]
        rates = [
            self._rate(max(n_rows, 1), weight, dataset.n_rows)
            for n_rows, weight in ((found.n_others, others), (pool.n_rows, pooled.sum()))
        ]
        is_weighted = dataset.empty.weights is not None or min(rates) < 1
        parts = blocks.mapped(partial(_parts, hashes), hands)
        self.blocks = parts.mapped(partial(_block, rates, is_weighted))
        if not self.has_regressions:
            self.distinct = parts.viewed(lambda x: x.others.joined(x.pooled))
            if dataset.is_held:  # Then the rarer repeats can be found too, which saves time.
                rows = _without_repeats(dataset.of_blocks(self.distinct))
                self.distinct = rows.in_blocks(self.table.threads)
        self.n_rows = self.blocks.summed(lambda block: block.rows.n_rows)
        return dataset

    def _first_filler(self, n_sweeps: int) -> Callable[[Block], Values]:
        complete, others = map(np.flatnonzero, _complete_and_not(self._sample))
        sample, seed = self._sample.take(np.append(complete, others)), self.seed
        _, chain = chained(sample, len(complete), n_sweeps, self.random(), self.is_lacking)
        return lambda block: chain.filled(block.copies.values(), generator(block.keys, seed))


class _Census(NamedTuple):
    """Of the incomplete rows. Weights are in whole units, so that their sums are exact."""

    n_blocks: int
    pooled: Floats
    n_others: int
    other_weight: float
    is_lacking: Flags


class _Parts(NamedTuple):
    complete: Dataset
    others: Dataset
    pooled: Dataset


def _census(pooled: Words, unit: float, block: Dataset) -> _Census:
    rows = block.take(_complete_and_not(block)[1])
    places, weights = _places_among(pooled, rows), np.rint(rows.row_weights / unit)
    sums = np.bincount(places + 1, weights, len(pooled) + 1).astype(np.float64)
    return _Census(1, sums[1:], int((places < 0).sum()), sums[0], _is_lacking(rows))


def _parts(pooled: Words, block: Dataset, hand: Dataset) -> _Parts:
    complete, rows = (block.take(flags).detached() for flags in _complete_and_not(block))
    return _Parts(complete, rows.take(_places_among(pooled, rows) < 0), hand)


def _block(rates: list[float], is_weighted: bool, parts: _Parts) -> Block:
    copies, keys = zip(*map(_copies, parts[1:], rates), strict=True)
    rows = parts.complete.joined(*copies)
    rows = rows.reweighted(rows.row_weights if is_weighted else None)
    return Block.of(rows, parts.complete.n_rows, np.concatenate(keys))


def _copies(rows: Dataset, rate: float) -> tuple[Dataset, Words]:
    """With their keys. Each weighs 1 / `rate`, but a row's first one has all that is left."""
    weights = rows.row_weights
    times = np.maximum(np.floor(weights * rate), 1)
    sources, numbers = numbered(times)
    shares = np.where(numbers, 1 / rate, (weights - (times - 1) / rate)[sources])
    keys = mixed(row_hashes(rows) ^ weights.view(np.uint64))[sources] + numbers.view(np.uint64)
    return rows.take(sources, shares).detached(), keys


def _without_repeats(rows: Dataset) -> Dataset:
    if (repeats := find_repeats(rows)) is None:
        return rows
    return rows.take(repeats.examples, np.bincount(repeats.kinds, rows.weights).astype(np.float64))


def _places_among(hashes: Words, rows: Dataset) -> Integers:
    """Where each row's hash stands among these ascending ones, or -1."""
    if not len(hashes):
        return np.full(rows.n_rows, -1)
    places = np.searchsorted(hashes[:-1], own := row_hashes(rows))
    return np.where(hashes[places] == own, places, -1)


def _complete_and_not(dataset: Dataset) -> tuple[Flags, Flags]:
    """Among the rows that have a weight."""
    weighs, is_complete = dataset.row_weights > 0, dataset.codes.max(axis=0) != MISSING_CODE
    return is_complete & weighs, ~is_complete & weighs


def _is_lacking(dataset: Dataset) -> Flags:
    return np.asarray(dataset.codes.max(axis=1, initial=0) == MISSING_CODE)


def _is_unseen(dataset: Dataset) -> Flags:
    return np.asarray(dataset.codes.min(axis=1, initial=MISSING_CODE) == MISSING_CODE)


def _weighted(dataset: Dataset, sources: Integers, shares: Floats) -> Dataset:
    return dataset.take(sources, dataset.row_weights[sources] * shares)
