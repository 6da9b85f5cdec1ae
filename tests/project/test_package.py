import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout_with_its_kernels(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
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
        cwd=tmp_path / "site",
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "numpy\n", done.stderr


def test_learning_from_a_file_imports_no_library_that_it_does_not_need(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n0,0\n1,1\n")
    command = [sys.executable, "-X", "importtime", "-m", "gpubn", "learn", path, "--backend", "cpu"]
    imported = set(
        re.findall(r"\| +(\w+)\n", subprocess.run(command, capture_output=True, text=True).stderr)
    )
    assert "llvmlite" in imported
    assert not imported & {
        "pandas",
        "matplotlib",
        "lark",
        "sklearn",
        "pyscipopt",
        "cupy",
        "pydantic",
    }


def test_the_conda_environment_lists_every_dependency():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(needed) <= set(re.findall(r"- (\S+)", (ROOT / "environment.yml").read_text()))
