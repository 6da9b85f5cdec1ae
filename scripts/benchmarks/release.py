"""This version beside an earlier one, each in a process of its own, on the same tables."""

import compileall
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gpubn
from benchmarks.linear import linear_rows, mixed_rows

# The first run compiles, and is left out. A long case does that on a slice of its rows.
_MEASURED = """
import json, pickle, statistics, sys, time, warnings, gpubn
warnings.simplefilter("ignore")
frame, method, local, preparation = pickle.load(open(sys.argv[1], "rb"))
method = gpubn.search.PC(test="g2") if method == "pc" else method
def run(rows):
    table, began = gpubn.Table(rows, **preparation), time.process_time()
    result = gpubn.learn(table, method, score="bic", local=local, backend="cpu", threads=1)
    return time.process_time() - began, result.score
run(frame.iloc[:100_000, -100:])
runs = [run(frame)]
while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 10:
    runs.append(run(frame))
print(json.dumps([statistics.median_low(seconds for seconds, _ in runs), runs[0][1]]))
"""
_HERE = Path(gpubn.__file__).parents[1]


def release(setup):
    """CPU seconds on one thread, from a loaded table, and BIC less the generating graph's."""
    cases = [
        (_plain, "andes", 400_000, "auto"),
        (_plain, "hepar2", 1_000_000, "auto"),
        (_plain, "pigs", 1_000_000, "auto"),
        (_plain, 100, 400_000, "auto"),
        *((_plain, name, None, "auto") for name in ("andes", "pigs", "link", "munin", 300, 1000)),
        (_noise, 5000, 100, "hc"),
        (_noise, 500, 100, "auto"),
        *((_weighted, "andes", None, method) for method in ("hc", "auto")),
        (_masked, "alarm", 1_000_000, "auto"),
        (_masked, "andes", 2000, "auto"),
        *((_plain, "andes", None, method) for method in ("hc", "tabu", "k2", "tree", "pc")),
        *((_plain, "alarm", None, method) for method in ("auto", "hc", "order", "pc")),
        (_plain, "child", 5000, "exact"),
        (_gaussian, 100, 10_000, "auto"),
        (_gaussian, 500, 1000, "auto"),
        (_mixed, 60, 5000, "auto"),
    ]
    for make, name, n_rows, method in setup.some(cases):
        graph, frame, preparation = make(setup, name, n_rows)
        local = "additive" if "continuous" in preparation else "auto"
        truth = 0 if graph is None else gpubn.score(graph, frame, "bic", local=local, **preparation)
        record = {"table": f"{make.__name__[1:]} {name}", "rows": len(frame), "method": method}
        with tempfile.TemporaryDirectory() as folder:
            case = frame, method, local, preparation
            (path := Path(folder, "case")).write_bytes(pickle.dumps(case))
            for version, checkout in _checkouts(setup).items():
                try:
                    output = _python(checkout, "-c", _MEASURED, path, limit=5 * setup.peer_limit)
                except subprocess.TimeoutExpired as stop:
                    record[f"{version} stopped after"] = stop.timeout
                    continue
                seconds, score = json.loads(output)
                record |= {f"{version} seconds": seconds, f"{version} score": score - truth}
        yield record


def first_run(setup):
    """Seconds of the whole command from a new wheel: with an empty cache, and then again."""
    shared = ("tables/bnlearn/alarm", "continuous/tables/ecoli70") if setup.data else ()
    tables = setup.some(["asia", *(setup.file(name).resolve() for name in shared)])
    for has_kernels in setup.some([False, True]):
        with tempfile.TemporaryDirectory() as site:
            building = _install(Path(site), has_kernels)
            for table in tables:
                with tempfile.TemporaryDirectory() as cache:
                    learn = partial(_python, site, "-m", "gpubn", "learn", table)
                    first, *later = (_seconds(learn, NUMBA_CACHE_DIR=cache) for _ in range(4))
                yield {
                    "wheel": "as built" if has_kernels else "without kernels",
                    "seconds to build": building,
                    "table": Path(table).name,
                    "first": first,
                    "later": np.median(later),
                    "ratio": first / np.median(later),
                }


def _install(site, has_kernels):
    """Unpack a wheel as pip would. Returns the seconds that it took to build."""
    build = partial(_python, _HERE, "-m", "hatchling", "build", "-t", "wheel", "-d", site)
    seconds = _seconds(build, HATCH_BUILD_NO_HOOKS=str(int(not has_kernels)))
    shutil.unpack_archive(next(site.glob("*.whl")), site, "zip")
    compileall.compile_dir(site, quiet=1)
    return seconds


def _seconds(run, **environment):
    began = time.perf_counter()
    run(**environment)
    return time.perf_counter() - began


def _checkouts(setup):
    return {"now": _HERE} | ({"earlier": setup.earlier.resolve()} if setup.earlier else {})


def _python(checkout, *arguments, limit=None, **environment):
    environment |= {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    options = {"cwd": checkout, "env": os.environ | environment, "timeout": limit}
    return subprocess.check_output(
        [sys.executable, *arguments], stderr=subprocess.DEVNULL, **options
    )


# Each kind of case gives the graph to compare with, if any, the rows and the table options.


def _plain(setup, name, n_rows):
    return *setup.sample(name, n_rows), {}


def _noise(setup, n, n_rows):
    bits = np.random.default_rng(0).integers(2, size=(n_rows, n))
    return [], pd.DataFrame(bits).add_prefix("x"), {}


def _weighted(setup, name, n_rows):
    """Survey weights: each row's differs, and their mean is 1."""
    _, frame = setup.sample(name, n_rows)
    weights = np.random.default_rng(0).lognormal(0, 0.5, len(frame))
    return None, frame.assign(weight=weights / weights.mean()), {"weights": "weight"}


def _masked(setup, name, n_rows):
    _, frame = setup.sample(name, n_rows)
    return None, frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1), {"missing": "em"}


def _gaussian(setup, n, n_rows):
    edges, rows = linear_rows(n, 8, n_rows)
    return edges, pd.DataFrame(rows), {"continuous": "auto"}


def _mixed(setup, n, n_rows):
    return *mixed_rows(n, 4, n_rows), {"continuous": "auto"}
