"""The scores that a search maximises. All are in nats, and higher is better.

A child has r states and its parents have q combinations, seen or not. Of the N rows, N_jk have
combination j and child state k, and N_j sums over k. Where a family is a regression, LL is its
maximised log-likelihood, and its number of parameters takes the place of q(r − 1).
"""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, check_not_negative, check_positive

__all__ = [
    "AIC",
    "BIC",
    "EAIC",
    "EBIC",
    "K2",
    "QNML",
    "BDeu",
    "BGe",
    "Custom",
    "LogLikelihood",
    "Score",
]


@dataclass(frozen=True, repr=False)
class Score:
    """What the scores below have in common. To define your own, use `Custom`.

    Attributes:
        unused_states: Whether a state that no row has counts towards r and q, as in the textbook
            definitions. If False, as for `EAIC`, a filtered frame's empty categories cost nothing.
    """

    unused_states: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.unused_states, bool | np.bool_):
            raise GpubnError(f"unused_states must be True or False, not {self.unused_states!r}.")

    def __repr__(self) -> str:
        names = [x.name for x in fields(self) if not x.kw_only]
        names += ["unused_states"] * (self.unused_states != type(self).unused_states)
        shown = (f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _dirichlet(self) -> tuple[float, bool]:
        """The prior's weight (0 for none), and whether a table's cells share it."""
        return 0.0, False

    def _parameter_cost(self, n_rows: float) -> float:
        """What each of a family's q(r − 1) free parameters costs."""
        return 0.0

    def _edge_cost(self, n_variables: int, n_rows: float = 1.0) -> float:
        """What each parent costs."""
        return 0.0

    def _regret(self, n_rows: Floats, n_cells: Floats) -> Floats | None:
        """If the score has one: a family pays this for its q·r cells, less this for q cells."""
        return None

    def _on_part_of(self, n_variables: int, n_kept: int) -> "Score":
        """The score for a few columns that were cut from a table of more."""
        return self


@dataclass(frozen=True, repr=False)
class LogLikelihood(Score):
    """LL = Σ N_jk ln(N_jk / N_j). More parents never lower it, so set `max_parents`."""


@dataclass(frozen=True, repr=False)
class BIC(Score):
    """LL − `penalty` · (ln N / 2) · q(r − 1), also called MDL. More penalty gives fewer edges."""

    penalty: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_factor("penalty", self.penalty)

    def _parameter_cost(self, n_rows: float) -> float:
        return float(self.penalty) * math.log(max(n_rows, 1.0)) / 2


class _WithEdgeCost(Score):
    """Each edge costs 2 · `gamma` · ln(variables). At 0.5 its prior odds are 1 in `variables`."""

    gamma: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_factor("gamma", self.gamma)

    def _edge_cost(self, n_variables: int, n_rows: float = 1.0) -> float:
        return 2 * float(self.gamma) * math.log(n_variables)

    def _on_part_of(self, n_variables: int, n_kept: int) -> Score:
        part = copy(self)
        object.__setattr__(part, "gamma", self.gamma * math.log(n_variables, max(n_kept, 2)))
        return part


@dataclass(frozen=True, repr=False)
class EBIC(_WithEdgeCost):
    """BIC less 2 · `gamma` · ln(variables) for each edge (Foygel and Drton 2010).

    It allows for the number of edges that a search can choose from, so use it on wide tables.
    """

    gamma: float = 0.5

    def _parameter_cost(self, n_rows: float) -> float:
        return BIC()._parameter_cost(n_rows)


@dataclass(frozen=True, repr=False)
class AIC(Score):
    """LL − q(r − 1)."""

    def _parameter_cost(self, n_rows: float) -> float:
        return 1.0


@dataclass(frozen=True, repr=False)
class EAIC(_WithEdgeCost):
    """AIC less (ln N) / 2 + 2 · `gamma` · ln(variables) for each edge: the default for tables.

    BIC charges (ln N) / 2 for every parameter, and so misses edges between variables of many
    states, while it charges too little for choosing among all pairs. Here an edge pays for that
    choice once, and each parameter pays twice what it gains by chance. So an edge needs about the
    same p-value whatever the size of its table.
    """

    gamma: float = 0.5
    unused_states: bool = field(default=False, kw_only=True)

    def _parameter_cost(self, n_rows: float) -> float:
        return 1.0

    def _edge_cost(self, n_variables: int, n_rows: float = 1.0) -> float:
        return BIC()._parameter_cost(n_rows) + super()._edge_cost(n_variables, n_rows)


@dataclass(frozen=True, repr=False)
class QNML(_WithEdgeCost):
    """The quotient normalised maximum likelihood (Silander, Leppä-aho, Jääsaari and Roos 2018).

    It is LL − reg(N, qr) + reg(N, q), where reg is Szpankowski and Weinberger's approximation of
    the multinomial regret. It often finds truer graphs than BIC on small samples. As in `EBIC`,
    each edge costs 2 · `gamma` · ln(variables), which keeps false edges out of wide tables.
    """

    gamma: float = 0.0

    def _regret(self, n_rows: Floats, n_cells: Floats) -> Floats:
        n_rows = np.maximum(n_rows, 1.0)
        a = n_cells / n_rows
        # This is C − 1 for C = ½ + ½ √(1 + 4/a), in a form that keeps its digits when a is large.
        excess = 2 / (a * (1 + np.sqrt(1 + 4 / a)))
        per_row = np.log(a) + (a + 2) * np.log1p(excess) - 1 / (1 + excess)
        return np.asarray(n_rows * per_row - np.log1p(excess + 2 / a) / 2)


@dataclass(frozen=True, repr=False)
class K2(Score):
    """The marginal likelihood under a Dirichlet prior of 1 in each cell."""

    def _dirichlet(self) -> tuple[float, bool]:
        return 1.0, False


@dataclass(frozen=True, repr=False)
class BDeu(_WithEdgeCost):
    """The marginal likelihood under a Dirichlet prior of `ess` / (qr) in each cell.

    As in `EBIC`, each edge costs 2 · `gamma` · ln(variables).
    """

    ess: float = 1.0
    gamma: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1e-9 <= check_positive("ess", self.ess) <= 1e9:
            raise GpubnError(f"ess must lie between 1e-9 and 1e9, not {self.ess!r}.")

    def _dirichlet(self) -> tuple[float, bool]:
        return float(self.ess), True


@dataclass(frozen=True, repr=False)
class BGe(Score):
    """The marginal likelihood of a Gaussian network (Kuipers, Moffa and Heckerman 2014).

    Every column must be continuous. The prior is centred on the columns' means, and expects
    variances of about 1, so unlike BIC the score depends on the columns' units.

    Attributes:
        mean_weight: How many rows the prior mean is worth (α_μ).
        extra_dof: The Wishart prior's degrees of freedom beyond the number of columns (α_w − p).
    """

    mean_weight: float = 1.0
    extra_dof: float = 2.0

    def __post_init__(self) -> None:
        if not 1e-9 <= check_positive("mean_weight", self.mean_weight) <= 1e9:
            raise GpubnError(
                f"mean_weight must lie between 1e-9 and 1e9, not {self.mean_weight!r}."
            )
        if not 1 < check_positive("extra_dof", self.extra_dof) <= 1e6:
            raise GpubnError(f"extra_dof must be above 1 and at most 1e6, not {self.extra_dof!r}.")


@dataclass(frozen=True, repr=False)
class Custom(Score):
    """Your own score: `function(child, parents)` gives the score of that one family.

    It gets a column's name and a tuple of names, and is called once for each family that the
    search tries. Its value may be positive, or -inf to rule a family out.

    >>> import gpubn
    >>> def one_edge(child, parents):
    ...     return 1.0 if (child, parents) == ("lung", ("smoke",)) else -len(parents)
    >>> list(gpubn.learn(gpubn.example().sample(10), score=Custom(one_edge)).graph.edges)
    [('smoke', 'lung')]
    """

    function: Callable[[Any, tuple[Any, ...]], float]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise GpubnError(f"Custom takes a function of (child, parents), not {self.function!r}.")


def _check_factor(option: str, value: object) -> None:
    if check_not_negative(option, value) > 1e6:
        raise GpubnError(f"{option} must be at most 1e6, not {value!r}.")
