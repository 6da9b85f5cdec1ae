"""From a kernel to an object file, by Numba."""

from collections.abc import Callable
from functools import cache, wraps
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types
from numba.core import sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from gpubn._jit.arguments import ArrayType, TupleType
from gpubn._jit.entry import entry_module
from gpubn._jit.language import INSTRUCTIONS, callees
from gpubn._jit.native import MachineCode, Target
from gpubn._progress import show_status

# Numba's manual omits the last three. Code that counts references to arrays would need Numba in
# order to run, and its wrappers for callers in Python and in C take long to compile.
_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def compile_kernel(function: Any, arguments: TupleType, target: Target) -> MachineCode:
    _announce()
    signature = tuple(map(_numba_type, arguments.members))
    with global_compiler_lock:
        dispatcher = numba.njit(signature, **_OPTIONS)(_with_compiled_callees(function))
        compiled = dispatcher.overloads[signature]
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{function.__name__} holds an address. Pass that array to it.")
        module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
        module.link_in(llvm.parse_assembly(str(entry_module(compiled))))
        missing = [
            x.name for x in (*module.functions, *module.global_variables) if x.is_declaration
        ]
        imports = [name for name in missing if not name.startswith("llvm.")]
        return MachineCode(target.machine().emit_object(module), imports)


@cache
def _announce() -> None:
    show_status("Compiling gpubn for this CPU. That takes some seconds, and the result is kept.")


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(kind.dtype), kind.ndim, kind.layout)
    if isinstance(kind, TupleType):
        return types.BaseTuple.from_types([*map(_numba_type, kind.members)], kind.python_type)
    return types.none if kind is None else numba.from_dtype(kind)


def _with_compiled_callees(function: Any) -> Any:
    """A copy of `function` in which the names of this package's functions mean compiled ones."""
    scope = function.__globals__ | {name: _callee(x) for name, x in callees(function).items()}
    return FunctionType(function.__code__, scope, function.__name__)


@cache
def _callee(function: Callable[..., Any]) -> Any:
    if function in INSTRUCTIONS:
        return _intrinsic(function)
    if isinstance(function, FunctionType):
        return register_jitable(**_OPTIONS)(_with_compiled_callees(function))
    return function


def _intrinsic(emit: Callable[..., Any]) -> Any:
    takes, gives = sigutils.normalize_signature(INSTRUCTIONS[emit])

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit(builder, *arguments) or context.get_dummy_value()

    return intrinsic(wraps(emit)(lambda *_: (gives(*takes), generate)))
