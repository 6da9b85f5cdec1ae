"""The counting kernels beside a matrix product and the machine's limits, and as tables grow."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

import gpubn
from gpubn._backends import build_backend
from gpubn._backends.cpu.layout import TILE, aligned_zeros
from gpubn._backends.cpu.vectors import BLOCK, LANES, MOST_ROWS, add_rows, count_block
from gpubn._backends.terms import Term
from gpubn._scoring.scorer import padded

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


@numba.njit(nogil=True)
def _popcounts(words, out, times):
    for _ in range(times):
        count_block(
            words.ctypes.data, words.ctypes.data + 8 * BLOCK * TILE, TILE, TILE, out.ctypes.data
        )


@numba.njit(nogil=True)
def _row_additions(rows, numbers, out, times):
    for _ in range(times):
        add_rows(
            rows.ctypes.data, rows.shape[1], numbers.ctypes.data, MOST_ROWS, 0, 0, out.ctypes.data
        )


def _popcount_loop(times):
    _popcounts(aligned_zeros(2 * BLOCK * TILE), aligned_zeros(BLOCK), times)


def kernels(setup):
    """One thread. A limit is the kernel's innermost loop alone, on data in the nearest cache."""
    times, n, n_rows = setup.scaled(100_000), setup.scaled(1000), setup.scaled(100_000)
    codes, arities = np.ascontiguousarray(uniform(n_rows, n).T), np.full(n, 3, dtype=np.int32)
    packing, backend = setup.timed(partial(build_backend, "cpu", codes, arities, 1))

    def record(kernel, unit, done, seconds, limit):
        return {
            "kernel": kernel,
            unit: done / seconds / 1e9,
            "limit": limit / 1e9,
            "share": done / seconds / limit,
        }

    limit = times * BLOCK**2 * TILE * 64 / setup.timed(partial(_popcount_loop, times))[0]
    seconds = setup.timed(partial(backend.pairs, TERM))[0]
    yield record("popcount", "bits a ns", (2 * n) ** 2 / 2 * n_rows, seconds, limit)

    numbers = np.arange(MOST_ROWS + 16, dtype=np.uint32)
    loop = partial(
        _row_additions, aligned_zeros(256, LANES), numbers, aligned_zeros(64 * LANES), times
    )
    limit = times * MOST_ROWS * LANES * 64 / setup.timed(loop)[0]
    family = np.zeros(8, dtype=np.int32), padded([range(1, 4)] * 8)
    seconds = setup.timed(partial(backend.additions, TERM, *family))[0]
    yield record("sorted rows", "bits a ns", 8 * 2 * n * n_rows, seconds, limit)

    limit = codes.nbytes / setup.timed(codes.copy)[0]
    yield record("packing, against a copy", "cells a ns", codes.size, packing, limit)


def scaling(setup):
    loop = partial(_popcount_loop, setup.scaled(500_000))
    with ThreadPoolExecutor(2) as pool:
        both = setup.timed(
            lambda: [each.result() for each in [pool.submit(loop), pool.submit(loop)]]
        )
    yield {"work": "the bare popcount loop", "two threads": 2 * setup.timed(loop)[0] / both[0]}

    def timer(name, n_rows, method, **options):
        table = gpubn.Table(setup.sample(name, n_rows)[1])
        return setup.timer(partial(setup.learn, table, method, **options), 1)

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
