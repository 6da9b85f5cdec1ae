"""Objects that wait on disk, because memory is short."""

import mmap
import pickle
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

from gpubn._errors import GpubnError

# Compiled loops read whole vectors.
_ALIGNMENT = 64


class Handle(NamedTuple):
    start: int
    # The pickle, and then each of its arrays, as offsets from the start.
    spans: list[slice]


class Spill:
    """One temporary file. It has no name, so it goes with the process however that ends."""

    def __init__(self) -> None:
        self._lock, self.n_bytes = threading.Lock(), 0
        try:
            self._file = tempfile.TemporaryFile(prefix="gpubn-", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from error
        weakref.finalize(self, self._file.close)

    def put(self, value: object) -> Handle:
        arrays: list[pickle.PickleBuffer] = []
        parts = [memoryview(pickle.dumps(value, 5, buffer_callback=arrays.append))]
        parts += (array.raw() for array in arrays)
        with self._lock:
            handle = Handle(_rounded_up(self.n_bytes, mmap.ALLOCATIONGRANULARITY), [])
            self.n_bytes = handle.start
            try:
                for part in parts:
                    if len(part):
                        self.n_bytes = self._file.seek(_rounded_up(self.n_bytes, _ALIGNMENT))
                    offset = self.n_bytes - handle.start
                    handle.spans.append(slice(offset, offset + len(part)))
                    self.n_bytes += len(part)
                    while len(part):
                        part = part[self._file.write(part) :]
            except OSError as error:
                # A notebook keeps the error, and through it this object.
                with suppress(OSError):
                    self._file.truncate(handle.start)
                raise _no_room(error) from error
        return handle

    def get(self, handle: Handle) -> Any:
        """Its arrays are read only as far as they are used. Writing to them changes no other."""
        size, file = handle.spans[-1].stop, self._file.fileno()
        view = memoryview(mmap.mmap(file, size, access=mmap.ACCESS_COPY, offset=handle.start))
        pickled, *arrays = (view[span] for span in handle.spans)
        return pickle.loads(pickled, buffers=arrays)


def _rounded_up(n_bytes: int, step: int) -> int:
    return -(-n_bytes // step) * step


def _no_room(error: OSError) -> GpubnError:
    return GpubnError(
        f"The table is too large for the memory allowed, and cannot be kept on disk in "
        f"{tempfile.tempdir or 'the temporary folder'}: {error.strerror}. Free some space there, "
        "name another folder in TMPDIR, or raise GPUBN_MEMORY."
    )
