"""The one way in which this package compiles a loop with Numba."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _folder_digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()


class _FolderCache(FunctionCache):  # type: ignore[misc]
    """Numba's own key misses an edit to a helper in a neighbouring file."""

    def _index_key(self, signature: object, codegen: object) -> object:
        folder = Path(inspect.getfile(self._py_func)).parent
        return super()._index_key(signature, codegen), _folder_digest(folder)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _FolderCache(function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It may not allocate arrays.

    Leaving out the Python wrapper and reference counting makes it quick to compile and to call.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
