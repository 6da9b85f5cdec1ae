"""Whole processes: how soon a small job is done, and how much memory a large one takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks import peers

# A child's own peak. The figure from `wait4` would start at its parent's.
_MEASURED = """
import json, re, sys, gpubn
result = gpubn.learn(sys.argv[1], sys.argv[2], backend=sys.argv[3])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([peak, result.seconds, result.score]))
"""


def _seconds(*arguments, **environment):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], capture_output=True, check=True, env=os.environ | environment
    )
    return time.perf_counter() - start


def startup(setup):
    with tempfile.TemporaryDirectory() as folder:
        setup.sample("child", 5000)[1].to_csv(path := Path(folder, "small.csv"), index=False)
        learn, cache = ("-m", "gpubn", "learn", path), {}

        def first():
            if not setup.quick:
                cache["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
            return _seconds(*learn, **cache)

        timers = {"first run": first, "later runs": lambda: _seconds(*learn, **cache)}
        if peers.installed("pgmpy"):
            timers["import pgmpy.estimators"] = lambda: _seconds("-c", "import pgmpy.estimators")
        yield dict(zip(timers, setup.in_turns(*timers.values()), strict=True))


def memory(setup):
    if sys.platform != "linux":
        return
    cases = [
        (50, 20_000_000, "csv", "hc"),
        (50, 20_000_000, "parquet", "hc"),
        (5000, 5000, "csv", "auto"),
    ]
    for n, n_rows, suffix, method in setup.some(cases):
        network, n_rows = setup.network(n), n_rows // 1000 if setup.quick else n_rows
        with tempfile.TemporaryDirectory() as folder:
            _write(network, n_rows, path := Path(folder, f"large.{suffix}"))
            command = [sys.executable, "-c", _MEASURED, path, method, setup.backend]
            peak, seconds, _ = json.loads(subprocess.check_output(command))
        shape = {"rows": n_rows, "columns": len(network.states), "file": suffix, "search": method}
        yield shape | {
            "seconds": seconds,
            "peak GB": peak / 1e9,
            "bytes a cell": peak / n_rows / shape["columns"],
        }


def _write(network, n_rows, path):
    def part(seed):
        table = pa.table(network.sample(min(n_rows, 10**6), seed=seed))
        return table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string())))

    schema = part(0).schema
    if path.suffix == ".csv":
        writer = csv.CSVWriter(path, schema, write_options=csv.WriteOptions(quoting_style="none"))
    else:
        writer = parquet.ParquetWriter(path, schema)
    with writer:
        for seed in range(max(n_rows // 10**6, 1)):
            writer.write_table(part(seed))
