"""Each kind of file gives the table that its writer was given, or is named for what it is."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning
from gpubn._table.readers import excel

FRAME = pd.DataFrame({"town": ["Oslo", "Bern", "Oslo"], "kids": [0.0, 2.0, None]})
STATES = {"town": ["Bern", "Oslo"], "kids": [0, 2, "(missing)"]}
CSV = FRAME.to_csv(index=False).encode()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


WRITERS = {
    "csv": lambda path: path.write_bytes(CSV),
    "xlsx": lambda path: FRAME.to_excel(path, index=False),
    "parquet": FRAME.to_parquet,
    "feather": FRAME.to_feather,
    "old.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "dta": lambda path: FRAME.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(FRAME, str(path)),
    "zsav": lambda path: pyreadstat.write_sav(FRAME, str(path), compress=True),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, str(path)),
}
PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: zipped({"d/t": content, "__MACOSX/._t": b"\0", "README.txt": "Hello"}),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_kind_packed_in_each_way_under_any_name_or_piped(tmp_path, put, monkeypatch, suffix):
    WRITERS[suffix](path := tmp_path / f"t.{suffix}")
    for pack in PACKERS.values():
        assert gpubn.read_table(put(pack(path.read_bytes()), "download")).states == STATES
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert gpubn.read_table("-").states == STATES


@pytest.mark.parametrize("suffix", [*list(WRITERS)[1:], *list(PACKERS)[1:]])
def test_a_file_that_is_cut_short_is_refused(tmp_path, put, suffix):
    if suffix in WRITERS:
        WRITERS[suffix](path := tmp_path / f"t.{suffix}")
    content = path.read_bytes() if suffix in WRITERS else PACKERS[suffix](CSV)
    with pytest.raises(GpubnError, match="short"):
        gpubn.read_table(put(content[: len(content) // 2], f"short.{suffix}"))


def test_a_zip_of_several_tables_names_them(read):
    with pytest.raises(GpubnError, match=r"'a\.csv', 'b\.csv'"):
        read(zipped({"a.csv": CSV, "b.csv": CSV}))


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_are_states_in_the_order_of_their_codes(tmp_path, write):
    n = np.arange(60)
    frame = pd.DataFrame({"mood": n % 3 + 1, "scale": n % 4, "age": np.where(n, 2 * n, 999)})
    frame["day"] = [datetime.date(2020, 1, 1) + datetime.timedelta(int(x)) for x in n]
    labels = {
        "mood": {1: "sad", 2: "NA", 3: "glad", 9: "never used"},
        "scale": {0: "end", 3: "end"},
        "age": {999: "refused"},
    }
    write(frame, str(tmp_path / "t"), variable_value_labels=labels)
    table = gpubn.read_table(tmp_path / "t")
    assert table.states["mood"] == ["sad", "NA", "glad"]
    assert table.states["scale"] == ["end (0)", 1, 2, "end (3)"]
    assert (table.states["age"][3:], table.states["day"][0]) == ([">88", "refused"], "<=2020-01-15")
    assert table.to_frame().iloc[1, :2].tolist() == ["NA", 1]


def test_codes_that_spss_declares_missing_are_missing(tmp_path):
    frame = pd.DataFrame({"q": [1, 2, 9]})
    pyreadstat.write_sav(frame, str(tmp_path / "t.sav"), missing_ranges={"q": [9]})
    assert gpubn.read_table(tmp_path / "t.sav").states == {"q": [1, 2, "(missing)"]}


def test_a_parquet_folder_with_partitions_and_parts_that_differ(tmp_path):
    for folder, name, part in [
        ("year=2020", "part.10.parquet", {"x": [1.5], "late": ["a"]}),
        ("year=2020", "part.2.parquet", {"x": [1]}),
        ("year=2021", "00000", {"x": [2]}),
        ("_temporary", "part.0.parquet", {"x": [9]}),
    ]:
        (tmp_path / folder).mkdir(exist_ok=True)
        pq.write_table(pa.table(part), tmp_path / folder / name)
    (tmp_path / "_SUCCESS").touch()
    assert gpubn.read_table(tmp_path).to_frame().astype(object).to_dict("list") == {
        "x": [1, 1.5, 2],
        "year": [2020, 2020, 2021],
        "late": ["(missing)", "a", "(missing)"],
    }
    (tmp_path / "empty").mkdir()
    with pytest.raises(GpubnError, match="folder with no Parquet"):
        gpubn.read_table(tmp_path / "empty")


def test_pandas_extension_types_read_as_in_their_frame(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2020-01", None, "2019-12"], freq="M"),
            "band": pd.IntervalIndex.from_tuples([(0, 5), (5, 10), (0, 5)]),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    expected = {"month": ["2019-12", "2020-01", "(missing)"], "band": ["(0, 5]", "(5, 10]"]}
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


def tar_archive():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return content.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (a)")
    return connection.serialize()


FOREIGN = {
    "JSON": lambda: FRAME.to_json(orient="records", indent=1),
    "JSON file": lambda: FRAME.to_json(orient="records", lines=True),
    "web page": FRAME.to_html,
    "pickle": lambda: pickle.dumps(FRAME),
    "SQLite": database,
    "tar archive": tar_archive,
    "Zstandard": lambda: pa.compress(CSV, "zstd", asbytes=True),
    "R data": lambda: gzip.compress(b"X\n\0\0\0\3\0\4\2\1"),
    "binary file": np.arange(99).tobytes,
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_kind_that_is_not_read_is_named(read, kind):
    with pytest.raises(GpubnError, match=kind) as caught:
        read(FOREIGN[kind]())
    assert "encoding" not in str(caught.value)


def workbook(path, rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    book.save(path)
    return path


@pytest.mark.parametrize("address", ["T1048576", "XFD1048576"])
def test_a_stray_cell_does_not_make_a_workbook_dense(tmp_path, monkeypatch, address):
    rows = [["a", "day", "ok"], [1.5, datetime.date(2020, 1, 2), True], ["#DIV/0!", None, False]]
    clean = gpubn.read_table(workbook(tmp_path / "clean.xlsx", rows))
    monkeypatch.delattr(excel, "_dense_sheet")
    with pytest.warns(GpubnWarning, match="'x' in row 1,048,576"):
        table = gpubn.read_table(workbook(tmp_path / "stray.xlsx", rows, **{address: "x"}))
    assert table.to_frame().equals(clean.to_frame())


def test_number_cells_keep_their_values_beside_decimal_commas(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["a", "b", "c"], ["1,5", "1.200", 1.125], ["2,5", 2, 3]])
    expected = {"a": [1.5, 2.5], "b": [2, 1200], "c": [1.125, 3]}
    assert gpubn.read_table(path).states == gpubn.read_table(path, decimal=",").states == expected


def test_a_hidden_sheet_is_read_only_if_it_is_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="data", index=False)
        pd.DataFrame({"x": [0, 1] * 9}).to_excel(book, sheet_name="lists", index=False)
        book.sheets["lists"].sheet_state = "veryHidden"
    assert gpubn.read_table(path).states == STATES
    assert gpubn.read_table(path, sheet="lists").columns == ["x"]


ARFF = "@relation r\n@attribute a {x 'y z'}\n@attribute b numeric\n@data\n"


def test_arff_with_spaces_and_weights(read):
    table = read(ARFF + "x 1 {5}\n'y z' 2\n{0 'y z'}, {2}\nx,1,{0}\n")
    assert (gpubn.counts(table, "a").tolist(), table.states["b"]) == ([5, 3], [0, 1, 2])


@pytest.mark.parametrize("row", ["{99999999999 1}", "{" + "9" * 5000 + " 1}", "x,1,{-1}"], ids=len)
def test_an_impossible_arff_row_names_its_line(read, row):
    with pytest.raises(GpubnError, match=r"^Line 5 .{,300}$"):
        read(ARFF + row)


def test_quotes_that_swallow_rows_are_pointed_out_but_a_paragraph_is_not(read):
    with pytest.warns(GpubnWarning, match="quote in line 3 .* 3 lines"):
        read('g,v\nb,y\na,"x\nb,y\nb,z"\na,y\n')
    assert read('g,v\nb,y\na,"Dear Al,\nyes, thanks"\n').notes == []


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!"])
def test_a_failed_formula_is_missing_in_a_workbook_and_in_its_csv(read, tmp_path, error):
    book = gpubn.read_table(workbook(tmp_path / "t.xlsx", [["a", "b"], [1, 2], [3, error]]))
    assert book.states == read(f"a,b\n1,2\n3,{error}\n").states
    assert book.states["b"] == [2, "(missing)"]


def test_reading_leaves_no_file_open(read, recwarn):
    read("a,b\n1,2\n3,4\n")
    assert [each.category for each in recwarn] == []
