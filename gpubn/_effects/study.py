"""The rows behind an effect, and each column as the estimators take it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpubn._arrays import Codes, Flags, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex
from gpubn._notes import Level, Note, doubts
from gpubn._table import (
    DAY,
    FEW_VALUES,
    MISSING_CODE,
    Data,
    Dataset,
    OpenTable,
    Schema,
    Variable,
    open_table,
)


class Column(NamedTuple):
    variable: Variable
    # Each row's state, or MISSING_CODE where the value is missing.
    codes: Codes
    # Each row's number, or NaN where it has none. None for a column of labels.
    numbers: Floats | None

    @classmethod
    def of(cls, dataset: Dataset, name: Name) -> Self:
        """Dates count in days, and times in seconds."""
        at, numbers = dataset.index.position(name), None
        variable = dataset.variables[at]
        if dataset.is_numeric(at):
            numbers = dataset.numbers_of(at) / (DAY if is_date(variable) else 1)
            numbers[np.isinf(numbers)] = np.nan
        return cls(variable, dataset.observed_codes(at), numbers)

    @property
    def states(self) -> tuple[Name, ...]:
        return self.variable.without_missing_state().states

    @property
    def is_measurement(self) -> bool:
        """Whether it has too many different numbers for each to be a category."""
        has_many = self.variable.is_measurement or len(self.states) > FEW_VALUES
        return self.numbers is not None and has_many

    def missing(self, *, as_number: bool) -> Flags:
        if as_number and self.numbers is not None:
            return np.isnan(self.numbers)
        return np.asarray(self.codes == MISSING_CODE)


class Study(NamedTuple):
    """Some columns, with equal rows counted once, in an order that ignores the table's own."""

    columns: Mapping[Name, Column]
    # How many observations each row stands for, and the survey weight of each of those.
    counts: Floats
    weights: Floats

    @classmethod
    def of(cls, dataset: Dataset, names: Sequence[Name]) -> Self:
        counts, columns = observations(dataset), [Column.of(dataset, name) for name in names]
        weights = dataset.row_weights / counts
        keys = [x.numbers for x in columns if x.numbers is not None]
        matrix = np.nan_to_num([*keys, *(x.codes for x in columns), weights], nan=math.inf)
        order = np.lexsort(matrix[::-1])
        differs = (matrix[:, order[1:]] != matrix[:, order[:-1]]).any(axis=0)
        starts = np.flatnonzero(np.append(True, differs))
        distinct = dataset.take(order[starts])
        return cls(
            {name: Column.of(distinct, name) for name in names},
            np.add.reduceat(counts[order], starts),
            weights[order[starts]],
        )


def is_date(variable: Variable) -> bool:
    return variable.kind in ("date", "datetime")


def observations(dataset: Dataset) -> Floats:
    return dataset.observations(dataset.row_weights)


def open_study(data: Data, preparation: Mapping[str, Any], like: Schema, seed: int) -> OpenTable:
    """The rows are read as those behind the graph were, but none is left out or filled unasked.

    A filled-in treatment or outcome would pull the effect towards 0. Nor may a new number count as
    the nearest state.
    """
    like = like.with_variables(replace(x.unscaled(), ordered=False) for x in like.variables)
    like = replace(like, missing=None, max_missing_per_row=None, reference=(), left_out=())
    return open_table(data, preparation, seed=seed, like=like)


def load_study(table: OpenTable, like: Schema, names: Sequence[Name], treatment: Name) -> Dataset:
    """These columns, in the rows where nothing but the treatment was set from outside."""
    needed = list(names)
    if table.options.intervention is not None:
        # It matters in which rows any variable was set, such as a mediator.
        left_out = NameIndex(like.left_out)
        needed += [name for name in table.names if name not in left_out]
    has_numbers = any(variable.ordered for variable in like.variables)
    dataset = table.with_keywords({"columns": needed}).load(new_labels=has_numbers, quiet=True)
    if empty := [name for name in names if name not in dataset.index]:
        raise GpubnError(f"No row is left for the effect: all lack {empty[0]}.")
    used = NameIndex(names)
    notes = [x for x in doubts(dataset.notes) if not x.columns or x.columns[0] in used]
    if dataset.schema.fills:
        text = "Missing values were filled in, which tends to shrink an effect."
        notes.append(Note(text, "filled", Level.DOUBT))
    dataset = replace(dataset, notes=tuple(notes))
    if dataset.intervened is not None:
        others = ~np.isin(dataset.intervened, [-1, dataset.index.position(treatment)])
        dataset = without(dataset, others, "had another variable set from outside")
    return dataset.select(sorted(map(dataset.index.position, names)))


def without(dataset: Dataset, rows: Flags, why: str) -> Dataset:
    if not rows.any():
        return dataset
    if rows.all():
        raise GpubnError(f"No row is left for the effect: all {why}.")
    counts = observations(dataset)
    text = f"Left out the rows that {why}: {counts[rows].sum():,.0f} of {counts.sum():,.0f}."
    note = Note(text, "rows_dropped", Level.ROUTINE)
    return replace(dataset.take(~rows), notes=(*dataset.notes, note))
