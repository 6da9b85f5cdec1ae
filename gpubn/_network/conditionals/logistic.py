"""Logistic regression: the log-odds of each state against the first are linear in the parents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._network.conditionals.base import (
    Conditional,
    FamilyData,
    FitOptions,
    Values,
    every_combination,
)
from gpubn._network.conditionals.regression import (
    Regression,
    check_child,
    finite_array,
    training_rows,
)
from gpubn._network.conditionals.table import ProbabilityTable
from gpubn._network.labels import labels
from gpubn._regression.design import linear_predictor, width
from gpubn._regression.families import MAX_COEFFICIENTS, fit_logistic_family
from gpubn._table import Variable

# Log-odds at which a state's chance rounds to 0.
_NEVER = -1e6
# `linearised` divides by the root of a probability, which must stay within a float's range.
_LEAST_LOG = -400.0


@dataclass(frozen=True, eq=False)
class Logistic(Regression):
    arities: tuple[int, ...]
    # [state but the first, coefficient]
    coefficients: Floats

    @property
    def form(self) -> str:
        return "logistic"

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.arities, len(self.coefficients) + 1

    @classmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self:
        n_logits, n_columns = _layout(data.shape)
        if n_logits * n_columns > MAX_COEFFICIENTS:
            raise GpubnError(
                f"The logistic regression of {data.name!r} would have {n_logits * n_columns:,} "
                f"coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
                "Give it fewer parents or fewer states."
            )
        design, weights, slopes = training_rows(data, n_columns)
        *parents, child = data.members
        found = fit_logistic_family(
            design, child, parents, weights, ridge=options.ridge, slopes=slopes
        )
        if found.is_separated:
            data.doubts["separation"] = (
                "The parents of {} predict some state almost without error (separation). The "
                "probabilities are sound, but the size of the coefficients means little."
            )
        return cls(data.shape[:-1], found.coefficients)

    @classmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        check_child(family[-1], form, continuous=False)
        shape, what = tuple(x.arity for x in family), f"The coefficients of {family[-1].name!r}"
        return cls(shape[:-1], finite_array(entry.get("coefficients"), _layout(shape), what))

    def to_json(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients.tolist()}

    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        *parents, child = family
        index, names = labels(child.states[1:], child.name), self.coefficient_names(parents)
        return pd.DataFrame(self.coefficients, index, labels(names), copy=True)

    def caption(self, family: Sequence[Variable]) -> str:
        first = family[-1].states[0]
        return f"A logistic regression, which gives the log-odds of each state against {first}."

    def log_density(self, family: Sequence[Values]) -> Floats:
        n_rows = len(family[-1])
        return np.asarray(self._log_chances(family, n_rows)[family[-1], np.arange(n_rows)])

    def log_density_by_state(self, family: Sequence[Values], member: int) -> Floats:
        logs = self._log_chances(family, len(family[-1]))
        if member == len(self.arities):
            return logs
        # A parent's state multiplies the odds, so one product gives every denominator.
        start = self.starts[member]
        shifts = np.pad(self.coefficients[:, start : start + self.widths[member]], ((1, 0), (1, 0)))
        shifts -= shifts.max(axis=0)
        totals = np.maximum(np.exp(shifts).T @ np.exp(logs), np.finfo(float).tiny)
        own = logs[family[-1], np.arange(logs.shape[1])] + shifts.T.take(family[-1], axis=1)
        return np.asarray(own - np.log(totals))

    def log_factor(self, observed: Sequence[Any]) -> Floats:
        # One pass over the parents' combinations gives every state's probability.
        shape, family = every_combination(self.shape, [*observed[:-1], 0])
        logs, child = self._log_chances(family, len(family[-1])).T.reshape(*shape, -1), observed[-1]
        return np.array(logs if child is None else logs[..., int(child)], order="C")

    def linearised(self, family: Sequence[Values]) -> tuple[Floats, Floats]:
        """These give the log-density's true gradient and curvature, as Newton's method wants."""
        roots = np.exp(np.maximum(self._log_chances(family, len(family[-1])).T, _LEAST_LOG) / 2)
        slopes = np.pad(self.slopes, ((1, 0), (0, 0)))
        is_observed = family[-1][:, None] == np.arange(len(slopes))
        return is_observed / -roots, roots[:, :, None] * (slopes - (roots**2 @ slopes)[:, None])

    def with_parent(self, arity: int) -> Logistic:
        coefficients = np.pad(self.coefficients, ((0, 0), (0, width(arity))))
        return Logistic((*self.arities, arity), coefficients)

    def without_last_state(self) -> Logistic:
        coefficients = self.coefficients.copy()
        coefficients[-1], coefficients[-1, 0] = 0, _NEVER
        return replace(self, coefficients=coefficients)

    def copy_of_parent(self) -> Conditional:
        return ProbabilityTable(np.eye(self.shape[-1]))

    def _log_chances(self, parents: Sequence[Values], n_rows: int) -> Floats:
        """[state, row]."""
        logits = np.zeros((len(self.coefficients) + 1, n_rows))
        logits[1:] = linear_predictor(self.coefficients, self.arities, parents, n_rows)
        logits -= logits.max(axis=0)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))


def _layout(shape: Sequence[int]) -> tuple[int, int]:
    """The shape of the coefficients of a family with these arities."""
    return shape[-1] - 1, 1 + sum(map(width, shape[:-1]))
