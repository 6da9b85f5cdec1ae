"""The counting kernels beside a matrix product and the machine's limits, and as tables grow."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import gpubn
from gpubn._backends import build_backend
from gpubn._backends.cpu.packing import VECTOR_BITS, VECTOR_BYTES, aligned_zeros
from gpubn._backends.cpu.vectors import MAX_ROWS_A_SUM, add_bit_rows
from gpubn._backends.terms import Term
from gpubn._families import padded
from gpubn._jit import kernel

TERM = Term(2.0**16)


def uniform(n_rows, n_columns, n_states=3):
    return np.random.default_rng(0).integers(n_states, size=(n_columns, n_rows), dtype=np.uint8).T


def one_hot(codes, xp=np):
    return (codes[:, :, None] == xp.arange(3, dtype=np.uint8)).reshape(len(codes), -1).astype("f4")


def information(setup):
    """The product alone is timed: neither making its matrix nor any logarithm."""
    codes = uniform(setup.scaled(100_000), setup.scaled(1000))
    seconds, _ = setup.timed(partial(gpubn.mutual_information, codes, backend=setup.backend))
    matrix = one_hot(codes)
    product, _ = setup.timed(lambda: matrix.T @ matrix)
    yield {
        "shape": codes.shape,
        "seconds": seconds,
        "product": product,
        "speed-up": product / seconds,
    }


@kernel
def _row_additions(bit_rows, rows, counts, times):
    base, stride, out = bit_rows.ctypes.data, bit_rows.shape[1], counts.ctypes.data
    for _ in range(times):
        add_bit_rows(base, stride, rows.ctypes.data, MAX_ROWS_A_SUM, 0, out, len(counts))


def _bare_loop(times):
    bit_rows = aligned_zeros((256, VECTOR_BYTES), np.uint8)
    counts = aligned_zeros((VECTOR_BITS,), np.int32)
    _row_additions(bit_rows, np.arange(256, dtype=np.uint16), counts, times)


def kernels(setup):
    """One thread. The limit is the kernel's innermost loop alone, on data in the nearest cache."""
    times, n, n_rows = setup.scaled(100_000), setup.scaled(1000), setup.scaled(100_000)
    codes, arities = np.ascontiguousarray(uniform(n_rows, n).T), np.full(n, 3, dtype=np.int32)
    packing, backend = setup.timed(partial(build_backend, "cpu", codes, arities, 1))

    def record(name, unit, done, seconds, limit):
        return {
            "kernel": name,
            unit: done / seconds / 1e9,
            "limit": limit / 1e9,
            "share": done / seconds / limit,
        }

    limit = times * MAX_ROWS_A_SUM * VECTOR_BITS / setup.timed(partial(_bare_loop, times))[0]
    seconds = setup.timed(partial(backend.pairs, TERM, n))[0]
    # Two of the three states have a bit column, and a third of the rows follow by subtraction.
    yield record("all pairs", "bits a ns", n * n * n_rows * 2 / 3, seconds, limit)

    sets = padded([range(4)] * 8), np.zeros(8, dtype=np.int32)
    seconds = setup.timed(partial(backend.extensions, TERM, *sets))[0]
    yield record("sets of four, extended", "bits a ns", 8 * 2 * n * n_rows, seconds, limit)

    limit = codes.nbytes / setup.timed(codes.copy)[0]
    yield record("packing, against a copy", "cells a ns", codes.size, packing, limit)


def scaling(setup):
    loop = partial(_bare_loop, setup.scaled(500_000))
    with ThreadPoolExecutor(2) as pool:
        both = setup.timed(
            lambda: [each.result() for each in [pool.submit(loop), pool.submit(loop)]]
        )
    yield {"work": "the bare loop", "two threads": 2 * setup.timed(loop)[0] / both[0]}

    def timer(name, n_rows, method, **options):
        table = gpubn.Table(setup.sample(name, n_rows)[1])
        return setup.timer(partial(setup.by_bic, table, method, **options), 1)

    for name, n_rows, method in setup.some(
        [
            ("pigs", 500_000, "tree"),
            ("pigs", 200_000, "hc"),
            ("andes", 200_000, "auto"),
            ("alarm", 10**6, "auto"),
        ]
    ):
        one, two = setup.in_turns(*(timer(name, n_rows, method, threads=n) for n in (1, 2)))
        yield {"work": f"{method}, {setup.label(name)}, {n_rows:,} rows", "two threads": one / two}
    for method in ("hc", "auto"):
        shapes = (100, 20_000), (100, 200_000), (1000, 20_000)
        base, more_rows, more_columns = setup.in_turns(*(timer(*x, method) for x in shapes))
        yield {"work": method, "10 × rows": more_rows / base, "10 × columns": more_columns / base}
