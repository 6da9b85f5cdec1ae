"""Telling the user that a kernel is being compiled, without importing Numba to find out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

listeners: list[Callable[[], None]] = []


@contextmanager
def announcing_compilation(callback: Callable[[], None]) -> Iterator[None]:
    """Call back once if a CPU kernel is not in the cache and has to be compiled."""
    once = cache(callback)
    listeners.append(once)
    try:
        yield
    finally:
        listeners.remove(once)
