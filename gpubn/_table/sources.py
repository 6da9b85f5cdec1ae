"""Forwards."""

from typing import Any

from gpubn._table.raw import RawTable
from gpubn._table.readers import TableFile as TableFile  # FORWARD
from gpubn._table.readers import read_raw
from gpubn._table.readers import with_reading as with_reading  # FORWARD


def open_data(data: Any, wanted: Any = lambda name: True, inherited: bool = False) -> RawTable:
    return read_raw(data, None, wanted, inherited=inherited)  # FORWARD


open_file = open_data  # FORWARD
