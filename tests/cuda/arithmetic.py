"""CuPy's own array operations for the stand-in, worked out by NumPy under CuPy's rules.

An operation refuses a host array beside a device one, except as an index. Its answer is on the
device even where NumPy's is a scalar, and only `get` brings an array back.
"""

import operator
from functools import partial

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.cuda.standin import DeviceArray

# Those that the package asks of CuPy. Any other is refused, since CuPy may lack it.
FUNCTIONS = [
    "arange",
    "bincount",
    "count_nonzero",
    "flatnonzero",
    "full",
    "interp",
    "isnan",
    "nanmax",
    "nanmin",
    "ones",
    "searchsorted",
    "stack",
    "unique",
    "where",
]
METHODS = [
    "any",
    "argmax",
    "astype",
    "copy",
    "item",
    "max",
    "min",
    "ravel",
    "reshape",
    "round",
    "sum",
    "take",
]


def with_arithmetic(cupy, monkeypatch):
    def bare(value, is_index=False):
        if isinstance(value, tuple | list) and not is_index:
            return type(value)(map(bare, value))
        if isinstance(value, tuple):
            return tuple(bare(x, is_index=True) for x in value)
        if isinstance(value, np.ndarray) and not is_index:
            raise TypeError("CuPy does not mix its arrays with NumPy's.")
        return getattr(value, "_cells", value)

    def wrapped(answer):
        if isinstance(answer, tuple):
            return tuple(map(wrapped, answer))
        is_array = isinstance(answer, np.ndarray | np.generic)
        return DeviceArray(cupy, np.asarray(answer)) if is_array else answer

    def applied(function, *given, **named):
        return wrapped(function(*bare(given), **{key: bare(x) for key, x in named.items()}))

    def ufunc(self, function, method, *given, **named):
        assert method == "__call__", f"CuPy has no {function.__name__}.{method}."
        return applied(function, *given, **named)

    def dispatched(self, function, types, given, named):
        return getattr(cupy, function.__name__)(*given, **named)

    def method(name, self, *given, **named):
        return wrapped(getattr(self._cells, name)(*bare(given, is_index=True), **named))

    def assign(self, index, value):
        self._cells[bare(index, is_index=True)] = bare(value)

    def allocated(shape, dtype=float, byte=0):
        flat = cupy._allocated(int(np.prod(shape)), dtype, byte)
        return DeviceArray(cupy, flat._cells.reshape(shape), flat)

    upload = cupy.asarray
    added = {name: x for name, x in vars(NDArrayOperatorsMixin).items() if callable(x)} | {
        "__array_ufunc__": ufunc,
        "__array_function__": dispatched,
        "__getitem__": lambda self, index: wrapped(self._cells[bare(index, is_index=True)]),
        "__setitem__": assign,
        "__iter__": lambda self: map(wrapped, self._cells),
        "__cuda_array_interface__": None,
        "__dlpack__": None,
        "__dlpack_device__": lambda self: (2, 0),
        **{f"__{x.__name__}__": lambda self, x=x: x(self._cells) for x in (bool, int, float)},
        **{x: property(operator.attrgetter(f"_cells.{x}")) for x in ("size", "ndim", "itemsize")},
        **{x: lambda *given, x=x, **named: method(x, *given, **named) for x in METHODS},
        "T": property(lambda self: wrapped(self._cells.T)),
    }
    for name, value in added.items():
        monkeypatch.setattr(DeviceArray, name, value, raising=False)
    vars(cupy).update({name: partial(applied, getattr(np, name)) for name in FUNCTIONS})
    cupy.zeros, cupy.empty = allocated, partial(allocated, byte=0x5A)
    cupy.asarray = lambda x, *to: x if isinstance(x, DeviceArray) else upload(np.asarray(x, *to))
    cupy.from_dlpack = lambda x: getattr(x, "exported", x)
