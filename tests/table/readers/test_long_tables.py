"""The short cuts for long tables change no result, and every large format comes in batches."""

import gzip
import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpubn
from gpubn import GpubnError
from gpubn._table import building, load
from gpubn._table.readers import arrow, few_texts, read_raw
from tests.table.columns import cells
from tests.table.readers.test_delimited import in_blocks

pytestmark = pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")

N_ROWS = 9001
# Those of one length agree in their first or last seven bytes, or in the key that is made of them.
LABELS = ["", "é", "seven 1", "eight 12", "Eight 12", "a_long_b_label", "b_long_a_label", 'say "a"']


@pytest.fixture(autouse=True)
def as_if_long(monkeypatch):
    """Kernels and threads are used, however few the rows."""
    monkeypatch.setattr(few_texts, "_STEPS_A_CELL", 1e9)
    monkeypatch.setattr(building, "_LONG", 1)
    monkeypatch.setattr(arrow, "_PAYS_TO_SORT", 2000)


@pytest.fixture(scope="module")
def frame():
    """Most columns end in a value that no other row has."""
    random = np.random.default_rng(0)

    def ending(values, last, missing=0.0):
        column = pd.Series([*values[1:], last])
        return column.convert_dtypes().mask(np.r_[random.random(N_ROWS - 1) < missing, False])

    def drawn(choices):
        return random.choice(choices, N_ROWS).tolist()

    numbers = random.normal(size=(3, N_ROWS))
    return pd.DataFrame(
        {
            "x": ending(numbers[0], 0.5, missing=0.1),
            "label": ending(drawn(LABELS[1:]), "late", missing=0.1),
            "count": ending(drawn(range(-500, 500)), 9000, missing=0.1),
            "grade": ending(drawn([3, 5, 6]), -2, missing=0.1),
            "flag": ending([True] * N_ROWS, False, missing=0.1),
            "town": ending(drawn([f"town{at}" for at in range(128)]), "village"),
            "half": ending(drawn([1.0, 2.0]), 2.5, missing=0.1),
            "a": numbers[1],
            "code": ending(drawn([0, 1]), 2**40),
            "z": numbers[2],
        }
    )


def write_ipc(table, path, new=pa.ipc.new_file, n_rows=None, **options):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, n_rows)


def write_folder(table, path):
    path.mkdir()
    for at, rows in enumerate([slice(50), slice(50, 100), slice(100, None)]):
        pq.write_table(table[rows], path / f"{at}.parquet")


def csv_of(table):
    return table.to_pandas().to_csv(index=False).encode()


def zipped_parquet(table, path):
    pq.write_table(table, path)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


WRITERS = {
    "csv": lambda table, path: path.write_bytes(csv_of(table)),
    "zipped csv": lambda table, path: path.write_bytes(gzip.compress(csv_of(table), 1)),
    "one row group": pq.write_table,
    "short row groups": lambda table, path: pq.write_table(table, path, row_group_size=300),
    "full dictionary page": lambda table, path: pq.write_table(
        table, path, dictionary_pagesize_limit=1000, write_batch_size=100
    ),
    "deltas": lambda table, path: pq.write_table(
        table, path, use_dictionary=False, column_encoding={"label": "DELTA_BYTE_ARRAY"}
    ),
    "zipped parquet": zipped_parquet,
    "folder": write_folder,
    "one record batch": write_ipc,
    "packed record batches": lambda table, path: write_ipc(
        table, path, n_rows=333, compression="lz4"
    ),
    "stream": lambda table, path: write_ipc(table, path, pa.ipc.new_stream, 2500),
}


def listed(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize("way", WRITERS)
def test_a_file_gives_its_cells_whole_and_in_batches(tmp_path, monkeypatch, frame, way):
    monkeypatch.setenv("GPUBN_MEMORY", "1MB")
    WRITERS[way](pa.table(frame), path := tmp_path / "table")
    raw = read_raw(path)
    expected = frame.assign(flag=frame["flag"].astype("string")) if "csv" in way else frame
    monkeypatch.delenv("GPUBN_MEMORY")
    assert cells(gpubn.Table(raw)) == {name: listed(expected[name]) for name in frame}

    # Batches are loaded from the last to the first, and at the same time.
    monkeypatch.setenv("GPUBN_MEMORY", "1MB")  # Enough for one column's decoder.
    batches = list(raw.batches([1, 0], n_rows=1000))
    assert max(batch.n_rows for batch in batches) <= 1250
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda x: (x.load(0).cells(), x.floats(1)), batches[::-1]))
    labels, numbers = map(np.concatenate, zip(*found[::-1], strict=True))
    assert (listed(labels), listed(numbers)) == (listed(frame["label"]), listed(frame["x"]))


@pytest.mark.parametrize("write", [pq.write_table, write_ipc])
def test_a_binary_file_on_standard_input(tmp_path, monkeypatch, frame, write):
    monkeypatch.setenv("GPUBN_MEMORY", "1MB")
    write(pa.table(frame), path := tmp_path / "table")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    found = [batch.floats(0) for batch in read_raw("-").batches([9], 1000)]
    assert np.array_equal(np.concatenate(found), frame["z"])


