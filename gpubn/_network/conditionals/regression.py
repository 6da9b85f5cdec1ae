"""What the kinds that are regressions share.

Coefficients come in this order: the intercept, and then those of each parent's term.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats
from gpubn._blocks import Blocks, one_block
from gpubn._errors import GpubnError
from gpubn._names import Name, listing
from gpubn._network.conditionals.base import Conditional, FamilyData, FitOptions, Rows
from gpubn._network.conditionals.errors import (
    Curvature,
    Curved,
    Errors,
    Parameters,
    standard_errors,
)
from gpubn._network.conditionals.inputs import Inputs, Lines
from gpubn._network.conditionals.table import ProbabilityTable, cell_counts, shared_support
from gpubn._network.conditionals.terms import Term, Values, counts_in_days, plain_terms, scaled_name
from gpubn._regression.families import max_columns
from gpubn._table import Variable

# A normal prior with the sd 5 on each standardised log-odds. It hardly moves a coefficient that the
# rows determine, and keeps one sensible where the parents predict a state without error.
WEAK_RIDGE = 0.04
# Log-odds for each standard deviation, or for a state, that only separation brings about.
_SEPARATED = 10.0
_MAX_CELLS = 1 << 12

# It goes to the blocks, so it holds none of them.
CurvatureOf = Callable[[Lines], Curvature]


@dataclass(frozen=True, eq=False)
class Regression(Conditional):
    # `field` keeps the property of `Conditional` from serving as a default.
    terms: tuple[Term, ...] = field()
    # [regression, coefficient]
    coefficients: Floats

    @cached_property
    def arities(self) -> tuple[int, ...]:
        """Of the parents; 0 for a continuous one."""
        return tuple(term.arity for term in self.terms)

    @cached_property
    def widths(self) -> list[int]:
        """How many coefficients each parent has."""
        return [term.width for term in self.terms]

    @cached_property
    def blocks(self) -> list[Floats]:
        """[regression, coefficient] for each parent."""
        ends = pairwise(accumulate(self.widths, initial=1))
        return [self.coefficients[:, start:stop] for start, stop in ends]

    def predictors(self, parents: Sequence[Values], n_rows: int) -> Floats:
        """[regression, row]: the intercept plus every parent's effect."""
        found = self.coefficients[:, :1].repeat(n_rows, axis=1)
        for term, block, values in zip(self.terms, self.blocks, parents, strict=False):
            found += term.effects(block, values)
        return found

    @cached_property
    def slopes(self) -> Floats:
        """[regression, continuous parent], with 0 for a curve."""
        pairs = zip(self.terms, self.blocks, strict=True)
        lines = [block[:, :1] * (not term.knots) for term, block in pairs if not term.arity]
        return np.hstack([self.coefficients[:, :0], *lines])

    def n_parameters(self, rows: Blocks[Rows]) -> int:
        """How many coefficients bear on these rows."""
        return self.coefficients.size

    def signs(self) -> list[int]:
        """Unordered states have no direction, unless there are two. A curve goes by its knots."""
        signs = []
        for term, block in zip(self.terms, self.blocks, strict=True):
            steps = set(np.sign(np.diff(block, prepend=0.0)).ravel().tolist())
            has_direction = len(steps) == 1 and not (term.is_nominal and term.arity > 2)
            signs.append(int(steps.pop()) if has_direction else 0)
        return signs

    def with_parent(self, term: Term) -> Self | None:
        coefficients = np.pad(self.coefficients, ((0, 0), (0, term.width)))
        return replace(self, terms=(*self.terms, term), coefficients=coefficients)

    def given(self, place: int, value: float) -> Self:
        start, block = 1 + sum(self.widths[:place]), self.blocks[place]
        coefficients = np.delete(self.coefficients, slice(start, start + block.shape[1]), axis=1)
        coefficients[:, 0] += self.terms[place].effects(block, np.array([value]))[:, 0]
        terms = (*self.terms[:place], *self.terms[place + 1 :])
        return replace(self, terms=terms, coefficients=coefficients)

    @property
    def layout_of_errors(self) -> tuple[int, ...]:
        return self.coefficients.shape

    @abstractmethod
    def curvature(self, inputs: Inputs, options: FitOptions) -> tuple[Parameters, CurvatureOf]:
        """On the rows that it was fitted to with `options`."""

    def errors_on(self, data: FamilyData, options: FitOptions, *, is_survey: bool) -> Errors:
        (rows, support), errors = pooled_rows(data), Errors.unknown(self.layout_of_errors)
        inputs = Inputs.of(self.terms, rows, self.shape[-1])
        n_rows, share, by_cell = inputs.summary.total, 1.0, None
        if is_survey and n_rows:
            each, shape = (rows, ()) if support is None else (data.rows(), self.shape)
            n_rows, squares = each.summed(partial(_squared_weights, shape))
            # Kish's effective sample size, as a share of the rows.
            share = inputs.summary.total**2 / squares.sum() / n_rows
            by_cell = squares if shape else None
        if (spare := n_rows - errors.standard.shape[1]) > 0 and errors.standard.size:
            parameters, curvature_of = self.curvature(inputs, options)
            blocks = inputs.blocks.viewed(partial(_curved, curvature_of, is_survey, by_cell))
            standard, root = standard_errors(parameters, blocks, with_root=not self.shape[-1])
            errors.standard.flat[:] = standard
            errors = errors._replace(root=None if root is None else root[None])
            errors.dof[:] = max(spare * share, 1) if is_survey or not self.shape[-1] else np.nan
        return errors

    def with_errors(self, errors: Errors) -> Self:
        other = copy(self)
        object.__setattr__(other, "errors", errors)
        return other

    def to_json(self) -> dict[str, Any]:
        terms, errors = [x.to_json() for x in self.terms], self.errors and self.errors.to_json()
        return {"terms": terms, "coefficients": self.coefficients.tolist(), "errors": errors}

    def coefficient_names(self, parents: Sequence[Variable]) -> list[Name]:
        names: list[Name] = ["intercept"]
        for parent, term, size in zip(parents, self.terms, self.widths, strict=True):
            slope = scaled_name(parent)
            slope = f"{slope} (slope)" if slope in ("intercept", "sd") else slope
            points = term.points(parent)
            names += points[1 : size + 1] if points else [slope]
        return names

    def reading_of_terms(self, family: Sequence[Variable]) -> str:
        """The sentences of a caption that explain the curves, the steps and the scales."""
        pairs = list(zip(family, self.terms, strict=False))
        text = ""
        if firsts := [term.points(parent)[0] for parent, term in pairs if term.knots]:
            text += f" A curve is given by its shifts at a few points, against {', '.join(firsts)}."
        lines = [x for x, term in pairs if not term.is_nominal and not term.knots]
        if stepped := [x.name for x in lines if x.ordinal and x.quantities is None]:
            text += f" The slope of {listing(stepped)} is for a step to the next state."
        shown = [*lines, family[-1]] if family[-1].continuous else lines
        if any(x.scale and x.scale.kind == "rank" for x in shown):
            text += " A normal score is the standard normal quantile of a value's rank."
        if any(map(counts_in_days, shown)):
            text += " A date counts in days from the start of 1970."
        return text


