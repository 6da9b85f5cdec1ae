"""Simulated annealing over orders of the variables, which is the default search.

Given an order, each variable simply takes its best parent set among those before it, so every order
stands for an acyclic graph. `loop` anneals orders, with one of two kinds of move. Those of `chains`
look scores up in a cache that grows between rounds. Those of `gaussian` do their own regressions.
"""

from dataclasses import dataclass

from gpubn._errors import check_positive
from gpubn._local_score import HasCovariance, Linearisable
from gpubn.search._anneal.chains import anneal_sets
from gpubn.search._anneal.gaussian import anneal_gaussian
from gpubn.search._anneal.linearised import anneal_linearised
from gpubn.search._anneal.table import anneal_table
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor


@dataclass(frozen=True)
class Anneal(Method, name="anneal"):
    """Anneal over orders on stored parent sets, and score more sets around those that it uses.

    It needs no parent limit, and stops after a number of rounds without gain.

    Attributes:
        effort: Multiplies that number, the rounds after which a region of a wide table counts as
            settled, and the work that it may spend looking for parents that help only in pairs.
    """

    effort: float = 1.0

    def __post_init__(self) -> None:
        check_positive("effort", self.effort)

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        """The score's abilities choose the moves and the schedule."""
        score = problem.score
        if problem.listed is not None:
            return Outcome(anneal_sets(problem, monitor, problem.listed, self.effort))
        gaussian = score.gaussian() if isinstance(score, HasCovariance) else None
        if gaussian and not gaussian.departures:
            return anneal_gaussian(problem, monitor, gaussian, self.effort)
        if isinstance(score, Linearisable) and score.linearised():
            return anneal_linearised(problem, monitor, gaussian, self.effort)
        return anneal_table(problem, monitor, self.effort)

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return n * min(30.0 * n, 10.0 * n + 1000) * self.effort

    def _n_tables(self, n: int, max_parents: int | None, sampled_share: float) -> float:
        """It anneals on the sample, and then climbs on all rows."""
        return self._n_families(n, max_parents) * sampled_share + n * n
