"""Check every CUDA kernel on this machine's GPU, time it beside the CPU, and write a report.

It needs no data folder. It exits with 1 if there is no usable GPU, or if any answer is wrong.
"""

import argparse
import math
import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from benchmarks.gpu import TIME_LIMITS, gpu
from benchmarks.setup import Setup, machine

import gpubn
from gpubn._backends import backend_status
from gpubn._backends.selftest import Case, wrong_calls, wrong_products

CASES = [
    Case([2, 3, 1, 4, 7], 1025, max_parents=3),
    Case([3, 2, 4, 17], 2100, "light", seed=1, max_parents=2, missing=0.1, intervened=0.3),
    Case([30, 9, 20, 2], 700, "heavy", seed=2),
    Case([3, 2, 1, 4, 17], 300_000, "medium", seed=3),
    Case([2, 3, 4, 5, 2, 3], 200_001, seed=4),
    Case([3, 2, 4, 9, 5], 100_000, "heavy", seed=5),
    Case([2, 3, 4, 9] * 20, 20_000, seed=6),
    Case([255, 2, 254, 3], 600, seed=7),
    Case([2, 3, 4, 5, 2, 3], 200_001, seed=8, missing=0.03),
    Case([3, 2, 4, 17], 100_000, "light", seed=9, intervened=0.5),
    Case([255, 2, 4, 9], 20_000, "heavy", seed=10, missing=0.3, intervened=0.3),
]
_N_QUICK_CASES = 3
# So little memory that a table of this many rows is sent block by block.
_SMALL_MEMORY = 300_000
_LONG_CASE = Case(
    [3, 2, 4, 30, 2, 9] + [2] * 8, 22_000, "light", 1, 2, missing=0.03, intervened=0.3
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    given = parser.parse_args()
    if not given.output.parent.is_dir():
        parser.error(f"there is no folder {given.output.parent}")
    warnings.simplefilter("ignore")

    began = time.perf_counter()
    status = backend_status("cuda")
    if not status.usable and not status.is_faulty:
        sys.exit(f"There is no GPU to check. {status.reason}")
    faults = [] if status.usable else ["the self-test"]
    with given.output.open("w", encoding="utf-8") as report:
        # Line by line, so that a device that hangs or crashes still leaves a report.
        for line in lines(status, time.perf_counter() - began, given.quick, faults):
            print(line, flush=True)
            print(line, file=report, flush=True)
    print(f"\nThe report is in {given.output}. It took {time.perf_counter() - began:.0f} s.")
    sys.exit(f"Wrong: {', '.join(faults)}." if faults else 0)


def lines(status, start_seconds, quick, faults):
    """The report, as Markdown. Whatever is wrong is also added to `faults`."""
    import cupy

    host, capability = machine(), cupy.cuda.Device().compute_capability
    yield f"{status.reason} Its compute capability is {capability[:-1]}.{capability[-1]}."
    yield f"Importing CuPy, loading the kernels and that test took {start_seconds:.1f} s."
    yield (
        f"The host has {host['threads']} {host['machine']} threads, Python {host['python']}, gpubn "
        f"{gpubn.__version__}, CuPy {cupy.__version__} and Numba {host['numba']}."
    )
    yield from contract(CASES[: _N_QUICK_CASES if quick else None], faults)
    if not faults:
        yield scored_searches(300 if quick else 20_000, faults)
        yield masked_searches(300 if quick else 20_000, faults)
        yield posteriors(300 if quick else 2000, faults)
        yield regressions(faults)
        yield from timings(Setup(quick=quick, backend="cuda"), faults)


def contract(cases, faults):
    import cupy

    from gpubn._backends.cuda.backend import CudaBackend
    from gpubn._backends.cuda.device import current_link
    from gpubn._backends.cuda.moments import sum_products
    from gpubn._backends.cuda.product import PLAIN, fastest_kernel, tensor_kernel

    def row(label, route, tried, placed=np.asarray):
        def build(codes, arities, masks):
            return CudaBackend(placed(codes), arities, masks, 1, route)

        wrong = sorted({call for case in tried for call in wrong_calls(build, case)})
        return judged(label, len(tried), wrong)

    def judged(label, n_tables, wrong):
        faults.extend(f"{call} ({label.lower()})" for call in wrong)
        verdict = f"differs in {', '.join(wrong)}" if wrong else "agrees"
        return f"| {label} | {n_tables} | {verdict} |"

    link = current_link()
    yield "\n| Route | Tables | Beside NumPy |\n|---|--:|---|"
    yield row("Histograms", "histogram", cases)
    yield row("Plain product", "popcount", cases)
    if tensor_kernel(link):
        yield row("Tensor cores", "tensor", cases)
    yield row("Cheapest for each family", "cheapest", cases)
    yield row("Table already on the device", "cheapest", cases, cupy.asarray)
    with patch.dict(os.environ, GPUBN_CUDA_MEMORY=str(_SMALL_MEMORY)):
        yield row("Table sent in blocks", "cheapest", [_LONG_CASE])
    yield judged("Covariance", 2, wrong_products(sum_products, 20, max(x.n_rows for x in cases)))

    with link.held():
        kernel = fastest_kernel(link)
    if kernel != PLAIN:
        yield f"\nThe product runs on tensor cores, {kernel.speed:.1f} times as fast as without."
    else:
        yield "\nThe product runs in the plain kernel."


def scored_searches(n_rows, faults):
    """The device chooses among families itself, by each score's costs of parameters and edges."""
    rows = gpubn.example().sample(n_rows)
    rows["smoke"] = rows["smoke"].cat.add_categories("unused")
    table, wrong = gpubn.Table(rows.assign(constant="same")), []
    for score in ("auto", gpubn.scores.BDeu(4, gamma=0.5), gpubn.scores.QNML(gamma=0.5)):
        for method in ("anneal", "order"):
            learn = partial(gpubn.learn, table, method, score=score, max_parents=2)
            on_gpu, on_host = (learn(backend=x) for x in ("cuda", "numpy"))
            if (on_gpu.score, [*on_gpu.graph.edges]) != (on_host.score, [*on_host.graph.edges]):
                wrong.append(f"{method} by {on_gpu.criterion}")
    faults.extend(wrong)
    verdict = f"differ from NumPy's in {', '.join(wrong)}" if wrong else "are those of NumPy"
    return f"\nUnder the default score and others with a cost for each edge, the graphs {verdict}."


def masked_searches(n_rows, faults):
    """Whole searches on a table with missing values, and on one with interventions."""
    rows, random = gpubn.example().sample(n_rows), np.random.default_rng(0)
    with_missing = gpubn.Table(rows.mask(random.random(rows.shape) < 0.03))
    were_set = random.choice(["", "lung", "smoke"], n_rows)
    with_set = gpubn.Table(rows.assign(set=were_set), intervention="set")
    wrong = []
    for table, method in ((with_missing, "pc"), (with_set, "pc"), (with_set, "hc")):
        on_gpu, on_host = (gpubn.learn(table, method, backend=x) for x in ("cuda", "numpy"))
        if (on_gpu.score, [*on_gpu.graph.edges]) != (on_host.score, [*on_host.graph.edges]):
            wrong.append(
                f"{method} with {'interventions' if table is with_set else 'missing values'}"
            )
    faults.extend(wrong)
    verdict = f"differ from NumPy's in {', '.join(wrong)}" if wrong else "are those of NumPy"
    return f"\nWith missing values and interventions, the graphs {verdict}."


def posteriors(n_rows, faults):
    """The device scores the parent sets. Equal scores give equal sums, and the same draws."""
    table, wrong = gpubn.Table(gpubn.example().sample(n_rows)), []
    for kind, exact in (("exact", True), ("sampled", False)):
        on_gpu, on_host = (gpubn.posterior(table, exact=exact, backend=x) for x in ("cuda", "cpu"))
        if not (on_gpu.arcs.equals(on_host.arcs) and on_gpu.ancestors.equals(on_host.ancestors)):
            wrong.append(f"the {kind} posterior")
    faults.extend(wrong)
    verdict = f"differ from the CPU's in {', '.join(wrong)}" if wrong else "are those of the CPU"
    return f"\nSummed and sampled, the posterior's probabilities {verdict}."


def regressions(faults):
    """Their covariance is summed in floating point, so scores agree only closely."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 5)).cumsum(axis=1)
    rows[:, 2:4] = np.digitize(rows[:, 2:4], [-1, 1])
    # So the default model has a curve and a logarithm as well as ordered states.
    rows[:, 1], rows[:, 4] = rows[:, 1] + rows[:, 0] ** 2, np.exp(rows[:, 4] / 2)
    on_gpu, on_host = (gpubn.learn(rows, backend=x).score for x in ("cuda", "numpy"))
    if not math.isclose(on_gpu, on_host, rel_tol=1e-8):
        faults.append("regressions")
    return f"\nOn a mixed table, the default scores {on_gpu:.6f}, and {on_host:.6f} in NumPy."


def timings(setup, faults):
    def shown(record, backend):
        return f"{record[backend]:.3g}" if record[backend] else f"over {TIME_LIMITS[backend]}"

    sizes = "Sizes are tiny, so these say nothing of speed." if setup.quick else ""
    yield f"\nWall seconds from a loaded table, on generated networks. {sizes}".rstrip()
    yield "\n| Case | GPU | All CPU threads | Speed-up | Same answer |\n|---|--:|--:|--:|---|"
    for record in gpu(setup):
        same = record["same_answer"]
        if same is False:
            faults.append(record["case"])
        speed_up = "" if same is None else f"{record['cpu'] / record['cuda']:.3g}"
        verdict = {True: "yes", False: "NO", None: "not compared"}[same]
        cells = record["case"], shown(record, "cuda"), shown(record, "cpu"), speed_up, verdict
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
