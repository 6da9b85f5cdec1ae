"""Running machine code in this process. It needs LLVM's linker, but nothing of Numba."""

import ctypes
import hashlib
import sys
from array import array
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, Self

from llvmlite import binding as llvm

# The function in each object file that Python calls. See `entry.py`.
ENTRY = "gpubn_kernel"
_ENTRY_TYPE = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.py_object, ctypes.c_char_p, ctypes.py_object
)

# Code for one of these levels of x86-64 runs on any maker's CPU that has it, or a higher one.
_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse4.2 ssse3 xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
_LEVELS = {
    "avx512vbmi2": ("x86-64-v4", f"{_V4} avx512vbmi avx512vbmi2 avx512vpopcntdq"),
    "avx512": ("x86-64-v4", _V4),
    "avx2": ("x86-64-v3", _V3),
}


class Target(NamedTuple):
    """A system and a CPU to compile for."""

    name: str
    cpu: str
    features: str

    def machine(self) -> Any:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        family = llvm.Target.from_triple(llvm.get_process_triple())
        # What LLVM's linker needs of each family of CPUs.
        relocation = {"x86": "static", "ppc": "pic"}.get(family.name[:3], "default")
        return family.create_target_machine(self.cpu, self.features, 3, relocation, jit=True)


@cache
def targets() -> list[Target]:
    """All whose code runs here, the best first."""
    try:
        host = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on every system.
        host = llvm.FeatureMap()
    family = llvm.get_process_triple().partition("-")[0]
    # Python without a GIL has longer headers on its objects.
    system = f"{sys.platform}-{family}-{object.__basicsize__}"
    levels = [
        Target(f"{system}-{name}", cpu, ",".join(f"+{each}" for each in needed.split()))
        for name, (cpu, needed) in _LEVELS.items()
        if all(host.get(each) for each in needed.split())
    ]
    cpu, features = llvm.get_host_cpu_name(), host.flatten()
    digest = hashlib.sha256(features.encode()).hexdigest()[:8]
    return levels or [Target(f"{system}-{cpu}-{digest}", cpu, features)]


class MachineCode(NamedTuple):
    object_file: bytes
    # What it takes from the rest of the process, such as Python's functions.
    imports: list[str]

    def to_bytes(self) -> bytes:
        return " ".join(self.imports).encode() + b"\n" + self.object_file

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        imports, _, object_file = content.partition(b"\n")
        return cls(object_file, imports.decode().split())

    def can_be_linked(self) -> bool:
        """LLVM would abort on a missing function, such as one of Numba's own."""
        _open_process()
        return all(llvm.address_of_symbol(name) for name in self.imports)

    def linked(self, fingerprint: list[object]) -> Callable[[tuple[Any, ...]], Any]:
        """A function of the arguments. It gives `NotImplemented` for another fingerprint."""
        engine = _new_engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(self.object_file))
        engine.finalize_object()
        entry = _ENTRY_TYPE(engine.get_function_address(ENTRY))
        # The engine owns the memory of the code, and no address in `words` may be reused.
        entry.needs = engine, fingerprint  # type: ignore[attr-defined]
        words = array("Q", [x if isinstance(x, int) else id(x) for x in fingerprint])
        return partial(entry, RuntimeError, words.tobytes())


def _new_engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), targets()[0].machine())


@cache
def _open_process() -> None:
    """LLVM finds the process's own functions once it has made an engine."""
    _new_engine()
