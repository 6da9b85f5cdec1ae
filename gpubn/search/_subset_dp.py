"""The best order by dynamic programming over subsets (Silander and Myllymäki 2006).

best[S] is the highest score of a graph on S. Only that table is kept whole: each variable's best
parents within S are worked out for one block of subsets at a time.
"""

import numpy as np

from gpubn._arrays import Integers
from gpubn._jit import at, kernel
from gpubn.search._pool import Pool
from gpubn.search._run import Run

_BLOCK_BITS = 10
_SUBSETS_AT_ONCE = 1 << 19
# Below any sum of scores, and two of them still add without overflow.
_IMPOSSIBLE = -(1 << 61)


def best_rows(run: Run, pool: Pool) -> list[int]:
    """Each variable's row in a best acyclic choice. There must be one."""
    n, bits = pool.n, min(pool.n, _BLOCK_BITS)
    masks = np.append(1 << np.arange(n), 0)[pool.parents].sum(axis=1)
    best = np.empty((1 << n - bits, 1 << bits), dtype=np.int64)
    within = np.empty(n << bits, dtype=np.int64)
    step = max(_SUBSETS_AT_ONCE >> bits, 1)
    for first in range(0, len(best), step):
        run.tick("dynamic programming")
        _fill(pool.starts, masks, pool.scores, best, within, first, min(first + step, len(best)))

    totals, rows = best.reshape(-1), [0] * n
    left, subset = np.ones(n, dtype=np.bool_), (1 << n) - 1
    while subset:
        for last in np.flatnonzero(left).tolist():
            row = pool.best_within(last, left)
            fits = not masks[row] & ~subset
            if fits and totals[subset] == totals[subset ^ 1 << last] + pool.scores[row]:
                break
        rows[last], left[last], subset = row, False, subset ^ 1 << last
    return rows


@kernel
def _fill(
    starts: Integers,
    masks: Integers,
    scores: Integers,
    best: Integers,
    within: Integers,
    first_block: int,
    last_block: int,
) -> None:
    """`within[low * n + x]` is x's best score among the block's variables and those of `low`."""
    n, size = len(starts) - 1, best.shape[1]
    bits = min(n, _BLOCK_BITS)
    for block in range(first_block, last_block):
        for place in range(len(within)):
            within[place] = _IMPOSSIBLE
        for x in range(n):
            for row in range(at(starts[x]), at(starts[x + 1])):
                if not masks[row] >> bits & ~block:
                    place = at((masks[row] & size - 1) * n + x)
                    within[place] = max(within[place], scores[row])
        for bit in range(bits):
            half = n << bit
            for start in range(0, len(within), 2 * half):
                for place in range(at(start), at(start + half)):
                    within[place + at(half)] = max(within[place + at(half)], within[place])

        totals = best[block]
        for low in range(size):
            totals[low] = _IMPOSSIBLE if block or low else 0
        for x in range(bits, n):
            if block >> x - bits & 1:
                without = best[block ^ 1 << x - bits]
                for low in range(size):
                    totals[low] = max(totals[low], without[low] + within[at(low * n + x)])
        for low in range(size):
            total = totals[low]
            for x in range(bits):
                gained = totals[at(low ^ 1 << x)] + within[at(low * n + x)]
                total = max(total, gained if low >> x & 1 else _IMPOSSIBLE)
            totals[low] = total
