"""One table for many workers: each process packs it once, and each worker takes its own GPU."""

import itertools
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from gpubn._backends import Work, choose_backend, cuda
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset


class _Holdings:
    """What this process holds for one shared table."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.device_of_thread: dict[int, int] = {}
        self.table_on_device: dict[int, PackedTable] = {}


# joblib sends a new copy of a `SharedTable` with every task, so what must last is kept here.
_holdings: dict[str, _Holdings] = {}
_MAX_HOLDINGS = 2
_lock = threading.Lock()


class SharedTable:
    def __init__(self, dataset: Dataset, backend: str, work: Work) -> None:
        self._dataset, self._backend, self._work = dataset, backend, work
        self._name = f"gpubn-{uuid.uuid4().hex}"
        self._first_device = cuda.current_device()

    @contextmanager
    def for_this_worker(self) -> Iterator[PackedTable]:
        with _lock:
            held = self._held()
            device = self._device(held)
        with cuda.on_device(device) if held.backend == "cuda" else nullcontext():
            with _lock:
                if device not in held.table_on_device:
                    table = PackedTable(self._dataset, held.backend, self._work.threads)
                    held.table_on_device[device] = table
            yield held.table_on_device[device]

    def close(self) -> None:
        _holdings.pop(self._name, None)
        shutil.rmtree(self._tickets, ignore_errors=True)

    def _held(self) -> _Holdings:
        if self._name not in _holdings:
            # A worker process is never told that a job is over.
            if len(_holdings) == _MAX_HOLDINGS:
                del _holdings[next(iter(_holdings))]
            _holdings[self._name] = _Holdings(choose_backend(self._backend, self._work))
        return _holdings[self._name]

    def _device(self, held: _Holdings) -> int:
        if held.backend != "cuda" or cuda.device_count() == 1:
            return 0
        thread = threading.get_ident()
        if thread not in held.device_of_thread:
            turn = self._first_device + self._take_ticket()
            held.device_of_thread[thread] = turn % cuda.device_count()
        return held.device_of_thread[thread]

    @property
    def _tickets(self) -> Path:
        return Path(tempfile.gettempdir(), self._name)

    def _take_ticket(self) -> int:
        """A number that no other worker on this machine has. Only one can make each folder."""
        for number in itertools.count():
            with suppress(FileExistsError):
                (self._tickets / str(number)).mkdir(parents=True)
                break
        return number
