"""Weka's files, dense and sparse."""

import pytest

import gpubn
from gpubn import GpubnError

ARFF = "@relation r\n@attribute a {x 'y z'}\n@attribute b numeric\n@data\n"


def test_arff_with_spaces_and_weights(read):
    table = read(ARFF + "x 1 {5}\n'y z' 2\n{0 'y z'}, {2}\nx,1,{0}\n")
    assert (gpubn.counts(table, "a").tolist(), table.states["b"]) == ([5, 3], [0, 1, 2])


@pytest.mark.parametrize("row", ["{99999999999 1}", "{" + "9" * 5000 + " 1}", "x,1,{-1}"], ids=len)
def test_an_impossible_arff_row_names_its_line(read, row):
    with pytest.raises(GpubnError, match=r"^Line 5 .{,300}$"):
        read(ARFF + row)
