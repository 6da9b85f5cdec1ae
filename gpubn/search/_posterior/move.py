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

from gpubn._arrays import Floats, Integers, Positions
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel, unsigned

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


class Chain(NamedTuple):
    # Each variable's row of the lists, and the variables with parents first.
    rows: Positions
    order: Positions


class Moves(NamedTuple):
    # The variable from which each block grows, and how many members it should have.
    firsts: Integers
    sizes: Integers
    # [variable, place]: any of these is as likely to join a block beside it.
    neighbours: Positions
    # [move, ...], at least `n_uniforms` for each.
    uniforms: Floats


class Scratch(NamedTuple):
    block: Integers
    # A variable's own bit if it is in the block, and its mask.
    bits: Integers
    masks: Positions
    # [member, row of its list].
    set_masks: Positions
    # [member, subset]: the weight of the sets within that subset. The last member is for the sums
    # over the orders of each subset.
    mantissas: Floats
    exponents: Integers
    # For each member: its proposed row, and its masks before and after. Then the order drawn.
    proposed: Integers
    old_masks: Integers
    new_masks: Integers
    drawn: Integers
    counts: Integers
    order: Positions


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
    sums = (MAX_BLOCK + 1, 1 << MAX_BLOCK)
    block, proposed, old_masks, new_masks, drawn = np.zeros((5, MAX_BLOCK), dtype=np.int64)
    return Scratch(
        block,
        np.zeros(n, dtype=np.int64),
        np.zeros(n + 1, dtype=np.int32),
        np.empty((MAX_BLOCK, longest), dtype=np.int32),
        np.empty(sums),
        np.empty(sums, dtype=np.int64),
        proposed,
        old_masks,
        new_masks,
        drawn,
        np.empty(1 << MAX_BLOCK, dtype=np.int64),
        np.empty(n, dtype=np.int32),
    )


@kernel
def advance(weights: Weights, chain: Chain, moves: Moves, work: Scratch, draws: Positions) -> int:
    """Make the moves, and copy the chain's rows into `draws` at even steps.

    Returns how many sets were scanned.
    """
    n_scanned, step = 0, len(moves.firsts) // len(draws)
    for move in range(len(moves.firsts)):
        size = _grow_block(moves, move, work)
        _spread_masks(weights, chain, work)
        is_within = True
        for member in range(size):
            end = _scan(weights, work, size, member)
            x = work.block[member]
            n_scanned += end - weights.starts[x]
            # The way back would be closed, so the way out must be too.
            is_within &= chain.rows[x] < end
        if is_within:
            _redraw(weights, chain, work, size, moves.uniforms, move)
        for member in range(size):
            work.bits[work.block[member]] = 0
        if (move + 1) % step == 0:
            for x in range(len(chain.rows)):
                draws[move // step, x] = chain.rows[x]
    return n_scanned


def _grow_block(moves: Moves, move: int, work: Scratch) -> int:
    """The block does not depend on the graph, which is what detailed balance needs."""
    size, wanted, n_places = 1, moves.sizes[move], moves.neighbours.shape[1]
    work.block[0] = moves.firsts[move]
    work.bits[work.block[0]] = 1
    for attempt in range(_TRIES * wanted):
        if size == wanted:
            break
        choice = int(moves.uniforms[move, 2 * wanted + 1 + attempt] * size * n_places)
        x = moves.neighbours[work.block[choice % size], choice // size]
        if not work.bits[x]:
            work.block[size], work.bits[x] = x, 1 << size
            size += 1
    return size


def _spread_masks(weights: Weights, chain: Chain, work: Scratch) -> None:
    for place in range(len(chain.order)):
        x = unsigned(chain.order[place])
        inherited = _mask_of(weights, work.masks, chain.rows[x], weights.parents.shape[1])
        work.masks[x] = work.bits[x] if work.bits[x] else inherited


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
        rest = ((1 << size) - 1) & ~own & ~bit
        subset = rest
        while bit != own:
            lower = unsigned(subset)
            _add(work, member, subset | bit, mantissas[at, lower], exponents[at, lower])
            if not subset:
                break
            subset = (subset - 1) & rest
    return int(end)


def _scaled(weights: Weights, row: int, exponent: int) -> float:
    at = unsigned(row)
    return float(weights.mantissas[at] * _decay(exponent - weights.exponents[at]))


def _decay(nats: int) -> float:
    return float(_DECAY[unsigned(min(nats, _FAR))])


def _add(work: Scratch, member: int, subset: int, mantissa: float, exponent: int) -> None:
    at = unsigned(member), unsigned(subset)
    top = max(work.exponents[at], exponent)
    own = work.mantissas[at] * _decay(top - work.exponents[at])
    work.mantissas[at], work.exponents[at] = own + mantissa * _decay(top - exponent), top


def _redraw(
    weights: Weights, chain: Chain, work: Scratch, size: int, uniforms: Floats, move: int
) -> None:
    _sum_orders(work, size)
    earlier, has_changed, has_new_masks = (1 << size) - 1, False, False
    for place in range(size - 1, -1, -1):
        member = _draw_last(work, size, earlier, uniforms[move, 2 * place])
        earlier ^= 1 << member
        x = work.block[member]
        row = _draw_set(weights, work, member, earlier, uniforms[move, 2 * place + 1])
        work.drawn[place], work.proposed[member] = member, row
        work.old_masks[member] = work.set_masks[member, chain.rows[x] - weights.starts[x]]
        work.new_masks[member] = work.set_masks[member, row - weights.starts[x]]
        has_changed |= row != chain.rows[x]
        has_new_masks |= work.old_masks[member] != work.new_masks[member]
    if has_new_masks:
        n_new = _count_orders(work.new_masks, size, work.counts)
        if uniforms[move, 2 * size] * n_new >= _count_orders(work.old_masks, size, work.counts):
            return
    if has_changed:
        for member in range(size):
            chain.rows[work.block[member]] = work.proposed[member]
        _sort(chain, work, size)


def _sum_orders(work: Scratch, size: int) -> None:
    mantissas, exponents = work.mantissas, work.exponents
    for subset in range(1 << size):
        mantissas[MAX_BLOCK, subset], exponents[MAX_BLOCK, subset] = 0.0, _NOTHING
    mantissas[MAX_BLOCK, 0], exponents[MAX_BLOCK, 0] = 1.0, 0
    for subset in range(1 << size):
        mantissa, exponent = mantissas[MAX_BLOCK, subset], exponents[MAX_BLOCK, subset]
        for member in range(size):
            if not subset >> member & 1:
                at = unsigned(member), unsigned(subset)
                larger = subset | 1 << member
                _add(work, MAX_BLOCK, larger, mantissa * mantissas[at], exponent + exponents[at])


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


def _sort(chain: Chain, work: Scratch, size: int) -> None:
    """Put parents first again: each variable follows the last member from which it is reached."""
    n_placed, earlier = 0, 0
    for place in range(-1, size):
        newest = 0 if place < 0 else 1 << work.drawn[place]
        earlier |= newest
        if place >= 0:
            work.order[n_placed] = work.block[work.drawn[place]]
            n_placed += 1
        for x in chain.order:
            mask = work.masks[unsigned(x)]
            if not (work.bits[unsigned(x)] | mask & ~earlier) and mask & newest == newest:
                work.order[n_placed] = x
                n_placed += 1
    for place in range(len(chain.order)):
        chain.order[place] = work.order[place]
