"""Forwards."""

from gpubn._table.types.dates import DAY as DAY  # FORWARD
from gpubn._table.types.dates import read_date as read_date  # FORWARD
from gpubn._table.types.dates import read_time as read_time  # FORWARD
from gpubn._table.types.dates import seconds_of as seconds_of  # FORWARD
