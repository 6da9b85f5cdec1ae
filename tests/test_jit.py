"""Compiled code is kept on disk, where it may be damaged, have no room, or be for another CPU."""

import errno
import importlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import gpubn
from gpubn import _progress
from gpubn._jit import Kernel, compiler, native
from gpubn.search import _monitor

SOURCE = """
import math
from typing import NamedTuple
FACTOR = 2
class Pair(NamedTuple):
    rows: object
    scale: object
class Turned(NamedTuple):
    scale: object
    rows: object
def double(x):
    return FACTOR * x
def tail(x):
    return x[1:]
def summary(pair, extra):
    total = 0.0
    for row in range(pair.rows.shape[0]):
        for column in range(pair.rows.shape[1]):
            total += (row + 1) * pair.rows[row, column] * pair.scale
    return total, total > 50, pair.rows.size, extra is None
def first(pair):
    return pair.scale
def second(records):
    return records[1]["b"]
def stepped(step):
    return len(range(0, 6, step))
def exponent(x):
    return math.frexp(x)[1]
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Functions that have never been compiled, and whose cache is under `tmp_path`."""
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("doubling")
    del sys.modules["doubling"]


@pytest.fixture
def double(module):
    return module.double


@pytest.fixture
def compiled(monkeypatch):
    """The name of the target of each compilation."""
    names, compile_kernel = [], compiler.compile_kernel

    def recorded(function, types, target):
        names.append(target.name)
        return compile_kernel(function, types, target)

    monkeypatch.setattr(compiler, "compile_kernel", recorded)
    return names


def test_every_kind_of_argument_gives_what_python_gives(module):
    rows, kernel = np.arange(24).reshape(4, 6), Kernel(module.summary)
    rows.flags.writeable = False
    for arguments in [
        (module.Pair(rows, -3), None),
        (module.Pair(rows[:0], -3), None),
        (module.Pair(rows.T, np.float32(0.5)), (1, True)),
        (module.Pair(rows.astype(np.uint8)[::-1, ::2], True), None),
    ]:
        assert kernel(*arguments) == module.summary(*arguments)
    assert kernel(extra=None, pair=module.Pair(rows, 1)) == (870, True, 24, True)


def test_tuples_that_differ_only_in_their_fields_are_told_apart(module):
    assert [Kernel(module.first)(kind(1, 2)) for kind in (module.Pair, module.Turned)] == [2, 1]


def test_records_that_differ_only_in_their_fields_are_told_apart(module):
    kernel, dtypes = Kernel(module.second), [[(x, "i8") for x in names] for names in ("ab", "ba")]
    assert [kernel(np.arange(4).view(each)) for each in dtypes * 2] == [3, 2, 3, 2]


def test_what_compiled_code_cannot_read_is_refused_and_nothing_leaks(module):
    kernel, rows = Kernel(module.summary), np.ones((2, 2))
    n_references = sys.getrefcount(rows)
    assert kernel(module.Pair(rows, 1), None)[0] == 6
    assert sys.getrefcount(rows) == n_references
    with pytest.raises(OverflowError):
        kernel(module.Pair(rows, 1 << 70), None)
    for wrong in rows.astype(object), rows.astype(">f8"), rows.tolist(), rows[0]:
        with pytest.raises((TypeError, NotImplementedError, numba.NumbaError)):
            kernel(module.Pair(wrong, 1), None)


def test_an_exception_in_compiled_code_is_raised(module):
    kernel = Kernel(module.stepped)
    assert kernel(2) == 3
    with pytest.raises(RuntimeError):
        kernel(0)


@pytest.mark.parametrize("damaged", [b"", bytes(4), b"\x80\x05\x95\x40", bytes(40)])
def test_a_damaged_file_is_compiled_again(double, tmp_path, damaged):
    assert Kernel(double)(3) == 6
    [path] = tmp_path.rglob("*.kernel")
    path.write_bytes(damaged)
    assert Kernel(double)(4) == 8
    assert path.stat().st_size > 40


def test_sound_machine_code_is_loaded_and_damaged_code_is_not(double, tmp_path, compiled):
    assert [Kernel(double)(3), Kernel(double)(4), len(compiled)] == [6, 8, 1]
    [path] = tmp_path.rglob("*.kernel")
    with path.open("r+b") as file:
        file.seek(100)
        file.write(bytes(200))
    assert [Kernel(double)(3), Kernel(double)(4), len(compiled)] == [6, 8, 2]


def test_a_changed_constant_or_source_is_compiled_again(module, tmp_path):
    assert Kernel(module.double)(3) == 6
    module.FACTOR = 5
    assert Kernel(module.double)(3) == 15
    (tmp_path / "doubling.py").write_text(SOURCE.replace("FACTOR * x", "FACTOR * x + 1"))
    assert Kernel(importlib.reload(module).double)(3) == 7


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_for_later_ones(module, tmp_path):
    (tmp_path / "doubling.py").write_text(SOURCE.replace("FACTOR * x", "FACTOR * x + 1"))
    assert Kernel(module.double)(3) == 6
    assert Kernel(importlib.reload(module).double)(3) == 7


