"""The CUDA path beside all CPU cores and a CuPy matrix product. It needs no data folder."""

import math
import time
from functools import partial

import numpy as np

import gpubn
from benchmarks.counting import TERM, one_hot, uniform
from benchmarks.synthetic import curved
from gpubn._backends import backend_status, build_backend
from gpubn._threads import usable_threads

_ROWS_A_PRODUCT = 100_000
# So that a slow machine still ends in a few minutes.
TIME_LIMITS = {"cuda": 40, "cpu": 80}
_MAX_SECONDS_TO_REPEAT = 8


def cases(setup):
    """For each name, a function that makes the table, and one from it and options to an answer.

    A search that ran out of time answers None.
    """

    def sample(network, n_rows=None):
        return lambda: gpubn.Table(setup.sample(network, n_rows)[1])

    def curves():
        return gpubn.Table(curved(*((6, 400) if setup.quick else (40, 200_000)))[1])

    def search(table, method="auto", score="bic", **options):
        result = gpubn.learn(table, method, score=score, **options)
        # A covariance is summed in floating point, in an order that depends on the back end.
        total = result.score if score == "bic" else round(result.score)
        return None if result.stop_reason == "time_limit" else (total, [*result.graph.edges])

    def posterior(table, **options):
        found = gpubn.posterior(table, exact=False, precision=0.05, **options)
        return None if found.stop_reason == "time_limit" else found.arcs.to_numpy().tobytes()

    def information(table, time_limit=None, **options):
        return gpubn.mutual_information(table, **options).to_numpy().tobytes()

    return {
        "alarm-order": (sample("alarm_hugin"), partial(search, method="order", max_parents=4)),
        "pigs-default": (sample("pigs", 1_000_000), search),
        "wide-default": (sample(5000, 5000), search),
        "andes-eaic": (sample("andes", 60_000), partial(search, score="auto")),
        "curves-eaic": (curves, partial(search, score="auto")),
        "andes-posterior": (sample("andes", 60_000), posterior),
        "all-pairs": (lambda: gpubn.Table(_noise(setup)), information),
    }


def gpu(setup):
    """Wall seconds from a loaded table to the answer, so packing and the upload are included."""
    if not (status := backend_status("cuda")).usable:
        raise SystemExit(f"This part needs a GPU. {status.reason}")
    # Both back ends anneal in compiled code, which this loads.
    gpubn.learn(setup.sample(200, 5000)[1], backend="cpu")
    for name, (make_table, work) in cases(setup).items():
        table = make_table()
        runs = {
            backend: _wall_seconds(setup, partial(work, table, backend=backend, time_limit=limit))
            for backend, limit in TIME_LIMITS.items()
        }
        yield _side_by_side(name, runs)

    codes = np.ascontiguousarray(_noise(setup).T)
    arities, runs = np.full(len(codes), 3, dtype=np.int32), {}
    for name in TIME_LIMITS:
        backend = build_backend(name, codes, arities, usable_threads(None))
        seconds, sums = _wall_seconds(setup, partial(backend.pairs, TERM, len(codes)))
        runs[name] = seconds, sums.tobytes()
    yield _side_by_side("all-pairs, already packed", runs)


def product(setup):
    """A float32 one-hot product, on as many rows as fit a small device, scaled to a million."""
    import cupy

    matrix = one_hot(cupy.asarray(uniform(_ROWS_A_PRODUCT, setup.scaled(1000))), cupy)
    seconds, _ = setup.timed(lambda: float((matrix.T @ matrix)[0, 0]))
    yield {"work": "CuPy one-hot product", "seconds": seconds * 1_000_000 / _ROWS_A_PRODUCT}


def _noise(setup):
    return uniform(setup.scaled(1_000_000), setup.scaled(1000))


def _wall_seconds(setup, work):
    """The better of two runs, unless one is long; and the answer."""
    best = math.inf
    for _ in setup.some(range(2)):
        began = time.perf_counter()
        answer = work()
        if (best := min(best, time.perf_counter() - began)) > _MAX_SECONDS_TO_REPEAT:
            break
    return best, answer


def _side_by_side(name, runs):
    """A run that was cut short has no seconds, and leaves the answers uncompared."""
    seconds = {key: None if answer is None else taken for key, (taken, answer) in runs.items()}
    same = None if None in seconds.values() else runs["cuda"][1] == runs["cpu"][1]
    return {"case": name, "same_answer": same} | seconds
