"""Independent draws from the exact posterior (Talvitie, Vuoksenmaa and Koivisto 2019).

A graph's first layer is its sources, and each further layer is the sources of what is left. So a
variable has its parents in earlier layers, and at least one in the layer just before its own. The
layers are drawn first, and then each variable's parents.
"""

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._draws import Draws
from gpubn.search._posterior.sums import DagSums, gap, over_subsets

# Rounding may, almost never, choose a layer that nothing can follow. With this least chance for
# each variable the draw goes on, and still ends in a graph of listed sets.
_LEAST_CHANCE = 1e-15


def draw_graphs(sums: DagSums, n_draws: int, random: np.random.Generator) -> Draws:
    # [variable, draw]: all the layers before the variable's, and the last of them.
    earlier, previous = np.zeros((2, sums.n, n_draws), dtype=np.int64)
    placed, last = np.zeros((2, n_draws), dtype=np.int64)
    for size in range(sums.n):
        draws = np.flatnonzero(sums.sizes[placed] == size)
        layers = _next_layers(sums, placed[draws], last[draws], random.random(len(draws)))
        variables, places = np.nonzero(sums.holds[:, layers])
        at = variables, draws[places]
        earlier[at], previous[at] = placed[at[1]], last[at[1]]
        placed[draws] |= layers
        last[draws] = layers
    rows = [_rows(sums, v, earlier[v], previous[v], random) for v in range(sums.n)]
    return Draws.among(sums.sets.parents, np.column_stack(rows))


def _next_layers(sums: DagSums, placed: Integers, last: Integers, uniforms: Floats) -> Integers:
    """For draws that have placed equally many variables. Those in one state share the work."""
    states, state_of = np.unique(placed << sums.n | last, return_inverse=True)
    sets, lasts = np.divmod(states, 1 << sums.n)
    order, layers = np.argsort(state_of), np.empty_like(placed)
    starts = np.searchsorted(state_of[order], np.arange(len(states) + 1))

    def draw(batch: Integers) -> None:
        # [T, U]: the weight of the completions of U whose sources are exactly T, but for its sign.
        weights, ends = sums.steps(batch)
        weights *= (after := sums.after.take(ends))
        for bit in range(len(ends).bit_length() - 1):
            without, with_bit = weights.reshape(-1, 2, len(batch) << bit).swapaxes(0, 1)
            without += with_bit
        weights = np.abs(weights) * (after != 0)
        weights[0] = 0.0

        first, end = np.searchsorted(sets, [batch[0], batch[-1] + 1])
        own, columns = sets[first:end], np.searchsorted(batch, sets[first:end])
        others = sums.outside(own)
        misses = gap(sums.log_z[others, own ^ lasts[first:end]], sums.log_z[others, own])
        chances = np.where(own > 0, np.maximum(-np.expm1(misses), _LEAST_CHANCE), 1.0)
        totals = over_subsets(np.multiply, np.ones(len(own)), chances)
        totals *= weights.take(columns, axis=1)
        draws = order[starts[first] : starts[end]]
        state = state_of[draws] - first
        chosen = _chosen_rows(totals, state, uniforms[draws])
        layers[draws] = ends[chosen, columns[state]] ^ placed[draws]

    sums.in_batches(draw, np.unique(sets))
    return layers


def _chosen_rows(weights: Floats, columns: Integers, uniforms: Floats) -> Integers:
    """A row for each of `columns`, in proportion to its weight, down a tree of sums of halves."""
    tree = [weights]
    while len(tree[-1]) > 1:
        tree.append(np.add(*np.split(tree[-1], 2)))
    rows, targets = np.zeros_like(columns), (1 - uniforms) * tree.pop()[0, columns]
    for level in reversed(tree):
        half = len(level) // 2
        lower = level[rows, columns]
        is_upper = (targets > lower) & (level[rows + half, columns] > 0)
        rows += half * is_upper
        targets -= lower * is_upper
    return rows


def _rows(
    sums: DagSums, child: int, within: Integers, wanted: Integers, random: np.random.Generator
) -> Positions:
    """Sets that lie `within` and hold one of `wanted`, if any. Each member is decided in turn."""
    partial, masks = sums.partial_sums(child), within.copy()
    wanted = wanted * (partial[-1, masks] != partial[-1, masks ^ wanted])
    for bit in reversed(range(sums.n)):
        draws = np.flatnonzero(masks & 1 << bit)
        own, needed, logs = masks[draws], wanted[draws], partial[bit]
        still_needed = needed * (needed & 1 << bit == 0)
        total = partial[bit + 1, own]
        kept = _weight(logs, own, still_needed, total)
        dropped = _weight(logs, own ^ 1 << bit, needed, total)
        keeps = random.random(len(draws)) * (kept + dropped) < kept
        masks[draws] = own ^ ~keeps << bit
        wanted[draws] = np.where(keeps, still_needed, needed)
    row_of, rows = np.zeros(1 << sums.n, np.int32), np.flatnonzero(sums.sets.children == child)
    row_of[sums.masks[rows]] = rows
    return row_of[masks]


def _weight(logs: Floats, masks: Integers, needed: Integers, total: Floats) -> Floats:
    """Of the sets behind `logs[masks]` that hold one of `needed`, if any, as a share of `total`."""
    own = logs[masks]
    hits = np.where(needed, np.abs(np.expm1(gap(logs[masks & ~needed], own))), 1.0)
    return np.asarray(np.exp(own - total) * hits)
