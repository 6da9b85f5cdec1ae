"""Letting long work at any depth give a search's clock and progress line a turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], None] | None] = ContextVar("progress", default=None)


def report_progress() -> None:
    """Call it several times a second. It raises if the search that asked for the work must stop."""
    if listener := _listener.get():
        listener()


@contextmanager
def on_progress(listener: Callable[[], None] | None) -> Iterator[None]:
    """Inside, and on this thread only, `report_progress` calls `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
