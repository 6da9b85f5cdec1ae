"""The scripts for the GPU, at tiny sizes."""

import sys
from pathlib import Path

import pytest

import gpubn
from gpubn._backends import backend_status
from tests.cuda.standin import emulated


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")


def check_gpu(monkeypatch, report):
    from check_gpu import main

    monkeypatch.setattr(sys, "argv", ["check_gpu.py", "--quick", "-o", str(report)])
    with pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code


@pytest.mark.slow
def test_the_check_reports_every_route_and_case(emulator, monkeypatch, tmp_path):
    with emulated(emulator("plain"), self_test=True):
        assert check_gpu(monkeypatch, tmp_path / "report.md") == 0
    report = (tmp_path / "report.md").read_text()
    assert "On a mixed table" in report
    assert "the graphs are those of NumPy" in report
    assert "probabilities are those of the CPU" in report
    assert (report.count("| agrees |"), report.count("| yes |")) == (6, 8)


@pytest.mark.slow
def test_the_check_fails_on_a_device_that_miscounts(miscounting, monkeypatch, tmp_path):
    with emulated(miscounting, self_test=True):
        assert "additions (plain product)" in check_gpu(monkeypatch, tmp_path / "report.md")
    assert "| Histograms | 3 | agrees |" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("rows", "method", "max_parents"),
    [
        ("asia", "order", 2),
        ("clinic", "tree", None),
        pytest.param("asia", "anneal", None, marks=pytest.mark.slow),
    ],
)
def test_the_ledger_counts_what_a_run_with_kernels_does(
    emulator, request, rows, method, max_parents
):
    from benchmarks.ledger import accounts

    def work(table, **options):
        options |= {"score": "bic", "max_parents": max_parents}
        return [*gpubn.learn(table, method, **options).graph.edges]

    table = gpubn.Table(request.getfixturevalue(rows)[:500])
    with emulated(emulator("plain")) as cupy:
        assert backend_status("cuda").usable
        cupy.traffic.clear()
        cupy.launched.clear()
        assert work(table, backend="cuda") == work(table, backend="numpy")
    record = accounts(table, work)
    assert record["same_answer"]
    assert record["launches"] == len(cupy.launched)
    assert all(record[name] == cupy.traffic[name] for name in ("syncs", "bytes_up", "bytes_down"))
