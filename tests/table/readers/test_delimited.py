"""CSV and its relatives: cells, separators and quotes, wherever a block ends."""

import csv
import gzip
import io
import random
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubn
from gpubn import GpubnError, GpubnWarning
from gpubn._table.file_options import Reading, Request
from gpubn._table.readers.delimited import read_delimited
from gpubn._table.readers.text import Text
from tests.table.columns import cells

CLEAN = "town,dose,kids\nZürich,1.5,12\nNew York,2,0\nZürich,1.5,\nOslo,0.25,12\nOslo,2,3\n"
LINES = CLEAN.splitlines()
# No timestamp: the bytes name a test, and parallel workers must agree on the names.
ZIPPED = gzip.compress(CLEAN.encode(), mtime=0)
ARFF = """% A comment
@RELATION r
@attribute town {'New York', Oslo, Zürich}
@ATTRIBUTE dose numeric
@attribute 'kids' integer
@data
Zürich, 1.5, 12
'New York',2,0
Zürich,1.5,?
Oslo,0.25,12
{0 Oslo, 1 2, 2 3}
"""
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Survey 2026\n\n" + CLEAN,
    "padded title": "Survey 2026,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "pandas index": "\n".join(f"{at - 1 if at else ''},{line}" for at, line in enumerate(LINES)),
    "12.0": CLEAN.replace("12", "12.0", 1),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, high byte first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "sep=,": "sep=,\n" + CLEAN,
    "sep=; from Excel": ("\ufeffsep=;;;\n" + CLEAN.replace(",", ";")).replace("\n", "\r\n"),
    "quoted SEP": '"SEP=|"\n' + CLEAN.replace(",", "|"),
    "sep=tab in utf-16": ("sep=\t\n" + CLEAN.replace(",", "\t")).encode("utf-16"),
    "a rare sep, and a title": "sep=^\nSurvey^^\n^^\n" + CLEAN.replace(",", "^"),
    "gzip": ZIPPED,
    "arff": ARFF,
}


def test_quotes_that_swallow_rows_are_pointed_out_but_a_paragraph_is_not(read):
    with pytest.warns(GpubnWarning, match="quote in line 3 .* 3 lines"):
        read('g,v\nb,y\na,"x\nb,y\nb,z"\na,y\n')
    assert read('g,v\nb,y\na,"Dear Al,\nyes, thanks"\n').notes == []


def test_reading_leaves_no_file_open(read, recwarn):
    read("a,b\n1,2\n3,4\n")
    assert [each.category for each in recwarn] == []


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_table(read, way):
    table = read(SAVED[way])
    assert cells(table) == {
        "town": ["Zürich", "New York", "Zürich", "Oslo", "Oslo"],
        "dose": [1.5, 2, 1.5, 0.25, 2],
        "kids": [12, 0, None, 12, 3],
    }
    assert table.states == read(CLEAN).states


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "header but no rows"),
        ("a,b\n1,2\n1,2,3\n1,2\n", "line 3 .* has 3 cells"),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'"),
        ('a,b\n1,"2\n3,4\n', "quote in line 2"),
        (CLEAN.encode("cp1252"), "not utf-8 text: .*rich.*encoding='cp1252'"),
        (ZIPPED[:-20], "cut short"),
        ("a;b|c\n1;2|3\n4;5|6\n", "either ';' or '|'"),
    ],
)
def test_a_broken_file_is_explained(read, content, message):
    with pytest.raises(GpubnError, match=message):
        read(content)


def test_a_named_encoding_no_header_and_a_missing_file(read, tmp_path):
    assert cells(read(CLEAN.encode("cp1252"), encoding="cp1252")) == cells(read(CLEAN))
    assert read("x, ?\ny, None\n", header=False).states == {0: ["x", "y"], 1: ["None"]}
    with pytest.raises(GpubnError, match="No such file"):
        gpubn.read_table(tmp_path / "absent.csv")


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.sampled_from(',;"\n\t\0 é')), max_size=5))
def test_a_mutated_file_gives_a_table_or_a_clear_error(tmp_path_factory, edits):
    text, path = CLEAN, tmp_path_factory.getbasetemp() / "mutated.csv"
    for at, character in edits:
        text = text[:at] + character + text[at + 1 :]
    path.write_text(text)
    try:
        outcome = gpubn.read_table(path).n_rows
    except GpubnError as error:
        outcome = "mutated.csv" in str(error) or "olumn" in str(error)
    assert outcome > 0


