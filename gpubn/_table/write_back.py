"""The user's own cells, and writing answers among them as each column writes its own.

An observed cell never passes through a code or a float. It stays in the frame that the reader gave.
This module needs pandas, so `impute` imports it directly, and the package does not.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias
from warnings import catch_warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing, name_key
from gpubn._notes import Level, Note
from gpubn._table.bin_means import as_quantities
from gpubn._table.dataset import Dataset
from gpubn._table.encoding import missing_rows, read_cells
from gpubn._table.loading import OpenTable
from gpubn._table.raw import Origin, RawColumn
from gpubn._table.scales import decimals_of
from gpubn._table.types.infer import FEW_VALUES
from gpubn._table.types.labels import find_labels
from gpubn._table.types.notation import Notation, plain
from gpubn._table.types.numerals import EXACT_FLOATS, parse_number, tidy
from gpubn._table.types.quantities import quantity_label
from gpubn._table.variable import (
    MISSING_CODE,
    MISSING_STATE,
    NUMERAL_KINDS,
    OTHER,
    TIME_KINDS,
    Variable,
)

# A float holds every numeral of so many digits.
_FLOAT_DIGITS = 15
# For each kind of column, the kinds of value that it holds without loss.
_FITTING = {"f": "fiu", "i": "iu", "u": "iu", "b": "b", "M": "M", "m": "m", "U": "O", "S": "O"}


# For one variable: some rows, and for each a number, or where that is NaN, the code of a state.
Fills: TypeAlias = Mapping[int, tuple[Integers, Floats, Integers]]


class IncompleteTable:
    """The table to be filled, with its rows as the values of a network's variables.

    Attributes:
        values: [variable, row]: scores and codes, with NaN where missing.
        to_fill: The rows that get an answer, for each variable that has any.
    """

    def __init__(
        self,
        opened: OpenTable,
        rows: Dataset,
        names: Sequence[Name],
        *,
        refills: bool,
        keys: Collection[Name] = (),
    ) -> None:
        """`refills` says whether a cell that its variable cannot hold is replaced too.

        The `keys` are variables that stay as they are.
        """
        self._data, self._raw, index = opened.data, opened.raw, NameIndex(opened.raw.names)
        self.rows = rows = rows.select([rows.index.position(name) for name in names])
        self.variables = [variable.without_missing_state() for variable in rows.variables]
        self.values = rows.values()
        # The column of each variable that has one, and that has a state to answer with.
        self._places: dict[int, int] = {}
        self.to_fill: dict[int, Flags] = {}
        for at, variable in enumerate(self.variables):
            is_missing = rows.observed_codes(at) == MISSING_CODE
            self.values[at, is_missing] = np.nan
            is_wanted = variable.name not in rows.latent and variable.name not in keys
            if is_wanted and (variable.arity or variable.continuous):
                self._places[at] = place = index.position(variable.name)
                if is_missing.any() and not refills:
                    is_missing = is_missing & missing_rows(variable, self._raw.load(place))
                if is_missing.any():
                    self.to_fill[at] = is_missing
        self._warn_of_unfilled(opened)

    def check_possible(self, at: int, rows: Integers, answers: Floats) -> None:
        if len(impossible := rows[np.isnan(answers)]):
            raise GpubnError(
                f"The values in {self._raw.row_name(impossible.min())} have probability zero in "
                f"this network, so its {self.variables[at].name!r} cannot be filled. Correct the "
                "row, or fit the network with a prior."
            )

    def frames(
        self, fillings: Iterable[Fills], rng: np.random.Generator, as_written: bool
    ) -> Iterator[pd.DataFrame]:
        """Unless `as_written`, the numerals of a text file become numbers."""
        given = self._data if isinstance(self._data, pd.DataFrame) else self._frame(as_written)
        columns = {
            at: _Column(self.rows, at, self.values[at], given.iloc[:, self._places[at]], rng)
            for at in self.to_fill
        }
        for fills in fillings:
            frame = given.copy()
            for at, own in fills.items():
                frame.isetitem(self._places[at], columns[at].filled(*own))  # type: ignore[arg-type]
            if not isinstance(self._data, pd.DataFrame | np.ndarray):
                for at, (_, cells) in enumerate(frame.items()):
                    frame.isetitem(at, _plainly_typed(cells))  # type: ignore[arg-type]
            yield self._raw.with_stored_index(frame)

    def _frame(self, as_written: bool) -> pd.DataFrame:
        raw, variables = self._raw, {at: self.variables[x] for x, at in self._places.items()}
        if raw.cells is not None or as_written:
            return raw.to_frame()
        return replace(raw, cells=lambda at: _read(raw.load(at), variables.get(at))).to_frame()

    def _warn_of_unfilled(self, opened: OpenTable) -> None:
        options, places, unfilled = opened.options, set(self._places.values()), []
        for at, name in enumerate(self._raw.names):
            # An empty cell in the column of interventions says that nothing was set.
            if (
                at not in places
                and options.wants(name)
                and name_key(name) != name_key(options.intervention)
            ):
                column = self._raw.load(at)
                if (find_labels(column, options.notation(name)).places[column.indices] < 0).any():
                    unfilled.append(name)
        if unfilled:
            text = (
                f"The missing values of {listing(unfilled)} stay, since such a column is no "
                "variable of the network. An identifier or an empty column is none."
            )
            warn(Note(text, "not_filled", Level.DOUBT, unfilled))


def holds_numbers(opened: OpenTable, name: Name) -> bool:
    column = opened.raw.load(NameIndex(opened.raw.names).position(name))
    labels = find_labels(column, opened.options.notation(name))
    return labels.numbers is not None and column.origin is not Origin.DECLARED


class _Column:
    """One column with missing values. Where it can, it copies an observed cell into each."""

    def __init__(
        self,
        dataset: Dataset,
        at: int,
        values: Floats,
        cells: pd.Series[Any],
        rng: np.random.Generator,
    ) -> None:
        self._variable = dataset.variables[at].without_missing_state()
        self._dataset, self._at = dataset, at
        self._values, self._cells, self._rng = values, cells, rng

    def filled(self, rows: Integers, numbers: Floats, codes: Integers) -> pd.Series[Any]:
        cells, is_number = self._cells.copy(), ~np.isnan(numbers)
        if isinstance(cells.dtype, pd.SparseDtype):  # It cannot be written to.
            cells = cells.astype(cells.dtype.subtype)
        if is_number.any():
            cells = self._with_numbers(cells, rows[is_number], numbers[is_number])
        for code in np.unique(codes[~is_number]).tolist():
            own = rows[~is_number & (codes == code)]
            if len(donors := np.flatnonzero(self._values == code)):
                cells = _copied(cells, own, self._donors(donors, code, len(own)))
            else:
                cells = _written(cells, own, [self._variable.states[code]] * len(own))
        return cells.astype(old) if isinstance(old := self._cells.dtype, pd.SparseDtype) else cells

    def _donors(self, rows: Integers, code: int, count: int) -> Integers:
        is_pool = self._variable.pooled and self._variable.states[code] == OTHER
        return self._rng.choice(rows, count) if is_pool else rows[:1].repeat(count)

    def _with_numbers(self, cells: pd.Series[Any], rows: Integers, numbers: Floats) -> Any:
        variable = self._variable
        if cells.dtype.kind in "iufmM":
            return _written(cells, rows, _typed(variable, numbers, cells))
        if variable.is_measurement:
            line = self._dataset.numbers_of(self._at)
        else:
            line = np.interp(self._values, np.arange(variable.arity), variable.state_numbers)
        observed = np.flatnonzero(np.isfinite(line))
        seen, firsts = np.unique(line[observed], return_index=True)
        is_telling = len(observed) > FEW_VALUES
        decimals = decimals_of(seen) if is_telling else None
        examples = cells.iloc[observed[firsts]].tolist()
        if (new := _like(examples, variable, numbers, decimals)) is not None:
            return _written(cells, rows, new)
        if all(isinstance(cell, str) for cell in examples):
            for spell in _spellings(variable, examples):
                if spell(seen) == examples:
                    return _written(cells, rows, spell(numbers))
            if not is_telling:
                return _written(cells, rows, [_text(variable, x) for x in numbers.tolist()])
        # In any other notation, the nearest observed cell stands in.
        nearest = np.searchsorted((seen[1:] + seen[:-1]) / 2, numbers)
        return _copied(cells, rows, observed[firsts[nearest]])


def _spellings(variable: Variable, examples: list[str]) -> Iterator[Callable[[Floats], list[str]]]:
    """The ways in which the examples might have been written."""

    def dates(form: str, padding: str, numbers: Floats) -> list[str]:
        texts = pd.DatetimeIndex(as_quantities(variable, numbers)).strftime(form)
        return [re.sub(r"(?<![\d:])0(?=\d\b)", padding, text) for text in texts]

    if variable.kind in ("date", "datetime") and examples:
        with catch_warnings(action="ignore"):  # pandas warns where it overrules `dayfirst`.
            form = guess_datetime_format(examples[-1], dayfirst=bool(variable.day_first))
        yield from (partial(dates, form, padding) for padding in ("0", "") if form)
    yield lambda numbers: [_text(variable, number) for number in numbers.tolist()]


def _like(
    examples: list[Any], variable: Variable, numbers: Floats, decimals: int | None
) -> list[Any] | None:
    """Numbers as objects of the examples' type; None if that is not one that is known here."""

    def are(kind: Any) -> bool:
        return all(isinstance(cell, kind) for cell in examples)

    if variable.kind in ("date", "datetime") and examples and are(date):
        times = pd.DatetimeIndex(as_quantities(variable, np.rint(numbers)))
        if not any(isinstance(cell, datetime) for cell in examples):
            return list(times.date)
        zone = getattr(examples[0], "tzinfo", None)
        return list((times.tz_localize("UTC").tz_convert(zone) if zone else times).to_pydatetime())
    if variable.kind not in NUMERAL_KINDS:
        return None
    if examples and are(Decimal):
        places = max(0, *(-cell.as_tuple().exponent for cell in examples))
        return [Decimal(f"{number:.{places}f}") for number in numbers.tolist()]
    is_whole = variable.kind == "integer"
    found = [int(number) if is_whole else number for number in numbers.tolist()]
    if not any(isinstance(cell, str) for cell in examples):
        return found
    texts = (str(x) if is_whole or decimals is None else f"{x:.{decimals}f}" for x in found)
    return [text.replace(".", variable.decimal or ".") for text in texts]


