"""A raw column as the codes or the numbers of a variable that is already decided."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._table.raw import Origin, RawColumn
from gpubn._table.readers.frames import from_series
from gpubn._table.scales import broken_line
from gpubn._table.types.dates import DAY, seconds_of
from gpubn._table.types.infer import FEW_VALUES
from gpubn._table.types.labels import find_labels, without_needless_zeros
from gpubn._table.types.notation import Notation, plain
from gpubn._table.types.numerals import parse_number
from gpubn._table.types.quantities import Numbers, read_quantities
from gpubn._table.variable import (
    AMOUNT_KINDS,
    MAX_STATES,
    MISSING_CODE,
    MISSING_STATE,
    NUMERAL_KINDS,
    OTHER,
    TIME_KINDS,
    Variable,
)

# Beyond this, squares and their sums would overflow.
MAX_MAGNITUDE = 1e150
_UNKNOWN = -1
# A result beyond what an instrument or a questionnaire tells apart, such as <5 or 90+.
_LIMIT = re.compile(r"(?:[<>]=?|[≤≥]) *(.+)|(.+?) *\+")
_FLAGS = {"false": 0, "0": 0, "true": 1, "1": 1}
_EXPECTED = {
    "date": "a date",
    "datetime": "a date",
    "time": "a time",
    "percent": "a percentage",
    "money": "a sum in the column's currency",
}


class Encoded(NamedTuple):
    """One column's rows. A missing value is MISSING_CODE, whether or not it has a state."""

    # They may share memory with the user's data. A continuous variable's are 0 where observed.
    codes: Codes
    # Only a continuous variable has them, and the same holds. NaN is missing.
    numbers: Floats | None = None
    # As in `Dataset`.
    offsets: Floats | None = None

    @classmethod
    def of_numbers(cls, variable: Variable, numbers: Floats) -> "Encoded":
        if (is_huge := (numbers > MAX_MAGNITUDE) | (numbers < -MAX_MAGNITUDE)).any():
            if not variable.has_words:
                raise GpubnError(
                    f"Column {variable.name!r} is continuous and holds {numbers[is_huge][0]:g}, "
                    "which no regression can fit. Add it to na_values, or bin the column."
                )
            numbers = np.where(is_huge, np.nan, numbers)
        return cls(np.isnan(numbers).view(np.uint8) * np.uint8(MISSING_CODE), numbers)


def encode_column(variable: Variable, column: RawColumn, advice: str | None) -> Encoded:
    """A cell that the variable cannot hold is an error that ends in `advice`, or else missing."""
    column = for_variable(variable, column)
    if variable.continuous:
        numbers, is_unknown = value_numbers(variable, column)
        is_unknown &= not variable.has_words
    else:
        codes, offsets = _with_nearest(variable, column, _matched(variable, column))
        is_unknown = codes == _UNKNOWN
    if advice is not None and is_unknown.any() and (wrong := is_unknown & column.used()).any():
        label = min((plain(column.values[place]) for place in np.flatnonzero(wrong)), key=str)
        raise GpubnError(
            f"Column {column.name!r} holds {label!r}, {_fault(variable, label)}. {advice}"
        )
    if variable.continuous:
        return Encoded.of_numbers(variable, np.append(numbers, np.nan)[column.indices])
    codes = np.append(np.where(is_unknown, MISSING_CODE, codes), MISSING_CODE)
    by_row = None if offsets is None else np.append(offsets, 0)[column.indices]
    return Encoded(column.translate(codes.astype(np.uint8)), offsets=by_row)


