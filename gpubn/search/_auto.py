"""The default method: the best that there is for the table at hand."""

from dataclasses import dataclass

import numpy as np

from gpubn._backends import backend_status
from gpubn._scoring.scorer import Dag
from gpubn.search._anneal import Anneal
from gpubn.search._climb import Tabu
from gpubn.search._exact import Exact
from gpubn.search._method import Method
from gpubn.search._order import OrderSearch
from gpubn.search._run import Run

_WITHOUT_NUMBA = (Tabu(), *(Tabu(OrderSearch(start, "greedy")) for start in ("oe1", "oe3")))
_MOST_FOR_PROOF, _MOST_STORED_FOR_PROOF = 12, 18
_MOST_COST_OF_PROOF = 5e7


@dataclass(frozen=True)
class Auto(Method):
    def _search(self, run: Run) -> Dag:
        if run.pool is None and not backend_status("cpu").usable:
            dags = [method._search(run) for method in _WITHOUT_NUMBA]
            run.order = None
            return max(dags, key=lambda dag: run.scorer.dag(dag).sum())
        return (Exact() if _proof_is_quick(run) else Anneal())._search(run)


def _proof_is_quick(run: Run) -> bool:
    if run.pool is not None:
        return run.n <= _MOST_STORED_FOR_PROOF
    if run.n > _MOST_FOR_PROOF:
        return False
    arities, counter = run.scorer.arities.astype(np.float64), run.scorer.counter
    n_rows = counter.encoded.n_rows
    cost = 2**run.n * (n_rows + min(n_rows, arities.prod() ** 0.5) * arities.sum())
    # Then each child's sets are counted apart from the others'.
    apart = counter.set_variables or any(run.rules.required)
    return bool(cost * (run.n if apart else 1) <= _MOST_COST_OF_PROOF)
