"""Counting a table that is kept in blocks. Each block is counted where it is, by its own back end.

A sum of n ln n does not add up across blocks, so the counts themselves come back, and are scored
here. That gives the very integers that one back end would give for the whole table.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Positions, distinct_rows, to_host
from gpubn._backends import build_backend
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend, Penalties, arity_classes
from gpubn._backends.reference import NumpyBackend
from gpubn._backends.terms import (
    Term,
    cell_prior,
    combination_prior,
    combinations,
    fixed_values,
)
from gpubn._blocks import Blocks
from gpubn._families import unpadded
from gpubn._memory import allowed_memory

# One pass brings back so many counts at most. While they are scored, each takes so many bytes.
_MIN_COUNTS, _MAX_COUNTS, _BYTES_A_COUNT = 1 << 17, 1 << 23, 160
_MAX_AXES = 32


@dataclass(eq=False)
class Shard:
    """One block, packed for the back end of this name."""

    name: str
    codes: Codes
    arities: Positions
    masks: RowMasks
    weights: Integers | None

    @cached_property
    def backend(self) -> Backend:
        # One thread, because it is the blocks that are counted side by side.
        plain = build_backend(self.name, self.codes, self.arities, 1, self.masks)
        return plain if self.weights is None else plain.reweighted(self.weights)

    def __getstate__(self) -> dict[str, Any]:
        """What is on a device stays behind, and is sent again when it is needed."""
        state = vars(self)
        return {key: state[key] for key in state if key != "backend" or self.name != "cuda"}


class SummedBackend(Backend):
    # Each call is a pass over the disk, or a round trip.
    batch_size = 64

    def __init__(
        self, shards: Blocks[Shard], arities: Positions, masks: RowMasks, total: int
    ) -> None:
        """`masks` need only their numbering. `total` is the weight of all rows."""
        self._shards, self._arities, self._masks = shards, arities, masks
        self._n, self._type = len(arities), np.min_scalar_type(total)
        self._max_counts = min(max(allowed_memory() // _BYTES_A_COUNT, _MIN_COUNTS), _MAX_COUNTS)

    def reweighted(self, weights: Integers) -> Self:
        sizes = self._shards.listed(lambda shard: shard.codes.shape[1])
        other = copy(self)
        other._shards = self._shards.mapped(_reweighted, np.split(weights, np.cumsum(sizes)))
        other._type = np.min_scalar_type(int(weights.sum()))
        return other

    def counts(self, columns: Sequence[int], masks: Sequence[int] = ()) -> Integers:
        return np.asarray(self._shards.summed(lambda x: x.backend.counts(columns, masks)))

    def tallies(self, sets: Positions, masks: Positions, first: int) -> Integers:
        # The first state of a variable that is never missing has what its others leave.
        sizes = self._arities[first:]
        starts = (1 + np.cumsum(sizes) - sizes).astype(np.int64)
        is_implied = self._masks.observed[first:-1] < 0
        sent = np.delete(np.arange(1 + sizes.sum()), starts[is_implied])
        found = self._shards.summed(partial(_tallied, sets, masks, first, sent, self._type))
        tables = np.zeros((len(found), 1 + sizes.sum()), np.int64)
        tables[:, sent] = found
        if is_implied.any():
            others = np.add.reduceat(tables, starts, axis=1)[:, is_implied]
            tables[:, starts[is_implied]] = tables[:, :1] - others
        return tables

    def families(
        self, term: Term, children: Positions, parents: Positions, masks: Positions | None = None
    ) -> Integers:
        return self._sums(term, children, parents, np.full(len(parents), self._n), masks)[:, -1]

    def additions(
        self, term: Term, children: Positions, parents: Positions, penalties: Penalties
    ) -> Integers:
        classes = np.searchsorted(arity_classes(self._arities), np.append(self._arities, 1))
        sums = self._sums(term, children, parents, np.zeros_like(children))
        scores = np.maximum(sums - penalties.by_arity[:, classes], penalties.floor)
        is_member = self._are_members(children, parents)
        return np.asarray(np.where(is_member, scores[:, -1:], scores[:, :-1]))

    def gains(self, term: Term, children: Positions, parents: Positions) -> Integers:
        gains = self._sums(term, children, parents, np.zeros_like(children), as_gains=True)
        return np.where(self._are_members(children, parents), 0, gains[:, :-1])

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        sums = self._sums(term, none := np.full(len(sets), -1, np.int32), sets, firsts)
        sums = np.where(self._are_members(none, sets), sums[:, -1:], sums[:, :-1])
        return np.where(np.arange(self._n) < firsts[:, None], 0, sums)

    def _are_members(self, children: Positions, parents: Positions) -> Flags:
        found = np.zeros((len(children), self._n + 1), np.bool_)
        np.put_along_axis(found, np.column_stack([children, parents]), True, axis=1)
        return found[:, :-1]

    def _sums(
        self,
        term: Term,
        children: Positions,
        parents: Positions,
        firsts: Positions,
        further: Positions | None = None,
        *,
        as_gains: bool = False,
    ) -> Integers:
        """[b, y] for family b with each y from `firsts[b]` on, and last for it as it stands."""
        masks = self._masks.of_families(children, parents, further).astype(np.int32)
        members = np.column_stack([parents, children]).astype(np.int32)
        first_of_all = int(firsts.min(initial=self._n))
        sums = np.zeros((len(members), self._n + 1 - first_of_all), np.int64)
        n_counts = combinations(self._arities, members) * (1 + self._arities[first_of_all:].sum())
        for b in np.flatnonzero(n_counts > self._max_counts).tolist():
            if as_gains or first_of_all == self._n:
                sums[b] = self._pooled_sums(term, members[b], masks[b], first_of_all, as_gains)
            else:
                sums[b] = self._one_by_one(term, children[b], parents[b], first_of_all)
        for rows in self._passes(n_counts):
            first = int(firsts[rows].min())
            tables = self.tallies(_without_holes(members[rows]), masks[rows], first)
            batch = children[rows], parents[rows], self._arities, first
            sums[rows, first - first_of_all :] = _scored(term, tables, *batch, as_gains=as_gains)
        return sums if first_of_all == self._n else np.pad(sums, [(0, 0), (first_of_all, 0)])

    def _passes(self, n_counts: Floats) -> Iterator[Integers]:
        rows = np.flatnonzero(n_counts <= self._max_counts)
        cuts = np.flatnonzero(np.diff(np.cumsum(n_counts[rows]) // self._max_counts)) + 1
        return (rows[start:end] for start, end in pairwise([0, *cuts, len(rows)]) if end)

    def _one_by_one(self, term: Term, child: int, parents: Positions, first: int) -> Integers:
        """For a family whose tables with every variable would not fit in one pass."""
        added = np.append(np.arange(first, self._n), -1)
        added[np.isin(added, [child, *parents])] = -1
        larger = np.column_stack([np.tile(parents, (len(added), 1)), added]).astype(np.int32)
        return self.families(term, np.full(len(added), child, np.int32), _without_holes(larger))

    def _pooled_sums(
        self, term: Term, members: Positions, masks: Positions, first: int, as_gains: bool
    ) -> Integers:
        """For a family with too many cells to send, from those that hold any row."""
        child, (parents,) = members.item(-1), unpadded(members[None, :-1])
        own = [*parents, *[child] * (child >= 0)]
        sets = [*([*own, y] for y in range(first, self._n)), own]
        seen = [*self._masks.observed[first:-1], -1]
        questions = [(x, np.append(masks, mask)) for x, mask in zip(sets, seen, strict=True)]
        answers = self._shards.summed(partial(_pooled, questions), add=_pooled_together)
        sums, stem = np.zeros(len(sets), np.int64), np.arange(len(parents), dtype=np.int32)[None]
        place = np.array([len(parents)], np.int32)
        for at, (variables, (codes, weights)) in enumerate(zip(sets, answers, strict=True)):
            if not len(weights):
                continue
            arities, every = self._arities[variables], RowMasks.of_table(codes, None)
            backend = NumpyBackend(codes, arities, every, 1).reweighted(weights)
            is_larger = len(variables) > len(own)
            larger = np.append(stem, [len(own)] * is_larger).astype(np.int32)[None]
            if child < 0:
                # A set's last member stands as it is, or is the variable that is added.
                sums[at] = backend.extensions(term, stem, np.zeros(1, np.int32))[0, -1]
                continue
            sums[at] = backend.families(term, place, larger)[0]
            if as_gains:
                sums[at] -= backend.families(term, place, stem)[0]
        return sums


def _scored(
    term: Term,
    tables: Integers,
    children: Positions,
    parents: Positions,
    arities: Positions,
    first: int,
    *,
    as_gains: bool,
) -> Integers:
    """As `_sums`, from a batch's count tables, in which the child's states follow each other."""
    q, r = combinations(arities, parents), np.append(arities, 1)[children]
    n_combinations = q.astype(np.int64)
    has_child = (children >= 0)[:, None]

    def sums_of(counts: Integers, sizes: Positions) -> Integers:
        """[family, variable], where the variables have these numbers of columns."""
        s, steps = sizes.repeat(sizes), r.repeat(n_combinations)
        margins = np.add.reduceat(counts, np.cumsum(steps) - steps)
        priors = (x(term, q[:, None], s, r[:, None]) for x in (cell_prior, combination_prior))
        cells, combined = (
            _summed_terms(term, *each, sizes)
            for each in zip(
                (counts, margins), priors, (n_combinations * r, n_combinations), strict=True
            )
        )
        return np.asarray(cells - combined * has_child)

    sizes = np.append(1, arities[first:]).astype(np.int32)
    sums = sums_of(tables, sizes)
    if as_gains:
        sums -= sums_of(np.add.reduceat(tables, np.cumsum(sizes) - sizes, axis=1), sizes * 0 + 1)
    return np.roll(sums, -1, axis=1)


def _summed_terms(
    term: Term, counts: Integers, priors: Any, n_lines: Integers, n_columns: Positions
) -> Integers:
    """The sum of the terms over each family's lines and each variable's columns."""
    values, is_filled = np.zeros(counts.shape, np.int64), counts > 0
    if term.prior:
        shape = len(n_lines), counts.shape[1]
        priors = np.broadcast_to(priors, shape).repeat(n_lines, axis=0)[is_filled]
    values[is_filled] = fixed_values(term, counts[is_filled], priors if term.prior else 0.0)
    by_family = np.add.reduceat(values, np.cumsum(n_lines) - n_lines)
    return np.add.reduceat(by_family, np.cumsum(n_columns) - n_columns, axis=1)


def _without_holes(members: Positions) -> Positions:
    return np.take_along_axis(members, np.argsort(members < 0, axis=1, kind="stable"), axis=1)


# What runs where the blocks are


def _tallied(
    sets: Positions, masks: Positions, first: int, sent: Integers, kind: Any, shard: Shard
) -> Any:
    return shard.backend.tallies(sets, masks, first).astype(kind).take(sent, axis=1)


def _reweighted(shard: Shard, weights: Integers) -> Shard:
    return replace(shard, weights=weights)


def _pooled(
    questions: list[tuple[list[int], Positions]], shard: Shard
) -> list[tuple[Codes, Integers]]:
    """For each set of variables and its masks: the distinct rows that count, and their weights."""
    weights = np.ones(shard.codes.shape[1], np.int64) if shard.weights is None else shard.weights
    kept = ((variables, shard.masks.rows_in(masks)) for variables, masks in questions)
    return [_distinct(to_host(shard.codes[x])[:, rows], weights[rows]) for x, rows in kept]


def _pooled_together(
    ones: list[tuple[Codes, Integers]], others: list[tuple[Codes, Integers]]
) -> list[tuple[Codes, Integers]]:
    pairs = zip(ones, others, strict=True)
    return [_distinct(np.hstack([a, b]), np.append(v, w)) for (a, v), (b, w) in pairs]


def _distinct(codes: Codes, weights: Integers) -> tuple[Codes, Integers]:
    shape = (codes.max(axis=1, initial=0) + np.int64(1)).tolist()
    if len(shape) <= _MAX_AXES and math.prod(shape) < 1 << 63:
        # Whole numbers sort many times as fast as rows of bytes.
        cells = np.ravel_multi_index(tuple(codes), shape)
        _, firsts, kinds = np.unique(cells, return_index=True, return_inverse=True)
    else:
        firsts, kinds = distinct_rows(codes)
    return codes[:, firsts], np.bincount(kinds, weights).astype(np.int64)
