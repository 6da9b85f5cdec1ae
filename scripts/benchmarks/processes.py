"""The time and the memory of a whole process on a large file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

# A child's own peak. The figure from `wait4` would start at its parent's.
_MEASURED = """
import json, re, sys, gpubn
result = gpubn.learn(sys.argv[1], sys.argv[2], score="bic", backend=sys.argv[3])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([peak, result.seconds, result.score]))
"""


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
