"""The error and the warning that users see, and the checks that every entry point shares."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType

_MAX_OF_ROUNDS = 5
_HELD: ContextVar[list[str] | None] = ContextVar("held warnings", default=None)


class GpubnError(ValueError):
    """A fault that the user can mend. The message names the cause and the way out."""


class GpubnWarning(UserWarning):
    """gpubn doubts the table or its own answer, or had to give something up."""


def warn(message: str) -> None:
    """Raise a `GpubnWarning` that points at the user's own line."""
    import inspect

    if (held := _HELD.get()) is not None:
        held.append(message)
        return
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "gpubn":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, GpubnWarning, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings and raise none, so that a caller can choose among them."""
    token = _HELD.set(held := list[str]())
    try:
        yield held
    finally:
        _HELD.reset(token)


def warn_of_rounds(held: Sequence[list[str]], rounds: str) -> None:
    """One warning with the commonest of those that were held in each round, such as a fold."""
    counts = Counter(text for own in held for text in dict.fromkeys(own))
    if common := counts.most_common(_MAX_OF_ROUNDS):
        warn("\n".join(f"In {n:,} of {len(held):,} {rounds}: {text}" for text, n in common))


def check_choice(option: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise GpubnError(f"Unknown {option} {value!r}. Choose from: {', '.join(choices)}.")
    return value


def check_whole(option: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise GpubnError(f"{option} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def check_positive(option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise GpubnError(f"{option} must be a number above 0, not {value!r}.")
    return float(value)


def check_not_negative(option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise GpubnError(f"{option} must be a number, 0 or more, not {value!r}.")
    return float(value)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a library that only an install extra brings."""
    try:
        return import_module(module)
    except ImportError as error:
        raise GpubnError(
            f"{purpose} needs {module.split('.')[0]}. Install gpubn with its '{extra}' extra."
        ) from error
