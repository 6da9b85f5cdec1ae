"""The rows behind an effect, with the raw numbers of the columns that a search would bin."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._errors import GpubnError, held_warnings
from gpubn._names import Name, NameIndex
from gpubn._table.census import FEW_VALUES
from gpubn._table.column import Column
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.dates import DAY, seconds_of
from gpubn._table.door import as_table
from gpubn._table.later import later_options, open_later, under_options
from gpubn._table.options import Options
from gpubn._table.prepare import Prepared, prepare
from gpubn._table.recipe import Recipe
from gpubn._table.recode import for_variable, read_cells, state_codes
from gpubn._table.sources import with_reading
from gpubn._table.table import Data, Table
from gpubn._table.variable import MISSING_STATE, Variable


@dataclass(frozen=True)
class Cells:
    """One column of the study."""

    variable: Variable
    # Each row's state, or MISSING_CODE where the value is missing.
    codes: Codes
    # Each row's number, or NaN where it has none. None for a column of labels.
    numbers: Floats | None

    @property
    def states(self) -> list[Name]:
        return [state for state in self.variable.states if state != MISSING_STATE]

    @property
    def has_labels(self) -> bool:
        """Whether each state is one of the column's own values."""
        return self.variable.cuts is None and not self.variable.continuous

    @property
    def is_measurement(self) -> bool:
        """Whether it has too many different numbers for each to be a category."""
        return self.numbers is not None and not (self.has_labels and len(self.states) <= FEW_VALUES)

    def only(self, rows: Flags | Integers) -> "Cells":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Cells(self.variable, self.codes[rows], numbers)


@dataclass(frozen=True)
class Study:
    columns: Mapping[Name, Cells]
    # How many observations each row stands for, and each one's survey weight.
    counts: Floats
    weights: Floats
    notes: tuple[str, ...]

    def without(self, rows: Flags, why: str) -> "Study":
        if not rows.any():
            return self
        if rows.all():
            raise GpubnError(f"No row is left for the effect: all {why}.")
        n_lost, n_rows = self.counts[rows].sum(), self.counts.sum()
        note = f"Left out the rows that {why}: {n_lost:,.0f} of {n_rows:,.0f}."
        columns = {name: cells.only(~rows) for name, cells in self.columns.items()}
        return Study(columns, self.counts[~rows], self.weights[~rows], (*self.notes, note))

    def pooled(self, names: Sequence[Name]) -> "Study":
        """These columns, with equal rows counted once, in an order that ignores the table's own."""
        columns = {name: self.columns[name] for name in names}
        keys = [x.numbers for x in columns.values() if x.numbers is not None]
        keys += [*(x.codes.astype(np.float64) for x in columns.values()), self.weights]
        matrix = np.nan_to_num(np.array(keys), nan=math.inf)
        order = np.lexsort(matrix[::-1])
        differs = (matrix[:, order[1:]] != matrix[:, order[:-1]]).any(axis=0)
        starts = np.flatnonzero(np.append(True, differs))
        firsts, counts = order[starts], np.add.reduceat(self.counts[order], starts)
        columns = {name: cells.only(firsts) for name, cells in columns.items()}
        return Study(columns, counts, self.weights[firsts], self.notes)


