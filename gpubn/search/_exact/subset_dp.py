"""The best order by dynamic programming over subsets (Silander and Myllymäki 2006).

best[S] is the highest score of a graph on S. Only that table is kept whole: each variable's best
parents within S are worked out for one block of subsets at a time.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Integers
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel, unsigned
from gpubn.search._monitor import Monitor

# A subset is a mask of bits. Its high bits name its block, and these low bits its place there.
_LOW_BITS = 10
_SUBSETS_AT_ONCE = 1 << 19
# Below any sum of scores, and two of them still add without overflow.
_IMPOSSIBLE = -(1 << 61)


class _Masks(NamedTuple):
    """`FamilyScores` with each set as a mask."""

    starts: Integers
    masks: Integers
    scores: Integers


def best_rows(monitor: Monitor, scored: FamilyScores) -> list[int]:
    """Each variable's row in a best acyclic choice. There must be one."""
    n, n_low = scored.n, min(scored.n, _LOW_BITS)
    masked = _Masks(
        scored.starts, np.append(1 << np.arange(n), 0)[scored.parents].sum(axis=1), scored.scores
    )
    best = np.empty((1 << (n - n_low), 1 << n_low), dtype=np.int64)
    within = np.empty(n << n_low, dtype=np.int64)
    fill, step = _fill.for_steps(best.size * n * (n_low / 2 + 2)), _SUBSETS_AT_ONCE >> n_low
    for first in range(0, len(best), step):
        monitor.tick("dynamic programming")
        fill(masked, best, within, first, min(first + step, len(best)))
    return _trace_back(scored, masked.masks, best.reshape(-1))


def _trace_back(scored: FamilyScores, masks: Integers, best: Integers) -> list[int]:
    """Take off a variable that can come last, again and again."""
    rows, left, subset = [0] * scored.n, np.ones(scored.n, dtype=np.bool_), (1 << scored.n) - 1
    while subset:
        for last in np.flatnonzero(left).tolist():
            row, rest = scored.best_within(last, left), subset ^ (1 << last)
            if not (masks[row] & ~subset) and best[subset] == best[rest] + scored.scores[row]:
                break
        rows[last], left[last], subset = row, False, rest
    return rows


@kernel
def _fill(
    sets: _Masks, best: Integers, within: Integers, first_block: int, last_block: int
) -> None:
    """`best` is [block, low bits]. Each block needs only blocks before it."""
    n = len(sets.starts) - 1
    n_low = min(n, _LOW_BITS)
    for block in range(first_block, last_block):
        _best_parents(sets, block, n, n_low, within)
        _best_last_variable(best, block, n, n_low, within)


def _best_parents(sets: _Masks, block: int, n: int, n_low: int, within: Integers) -> None:
    """Make `within[low * n + x]` x's best score among the block's variables and those of `low`."""
    for place in range(len(within)):
        within[place] = _IMPOSSIBLE
    for x in range(n):
        for row in range(unsigned(sets.starts[x]), unsigned(sets.starts[x + 1])):
            high, low = sets.masks[row] >> n_low, sets.masks[row] & ((1 << n_low) - 1)
            if not high & ~block:
                within[unsigned(low * n + x)] = max(within[unsigned(low * n + x)], sets.scores[row])
    # Hand each subset's best on to its supersets, one bit at a time.
    for bit in range(n_low):
        half = n << bit
        for start in range(0, len(within), 2 * half):
            for without in range(unsigned(start), unsigned(start + half)):
                with_bit = without + unsigned(half)
                within[with_bit] = max(within[with_bit], within[without])


def _best_last_variable(best: Integers, block: int, n: int, n_low: int, within: Integers) -> None:
    """best[S] is the largest, over x in S, of best[S − x] + x's best score within S."""
    totals = best[block]
    for low in range(len(totals)):
        totals[low] = _IMPOSSIBLE if block or low else 0
    for x in range(n_low, n):
        bit = 1 << (x - n_low)
        if block & bit:
            without_x = best[block ^ bit]
            for low in range(len(totals)):
                totals[low] = max(totals[low], without_x[low] + within[unsigned(low * n + x)])
    for low in range(len(totals)):
        total = totals[low]
        for x in range(n_low):
            with_x_last = totals[unsigned(low ^ (1 << x))] + within[unsigned(low * n + x)]
            total = max(total, with_x_last if low & (1 << x) else _IMPOSSIBLE)
        totals[low] = total
