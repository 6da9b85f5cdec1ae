"""The default method: the best that there is for the table at hand."""

from dataclasses import dataclass

from gpubn._scoring.scorer import Dag
from gpubn.search._climb import Tabu
from gpubn.search._method import Method
from gpubn.search._order import OrderSearch
from gpubn.search._run import Run

_WITHOUT_NUMBA = (Tabu(), *(Tabu(OrderSearch(start, "greedy")) for start in ("oe1", "oe3")))


@dataclass(frozen=True)
class Auto(Method):
    def _search(self, run: Run) -> Dag:
        dags = [method._search(run) for method in _WITHOUT_NUMBA]
        return max(dags, key=lambda dag: run.scorer.dag(dag).sum())