def test_a_separator_line_settles_what_the_rows_leave_open(read):
    assert read("sep=|\na;b|c\n1;2|3\n4;5|6\n").columns == ["a;b", "c"]
    assert read("sep=;\nx;1\ny;2\n", header=False).states == {0: ["x", "y"], 1: [1, 2]}
    with pytest.raises(GpubnError, match="line 4 "):
        read("sep=,\na,b\n1,2\n3\n4,5\n")


TRICKY = ["x", "y", '"x"', ' "x{sep}y"', '"p\nq"', '"a""b\n"""', " x ", '5"']


def in_blocks(content, n_chars, sep=None):
    request = Request("t.csv", Reading(sep), lambda name: True)
    with closing(Text(io.BytesIO(content.encode()), "t.csv", request.reading, "utf-8")) as text:
        return read_delimited(text, request, n_chars)


@pytest.mark.parametrize("n_chars", [1, 1 << 20])
@pytest.mark.parametrize("sep", ",;\t")
def test_cells_are_those_that_the_csv_module_finds(sep, n_chars):
    choose = random.Random(0).choice
    # The first thousand lines are looked at together, and so make one block.
    rows = [sep.join(choose(TRICKY).format(sep=sep) for _ in "abc") for _ in range(650)]
    text = "".join(row + choose(["", "", sep, f"{sep} {sep}", "\n "]) + "\n" for row in rows)
    expected = csv.reader(io.StringIO("\n".join(rows)), delimiter=sep, skipinitialspace=True)
    found = in_blocks(sep.join("abc") + "\n" + text, n_chars, sep).to_frame().map(str.strip)
    assert found.to_numpy().tolist() == [[cell.strip() for cell in row] for row in expected]


@pytest.mark.parametrize("n_chars", [1, 1 << 20])
def test_runs_of_spaces_separate_but_not_inside_quotes(n_chars):
    raw = in_blocks("  a   b\n" + ' "x  y"\t1 \nz  2\n' * 60, n_chars)
    assert gpubn.Table(raw).states == {"a": ["x  y", "z"], "b": [1, 2]}


@pytest.mark.parametrize("n_chars", [1, 1 << 20])
@pytest.mark.parametrize(
    ("row", "message"), [("1", "line 304 .* 1 cell.*'1'"), ('1,"2', "quote in line 304")]
)
def test_a_fault_far_down_names_its_line(n_chars, row, message):
    with pytest.raises(GpubnError, match=message):
        in_blocks("a,b\n" + "0,1\n" * 300 + '0,"two\nlines"\n' + row + "\n0,1\n", n_chars)


def test_a_long_file_matches_its_frame_whole_and_in_batches():
    generator, n = np.random.default_rng(0), 20_000
    frame = pd.DataFrame({"x": generator.normal(size=n), "t": generator.choice(["a,b", "c"], n)})
    frame = frame.assign(id=[f"p{row}" for row in range(n)], late=np.arange(n) // 3 * 2)
    frame.loc[15_000, ["x", "t"]] = np.nan, "two\nlines"
    raw = in_blocks(frame.to_csv(index=False), 1 << 17)
    assert gpubn.Table(raw).columns == ["x", "t", "late"]
    assert gpubn.Table(raw).to_frame().equals(gpubn.Table(frame).to_frame())
    batches = [batch.to_frame() for batch in raw.batches(n_rows=3000)]
    assert len(batches) > 3
    assert pd.concat(batches, ignore_index=True).equals(raw.to_frame())


def test_a_header_repeated_in_a_later_block():
    rows = "".join(f"{at / 7},{at % 2}\n" for at in range(6000))
    table = gpubn.Table(in_blocks(("x,y\n" + rows) * 2, 1 << 16))
    assert (table.n_rows, table.states["y"], table.continuous) == (12_000, [0, 1], ["x"])
