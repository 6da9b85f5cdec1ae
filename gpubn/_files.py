"""Writing a file so that an existing one is replaced only by a complete one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from gpubn._errors import GpubnError

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Refuse an output path that cannot be written; call it before long work."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise GpubnError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise GpubnError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise GpubnError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft with the same file name, which takes the place of `path` on success."""
    target = check_writable(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".gpubn-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise GpubnError(f"Cannot write {path}: {error.strerror or error}.") from error
