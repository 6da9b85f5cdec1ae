"""Columns that say whose row it is, or when it was taken. They are read, but are no variables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubn._arrays import Integers
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex
from gpubn._table.column import Column, RawTable
from gpubn._table.labels import Labels, find_labels
from gpubn._table.notation import Notation
from gpubn._table.options import Options
from gpubn._table.prepare import prepare
from gpubn._table.recode import missing_rows
from gpubn._table.reuse import as_sheet
from gpubn._table.sources import open_data, with_reading
from gpubn._table.table import Data, Table


@dataclass(frozen=True)
class Keyed:
    """A table that was prepared without its key columns, and the raw rows that still have them."""

    table: Table
    sheet: RawTable
    options: Options

    @property
    def kept(self) -> Integers:
        """The raw row behind each prepared one."""
        rows = self.table._prepared.rows
        return np.arange(self.sheet.n_rows) if rows is None else rows


def with_keys(
    data: Data, preparation: Mapping[str, Any], seed: int, keys: Mapping[str, Name]
) -> Keyed:
    """`keys` holds the column, if any, that each option such as `cluster` names."""
    if isinstance(data, Keyed):  # A command that needs the table too reads it only once.
        return data
    keys = {option: name for option, name in keys.items() if name is not None}
    data, given = with_reading(data, {"seed": seed, **preparation})
    for option, name in keys.items():
        if not isinstance(name, Name):
            raise GpubnError(f"{option} must be a column's name, not a {type(name).__name__}.")
    data = with_levels_as_columns(data, keys.values())
    own, texts = Options(given), set(map(str, keys.values()))
    if isinstance(data, Table):
        sheet = raw_sheet(data, keys)
    else:
        sheet = open_data(data, lambda name: own.wants(name) or str(name) in texts)
    index = NameIndex(sheet.names)
    for option, name in keys.items():
        index.position(name, option)
    if keys:
        given["drop"] = [*own.drop, *keys.values()]
    options = Options(given)
    if isinstance(data, Table):
        return Keyed(Table(data, **given) if keys or preparation else data, sheet, options)
    return Keyed(Table._of(prepare(sheet, options), sheet.index, options.asked), sheet, options)


def with_levels_as_columns(data: Data, names: Iterable[Name]) -> Data:
    """A pandas frame often holds its subjects and times in its index."""
    levels = getattr(getattr(data, "index", None), "names", ())
    moved = [x for x in dict.fromkeys(names) if x is not None and x in levels and x not in data]
    return data.reset_index(moved) if moved else data


def raw_sheet(table: Table, keys: Mapping[str, Name]) -> RawTable:
    """A prepared table's columns, as far as it can as they were before any binning."""
    prepared, sheet = table._prepared, as_sheet(table._prepared, table._row_index)
    variables = {str(variable.name): variable for variable in prepared.dataset.variables}
    left_out, raw = NameIndex(prepared.dataset.recipe.left_out), prepared.binned or {}
    for option, name in keys.items():
        variable = variables.get(str(name))
        is_changed = variable and (variable.pooled or variable.cuts is not None)
        if str(name) not in raw and (name in left_out or is_changed):
            raise GpubnError(
                f"This Table no longer holds the cells of {name!r}, which {option}= needs. "
                "Pass the frame or the file itself, with the Table's keywords."
            )

    def load(at: int) -> Column:
        if (column := raw.get(name := str(sheet.names[at]))) is None:
            return sheet.load(at)
        # The user's own codes for a missing value are not at hand later.
        picks = np.where(missing_rows(variables[name], column), -1, column.picks)
        return replace(column, picks=picks, decimal=variables[name].decimal)

    return replace(sheet, load=load)


def key_labels(
    column: Column, sheet: RawTable, notation: Notation, option: str
) -> tuple[Labels, Integers]:
    """A key column's labels in order, and the position of each row's. No row may lack one."""
    column = column.for_notation(notation, binned=notation.kind != "text")
    labels = find_labels(column, notation if isinstance(column.values, list) else Notation())
    places = labels.places[column.picks].astype(np.int64)
    if len(lacking := np.flatnonzero(places < 0)):
        raise GpubnError(
            f"Column {column.name!r}, given as {option}=, is missing in "
            + sheet.row_name(lacking[0])
            + f" and in {len(lacking) - 1:,} more" * (len(lacking) > 1)
            + ". Fill it in, or leave such rows out."
        )
    return labels, places


def subjects(sheet: RawTable, name: Name, option: str) -> tuple[Labels, Integers]:
    """Identifiers are compared as text, so 1.1 and 1.10 are two subjects."""
    column = sheet.load(NameIndex(sheet.names).position(name, option))
    return key_labels(column, sheet, Notation(kind="text"), option)
