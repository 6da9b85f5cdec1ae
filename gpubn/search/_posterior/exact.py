"""The exact posterior of a few variables: every arc and ancestor relation, and graphs drawn."""

import math

import numpy as np

from gpubn._arrays import Flags
from gpubn._families import Families, set_sizes
from gpubn._family_scores import FamilyScores
from gpubn._memory import require_memory
from gpubn.search._enumeration import SetBounds, enumerate_sets
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor
from gpubn.search._posterior.estimate import Estimate
from gpubn.search._posterior.layers import draw_graphs
from gpubn.search._posterior.sums import DagSums, gap

# Each further variable may take three times as long.
MAX_VARIABLES = 18
# A set that is so many nats below one of its subsets is left out. Even 2¹⁷ of them weigh only 10⁻⁸.
_MARGIN = 30.0
# Beside its score.
_SECONDS_A_SET = 2.5e-7


def all_sets(problem: Problem, monitor: Monitor, max_seconds: float) -> FamilyScores | None:
    """Every parent set within the rules that can matter to a sum.

    It is None if scoring them should take more than so many seconds on one core.
    """
    if max_seconds < math.inf and sum(seconds_by_size(problem, _MARGIN, problem.n)) > max_seconds:
        return None
    sets = enumerate_sets(problem, monitor, problem.rules.parent_limit, _MARGIN)
    sets = sets.only(are_eligible(problem, sets.families))
    problem.feasible_order(sets)
    return sets


def are_eligible(problem: Problem, families: Families) -> Flags:
    """Whether each has a score of its own, and not just the floor."""
    score, n_required = problem.score, problem.rules.is_required.sum(axis=1)
    # Edge priors may lift a family off the floor. One that must be used may be there, yet eligible.
    found = families.scores > score.floor // 2
    if len(low := np.flatnonzero(~found)):
        children, parents, _ = families.only(low)
        is_smallest = set_sizes(parents) == n_required[children]
        least = np.where(is_smallest, -np.inf, score.floor / score.scale)
        found[low] = score.precise(children, parents) > least
    return np.asarray(found)


def seconds_by_size(problem: Problem, margin: float, largest: int) -> list[float]:
    """About how long the sets of 1, 2, … parents take on one core, whatever the back end."""
    counts = SetBounds(problem, margin=margin).level_sizes(
        min(problem.rules.parent_limit, largest), math.inf
    )
    return [
        x and problem.score.level_seconds(x, size) + x * _SECONDS_A_SET
        for size, x in enumerate(counts, 1)
    ]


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
