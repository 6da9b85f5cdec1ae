"""Cutting work into batches whose arrays stay within the cache."""

from collections.abc import Iterator

from gpubn._progress import report_progress

_CELLS = 1 << 18


def batches(n_items: int, cells_each: int, at_least: int = 1) -> Iterator[slice]:
    step = max(_CELLS // max(cells_each, 1), at_least)
    for start in range(0, n_items, step):
        report_progress()
        yield slice(start, start + step)