@pytest.mark.parametrize(("memory", "megabytes"), [("1GB", 6), ("1MB", 0.1)])
def test_a_streamed_row_group_keeps_no_batch_that_is_done(tmp_path, monkeypatch, memory, megabytes):
    monkeypatch.setenv("GPUBN_MEMORY", memory)
    numbers = np.arange(1_000_000.0)
    table = pa.table({"x": numbers, "y": -numbers})
    pq.write_table(table, path := tmp_path / "t.parquet", use_dictionary=False)
    before, taken = pa.total_allocated_bytes(), []
    for batch in read_raw(path).batches(n_rows=10_000):
        if batch.first_row % 330_000 == 0:
            expected = numbers[batch.first_row :][:10_000]
            assert np.array_equal([batch.floats(0), -batch.floats(1)], [expected, expected])
            taken.append(pa.total_allocated_bytes() - before)
    del batch
    assert max(taken) < megabytes * 2**20
    assert pa.total_allocated_bytes() <= before


def test_a_sliced_table_has_its_own_nulls(frame):
    assert cells(gpubn.Table(pa.table(frame)[3:-5])) == {x: listed(frame[x][3:-5]) for x in frame}


def test_a_value_in_a_stored_dictionary_that_no_row_has_is_no_word(tmp_path):
    column = pa.DictionaryArray.from_arrays([0, 2] * 500, ["10", "none", "9"])
    pq.write_table(pa.table({"v": column}), path := tmp_path / "t.parquet", store_schema=False)
    assert load(path).variables == load(pd.DataFrame({"v": ["10", "9"] * 500})).variables


@pytest.mark.parametrize("n_chars", [500, 1 << 20])
@pytest.mark.parametrize("last", ['"a,b"', '"two\nlines"', ' "padded"', '"a"b', '5"'])
def test_a_last_row_that_is_not_plain(last, n_chars):
    labels = np.random.default_rng(0).choice(LABELS, (1100, 2))
    text = pd.DataFrame(labels).assign(k="k").to_csv(index=False, header=list("abk"))
    found = in_blocks(f"{text}\n\nx,{last},k\n", n_chars).to_frame().fillna("")
    spelled = '5"' if last == '5"' else last.replace('"', "").strip()
    assert found[["a", "b"]].to_numpy().tolist() == [*labels.tolist(), ["x", spelled]]


@pytest.mark.parametrize("rows", ["0\n1\n", "0,1,0,1\n", '"0,1"\n'])
def test_rows_that_only_add_up_to_the_header_are_ragged(rows):
    with pytest.raises(GpubnError, match="Ragged rows: line 2,002 "):
        in_blocks("a,b\n" + "0,1\n" * 2000 + rows, 1000)


@pytest.mark.parametrize(
    ("last", "number"),
    [
        (" 1e3 ", 1000),
        ("-0", 0),
        ("NA", None),
        ("<5", 5),
        ("lost", None),
        ("inf", None),
        (".5", 0.5),
    ],
)
def test_what_ends_a_column_of_numerals(read, frame, last, number):
    table = read("x,k\n" + "".join(f"{x},k\n" for x in [*frame["z"], last]))
    assert cells(table)["x"] == [*frame["z"], number]
    assert any("among its numbers" in note for note in table.notes) == (
        last in ("<5", "lost", "inf")
    )


def test_floats_that_start_as_a_measurement_and_are_binned_in_the_end(read, frame):
    words = frame["a"].where(frame.index < 6000, "never")
    table = read(frame[["z", "count", "x"]].assign(b=words).to_csv(index=False))
    assert sorted(table.continuous) == ["count", "x", "z"]
    assert all(cells(table)[name] == listed(frame[name]) for name in table.continuous)


def test_numerals_under_a_recorded_decimal_comma(put):
    def file(numerals, name):
        return put("x\tk\n" + "".join(f"{x}\t{at % 2}\n" for at, x in enumerate(numerals)), name)

    schema = load(file([f"{x},5" for x in range(100)], "first.tsv")).schema
    later = load(file([f"{x / 1000:.3f}" for x in range(1000, 6000)], "later.tsv"), like=schema)
    assert later.numbers[0].tolist() == list(range(1000, 6000))


def test_one_thread_means_one_while_reading_too(put, frame, monkeypatch):
    path = put(frame[["label", "grade"]].to_csv(index=False))
    monkeypatch.setattr(threading.Thread, "start", None)
    assert gpubn.counts(path, ["label"], threads=1).sum() == frame["label"].count()


@pytest.mark.slow
def test_no_reader_imports_pandas(tmp_path, frame):
    table = pa.table(frame.assign(kind=frame["label"].astype("category")))
    table = table.append_column("when", pa.array(np.arange(N_ROWS).astype("M8[s]")))
    for way, write in WRITERS.items():
        write(table, tmp_path / way)
    script = "import sys, gpubn._table as t; [t.load(x, quiet=True) for x in sys.argv[1:]]"
    command = [sys.executable, "-c", f"{script}; print('pandas' in sys.modules)"]
    assert subprocess.check_output([*command, *tmp_path.iterdir()], text=True) == "False\n"


def test_a_stream_is_known_whatever_its_schema(tmp_path):
    table = pa.table(dict.fromkeys(["v", "vx"], pa.array(["a", "b"]).dictionary_encode()))
    write_ipc(table, path := tmp_path / "t", pa.ipc.new_stream)
    assert cells(gpubn.Table(path)) == table.to_pydict()
