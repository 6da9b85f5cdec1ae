"""What a network asks of the distribution of one variable given its parents.

A family is a variable's parents, in order, and then the variable itself. Its values come as one
array for each member: codes for a discrete variable, and numbers on its scale for a continuous one.
Codes that are floats may lie between or beyond the states of an ordinal variable.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._blocks import Blocks
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.errors import Errors
from gpubn._network.conditionals.terms import Term, nearest_state, plain_terms
from gpubn._network.conditionals.terms import Values as Values
from gpubn._table import Variable

if TYPE_CHECKING:
    import pandas as pd

    from gpubn.scores import Score


class Sampler(Protocol):
    def draw(self, parents: Sequence[Values], out: Values, rng: np.random.Generator) -> None:
        """Fill `out` with a draw for each row of the parents' values."""


class FitOptions(NamedTuple):
    # For tables.
    prior: Score
    # Under "population" the weights are the probabilities of exact points, and count no rows.
    variance: Literal["unbiased", "ml", "population"]
    # Each standardised coefficient β of a logistic regression costs ridge · β²/2.
    ridge: float
    # Whether regressions have the weak priors that keep them sensible on few rows.
    shrinks: bool = False


class Rows(NamedTuple):
    # Of each member of a family.
    values: list[Values]
    weights: Floats


@dataclass
class FamilyData:
    """The rows that one family is fitted to, as counts or in blocks, on demand."""

    family: Sequence[Variable]
    terms: tuple[Term, ...]
    counts: Callable[[], Floats]
    rows: Callable[[], Blocks[Rows]]
    # If so, `rows` are those in which it was set, and they say nothing about its parents.
    is_always_set: bool = False
    # What the fit wants the user to hear: each note's kind, and its text with {} for the name.
    doubts: dict[str, str] = field(default_factory=dict)