def test_code_is_run_only_on_a_cpu_that_has_what_it_needs(module, monkeypatch, compiled):
    [host, *_] = native.targets()
    old, new = host._replace(name="old"), host._replace(name="new")
    for targets, argument in ([new, old], 3), ([old], 3), ([old], 3.0), ([new, old], 3.0):
        monkeypatch.setattr(native, "targets", targets.copy)
        assert Kernel(module.double)(argument) == 6
    assert compiled == ["new", "old", "old"]


@pytest.mark.slow
def test_a_later_process_imports_numba_only_for_code_that_calls_into_it(module, tmp_path):
    assert (Kernel(module.stepped)(2), Kernel(module.exponent)(8.0)) == (3, 4)
    script = f"""
import contextlib, sys
sys.path.append({str(tmp_path)!r})
import doubling
from gpubn._jit import Kernel
with contextlib.suppress(RuntimeError):
    print(Kernel(doubling.stepped)(0))
print(Kernel(doubling.stepped)(1), "numba" in sys.modules, Kernel(doubling.exponent)(8.0))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "6 False 4\n"


def test_with_nowhere_to_keep_it_the_code_is_still_compiled(double, tmp_path):
    # Permissions do not stop root, but a file in a folder's place does.
    (tmp_path / "cache").touch()
    # Only compiled integers wrap round.
    assert Kernel(double)(1 << 62) == -(1 << 63)


def test_a_full_disk_does_not_stop_it(double, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert Kernel(double)(3) == 6


def test_a_kernel_that_cannot_be_compiled_fails_at_once(module):
    with pytest.raises(numba.TypingError):
        Kernel(module.tail)(np.arange(3))


@pytest.fixture
def compile_for_an_hour(double, monkeypatch):
    """Calling it compiles a kernel, during which the clock gains an hour."""
    gained, clock, compile_kernel = [], _monitor.perf_counter, compiler.compile_kernel

    def slow(*arguments):
        gained.append(3600)
        return compile_kernel(*arguments)

    for each in (_monitor, _progress):
        monkeypatch.setattr(each, "perf_counter", lambda: clock() + sum(gained))
    monkeypatch.setattr(_progress, "_compilations", [])
    monkeypatch.setattr(compiler, "compile_kernel", slow)
    return lambda *_: Kernel(double)(3)


@pytest.mark.parametrize("on_thread", [False, True])
def test_compiling_does_not_spend_the_time_limit(asia, compile_for_an_hour, on_thread):
    def listener(_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(compile_for_an_hour).result() if on_thread else compile_for_an_hour()

    first = gpubn.learn(asia, "hc", backend="numpy", time_limit=600, progress=listener)
    assert first.seconds > 3600
    assert first.stop_reason == "converged"
    assert first.score == gpubn.learn(asia, "hc", backend="numpy").score


def test_only_compiling_since_the_start_is_left_out_and_overlaps_count_once(monkeypatch):
    monkeypatch.setattr(_progress, "_compilations", [[1, 2], [3, 6], [7, 10], [8, 9], [12, np.inf]])
    for each in (_monitor, _progress):
        monkeypatch.setattr(each, "perf_counter", lambda: 15)
    monitor = _monitor.Monitor(5, began=4)
    assert (monitor.seconds, monitor.seconds_left, monitor.inner(1).seconds_left) == (11, 2, 1)
    with pytest.raises(_monitor.OutOfTime):
        _monitor.Monitor(2.5, began=4).tick()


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
    assert list(tmp_path.rglob("*.kernel"))


EVERY_KERNEL = """
import gc, json, pkgutil, importlib, re, sys, tempfile
import numpy as np, pandas as pd, gpubn
from gpubn._jit import Kernel
from tests import naive

# Small inputs must take the compiled path.
Kernel.for_steps = lambda kernel, n_steps: kernel
for module in pkgutil.walk_packages(gpubn.__path__, "gpubn."):
    if not re.search(r"cuda|readers.device|_jit", module.name):  # They import CuPy or Numba.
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
with tempfile.TemporaryDirectory() as folder:
    rows[:1000].assign(x=numbers["x0"]).to_csv(f"{folder}/rows.csv", index=False)
    gpubn.read_table(f"{folder}/rows.csv")

kernels = [each for each in gc.get_objects() if type(each) is Kernel]
reached = {f"{x.plain.__module__}.{x.plain.__name__}": bool(x._forms) for x in kernels}
print(json.dumps([reached, "numba" in sys.modules]))
"""


@pytest.mark.slow
def test_a_second_process_compiles_no_kernel():
    """If the script does not reach a kernel, add a call that does."""
    root = Path(__file__).parents[1]
    for _ in range(2):
        ran = subprocess.run(
            [sys.executable, "-c", EVERY_KERNEL], cwd=root, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
    reached, imported_numba = json.loads(ran.stdout)
    assert len(reached) > 10
    assert [name for name, is_reached in reached.items() if not is_reached] == []
    assert not imported_numba
    assert "Compiling" not in ran.stderr
