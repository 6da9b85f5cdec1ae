"""How long each back end should take over a piece of work, with its start-up.

Only what differs between back ends is priced: counting, and the covariance behind regressions.
Linear, logistic and grouped fits run on the host under all of them, and so decide nothing.

The figures for `numpy` and `cpu` are fitted to the benchmarks. Those for `cuda` come from a model
of a mid-range device. They are not measured, and are meant to be pessimistic.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from gpubn._jit import is_cached

# Compiled code is kept, so one run is charged a small share of the compiling. At the full price,
# a script that is run again and again would stay on `numpy` for ever.
_CPU_COMPILE_SECONDS, _CPU_LOAD_SECONDS = 1.0, 0.1
CPU_KERNELS = Path(__file__).parent / "cpu" / "summing.py"
# To import CuPy, open the device, load the kernels and test them.
_CUDA_START_SECONDS = 3.0


class Work(NamedTuple):
    n_variables: int
    n_rows: int
    # How many count tables will be asked for, roughly.
    n_tables: float
    threads: int
    # The columns of the covariance, if there are regressions.
    n_columns: int = 0


def expected_seconds(work: Work) -> dict[str, float]:
    """It depends on the work and on what is loaded, and not on what was run before."""
    n_variables, n_rows, n_tables, threads, n_columns = work
    n_cells, n_products = n_variables * n_rows, n_columns**2 * n_rows / 2
    on_host = 1e-8 * n_columns * n_rows + 5e-11 * n_products / threads
    on_device = 2e-9 * min(n_columns, n_variables) * n_rows + 1e-11 * n_products
    on_cpu = 1e-9 * n_cells + n_tables * (50e-9 + 15e-12 * n_rows)
    on_cuda = 0.01 + 0.3e-9 * n_cells + n_tables * (5e-9 + 0.3e-12 * n_rows)
    cpu_start = _CPU_LOAD_SECONDS if is_cached(CPU_KERNELS) else _CPU_COMPILE_SECONDS
    return {
        "numpy": on_host + n_tables * (25e-6 + 6e-9 * n_rows),
        "cpu": on_host + on_cpu / threads + cpu_start * _is_unloaded("cpu"),
        "cuda": on_device + on_cuda + _CUDA_START_SECONDS * _is_unloaded("cuda"),
    }


def _is_unloaded(name: str) -> bool:
    return f"gpubn._backends.{name}.backend" not in sys.modules
