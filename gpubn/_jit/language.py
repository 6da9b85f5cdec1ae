"""What a kernel may call beside plain functions, and which source it is made from."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

# The signature of each function that emits LLVM.
INSTRUCTIONS: dict[Callable[..., Any], str] = {}


def instruction(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Marks a function that emits LLVM. Kernels call it without its first argument, the builder.

    `signature` is in Numba's notation, such as `"void(int64, float64)"`.
    """

    def mark(emit: Callable[..., Any]) -> Callable[..., Any]:
        INSTRUCTIONS[emit] = signature
        return emit

    return mark


def unsigned(index: Any) -> int:
    """Marks an index as not negative, so that Numba skips its check for wrap-around."""
    return int(index)


def signed(number: Any) -> int:
    """Widens a number to 64 signed bits."""
    return int(number)


def popcount(word: Any) -> int:
    """How many bits of an unsigned 64-bit word are set."""
    return int(word).bit_count()


@instruction("int64(uint64)")
def _popcount(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


_SUBSTITUTES: dict[Any, Any] = {unsigned: np.uint64, signed: np.int64, popcount: _popcount}


def substitute(plain: Callable[..., Any], compiled: Any) -> None:
    """Have kernels call `compiled`, which Numba must understand, where they name `plain`."""
    _SUBSTITUTES[plain] = compiled


def callees(function: Any) -> dict[str, Any]:
    """What compiled code calls for each of this package's functions that `function` names."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {
        name: _SUBSTITUTES.get(value, value)
        for name, value in named.items()
        if isinstance(value, FunctionType) and value.__module__.startswith("gpubn.")
    }


def _reached(function: Any) -> list[Any]:
    reached = [function]
    for each in reached:
        new = (x for x in callees(each).values() if x not in reached)
        reached += [x for x in new if isinstance(x, FunctionType)]
    return reached


def source_digest(function: Any) -> str:
    """It changes with any module that the kernel draws on, and with the way that it is compiled."""
    modules = sorted({each.__module__ for each in _reached(function)})
    digests = [_compiler_digest(), *map(_module_digest, modules)]
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]


def matches_source(function: Any) -> bool:
    """False if the files have been edited or upgraded since the kernel was imported."""
    codes = [each.__code__ for each in _reached(function)]
    files = {code.co_filename for code in codes}
    modules = [compile(Path(file).read_bytes(), file, "exec") for file in files]
    return all(any(code in module.co_consts for module in modules) for code in codes)


@cache
def _compiler_digest() -> bytes:
    stems = "arguments", "compiler", "entry", "language", "native"
    files = map(Path(__file__).with_stem, stems)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def _module_digest(name: str) -> bytes:
    """Constants are compiled in, and may be imported from elsewhere."""
    module = sys.modules[name]
    constants = [value for value in vars(module).values() if isinstance(value, int | float)]
    source = Path(str(module.__file__)).read_bytes()
    return hashlib.sha256(source + repr(constants).encode()).digest()
