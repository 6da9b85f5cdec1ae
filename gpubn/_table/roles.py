"""Columns that describe rows and are no variables: weights and interventions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, listing
from gpubn._table.column import UNNAMED, Column, Origin, RawTable
from gpubn._table.dataset import Dataset
from gpubn._table.journal import Step
from gpubn._table.labels import find_labels
from gpubn._table.notation import Notation
from gpubn._table.numerals import EXACT_FLOATS, spelled
from gpubn._table.options import Options
from gpubn._table.recipe import Recipe
from gpubn._table.variable import NUMERAL_KINDS, Variable

_NOTHING_SET = ("0", "-", "none", "obs", "observational", "control")
# Whole numbers that average this much are more likely to stand for a population than to count rows.
_LARGE_WEIGHT = 1000
# A table of counts has a row for at least one in so many combinations of states.
_CELLS_PER_COUNT = 4


def as_recorded(
    column: Column, notation: Notation, recorded: Variable | None
) -> tuple[Column, Notation]:
    """A column with a role is written as it was in the first table."""
    if recorded is not None:
        column = replace(column, decimal=recorded.decimal or column.decimal)
        notation = replace(notation, na_values=notation.na_values or recorded.na_values)
    return column, notation


def column_weights(column: Column, notation: Notation, sheet: RawTable) -> tuple[Floats, Variable]:
    """A weight for each raw row, and how the column is written."""
    # A weight of 99 is not missing, whatever 99 means in the other columns.
    notation = replace(notation, na_values=(), kind="number")
    column = replace(column.for_notation(notation, binned=True), origin=Origin.FILE)
    labels = find_labels(column, notation)
    if labels.notation.kind not in NUMERAL_KINDS:
        texts = [text for text in map(str, labels.values) if spelled(text) is None]
        raise GpubnError(
            f"Weights must be numbers, but column {column.name!r} has {listing(texts)}."
        )
    weights = _checked(labels.row_numbers(column), f"Column {column.name!r}", sheet)
    return weights, labels.notation.variable(column.name, ())


def listed_weights(given: Any, sheet: RawTable) -> Floats:
    advice = f"weights must be a column's name, or {sheet.n_rows:,} numbers: one for each row."
    try:
        if hasattr(given, "reindex") and sheet.index is not None:
            given = given.reindex(sheet.index)
        weights = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GpubnError(advice) from error
    if weights.shape != (sheet.n_rows,):
        raise GpubnError(advice)
    return _checked(weights, "weights", sheet)


def _checked(weights: Floats, source: str, sheet: RawTable) -> Floats:
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        row = int(wrong.argmax())
        found = "a gap" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise GpubnError(
            f"{source} has {found} in {sheet.row_name(row)}. Weights must be numbers, 0 or more."
        )
    return weights


def kind_of_weights(weights: Floats, asked: str) -> str:
    if asked != "auto":
        return asked
    return "frequency" if (weights == np.rint(weights)).all() else "survey"


def scale_weights(weights: Floats, kind: str) -> tuple[Floats, Step]:
    """Frequencies stay as they are. Survey weights are scaled to add up to the number of rows."""
    if kind == "frequency":
        if weights.max() >= EXACT_FLOATS or (total := math.fsum(weights)) >= EXACT_FLOATS:
            raise GpubnError("The weights add up to more than 2^53. Pass weight_kind='survey'.")
        text = f"The weights are frequencies, so N is their sum, {total:,.15g}."
        return weights, Step(text, asked=True)
    shares = weights / weights.max()
    text = f"The survey weights were scaled so that N is the number of rows, {len(weights):,}."
    # An exact sum does not depend on the order of the rows.
    return shares * (len(shares) / math.fsum(shares)), Step(text, asked=True)


def doubt_about_frequencies(dataset: Dataset) -> list[Step]:
    """Survey weights are often whole numbers, and as frequencies they make every edge certain."""
    if dataset.weights is None or (mean := dataset.weights.mean()) < _LARGE_WEIGHT:
        return []
    n_cells = math.prod(variable.arity for variable in dataset.variables)
    if dataset.n_rows <= n_cells <= _CELLS_PER_COUNT * dataset.n_rows:
        cells = np.ravel_multi_index(tuple(dataset.codes), dataset.arities, mode="clip")
        if len(np.unique(cells)) == dataset.n_rows:
            return []
    text = (
        f"The weights are whole numbers, so each row counts as {mean:,.0f} observations on "
        "average, and the faintest dependence will make an edge. If they are sampling weights, "
        "pass weight_kind='survey'; if they are counts, weight_kind='frequency'."
    )
    return [Step(text)]


class Interventions(NamedTuple):
    # For each raw row, the position of the variable that was set in it, or -1.
    positions: Positions
    by_number: bool
    step: Step


def numbered_columns(sheet: RawTable, options: Options, earlier: Recipe) -> tuple[Name, ...]:
    """The columns that 1, 2, … stand for in the intervention column."""
    if earlier.numbered and str(options.intervention) == str(earlier.intervention):
        return earlier.numbered
    skipped = {str(options.intervention), str(options.weight_column), f"{UNNAMED}0"}
    return tuple(name for name in sheet.names if str(name) not in skipped)


def read_interventions(
    column: Column,
    notation: Notation,
    columns: NameIndex,
    numbered: Sequence[Name],
    variables: NameIndex,
) -> Interventions:
    """A cell names one of `columns`, or gives a place in `numbered`, from 1."""
    column = column.for_notation(notation, binned=False)
    labels = find_labels(column, notation)
    used = np.unique(labels.places[:-1][column.used()])
    used = used[used >= 0]
    listed = labels.listed(used.tolist())
    by_number = all(isinstance(spelled(str(label)), int) for label in listed)

    def target(label: Name) -> Name | None:
        text = str(label)
        if not by_number:
            if text not in columns and text.lower() in _NOTHING_SET:
                return None
            return columns.names[columns.position(text, f"the intervention column {column.name!r}")]
        if not 0 <= (number := int(spelled(text) or 0)) <= len(numbered):
            raise GpubnError(
                f"The intervention column {column.name!r} holds {text}. It takes a column's name, "
                f"its number from 1 to {len(numbered)}, or 0 or a gap where nothing was set."
            )
        return numbered[number - 1] if number else None

    positions = np.full(len(labels.values) + 1, -1, np.int32)
    for place, name in zip(used, map(target, listed), strict=True):
        if name is not None and name in variables:
            positions[place] = variables.position(name)
    names = listing(variables.names[at] for at in np.unique(positions[positions >= 0])) or "none"
    step = Step(f"says which variable was set in each row: {names}", asked=True)
    return Interventions(positions[labels.places][column.picks], by_number, step)
