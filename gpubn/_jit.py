"""The one way in which this package compiles a loop, and the only place that decides to.

A kernel is a plain Python function, as is every function that it calls. It runs as it stands where
Numba is missing or the work is too little to pay for loading Numba, and gives the same answer.
Kernels work in arrays that the caller gives them. Neither they nor the functions that they call
may allocate or return a view of an array: Numba refuses to compile that without reference counts.
"""

import hashlib
import os
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from gpubn._progress import show_status

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

# Rough seconds: to import Numba and load cached code; and one run's share of compiling a kernel,
# which later runs find on disk.
LOAD_SECONDS, _COMPILE_SECONDS = 0.5, 0.25
# One pass through the body of a short loop, uncompiled.
_PLAIN_STEP_SECONDS = 5e-7

# Numba's manual omits the last two. Counting references to arrays makes annealing slower, both to
# compile and to run, and the wrapper for callers in C takes a tenth of the time to compile.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_compiling_lock = threading.RLock()


def unsigned(index: Any) -> int:
    """Marks an index as not negative, so that Numba skips its check for wrap-around."""
    return int(index)


def signed(number: Any) -> int:
    """Widens a number to 64 signed bits."""
    return int(number)


def popcount(word: Any) -> int:
    """How many bits of an unsigned 64-bit word are set."""
    return int(word).bit_count()


# What compiled code calls in place of a plain function.
_SUBSTITUTES: dict[Callable[..., Any], Any] = {unsigned: np.uint64, signed: np.int64}


def substitute(plain: Callable[..., Any], compiled: Any) -> None:
    """Have kernels call `compiled`, which Numba must understand, where they name `plain`."""
    _SUBSTITUTES[plain] = compiled


def has_numba() -> bool:
    return sys.modules["numba"] is not None if "numba" in sys.modules else bool(find_spec("numba"))


class Kernel(Generic[Arguments, Answer]):
    """Calling it runs the compiled function, which releases the GIL and is cached on disk."""

    def __init__(self, function: Callable[Arguments, Answer]) -> None:
        self.plain = function
        self._dispatcher: Any = None
        self._plain_seconds = 0.0
        # How many compiled forms it had when their checksums were last written.
        self._n_sealed = 0

    def for_steps(self, n_steps: float) -> Callable[Arguments, Answer]:
        """The quicker form for work of so many loop steps.

        Time spent uncompiled adds up, so a process that does many small jobs compiles in the end.
        """
        if self._dispatcher is not None:
            return self
        self._plain_seconds += n_steps * _PLAIN_STEP_SECONDS
        if self._plain_seconds < 0.02:  # Less than it takes to load even one cached kernel.
            return self.plain
        price = LOAD_SECONDS * ("numba" not in sys.modules) + self.compile_seconds()
        return self if self._plain_seconds > price and has_numba() else self.plain

    def compile_seconds(self) -> float:
        """What this run is charged for compiling: 0 if the disk cache seems to hold the kernel."""
        file = Path(self.plain.__code__.co_filename)
        is_ready = self._dispatcher is not None or is_cached(file, _cache_name(self.plain))
        return 0.0 if is_ready else _COMPILE_SECONDS

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Answer:
        if self._dispatcher is None:
            self._prepare()
        answer: Answer
        try:
            answer = self._dispatcher(*arguments, **named)
        except OSError:
            # The disk is full. Numba holds the code in memory before it tries to save it.
            answer = self._dispatcher(*arguments, **named)
        if len(getattr(self._dispatcher, "overloads", ())) != self._n_sealed:  # NUMBA_DISABLE_JIT.
            self._seal()
        return answer

    def _prepare(self) -> None:
        import numba

        with _compiling_lock:
            if self._dispatcher is not None:
                return
            _set_up_numba()
            function = _with_compiled_helpers(self.plain)
            # Numba's own key would miss an edit to a helper in another file.
            function.__qualname__ = _cache_name(self.plain)
            try:
                dispatcher = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
            except RuntimeError:  # No folder for the cache can be written.
                dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
            # A damaged file would crash every later run. Numba compiles what is missing.
            for file, seal in self._cache_files(dispatcher):
                with suppress(OSError):
                    if not _is_sealed(file, seal):
                        file.unlink()
            self._dispatcher = dispatcher

    def _seal(self) -> None:
        self._n_sealed = len(self._dispatcher.overloads)
        with suppress(OSError):
            for file, seal in self._cache_files(self._dispatcher):
                if not _is_sealed(file, seal):
                    seal.write_bytes(_checksum(file))

    def _cache_files(self, dispatcher: Any) -> list[tuple[Path, Path]]:
        """This kernel's index and machine code, each with the file for its checksum."""
        folder = hasattr(dispatcher, "stats") and dispatcher.stats.cache_path
        files = Path(folder).glob(f"*.{_cache_name(self.plain)}-*.nb[ic]") if folder else ()
        return [(file, file.with_suffix(".crc")) for file in files]


kernel = Kernel


def _is_sealed(file: Path, seal: Path) -> bool:
    return seal.exists() and seal.read_bytes() == _checksum(file)


def _checksum(file: Path) -> bytes:
    return zlib.crc32(file.read_bytes()).to_bytes(4)


def _with_compiled_helpers(function: Any) -> Any:
    """A copy of `function` in which the names of this package's functions mean compiled ones."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        value = scope.get(name)
        if isinstance(value, FunctionType) and value.__module__.startswith("gpubn."):
            scope[name] = _SUBSTITUTES.get(value) or _helper(value)
    return FunctionType(function.__code__, scope, function.__name__)


@cache
def _helper(function: Callable[..., Any]) -> Any:
    from numba.extending import register_jitable

    return register_jitable(**_OPTIONS)(_with_compiled_helpers(function))


@cache
def _announce_compiling() -> None:
    show_status("Compiling gpubn for this CPU. That takes some seconds, and the result is kept.")


@cache
def _set_up_numba() -> None:
    from numba import types
    from numba.core import event
    from numba.extending import intrinsic

    def count_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    substitute(popcount, intrinsic(lambda context, word: (types.int64(types.uint64), count_bits)))

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("gpubn."):
                _announce_compiling()

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@cache
def _cache_name(function: Any) -> str:
    """The kernel's name, with a digest of its own module and of the modules that it draws on."""
    modules = [function.__module__]
    for module in modules:
        values = vars(sys.modules[module]).values()
        homes = {each.__module__ for each in values if isinstance(each, FunctionType | type)}
        modules += sorted(home for home in homes - set(modules) if home.startswith("gpubn."))
    sources = (Path(str(sys.modules[module].__file__)).read_bytes() for module in modules)
    return f"{function.__name__}_{hashlib.sha256(b''.join(sources)).hexdigest()[:12]}"


def is_cached(file: Path, name: str = "*") -> bool:
    """Whether a kernel of this source file is where Numba documents that it keeps its cache."""
    index = f"{file.stem}.{name}-*.nbi"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return any(Path(chosen).glob(f"*/{index}"))
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "numba"
    return any((file.parent / "__pycache__").glob(index)) or any(users.glob(f"*/{index}"))
