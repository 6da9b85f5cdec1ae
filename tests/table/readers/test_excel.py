"""A workbook gives the table that its CSV file would."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnWarning
from tests.table.columns import codes

FRAME = pd.DataFrame({"town": ["Oslo", "Bern", "Oslo"], "kids": [0.0, 2.0, None]})
STATES = {"town": ["Bern", "Oslo"], "kids": [0, 2]}


def workbook(path, rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    book.save(path)
    return path


class TestPercentagesInAWorkbook:
    SHARES = np.arange(1, 41) * 0.015

    @pytest.fixture
    def book(self, tmp_path):
        """The table starts at B2, and the last column only has a percent sign after its numbers."""
        book = openpyxl.Workbook()
        sheet = book.active
        sheet.append([])
        sheet.append([None, "rate", "level", "y", "mark"])
        for row, share in enumerate(self.SHARES):
            sheet.append([None, share, 0.25 * (1 + row % 2), "lo" if row < 20 else "hi", row % 2])
            for cell, form in zip("BCE", ("0.0%", "0.00%", '0"%"'), strict=True):
                sheet[f"{cell}{row + 3}"].number_format = form
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    @pytest.fixture
    def csv(self, put):
        rows = (
            f"{share:.1%},{0.25 * (1 + row % 2):.2%},{'lo' if row < 20 else 'hi'},{row % 2}\n"
            for row, share in enumerate(self.SHARES)
        )
        return put("rate,level,y,mark\n" + "".join(rows))

    def test_they_agree_with_its_csv(self, book, csv):
        assert gpubn.read_table(book).to_frame().equals(gpubn.read_table(csv).to_frame())
        assert gpubn.read_table(book).states["level"] == ["25.00%", "50.00%"]

    def test_any_network_reads_them_in_its_own_units(self, book, csv, tmp_path):
        expected = ["lo"] * 20 + ["hi"] * 20
        numbers = pd.DataFrame({"rate": self.SHARES, "y": expected})
        for first, later in ((csv, book), (book, csv), (numbers, book)):
            assert gpubn.fit([("rate", "y")], first).predict(later, "y").tolist() == expected

    @pytest.mark.parametrize("cut", [0.3, 30])
    def test_cut_points_may_be_shares_or_percentages(self, book, cut):
        assert codes(gpubn.read_table(book, bins={"rate": [cut]}), "rate") == [0] * 20 + [1] * 20

    def test_they_may_be_weights_or_given_states(self, book):
        table = gpubn.read_table(book, weights="level")
        assert gpubn.counts(table, ["mark"]).tolist() == pytest.approx([40 / 3, 80 / 3])
        assert codes(gpubn.read_table(book, states={"level": [0.25, 0.5]}), "level") == [0, 1] * 20


def test_a_workbooks_rows_count_from_the_top_of_the_sheet(tmp_path):
    rows = pd.DataFrame([["a", "b"], ["x", 1], ["# old", 3], ["y", 2], ["z", 4]])
    rows.to_excel(tmp_path / "t.xlsx", header=False, index=False, startrow=2)
    table = gpubn.read_table(tmp_path / "t.xlsx", skip_rows=[6], comment="#")
    assert table.states == {"a": ["x", "y"], "b": [1, 2]}


@pytest.mark.parametrize("address", ["T1048576", "XFD1048576"])
def test_a_stray_cell_does_not_make_a_workbook_dense(tmp_path, address):
    rows = [["a", "day", "ok"], [1.5, datetime.date(2020, 1, 2), True], ["#DIV/0!", None, False]]
    clean = gpubn.read_table(workbook(tmp_path / "clean.xlsx", rows))
    with pytest.warns(GpubnWarning, match="cell in row 1,048,576"):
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


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!"])
def test_a_failed_formula_is_missing_in_a_workbook_and_in_its_csv(read, tmp_path, error):
    book = gpubn.read_table(workbook(tmp_path / "t.xlsx", [["a", "b"], [1, 2], [3, error]]))
    assert book.states == read(f"a,b\n1,2\n3,{error}\n").states
    assert book.states["b"] == [2]