def _with_nearest(
    variable: Variable, column: RawColumn, codes: Integers
) -> tuple[Integers, Floats | None]:
    """The nearest state for each number that has none, and for an ordinal variable the offsets."""
    is_open = variable.ordered or variable.ordinal
    if not is_open or _UNKNOWN not in codes or (known := variable.quantities) is None:
        return codes, None
    numbers = value_numbers(variable, column)[0]
    is_new = (codes == _UNKNOWN) & (np.abs(numbers) <= MAX_MAGNITUDE) & column.used()
    if not is_new.any():
        return codes, None
    if len(known) > FEW_VALUES and not variable.ordinal:
        # These are codes, and a village that was never seen is not like the next in number.
        return np.where(is_new, MISSING_CODE, codes), None
    numbers = np.where(is_new, numbers, known[0])
    distances = np.maximum(known[0] - numbers, numbers - known[-1])
    if distances.max() > max(known[-1] - known[0], 1) and len(known) > 1:
        warn(
            f"Column {variable.name!r} holds {plain(column.values[distances.argmax()])!r}, far "
            f"beyond its states {listing(variable.states)}. If that marks a missing value, add it "
            "to na_values."
        )
    places = _through(numbers, known, np.arange(len(known)))
    nearest = np.rint(places).clip(0, len(known) - 1)
    offsets = places - nearest if variable.ordinal else None
    return np.where(is_new, nearest.astype(np.int64), codes), offsets


def level_at(variable: Variable, codes: Floats) -> Floats:
    """An ordinal variable's `levels`, also at codes between and beyond those of its states."""
    known = variable.state_numbers
    numbers = _through(np.asarray(codes, np.float64), np.arange(len(known)), known)
    return numbers if variable.scale is None else variable.scale.forward(numbers)


def _through(x: Floats, xs: NDArray[Any], ys: NDArray[Any]) -> Floats:
    return broken_line(x, xs, ys) if len(xs) > 1 else x * 0 + ys[0]


def state_quantities(variable: Variable) -> Floats | None:
    """See `Variable.quantities`. The state for missing values has none."""
    states: list[Any] = list(variable.without_missing_state().states)
    if variable.kind in (*AMOUNT_KINDS, *TIME_KINDS) and variable.cuts is None:
        states = list(map(_as_recorded(variable, set(map(str, states))).get, map(str, states)))
    if not states or not all(type(state) in (int, float) for state in states):
        return None
    numbers = np.array(states, np.float64)
    is_usable = (np.abs(numbers) <= MAX_MAGNITUDE).all() and (np.diff(numbers) > 0).all()
    return numbers if is_usable else None


def encode_floats(variable: Variable, floats: NDArray[Any] | None) -> Encoded | None:
    """A short cut for a measurement that comes as floats, which saves sorting them."""
    # Under a decimal comma, a file's 1.234 may be more than a thousand.
    is_plain = variable.kind in NUMERAL_KINDS and not variable.na_values and variable.decimal != ","
    if floats is None or not (is_plain and variable.is_measurement):
        return None
    if variable.continuous:
        return Encoded.of_numbers(variable, floats.astype(np.float64, copy=False))
    codes = bins_of(variable, floats).astype(np.uint8)
    codes[np.isnan(floats)] = MISSING_CODE
    return Encoded(codes)


def encode_value(variable: Variable, value: object, *, between: bool = False) -> float:
    """The number, or the code of the state, for one value as the column would spell it.

    A missing value without a state is NaN. A value that fits neither is a `GpubnError`.
    `between` is as for `Dataset.values`.
    """
    import pandas as pd

    column = from_series(variable.name, pd.Series([value]))
    # As a single value, >60 would be meant as a range, and a word would be a slip.
    strict = replace(variable, has_words=False) if variable.has_words else variable
    codes, numbers, offsets = encode_column(strict, column, "Correct it.")
    if numbers is not None:
        return float(numbers[0])
    code = with_missing_as_state(variable, codes)[0]
    offset = offsets[0] if between and offsets is not None else 0
    return np.nan if code == MISSING_CODE else float(code + offset)


def encode_row(variables: Sequence[Variable], row: Mapping[Any, Name], option: str) -> Codes:
    """The states of one row that the user typed, with MISSING_CODE for what it leaves out."""
    index = NameIndex(variable.name for variable in variables)
    codes = np.full(len(variables), MISSING_CODE, np.uint8)
    for name, value in row.items():
        at = index.position(name, option)
        column = RawColumn(name, [value], np.zeros(1, np.int8), Origin.FRAME)
        codes[at] = encode_column(variables[at], column, f"Correct it in {option}.").codes[0]
    return codes


def with_missing_as_state(variable: Variable, codes: Codes) -> Codes:
    """The codes with the state MISSING_STATE in place of MISSING_CODE, if the variable has it."""
    return np.minimum(codes, np.uint8(variable.arity - 1)) if variable.has_missing_state else codes


