"""Machine code on disk: what came with the package, and what has been compiled since."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

# `hatch_build.py` fills it when the package is built.
BUILT = Path(__file__).parent / "built"


def _users_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("NUMBA_CACHE_DIR") or Path(home, "gpubn"))


def holds(prefix: str) -> bool:
    return any(any(folder.glob(f"{prefix}*.kernel")) for folder in (BUILT, _users_folder()))


def read(name: str) -> bytes | None:
    """A damaged file, which could crash every later run, counts as missing."""
    for folder in (BUILT, _users_folder()):
        with suppress(OSError):
            sealed = (folder / f"{name}.kernel").read_bytes()
            if sealed[:4] == _checksum(sealed[4:]) and sealed[4:]:
                return sealed[4:]
    return None


def write(name: str, content: bytes) -> None:
    """With no room or no right to write, the next run compiles again.

    A file that is half written, by this process or another, fails its checksum.
    """
    with suppress(OSError):
        (folder := _users_folder()).mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.kernel").write_bytes(_checksum(content) + content)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
