"""From rows of counts to sums of a `Term`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from gpubn._arrays import Floats, Integers, Positions
from gpubn._backends import terms
from gpubn._backends.cpu.layout import CELL_ROWS, MEMO_PRIORS, Packed, Workspace
from gpubn._backends.terms import MOST_COMBINATIONS, Term, cell_prior, cell_value, combination_prior
from gpubn._jit import also_compiled, at, helper, signed

# No value is this, so it marks a place in the memo that is not filled yet.
_UNSET = -(1 << 62)

also_compiled(terms.log, terms.log_gamma, cell_value, cell_prior, combination_prior)


@overload(terms.split)
def _split(x):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
    split: Callable[[float], Any] = lambda x: math.frexp(x)  # noqa: E731
    return split


class Tasks(NamedTuple):
    """Task b sums over the cells of its members with each variable from `firsts[b]` on."""

    # A row is the child, or -1 for a plain set, then the other members, padded with -1.
    members: Positions
    firsts: Positions
    # [task, variable], then [task] for the members alone. The first may have no columns.
    extended: Integers
    alone: Integers


@helper
def _slot(memo: Integers, priors: Floats, prior: float) -> int:
    slot = 0
    while slot < MEMO_PRIORS - 1 and priors[slot] != prior and priors[slot] >= 0:
        slot += 1
    if priors[slot] != prior:
        if priors[slot] >= 0:
            slot = int(prior * 1e15 % MEMO_PRIORS)
        priors[slot] = prior
        for count in range(memo.shape[1]):
            memo[slot, count] = _UNSET
        memo[slot, 0] = 0
    return slot


@helper
def _computed(memo: Integers, count: int, prior: float, unit: float, scale: float) -> int:
    value = signed(np.rint(cell_value(count * unit, prior) * scale))
    if count < len(memo):
        memo[count] = value
    return value


@helper
def _value(memo: Integers, count: int, prior: float, unit: float, scale: float) -> int:
    value: int = memo[at(count)] if count < len(memo) else _UNSET
    return value if value != _UNSET else _computed(memo, count, prior, unit, scale)


@helper
def add_values(
    packed: Packed, room: Workspace, term: Term, tasks: Tasks, task: int, low: int, high: int
) -> None:
    """Add to `room.sums` the cells in rows `low` to `high`, which hold whole combinations."""
    arities, offsets = packed.arities, packed.offsets
    counts, totals, live = room.counts, room.totals, room.live
    n, first, child = len(arities), tasks.firsts[task], tasks.members[task, 0]
    q, r = 1.0, arities[child] if child >= 0 else 1
    for place in range(1, tasks.members.shape[1]):
        member = tasks.members[task, place]
        if member >= 0:
            q = min(q * arities[member], MOST_COMBINATIONS)

    n_cells, n_groups, group = 0, 0, -1
    for row in range(low, high):
        if totals[row]:
            live[n_cells] = row
            n_cells += 1
            if child >= 0:
                # Nothing is carried over into a new combination.
                carried = -signed(room.groups[row] == group)
                n_groups += 1 + carried
                group, target = room.groups[row], CELL_ROWS + n_groups - 1
                live[target] = target
                totals[target] = (totals[target] & carried) + totals[row]
                cell, combination = counts[row], counts[target]
                for column in range(at(offsets[first]), at(offsets[n])):
                    combination[column] = (combination[column] & carried) + cell[column]

    for side in range(1 + (child >= 0)):
        begin, end = (CELL_ROWS, CELL_ROWS + n_groups) if side else (0, n_cells)
        arity, prior, memo = 0, -1.0, room.memo[0]
        for y in range(first, n + 1):
            left, right = offsets[y], offsets[y + 1]
            if right - left + 1 != arity:
                arity = right - left + 1
                prior = (
                    combination_prior(term, q, arity, r) if side else cell_prior(term, q, arity, r)
                )
                memo = room.memo[_slot(room.memo, room.priors, prior)]
            total = 0
            for place in range(at(begin), at(end)):
                row = at(live[place])
                rest = totals[row]
                for column in range(at(left), at(right)):
                    rest -= counts[row, column]
                    total += _value(memo, counts[row, column], prior, term.unit, term.scale)
                total += _value(memo, rest, prior, term.unit, term.scale)
            room.sums[y] += -total if side else total


@helper
def hand_over(sums: Integers, tasks: Tasks, task: int) -> None:
    """Move a finished task's sums to its answer, and leave them at zero."""
    n, first = len(sums) - 1, tasks.firsts[task]
    for place in range(tasks.members.shape[1]):
        member = tasks.members[task, place]
        if member >= first:
            sums[member] = sums[n]
    for y in range(first, n):
        tasks.extended[task, y], sums[y] = sums[y], 0
    tasks.alone[task], sums[n] = sums[n], 0
