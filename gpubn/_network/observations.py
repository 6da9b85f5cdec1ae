"""What a user has observed, as codes: one set of evidence, or a table of raw rows."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpubn._arrays import Codes
from gpubn._errors import GpubnError, check_choice, warn
from gpubn._names import Name, listing
from gpubn._network.model import Model
from gpubn._table import Data, as_frame
from gpubn._table.encoded import GAP
from gpubn._table.recode import recode
from gpubn._table.variable import Variable

# Variables' names to states or raw values. A Series, such as one row of a frame, will do.
Settings: TypeAlias = "Mapping[Any, Any] | pd.Series[Any]"


def positions_of(model: Model, names: Iterable[Name], where: str) -> list[int]:
    positions = [model.index.position(name, where) for name in names]
    if len(set(positions)) < len(positions):
        twice = model.variables[max(positions, key=positions.count)].name
        raise GpubnError(f"Variable {twice!r} stands twice in {where}. Name it once.")
    return positions


def evidence_codes(model: Model, settings: Settings | None, where: str) -> dict[int, int]:
    """Each named variable's position and code. A gap that is not a state is left out."""
    if settings is None:
        return {}
    if not isinstance(settings, Mapping | pd.Series):
        raise GpubnError(
            f"Give {where} as a dict from variables to states, not as a {type(settings).__name__}."
        )
    given = dict(settings.items())
    pairs = zip(positions_of(model, given, where), given.values(), strict=True)
    codes = {at: _code(model.variables[at], value, where) for at, value in pairs}
    return {at: code for at, code in sorted(codes.items()) if code != GAP}


def _code(variable: Variable, value: object, where: str) -> int:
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


def row_codes(
    model: Model, data: Data, unknown: str, target: int | None = None
) -> tuple[Codes, pd.Index[Any]]:
    """Raw rows in the shape (variables, rows), and their index. An absent column is all gaps."""
    check_choice("unknown", unknown, ("error", "missing"))
    frame = as_frame(data)
    known = [name in model.index for name in frame.columns]
    if not any(known):
        raise GpubnError(
            f"The table has none of the network's variables: its columns are "
            f"{listing(frame.columns)}, and the network has {listing(model.index.names)}."
        )
    positions = positions_of(model, frame.columns[known], "the table's columns")
    _warn_of_misspellings(model, frame.columns[np.logical_not(known)], {*positions, target})
    codes = np.full((len(model.variables), len(frame)), GAP, dtype=np.uint8)
    for at, column in zip(positions, np.flatnonzero(known), strict=True):
        if at != target:
            codes[at] = recode(model.variables[at], frame.iloc[:, int(column)], unknown=unknown)
    return codes, frame.index


def _warn_of_misspellings(model: Model, ignored: Iterable[Name], found: set[int | None]) -> None:
    absent = {str(a).casefold(): a for at, a in enumerate(model.index.names) if at not in found}
    for name in ignored:
        if close := difflib.get_close_matches(str(name).strip().casefold(), absent, 1, 0.8):
            warn(
                f"Column {name!r} is not in the network and is ignored, while variable "
                f"{absent[close[0]]!r} has no column. If they are the same, rename the column."
            )
            return
