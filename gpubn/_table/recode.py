"""Forwards."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpubn._errors import check_choice
from gpubn._table.encoding import encode_column
from gpubn._table.encoding import encode_row as row_codes  # noqa: F401  # FORWARD
from gpubn._table.encoding import for_variable as for_variable  # FORWARD
from gpubn._table.encoding import read_cells as read_cells  # FORWARD
from gpubn._table.encoding import with_missing_as_state as with_gap_state  # FORWARD
from gpubn._table.readers.frames import from_series


def recode(variable: Any, values: Any, *, unknown: str = "error") -> Any:  # FORWARD
    check_choice("unknown", unknown, ("error", "missing"))
    advice = "Correct it, or pass unknown='missing' to treat it as a missing value."
    column = from_series(variable.name, values)
    codes = encode_column(variable, column, advice if unknown == "error" else None).codes
    return with_gap_state(variable, codes).copy()


def state_codes(variable: Any, column: Any, advice: str | None) -> Any:  # FORWARD
    encode_column(variable, column, advice)
    each = replace(column, indices=np.append(np.arange(len(column.values)), -1))
    return encode_column(variable, each, None).codes
