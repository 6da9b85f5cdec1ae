"""The main move of the chains, which redraws the parents of a few related variables at once.

The block's parent sets are taken away. Each variable then has a mask of the block's members from
which it can be reached, and a parent set has the union of its parents' masks. A choice of sets is
acyclic exactly if the block has an order in which each member's mask holds only earlier members.
So the move draws an order by summing over subsets, and then a set for each member.

That proposes a graph once for each order that fits it. Accepting with the ratio of those numbers,
old to new, leaves the posterior with no prior over orders.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._jit import popcount, unsigned
from gpubn.search._posterior.state import State, set_parents
from gpubn.search._posterior.weights import NOTHING, Weights, decay, scaled

MAX_BLOCK = 8
# A block tries to take on a neighbour so many times for each member that it should have.
_TRIES = 3
# What scanning a set costs beside a step for each parent.
_STEPS_A_SET = 3
# The line of the sums that is for the orders of each subset.
_ORDERS = MAX_BLOCK


class Blocks(NamedTuple):
    # The variable from which each block grows, and how many members it should have.
    firsts: Integers
    sizes: Integers
    # [variable, place]: any of these is as likely to join a block beside it.
    neighbours: Positions
    # [block, ...], at least `n_uniforms` for each.
    uniforms: Floats


class Scratch(NamedTuple):
    members: Integers
    is_member: Flags
    masks: Positions
    # The variables whose masks grew, each as often as it did.
    reached: Positions
    # [member, row of its list].
    set_masks: Positions
    # [member, subset]: the weight of the sets whose masks lie within that subset.
    mantissas: Floats
    exponents: Integers
    # For each member: its proposed row, and its masks before and after.
    proposed: Integers
    old_masks: Integers
    new_masks: Integers
    counts: Integers


def n_uniforms(size: int) -> int:
    return (_TRIES + 2) * size + 1


def new_scratch(weights: Weights) -> Scratch:
    n, longest = len(weights.widths), int(np.diff(weights.starts).max())
    sums = (MAX_BLOCK + 1, 1 << MAX_BLOCK)
    members, proposed, old_masks, new_masks = np.zeros((4, MAX_BLOCK), dtype=np.int64)
    return Scratch(
        members,
        np.zeros(n, dtype=np.bool_),
        np.zeros(n + 1, dtype=np.int32),
        np.empty(n * MAX_BLOCK + 1, dtype=np.int32),
        np.empty((MAX_BLOCK, longest), dtype=np.int32),
        np.empty(sums),
        np.empty(sums, dtype=np.int64),
        proposed,
        old_masks,
        new_masks,
        np.empty(1 << MAX_BLOCK, dtype=np.int64),
    )


def redraw(weights: Weights, state: State, blocks: Blocks, block: int, work: Scratch) -> int:
    """Returns about how many steps its scans took."""
    size = _grow_block(blocks, block, work)
    n_steps, n_reached = 0, _spread_masks(state, work, size)
    is_within = True
    for member in range(size):
        end, x = _scan(weights, work, size, member), work.members[member]
        n_steps += (end - weights.starts[x]) * (weights.widths[x] + _STEPS_A_SET)
        # The way back would be closed, so the way out must be too.
        is_within &= state.rows[x] < end
    is_accepted = is_within and _propose(weights, state.rows, work, size, blocks.uniforms, block)
    for member in range(size):
        x = work.members[member]
        work.is_member[x] = False
        if is_accepted and state.rows[x] != work.proposed[member]:
            set_parents(weights, state, x, work.proposed[member])
    for place in range(n_reached):
        work.masks[unsigned(work.reached[place])] = 0
    return n_steps


def _grow_block(blocks: Blocks, block: int, work: Scratch) -> int:
    """The block does not depend on the graph, which is what detailed balance needs."""
    size, wanted, n_places = 1, blocks.sizes[block], blocks.neighbours.shape[1]
    work.members[0] = blocks.firsts[block]
    work.is_member[work.members[0]] = True
    for attempt in range(_TRIES * wanted):
        if size == wanted:
            break
        spot = blocks.uniforms[block, 2 * wanted + 1 + attempt] * size
        x = blocks.neighbours[work.members[int(spot)], int((spot - int(spot)) * n_places)]
        if not work.is_member[x]:
            work.members[size], work.is_member[x] = x, True
            size += 1
    return size


def _spread_masks(state: State, work: Scratch, size: int) -> int:
    """Hand each member's bit down to all that it reaches, but into no member. Counts `reached`."""
    masks, reached = work.masks, work.reached
    for member in range(size):
        masks[work.members[member]], reached[member] = 1 << member, work.members[member]
    n_done, n_reached = 0, size
    while n_done < n_reached:
        x = unsigned(reached[n_done])
        n_done, slot = n_done + 1, state.firsts[x]
        while slot >= 0:
            child = unsigned(slot >> state.shift)
            gained = (masks[x] & ~masks[child]) * (not work.is_member[child])
            masks[child] |= gained
            reached[unsigned(n_reached)] = child
            n_reached += gained != 0
            slot = state.nexts[unsigned(slot)]
    return n_reached


