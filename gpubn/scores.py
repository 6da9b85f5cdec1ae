"""The scores that a search maximises. All are in nats, and higher is better.

A child has r states and its parents have q combinations, seen or not. Of the N rows, N_jk have
combination j and child state k, and N_j sums over k.
"""

import math
from dataclasses import dataclass

from gpubn._errors import GpubnError, check_positive

__all__ = ["AIC", "BIC", "K2", "BDeu", "LogLikelihood", "Score"]


@dataclass(frozen=True)
class Score:
    """What the scores below have in common. It is not for subclassing."""

    def _parameter_cost(self, n_rows: float) -> float:
        """What each of a family's q(r − 1) free parameters costs."""
        return 0.0

    def _dirichlet(self) -> tuple[float, bool]:
        """The prior's weight (0 for none), and whether a table's cells share it."""
        return 0.0, False


@dataclass(frozen=True)
class LogLikelihood(Score):
    """LL = Σ N_jk ln(N_jk / N_j). More parents never lower it, so set `max_parents`."""


@dataclass(frozen=True)
class BIC(Score):
    """LL − (ln N / 2) · q(r − 1), also called MDL."""

    def _parameter_cost(self, n_rows: float) -> float:
        return math.log(max(n_rows, 1.0)) / 2


@dataclass(frozen=True)
class AIC(Score):
    """LL − q(r − 1)."""

    def _parameter_cost(self, n_rows: float) -> float:
        return 1.0


@dataclass(frozen=True)
class K2(Score):
    """The marginal likelihood under a Dirichlet prior of 1 in each cell."""

    def _dirichlet(self) -> tuple[float, bool]:
        return 1.0, False


@dataclass(frozen=True)
class BDeu(Score):
    """The marginal likelihood under a Dirichlet prior of `ess` / (qr) in each cell."""

    ess: float = 1.0

    def __post_init__(self) -> None:
        if not 1e-9 <= check_positive("ess", self.ess) <= 1e9:
            raise GpubnError(f"ess must lie between 1e-9 and 1e9, not {self.ess!r}.")

    def _dirichlet(self) -> tuple[float, bool]:
        return float(self.ess), True
