"""Forwards."""

from typing import Any

from gpubn._table.encoding import MAX_MAGNITUDE as MAX_MAGNITUDE  # FORWARD
from gpubn._table.encoding import encode_column
from gpubn._table.readers.frames import from_series


def series_numbers(variable: Any, values: Any, unknown: str = "error") -> Any:  # FORWARD
    advice = "Correct it, or pass unknown='missing' to treat it as a missing value."
    column = from_series(variable.name, values)
    return row_numbers(variable, column, advice if unknown == "error" else None)


def row_numbers(variable: Any, column: Any, advice: str | None) -> Any:  # FORWARD
    return encode_column(variable.as_continuous(), column, advice).numbers
