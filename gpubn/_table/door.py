"""The door through which every function's `data` comes in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._errors import check_choice, warn
from gpubn._names import Name, NameIndex
from gpubn._table.column import Column, Origin, Picks, RawTable, Values
from gpubn._table.dataset import Dataset
from gpubn._table.labels import find_labels
from gpubn._table.later import lacks, later_options, open_later, under_options
from gpubn._table.notation import Notation
from gpubn._table.options import Options
from gpubn._table.prepare import prepare
from gpubn._table.reading import READING_KEYWORDS
from gpubn._table.recipe import DEFAULT_RECIPE, FORMS, Recipe
from gpubn._table.recode import for_variable, read_cells, with_new_labels
from gpubn._table.reuse import adapted
from gpubn._table.sources import with_reading
from gpubn._table.table import Data, Table
from gpubn._table.variable import NUMERAL_KINDS, Variable

if TYPE_CHECKING:
    import pandas as pd


def as_table(data: Data, preparation: Mapping[str, Any] | None = None, seed: int = 0) -> Table:
    """`preparation` holds a function's further keywords, and `seed` is that function's own."""
    if not preparation:
        return data if isinstance(data, Table) else Table(data)
    return Table(data, **{"seed": seed, **preparation})


def encode(
    data: Data,
    preparation: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    variables: Iterable[Variable] = (),
    recipe: Recipe | None = None,
    columns: Iterable[Name] | None = None,
    local: str = "auto",
) -> Dataset:
    """`data` as the layers above count it.

    Args:
        preparation, seed: As for `as_table`. What they say overrides the record.
        variables, recipe: The record of an earlier table, by which these rows are read.
        columns: The only columns that are needed.
        local: The form of the families, in place of the recorded one, which `"auto"` leaves.
    """
    variables, recipe = tuple(variables), recipe or DEFAULT_RECIPE
    if check_choice("local", local, FORMS) != "auto":
        recipe = replace(recipe, local=local)
    given: Any = dict(preparation or {})
    if isinstance(data, Table) or not (
        variables or columns is not None or recipe.graph_attributes()
    ):
        table = as_table(data, given, seed)
        _warn_of_lost_roles(table, recipe)
        dataset = adapted(table._dataset, variables, columns)
        own = replace(dataset.recipe, constraints=recipe.constraints, local=recipe.local)
        return dataset if own == dataset.recipe else replace(dataset, recipe=own)
    # Missing values in any column can decide which rows stay, or how they are filled.
    if columns is not None and (variables or given.keys() <= set(READING_KEYWORDS)):
        given["columns"] = list(columns)
    sheet, options = _opened(data, given, seed, variables, recipe)
    dataset = prepare(sheet, options, under_options(variables, options), recipe).dataset
    return adapted(dataset, (), columns)


def later_table(
    data: Data,
    preparation: Mapping[str, Any],
    seed: int,
    variables: Iterable[Variable],
    recipe: Recipe | None,
) -> Table:
    """`data` read by the record of an earlier table, except that new labels become states."""
    # A variable without a type is from a file that keeps no record.
    variables, recipe = tuple(x for x in variables if x.kind), recipe or DEFAULT_RECIPE
    if isinstance(data, Table) or not (variables or recipe.graph_attributes()):
        table = as_table(data, preparation, seed)
        _warn_of_lost_roles(table, recipe)
        return table
    sheet, options = _opened(data, preparation, seed, variables, recipe)
    index, known = NameIndex(sheet.names), []
    for variable in under_options(variables, options):
        if variable.arity and variable.name in index and options.wants(variable.name):
            column = for_variable(variable, sheet.load(index.position(variable.name)))
            variable = with_new_labels(variable, column)
        known.append(variable)
    return Table._of(prepare(sheet, options, known, recipe), sheet.index, options.asked)


def _opened(
    data: Data, given: Any, seed: int, variables: Iterable[Variable], recipe: Recipe
) -> tuple[RawTable, Options]:
    data, given = with_reading(data, {"seed": seed, **given} if seed else given)
    sheet = open_later(data, variables, recipe, _wanted(recipe, given))
    options, notes = later_options(recipe, given, sheet)
    return replace(sheet, notes=(*sheet.notes, *notes)), options


def _wanted(recipe: Recipe, given: Any) -> Callable[[Name], bool]:
    roles = {key: getattr(recipe, key) for key in ("weights", "intervention", "group")}
    left_out = {} if "columns" in given else {"drop": recipe.left_out}
    keywords: Any = {"missing": recipe.missing, **roles, **left_out, **given}
    return Options(keywords).wants


def _warn_of_lost_roles(table: Table, earlier: Recipe) -> None:
    own, notes = table._dataset.recipe, []
    if earlier.weight_kind and not own.weight_kind and "weights" not in table._asked:
        notes.append(lacks("weights", earlier.weights))
    if earlier.intervention is not None and "intervention" not in table._asked:
        notes.append(lacks("intervention", earlier.intervention))
    if notes:
        warn("\n".join(notes))


def as_frame(
    data: Data, *, variables: Iterable[Variable] = (), recipe: Recipe = DEFAULT_RECIPE
) -> "pd.DataFrame":
    """The raw rows of `data`. A file's numbers are numbers; nothing is binned.

    A column that `variables` gives a type is read as that type, and is not typed afresh. One that
    `recipe` did not make a variable is not read.
    """
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Table):
        return data.to_frame()
    variables = tuple(variables)
    roles = (variable.name for variable in recipe.role_columns)
    unused = {*map(str, recipe.left_out), *map(str, roles)} - {str(x.name) for x in variables}
    sheet = open_later(data, variables, recipe, lambda name: str(name) not in unused)
    if sheet.notes:
        warn("\n".join(sheet.notes))
    return raw_frame(sheet, variables, lambda name: str(name) not in unused)


def raw_frame(
    sheet: RawTable, variables: Iterable[Variable], wanted: Callable[[Name], bool]
) -> "pd.DataFrame":
    import pandas as pd

    typed = {str(variable.name): variable for variable in variables if variable.kind}
    cells = {
        name: _raw_cells(sheet.load(at), typed.get(str(name)))
        for at, name in enumerate(sheet.names)
        if wanted(name)
    }
    return pd.DataFrame(cells, index=sheet.index)


def _raw_cells(column: Column, variable: Variable | None) -> Any:
    import pandas as pd

    values: Values
    if variable is None:
        values, picks = _typed_afresh(column.for_notation(Notation(), binned=True))
    else:
        column = for_variable(variable, column)
        values, picks = column.values, column.picks
        if isinstance(values, list) and column.origin is not Origin.DECLARED:
            cells, numbers = read_cells(variable, column)
            numbers = numbers if variable.kind in NUMERAL_KINDS else {}
            values = [numbers.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
            values = np.array(values, dtype=object)
    if column.origin is Origin.DECLARED:
        values, picks = _typed_afresh(column)
        return pd.Categorical.from_codes(picks, pd.Index(values))
    return pd.api.extensions.take(pd.Index(values).to_numpy(), picks, allow_fill=True)


def _typed_afresh(column: Column) -> tuple[Values, Picks]:
    labels = find_labels(column, Notation())
    if labels.notation.kind not in NUMERAL_KINDS or not len(labels.values):
        # Whether NA is missing or a state is for the variable to say.
        labels = find_labels(column, Notation(keep_default_na=False))
    return labels.values, labels.places[column.picks]
