"""Raw rows for a fitted network: its variables are fixed, and it needs no column in particular."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex
from gpubn._table import roles
from gpubn._table.column import Column, RawTable
from gpubn._table.door import as_table, encode, raw_frame
from gpubn._table.later import later_options, open_later, under_options
from gpubn._table.notation import Notation
from gpubn._table.options import Options
from gpubn._table.recipe import Recipe
from gpubn._table.sources import with_reading
from gpubn._table.table import Data, Table
from gpubn._table.variable import Variable

if TYPE_CHECKING:
    import pandas as pd

FOR_CELLS = ("columns", "drop", "na_values", "keep_default_na", "decimal", "day_first")
_FOR_ROLES = ("weights", "weight_kind", "intervention")


class Rows(NamedTuple):
    frame: "pd.DataFrame"
    # The network's variables, with the decimal marks and codes that were given for these rows.
    variables: tuple[Variable, ...]
    weights: Floats | None = None
    # For each row, the position among `variables` of the one that was set in it, or -1.
    intervened: Positions | None = None


def read_rows(
    data: Data,
    variables: Sequence[Variable],
    recipe: Recipe,
    preparation: Mapping[str, Any],
    *,
    with_roles: bool = False,
) -> Rows:
    """Read by the record, under the keywords given now. Roles are weights and interventions."""
    data, given = with_reading(data, preparation)
    check_keywords(given, FOR_CELLS + _FOR_ROLES * with_roles)
    index = NameIndex(variable.name for variable in variables)
    if isinstance(data, Table):
        return _of_table(as_table(data, given), tuple(variables), recipe, with_roles)

    own, recipe = Options(given), replace(recipe, group=None)
    if not with_roles:
        recipe = replace(recipe, weights=None, weight_kind=None, intervention=None)
    in_roles = (recipe.weights, recipe.intervention, own.weight_column, own.intervention)
    role_names = {str(name) for name in in_roles if name is not None}
    unused = {*map(str, recipe.left_out), *(str(x.name) for x in recipe.role_columns), *role_names}

    def is_used(name: Name) -> bool:
        return own.wants(name) and (name in index or str(name) not in unused)

    sheet = open_later(data, variables, recipe, lambda x: is_used(x) or str(x) in role_names)
    options, notes = later_options(recipe, given, sheet)
    options.check_names(NameIndex(sheet.names))
    if notes := [*notes, *sheet.notes]:
        warn("\n".join(notes))
    variables = tuple(under_options(variables, own))
    if _is_pandas(data):
        frame = data.loc[:, [is_used(name) for name in data.columns]]
    else:
        frame = raw_frame(sheet, variables, is_used)
    if not with_roles:
        return Rows(frame, variables)
    weights, intervened = _weights(sheet, options, recipe), _set(sheet, options, recipe, index)
    return Rows(frame, variables, weights, intervened)


def check_keywords(
    given: Any, usable: Sequence[str], what: str = "rows for a network that is already fitted"
) -> None:
    Options(given)
    if refused := [keyword for keyword in given if keyword not in usable]:
        raise GpubnError(
            f"{refused[0]}= does not apply to {what}. "
            f"These do: {', '.join(usable)}, and the options for reading a file."
        )


def _is_pandas(data: Data) -> bool:
    import pandas as pd

    return isinstance(data, pd.DataFrame)


def _of_table(
    table: Table, variables: tuple[Variable, ...], recipe: Recipe, with_roles: bool
) -> Rows:
    if not with_roles:
        return Rows(table.to_frame(), variables)
    dataset, intervened = encode(table, recipe=recipe), None
    if dataset.intervened is not None:
        index = NameIndex(variable.name for variable in variables)
        places = [index.position(name) if name in index else -1 for name in dataset.names]
        intervened = np.array([*places, -1], dtype=np.int32)[dataset.intervened]
    return Rows(table.to_frame(), variables, dataset.weights, intervened)


def _role_column(
    name: Name, sheet: RawTable, options: Options, recipe: Recipe
) -> tuple[Column, Notation]:
    column = sheet.load(NameIndex(sheet.names).position(name))
    return (options := options.with_recorded(recipe.role_columns)).with_recorded_mark(
        column
    ), options.notation(name)


def _weights(sheet: RawTable, options: Options, recipe: Recipe) -> Floats | None:
    weights = None if "weights" in options.asked else sheet.weights
    if (name := options.weight_column) is not None:
        weights, _ = roles.column_weights(*_role_column(name, sheet, options, recipe), sheet)
    elif options.weight_values is not None:
        weights = roles.listed_weights(options.weight_values, sheet)
    if weights is None or not (counted := weights > 0).any():
        return weights
    scaled = np.zeros(len(weights))
    scaled[counted] = roles.scale_weights(weights[counted], options.weight_kind)[0]
    return scaled


def _set(
    sheet: RawTable, options: Options, recipe: Recipe, variables: NameIndex
) -> Positions | None:
    if (name := options.intervention) is None:
        return None
    # A variable that was set need not have a column.
    columns = NameIndex(dict.fromkeys([*sheet.names, *variables.names]))
    numbered = roles.numbered_columns(sheet.names, options, recipe)
    column, notation = _role_column(name, sheet, options, recipe)
    return roles.read_interventions(column, notation, columns, numbered, variables).positions
