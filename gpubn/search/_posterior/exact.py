"""The exact posterior of a few variables: every arc and ancestor relation, and graphs drawn."""

import numpy as np

from gpubn._family_scores import FamilyScores
from gpubn._memory import require_memory
from gpubn.search._posterior.estimate import Estimate
from gpubn.search._posterior.layers import draw_graphs
from gpubn.search._posterior.sums import DagSums, gap

# Each further variable may take three times as long.
MAX_VARIABLES = 18


def sum_exactly(
    sets: FamilyScores, n_draws: int, random: np.random.Generator, threads: int
) -> Estimate:
    """A set that is not listed has no weight, and none may be listed twice.

    A graph splits at any variable into its descendants and the rest, among which it has its
    parents. Arcs and ancestors both follow from the probabilities of those splits.
    """
    n = sets.n
    work = f"The exact posterior of {n} columns"
    require_memory(80.0 * n * (2**n + n_draws), work, "Use fewer columns.")
    sums = DagSums(sets, threads)
    arcs, ancestors = np.zeros((2, n, n))
    for v, (weights, log_z) in enumerate(zip(sums.splits, sums.log_z, strict=True)):
        rest = np.flatnonzero(weights > 0)
        lacks = gap(log_z[rest & ~(1 << np.arange(n)[:, None])], log_z[rest])
        # As a ratio of two sums, what is certain is exactly 0 or 1.
        for found, shares in ((arcs[v], -np.expm1(lacks)), (ancestors.T[v], ~sums.holds[:, rest])):
            yes, no = ((x * weights[rest]).sum(axis=1) for x in (shares, 1 - shares))
            found[:] = np.abs(yes / (yes + no))
    # Where there can be no path, the alternating sums leave rounding and not 0.
    has_path = arcs > 0
    for v in range(n):
        has_path |= has_path[:, v, None] & has_path[v]
    np.fill_diagonal(has_path, False)
    ancestors = np.maximum(ancestors * has_path, arcs)
    return Estimate(draw_graphs(sums, n_draws, random), arcs=arcs, ancestors=ancestors)
