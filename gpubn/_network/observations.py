"""What a user has observed, as codes: one value, or a table of raw rows."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError, check_choice, warn
from gpubn._names import Name, listing
from gpubn._network.model import Model
from gpubn._table import Data, as_frame
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.measurements import series_numbers
from gpubn._table.recode import recode
from gpubn._table.rows import read_rows
from gpubn._table.variable import Variable


def positions_of(model: Model, names: Iterable[Name], where: str) -> list[int]:
    positions = [model.index.position(name, where) for name in names]
    if len(set(positions)) < len(positions):
        twice = model.variables[max(positions, key=positions.count)].name
        raise GpubnError(f"Variable {twice!r} stands twice in {where}. Name it once.")
    return positions


def state_code(variable: Variable, value: object, where: str) -> int:
    """The state that a label or a raw value stands for, or MISSING_CODE for a missing value."""
    texts = [str(state) for state in variable.states]
    if isinstance(value, str | int) and str(value) in texts:
        return texts.index(str(value))
    try:
        return int(recode(variable, pd.Series([value]))[0])
    except GpubnError:
        numbers = "" if variable.cuts is None else ", or give a number"
        raise GpubnError(
            f"Variable {variable.name!r} has no state {value!r}, given in {where}. "
            f"Choose from: {listing(variable.states)}{numbers}."
        ) from None


def under_keywords(model: Model, data: Data, preparation: Mapping[str, Any]) -> tuple[Model, Data]:
    """The model and the rows as the keywords for reading a table change them."""
    if not preparation:
        return model, data
    rows = read_rows(data, model.variables, model.recipe, preparation)
    return replace(model, variables=rows.variables), rows.frame


def row_codes(
    model: Model, data: Data, unknown: str, target: int | None = None
) -> tuple[Codes, pd.Index[Any]]:
    """Raw rows in the shape (variables, rows), and their index. An absent column is all gaps."""
    columns, index = _columns(model, data, unknown, target)
    codes = np.full((len(model.variables), len(index)), MISSING_CODE, dtype=np.uint8)
    for at, cells in columns.items():
        codes[at] = recode(model.variables[at], cells, unknown=unknown)
    return codes, index


def row_values(
    model: Model, data: Data, unknown: str, target: int | None = None
) -> tuple[Floats, pd.Index[Any]]:
    """The same for a mixed network: numbers and codes alike as floats, and NaN for a gap."""
    if not model.continuous:
        return row_codes(model, data, unknown, target)
    columns, index = _columns(model, data, unknown, target)
    values = np.full((len(model.variables), len(index)), np.nan)
    for at, cells in columns.items():
        if model.arities[at]:
            codes = recode(model.variables[at], cells, unknown=unknown)
            values[at] = np.where(codes == MISSING_CODE, np.nan, codes)
        else:
            values[at] = series_numbers(model.variables[at], cells, unknown)
    return values, index


def _columns(
    model: Model, data: Data, unknown: str, target: int | None
) -> tuple[dict[int, pd.Series[Any]], pd.Index[Any]]:
    """The raw cells of each variable but the target that has a column, and the rows' index."""
    check_choice("unknown", unknown, ("error", "missing"))
    frame = as_frame(data, variables=model.variables, recipe=model.recipe)
    known = [name in model.index for name in frame.columns]
    if not any(known):
        raise GpubnError(
            f"The table has none of the network's variables: its columns are "
            f"{listing(frame.columns)}, and the network has {listing(model.index.names)}."
        )
    positions = positions_of(model, frame.columns[known], "the table's columns")
    _warn_of_misspellings(model, frame.columns[np.logical_not(known)], {*positions, target})
    places = zip(positions, np.flatnonzero(known).tolist(), strict=True)
    return {at: frame.iloc[:, place] for at, place in places if at != target}, frame.index


def _warn_of_misspellings(model: Model, ignored: Iterable[Name], found: set[int | None]) -> None:
    absent = {str(a).casefold(): a for at, a in enumerate(model.index.names) if at not in found}
    for name in ignored:
        if close := difflib.get_close_matches(str(name).strip().casefold(), absent, 1, 0.8):
            warn(
                f"Column {name!r} is not in the network and is ignored, while variable "
                f"{absent[close[0]]!r} has no column. If they are the same, rename the column."
            )
            return
