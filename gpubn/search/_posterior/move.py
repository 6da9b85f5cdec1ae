"""The move of the chains, which redraws the parents of a few related variables at once.

The block's parent sets are taken away. Each variable then has a mask of the block's members from
which it can be reached, and a parent set has the union of its parents' masks. A choice of sets is
acyclic exactly if the block has an order in which each member's mask holds only earlier members.
So the move draws an order by summing over subsets, and then a set for each member.

That proposes a graph once for each order that fits it. Accepting with the ratio of those numbers,
old to new, leaves the posterior with no prior over orders.

Weights span millions of nats, so each is a mantissa times e to a whole exponent.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel, popcount, unsigned

MAX_BLOCK = 10
# A block tries to take on a neighbour so many times for each member that it should have.
_TRIES = 3
# A scan leaves out the last sets of a list if together they weigh so many nats less than one set
# that is sure to fit. Moves of a single variable scan everything.
_NEGLIGIBLE = math.log(500)
# e to the minus so much counts as 0. The exponent of a weight of 0 is below every other.
_FAR, _NOTHING = 255, -(1 << 56)
_DECAY = np.append(np.exp(-np.arange(_FAR, dtype=np.float64)), 0.0)


class Weights(NamedTuple):
    """A `FamilyScores` at some temperature, as the move reads it."""

    starts: Integers
    # Padded with n, whose mask is empty. No set of child x has more than `widths[x]` members.
    parents: Positions
    widths: Integers
    mantissas: Floats
    exponents: Integers
    # Where a scan may end, once it has met this row with an empty mask.
    cuts: Integers


class Moves(NamedTuple):
    # The variable from which each block grows, and how many members it should have.
    firsts: Integers
    sizes: Integers
    # [variable, place]: any of these is as likely to join a block beside it.
    neighbours: Positions
    # [move, ...], at least `n_uniforms` for each.
    uniforms: Floats


class Links(NamedTuple):
    """Each variable's children, as a linked list of slots. Slot (y, k) is for y's k-th parent."""

    firsts: Integers
    nexts: Integers
    # A slot's number is y shifted by so many bits, plus k.
    shift: int


class Scratch(NamedTuple):
    block: Integers
    is_member: Flags
    masks: Positions
    # The variables whose masks grew, each as often as it did.
    reached: Positions
    # [member, row of its list].
    set_masks: Positions
    # [member, subset]: the weight of the sets within that subset. The last member is for the sums
    # over the orders of each subset.
    mantissas: Floats
    exponents: Integers
    # For each member: its proposed row, and its masks before and after.
    proposed: Integers
    old_masks: Integers
    new_masks: Integers
    counts: Integers
    links: Links


def n_uniforms(size: int) -> int:
    return (_TRIES + 2) * size + 1


def weights_of(sets: FamilyScores, coldness: float = 1.0) -> Weights:
    """Each set weighs exp(`coldness` · score)."""
    n, n_rows = sets.n, len(sets.scores)
    nats = (sets.scores - sets.scores[sets.starts[sets.children]]) * (coldness / sets.scale)
    exponents, cuts = np.floor(nats), np.empty(n_rows, dtype=np.int64)
    _find_cuts.for_steps(4 * n_rows)(sets.starts, nats, cuts)
    widths = np.maximum.reduceat((sets.parents >= 0).sum(axis=1), sets.starts[:-1])
    parents = np.where(sets.parents < 0, n, sets.parents).astype(np.int32)
    mantissas = np.exp(nats - exponents)
    return Weights(sets.starts, parents, widths, mantissas, exponents.astype(np.int64), cuts)


@kernel
def _find_cuts(starts: Integers, nats: Floats, cuts: Integers) -> None:
    for child in range(len(starts) - 1):
        cut, tail = starts[child + 1], -math.inf
        for row in range(starts[child + 1] - 1, starts[child] - 1, -1):
            while True:
                longer = nats[cut - 1] + math.log1p(math.exp(tail - nats[cut - 1]))
                if longer > nats[row] - _NEGLIGIBLE:
                    break
                cut, tail = cut - 1, longer
            cuts[row] = cut


def new_scratch(weights: Weights) -> Scratch:
    n, longest = len(weights.widths), int(np.diff(weights.starts).max())
    sums, shift = (MAX_BLOCK + 1, 1 << MAX_BLOCK), weights.parents.shape[1].bit_length()
    block, proposed, old_masks, new_masks = np.zeros((4, MAX_BLOCK), dtype=np.int64)
    return Scratch(
        block,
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
        Links(np.empty(n + 1, dtype=np.int64), np.empty(n << shift, dtype=np.int64), shift),
    )


@kernel
def advance(
    weights: Weights, rows: Positions, moves: Moves, work: Scratch, draws: Positions
) -> int:
    """Move the graph whose variables have these `rows`, and copy it into `draws` at even steps.

    Returns how many sets and variables were visited.
    """
    n_visited, step = 0, len(moves.firsts) // len(draws)
    for x in range(len(rows)):
        work.links.firsts[x] = -1
    for x in range(len(rows)):
        _link(weights, work.links, x, rows[x])
    for move in range(len(moves.firsts)):
        size = _grow_block(moves, move, work)
        n_reached, is_within = _spread_masks(work, size), True
        for member in range(size):
            end, x = _scan(weights, work, size, member), work.block[member]
            n_visited += end - weights.starts[x]
            # The way back would be closed, so the way out must be too.
            is_within &= rows[x] < end
        is_accepted = is_within and _propose(weights, rows, work, size, moves.uniforms, move)
        for member in range(size):
            x = work.block[member]
            work.is_member[x] = False
            if is_accepted and rows[x] != work.proposed[member]:
                _unlink(weights, work.links, x, rows[x])
                rows[x] = work.proposed[member]
                _link(weights, work.links, x, rows[x])
        for place in range(n_reached):
            work.masks[unsigned(work.reached[place])] = 0
        n_visited += n_reached
        if (move + 1) % step == 0:
            for x in range(len(rows)):
                draws[move // step, x] = rows[x]
    return n_visited


def _link(weights: Weights, links: Links, child: int, row: int) -> None:
    for place in range(weights.widths[child]):
        parent, slot = weights.parents[row, place], (child << links.shift) + place
        if parent < len(weights.widths):
            links.nexts[slot], links.firsts[parent] = links.firsts[parent], slot


def _unlink(weights: Weights, links: Links, child: int, row: int) -> None:
    for place in range(weights.widths[child]):
        parent, slot = weights.parents[row, place], (child << links.shift) + place
        if parent < len(weights.widths):
            before = links.firsts[parent]
            if before == slot:
                links.firsts[parent] = links.nexts[slot]
                continue
            while links.nexts[before] != slot:
                before = links.nexts[before]
            links.nexts[before] = links.nexts[slot]


def _grow_block(moves: Moves, move: int, work: Scratch) -> int:
    """The block does not depend on the graph, which is what detailed balance needs."""
    size, wanted, n_places = 1, moves.sizes[move], moves.neighbours.shape[1]
    work.block[0] = moves.firsts[move]
    work.is_member[work.block[0]] = True
    for attempt in range(_TRIES * wanted):
        if size == wanted:
            break
        choice = int(moves.uniforms[move, 2 * wanted + 1 + attempt] * size * n_places)
        x = moves.neighbours[work.block[choice % size], choice // size]
        if not work.is_member[x]:
            work.block[size], work.is_member[x] = x, True
            size += 1
    return size


def _spread_masks(work: Scratch, size: int) -> int:
    """Hand each member's bit down to all that it reaches, but into no member. Counts `reached`."""
    masks, reached, links = work.masks, work.reached, work.links
    for member in range(size):
        masks[work.block[member]], reached[member] = 1 << member, work.block[member]
    n_done, n_reached = 0, size
    while n_done < n_reached:
        x = unsigned(reached[n_done])
        n_done, slot = n_done + 1, links.firsts[x]
        while slot >= 0:
            child = unsigned(slot >> links.shift)
            gained = (masks[x] & ~masks[child]) * (not work.is_member[child])
            masks[child] |= gained
            reached[unsigned(n_reached)] = child
            n_reached += gained != 0
            slot = links.nexts[unsigned(slot)]
    return n_reached