class Conditional(ABC):
    """P(child | parents). It never changes, and does not know where in a network it stands.

    A continuous child has a latent number, which is what `to_noise` describes. The child equals
    it, except within a point mass of its scale, where it has the mass's own score.
    """

    # Whether users see it as a table of probabilities, and not as coefficients.
    is_table: ClassVar[bool] = False
    # The rows behind each combination of the parents, if it was fitted by counting.
    support: Floats | None = None
    # Those of a regression's coefficients. This is no field, so `replace` leaves no stale ones.
    errors: Errors | None = None

    @property
    @abstractmethod
    def form(self) -> str:
        """Its name in `FORMS`."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Each member's number of states; 0 for a continuous one."""

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """How each parent enters."""
        return plain_terms(self.shape[:-1])

    @property
    def is_normal(self) -> bool:
        """Whether the child is continuous, and exactly normal with the `moments`."""
        return False

    def is_linear_in(self, member: int) -> bool:
        """Whether the log-density is exactly quadratic in this continuous member."""
        return self.is_normal and not (member < len(self.terms) and self.terms[member].knots)

    @property
    def is_linear_normal(self) -> bool:
        """Whether that holds in every continuous member, the child among them."""
        return self.is_normal and not any(x.knots and not x.arity for x in self.terms)

    @property
    def has_zeros(self) -> bool:
        """Whether it makes some value impossible."""
        return self.fixed_number is not None

    @property
    def fixed_number(self) -> float | None:
        """The one number that it allows, as after an intervention."""
        return None

    @property
    def max_log_density(self) -> float:
        """No row has more. Sampling is quicker where this is known."""
        return 0.0 if self.shape[-1] else math.inf

    @classmethod
    @abstractmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self: ...

    @classmethod
    @abstractmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. What does not suit the family raises a `GpubnError`."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @abstractmethod
    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        """Its parameters, labelled for users."""

    def caption(self, family: Sequence[Variable]) -> str:
        """A sentence on how to read the `frame`, unless its labels say enough."""
        return ""

    def signs(self) -> list[int]:
        """For each parent: 1 if it raises the child, -1 if it lowers it, and else 0."""
        return [0] * (len(self.shape) - 1)

    def log_prior(self, prior: Score) -> float:
        """What `fit` maximises beside the log-likelihood."""
        return 0.0

    @abstractmethod
    def log_density(self, family: Sequence[Values]) -> Floats:
        """The log-probability or log-density of each row. No value may be missing.

        A continuous child has a probability where it equals the score of a point mass.
        """

    def log_density_by_state(self, family: Sequence[Values], member: int) -> Floats:
        """[state, row]: `log_density` with each state of one member, which is given as 0."""
        varied, n_rows = list(family), len(family[-1])
        logs = np.empty((self.shape[member], n_rows))
        for state in range(len(logs)):
            varied[member] = np.full(n_rows, state, np.uint8)
            logs[state] = self.log_density(varied)
        return logs

    def log_factor(self, observed: Sequence[Any]) -> Floats:
        """The log-density, with an axis for each discrete member whose observed value is None."""
        shape, family = every_combination(self.shape, observed)
        return self.log_density(family).reshape(shape)

    def factor(self, observed: Sequence[Any]) -> Floats:
        """The same without the logarithm."""
        return np.asarray(np.exp(self.log_factor(observed)))

    def moments(self, parents: Sequence[Values], n_rows: int) -> tuple[Floats, Floats]:
        """A continuous child's mean and sd in each row. They are rough unless it `is_normal`."""
        raise NotImplementedError

    def linearised(self, family: Sequence[Values]) -> tuple[Floats, Floats]:
        """Residuals r[row, k] and their slopes J[row, k, continuous member], if there is one.

        When those members move by d, the log-density is about a constant less |r + J d|² / 2.
        That is exact in the members that it `is_linear_in`. A logistic regression gives the true
        gradient and curvature in its lines. No other kind is asked.
        """
        raise NotImplementedError

    def from_noise(self, parents: Sequence[Values], noise: Floats) -> Values:
        """The child's value at each standard normal `noise`, with which it never falls."""
        from scipy.special import ndtr

        return self._states_at(parents, ndtr(noise))

    def to_noise(self, parents: Sequence[Values], numbers: Floats) -> Floats:
        """The noise at which a continuous child's latent number is each of these."""
        raise NotImplementedError

    def sampler(self, n_rows: int) -> Sampler:
        """`n_rows` says how many draws are expected, and so how much preparation will pay."""
        return self

    def draw(self, parents: Sequence[Values], out: Values, rng: np.random.Generator) -> None:
        if self.shape[-1]:
            out[:] = self._states_at(parents, rng.random(len(out)))
        else:
            out[:] = self.from_noise(parents, rng.standard_normal(len(out)))

    def _states_at(self, parents: Sequence[Values], uniforms: Floats) -> Integers:
        family = [*parents, np.zeros(len(uniforms), np.uint8)]
        return drawn_states(np.exp(self.log_density_by_state(family, len(parents))), uniforms)

    @abstractmethod
    def with_parent(self, term: Term) -> Conditional | None:
        """The same with a last parent that has no influence; None if it can take no such parent."""

    def given(self, place: int, value: float) -> Conditional:
        """The same without one of its parents, which has this number or code for good."""
        raise NotImplementedError

    def without_last_state(self) -> Conditional:
        """The distribution of a discrete child, given that it is not in its last state."""
        raise NotImplementedError

    def copy_of_parent(self) -> Conditional:
        """The distribution of a copy of this variable, which has no parents, given the original."""
        raise NotImplementedError


def drawn_states(weights: Floats, uniforms: Floats) -> Integers:
    """A state for each column of `weights[state, row]`, which need not sum to 1."""
    bounds = np.cumsum(weights, axis=0)
    return np.asarray((bounds[:-1] <= uniforms * bounds[-1]).sum(axis=0))


def every_combination(
    arities: Sequence[int], observed: Sequence[Any]
) -> tuple[list[int], list[Values]]:
    """The arities of the members whose value is None, and a row for each combination of them."""
    shape = [arity for arity, value in zip(arities, observed, strict=True) if value is None]
    if not all(shape):
        raise GpubnError("A family with an unobserved continuous variable has no table.")
    n_cells = math.prod(shape)
    require_memory(
        min(n_cells, 10**200) * (len(arities) + 32.0 * (arities[-1] + 1)),
        f"A table for a regression on {len(arities) - 1} parents",
        'Use Network.coefficients to see it, and method="weighting" to query it.',
    )
    axes = iter(np.indices(shape, dtype=np.uint8).reshape(len(shape), n_cells))
    family = [
        next(axes) if value is None else np.full(n_cells, value, _dtype(arity, value))
        for arity, value in zip(arities, observed, strict=True)
    ]
    return shape, family


def _dtype(arity: int, value: float) -> type:
    return np.uint8 if arity and value == nearest_state(value, arity) else np.float64
