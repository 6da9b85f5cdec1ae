"""Long text that is no network or graph is refused in linear time.

Quadratic work on any of these would take minutes.
"""

import pytest

import gpubn
from gpubn._formats import read_graph

LENGTH = 400_000


@pytest.mark.parametrize("piece", ["dag ", "graph }", "[|", '"[', "<-"])
def test_as_a_graph(piece):
    with pytest.raises(gpubn.GpubnError):
        gpubn.cpdag(piece * (LENGTH // len(piece)))


@pytest.mark.parametrize(
    ("suffix", "start", "piece"),
    [
        ("bif", "variable ", "/* "),
        ("bif", "probability ( a ) { (", ") 1"),
        ("bif", "variable a { type discrete [ 2 ] {", "} x"),
        ("net", "node a { states = (", '"\\'),
        ("net", "node ", "% \n"),
        ("dot", "[a|", "b:"),
        ("xml", "<BIF>aGrUM\n<NAME>", "<"),
    ],
)
def test_as_a_file(tmp_path, suffix, start, piece):
    (path := tmp_path / f"n.{suffix}").write_text(start + piece * (LENGTH // len(piece)) + "]")
    with pytest.raises(gpubn.GpubnError):
        read_graph(path)