def _typed(variable: Variable, numbers: Floats, cells: pd.Series[Any]) -> Any:
    """Numbers that a column of numbers, dates or durations can hold."""
    dtype: Any = getattr(cells.dtype, "numpy_dtype", cells.dtype)
    if cells.dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.rint(numbers).clip(limits.min, limits.max).astype(dtype)
    if cells.dtype.kind == "f" and variable.kind not in TIME_KINDS:
        return numbers.astype(dtype)
    times = pd.Series(as_quantities(variable, np.rint(numbers)))
    return (times.dt.tz_localize("UTC") if getattr(cells.dtype, "tz", None) else times).array


def _text(variable: Variable, number: float) -> str:
    number = tidy(number) if variable.kind in TIME_KINDS else float(f"{number:.6g}")
    text = quantity_label(number, Notation.of(variable))
    return text.replace(".", ",") if variable.decimal == "," else text


def _copied(cells: pd.Series[Any], rows: Integers, donors: Integers) -> pd.Series[Any]:
    sources = np.arange(len(cells))
    sources[rows] = donors
    return cells.take(sources).set_axis(cells.index)


def _written(cells: pd.Series[Any], rows: Integers, new: Any) -> pd.Series[Any]:
    """A type that cannot hold the new values, as of an empty column, gives way to objects."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        own = {str(plain(label)): label for label in cells.cat.categories}
        new = [own.get(str(label), label) for label in new]
        cells = cells.cat.add_categories(
            [x for x in dict.fromkeys(new) if str(plain(x)) not in own]
        )
    elif isinstance(cells.dtype, pd.StringDtype):
        new = list(map(str, new))
    if cells.dtype.kind == "O" or pd.Series(new).dtype.kind in _FITTING[cells.dtype.kind]:
        with suppress(TypeError, ValueError):  # Such as a decimal beyond its column's precision.
            cells.iloc[rows] = new
            return cells
    cells = cells.astype(object)
    cells.iloc[rows] = new
    return _plainly_typed(cells)


def _read(column: RawColumn, variable: Variable | None) -> Any:
    """A text file's numerals become numbers, unless a digit or a code's spelling would be lost."""
    is_numeral = variable is not None and variable.kind in NUMERAL_KINDS
    if column.origin is not Origin.FILE or (variable is not None and not is_numeral):
        return column.cells()
    written = column.as_written() if column.as_written else column
    texts, numbers = [text for text in written.values if text], dict[Any, Any]()
    if variable is None:
        for text in texts:
            number = parse_number(text)
            if number is None or text not in (str(number), str(float(number))):
                return written.cells()
            numbers[text] = number
        if len(set(numbers.values())) < len(numbers):
            return written.cells()
    elif column.as_written and variable.decimal != ",":  # The reader has them as floats already.
        long = (text for text in map(str.strip, texts) if len(text) > _FLOAT_DIGITS)
        if not all(_has_every_digit(float(text), text) for text in long):
            return written.cells()
        floats = np.append(column.values, np.nan)[column.indices]
        return pd.array(floats, "Int64") if variable.kind == "integer" else floats
    else:
        labels, found = read_cells(variable, written)
        pairs = zip(written.values, map(str, labels), strict=True)
        numbers = {text: found[label] for text, label in pairs if label in found}
        if not all(_has_every_digit(number, text) for text, number in numbers.items()):
            return written.cells()
    return replace(written, dictionary=[numbers.get(x, x) for x in written.values]).cells()


def _has_every_digit(number: float, text: str) -> bool:
    if len(text) <= _FLOAT_DIGITS or str(number) == text:
        return True
    digits = re.sub("[eE].*|[^0-9]", "", text).strip("0")
    rounded = f"{abs(Decimal(number)):.{max(len(digits) - 1, 0)}e}"
    return re.sub("e.*|[^0-9]", "", rounded).strip("0") == digits


def _plainly_typed(cells: pd.Series[Any]) -> pd.Series[Any]:
    """The usual type of pandas for these cells, if it holds each of them exactly."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_categories([x for x in cells.cat.categories if x == MISSING_STATE])
    if isinstance(cells.array, pd.arrays.IntegerArray | pd.arrays.FloatingArray):
        return cells if cells.hasnans else cells.astype(np.dtype(str(cells.dtype).lower()))
    kind = pd.api.types.infer_dtype(cells) if cells.dtype == object else None
    if kind == "integer":
        low, high = min(seen := cells.dropna().tolist()), max(seen)
        for name in ("Int64", "UInt64"):
            if (limits := np.iinfo(name.lower())).min <= low and high <= limits.max:
                whole = np.array(cells.where(cells.notna(), 0).tolist(), name.lower())
                masked = pd.arrays.IntegerArray(whole, cells.isna().to_numpy())
                return pd.Series(masked if cells.hasnans else whole, cells.index)
        return cells
    if kind in ("mixed-integer-float", "integer-na") and any(
        isinstance(cell, int) and abs(cell) > EXACT_FLOATS for cell in cells
    ):
        return cells
    return cells.infer_objects()
