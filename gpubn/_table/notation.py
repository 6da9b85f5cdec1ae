"""Forwards."""

from gpubn._table.types.notation import ALWAYS_NA as ALWAYS_GAPS  # noqa: F401  # FORWARD
from gpubn._table.types.notation import Notation as Notation  # FORWARD
from gpubn._table.types.notation import plain as plain  # FORWARD
