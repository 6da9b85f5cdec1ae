"""Whatever a column holds and wherever it comes from, `impute` changes only its missing cells."""

import csv
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpubn

pytestmark = pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")

N = 60
START = datetime(2024, 1, 1)
TYPED = {
    "key": (pa.int64(), lambda i: 2**60 + 7 * i),
    "unsigned": (pa.uint64(), lambda i: 2**64 - 1 - i % 3),
    "small": (pa.int16(), lambda i: i * 7 % 45),
    "single": (pa.float32(), lambda i: i / 7),
    "dose": (pa.decimal128(10, 2), lambda i: Decimal(i * 37 % 50) / 4),
    "fine": (pa.decimal128(38, 25), lambda i: Decimal(f"{i}.{'1234567' * 3}{i:02}")),
    "zip": (pa.string(), lambda i: f"{i % 4:05}"),
    "numeral": (pa.string(), lambda i: f"{i * 1.5:.2f}"),
    "day": (pa.date32(), lambda i: date(2024, 1, 1) + timedelta(i)),
    "stamp": (pa.timestamp("ns", "Asia/Tokyo"), lambda i: 1_700_000_000_123_456_789 + i * 10**13),
    "clock": (pa.time64("us"), lambda i: time(i % 24, i)),
    "flag": (pa.bool_(), lambda i: i % 3 == 0),
}
WRITTEN = {
    "key": lambda i: str(2**60 + 7 * i),
    "huge": lambda i: str(10**24 + i),
    "zip": lambda i: f"{i % 4:05}",
    "price": lambda i: f"{i * 1.5:.2f}",
    "fine": lambda i: f"{i}.{'1234567' * 3}{i:02}",
    "science": lambda i: f"{i + 1}.5E-3",
    "signed": lambda i: f"{i - 30:+}",
    "loss": lambda i: f"-{i}.5%",
    "day": lambda i: f"{i % 28 + 1:02}/{i // 28 + 1:02}/2024",
    "flag": lambda i: ["TRUE", "FALSE"][i % 2],
    "note": lambda i: ['a, "b"', " padded ", "two\nlines"][i % 3],
}


def holed(makers):
    """Each column lacks a row of its own."""
    return {
        name: [None if i == at + 3 else make(i) for i in range(N)]
        for at, (name, make) in enumerate(makers.items())
    }


ARROW = pa.table(
    holed({name: make for name, (_, make) in TYPED.items()}),
    pa.schema({name: kind for name, (kind, _) in TYPED.items()}),
)
TEXTS = holed(WRITTEN)


def leaving_out(names, dropped):
    return {"drop": [name for name in names if name != "flag"]} if dropped else {}


def assert_same_where_observed(after, before, *, filled):
    assert after.column_names == before.column_names
    for name in before.column_names:
        seen, own = before[name].is_valid(), after[name]
        if pa.types.is_large_string(own.type):
            own = own.cast(pa.string())
        assert own.filter(seen).equals(before[name].filter(seen)), name
        assert name not in filled or not own.null_count, name


def write_csv(columns, path="rows.csv", **dialect):
    with Path(path).open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def read_csv(path):
    with Path(path).open(newline="") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}


@pytest.mark.parametrize("dropped", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        pl.from_arrow,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: table.to_pandas(integer_object_nulls=True),
    ],
    ids=["arrow", "polars", "pandas on arrow", "pandas objects"],
)
def test_typed_tables(convert, dropped):
    data = convert(ARROW)
    filled = gpubn.impute(data, **leaving_out(TYPED, dropped))
    after = pa.Table.from_pandas(filled, ARROW.schema)
    assert_same_where_observed(after, ARROW, filled=["flag"] if dropped else set(TYPED) - {"key"})
    if isinstance(data, pd.DataFrame):
        pd.testing.assert_series_equal(filled.dtypes, data.dtypes)


def test_an_array_of_long_integers():
    cells = np.column_stack([2**60 + np.arange(N) % 3, np.arange(N) % 3])
    cells[5, 1] = 99
    filled = gpubn.impute(cells, na_values=[99]).to_numpy()
    assert filled.tolist() == np.where(cells == 99, 2, cells).tolist()


@pytest.mark.parametrize("dropped", [False, True])
def test_a_text_file_loses_no_digit_and_no_code(tmp_path, dropped):
    path = write_csv(TEXTS, tmp_path / "rows.csv")
    filled = gpubn.impute(path, **leaving_out(TEXTS, dropped))
    for name, texts in TEXTS.items():
        is_number = name in ("price", "science", "signed") and not dropped
        pairs = [(cell, x) for cell, x in zip(filled[name].tolist(), texts, strict=True) if x]
        assert all(cell == float(x) if is_number else str(cell) == x for cell, x in pairs), name


def test_codes_that_spell_one_number_stay_apart(tmp_path):
    path = write_csv({"code": ["1", "1.0"] * 3, "a": [*"xyxyx", ""]}, tmp_path / "rows.csv")
    assert gpubn.impute(path, drop="code")["code"].tolist() == ["1", "1.0"] * 3


