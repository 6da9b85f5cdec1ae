"""The one way in which this package compiles a loop, and the only place that decides to.

A kernel is a plain Python function, as is every function that it calls. It runs as it stands where
Numba is missing or the work is too little to pay for compiling, and gives the same answer.
Kernels work in arrays that the caller gives them. Neither they nor the functions that they call
may allocate or return a view of an array: Numba refuses to compile that without reference counts.
A kernel takes arrays, numbers, None and tuples of those, and returns numbers or nothing.

Numba takes half a second to start, so it is imported only to compile. What it makes is plain
machine code, which `cache.py` keeps on disk and `native.py` runs.
"""

import hashlib
import inspect
import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from gpubn._errors import GpubnError
from gpubn._jit import cache
from gpubn._jit.arguments import described, fingerprint
from gpubn._jit.language import (
    instruction,
    matches_source,
    popcount,
    signed,
    source_digest,
    substitute,
    unsigned,
)
from gpubn._progress import compiling

if TYPE_CHECKING:
    from gpubn._jit.native import MachineCode

__all__ = [
    "Kernel",
    "has_numba",
    "instruction",
    "is_cached",
    "kernel",
    "popcount",
    "signed",
    "substitute",
    "unsigned",
]

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

# Rough seconds: to load cached code; to start Numba; and one run's share of compiling a kernel,
# which later runs find on disk.
_LOAD_SECONDS, _NUMBA_SECONDS, _COMPILE_SECONDS = 0.02, 0.5, 0.25
# One pass through the body of a short loop, uncompiled.
_PLAIN_STEP_SECONDS = 5e-7

_preparing = threading.Lock()


def has_numba() -> bool:
    return sys.modules["numba"] is not None if "numba" in sys.modules else bool(find_spec("numba"))


def is_cached(file: Path) -> bool:
    """Whether the disk seems to hold a kernel of this source file."""
    return cache.holds(f"{file.stem}.")


class Kernel(Generic[Arguments, Answer]):
    """Calling it runs the compiled function, which releases the GIL and is cached on disk."""

    def __init__(self, function: Callable[Arguments, Answer]) -> None:
        self.plain = function
        # One for each set of types that it has been called with.
        self._forms: tuple[Callable[[tuple[Any, ...]], Any], ...] = ()
        self._plain_seconds = 0.0

    def for_steps(self, n_steps: float) -> Callable[Arguments, Answer]:
        """The quicker form for work of so many loop steps.

        Time spent uncompiled adds up, so a process that does many small jobs compiles in the end.
        """
        if self._forms:
            return self
        self._plain_seconds += n_steps * _PLAIN_STEP_SECONDS
        if self._plain_seconds < _LOAD_SECONDS or not has_numba():
            return self.plain
        price = _NUMBA_SECONDS * ("numba" not in sys.modules) + _COMPILE_SECONDS
        return self if self._plain_seconds > price or cache.holds(self._name) else self.plain

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Answer:
        values = (
            inspect.signature(self.plain).bind(*arguments, **named).args if named else arguments
        )
        answer: Answer
        for form in (tried := self._forms):
            if (answer := form(values)) is not NotImplemented:
                return answer
        if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
            return self.plain(*arguments, **named)
        with _preparing:
            if self._forms is tried:  # Or else another thread has added one, which may suit.
                self._forms = (*tried, self._machine_code(values).linked([*fingerprint(values)]))
        return self(*arguments, **named)

    @cached_property
    def _name(self) -> str:
        module = self.plain.__module__.rpartition(".")[2]
        return f"{module}.{self.plain.__name__}.{source_digest(self.plain)}"

    def _machine_code(self, values: tuple[Any, ...]) -> "MachineCode":
        from gpubn._jit.native import MachineCode, targets

        types = described(values)
        name = f"{self._name}.{hashlib.sha256(repr(types).encode()).hexdigest()[:12]}"
        for target in targets():
            content = cache.read(f"{name}.{target.name}")
            if content and (code := MachineCode.from_bytes(content)).can_be_linked():
                return code
        with compiling():
            try:
                from gpubn._jit.compiler import compile_kernel
            except ImportError as error:
                raise GpubnError(f"Numba cannot be imported ({error}). Reinstall it.") from error
            code = compile_kernel(self.plain, types, targets()[0])
            if matches_source(self.plain):  # Or old code would be kept under the new one's name.
                cache.write(f"{name}.{targets()[0].name}", code.to_bytes())
        return code


kernel = Kernel
