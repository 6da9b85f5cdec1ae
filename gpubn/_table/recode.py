"""Encoding raw values with the type, states, cuts and missing-value codes of a known variable."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Integers
from gpubn._errors import GpubnError, check_choice, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._table.column import Column, Origin
from gpubn._table.dataset import MAX_STATES, MISSING_CODE
from gpubn._table.dates import DAY, seconds_of
from gpubn._table.labels import without_needless_zeros
from gpubn._table.notation import Notation, plain
from gpubn._table.numerals import spelled
from gpubn._table.quantities import Numbers, read_quantities
from gpubn._table.readers.frames import from_series
from gpubn._table.variable import (
    AMOUNT_KINDS,
    MISSING_STATE,
    NUMERAL_KINDS,
    OTHER,
    TIME_KINDS,
    Variable,
)

if TYPE_CHECKING:
    import pandas as pd

_UNKNOWN = -1
_EXPECTED = {
    "date": "a date",
    "datetime": "a date",
    "time": "a time",
    "percent": "a percentage",
    "money": "a sum in the column's currency",
}


def recode(variable: Variable, values: "pd.Series[Any]", *, unknown: str = "error") -> Codes:
    """The state of each raw value. A missing one is MISSING_STATE or else MISSING_CODE.

    A label that the variable lacks is an error or, with `unknown="missing"`, a missing value.
    """
    check_choice("unknown", unknown, ("error", "missing"))
    advice = "Correct it, or pass unknown='missing' to treat it as a gap."
    column = for_variable(variable, from_series(variable.name, values))
    codes = state_codes(variable, column, advice if unknown == "error" else None)
    return column.translate(with_gap_state(variable, codes)).copy()


def row_codes(variables: Sequence[Variable], row: Mapping[Any, Name], option: str) -> Codes:
    """The states of one row that the user typed, with MISSING_CODE for what it leaves out."""
    index = NameIndex(variable.name for variable in variables)
    codes = np.full(len(variables), MISSING_CODE, np.uint8)
    for name, value in row.items():
        variable = variables[at := index.position(name, option)]
        column = Column(name, [value], np.zeros(1, np.int8), Origin.FRAME)
        codes[at] = state_codes(variable, column, f"Correct it in {option}.")[0]
    return codes


def for_variable(variable: Variable, column: Column) -> Column:
    """The column in the form that the variable can match."""
    if variable.kind is None and not any(str(state).endswith("%") for state in variable.states):
        column = column.as_shares()
    is_numeric = variable.continuous or variable.cuts is not None
    return column.for_notation(Notation.of(variable), binned=is_numeric)


def with_gap_state(variable: Variable, codes: Codes) -> Codes:
    if MISSING_STATE not in variable.states[-1:]:
        return codes
    return np.minimum(codes, np.uint8(variable.arity - 1))


def state_codes(variable: Variable, column: Column, advice: str | None) -> Codes:
    """A code for each of the column's values, and a last MISSING_CODE for its empty cells.

    A value in use that matches no state is an error that ends in `advice`, or else missing.
    """
    codes = _matched(variable, column)
    unknown = codes == _UNKNOWN
    if (
        advice is not None
        and unknown.any()
        and len(used := np.flatnonzero(unknown & column.used()))
    ):
        label = min((plain(column.values[place]) for place in used), key=str)
        raise GpubnError(
            f"Column {column.name!r} holds {label!r}, {_fault(variable, label)}. {advice}"
        )
    return np.append(np.where(unknown, MISSING_CODE, codes), MISSING_CODE).astype(np.uint8)


def with_new_labels(variable: Variable, column: Column) -> Variable:
    """The variable with a place for each label in the column that it lacks."""
    unknown = np.flatnonzero((_matched(variable, column) == _UNKNOWN) & column.used())
    if not len(unknown):
        return variable
    cells, numbers = read_cells(variable, column)
    numbers = numbers if variable.kind in NUMERAL_KINDS else {}
    found = {numbers.get(str(cells[at]), cells[at]) for at in unknown}
    labels = sorted({str(label): label for label in found}.values(), key=str)
    if variable.pooled:
        return replace(variable, pooled=(*variable.pooled, *labels))
    states = sorted([*variable.states, *labels], key=lambda state: state == MISSING_STATE)
    return replace(variable, states=tuple(states)) if len(states) <= MAX_STATES else variable


def missing_rows(variable: Variable, column: Column) -> NDArray[np.bool_]:
    is_gap = np.append(_matched(variable, column) == MISSING_CODE, True)
    return column.translate(is_gap.view(np.uint8)).view(np.bool_)


def read_cells(variable: Variable, column: Column) -> tuple[list[Name], Numbers]:
    """The column's values as labels, and the number behind each text that is a quantity."""
    cells = [plain(value) for value in column.values]
    if variable.kind == "text":
        return cells, {}
    notation, states = Notation.of(variable), _states_by_text(variable)
    texts = {cell for cell in cells if isinstance(cell, str)} - notation.default_gaps
    texts = {text for text in texts if not notation.is_own_gap(text)}
    if variable.kind is None:
        hint = Notation(decimal=column.decimal)
        given = replace(notation, kind="number")
        found = read_quantities(variable.name, texts - states.keys(), given, hint)
        return cells, found.numbers if found else {}
    # Only a numeral can be one state's label and yet mean another, as 1.125 does in German.
    if variable.kind not in NUMERAL_KINDS or column.origin is Origin.DECLARED:
        texts -= states.keys()
    numbers = _as_recorded(variable, texts, column.decimal)
    if column.decimal not in (None, variable.decimal) and variable.decimal:
        _warn_of_other_mark(variable, numbers, column.decimal)
    is_label = [text for text in states.keys() & numbers.keys() if str(numbers[text]) not in states]
    return cells, {text: number for text, number in numbers.items() if text not in is_label}