@dataclass(frozen=True, eq=False)
class DiscreteRegression(Regression):
    """Where its parents are discrete too, it keeps the row counts that a table would have."""

    support: Floats | None = field(default=None, kw_only=True)

    def with_parent(self, term: Term) -> Self | None:
        wider = super().with_parent(term)
        return wider and replace(wider, support=shared_support(self.support, term.arity))

    def given(self, place: int, value: float) -> Self:
        support = None if self.support is None else np.asarray(self.support.take(int(value), place))
        return replace(super().given(place, value), support=support)

    def copy_of_parent(self) -> Conditional:
        return ProbabilityTable(np.eye(self.shape[-1]))

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"rows": None if self.support is None else self.support.tolist()}


def _squared_weights(shape: Sequence[int], rows: Rows) -> tuple[int, Floats]:
    """The number of rows, and the squares of their weights summed by cell."""
    return len(rows.weights), cell_counts(rows.values, shape, rows.weights**2)


def _curved(
    curvature_of: CurvatureOf, is_survey: bool, by_cell: Floats | None, lines: Lines
) -> Curved:
    squares = lines.weights**2 if by_cell is None else by_cell[tuple(lines.values)]
    own = lines.with_ones, lines.weights, squares if is_survey else None
    return Curved(curvature_of(lines), *own)


