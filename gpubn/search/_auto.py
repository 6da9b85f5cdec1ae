"""The default method: a proof where that is quick, and annealing everywhere else."""

from dataclasses import dataclass

import numpy as np

from gpubn._local_score import Linearisable
from gpubn.search._anneal import Anneal
from gpubn.search._enumeration import bounds_of
from gpubn.search._exact import Exact
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor

_MAX_FOR_PROOF, _MAX_STORED_FOR_PROOF = 12, 18
# In cells counted, roughly.
_MAX_COST_OF_PROOF = 5e7
_MAX_SECONDS_OF_PROOF = 0.8


@dataclass(frozen=True)
class Auto(Method, name="auto"):
    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        return (Exact() if _proof_is_quick(problem) else Anneal())._search(problem, monitor)

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return (Exact() if n <= _MAX_FOR_PROOF else Anneal())._n_families(n, max_parents)

    def _n_tables(self, n: int, max_parents: int | None, sampled_share: float) -> float:
        method = Exact() if n <= _MAX_FOR_PROOF else Anneal()
        return method._n_tables(n, max_parents, sampled_share)


def _proof_is_quick(problem: Problem) -> bool:
    score, n = problem.score, problem.n
    if problem.listed is not None:
        return n <= _MAX_STORED_FOR_PROOF
    if n > _MAX_FOR_PROOF:
        return False
    if isinstance(score, Linearisable):
        # A family of every other variable is typical.
        others = ((np.arange(n)[:, None] + np.arange(1, n)) % n).astype(np.int32)
        seconds = max(score.seconds(score.variables, others[:, at::2]).sum() for at in (0, 1))
        if seconds * 2 ** (n - 1) > _MAX_SECONDS_OF_PROOF:
            return False
    bounds = bounds_of(problem, tight=False)
    arities = np.ones(n) if bounds is None else bounds.arities.astype(np.float64)
    cost = 2**n * (score.n_rows + min(score.n_rows, arities.prod() ** 0.5) * arities.sum())
    # Then each child's sets are counted apart from the others'.
    apart = score.has_uneven_rows or any(problem.rules.required)
    return bool(cost * max(n if apart else 1, score.slowness) <= _MAX_COST_OF_PROOF)
