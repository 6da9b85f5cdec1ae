"""Arrow's types are read as the frame of the same values is."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpubn
from tests.table.columns import cells, codes


def test_pandas_extension_types_read_as_in_their_frame(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2020-01", None, "2019-12"], freq="M"),
            "band": pd.IntervalIndex.from_tuples([(0, 5), (5, 10), (0, 5)]),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    expected = {"month": ["2019-12", "2020-01"], "band": ["(0, 5]", "(5, 10]"]}
    for data in (frame, pa.table(frame), tmp_path / "t.parquet"):
        assert gpubn.Table(data).states == expected


@pytest.mark.parametrize(
    ("name", "details", "storage", "states"),
    [
        ("pandas.period", '{"freq": "Q-DEC"}', pa.array([200]), ["2020Q1"]),
        ("arrow.bool8", "", pa.array([0, 3], pa.int8()), [False, True]),
        ("arrow.uuid", "", pa.array([bytes(16)], pa.binary(16)), [str(uuid.UUID(int=0))]),
        ("other.code", "", pa.array(["a"]), ["a"]),
    ],
)
def test_extension_types_that_no_library_has_registered(name, details, storage, states):
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": details}
    table = pa.table([storage], schema=pa.schema([pa.field("v", storage.type, metadata=metadata)]))
    assert gpubn.Table(table).states == {"v": states}


DOSES = [Decimal("0.10"), Decimal("0.3"), None, Decimal("7")]
DECIMALS = {
    "objects": lambda: pd.DataFrame({"v": DOSES}),
    "categorical": lambda: pd.DataFrame({"v": pd.Categorical(DOSES)}),
    "pandas on Arrow": lambda: pa.table({"v": DOSES}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame({"v": DOSES}),
    "decimal128": lambda: pa.table({"v": pa.array(DOSES, pa.decimal128(38, 18))}),
    "decimal256": lambda: pa.table({"v": pa.array(DOSES, pa.decimal256(60, 30))}),
    "dictionary": lambda: pa.table({"v": pa.array(DOSES).dictionary_encode()}),
    "float32": lambda: pa.table({"v": pa.array([0.1, 0.3, None, 7], pa.float32())}),
    "float16": lambda: pa.table({"v": np.array([0.1, 0.3, np.nan, 7], np.float16)}),
}


@pytest.mark.parametrize("kind", DECIMALS)
def test_decimals_are_the_numbers_that_they_spell(kind):
    assert cells(gpubn.Table(DECIMALS[kind]())) == {"v": [0.1, 0.3, None, 7]}


def test_a_decimal_on_a_cut_point_lies_in_the_bin_below(tmp_path):
    pq.write_table(pa.table({"v": [Decimal(x) / 10 for x in range(30)]}), path := tmp_path / "t")
    assert codes(gpubn.Table(path, bins={"v": [0.3, 0.7]})) == [0] * 4 + [1] * 4 + [2] * 22


def test_whole_decimals_past_the_floats_stay_apart():
    keys = [2**60, 2**60 + 1]
    assert gpubn.Table(pa.table({"v": list(map(Decimal, keys))})).states == {"v": keys}


def test_a_frame_that_only_speaks_arrows_protocol():
    class Foreign:
        __arrow_c_stream__ = staticmethod(pa.table({"v": ["x", "y"]}).__arrow_c_stream__)

    assert gpubn.Table(Foreign()).states == {"v": ["x", "y"]}
    with pytest.raises(gpubn.GpubnError, match="from a Series"):
        gpubn.Table(pd.Series([1, 2]))
    with pytest.raises(gpubn.GpubnError, match="from a ChunkedArray"):
        gpubn.Table(pa.chunked_array([[1, 2]]))
