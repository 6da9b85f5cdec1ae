"""From a dataset back to cells: as a frame for the user, or as a raw table to be read again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._arrays import Codes
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, name_key
from gpubn._table.bin_means import as_quantities
from gpubn._table.options import Options
from gpubn._table.raw import Indices, Origin, RawColumn, RawTable, from_numbers
from gpubn._table.variable import MISSING_CODE, TIME_KINDS, Variable

if TYPE_CHECKING:
    import pandas as pd

    from gpubn._table.dataset import Dataset


def to_frame(dataset: Dataset, variables: tuple[Variable, ...]) -> pd.DataFrame:
    import pandas as pd

    cells: dict[Name, Any] = {}
    for variable in variables:
        at = dataset.index.position(variable.name)
        if variable.continuous:
            numbers, is_time = dataset.numbers_of(at), variable.kind in TIME_KINDS
            cells[variable.name] = as_quantities(variable, numbers) if is_time else numbers
        else:
            indices = _indices(variable, dataset.codes[at]).copy()
            cells[variable.name] = pd.Categorical.from_codes(
                indices, pd.Index(variable.states), variable.ordered
            )
    return pd.DataFrame(cells, index=dataset.row_index)


def to_raw(dataset: Dataset, options: Options, keys: Mapping[str, Name]) -> RawTable:
    """The variables as they were before any binning, and the other columns that are asked for."""
    schema, source = dataset.schema, dataset.source
    for option, name in keys.items():
        if name in NameIndex(schema.left_out) and name_key(name) not in source.kept:
            raise GpubnError(
                f"This Table does not hold the cells of {name!r}, which {option}= needs. "
                "Pass the frame or the file itself, with the Table's keywords."
            )
    loaders: dict[Name, Callable[[], RawColumn]] = {
        dataset.names[at]: partial(variable_cells, dataset, at) for at in dataset.shown
    }
    is_named = NameIndex([*options.named_columns, *keys.values()]).__contains__
    for name in filter(is_named, schema.left_out):
        # One that is left out again needs no cells.
        if name_key(name) in source.kept or not options.wants(name):
            loaders[name] = partial(_kept_cells, dataset, name)
    weights, intervened, group = dataset.weights, dataset.intervened, dataset.group
    if weights is not None and schema.weights is not None and is_named(schema.weights):
        loaders[schema.weights] = partial(from_numbers, schema.weights, weights)
    if intervened is not None and is_named(schema.intervention):
        cells = list(dataset.names), intervened, Origin.DECLARED
        loaders[schema.intervention] = partial(RawColumn, schema.intervention, *cells)
    if group is not None and is_named(schema.group) and schema.group not in dataset.index:
        loaders[schema.group] = partial(state_cells, *group)
    listed = list(loaders.values())
    return RawTable(
        list(loaders),
        dataset.n_rows,
        lambda at: listed[at](),
        dataset.row_index if source.rows is not None else source.index,
        reading=schema.reading,
        weights=weights if schema.weights is None else None,
    )


def state_cells(variable: Variable, codes: Codes) -> RawColumn:
    """The column that holds each row's state."""
    states = list(variable.states)
    return RawColumn(variable.name, states, _indices(variable, codes), Origin.DECLARED)


def variable_cells(dataset: Dataset, at: int) -> RawColumn:
    variable = dataset.variables[at]
    name = name_key(variable.name)
    if name in dataset.source.kept and not (variable.continuous and dataset.loaded_by.fills):
        return _kept_cells(dataset, variable.name)
    if variable.continuous or name in dataset.source.numbers:
        return from_numbers(variable.name, dataset.numbers_of(at))
    column = state_cells(variable.without_missing_state(), dataset.observed_codes(at))
    origin = dataset.source.origins.get(name, Origin.DECLARED)
    if origin is Origin.FILE and not all(isinstance(state, str) for state in variable.states):
        origin = Origin.FRAME  # Its text has been parsed.
    return replace(column, origin=origin, is_ordered=variable.ordered)


def _kept_cells(dataset: Dataset, name: Name) -> RawColumn:
    column, rows = dataset.source.kept[name_key(name)].load(), dataset.source.rows
    return column if rows is None else column.take(rows)


def _indices(variable: Variable, codes: Codes) -> Indices:
    if variable.arity <= np.iinfo(np.int8).max:
        return codes.view(np.int8)  # MISSING_CODE becomes -1.
    return np.where(codes == MISSING_CODE, np.int16(-1), codes)