def _as_recorded(variable: Variable, texts: set[str], file_mark: str | None = None) -> Numbers:
    """The recorded mark and order of dates give way only where more cells need the other."""
    given = Notation(variable.kind, currency=variable.currency)
    likely = Notation(decimal=variable.decimal or file_mark, day_first=variable.day_first)
    found = read_quantities(variable.name, texts, given, likely, len(texts))
    return found.numbers if found else {}


def _warn_of_other_mark(variable: Variable, numbers: Numbers, mark: str | None) -> None:
    others = _as_recorded(replace(variable, decimal=mark), set(numbers))
    if text := min((text for text in numbers if others.get(text) != numbers[text]), default=None):
        warn(
            f"In column {variable.name!r}, {text!r} was read as {numbers[text]}, since the first "
            f"table had decimal={variable.decimal!r}. The rest of this file seems to use {mark!r}."
        )


def _states_by_text(variable: Variable) -> dict[str, int]:
    codes = {str(state): code for code, state in enumerate(variable.states)}
    codes |= {str(label): codes[OTHER] for label in variable.pooled}
    return codes | {MISSING_STATE: MISSING_CODE}


def _matched(variable: Variable, column: Column) -> Integers:
    """A state, MISSING_CODE or _UNKNOWN for each of the column's values."""
    notation, values = Notation.of(variable), column.values
    if variable.cuts is not None and not isinstance(values, list):
        return _binned_array(variable, values, notation)
    cells, numbers = read_cells(variable, column)
    states = _states_by_text(variable)
    others = _OtherSpellings(variable, states)
    if variable.kind == "percent":
        _warn_of_shares(variable, [cell for cell in cells if str(cell) not in states], numbers)

    def code(cell: Name) -> int:
        text = str(cell)
        if isinstance(cell, str) and text in numbers:
            return others.of_number(numbers[text])
        # A column of numbers has lost the difference between the codes 12.1 and 12.10.
        if text in states and (variable.kind != "text" or isinstance(cell, str | bool)):
            return states[text]
        if text in notation.default_gaps or notation.is_own_gap(cell):
            return MISSING_CODE
        return others.of_cell(cell)

    return np.array([code(cell) for cell in cells], dtype=np.int64)


