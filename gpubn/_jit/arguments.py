"""The types of a kernel's arguments: those that it is compiled for, and those that it checks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int
    # "C" or "F" if it is contiguous in that order, and else "A".
    layout: str


class TupleType(NamedTuple):
    python_type: type
    fields: tuple[str, ...]
    members: tuple[Any, ...]


def described(value: Any) -> Any:
    """An `ArrayType`, a `TupleType`, a number's dtype, or None. It is the same in every process."""
    if isinstance(value, tuple):
        return TupleType(type(value), getattr(value, "_fields", ()), tuple(map(described, value)))
    if value is None:
        return None
    dtype = value.dtype if isinstance(value, np.ndarray) else np.dtype(type(value))
    if dtype.kind not in "biufV" or dtype.hasobject:
        raise TypeError(f"A kernel cannot take a {type(value).__name__} of {dtype}.")
    if isinstance(value, np.ndarray):
        return ArrayType(dtype, value.ndim, "ACF"[_order(value)])
    return dtype


def fingerprint(value: Any) -> Iterator[object]:
    """What compiled code compares each call's arguments with, in the order that it reads them.

    What is not an integer is compared by its address.
    """
    yield type(value)
    if isinstance(value, tuple):
        yield len(value)
        for member in value:
            yield from fingerprint(member)
    elif isinstance(value, np.ndarray):
        dtype = value.dtype
        yield from (value.ndim, _order(value), dtype.num)
        yield dtype if dtype.kind == "V" else ord(dtype.byteorder)


def _order(array: np.ndarray) -> int:
    return 1 if array.flags.c_contiguous else 2 if array.flags.f_contiguous else 0
