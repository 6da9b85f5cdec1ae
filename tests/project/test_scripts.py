import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"

pytestmark = pytest.mark.slow


def quick(script, *arguments):
    command = [sys.executable, SCRIPTS / script, "--quick", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_benchmark_runs_every_part(tmp_path):
    plot = tmp_path / "calibration.png"
    shown = quick("benchmark.py", "--json", tmp_path / "records.json", "--plot", plot)
    records = json.loads((tmp_path / "records.json").read_text())
    assert {"speed", "kernels", "models", "release"} <= set(records)
    scores = {record["search"]: record["score - true"] for record in records["speed"]}
    assert scores["auto"] >= max(scores.values()) - 1e-6
    assert "# memory" in shown
    simulated = {record["kind"]: record for record in records["coverage"]}
    assert simulated["all"]["refused"] == 0
    assert simulated["all"]["rmse"] < 0.5
    assert max(record["largest arc error"] for record in records["posterior_exact"]) < 0.05
    assert all(record["main mode"] == record["seeds"] for record in records["posterior_modes"])
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_pacekajus(tmp_path):
    assert "correlation" in quick("reproduce_pacekajus.py", "--csv", tmp_path / "runs.csv")
    means = pd.read_csv(tmp_path / "runs.csv").groupby(["search", "order"])["score"].mean()
    assert means["K2", "random"] < means["K2", "true"] <= means["other", "default"]
    assert (means["ordering"] >= means["K2"] - 1e-6).all()


def test_soltani(tmp_path):
    lines = quick("reproduce_soltani.py", "-o", tmp_path / "plot.png").splitlines()
    assert any("setting neither |" in line and "optimum 0 |" in line for line in lines)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
