"""Forwards."""

from gpubn._table.types.numerals import EXACT_FLOATS as EXACT_FLOATS  # FORWARD
from gpubn._table.types.numerals import parse_number as spelled  # noqa: F401  # FORWARD
from gpubn._table.types.numerals import tidy as tidy  # FORWARD