@pytest.mark.slow
def test_a_long_text_file(tmp_path):
    numbers = np.random.default_rng(0).normal(size=120_000).tolist()
    columns = {"x": numbers, "fine": [f"{x:.3f}{'1' * 20}" for x in numbers], "n": range(120_000)}
    columns["x"][7] = None
    path = write_csv(columns, tmp_path / "rows.csv")
    filled = gpubn.impute(path, gpubn.fit([], path, continuous=list(columns)))
    assert filled["x"][8:].tolist() == numbers[8:]
    assert (filled["fine"].tolist(), filled["n"].dtype) == (columns["fine"], np.int64)


@pytest.mark.parametrize("flags", ["", "--columns flag,zip", "--network n.json", "--draws 1"])
def test_the_command_keeps_each_spelling(call, flags):
    call(f"learn {write_csv(TEXTS)} --method tree -o n.json")
    call(f"impute rows.csv {flags} -o filled.csv")
    found = read_csv("filled.csv")
    for name, texts in TEXTS.items():
        assert [x or cell for x, cell in zip(texts, found[name], strict=True)] == found[name], name
    assert all(found["zip"])
    assert "columns" in flags or Decimal(found["price"][6]).as_tuple().exponent >= -2


def test_decimal_commas_stay_and_every_output_gets_the_same_answers(call):
    columns = holed({"x": lambda i: f"{i / 4 - 7:.2f}".replace(".", ","), "y": lambda i: i * 3})
    call(f"impute {write_csv(columns, delimiter=';')} --draws 1 -o a.csv -o a.parquet")
    found = read_csv("a.csv")["x"]
    assert found[4:] == columns["x"][4:]
    assert [float(x.replace(",", ".")) for x in found] == pq.read_table("a.parquet")[
        "x"
    ].to_pylist()


@pytest.mark.parametrize("flags", ["--drop lists", "--columns flag"])
def test_parquet_to_parquet(call, flags):
    table = ARROW.append_column("lists", pa.array([[2**60 + i, None] for i in range(N)]))
    pq.write_table(table, "rows.parquet")
    call(f"impute rows.parquet {flags} -o filled.parquet -o filled.xlsx")
    before = pq.read_table("rows.parquet")
    assert_same_where_observed(pq.read_table("filled.parquet"), before, filled=["flag"])
    names, first, *_ = openpyxl.load_workbook("filled.xlsx").active.values
    cells = dict(zip(names, first, strict=True))
    assert (cells["key"], cells["fine"]) == (str(2**60), str(before["fine"][0]))


def test_workbook_to_workbook(call):
    columns = holed(
        {
            "zip": lambda i: f"{i % 4:05}",
            "numeral": lambda i: str(i % 3),
            "stamp": lambda i: START + timedelta(hours=5 * i + 0.5),
            "x": lambda i: i / 8,
            "flag": lambda i: i % 2 == 0,
        }
    )
    book = openpyxl.Workbook()
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        book.active.append(row)
    book.save("rows.xlsx")
    call("impute rows.xlsx -o filled.xlsx")
    for name, *cells in zip(*openpyxl.load_workbook("filled.xlsx").active.values, strict=True):
        assert all(x in (None, cell) for x, cell in zip(columns[name], cells, strict=True)), name
        assert len({type(cell) for cell in cells} - {int}) == 1, name


def test_very_many_texts_keep_the_spaces_round_them(call):
    columns = {
        "name": [f" P{i} " for i in range(6000)],
        "x": [f" {i / 8}" if i % 1000 else " " * 20 for i in range(6000)],
        "flag": ["y", "n", ""] * 2000,
    }
    call(f"impute {write_csv(columns)} --bins 2 --backend numpy -o filled.csv")
    found = read_csv("filled.csv")
    assert found["name"] == columns["name"]
    assert found["x"][1:1000] == columns["x"][1:1000]
    assert all(map(str.strip, found["x"]))
    frame = gpubn.impute("rows.csv", columns=["flag"], backend="numpy")
    assert frame["name"].tolist() == columns["name"]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(100, 100 + N),
        pd.Index(np.arange(N) ** 2),
        pd.Index([f"P{i}" for i in range(N)], name="patient"),
        pd.MultiIndex.from_product(
            [list("ab"), pd.date_range("2024", periods=30)], names=["k", None]
        ),
    ],
)
def test_an_index_that_pandas_stored_in_parquet_comes_back(call, index):
    pd.DataFrame({"flag": ["y", "n", None] * 20}, index).to_parquet("rows.parquet")
    before = pd.read_parquet("rows.parquet")
    call("impute rows.parquet -o filled.parquet -o filled.csv")
    for after in (pd.read_parquet("filled.parquet"), gpubn.impute("rows.parquet")):
        pd.testing.assert_index_equal(after.index, before.index)
        assert after["flag"].notna().all()
    assert list(read_csv("filled.csv")) == [*filter(None, index.names), "flag"]
    call("impute rows.parquet --draws 2 -o draws.parquet")
    assert pd.read_parquet("draws.parquet").index.tolist() == before.index.tolist() * 2
