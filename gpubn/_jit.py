"""The one way in which this package compiles a loop with Numba."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from gpubn._compiling import listeners

Function = TypeVar("Function", bound=Callable[..., Any])

# Marks an index as not negative. Numba then skips its wrap-around, and the loop can vectorise.
at = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


@cache
def _sources_digest(module: str) -> str:
    """A digest of a module and of each of the package's modules that it draws on."""
    modules = [module]
    for name in modules:
        homes = {
            str(getattr(value, "__module__", "")) for value in vars(sys.modules[name]).values()
        }
        modules += sorted(home for home in homes - set(modules) if home.startswith("gpubn."))
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in modules)
    return hashlib.sha256(b"".join(sources)).hexdigest()


class _SourcesCache(FunctionCache):  # type: ignore[misc]
    """Numba's own key misses an edit to a helper in another file."""

    def _index_key(self, signature: object, codegen: object) -> object:
        return super()._index_key(signature, codegen), _sources_digest(self._py_func.__module__)

    def load_overload(self, signature: object, context: object) -> object:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            for listener in listeners:
                listener()
        return compiled


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _SourcesCache(function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It may not allocate arrays.

    Leaving out the Python wrapper and reference counting makes it quick to compile and to call.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(error_model="numpy", **options)(function)
    # Numba would compile it again for each constant that a caller passes or starts a variable at.
    for_types = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: for_types(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return cast(Function, compiled)


def also_compiled(*functions: Callable[..., Any]) -> None:
    """Let compiled code call plain functions, as it calls a `helper`. Python's stay as they are."""
    for function in functions:
        register_jitable(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function)
