"""Compiled code is kept on disk, where it may be damaged, or have no room."""

import errno
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from gpubn._jit import Kernel


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Functions that have never been compiled, and whose cache is under `tmp_path`."""
    source = "def double(x):\n    return 2 * x\ndef tail(x):\n    return x[1:]\n"
    (tmp_path / "doubling.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("doubling")
    del sys.modules["doubling"]


@pytest.fixture
def double(module):
    return module.double


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damaged", [b"", b"\x80\x05\x95\x40", bytes(40)])
def test_a_damaged_file_is_compiled_again(double, tmp_path, files, damaged):
    assert Kernel(double)(3) == 6
    [path] = tmp_path.rglob(files)
    path.write_bytes(damaged)
    assert Kernel(double)(4) == 8
    assert path.stat().st_size > 40


def test_sound_machine_code_is_loaded_and_damaged_code_is_not(double, tmp_path):
    def compiles():
        kernel = Kernel(double)
        assert kernel(3) == 6
        return bool(kernel._dispatcher.stats.cache_misses)

    assert [compiles(), compiles()] == [True, False]
    [path] = tmp_path.rglob("*.nbc")
    with path.open("r+b") as file:
        file.seek(200)
        file.write(bytes(500))
    assert [compiles(), compiles()] == [True, False]


def test_with_nowhere_to_keep_it_the_code_is_still_compiled(double, tmp_path, monkeypatch):
    # Permissions do not stop root, but a file in a folder's place does.
    for name in ("cache", "__pycache__"):
        (tmp_path / name).touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    # Only compiled integers wrap round.
    assert Kernel(double)(1 << 62) == -(1 << 63)
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_full_disk_does_not_stop_it(double, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", refuse)
    assert Kernel(double)(3) == 6
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_kernel_that_cannot_be_compiled_fails_at_once(module):
    with pytest.raises(numba.TypingError):
        Kernel(module.tail)(np.arange(3))


LOGGER = "type('Log', (), {'write': len, 'flush': int})()"


@pytest.mark.parametrize("stream", ["None", pytest.param(LOGGER, marks=pytest.mark.slow)])
def test_a_program_without_standard_error_compiles_and_shows_progress(stream, tmp_path):
    script = f"""
import sys, numpy as np, gpubn
from gpubn._jit import Kernel, signed
sys.stderr = {stream}
gpubn.learn(np.eye(3, dtype=int), progress=True, backend="numpy")
print(Kernel(signed)(7))
"""
    ran = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stdout) == (0, "7\n")
    assert list(tmp_path.rglob("*.nbc"))


EVERY_KERNEL = """
import gc, json, pkgutil, importlib
import numpy as np, pandas as pd, gpubn
from gpubn._jit import Kernel
from tests import naive

# Small inputs must take the compiled path.
Kernel.for_steps = lambda kernel, n_steps: kernel
for module in pkgutil.walk_packages(gpubn.__path__, "gpubn."):
    if "cuda" not in module.name:
        importlib.import_module(module.name)

random = np.random.default_rng(0)
network = naive.random_network(0, 30, most_parents=3)
rows = network.sample(2000)
numbers = pd.DataFrame(random.normal(size=(1000, 24)).cumsum(axis=1)).add_prefix("x")
on_cpu = {"backend": "cpu"}
for method in ("anneal", "hc"):
    gpubn.learn(rows, method, **on_cpu)
gpubn.learn(rows.iloc[:, :10], "exact", **on_cpu)
gpubn.learn(rows, "exact", max_parents=2, **on_cpu)
gpubn.learn(numbers.iloc[:, :10], bins=4, **on_cpu)
gpubn.learn(numbers, "anneal", continuous="auto", **on_cpu)
gpubn.posterior(rows, precision=0.1, **on_cpu).ancestors
gpubn.counts(rows, list(rows)[:3], **on_cpu)
holes = random.random(rows.shape) < 0.1
gpubn.learn(numbers.mask(holes[:1000, :24]), "pc", local="additive", **on_cpu)
network.log_probability(rows.mask(holes))
edges = [*network.graph.edges, ("v0", "x"), ("v1", "x")]
mixed = gpubn.fit(edges, rows.assign(x=random.normal(size=2000)), continuous=["x"], **on_cpu)
mixed.log_probability(rows.mask(holes).assign(x=0.0))

kernels = [each for each in gc.get_objects() if type(each) is Kernel]
print(json.dumps({
    f"{each.plain.__module__}.{each.plain.__name__}":
    each._dispatcher and sum(each._dispatcher.stats.cache_misses.values())
    for each in kernels
}))
"""


@pytest.mark.slow
def test_a_second_process_compiles_no_kernel():
    """A kernel that the script does not reach counts as None. Add a call that does."""
    root = Path(__file__).parents[1]
    for _ in range(2):
        ran = subprocess.run(
            [sys.executable, "-c", EVERY_KERNEL], cwd=root, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
    compiled = json.loads(ran.stdout)
    assert len(compiled) > 10
    assert {name: count for name, count in compiled.items() if count != 0} == {}
    assert "Compiling" not in ran.stderr
