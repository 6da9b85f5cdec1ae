"""Writing a file so that an existing one is replaced only by a complete one."""

import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from gpubn._errors import GpubnError, warn

PathLike: TypeAlias = str | os.PathLike[str]

# A command sets this on Ctrl-C. A search then returns what it has, which may fill a new file but
# must not take the place of an old one.
interrupted = threading.Event()


def check_writable(path: PathLike) -> Path:
    """Refuse an output path that cannot be written; call it before long work."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise GpubnError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise GpubnError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise GpubnError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    if target.exists() and _is_read_only(target):
        raise GpubnError(
            f"Cannot write {path}: the file is read-only. Choose another name, or make it writable."
        )
    return target


def _is_read_only(file: Path) -> bool:
    """A rename would replace it all the same, and `os.access` allows root everything."""
    anyone_writes = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return not (file.stat().st_mode & anyone_writes and os.access(file, os.W_OK))


def is_spared(path: PathLike) -> bool:
    """Whether a file must stay as it is after Ctrl-C. If so, the user is told."""
    if spared := interrupted.is_set() and Path(path).expanduser().exists():
        warn(f"{path} is left as it was, since the work was interrupted.")
    return spared


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft with the same file name, which takes the place of `path` on success."""
    target = check_writable(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".gpubn-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if is_spared(path):
                return
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise GpubnError(f"Cannot write {path}: {error.strerror or error}.") from error
