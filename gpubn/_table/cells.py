"""A raw table's cells as the values of a fitted network's variables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, check_choice, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._table.column import Column, RawTable
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.keys import raw_sheet
from gpubn._table.later import open_later
from gpubn._table.measurements import row_numbers
from gpubn._table.options import Options
from gpubn._table.recipe import Recipe
from gpubn._table.recode import for_variable, state_codes, with_gap_state
from gpubn._table.rows import FOR_CELLS, check_keywords
from gpubn._table.sources import with_reading
from gpubn._table.table import Data, Table
from gpubn._table.variable import Variable

_UNKNOWN_LABEL = "Correct it, or pass unknown='missing' to treat it as a gap."


def open_cells(
    data: Data, variables: Iterable[Variable], recipe: Recipe, preparation: Mapping[str, Any]
) -> tuple[RawTable, Options]:
    """Every column of `data`, and the keywords that say how its cells are written."""
    data, given = with_reading(data, preparation)
    check_keywords(given, FOR_CELLS)
    variables, options = tuple(variables), Options(given)
    if isinstance(data, Table):
        sheet = raw_sheet(data, {})
    else:
        sheet = open_later(data, variables, recipe, lambda name: True)
    options.check_names(index := NameIndex(sheet.names))
    if not any(variable.name in index for variable in variables):
        raise GpubnError(
            f"The table has none of the network's variables: its columns are "
            f"{listing(sheet.names)}, and the network has {listing(x.name for x in variables)}."
        )
    if sheet.notes and recipe.reading.skip_rows:
        warn("\n".join(sheet.notes))
    return sheet, options


def columns_of(sheet: RawTable, names: Sequence[Name], options: Options) -> dict[int, int]:
    """For the position of each name that is wanted and has a column, that column's position."""
    index = NameIndex(sheet.names)
    return {at: index.position(x) for at, x in enumerate(names) if x in index and options.wants(x)}


def cell_values(variable: Variable, column: Column, unknown: str) -> Floats:
    """Each row's number or the code of its state. A missing value without a state is NaN."""
    is_strict = check_choice("unknown", unknown, ("error", "missing")) == "error"
    advice = _UNKNOWN_LABEL if is_strict else None
    if variable.continuous:
        return row_numbers(variable, column, advice)
    column = for_variable(variable, column)
    codes = column.translate(with_gap_state(variable, state_codes(variable, column, advice)))
    return np.where(codes == MISSING_CODE, np.nan, codes)
