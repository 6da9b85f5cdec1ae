"""Forwards."""

from gpubn._table.raw import UNNAMED as UNNAMED  # FORWARD
from gpubn._table.raw import Indices as Picks  # noqa: F401  # FORWARD
from gpubn._table.raw import Origin as Origin  # FORWARD
from gpubn._table.raw import RawColumn as Column  # noqa: F401  # FORWARD
from gpubn._table.raw import RawTable as RawTable  # FORWARD
from gpubn._table.raw import Values as Values  # FORWARD
from gpubn._table.raw import from_numbers as from_numbers  # FORWARD
