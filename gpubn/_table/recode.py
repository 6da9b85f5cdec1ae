"""Encoding raw values with the states, cuts and gap codes that a variable already has."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._arrays import Codes
from gpubn._errors import GpubnError, check_choice
from gpubn._names import Name, NameIndex, listing
from gpubn._table.column import Column, Origin
from gpubn._table.encoded import GAP
from gpubn._table.frames import from_series
from gpubn._table.labels import USUAL_GAPS, Notation, plain
from gpubn._table.numerals import read_numbers, spelled
from gpubn._table.variable import MISSING, OTHER, Variable

if TYPE_CHECKING:
    import pandas as pd

_UNKNOWN = -1


def recode(variable: Variable, values: "pd.Series[Any]", *, unknown: str = "error") -> Codes:
    """The state of each raw value. A gap is the state MISSING if there is one, and else GAP.

    A label that the variable lacks is an error or, with `unknown="missing"`, a gap.
    """
    check_choice("unknown", unknown, ("error", "missing"))
    advice = "Correct it, or pass unknown='missing' to treat it as a gap."
    column = from_series(variable.name, values)
    codes = state_codes(variable, column, advice if unknown == "error" else None)
    return column.translate(with_gap_state(variable, codes)).copy()


def row_codes(variables: Sequence[Variable], row: Mapping[Any, Name], option: str) -> Codes:
    """The states of one row that the user typed, with GAP for each variable that it leaves out."""
    index = NameIndex(variable.name for variable in variables)
    codes = np.full(len(variables), GAP, np.uint8)
    for name, value in row.items():
        variable = variables[at := index.position(name, option)]
        column = Column(name, [value], np.zeros(1, np.int8), Origin.FRAME)
        codes[at] = state_codes(variable, column, f"Correct it in {option}.")[0]
    return codes


def with_gap_state(variable: Variable, codes: Codes) -> Codes:
    if MISSING not in variable.states[-1:]:
        return codes
    return np.minimum(codes, np.uint8(variable.arity - 1))


def state_codes(
    variable: Variable, column: Column, advice: str | None, decimal: str | None = None
) -> Codes:
    """A state or GAP for each of the column's values, and a last GAP for its empty cells.

    A value in use that matches no state is an error that ends in `advice`; without advice, a gap.
    """
    notation = Notation(variable.na_values, decimal=decimal)
    if variable.cuts is not None and not isinstance(column.values, list):
        # In the column's own precision, since a float32 0.1 lies above the cut 0.1.
        cuts = np.array(variable.cuts, column.values.dtype if _is_float(column) else np.float64)
        codes = np.searchsorted(cuts, column.values)
        codes[np.isin(column.values, notation.gap_numbers)] = GAP
    else:
        codes = np.array(_match(variable, column, notation), dtype=np.int64)
    unknown = codes == _UNKNOWN
    if advice is not None and unknown.any():
        used = np.flatnonzero(unknown & column.used())
        if len(used):
            label = min((plain(column.values[place]) for place in used), key=str)
            known = (
                f"not one of its states: {listing(variable.states)}"
                if variable.cuts is None
                else "not a number"
            )
            raise GpubnError(f"Column {column.name!r} holds {label!r}, which is {known}. {advice}")
    return np.append(np.where(unknown, GAP, codes), GAP).astype(np.uint8)


def _is_float(column: Column) -> bool:
    return not isinstance(column.values, list) and column.values.dtype.kind == "f"


def _loose_key(label: Name) -> object:
    """Equal for spellings that readers of a file turn into each other: TRUE and True, 01 and 1."""
    text = str(label)
    if text.isdecimal() and len(text) < 19:
        return int(text)
    if text.lower() in ("true", "false"):
        return text.lower()
    number = spelled(text)
    return plain(text) if number is None else number


def _match(variable: Variable, column: Column, notation: Notation) -> list[int]:
    cells = [plain(value) for value in column.values]
    exact = {str(state): code for code, state in enumerate(variable.states)}
    exact |= {str(label): exact[OTHER] for label in variable.pooled}
    exact[MISSING] = GAP
    found = {
        text: exact.get(text, GAP)
        for text in map(str, cells)
        if text in exact or text in USUAL_GAPS or notation.is_own_gap(text)
    }
    if rest := {str(cell) for cell in cells} - found.keys():
        written = rest.intersection(cell for cell in cells if isinstance(cell, str))
        numbers = read_numbers(variable.name, written, notation.decimal, column.decimal) or {}
        loose: dict[object, int] = {}
        for text, code in exact.items():
            key = _loose_key(text)
            loose[key] = code if loose.get(key, code) == code else _UNKNOWN
        for text in rest:
            key = numbers[text] if text in numbers else _loose_key(text)
            if variable.cuts is not None and isinstance(key, int | float):
                found[text] = int(np.searchsorted(variable.cuts, float(key)))
            else:
                found[text] = loose.get(key, _UNKNOWN)
    return [found[str(cell)] for cell in cells]
