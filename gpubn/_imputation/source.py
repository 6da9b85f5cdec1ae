"""The table that is to be filled: the user's own cells, and the same as a network's values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._errors import held_warnings, warn
from gpubn._names import NameIndex, listing
from gpubn._network.model import Model
from gpubn._table import Data, Table
from gpubn._table.cells import cell_values, columns_of, open_cells
from gpubn._table.census import FEW_VALUES
from gpubn._table.column import Column, Origin, RawTable
from gpubn._table.dataset import Dataset
from gpubn._table.keys import raw_sheet
from gpubn._table.labels import find_labels
from gpubn._table.later import under_options
from gpubn._table.notation import Notation
from gpubn._table.numerals import spelled
from gpubn._table.options import Options
from gpubn._table.prepare import prepare
from gpubn._table.recode import read_cells
from gpubn._table.reuse import options_again
from gpubn._table.rows import FOR_CELLS, check_keywords
from gpubn._table.sources import open_data, with_reading
from gpubn._table.variable import MISSING_STATE, NUMERAL_KINDS, Variable

_FOR_LEARNING = (*FOR_CELLS, "as_text", "continuous", "states", "weights", "weight_kind")
_FEW_IN_ANY_TABLE = 5


@dataclass(frozen=True, eq=False)
class Source:
    sheet: RawTable
    # The sheet's columns, as they are to be returned.
    frame: pd.DataFrame
    is_own_frame: bool
    # None of them has the state MISSING_STATE.
    variables: tuple[Variable, ...]
    # The position in the frame of each variable that has a column.
    places: Mapping[int, int]
    # [variable, row]: numbers and codes, with NaN where missing.
    values: Floats

    @cached_property
    def gaps(self) -> dict[int, Integers]:
        """The rows to fill, for each variable that has any."""
        rows = {at: np.flatnonzero(np.isnan(self.values[at])) for at in self.places}
        return {at: own for at, own in rows.items() if len(own)}


def for_network(data: Data, model: Model, preparation: Mapping[str, Any], unknown: str) -> Source:
    sheet, options = open_cells(data, model.variables, model.schema, preparation)
    variables = tuple(
        replace(x, states=x.states[:-1]) if x.states[-1:] == (MISSING_STATE,) else x
        for x in under_options(model.variables, options)
    )
    return _source(data, sheet, variables, options, unknown)


def to_learn_from(
    data: Data, preparation: Mapping[str, Any], unknown: str
) -> tuple[Source, Dataset]:
    """Also the rows to learn from, in which every measurement is continuous."""
    data, given = with_reading(data, preparation)
    check_keywords(given, _FOR_LEARNING, "impute")
    is_table = isinstance(data, Table)
    sheet = raw_sheet(data, {}) if is_table else open_data(data)
    given |= {"missing": "em"}
    options = options_again(data._dataset, given) if is_table else Options(given)
    options.finds_continuous = True
    with held_warnings():
        dataset = prepare(sheet, options).dataset
        if counts := set(_counts(dataset, sheet, options)):
            options.continuous |= counts
            dataset = prepare(sheet, options).dataset
    if dataset.doubts:
        warn("\n".join(dataset.doubts))
    dataset = replace(dataset, recipe=replace(dataset.recipe, local="additive"))
    return _source(data, sheet, dataset.variables, options, unknown), dataset


def _counts(dataset: Dataset, sheet: RawTable, options: Options) -> Iterator[str]:
    """Whole numbers that pass for codes, such as ages, but are too many to be learned as states."""
    index = NameIndex(sheet.names)
    for variable in dataset.variables:
        is_many = variable.arity > min(FEW_VALUES, max(dataset.n_rows / 2, _FEW_IN_ANY_TABLE))
        if is_many and all(type(state) is int for state in variable.states):
            is_declared = sheet.load(index.position(variable.name)).origin is Origin.DECLARED
            if not is_declared and str(variable.name) not in options.states:
                yield str(variable.name)


def _source(
    data: Data, sheet: RawTable, variables: Sequence[Variable], options: Options, unknown: str
) -> Source:
    places = columns_of(sheet, [x.name for x in variables], options)
    # Such a variable was missing in every row that the network has seen.
    places = {at: x for at, x in places.items() if variables[at].arity or variables[at].continuous}
    values = np.full((len(variables), sheet.n_rows), np.nan)
    for at, place in places.items():
        values[at] = cell_values(variables[at], sheet.load(place), unknown)
    if is_own := isinstance(data, pd.DataFrame):
        frame = data
    else:
        known = {place: variables[at] for at, place in places.items()}
        cells = {x: _cells(sheet.load(at), known.get(at)) for at, x in enumerate(sheet.names)}
        frame = pd.DataFrame(cells, index=sheet.index)
    others = (at for at in range(len(sheet.names)) if at not in places.values())
    if unfilled := [sheet.names[at] for at in others if _is_to_be_filled(sheet, at, options)]:
        warn(
            f"The missing values of {listing(unfilled)} stay, since such a column is no variable "
            "of the network. An identifier or an empty column is none."
        )
    return Source(sheet, frame, is_own, tuple(variables), places, values)


def _is_to_be_filled(sheet: RawTable, at: int, options: Options) -> bool:
    if not options.wants(name := sheet.names[at]):
        return False
    labels = find_labels(column := sheet.load(at), options.notation(name))
    return bool((labels.places[column.picks] < 0).any())


def _cells(column: Column, variable: Variable | None) -> Any:
    """A column of a file, or of another library's frame. Only plain numerals become numbers."""
    is_numeral = variable is not None and variable.kind in NUMERAL_KINDS
    column = column.for_notation(Notation(None if is_numeral else "text"), binned=is_numeral)
    values = column.values
    if column.origin is Origin.DECLARED:
        categories = pd.Index(values, tupleize_cols=False)
        return pd.Categorical.from_codes(column.picks, categories)
    if not isinstance(values, list):
        holder = pd.array(values) if values.dtype.kind in "iu" else pd.Index(values).array
        return holder.take(column.picks, allow_fill=True)
    if column.origin is Origin.FILE:
        values = [None if isinstance(x, str) and not x else x for x in values]
        if variable is not None and is_numeral:
            texts, numbers = read_cells(variable, column)
            values = [numbers.get(str(text), x) for text, x in zip(texts, values, strict=True)]
        elif variable is None and all(x is None or str(spelled(str(x))) == x for x in values):
            values = [x and spelled(x) for x in values]
    return np.array([*values, None], dtype=object)[column.picks]
