"""The proved optimum: score every parent set that can win, then choose among them exactly."""

from dataclasses import dataclass

import numpy as np

from gpubn._errors import import_extra
from gpubn._families import Dag, Parents
from gpubn._family_scores import FamilyScores
from gpubn._memory import NotEnoughMemory, available_memory
from gpubn._notes import Level, Note
from gpubn._progress import on_progress
from gpubn.search._anneal.chains import anneal_sets
from gpubn.search._anneal.table import anneal_table
from gpubn.search._climb import climb
from gpubn.search._enumeration import Levels, SetBounds, n_subsets
from gpubn.search._exact import subset_dp
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor, OutOfTime

MAX_FOR_SUBSETS = 27
# Up to so many families, or subsets, the proof is over before a stand-by graph would be.
_QUICK = 1 << 17
# A tight bound reads every column once for each variable.
_MAX_CELLS_UNWATCHED = 5e7


@dataclass(frozen=True)
class Exact(Method, name="exact"):
    """Find the best graph within the constraints and `max_parents`, and prove it.

    Up to 27 variables this is dynamic programming. Beyond, it is branch and cut on SCIP, which
    needs the `exact` extra and in practice `max_parents`. If time runs out, the result holds the
    best graph so far and a valid `upper_bound`.
    """

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        check_solver(problem.n)
        return prove(problem, monitor, problem.listed or _all_sets(problem, monitor))

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return n_subsets(n, max_parents) + 3.0 * n * n


def check_solver(n: int) -> None:
    """Refuse what cannot be solved here, before any set is scored."""
    if not _fits_subsets(n):
        import_extra("pyscipopt", "exact", f"Exact search over {n:,} variables in this memory")


def _all_sets(problem: Problem, monitor: Monitor) -> FamilyScores:
    """Every set that can win. Meanwhile the monitor has a good graph, and a bound that tightens."""
    score = problem.score

    def bound_the_rest(bounds: SetBounds) -> None:
        if bounds.exist:
            best = np.maximum(levels.best, bounds.with_more_parents(levels.size + 1))
            monitor.tighten_bound(int(best.sum() + score.n * score.tolerance) / score.scale)

    # Nothing may stop the search before it has some bound, so that one must be quick.
    with on_progress(None):
        levels = Levels(problem, monitor, problem.rules.parent_limit)
        bound_the_rest(SetBounds(problem, tight=score.n**2 * score.n_rows < _MAX_CELLS_UNWATCHED))
    if not monitor.has_time_limit:
        levels.check_size()
    bound_the_rest(levels.bounds)
    if levels.expected_families() <= _QUICK:
        climb(problem, monitor, problem.rules.required)
    else:
        anneal_table(problem, monitor)
    try:
        while levels.advance(np.ones(score.n, dtype=np.bool_)):
            bound_the_rest(levels.bounds)
    except NotEnoughMemory as error:
        # Whoever set a time limit would rather have the best graph so far than a lack of memory.
        if monitor.has_time_limit:
            raise OutOfTime(Note(str(error), "out_of_memory", Level.DOUBT)) from error
        raise
    return levels.sets()


def prove(problem: Problem, monitor: Monitor, scored: FamilyScores) -> Outcome:
    """`scored` must hold every set that can win."""
    problem.feasible_order(scored)
    # Each variable's best set, cycles or not.
    relaxed = scored.scores[scored.starts[:-1]].sum() + problem.n * problem.score.tolerance
    monitor.tighten_bound(int(relaxed) / scored.scale)
    return Outcome(best_choice(problem, monitor, scored), optimal=True)


def best_choice(problem: Problem, monitor: Monitor, scored: FamilyScores) -> Dag:
    """The best acyclic choice among these sets. There must be one."""
    if _fits_subsets(problem.n):
        if not monitor.history and 1 << problem.n > _QUICK:
            anneal_sets(problem, monitor, scored)
        rows = subset_dp.best_rows(monitor, scored)
    else:
        from gpubn.search._exact import branch_and_cut

        annealed = anneal_sets(problem, monitor, scored)
        start = [_row_within(scored, *family) for family in enumerate(monitor.best or annealed)]
        rows = branch_and_cut.best_rows(problem, monitor, scored, start)
    dag = scored.parent_sets(rows)
    monitor.offer(dag, int(scored.scores[rows].sum()) / scored.scale)
    return dag


def _row_within(scored: FamilyScores, child: int, parents: Parents) -> int:
    return scored.best_within(child, np.isin(np.arange(scored.n), parents))


def _fits_subsets(n: int) -> bool:
    return n <= MAX_FOR_SUBSETS and (n <= 20 or 8 << n < available_memory() / 2)
