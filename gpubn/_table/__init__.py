"""Reading tables and preparing them for counting."""

from gpubn._table.table import Data, Table, as_frame, as_table, encode, read_table

__all__ = ["Data", "Table", "as_frame", "as_table", "encode", "read_table"]
