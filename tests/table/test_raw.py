"""A raw table's batches hold its rows, each once and in order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpubn._table.raw import RawTable
from gpubn._table.readers import read_raw

FRAME = pd.DataFrame({"n": np.arange(25), "x": np.arange(25) / 4, "k": np.arange(25) // 10})


def parquet(folder):
    FRAME.to_parquet(folder / "t.parquet", row_group_size=5)
    return folder / "t.parquet"


def partitions(folder):
    FRAME.to_parquet(folder, partition_cols=["k"])
    return folder


SOURCES = {
    "frame": lambda folder: FRAME,
    "array": lambda folder: FRAME.to_numpy(),
    "arrow": lambda folder: pa.table(FRAME),
    "polars": lambda folder: pl.from_pandas(FRAME),
    "columns": lambda folder: RawTable(list(FRAME), len(FRAME), read_raw(FRAME).load),
    "parquet": parquet,
    "partitions": partitions,
}


@pytest.mark.parametrize("source", SOURCES)
def test_batches_hold_the_chosen_columns_and_can_be_read_again(tmp_path, source):
    raw = read_raw(SOURCES[source](tmp_path))
    for _ in range(2):
        batches = list(raw.batches([2, 1], n_rows=10))
        assert [(x.first_row, x.n_rows) for x in batches] == [(0, 10), (10, 10), (20, 5)]
        for at, name in enumerate("kx"):
            found = [float(cell) for batch in batches for cell in batch.load(at).cells()]
            assert found == FRAME[name].tolist()


def test_a_batch_names_its_rows_as_the_whole_table_does():
    for data, name in ((FRAME.to_numpy(), "data row 12"), (FRAME[::-1], "row 13")):
        assert list(read_raw(data).batches(n_rows=10))[1].row_name(1) == name
