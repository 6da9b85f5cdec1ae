"""Tables that are not in one process's memory: on disk, on a Dask cluster, and on a GPU."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import gpubn
from benchmarks.linear import linear_rows
from benchmarks.synthetic import DEGREE

_MEMORY = "200MB"
_ROWS_A_PART = 250_000
# A child's own peak. The figure from `wait4` would start at its parent's.
_ALONE = """
import json, re, sys, gpubn
result = gpubn.learn(sys.argv[1], threads=2)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps({"edges": sorted(result.graph.edges), "learning": result.seconds, "peak": peak}))
"""
# Whatever any process of the cluster sends to another crosses the loopback interface.
_ON_CLUSTER = """
import json, sys, psutil, dask.dataframe, distributed, gpubn
from unittest.mock import patch
from gpubn._cluster import ClusterBlocks

def sent():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

shape = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
shape["silence_logs"] = 50
counted = patch.object(ClusterBlocks, "summed", autospec=True, side_effect=ClusterBlocks.summed)
with distributed.Client(**shape), counted as summed:
    before, result = sent(), gpubn.learn(dask.dataframe.read_parquet(sys.argv[1]))
    found = {"bytes": sent() - before, "trips": summed.call_count, "learning": result.seconds}
print(json.dumps(found | {"edges": sorted(result.graph.edges)}))
"""


def past_memory(setup):
    """Each size runs with and without a limit, after one run that compiles."""
    if sys.platform != "linux":
        return
    limit = {"GPUBN_MEMORY": "1MB" if setup.quick else _MEMORY}
    kinds = [("states", "parquet", 2e6), ("states", "csv", 2e6), ("numbers", "parquet", 5e5)]
    for cells, suffix, shortest in setup.some(kinds):
        for n_rows in (5000, 50_000) if setup.quick else (int(shortest), int(10 * shortest)):
            with tempfile.TemporaryDirectory() as folder:
                _write(_parts(setup, cells, 50, n_rows), path := Path(folder, f"rows.{suffix}"))
                if n_rows == shortest:
                    _process(_ALONE, path, limit)
                limited, free = _process(_ALONE, path, limit), _process(_ALONE, path)
            yield {
                "cells": cells,
                "file": suffix,
                "rows": n_rows,
                "seconds": limited["seconds"],
                "peak MB": limited["peak"] / 1e6,
                "seconds without a limit": free["seconds"],
                "peak MB without a limit": free["peak"] / 1e6,
                "same graph": limited["edges"] == free["edges"],
            }


def cluster(setup):
    """Two workers of one thread beside one process of two threads, on a folder of Parquet."""
    if sys.platform != "linux":
        return
    sizes = [("states", 50, 2e6), ("states", 50, 2e7), ("states", 200, 2e6), ("numbers", 50, 2e6)]
    for cells, n, n_rows in [("states", 50, 5000)] if setup.quick else sizes:
        with tempfile.TemporaryDirectory() as folder:
            for number, part in enumerate(_parts(setup, cells, n, int(n_rows))):
                parquet.write_table(part, Path(folder, f"part-{number:03}.parquet"))
            alone, spread = _process(_ALONE, folder), _process(_ON_CLUSTER, folder)
        yield {
            "cells": cells,
            "columns": n,
            "rows": int(n_rows),
            "one machine's seconds": alone["seconds"],
            "seconds": spread["seconds"],
            "ratio": spread["seconds"] / alone["seconds"],
            "ratio within learn": spread["learning"] / alone["learning"],
            "MB sent": spread["bytes"] / 1e6,
            "round trips": spread["trips"],
            "same graph": spread["edges"] == alone["edges"],
        }


def resident(setup):
    """A CuPy array where it is, beside the same array copied to the host first."""
    import cupy

    n_rows = setup.scaled(4_000_000)
    codes = setup.network(50).sample(n_rows).apply(lambda column: column.cat.codes).to_numpy()
    for cells, rows in (("states", codes), ("numbers", linear_rows(50, DEGREE, n_rows)[1])):
        on_device = cupy.asarray(rows)
        seconds, there = setup.timed(partial(gpubn.learn, on_device))
        copied, here = setup.timed(lambda x=on_device: gpubn.learn(x.get(), backend="cpu"))
        same = set(there.graph.edges) == set(here.graph.edges)
        yield {
            "cells": cells,
            "rows": n_rows,
            "seconds": seconds,
            "on the host": copied,
            "same graph": same,
        }


def _parts(setup, cells, n, n_rows):
    """Rows of one network, a part at a time, with its columns shuffled."""
    network = setup.network(n)
    if cells == "numbers":
        rows = linear_rows(n, DEGREE, n_rows)[1]
    for seed, start in enumerate(range(0, n_rows, _ROWS_A_PART)):
        size = min(_ROWS_A_PART, n_rows - start)
        if cells == "numbers":
            part = pa.table({f"x{at}": x for at, x in enumerate(rows[start : start + size].T)})
        else:
            part = pa.table(network.sample(size, seed=seed))
        yield part.select(np.random.default_rng(0).permutation(part.num_columns).tolist())


def _write(parts, path):
    first = next(parts)
    if path.suffix == ".csv":
        options = csv.WriteOptions(quoting_style="none")
        writer = csv.CSVWriter(path, first.schema, write_options=options)
    else:
        writer = parquet.ParquetWriter(path, first.schema)
    with writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)


def _process(script, path, settings=None):
    began, environment = time.perf_counter(), os.environ | (settings or {})
    output = subprocess.check_output([sys.executable, "-c", script, path], env=environment)
    return json.loads(output) | {"seconds": time.perf_counter() - began}