def _binned_array(variable: Variable, values: NDArray[Any], notation: Notation) -> Integers:
    holds = {"M": ("date", "datetime"), "m": ("time",)}.get(values.dtype.kind)
    if variable.kind not in holds if holds else variable.kind in TIME_KINDS:
        codes = np.full(len(values), _UNKNOWN)
    else:
        codes = _bins_of(variable, seconds_of(values) if holds else values)
    if variable.kind == "percent" and not holds and len(values):
        _warn_of_shares(variable, [plain(values[0]), plain(values[-1])], {})
    if notation.na_values and holds:
        codes[[notation.is_own_gap(plain(value)) for value in values]] = MISSING_CODE
    elif notation.na_values:
        codes[np.isin(values, notation.gap_numbers)] = MISSING_CODE
    return codes


def _bins_of(variable: Variable, numbers: NDArray[Any]) -> Integers:
    # In the column's own precision, since a float32 0.1 lies above the cut 0.1.
    cuts = np.array(variable.cuts, numbers.dtype if numbers.dtype.kind == "f" else np.float64)
    return np.searchsorted(cuts, numbers // DAY * DAY if variable.kind == "date" else numbers)


def _warn_of_shares(variable: Variable, cells: list[Name], numbers: Numbers) -> None:
    """A spreadsheet shows 25% and stores 0.25."""
    bare = [numbers.get(str(cell), cell) for cell in cells if "%" not in str(cell)]
    sizes = [abs(number) for number in bare if isinstance(number, int | float)]
    if sizes and max(sizes) <= 1 and any(0 < size < 1 for size in sizes):
        warn(
            f"Column {variable.name!r} held percentages, so {max(sizes)} was read as "
            f"{max(sizes)}%. If these numbers are shares, multiply them by 100."
        )


class _OtherSpellings:
    """Matches a cell that is not written as any state is."""

    def __init__(self, variable: Variable, states: dict[str, int]) -> None:
        self._variable, self._states = variable, states

    @cached_property
    def _by_value(self) -> dict[object, int]:
        variable, states = self._variable, self._states
        has_unit = variable.kind in (*AMOUNT_KINDS, *TIME_KINDS) and variable.cuts is None
        numbers = _as_recorded(variable, set(states)) if has_unit else {}
        return _unambiguous((numbers.get(text, _loose_key(text)), states[text]) for text in states)

    @cached_property
    def _by_text(self) -> dict[object, int]:
        return _unambiguous((_text_key(text), code) for text, code in self._states.items())

    def of_number(self, number: float) -> int:
        if self._variable.cuts is None:
            return self._by_value.get(number, _UNKNOWN)
        return int(_bins_of(self._variable, np.array(float(number))))

    def of_cell(self, cell: Name) -> int:
        kind = self._variable.kind
        if kind == "text" and isinstance(cell, str):
            return self._by_text.get(_text_key(cell), _UNKNOWN)
        key = _loose_key(str(cell))
        if not isinstance(key, int | float):
            return self._by_value.get(key, _UNKNOWN)
        return _UNKNOWN if kind in TIME_KINDS else self.of_number(key)


def _unambiguous(pairs: Iterable[tuple[object, int]]) -> dict[object, int]:
    codes: dict[object, int] = {}
    for key, code in pairs:
        codes[key] = code if codes.get(key, code) == code else _UNKNOWN
    return codes


def _text_key(text: str) -> str:
    """Equal for TRUE and True, and for 12 and 12.0."""
    return text.lower() if text.lower() in ("true", "false") else without_needless_zeros(text)


def _loose_key(text: str) -> object:
    """Equal for all spellings that readers of a file turn into each other, such as 01 and 1."""
    if text.isdecimal() and len(text) < 19:
        return int(text)
    number = spelled(text)
    return _text_key(str(plain(text))) if number is None else number


def _fault(variable: Variable, label: Name) -> str:
    if variable.cuts is not None:
        return f"which is not {_EXPECTED.get(variable.kind or '', 'a number')}"
    alike = [state for state in variable.states if _loose_key(str(state)) == label]
    if len(alike) > 1:
        return f"a number that can be any of the codes {listing(alike)}. Read the column as text"
    return f"which is not one of its states: {listing(variable.states)}"
