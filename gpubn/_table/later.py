"""Reading and preparing later rows by the recipe of an earlier table."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, listing
from gpubn._notes import Level, Note
from gpubn._table.column import RawTable
from gpubn._table.options import Options, Preparation
from gpubn._table.readers.files import STANDARD_INPUT
from gpubn._table.reading import Reading
from gpubn._table.recipe import Recipe
from gpubn._table.sources import TableFile, open_data, open_file
from gpubn._table.variable import MISSING_STATE, Variable

_WITHOUT = {
    "weights": "so each row counts once",
    "intervention": "so no variable counts as set from outside",
    "group": "so missing values are filled from all rows",
}


def open_later(
    data: Any, variables: Iterable[Variable], recipe: Recipe, wanted: Callable[[Name], bool]
) -> RawTable:
    """A file is read with the recorded options, unless only the defaults find its columns."""
    if isinstance(data, str | os.PathLike):
        data = TableFile(os.fspath(data), Reading())
    if not isinstance(data, TableFile) or recipe.reading == Reading():
        return open_data(data, wanted)
    own = {each.name: getattr(data.reading, each.name) for each in fields(Reading)}
    own = {name: value for name, value in own.items() if value != getattr(Reading, name)}
    recorded = replace(recipe.reading, **own)
    # Any bytes are valid cp1252, so a UTF-8 file would be misread if that came first.
    readings = [replace(recorded, encoding=data.reading.encoding), recorded, data.reading]
    names = NameIndex(variable.name for variable in variables)
    outcomes: dict[Reading, RawTable | GpubnError] = {}
    for reading in [recorded] if data.path == STANDARD_INPUT else dict.fromkeys(readings):
        try:
            sheet = open_file(
                TableFile(data.path, reading), wanted, inherited=reading != data.reading
            )
        except GpubnError as error:
            outcomes[reading] = error
            continue
        if any(name in names for name in sheet.names):
            return _with_note_on_skipped_rows(sheet, data.reading)
        outcomes[reading] = sheet
    if isinstance(outcome := outcomes[recorded], GpubnError):
        raise outcome
    return outcome


def _with_note_on_skipped_rows(sheet: RawTable, own: Reading) -> RawTable:
    """Nothing shows whether the same rows of another file are data."""
    rows = sheet.reading.skip_rows
    if not (rows and isinstance(rows, tuple) and own.skip_rows is None):
        return sheet
    text = (
        f"Skipped the rows {listing(rows)}, as in the first table. "
        "To keep them, read the file with skip_rows=[]."
    )
    return replace(sheet, notes=(Note(text, "rows_skipped", Level.DOUBT), *sheet.notes))


def later_options(recipe: Recipe, given: Preparation, sheet: RawTable) -> tuple[Options, list[str]]:
    """The recipe's options under those given now, and a note for each role that `sheet` lacks."""
    recorded, notes, present = recipe.keywords(), [], NameIndex(sheet.names)
    if "weights" in given:
        recorded.pop("weight_kind", None)
    if given.get("missing", "nearest") != "nearest":
        recorded.pop("reference", None)
    for role in _WITHOUT:
        if role in recorded and role not in given and recorded[role] not in present:
            column = recorded.pop(role)
            if role != "group" or (recorded | given).get("missing") in ("marginal", "nearest"):
                notes.append(lacks(role, column))
    unweighted = "weights" not in given and sheet.weights is None
    if recipe.weight_kind and recipe.weights is None and unweighted:
        notes.append(lacks("weights", None))
    if "columns" not in given and "drop" not in given:
        recorded["drop"] = [name for name in recipe.left_out if name in present]
    return Options(recorded | given), notes


def lacks(role: str, column: Name | None) -> str:
    had = "weights" if column is None else f"the column {column!r} as its {role}"
    return (
        f"The first table had {had}, but these rows do not, {_WITHOUT[role]}. "
        f"Name their column with {role}=, or pass {role}=None if that is meant."
    )


def under_options(variables: Iterable[Variable], options: Options) -> Iterator[Variable]:
    """The known variables as the options given now change them. New bins or states replace one."""
    rebins_all = options.asked_bins_for_all or (
        "bin_method" in options.asked and not options.bin_method.own
    )
    for variable in variables:
        name, given = str(variable.name), options.notation(variable.name)
        named = (options.states, options.bins.own, options.bin_method.own)
        if any(name in option for option in named) or (rebins_all and variable.cuts is not None):
            continue
        if not variable.continuous and (
            name in options.continuous or (options.finds_continuous and variable.cuts is not None)
        ):
            continue
        if name in options.as_text and variable.kind != "text":
            continue
        has_gap_state = variable.arity > 1 and variable.states[-1] == MISSING_STATE
        yield replace(
            variable,
            states=variable.states[:-1]
            if has_gap_state and options.missing != "state"
            else variable.states,
            na_values=tuple(sorted({*variable.na_values, *given.na_values})),
            decimal=given.decimal or variable.decimal,
            day_first=variable.day_first if given.day_first is None else given.day_first,
            keep_default_na=given.keep_default_na and variable.keep_default_na,
        )
