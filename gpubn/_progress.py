"""Progress: long work at any depth gives the search's clock a turn, and the user gets a line."""

import sys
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


def is_terminal() -> bool:
    """Whether standard error is a terminal. It may be None, or a logger that can only write."""
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()


def show_status(text: str, end: str = "\n") -> None:
    """Write to standard error, if the program has one. A terminal's unfinished line is replaced."""
    if sys.stderr is not None:
        print("\r\x1b[K" * is_terminal() + text, end=end, file=sys.stderr)
