"""Columns that describe rows and are no variables: weights and interventions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, listing
from gpubn._table.column import UNNAMED, Column, Origin, Sheet
from gpubn._table.labels import find_labels
from gpubn._table.numerals import EXACT_FLOATS, spelled
from gpubn._table.options import Options
from gpubn._table.states import Step

_NOTHING_SET = ("0", "-", "none", "obs", "observational", "control")


def read_weights(sheet: Sheet, index: NameIndex, options: Options) -> Floats | None:
    """A weight for each raw row, finite and not negative."""
    if options.weight_column is not None:
        source = f"Column {options.weight_column!r}"
        weights = _column_weights(sheet.load(index.position(options.weight_column)), options)
    elif options.weight_values is not None:
        source, weights = "weights", _listed_weights(sheet, options)
    else:
        return None
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        row = int(wrong.argmax())
        found = "a gap" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise GpubnError(
            f"{source} has {found} in {sheet.row_name(row)}. Weights must be numbers, 0 or more."
        )
    return weights


def _column_weights(column: Column, options: Options) -> Floats:
    # A weight of 99 is no gap, whatever 99 means in the other columns.
    notation = replace(options.notation(column.name), na_values=())
    labels = find_labels(replace(column, origin=Origin.FILE), notation)
    if labels.numbers is None:
        texts = [text for text in map(str, labels.values) if spelled(text) is None]
        raise GpubnError(
            f"Weights must be numbers, but column {column.name!r} has {listing(texts)}."
        )
    return np.append(labels.numbers, np.nan)[labels.places][column.picks]


def _listed_weights(sheet: Sheet, options: Options) -> Floats:
    given: Any = options.weight_values
    advice = f"weights must be a column's name, or {sheet.n_rows:,} numbers: one for each row."
    try:
        if hasattr(given, "reindex") and sheet.index is not None:
            given = given.reindex(sheet.index)
        weights = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GpubnError(advice) from error
    if weights.shape != (sheet.n_rows,):
        raise GpubnError(advice)
    return weights


def scale_weights(weights: Floats, options: Options) -> tuple[Floats, Step]:
    """Frequencies stay as they are. Survey weights are scaled to add up to the number of rows."""
    kind = options.weight_kind
    if kind == "frequency" or (kind == "auto" and (weights == np.rint(weights)).all()):
        if weights.max() >= EXACT_FLOATS or (total := math.fsum(weights)) >= EXACT_FLOATS:
            raise GpubnError("The weights add up to more than 2^53. Pass weight_kind='survey'.")
        text = f"The weights are frequencies, so N is their sum, {total:,.15g}."
        return weights, Step(text, asked=True)
    shares = weights / weights.max()
    text = f"The survey weights were scaled so that N is the number of rows, {len(weights):,}."
    # An exact sum does not depend on the order of the rows.
    return shares * (len(shares) / math.fsum(shares)), Step(text, asked=True)


def read_interventions(
    sheet: Sheet, index: NameIndex, options: Options, variables: NameIndex
) -> tuple[Positions, Step]:
    """For each raw row, the position among `variables` of the one that was set in it, or -1."""
    column = sheet.load(index.position(options.intervention))
    labels = find_labels(column, options.notation(column.name))
    roles = {str(name) for name in (column.name, options.weight_column) if name is not None}
    numbered = [name for name in sheet.names if str(name) not in roles | {f"{UNNAMED}0"}]
    used = np.unique(labels.places[:-1][column.used()])
    used = used[used >= 0]
    listed = labels.listed(used.tolist())
    by_number = all(isinstance(spelled(str(label)), int) for label in listed)

    def target(label: Name) -> Name | None:
        text = str(label)
        if not by_number:
            if text not in index and text.lower() in _NOTHING_SET:
                return None
            return sheet.names[index.position(text, f"the intervention column {column.name!r}")]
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
    return positions[labels.places][column.picks], step
