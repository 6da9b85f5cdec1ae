"""Sharing a batch among threads. They last for one call, which is safe across a fork."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Less work than this does not pay for starting a thread.
_LEAST_SECONDS_A_THREAD = 1e-3
# More work than this is cut finer, so that no thread waits long for another.
_EVEN_SECONDS = 4e-3
# Python hears Ctrl-C only between chunks.
_MOST_SECONDS_A_CHUNK = 0.05


def in_chunks(
    work: Callable[[int, int], None],
    size: int,
    seconds_each: float,
    threads: int,
    *,
    singly: bool = False,
) -> None:
    """Call `work(first, last)` on ranges that cover `range(size)`; `singly` for uneven items."""
    seconds = size * seconds_each
    threads = max(min(threads, size, int(seconds / _LEAST_SECONDS_A_THREAD)), 1)
    # Several chunks a thread even out their costs; a short batch is best counted whole.
    wanted = (
        1
        if threads == 1
        else threads * min(max(size // (8 * threads), int(seconds / _EVEN_SECONDS), 1), 16)
    )
    n_chunks = min(max(wanted, int(seconds / _MOST_SECONDS_A_CHUNK)), size)
    if singly and threads > 1:
        n_chunks = size
    if n_chunks == 1:
        work(0, size)
        return
    left = deque(range(n_chunks))

    def drain() -> None:
        try:
            while True:
                try:
                    chunk = left.popleft()
                except IndexError:
                    return
                work(chunk * size // n_chunks, (chunk + 1) * size // n_chunks)
        finally:
            left.clear()

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(drain) for _ in range(threads - 1)]
        drain()
    for other in others:
        other.result()
