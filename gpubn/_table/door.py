"""The door through which every function's `data` comes in."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._errors import check_choice, warn
from gpubn._names import Name
from gpubn._table.column import Column, Origin, Picks, RawTable, Values
from gpubn._table.dataset import Dataset
from gpubn._table.labels import find_labels
from gpubn._table.later import open_later
from gpubn._table.loading import load
from gpubn._table.notation import Notation
from gpubn._table.recipe import DEFAULT_RECIPE, FORMS, Recipe
from gpubn._table.recode import for_variable, read_cells
from gpubn._table.table import Data, Table
from gpubn._table.variable import NUMERAL_KINDS, Variable

if TYPE_CHECKING:
    import pandas as pd


def as_table(data: Data, preparation: Any = None, seed: int = 0) -> Table:  # FORWARD
    if isinstance(data, Table) and not preparation:
        return data
    return Table.of(load(data, preparation, seed=seed))


def encode(  # FORWARD
    data: Data,
    preparation: Any = None,
    *,
    seed: int = 0,
    variables: Iterable[Variable] = (),
    recipe: Recipe | None = None,
    columns: Iterable[Name] | None = None,
    local: str = "auto",
) -> Dataset:
    like = (recipe or DEFAULT_RECIPE).with_variables(variables)
    if check_choice("local", local, FORMS) == "auto":
        local = like.local
    dataset = load(data, preparation, seed=seed, like=like, columns=columns)
    own = replace(dataset.recipe, constraints=like.constraints, local=local)
    return dataset if own == dataset.recipe else replace(dataset, recipe=own)


def later_table(data: Data, preparation: Any, seed: int, variables: Any, recipe: Any) -> Table:
    like = (recipe or DEFAULT_RECIPE).with_variables(variables)
    return Table.of(load(data, preparation, seed=seed, like=like, new_labels=True))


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
