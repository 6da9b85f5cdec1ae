"""Logistic regression: the log-odds of each state against the first are linear in the parents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._network.conditionals.base import FamilyData, FitOptions, every_combination
from gpubn._network.conditionals.errors import LOGIT_STEP, Curvature, Parameters
from gpubn._network.conditionals.inputs import Inputs, Lines
from gpubn._network.conditionals.regression import (
    CurvatureOf,
    DiscreteRegression,
    check_child,
    discrete_inputs,
    discrete_ridge,
    doubt_separation,
    finite_array,
    saved_terms,
)
from gpubn._network.conditionals.table import checked_support
from gpubn._network.conditionals.terms import Term, Values, nearest_state, plain_terms
from gpubn._network.labels import labels
from gpubn._regression.batches import batches
from gpubn._regression.families import MAX_COEFFICIENTS
from gpubn._regression.logistic import logistic_information
from gpubn._regression.newton import Derivatives, newton
from gpubn._table import Variable

# Log-odds at which a state's chance rounds to 0.
_NEVER = -1e6
# `linearised` divides by the root of a probability, which must stay within a float's range.
_LEAST_LOG = -400.0
_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Logistic(DiscreteRegression):
    """It has a row of coefficients for each state but the first."""

    @property
    def form(self) -> str:
        return "logistic"

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.arities, len(self.coefficients) + 1

    @classmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self:
        child = data.family[-1]
        n_logits, n_columns = _layout(data.terms, child)
        if n_logits * n_columns > MAX_COEFFICIENTS:
            raise GpubnError(
                f"The logistic regression of {child.name!r} would have {n_logits * n_columns:,} "
                f"coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
                "Give it fewer parents or fewer states."
            )
        if not n_logits:
            return cls(data.terms, np.zeros((0, n_columns)))
        (inputs, support), ridge = discrete_inputs(data), discrete_ridge(options)
        start, counts = np.zeros((n_logits, n_columns)), inputs.summary.counts + ridge
        start[:, 0] = np.log(counts[1:] / counts[0])
        best, step = newton(
            lambda x: inputs.blocks.summed(partial(_derivatives, x.reshape(start.shape))),
            start.ravel(),
            ridge * np.eye(start.size),
            _TOLERANCE,
        )
        found = (best + step).reshape(start.shape)
        doubt_separation(data, found[:, 1:], ridge)
        return cls(data.terms, inputs.standard.in_units(found[:, 1:], found[:, 0]), support=support)

    def curvature(self, inputs: Inputs, options: FitOptions) -> tuple[Parameters, CurvatureOf]:
        fitted = inputs.standard.standardised(self.coefficients)
        units: Any = np.kron(np.eye(len(fitted)), inputs.standard.units)
        parameters = Parameters(units, fitted.ravel(), discrete_ridge(options), LOGIT_STEP)
        return parameters, partial(_curvature, fitted)

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        """The same distribution as a table with one parent or none."""
        logs = np.log(np.maximum(np.atleast_2d(table), np.finfo(float).tiny))
        odds = (logs[:, 1:] - logs[:, :1]).T
        odds[:, 1:] -= odds[:, :1]
        return cls(plain_terms(table.shape[:-1]), odds)

    @classmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        child, terms = family[-1], saved_terms(family, entry)
        check_child(child, form, continuous=False)
        what = f"The coefficients of {child.name!r}"
        coefficients = finite_array(entry.get("coefficients"), _layout(terms, child), what)
        return cls(terms, coefficients, support=checked_support(family, entry.get("rows")))

    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        *parents, child = family
        index, names = labels(child.states[1:], child.name), self.coefficient_names(parents)
        return pd.DataFrame(self.coefficients, index, labels(names), copy=True)

    def caption(self, family: Sequence[Variable]) -> str:
        first = family[-1].states[0]
        text = f"A logistic regression, which gives the log-odds of each state against {first}."
        return text + self.reading_of_terms(family)

    def signs(self) -> list[int]:
        return super().signs() if self.shape[-1] == 2 else [0] * len(self.terms)

    def log_density(self, family: Sequence[Values]) -> Floats:
        n_rows, codes = len(family[-1]), nearest_state(family[-1], self.shape[-1])
        return np.asarray(self._log_chances(family, n_rows)[codes, np.arange(n_rows)])

    def log_density_by_state(self, family: Sequence[Values], member: int) -> Floats:
        logs = self._log_chances(family, len(family[-1]))
        if member == len(self.terms):
            return logs
        if not self.terms[member].is_nominal:
            return super().log_density_by_state(family, member)
        # A parent's state multiplies the odds, so one product gives every denominator.
        shifts = np.pad(self.blocks[member], ((1, 0), (1, 0)))
        shifts -= shifts.max(axis=0)
        totals = np.maximum(np.exp(shifts).T @ np.exp(logs), np.finfo(float).tiny)
        codes = nearest_state(family[-1], self.shape[-1])
        own = logs[codes, np.arange(logs.shape[1])] + shifts.T.take(codes, axis=1)
        return np.asarray(own - np.log(totals))

    def log_factor(self, observed: Sequence[Any]) -> Floats:
        # One pass over the parents' combinations gives every state's probability.
        shape, family = every_combination(self.shape, [*observed[:-1], 0])
        logs, child = self._log_chances(family, len(family[-1])).T.reshape(*shape, -1), observed[-1]
        return np.array(
            logs if child is None else logs[..., nearest_state(child, self.shape[-1])], order="C"
        )

    def linearised(self, family: Sequence[Values]) -> tuple[Floats, Floats]:
        n_rows = len(family[-1])
        roots = np.exp(np.maximum(self._log_chances(family, n_rows).T, _LEAST_LOG) / 2)
        slopes = np.pad(self.slopes, ((1, 0), (0, 0)))
        is_observed = nearest_state(family[-1], self.shape[-1])[:, None] == np.arange(
            self.shape[-1]
        )
        return is_observed / -roots, roots[:, :, None] * (slopes - (roots**2 @ slopes)[:, None])

    def without_last_state(self) -> Logistic:
        coefficients = self.coefficients.copy()
        coefficients[-1], coefficients[-1, 0] = 0, _NEVER
        return replace(self, coefficients=coefficients)

    def _log_chances(self, parents: Sequence[Values], n_rows: int) -> Floats:
        """[state, row]."""
        return _log_softmax(self.predictors(parents, n_rows))


def _log_softmax(predictors: Floats) -> Floats:
    """[state, row], from the log-odds of each state but the first."""
    logits = np.zeros((len(predictors) + 1, predictors.shape[1]))
    logits[1:] = predictors
    logits -= logits.max(axis=0)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))


def _derivatives(fitted: Floats, block: Lines) -> Derivatives:
    lines, codes, weights = block.with_ones, block.values[-1], block.weights
    logs = _log_softmax(fitted @ lines)
    chances, own = np.exp(logs[1:]), logs[codes, np.arange(len(codes))]
    slope = ((Term(len(logs)).columns(codes) - chances) * weights) @ lines.T
    return Derivatives(float(own @ weights), slope.ravel(), _information(lines, chances, weights))


def _information(lines: Floats, chances: Floats, weights: Floats) -> Floats:
    expected = chances * weights
    return np.asarray(logistic_information(lines[None], chances[None], expected[None])[0])


def _curvature(fitted: Floats, block: Lines) -> Curvature:
    chances = np.exp(_log_softmax(fitted @ (lines := block.with_ones))[1:])

    def products(weights: Floats) -> Floats:
        residuals = (Term(len(fitted) + 1).columns(block.values[-1]) - chances) * np.sqrt(weights)
        total = np.zeros((fitted.size, fitted.size))
        for part in batches(len(weights), fitted.size, at_least=512):
            gradients = (residuals[:, None, part] * lines[:, part]).reshape(fitted.size, -1)
            total += gradients @ gradients.T
        return total

    return Curvature(partial(_information, lines, chances), products)


def _layout(terms: Sequence[Term], child: Variable) -> tuple[int, int]:
    """The shape of the coefficients."""
    return child.arity - 1, 1 + sum(term.width for term in terms)
