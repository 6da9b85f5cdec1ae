"""Each kind of file gives the table that its writer was given, or is named for what it is."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

import gpubn
from gpubn import GpubnError
from tests.table.columns import cells

FRAME = pd.DataFrame({"town": ["Oslo", "Bern", "Oslo"], "kids": [0.0, 2.0, None]})
STATES = {"town": ["Bern", "Oslo"], "kids": [0, 2]}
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
CLEAN = "town,dose,kids\nZürich,1.5,12\nNew York,2,0\nZürich,1.5,\nOslo,0.25,12\nOslo,2,3\n"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS"),
        ("<rows>\n<row><a>1</a></row>\n</rows>\n", "XML"),
        ("% Hugin\nnet\n{\n}\nnode a\n", "network"),
        ("{\\rtf1\\ansi a}\nb\n", "document"),
    ],
)
def test_text_that_is_no_table_is_named(read, content, kind):
    with pytest.raises(gpubn.GpubnError, match=kind):
        read(content)


def test_an_arrow_stream_is_read(read):
    table, sink = pa.table({"a": ["x", "y"]}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    assert read(sink.getvalue()).states == {"a": ["x", "y"]}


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


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_kind_that_is_not_read_is_named(read, kind):
    with pytest.raises(GpubnError, match=kind) as caught:
        read(FOREIGN[kind]())
    assert "encoding" not in str(caught.value)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_workbooks_and_parquet(read, tmp_path, suffix):
    expected, path = cells(read(CLEAN)), tmp_path / f"table.{suffix}"
    frame = pd.read_csv(tmp_path / "table.csv")
    frame.to_excel(path, startrow=2) if suffix == "xlsx" else frame.to_parquet(path)
    assert cells(gpubn.read_table(path)) == expected
