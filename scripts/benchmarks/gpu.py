"""The CUDA path beside the `cpu` back end and a CuPy matrix product. It needs no data folder."""

from functools import partial

import gpubn
from benchmarks.counting import one_hot, uniform
from gpubn._backends import backend_status
from gpubn._learning.plan import make_plan, run_plan
from gpubn._scoring.counter import Counter
from gpubn._scoring.scorer import Scorer
from gpubn._table import encode

_ROWS_A_PRODUCT = 100_000


def gpu(setup):
    """Each table is packed before the clock starts, and each answer ends on the host."""
    yield {"device": backend_status("cuda").reason}
    codes = uniform(setup.scaled(1_000_000), setup.scaled(1000))

    def information(counter):
        return Scorer(counter, gpubn.scores.LogLikelihood()).singles.sum()

    def search(method, max_parents=None):
        return lambda counter: (
            run_plan(make_plan(counter.encoded, method, max_parents=max_parents), counter).score
        )

    cases = {
        "all-pairs information": (codes, information),
        f"ordering search, {setup.label('alarm_hugin')}": (
            setup.sample("alarm_hugin")[1],
            search("order", 4),
        ),
        f"default search, {setup.label('pigs')}": (setup.sample("pigs", 10**6)[1], search("auto")),
    }
    for name, (data, work) in cases.items():
        timings = {x: setup.timed(partial(work, Counter(encode(data), x))) for x in ("cuda", "cpu")}
        same = timings["cuda"][1] == timings["cpu"][1]
        yield {"work": name, "same answer": same} | {x: own[0] for x, own in timings.items()}


def product(setup):
    """A float32 one-hot product, on as many rows as fit a small device, scaled to a million."""
    import cupy

    matrix = one_hot(cupy.asarray(uniform(_ROWS_A_PRODUCT, setup.scaled(1000))), cupy)
    seconds, _ = setup.timed(lambda: float((matrix.T @ matrix)[0, 0]))
    yield {"work": "CuPy one-hot product", "seconds": seconds * 1_000_000 / _ROWS_A_PRODUCT}
