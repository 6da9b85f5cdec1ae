"""What `auto` takes, in a process that has loaded nothing yet."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._backends import Work, choose_backend, costs
from gpubn._cli import run
from gpubn._cli.app import app
from gpubn._learning.plan import make_plan
from gpubn._scoring.packed import work_on
from gpubn._table import load


def in_new_process(folder, *arguments):
    """What the command printed, and every package that it tried to import."""
    (folder / "cupy.py").write_text("raise ImportError('There is no driver.')")
    command = [sys.executable, "-X", "importtime", "-m", "gpubn", *arguments, "--json"]
    path = os.pathsep.join([str(folder), *sys.path])
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}
    )
    return json.loads(done.stdout), set(re.findall(r"\| +(\w+)\n", done.stderr))


def test_a_small_table_imports_neither_cupy_nor_numba(tmp_path, asia):
    asia.to_csv(tmp_path / "rows.csv", index=False)
    learned, imported = in_new_process(tmp_path, "learn", tmp_path / "rows.csv")
    assert learned["backend"] != "cuda"
    assert imported & {"numpy", "cupy", "numba"} == {"numpy"}


def test_a_search_of_seconds_compiles_though_nothing_is_cached(tmp_path, monkeypatch):
    """Otherwise nothing ever would be, and every later run would be as slow."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
import json
from gpubn._backends.costs import Work, expected_seconds
from gpubn._jit import cache
cache.BUILT /= "nothing"
print(json.dumps(expected_seconds(Work(37, 10_000, 30 * 37 * 37, threads=1))))
"""
    seconds = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert 2 < seconds["numpy"] < 4
    assert seconds["cpu"] < seconds["numpy"]


@pytest.mark.parametrize(
    ("n_states", "n_numbers", "n_rows", "quickest"),
    [(0, 2000, 500, "numpy"), (8, 8, 100_000, "cpu"), (0, 200, 200_000, "cuda")],
)
def test_regressions_are_priced_by_their_covariance(
    monkeypatch, n_states, n_numbers, n_rows, quickest
):
    monkeypatch.setattr(costs, "_is_unloaded", lambda _: True)
    monkeypatch.setattr(costs, "is_cached", lambda _: True)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, n_states + n_numbers)))
    rows[[*range(n_states)]] = rows[[*range(n_states)]] > 0
    dataset = load(rows, {"continuous": "auto"})
    work = work_on(dataset, make_plan(dataset).n_tables(n_rows), 2)._replace(n_rows=n_rows)
    seconds = costs.expected_seconds(work)
    assert min(seconds, key=seconds.get) == quickest


def test_the_choice_does_not_depend_on_earlier_work(monkeypatch):
    monkeypatch.setattr(costs, "_is_unloaded", lambda _: True)
    assert {choose_backend("auto", Work(8, 1000, 2000, 1)) for _ in range(100)} == {"numpy"}


@pytest.mark.slow
def test_info_names_the_back_end_that_learn_takes_where_rows_repeat(tmp_path):
    gpubn.example().sample(400_000).to_parquet(path := tmp_path / "rows.parquet")
    told, imported = in_new_process(tmp_path, "info", path)
    assert "cupy" in imported
    assert "distinct" in told["reason"]
    assert told["backend"] == in_new_process(tmp_path, "learn", path)[0]["backend"]


def test_every_command_that_takes_a_back_end_takes_threads():
    for name, command in app.commands.items():
        flags = {parameter.name for parameter in command.params}
        assert ("backend" in flags) == ("threads" in flags), name


@pytest.mark.parametrize(
    "line", ["order asia", "mi asia", "score asia asia", "fit asia asia", "rarity asia", "info"]
)
def test_the_threads_flag_reaches_the_library(line, capsys, tmp_path):
    output = ["-o", str(tmp_path / "asia.bif")] if line.startswith("fit") else []
    with pytest.raises(SystemExit):
        run([*line.split(), *output, "--threads", "0"])
    assert "threads must be" in capsys.readouterr().err
