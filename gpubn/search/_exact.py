"""The proved optimum: score every parent set that can win, then choose among them exactly."""

from dataclasses import dataclass

import numpy as np

from gpubn._errors import GpubnError, import_extra
from gpubn._memory import available_memory
from gpubn._scoring.scorer import Dag
from gpubn.search._anneal import Anneal
from gpubn.search._climb import climb
from gpubn.search._enumeration import Levels
from gpubn.search._method import Method, require_numba
from gpubn.search._pool import Pool
from gpubn.search._run import OutOfTime, Run

MOST_FOR_SUBSETS = 27
# Up to so many families, or subsets, the proof is over before a stand-by graph would be.
_QUICK = 1 << 17


@dataclass(frozen=True)
class Exact(Method):
    """Find the best graph within the constraints and `max_parents`, and prove it.

    Up to 27 variables this is dynamic programming. Beyond, it is branch and cut on SCIP, which
    needs the `exact` extra and in practice `max_parents`. If time runs out, the result holds the
    best graph so far and a valid `upper_bound`.
    """

    def _search(self, run: Run) -> Dag:
        check_solver(run.n)
        if run.pool is not None:
            return prove(run, run.pool)
        levels = Levels(run, run.rules.most_parents)
        if not run.has_time_limit:
            levels.check_size()
        run.upper_bound = int(levels.bounds.with_more_parents(0).sum()) / run.scale
        if levels.expected_families() <= _QUICK:
            climb(run, run.rules.required, aside=True)
        else:
            Anneal()._search(run)
        try:
            while levels.advance(np.ones(run.n, dtype=np.bool_)):
                unscored = levels.bounds.with_more_parents(levels.size + 1)
                bound = np.maximum(levels.best, unscored).sum() + run.n * run.tolerance
                run.upper_bound = int(bound) / run.scale
        except GpubnError as error:
            if not run.has_time_limit:
                raise
            run.notes.append(str(error))
            raise OutOfTime from error
        return prove(run, levels.pool())


def check_solver(n: int) -> None:
    """Refuse what cannot be solved here, before any set is scored."""
    require_numba("exact")
    if not _fits_subsets(n):
        import_extra("pyscipopt", "exact", f"Exact search over {n:,} variables in this memory")


def prove(run: Run, pool: Pool) -> Dag:
    """`pool` must hold every set that can win."""
    run.upper_bound = int(pool.scores[pool.starts[:-1]].sum() + run.n * run.tolerance) / run.scale
    dag = best_choice(run, pool)
    run.optimal = True
    return dag


def best_choice(run: Run, pool: Pool) -> Dag:
    from gpubn.search._annealing import anneal_pool, feasible_order

    feasible_order(run, pool)
    if _fits_subsets(run.n):
        from gpubn.search import _subset_dp

        if run.best is None and 1 << run.n > _QUICK:
            anneal_pool(run, pool)
        rows = _subset_dp.best_rows(run, pool)
    else:
        from gpubn.search import _branch_and_cut

        annealed = anneal_pool(run, pool)
        best = run.best[0] if run.best else annealed
        start = [_row_within(pool, *family) for family in enumerate(best)]
        rows = _branch_and_cut.best_rows(run, pool, start)
    dag = pool.sets(rows)
    run.offer(dag, int(pool.scores[rows].sum()))
    return dag


def _row_within(pool: Pool, child: int, parents: tuple[int, ...]) -> int:
    return pool.best_within(child, np.isin(np.arange(pool.n), parents))


def _fits_subsets(n: int) -> bool:
    return n <= MOST_FOR_SUBSETS and (n <= 20 or 8 << n < available_memory() / 2)