def for_variable(variable: Variable, column: RawColumn) -> RawColumn:
    """The column in the form that the variable can match."""
    if variable.kind is None and not any(str(state).endswith("%") for state in variable.states):
        column = column.as_shares()
    return column.for_notation(Notation.of(variable), binned=variable.is_measurement)


def reads_cell_by_cell(variable: Variable, column: RawColumn) -> bool:
    """Whether each cell means the same without the others. 1.234 and 01/02/2024 may not."""
    if variable.kind == "text":
        return True
    if variable.kind == "percent":
        return False
    values = for_variable(variable, column).values
    if not isinstance(values, list):
        return True
    texts = {value for value in values if isinstance(value, str)} - Notation.of(variable).default_na
    is_whole = variable.kind not in TIME_KINDS and all(map(str.isdecimal, texts))
    return is_whole or (variable.kind is None and texts <= set(variable.states))


def missing_rows(variable: Variable, column: RawColumn) -> Flags:
    """A cell that the variable cannot hold is not missing."""
    column = for_variable(variable, column)
    if variable.continuous:
        numbers, is_unknown = value_numbers(variable, column)
        is_missing = np.isnan(numbers) & ~is_unknown
    else:
        is_missing = _matched(variable, column) == MISSING_CODE
    return column.translate(np.append(is_missing, True).view(np.uint8)).view(np.bool_)


def with_new_labels(variable: Variable, column: RawColumn) -> Variable:
    """The variable with a state for each label in the column that it lacks, if there is room."""
    column = for_variable(variable, column)
    unknown = np.flatnonzero((_matched(variable, column) == _UNKNOWN) & column.used())
    if not len(unknown):
        return variable
    cells, numbers = read_cells(variable, column)
    numbers = numbers if variable.kind in NUMERAL_KINDS else {}
    found = {numbers.get(str(cells[at]), cells[at]) for at in unknown}
    labels = sorted({str(label): label for label in found}.values(), key=str)
    states = sorted([*variable.states, *labels], key=lambda state: state == MISSING_STATE)
    if len(states) > MAX_STATES:
        return variable
    return replace(variable.unscaled(), states=tuple(states), ordered=False)


