import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubn
from tests import naive

ROOT = Path(__file__).parents[2]


@pytest.fixture
def site(tmp_path_factory):
    """An unpacked wheel, which is built from the source distribution."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def check_that_a_first_run_compiles_nothing(site, folder):
    script = """
import os, sys, gpubn
from gpubn._jit import Kernel
assert gpubn.__file__.startswith(os.getcwd())
Kernel.for_steps = lambda kernel, n_steps: kernel
print(*(gpubn.learn(path, backend="cpu").score for path in sys.argv[1:]), "numba" in sys.modules)
"""
    states = naive.random_network(0, 30, most_parents=3).sample(2000)
    random = np.random.default_rng(1)
    numbers = pd.DataFrame(random.normal(size=(500, 30)).cumsum(axis=1)).add_prefix("x")
    states.to_csv(folder / "states.csv", index=False)
    numbers.to_parquet(folder / "numbers.parquet")
    paths = [folder / name for name in ("states.csv", "numbers.parquet")]
    done = subprocess.run(
        [sys.executable, "-c", script, *paths],
        cwd=site,
        env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")},
        capture_output=True,
        text=True,
    )
    assert not list(folder.glob("cache/*")), "Have hatch_build.py reach these kernels."
    expected = [str(gpubn.learn(path).score) for path in paths]
    assert done.stdout.split() == [*expected, "False"], done.stderr


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout_with_its_kernels(site, tmp_path):
    check_that_a_first_run_compiles_nothing(site, tmp_path)
    script = """
import gpubn, os
from gpubn._backends.cuda.sources import signatures
assert gpubn.__file__.startswith(os.getcwd()) and "count_masks" in signatures()
result = gpubn.report(gpubn.example().sample(300), "r.html", method="hc", n_resamples=0)
print(result.backend)
"""
    environment = os.environ | {"GPUBN_BACKEND": "numpy"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=site,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "numpy\n", done.stderr


@pytest.mark.parametrize(("name", "kind"), [("rows.csv", str), ("rows.parquet", float)])
def test_learning_from_a_file_imports_no_library_that_it_does_not_need(tmp_path, name, kind):
    numbers = np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=1)
    rows = pd.DataFrame(numbers if kind is float else np.where(numbers > 0, "up", "down"))
    getattr(rows.add_prefix("x"), f"to_{name.split('.')[1]}")(path := tmp_path / name, index=False)
    command = [sys.executable, "-X", "importtime", "-m", "gpubn", "learn", path, "--backend", "cpu"]
    for _ in range(2):  # The first may have to compile.
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        if "Compiling" not in done.stderr:
            break
    imported = set(re.findall(r"\| +(\w+)\n", done.stderr))
    assert "pyarrow" in imported
    needless = "cupy dask lark matplotlib numba pandas pydantic pyscipopt scipy sklearn"
    assert not imported & set(needless.split())


def test_the_conda_environment_lists_every_dependency():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(needed) <= set(re.findall(r"- (\S+)", (ROOT / "environment.yml").read_text()))