def _scan(weights: Weights, work: Scratch, size: int, member: int) -> int:
    """Sum one member's sets within each subset of the block, and say at which row that ended.

    A variable alone scans its whole list, so that even its rarest sets come and go.
    """
    x, at = work.members[member], unsigned(member)
    mantissas, exponents = work.mantissas, work.exponents
    for subset in range(1 << size):
        mantissas[at, subset], exponents[at, subset] = 0.0, NOTHING
    first, end, width = weights.starts[x], weights.starts[x + 1], weights.widths[x]
    row, may_cut = first, size > 1
    while row < end:
        mask = 0
        for place in range(width):
            mask |= work.masks[unsigned(weights.parents[unsigned(row), unsigned(place)])]
        work.set_masks[at, unsigned(row - first)] = mask
        # The first set in a bin is its heaviest. Bins that hold the member itself are never read.
        exponent = max(exponents[at, unsigned(mask)], weights.exponents[unsigned(row)])
        exponents[at, unsigned(mask)] = exponent
        mantissas[at, unsigned(mask)] += scaled(weights, row, exponent)
        if may_cut and not mask:
            end, may_cut = weights.cuts[row], False
        row += 1
    _sum_subsets(mantissas, exponents, size, member)
    return int(end)


def _sum_subsets(mantissas: Floats, exponents: Integers, size: int, member: int) -> None:
    at = unsigned(member)
    for other in range(size):
        low, high = 1 << min(other, member), 1 << max(other, member)
        for number in range((1 << size >> 2) * (other != member)):
            # Making room for two bits of 0 gives the subsets that hold neither.
            subset = number + (number & -low)
            subset += subset & -high
            lower, upper = (at, unsigned(subset)), (at, unsigned(subset | 1 << other))
            top = max(exponents[lower], exponents[upper])
            own = mantissas[upper] * decay(top - exponents[upper])
            mantissas[upper] = own + mantissas[lower] * decay(top - exponents[lower])
            exponents[upper] = top


def _propose(
    weights: Weights, rows: Positions, work: Scratch, size: int, uniforms: Floats, block: int
) -> bool:
    """Draw the members' sets, from the last in the order to the first, and say if they stand."""
    _sum_orders(work.mantissas, work.exponents, size)
    earlier, has_new_masks = (1 << size) - 1, False
    for place in range(size):
        member = _draw_last(work.mantissas, work.exponents, earlier, uniforms[block, 2 * place])
        earlier ^= 1 << member
        x = work.members[member]
        row = _draw_set(weights, work, member, earlier, uniforms[block, 2 * place + 1])
        work.proposed[member] = row
        work.old_masks[member] = work.set_masks[member, rows[x] - weights.starts[x]]
        work.new_masks[member] = work.set_masks[member, row - weights.starts[x]]
        has_new_masks |= work.old_masks[member] != work.new_masks[member]
    if not has_new_masks:
        return True
    n_old = _count_orders(work.old_masks, size, work.counts)
    n_new = _count_orders(work.new_masks, size, work.counts)
    return bool(uniforms[block, 2 * size] * n_new < n_old)


def _sum_orders(mantissas: Floats, exponents: Integers, size: int) -> None:
    mantissas[_ORDERS, 0], exponents[_ORDERS, 0] = 1.0, 0
    for subset in range(1, 1 << size):
        top, left = NOTHING, subset
        while left:
            member, rest = unsigned(_lowest(left)), unsigned(subset ^ (left & -left))
            top, left = (
                max(top, exponents[_ORDERS, rest] + exponents[member, rest]),
                left & left - 1,
            )
        exponents[_ORDERS, subset], total, left = top, 0.0, subset
        while left:
            total, left = total + _as_last(mantissas, exponents, subset, left), left & left - 1
        mantissas[_ORDERS, subset] = total


def _as_last(mantissas: Floats, exponents: Integers, subset: int, left: int) -> float:
    """The weight of the subset's orders that end with the lowest member of `left`."""
    member, rest = unsigned(_lowest(left)), unsigned(subset ^ (left & -left))
    below = (
        exponents[_ORDERS, unsigned(subset)] - exponents[_ORDERS, rest] - exponents[member, rest]
    )
    return float(mantissas[_ORDERS, rest] * mantissas[member, rest] * decay(below))


def _lowest(subset: int) -> int:
    return popcount(unsigned((subset & -subset) - 1))


def _draw_last(mantissas: Floats, exponents: Integers, subset: int, uniform: float) -> int:
    rest, left = _short_of_one(uniform) * mantissas[_ORDERS, subset], subset
    member = 0
    while rest >= 0:
        rest -= _as_last(mantissas, exponents, subset, left)
        member, left = _lowest(left), left & left - 1
    return member


def _draw_set(weights: Weights, work: Scratch, member: int, earlier: int, uniform: float) -> int:
    rest = _short_of_one(uniform) * work.mantissas[member, earlier]
    first, exponent = weights.starts[work.members[member]], work.exponents[member, earlier]
    row = first - 1
    while rest >= 0:
        row += 1
        if not work.set_masks[member, unsigned(row - first)] & ~earlier:
            rest -= scaled(weights, row, exponent)
    return int(row)


def _short_of_one(uniform: float) -> float:
    """Rounding must not leave anything over when the last choice has had its share."""
    return uniform * (1 - 1e-9)


def _count_orders(masks: Integers, size: int, counts: Integers) -> int:
    """The orders of the block in which each member follows all those in its mask."""
    for subset in range(1 << size):
        counts[subset] = subset == 0
    for subset in range(1 << size):
        if counts[subset]:
            for member in range(size):
                fits = not (masks[member] & ~subset) | (subset >> member & 1)
                counts[unsigned(subset | 1 << member)] += counts[subset] * fits
    return int(counts[(1 << size) - 1])
