"""Simulated annealing over orders of the variables, on a growing cache of scored parent sets.

Given an order, each variable simply takes its best cached set among those before it, so every
order stands for an acyclic graph. Annealing only looks scores up. The table is counted between
rounds, when the cache grows.

Throughout, a set is a parent set, and a family is a child with one of its sets. A row is a row of
the cache, which holds one family; of two rows of one child, the lower is the better. A sweep
moves each variable once, and a round is some tens of sweeps by each of a few chains.

Read the files in this order:

- `chain`: an order under annealing, and the arrays that a move works in.
- `move`: one step, which takes a variable out of the order and draws a new place for it.
- `patches`: sweeps of such moves over a patch of neighbours, undone if they do harm.
- `plans`: the patches and temperatures that each chain is given.
- `splice`: a `Solution`, which is a graph with its order, and taking the better parts of two.
- `rounds`: several chains start from the best order, cool down, and are spliced together.
- `growth`: between rounds, scoring more parent sets around those that the chains used.
- `table`: the whole search on a table, and how a long table is searched on a sample first.
- `linearised`: the search on a table with many logistic families.

A table of measurements alone needs no cache, and is searched by `search/_gaussian`.
"""

from dataclasses import dataclass

from gpubn._errors import check_positive
from gpubn._local_score import HasCovariance, Linearisable
from gpubn.search._anneal.linearised import anneal_linearised
from gpubn.search._anneal.rounds import anneal_cache
from gpubn.search._anneal.table import anneal_table
from gpubn.search._gaussian.rounds import anneal_gaussian
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor


@dataclass(frozen=True)
class Anneal(Method, name="anneal"):
    """Anneal over orders on stored parent sets, and score more sets around those that it uses.

    It needs no parent limit, and stops after a number of rounds without gain.

    Attributes:
        effort: Multiplies that number, and the work that it may spend looking for parents that
            help only in pairs.
    """

    effort: float = 1.0

    def __post_init__(self) -> None:
        check_positive("effort", self.effort)

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        """Each kind of score has its own search. Counted and custom scores take the last."""
        if (cache := problem.listed) is not None:
            return Outcome(anneal_cache(problem, monitor, cache, self.effort))
        if isinstance(problem.score, HasCovariance) and (gaussian := problem.score.gaussian()):
            return anneal_gaussian(problem, monitor, gaussian, self.effort)
        if isinstance(problem.score, Linearisable) and (linear := problem.score.linearised()):
            return Outcome(anneal_linearised(problem, monitor, linear, self.effort))
        return anneal_table(problem, monitor, self.effort)

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return 30.0 * n * n * self.effort
