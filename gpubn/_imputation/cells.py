"""Writing states and numbers into the user's table, as each column writes its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.source import Source
from gpubn._network.synthetic import as_quantities
from gpubn._table.census import FEW_VALUES
from gpubn._table.measurements import row_numbers
from gpubn._table.notation import Notation, plain
from gpubn._table.numerals import tidy
from gpubn._table.quantities import quantity_label
from gpubn._table.spread import decimals_of, drawn_numbers, mean_of_bins, rounded_like
from gpubn._table.variable import MISSING_STATE, NUMERAL_KINDS, OTHER, TIME_KINDS, Variable


class Filler:
    def __init__(self, source: Source, rng: np.random.Generator) -> None:
        self._source = source
        self._columns = {at: _Column(source, at, rng) for at in source.gaps}

    def with_guesses(self, answers: Mapping[int, Floats]) -> pd.DataFrame:
        """`answers` holds each variable's posteriors in the rows that lack it."""
        return self._table({at: own.guessed(answers[at]) for at, own in self._columns.items()})

    def with_draws(self, values: Floats) -> pd.DataFrame:
        return self._table({at: own.drawn(values[at]) for at, own in self._columns.items()})

    def _table(self, filled: Mapping[int, pd.Series[Any]]) -> pd.DataFrame:
        frame = self._source.frame.copy()
        for at, cells in filled.items():
            frame.isetitem(self._source.places[at], cells)  # type: ignore[arg-type]
        if self._source.is_own_frame:
            return frame
        for at, (_, cells) in enumerate(frame.items()):
            frame.isetitem(at, _plainly_typed(cells))  # type: ignore[arg-type]
        return frame


class _Column:
    """One column with missing values. Where it can, it copies an observed cell into each."""

    def __init__(self, source: Source, at: int, rng: np.random.Generator) -> None:
        self._variable = variable = source.variables[at]
        self._rows, self._values, self._rng = source.gaps[at], source.values[at], rng
        self._cells = source.frame.iloc[:, source.places[at]]
        column = source.sheet.load(source.places[at])
        # A sample from a network holds the names of the bins, and no numbers.
        is_labelled = isinstance(column.values, list) and not set(
            variable.states[: len(variable.cuts or ()) + 1]
        ).isdisjoint(map(plain, column.values))
        self._n_bins = 0 if variable.cuts is None or is_labelled else len(variable.cuts) + 1
        self._numbers = row_numbers(variable, column, None) if self._n_bins else self._values

    def guessed(self, answers: Floats) -> pd.Series[Any]:
        variable, n_bins = self._variable, self._n_bins
        if variable.continuous:
            return self._with(np.ones(len(answers), np.bool_), answers[:, 0])
        chances = answers[:, : variable.arity].copy()
        if variable.pooled:  # Each of the labels behind that state is rarer than any other.
            chances[:, variable.states.index(OTHER)] = -1
        if not n_bins:
            return self._with(np.zeros(len(answers), np.bool_), chances.argmax(axis=1))
        is_number = chances[:, :n_bins].sum(axis=1) >= chances.max(axis=1)
        means = mean_of_bins(variable, chances)
        return self._with(is_number, np.where(is_number, means, chances.argmax(axis=1)))

    def drawn(self, line: Floats) -> pd.Series[Any]:
        variable, values = self._variable, line[self._rows]
        is_number = np.full(len(values), True) if variable.continuous else values < self._n_bins
        if self._n_bins:
            numbers = drawn_numbers(variable, values.astype(np.uint8), self._rng)
            values = np.where(is_number, numbers, values)
        return self._with(is_number, values)

    def _with(self, is_number: Flags, values: Any) -> pd.Series[Any]:
        """The column with a number or the code of a state in each of its gaps."""
        cells = self._cells.copy()
        if isinstance(cells.dtype, pd.SparseDtype):  # It cannot be written to.
            cells = cells.astype(cells.dtype.subtype)
        if is_number.any():
            cells = self._with_numbers(cells, self._rows[is_number], values[is_number])
        for code in np.unique(values[~is_number]).astype(int).tolist():
            rows = self._rows[~is_number & (values == code)]
            if len(donors := np.flatnonzero(self._values == code)):
                cells = _copied(cells, rows, self._donors(donors, code, len(rows)))
            else:
                cells = _written(cells, rows, self._labels(code, len(rows)))
        return cells.astype(own) if isinstance(own := self._cells.dtype, pd.SparseDtype) else cells

    def _donors(self, rows: Integers, code: int, count: int) -> Integers:
        return self._rng.choice(rows, count) if self._is_pool(code) else rows[:1].repeat(count)

    def _labels(self, code: int, count: int) -> list[Any]:
        variable = self._variable
        labels = variable.states[code : code + 1]
        return [labels[at] for at in self._rng.integers(len(labels), size=count)]

    def _is_pool(self, code: int) -> bool:
        return bool(self._variable.pooled) and self._variable.states[code] == OTHER

    def _with_numbers(self, cells: pd.Series[Any], rows: Integers, numbers: Floats) -> Any:
        variable, observed = self._variable, np.flatnonzero(np.isfinite(self._numbers))
        seen, firsts = np.unique(self._numbers[observed], return_index=True)
        is_telling = len(observed) > FEW_VALUES
        if is_telling and len(seen) <= FEW_VALUES:
            numbers = numbers.clip(seen[0], seen[-1])  # A short scale has no further points.
        elif is_telling and seen[0] >= 0 and variable.kind not in TIME_KINDS:
            numbers = np.where(numbers < 0, seen[0], numbers)
        if is_telling and (decimals := decimals_of(seen)) is not None:
            numbers = numbers.round(decimals)
        numbers = rounded_like(variable, numbers)
        if cells.dtype.kind in "iufmM":
            return _written(cells, rows, _typed(variable, numbers, cells))
        holds_numbers = all(isinstance(x, int | float) for x in cells.iloc[observed[firsts]])
        if holds_numbers and cells.dtype == object and variable.kind in NUMERAL_KINDS:
            return _written(cells, rows, as_quantities(variable, numbers).tolist())
        # Text has many notations, so the nearest observed cell stands in if there are enough.
        if is_telling:
            nearest = np.searchsorted((seen[1:] + seen[:-1]) / 2, numbers)
            return _copied(cells, rows, observed[firsts[nearest]])
        return _written(cells, rows, [_text(variable, number) for number in numbers.tolist()])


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
    is_fitting = cells.dtype.kind == "O" or pd.Series(new).dtype.kind in _FITTING[cells.dtype.kind]
    if not is_fitting:
        cells = cells.astype(object)
    cells.iloc[rows] = new
    return cells if is_fitting else cells.infer_objects()


# For each kind of column, the kinds of value that it holds without loss.
_FITTING = {"f": "fiu", "i": "iu", "u": "iu", "b": "b", "M": "M", "m": "m", "U": "O"}


def _plainly_typed(cells: pd.Series[Any]) -> pd.Series[Any]:
    """For a table that came with no pandas types."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_categories([x for x in cells.cat.categories if x == MISSING_STATE])
    if pd.api.types.infer_dtype(cells) != "integer":
        return cells.infer_objects()
    if not cells.hasnans:
        return pd.Series(cells.tolist(), cells.index)
    return cells.convert_dtypes()