def _mask_of(weights: Weights, masks: Positions, row: int, width: int) -> int:
    mask = 0
    for place in range(width):
        mask |= masks[unsigned(weights.parents[unsigned(row), unsigned(place)])]
    return mask


def _scan(weights: Weights, work: Scratch, size: int, member: int) -> int:
    """Sum one member's sets within each subset of the block, and say at which row that ended."""
    x, own, mantissas, exponents = work.block[member], 1 << member, work.mantissas, work.exponents
    for subset in range(1 << size):
        mantissas[member, subset], exponents[member, subset] = 0.0, _NOTHING
    first, end, width = weights.starts[x], weights.starts[x + 1], weights.widths[x]
    row, may_cut, at = first, size > 1, unsigned(member)
    while row < end:
        mask = unsigned(_mask_of(weights, work.masks, row, width))
        work.set_masks[at, unsigned(row - first)] = mask
        # The first set in a bin is its heaviest. Bins that hold the member itself are never read.
        exponent = max(exponents[at, mask], weights.exponents[unsigned(row)])
        exponents[at, mask] = exponent
        mantissas[at, mask] += _scaled(weights, row, exponent)
        if may_cut and not mask:
            end, may_cut = weights.cuts[row], False
        row += 1
    for other in range(size):
        bit = 1 << other
        if bit != own:
            low, high = min(bit, own), max(bit, own)
            for number in range(1 << size >> 2):
                # The subsets that hold neither, by making room for two bits of 0.
                lower = number + (number & -low)
                lower += lower & -high
                _add(
                    mantissas,
                    exponents,
                    member,
                    lower | bit,
                    mantissas[at, unsigned(lower)],
                    exponents[at, unsigned(lower)],
                )
    return int(end)


