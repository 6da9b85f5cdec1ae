"""How long each back end should take over a piece of work, with its start-up.

The figures for `numpy` and `cpu` are fitted to the counting benchmark. Those for `cuda` come from
a model of a mid-range device. They are not measured, and are meant to be pessimistic.
"""

from pathlib import Path
from typing import NamedTuple

from gpubn._jit import is_cached

# Compiled code is kept, so one run is charged a small share of the compiling. At the full price,
# a script that is run again and again would stay on `numpy` for ever.
_CPU_COMPILE_SECONDS, _CPU_LOAD_SECONDS = 1.0, 0.1
CPU_KERNELS = Path(__file__).parent / "cpu" / "summing.py"
# To import CuPy, open the device, load the kernels and test them.
_CUDA_START_SECONDS = 3.0

# The back ends that this process has used, and the seconds that it has given each.
_spent: dict[str, float] = {}


class Work(NamedTuple):
    n_variables: int
    n_rows: int
    # How many count tables will be asked for, roughly.
    n_tables: float
    threads: int
    # Multiplications for the covariance, if there are regressions.
    n_products: float = 0.0


def expected_seconds(work: Work) -> dict[str, float]:
    """Many small jobs add up, so a process that goes on doing them starts a quicker back end."""
    seconds = _running_seconds(work)
    for name, slower in (("cpu", "numpy"), ("cuda", "cpu")):
        seconds[name] += max(_start_seconds(name) - _spent.get(slower, 0) / 2, 0)
    return seconds


def record_choice(name: str, work: Work) -> None:
    _spent[name] = _spent.get(name, 0) + _running_seconds(work)[name]


def _running_seconds(work: Work) -> dict[str, float]:
    n_cells, n_rows = work.n_variables * work.n_rows, work.n_rows
    on_host, on_device = 5e-11 * work.n_products / work.threads, 5e-12 * work.n_products
    return {
        "numpy": on_host + work.n_tables * (25e-6 + 6e-9 * n_rows),
        "cpu": on_host + 1e-9 * n_cells + work.n_tables * (50e-9 + 30e-12 * n_rows) / work.threads,
        "cuda": on_device + 0.01 + 0.3e-9 * n_cells + work.n_tables * (5e-9 + 0.3e-12 * n_rows),
    }


def _start_seconds(name: str) -> float:
    if name in _spent:
        return 0.0
    if name == "cuda":
        return _CUDA_START_SECONDS
    return _CPU_LOAD_SECONDS if is_cached(CPU_KERNELS) else _CPU_COMPILE_SECONDS