def bins_of(variable: Variable, numbers: NDArray[Any]) -> Integers:
    # In the column's own precision, since a float32 0.1 lies above the cut 0.1.
    with np.errstate(over="ignore"):
        cuts = np.array(variable.cuts, numbers.dtype if numbers.dtype.kind == "f" else np.float64)
    return np.searchsorted(cuts, numbers // DAY * DAY if variable.kind == "date" else numbers)


def value_numbers(variable: Variable, column: RawColumn) -> tuple[Floats, Flags]:
    """A number or NaN for each of the column's values, and which are neither that nor missing."""
    values, notation = column.values, Notation.of(variable)
    if not isinstance(values, list):
        is_time = values.dtype.kind in "mM"
        is_unknown = np.full(len(values), is_time and variable.kind not in TIME_KINDS)
        is_missing = find_labels(column, replace(notation, kind=None)).places[:-1] < 0
        numbers = seconds_of(values) if is_time else values.astype(np.float64)
        return np.where(is_missing | is_unknown, np.nan, numbers), is_unknown
    cells, spelled = read_cells(variable, replace(column, origin=Origin.FRAME))
    numbers, is_unknown = np.full(len(cells), np.nan), np.zeros(len(cells), dtype=np.bool_)
    for place, cell in enumerate(cells):
        if str(cell) in notation.default_na or notation.is_na_value(cell):
            continue
        number = spelled.get(cell) if isinstance(cell, str) else cell
        if isinstance(number, Real):
            numbers[place] = number
        else:
            is_unknown[place] = True
    return numbers, is_unknown


def read_cells(variable: Variable, column: RawColumn) -> tuple[list[Name], Numbers]:
    """The column's values as labels, and the number behind each text that is a quantity."""
    cells = [plain(value) for value in column.values]
    if variable.kind == "text":
        return cells, {}
    notation, states = Notation.of(variable), _states_by_text(variable)
    texts = {cell for cell in cells if isinstance(cell, str)} - notation.default_na
    texts = {text for text in texts if not notation.is_na_value(text)}
    if variable.kind is None:
        hint = Notation(decimal=column.decimal)
        given = replace(notation, kind="number")
        found = read_quantities(variable.name, texts - states.keys(), given, hint)
        return cells, found.numbers if found else {}
    # Only a numeral can be one state's label and yet mean another, as 1.125 does in German.
    if variable.kind not in NUMERAL_KINDS or column.origin is Origin.DECLARED:
        texts -= states.keys()
    numbers = _as_recorded(variable, texts, column.decimal)
    if variable.has_words:
        numbers |= _limits(variable, texts - numbers.keys(), column.decimal)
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


def _limits(variable: Variable, words: set[str], file_mark: str | None) -> Numbers:
    inner = {word: found[1] or found[2] for word in words if (found := _LIMIT.fullmatch(word))}
    numbers = _as_recorded(variable, set(inner.values()), file_mark)
    return {word: numbers[text] for word, text in inner.items() if text in numbers}


def _warn_of_other_mark(variable: Variable, numbers: Numbers, mark: str | None) -> None:
    others = _as_recorded(replace(variable, decimal=mark), set(numbers))
    if text := min((text for text in numbers if others.get(text) != numbers[text]), default=None):
        warn(
            f"In column {variable.name!r}, {text!r} was read as {numbers[text]}, since the first "
            f"table had decimal={variable.decimal!r}. The rest of this file seems to use {mark!r}."
        )


def _states_by_text(variable: Variable) -> dict[str, int]:
    codes = {str(state): code for code, state in enumerate(variable.states)}
    return codes | {MISSING_STATE: MISSING_CODE}


def _matched(variable: Variable, column: RawColumn) -> Integers:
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
            found = others.of_number(numbers[text])
            return others.of_flag(text) if found == _UNKNOWN else found
        # A column of numbers has lost the difference between the codes 12.1 and 12.10.
        if text in states and (variable.kind != "text" or isinstance(cell, str | bool)):
            return states[text]
        if text in notation.default_na or notation.is_na_value(cell):
            return MISSING_CODE
        found = others.of_cell(cell)
        return others.of_flag(text) if found == _UNKNOWN else found

    codes = np.array([code(cell) for cell in cells], dtype=np.int64)
    return np.where(codes == _UNKNOWN, states[OTHER], codes) if variable.pooled else codes


def _binned_array(variable: Variable, values: NDArray[Any], notation: Notation) -> Integers:
    holds = {"M": ("date", "datetime"), "m": ("time",)}.get(values.dtype.kind)
    if variable.kind not in holds if holds else variable.kind in TIME_KINDS:
        codes = np.full(len(values), _UNKNOWN)
    else:
        codes = bins_of(variable, seconds_of(values) if holds else values)
    if variable.kind == "percent" and not holds and len(values):
        _warn_of_shares(variable, [plain(values[0]), plain(values[-1])], {})
    if notation.na_values and holds:
        codes[[notation.is_na_value(plain(value)) for value in values]] = MISSING_CODE
    elif notation.na_values:
        codes[np.isin(values, notation.na_numbers)] = MISSING_CODE
    return codes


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

    @cached_property
    def _by_flag(self) -> dict[object, int]:
        states = self._variable.without_missing_state().states
        flags = [_FLAGS.get(_text_key(str(state))) for state in states]
        return {} if None in flags else _unambiguous(zip(flags, range(len(flags)), strict=True))

    def of_flag(self, text: str) -> int:
        """True is 1 and False is 0, in a column that holds nothing else."""
        return self._by_flag.get(_FLAGS.get(_text_key(text)), _UNKNOWN)

    def of_number(self, number: float) -> int:
        if self._variable.cuts is None:
            return self._by_value.get(number, _UNKNOWN)
        return int(bins_of(self._variable, np.array(float(number))))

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
    number = parse_number(text)
    return _text_key(str(plain(text))) if number is None else number


def _fault(variable: Variable, label: Name) -> str:
    if variable.is_measurement:
        return f"which is not {_EXPECTED.get(variable.kind or '', 'a number')}"
    alike = [state for state in variable.states if _loose_key(str(state)) == label]
    if len(alike) > 1:
        return f"a number that can be any of the codes {listing(alike)}. Read the column as text"
    return f"which is not one of its states: {listing(variable.states)}"
