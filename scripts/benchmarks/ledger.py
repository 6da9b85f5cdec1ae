"""What the CUDA path costs the host: its seconds, its waits and its traffic. It needs no GPU.

Each case runs three times. The first run puts the `cuda` back end's questions to `cpu` and records
the answers. The second is the real host code on an idle device, with those answers in place of the
kernels'. The third is plain `cpu` on one thread.
"""

import time
from collections import deque
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.gpu import cases
from benchmarks.idle_device import idle_device
from gpubn._backends import build_backend
from gpubn._families import set_sizes
from gpubn._learning.plan import make_plan
from gpubn._regression.design import sum_products
from gpubn._scoring.packed import PackedTable
from gpubn.search._enumeration import enumerate_sets
from gpubn.search._monitor import Monitor

_ACCOUNTS = ("syncs", "launches", "bytes_up", "bytes_down", "backend_seconds")


def ledger(setup):
    for name, (make_table, work) in cases(setup).items():
        yield {"case": name} | accounts(make_table(), work)


def accounts(table, work):
    answers = deque()
    with idle_device() as device:
        from gpubn._backends.cuda.moments import sum_products as on_device

        def recorded_products(*arguments):
            answers.append(sum_products(*arguments))
            return answers[-1].copy()

        def played_products(*arguments):
            _in_backend(device, on_device, *arguments)
            return answers.popleft()

        with _patched(partial(_recorder, table, answers), recorded_products):
            work(deepcopy(table), backend="cuda", threads=1)
        _start_up()
        device.traffic.clear()
        with _patched(partial(_player, device, answers), played_products):
            host_seconds, answer = _timed(work, table, "cuda")
    cpu_seconds, expected = _timed(work, table, "cpu")
    return {account: device.traffic[account] for account in _ACCOUNTS} | {
        "host_seconds": host_seconds,
        "cpu_seconds": cpu_seconds,
        "cpu_over_host": cpu_seconds / host_seconds,
        "same_answer": answer == expected and not answers,
    }


@contextmanager
def _patched(build, products):
    with (
        patch("gpubn._scoring.packed.build_backend", build),
        patch("gpubn._backends.cuda.moments.sum_products", products),
    ):
        yield


def _start_up():
    """What a process does only once is left out, as compiling is for `cpu`."""
    build_backend("cuda", np.zeros((1, 1), np.uint8), np.full(1, 2, np.int32), 1)


def _timed(work, table, backend):
    # A table remembers its sample, for which each run must pay.
    table = deepcopy(table)
    began = time.process_time()
    answer = work(table, backend=backend, threads=1)
    return time.process_time() - began, answer


class _Relay:
    """It stands for `cuda`, and gives each question to `answer` with the back end that it holds."""

    def __init__(self, backend, answer):
        from gpubn._backends.cuda.backend import CudaBackend

        self._backend, self._answer, self.batch_size = backend, answer, CudaBackend.batch_size

    def reweighted(self, weights):
        return _Relay(self._backend.reweighted(weights), self._answer)

    def __getattr__(self, call):
        return partial(self._answer, self._backend, call)


def _recorder(table, answers, name, *packed):
    if name != "cuda":
        return build_backend(name, *packed)

    def answer(backend, call, *arguments):
        if call != "undominated":
            answers.append(getattr(backend, call)(*arguments))
            return deepcopy(answers[-1])
        # `cpu` leaves the listing to the search.
        dataset, max_parents = table._dataset, arguments[2]
        problem = make_plan(dataset.index, score="bic").problem(PackedTable(dataset, "cpu"))
        families = enumerate_sets(problem, Monitor(), max_parents).families
        answers.append(_as_winners(families, problem.n))
        return families

    return _Relay(build_backend("cpu", *packed), answer)


def _player(device, answers, name, *packed):
    def answer(backend, call, *arguments):
        recorded = answers.popleft()
        if call == "undominated":
            # How much comes down depends on the answer here, so the device must give it.
            device.downloads += np.array([len(recorded)]), recorded.ravel()
            return _in_backend(device, backend.undominated, *arguments)
        _in_backend(device, getattr(backend, call), *arguments)
        return recorded

    if name != "cuda":
        return build_backend(name, *packed)
    return _Relay(_in_backend(device, build_backend, name, *packed), answer)


def _in_backend(device, call, *arguments):
    """Of the host's seconds, these go on packing, planning and copying, and not on the search."""
    began = time.process_time()
    answer = call(*arguments)
    device.traffic["backend_seconds"] += time.process_time() - began
    return answer


def _as_winners(families, n):
    """The families as the kernel `keep_undominated` writes them."""
    from gpubn._backends.cuda.subsets import Numbering

    children, parents, scores = families
    numbering = Numbering(n, parents.shape[1])
    numbers = np.take(numbering.starts, set_sizes(parents))
    for place, members in enumerate(parents.T, 1):
        numbers += numbering.binomials[place, np.maximum(members, 0)]
    return np.column_stack([numbers * n + children, scores])
