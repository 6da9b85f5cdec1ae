"""Text that is written stays text, and is read back as it was."""

import pandas as pd
import pytest

import gpubn
from gpubn._table.writing import write_frame
from tests.table.columns import cells


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "xlsx"])
def test_formulas_are_written_as_text_and_read_back(tmp_path, suffix):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-", "+a"], "n": [-1, 2, 3, 4]})
    write_frame(frame, path := tmp_path / f"out.{suffix}")
    assert cells(gpubn.read_table(path)) == frame.to_dict("list")
    if suffix == "csv":
        assert path.read_text().startswith("'=name,n\n'=1+1,-1\n'@x,")
    if suffix == "xlsx":
        import openpyxl

        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}
