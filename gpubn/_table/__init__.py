"""Reading tables and preparing them for counting."""

from gpubn._table.table import Data, Table, as_frame, encode, read_table

__all__ = ["Data", "Table", "as_frame", "encode", "read_table"]