class Source:
    """An opened table. Its columns are prepared once the graph has said which are needed."""

    def __init__(
        self, data: Data, preparation: Mapping[str, Any], known: Sequence[Variable], recipe: Recipe
    ) -> None:
        self._table: Table | None = None
        if isinstance(data, Table):
            self._table = as_table(data, preparation)
            self.index = NameIndex(self._table.columns)
            return
        data, self._given = with_reading(data, preparation)
        # A filled-in treatment or outcome would pull the effect towards 0.
        self._recipe = replace(recipe, missing="state", max_missing_per_row=None, reference=())
        self._known, options = known, Options(self._given)
        roles = {str(column.name) for column in recipe.role_columns}
        self._sheet = open_later(data, known, recipe, lambda x: options.wants(x) or str(x) in roles)
        self.index = NameIndex(name for name in self._sheet.names if options.wants(name))

    def study(self, names: Sequence[Name], treatment: Name) -> Study:
        prepared, notes = (self._table._prepared, []) if self._table else self._prepared(names)
        dataset = prepared.dataset
        columns = {name: self._cells(prepared, name) for name in names}
        counts, weights = np.ones(dataset.n_rows), np.ones(dataset.n_rows)
        if dataset.weights is not None and dataset.recipe.weight_kind == "survey":
            weights = dataset.weights
        elif dataset.weights is not None:
            counts = dataset.weights
        if dataset.recipe.missing in ("marginal", "nearest"):
            notes.append("Missing values were filled in, which tends to shrink an effect.")
        study = Study(columns, counts, weights, tuple(notes))
        if dataset.intervened is None:
            return study
        others = ~np.isin(dataset.intervened, [-1, dataset.index.position(treatment)])
        return study.without(others, "had another variable set from outside")

    def _prepared(self, names: Sequence[Name]) -> tuple[Prepared, list[str]]:
        """With a note for each doubt. That a column was binned does not matter here."""
        if self._given.get("intervention", self._recipe.intervention) is not None:
            # It matters in which rows any variable was set, such as a mediator.
            left_out = NameIndex(self._recipe.left_out)
            names = [*names, *(name for name in self.index.names if name not in left_out)]
        given = self._given | {"columns": list(names)}
        options, notes = later_options(self._recipe, given, self._sheet)
        with held_warnings():
            known = under_options(self._known, options)
            prepared = prepare(self._sheet, options, known, self._recipe)
        return prepared, [*notes, *prepared.dataset.doubts]

    def _cells(self, prepared: Prepared, name: Name) -> Cells:
        at = prepared.dataset.index.position(name)
        variable, codes = prepared.dataset.variables[at], prepared.dataset.codes[at]
        if variable.continuous:
            return Cells(variable, codes, prepared.dataset.numbers_of(at) / _unit(variable))
        if MISSING_STATE in variable.states:
            codes = np.where(
                codes == variable.states.index(MISSING_STATE), np.uint8(MISSING_CODE), codes
            )
        if variable.cuts is not None:
            return Cells(variable, codes, _row_numbers(variable, self._raw(prepared, name)))
        cells = Cells(variable, codes, None)
        if not all(isinstance(x, Real) and not isinstance(x, bool) for x in cells.states):
            return cells
        return replace(cells, numbers=_padded(cells.states, MISSING_CODE + 1)[codes])

    def _raw(self, prepared: Prepared, name: Name) -> Column:
        if column := (prepared.binned or {}).get(str(name)):
            return column
        if self._table:
            raise GpubnError(
                f"This Table is too large to have kept the numbers behind the bins of {name!r}. "
                "Give effect the frame or the file that the Table was made from."
            )
        column = self._sheet.load(NameIndex(self._sheet.names).position(name))
        return (
            column if prepared.rows is None else replace(column, picks=column.picks[prepared.rows])
        )


def _row_numbers(variable: Variable, column: Column) -> Floats:
    """The numbers of a binned column."""
    column = for_variable(variable, column)
    if isinstance(values := column.values, list):
        cells, spelled = read_cells(variable, column)
        numbers = _padded((spelled.get(str(cell), cell) for cell in cells), len(cells) + 1)
    else:
        numbers = np.append(seconds_of(values) if values.dtype.kind in "mM" else values, math.nan)
    is_in_bin = state_codes(variable, column, None) <= len(variable.cuts or ())
    numbers = np.where(is_in_bin & np.isfinite(numbers), numbers, math.nan).astype(np.float64)
    return numbers[column.picks] / _unit(variable)


def _unit(variable: Variable) -> float:
    """Dates count in days, and times in seconds."""
    return DAY if variable.kind in ("date", "datetime") else 1


def _padded(values: Iterable[object], length: int) -> Floats:
    numbers = [float(value) if isinstance(value, Real) else math.nan for value in values]
    return np.array(numbers + [math.nan] * (length - len(numbers)))
