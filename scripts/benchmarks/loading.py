"""`gpubn learn FILE` against a process that only reads the file with Arrow."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from .linear import linear_rows
from .synthetic import DEGREE

_N_COLUMNS = 50
_READERS = {
    ".parquet": "import sys, pyarrow.parquet; pyarrow.parquet.read_table(sys.argv[1])",
    ".csv": "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])",
}


def loading(setup):
    for stored, suffix, table in _tables(setup):
        with tempfile.TemporaryDirectory() as folder:
            write(table, path := Path(folder, "large").with_suffix(suffix))
            learn = partial(_seconds, "-m", "gpubn", "learn", path)
            learn()  # This run compiles.
            ours, arrow = setup.in_turns(learn, partial(_seconds, "-c", _READERS[suffix], path))
        yield {
            "cells": stored,
            "file": suffix[1:],
            "rows": table.num_rows,
            "columns": table.num_columns,
            "seconds": ours,
            "Arrow's seconds": arrow,
            "ratio": ours / arrow,
        }


def _tables(setup):
    n_rows = 1000 if setup.quick else 1_000_000
    categories = states(setup.network(_N_COLUMNS), 4 * n_rows)
    names = categories.column_names
    text = categories.cast(pa.schema(dict.fromkeys(names, pa.string())))
    yield "text", ".csv", text
    if not setup.quick:
        yield "text", ".parquet", text
        yield "categories", ".parquet", categories
        codes = [column.combine_chunks().indices.cast(pa.int64()) for column in categories.columns]
        yield "integers", ".parquet", pa.table(codes, names)
    yield "numbers", ".parquet", numbers(5 if setup.quick else _N_COLUMNS, n_rows)


def states(network, n_rows):
    """The columns are shuffled, since a network lists parents first."""
    table = pa.table(network.sample(n_rows, seed=0)).replace_schema_metadata()
    return table.select(np.random.default_rng(0).permutation(table.num_columns).tolist())


def numbers(n, n_rows):
    rows = linear_rows(n, DEGREE, n_rows)[1]
    return pa.table({f"x{at}": column for at, column in enumerate(rows.T)})


def write(table, path):
    if path.suffix == ".csv":
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    else:
        parquet.write_table(table, path)


def _seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start
