"""What `auto` takes, in a process that has loaded nothing yet."""

import json
import os
import re
import subprocess
import sys

import pytest

import gpubn
from gpubn._cli import run
from gpubn._cli.app import app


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
