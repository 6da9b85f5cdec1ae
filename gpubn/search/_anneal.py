"""The annealing search. Its loops need Numba, which is imported only when it runs."""

from dataclasses import dataclass

from gpubn._errors import check_positive
from gpubn._scoring.scorer import Dag
from gpubn.search._method import Method, require_numba
from gpubn.search._run import Run


@dataclass(frozen=True)
class Anneal(Method):
    """Anneal over orders on stored parent sets, and score more sets around those that it uses.

    It needs no parent limit, and stops after a number of rounds without gain.

    Attributes:
        effort: Multiplies that number, and the work that it may spend on pairs of parents.
    """

    effort: float = 1.0

    def __post_init__(self) -> None:
        check_positive("effort", self.effort)

    def _search(self, run: Run) -> Dag:
        require_numba("anneal")
        from gpubn.search._annealing import anneal_pool, anneal_table

        if run.pool is not None:
            return anneal_pool(run, run.pool, self.effort)
        return anneal_table(run, self.effort)
