"""Reading the rows behind an effect, and each column as what it is: numbers or states."""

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
    Origin,
    Schema,
    Variable,
    open_table,
    speak_against_order,
)


class Column(NamedTuple):
    variable: Variable
    # Each row's state, or MISSING_CODE where the value is missing.
    codes: Codes
    # Each row's number, or NaN where it has none. None for a column of labels or of mere codes.
    numbers: Floats | None

    @classmethod
    def of(cls, dataset: Dataset, name: Name) -> Self:
        """Dates count in days, and times in seconds."""
        at, numbers = dataset.index.position(name), None
        variable = dataset.variables[at]
        if dataset.is_numeric(at) and (variable.is_measurement or variable.ordered):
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

    def values(self, *, as_numbers: bool = True) -> Floats:
        """Its numbers or else its codes, with NaN where missing."""
        if as_numbers and self.numbers is not None:
            return self.numbers
        return np.where(self.codes == MISSING_CODE, np.nan, self.codes)


def is_date(variable: Variable) -> bool:
    return variable.kind in ("date", "datetime")


def observations(dataset: Dataset) -> Floats:
    return dataset.observations(dataset.row_weights)


def open_rows(
    data: Data, preparation: Mapping[str, Any], like: Schema, cluster: Name | None, seed: int
) -> OpenTable:
    """The rows are read as those behind the graph were, but none is left out or filled unasked.

    A filled-in treatment or outcome would pull the effect towards 0. Nor may a new number count as
    the nearest state.
    """
    like = like.with_variables(replace(x.unscaled(), ordered=False) for x in like.variables)
    like = replace(like, missing=None, max_missing_per_row=None, reference=(), left_out=())
    return open_table(data, preparation, seed=seed, like=like, keys={"cluster": cluster})


def load_study(table: OpenTable, like: Schema, names: Sequence[Name], treatment: Name) -> Dataset:
    """These columns, in the rows where nothing but the treatment was set from outside."""
    needed = list(names)
    if table.options.intervention is not None:
        # It matters in which rows any variable was set, such as a mediator.
        left_out = NameIndex([*like.left_out, *table.keys.values()])
        needed += [name for name in table.names if name not in left_out]
    has_numbers = any(variable.ordered for variable in like.variables)
    dataset = table.with_keywords({"columns": needed}).load(new_labels=has_numbers, quiet=True)
    if empty := [name for name in names if name not in dataset.index]:
        raise GpubnError(f"The effect needs the column {empty[0]!r}, and all rows lack it.")
    used = NameIndex(names)
    notes = [x for x in doubts(dataset.notes) if not x.columns or x.columns[0] in used]
    text = (
        "The weights are whole numbers, so they count as frequencies. If they are sampling "
        "weights, the interval is far too narrow: pass weight_kind='survey'."
    )
    notes = [Note(text, x.kind, x.level) if x.kind == "weights" else x for x in notes]
    if dataset.schema.fills:
        text = "Missing values were filled in, which tends to shrink an effect."
        notes.append(Note(text, "filled", Level.DOUBT))
    dataset = replace(dataset, notes=tuple(notes))
    if dataset.intervened is not None:
        others = ~np.isin(dataset.intervened, [-1, dataset.index.position(treatment)])
        dataset = without(dataset, others, "had another variable set from outside")
    dataset = dataset.select(sorted(map(dataset.index.position, names)))
    variables = (replace(x, ordered=_is_ordered(table, x)) for x in dataset.variables)
    return replace(dataset, variables=tuple(variables))


def _is_ordered(table: OpenTable, variable: Variable) -> bool:
    """Numbers are quantities, unless a categorical or `ordinal=` says that they are codes."""
    states, name = variable.without_missing_state().states, variable.name
    if variable.is_measurement or not all(type(state) in (int, float) for state in states):
        return False
    if set(states) <= {0, 1} or table.options.is_ordinal(name):
        return True
    column = table.raw.load(NameIndex(table.raw.names).position(name))
    is_categorical = column.origin is Origin.DECLARED and not column.is_ordered
    return table.options.ordinal is None and not is_categorical


def with_codes_as_states(dataset: Dataset, outcome: Name) -> Dataset:
    """An outcome whose whole numbers show no order has no mean to speak of."""
    variable = dataset.variables[at := dataset.index.position(outcome)]
    if not variable.ordered or variable.arity > FEW_VALUES or dataset.options.is_ordinal(outcome):
        return dataset
    variables = (replace(x, ordered=False) if x is variable else x for x in dataset.variables)
    as_states, numbers = (
        replace(dataset, variables=tuple(variables)),
        np.array(Column.of(dataset, outcome).states),
    )
    if len(numbers) <= 2:
        # With codes such as 1 and 2, a difference of means is one of probabilities anyway.
        return as_states if np.ptp(numbers) == 1 and numbers[0] else dataset
    if not speak_against_order(dataset, at):
        return dataset
    text = (
        f"The numbers in {outcome} behave as codes, with no order, so each has an effect of its "
        "own. For their mean, name the column in ordinal=."
    )
    return replace(as_states, notes=(*dataset.notes, Note(text, "codes", Level.ROUTINE, [outcome])))


def unbinned(dataset: Dataset) -> Dataset:
    binned = (at for at, x in enumerate(dataset.variables) if x.cuts and dataset.is_numeric(at))
    return dataset.discretise(dict.fromkeys(binned))


def without(dataset: Dataset, rows: Flags, why: str) -> Dataset:
    if not rows.any():
        return dataset
    if rows.all():
        raise GpubnError(f"No row is left for the effect: all {why}.")
    counts = observations(dataset)
    text = f"Left out the rows that {why}: {counts[rows].sum():,.0f} of {counts.sum():,.0f}."
    note = Note(text, "rows_dropped", Level.ROUTINE)
    return replace(dataset.take(~rows), notes=(*dataset.notes, note))
