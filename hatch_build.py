"""Compiles the default search while the package is built, so that a first run need not.

A kernel is compiled for the types that it is called with, so small tables are learned here. The
code is kept in the package. Where it does not suit the CPU, it is passed over.
"""

import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILT = "gpubn/_jit/built"


class CompileKernels(BuildHookInterface):
    def initialize(self, version, build_data):
        shutil.rmtree(folder := Path(self.root, BUILT), ignore_errors=True)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}

        def run(job):
            command = [sys.executable, __file__, job]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for done in pool.map(run, JOBS):
                if done.returncode:
                    self.app.display_warning(f"Left for the first run to compile:\n{done.stderr}")
        build_data["artifacts"].append(f"/{BUILT}")


def _chain(n_rows, n_columns):
    """Each column is the last one plus noise."""
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)).cumsum(axis=1)


def _states(n_rows, n_columns, n_states=3):
    return (_chain(n_rows, n_columns) // 2 % n_states).astype(int)


def tables():
    gpubn.learn(_states(2000, 6), "hc", backend="cpu")
    # Families with far more cells than rows are counted in another way.
    gpubn.learn(_states(200, 5, 12), "exact", score="loglik", bins=None, backend="cpu")
    gpubn.counts(_states(100, 2), [0, 1], backend="cpu")
    table = pa.table({"text": ["a", "b"] * 100, "number": _chain(200, 1)[:, 0]})
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(table, path := Path(folder, "rows.csv"))
        gpubn.read_table(path)
    gpubn.Table(table)


def states():
    for method, n_columns in ("anneal", 24), ("hc", 6), ("exact", 6):
        gpubn.learn(_states(200, n_columns), method, backend="numpy")


def numbers():
    gpubn.learn(_chain(1000, 24), "anneal", backend="numpy")


# Each job has a process of its own. Kernels that are not its own stay plain, or else two jobs
# would compile them at once.
JOBS = {
    "tables": (tables, r"gpubn\._(backends\.cpu|table)"),
    "states": (states, r"(?!gpubn\._(backends\.cpu|table))"),
    "numbers": (numbers, r".*gaussian"),
}

if __name__ == "__main__":
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    import gpubn
    from gpubn._jit import Kernel

    job, own = JOBS[sys.argv[1]]
    Kernel.for_steps = lambda x, n_steps: x if re.match(own, x.plain.__module__) else x.plain
    gc.disable()
    job()