def _scaled(weights: Weights, row: int, exponent: int) -> float:
    at = unsigned(row)
    return float(weights.mantissas[at] * _decay(exponent - weights.exponents[at]))


def _decay(nats: int) -> float:
    return float(_DECAY[unsigned(min(nats, _FAR))])


def _add(
    mantissas: Floats, exponents: Integers, member: int, subset: int, mantissa: float, exponent: int
) -> None:
    at = unsigned(member), unsigned(subset)
    top = max(exponents[at], exponent)
    own = mantissas[at] * _decay(top - exponents[at])
    mantissas[at], exponents[at] = own + mantissa * _decay(top - exponent), top


def _propose(
    weights: Weights, rows: Positions, work: Scratch, size: int, uniforms: Floats, move: int
) -> bool:
    """Draw the members' sets, from the last in the order to the first, and say if they stand."""
    _sum_orders(work, size)
    earlier, has_new_masks = (1 << size) - 1, False
    for place in range(size):
        member = _draw_last(work, size, earlier, uniforms[move, 2 * place])
        earlier ^= 1 << member
        x = work.block[member]
        row = _draw_set(weights, work, member, earlier, uniforms[move, 2 * place + 1])
        work.proposed[member] = row
        work.old_masks[member] = work.set_masks[member, rows[x] - weights.starts[x]]
        work.new_masks[member] = work.set_masks[member, row - weights.starts[x]]
        has_new_masks |= work.old_masks[member] != work.new_masks[member]
    if not has_new_masks:
        return True
    n_new = _count_orders(work.new_masks, size, work.counts)
    return bool(uniforms[move, 2 * size] * n_new < _count_orders(work.old_masks, size, work.counts))


def _sum_orders(work: Scratch, size: int) -> None:
    mantissas, exponents = work.mantissas, work.exponents
    mantissas[MAX_BLOCK, 0], exponents[MAX_BLOCK, 0] = 1.0, 0
    for subset in range(1, 1 << size):
        total, top, left = 0.0, _NOTHING, subset
        while left:
            member, rest = _lowest(left), unsigned(subset ^ (left & -left))
            top = max(top, exponents[MAX_BLOCK, rest] + exponents[member, rest])
            left &= left - 1
        left = subset
        while left:
            member, rest = _lowest(left), unsigned(subset ^ (left & -left))
            below = top - exponents[MAX_BLOCK, rest] - exponents[member, rest]
            total += mantissas[MAX_BLOCK, rest] * mantissas[member, rest] * _decay(below)
            left &= left - 1
        mantissas[MAX_BLOCK, subset], exponents[MAX_BLOCK, subset] = total, top


def _lowest(subset: int) -> int:
    return unsigned(popcount(unsigned((subset & -subset) - 1)))


def _draw_last(work: Scratch, size: int, subset: int, uniform: float) -> int:
    mantissas, exponents = work.mantissas, work.exponents
    left, last = uniform * mantissas[MAX_BLOCK, subset], 0
    for member in range(size):
        if subset >> member & 1:
            rest = subset ^ 1 << member
            below = exponents[MAX_BLOCK, subset] - exponents[MAX_BLOCK, rest]
            share = mantissas[MAX_BLOCK, rest] * mantissas[member, rest]
            share *= _decay(below - exponents[member, rest])
            if share > 0:
                left, last = left - share, member
                if left < 0:
                    break
    return last


def _draw_set(weights: Weights, work: Scratch, member: int, earlier: int, uniform: float) -> int:
    # Rounding must not leave anything over at the end of the scanned sets.
    left = uniform * (1 - 1e-9) * work.mantissas[member, earlier]
    first, exponent = weights.starts[work.block[member]], work.exponents[member, earlier]
    row = first - 1
    while left >= 0:
        row += 1
        if not work.set_masks[member, unsigned(row - first)] & ~earlier:
            left -= _scaled(weights, row, exponent)
    return int(row)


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