def doubted_inputs(data: FamilyData, inputs: Inputs, n_columns: int) -> Inputs:
    """Note if the rows say little about the parents' columns. If nothing, those become 0."""
    if data.is_always_set:
        data.doubts["always_set"] = (
            "{} was set in every row, so its slopes are unknown, and left at 0."
        )
        return inputs.blanked(n_columns)
    if n_columns + 1 > max_columns(np.asarray(inputs.summary.total)):
        data.doubts["few_rows"] = "The regression of {} has too few rows for so many parents."
    return inputs


def discrete_inputs(data: FamilyData) -> tuple[Inputs, Floats | None]:
    """What a discrete child is fitted to, and its `support`."""
    rows, support = pooled_rows(data)
    inputs = Inputs.of(data.terms, rows, data.family[-1].arity)
    return doubted_inputs(data, inputs, len(inputs.standard.scales)), support


def pooled_rows(data: FamilyData) -> tuple[Blocks[Rows], Floats | None]:
    """The rows of a discrete child, and its `support` if its table is small.

    Such a table's cells stand for the rows, which makes a fit quick however many there are.
    """
    n_cells = math.prod(x.arity for x in data.family)
    if not 0 < n_cells <= _MAX_CELLS:
        return data.rows(), None
    counts = data.counts()
    cells, support = np.nonzero(counts), np.asarray(counts.sum(axis=-1))
    rows = Rows([codes.astype(np.uint8) for codes in cells], counts[cells])
    return one_block(rows) if len(rows.weights) else data.rows(), support


def discrete_ridge(options: FitOptions) -> float:
    """On each standardised log-odds of a discrete child."""
    return max(options.ridge, WEAK_RIDGE * options.shrinks)


def doubt_separation(data: FamilyData, log_odds: Floats, ridge: float) -> None:
    if ridge < WEAK_RIDGE and np.abs(log_odds).max(initial=0) > _SEPARATED:
        data.doubts["separation"] = (
            "The parents of {} predict some state almost without error (separation). The "
            "probabilities are sound, but the size of the coefficients means little."
        )


def saved_terms(family: Sequence[Variable], entry: Mapping[str, Any]) -> tuple[Term, ...]:
    """Up to version 2 of the file there were only plain terms, and they were not listed."""
    *parents, child = family
    if "terms" not in entry:
        return plain_terms(parent.arity for parent in parents)
    if not isinstance(saved := entry["terms"], list) or len(saved) != len(parents):
        raise GpubnError(f'"terms" of {child.name!r} must be a list with an entry for each parent.')
    return tuple(Term.from_json(*pair, child) for pair in zip(saved, parents, strict=True))


def check_child(child: Variable, form: str, *, continuous: bool) -> None:
    if child.continuous != continuous:
        kind = "continuous" if child.continuous else "discrete"
        raise GpubnError(f"Variable {child.name!r} is {kind}, so its form cannot be {form!r}.")


def finite_array(given: ArrayLike | None, shape: tuple[int, ...], what: str) -> Floats:
    try:
        numbers = np.array(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array(np.nan)
    if numbers.size == math.prod(shape) == 0:
        return numbers.reshape(shape)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise GpubnError(f"{what} must be finite numbers in an array of the shape {shape}.")
    return numbers
