"""Blocks on the workers of a Dask cluster.

Each block is a future, so the scheduler makes again whatever a dead worker took with it. A pass is
one task for each worker, which adds up its own blocks' answers, so only one sum comes from each.
"""

from __future__ import annotations

import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import compress
from typing import Any

import cloudpickle
import distributed

from gpubn._blocks import Answer, Block, Blocks, LocalBlocks, added, as_it_is, then
from gpubn._errors import GpubnError
from gpubn._progress import report_progress

_SECONDS_TO_LISTEN = 0.1


@dataclass
class Kept:
    """A block on a worker. Dask moves or spills things by their size, and would not see this."""

    block: Any

    def __sizeof__(self) -> int:
        return self._n_bytes

    @cached_property
    def _n_bytes(self) -> int:
        arrays: list[pickle.PickleBuffer] = []
        rest = cloudpickle.dumps(self.block, 5, arrays.append)
        return len(rest) + sum(array.raw().nbytes for array in arrays)


@dataclass(frozen=True)
class ClusterBlocks(Blocks[Block]):
    client: distributed.Client
    # Each of a `Kept`.
    futures: Sequence[distributed.Future]
    view: Callable[[Any], Block] = as_it_is

    def summed(
        self,
        work: Callable[..., Answer],
        *each: Iterable[Any],
        add: Callable[[Answer, Answer], Answer] = added,
    ) -> Answer:
        own, sums = self._items(each), []
        for worker, numbers in self._by_worker().items():
            task = partial(_summed, self.view, work, add, [own[at] for at in numbers])
            sums.append(self._submit(worker, task, *(self.futures[at] for at in numbers)))
        answers = self.client.gather(_finished(sums))
        return reduce(add, (pickle.loads(zlib.decompress(x)) for x in answers))  # type: ignore[no-any-return]

    def mapped(self, change: Callable[..., Answer], *each: Iterable[Any]) -> Blocks[Answer]:
        """A worker gets no more tasks than it has threads, or others would take blocks from it."""
        own, waiting, made = self._items(each), self._by_worker(), {}
        threads, running = self.client.nthreads(), dict[distributed.Future, str | None]()
        free = [worker for worker in waiting for _ in range(threads.get(worker, 1))]
        # As a future, the work travels once to each worker, and not with every task.
        shared = self._submit(None, partial(as_it_is, partial(_changed, self.view, change)))
        while free:
            for worker in free:
                if waiting[worker]:
                    task = partial(_called, own[at := waiting[worker].pop(0)])
                    made[at] = self._submit(worker, task, shared, self.futures[at])
                    running[made[at]] = worker
            done = _finished([*running], "FIRST_COMPLETED") if running else []
            free = [running.pop(future) for future in done]
        return ClusterBlocks(self.client, [made[at] for at in sorted(made)])

    def viewed(self, change: Callable[[Block], Answer]) -> Blocks[Answer]:
        return ClusterBlocks(self.client, self.futures, then(self.view, change))

    def only(self, are_kept: Sequence[bool]) -> Blocks[Block]:
        return replace(self, futures=list(compress(self.futures, are_kept)))

    def _items(self, each: tuple[Iterable[Any], ...]) -> list[tuple[Any, ...]]:
        return [own for _, *own in zip(self.futures, *each, strict=False)]  # type: ignore[misc]

    def _by_worker(self) -> dict[str | None, list[int]]:
        """The numbers of each worker's blocks. One that was lost just now has no worker."""
        if self.client.status == "closed" or any(future.cancelled() for future in self.futures):
            raise GpubnError(
                "This table's rows were on a Dask cluster whose client has been closed or "
                "restarted. Make the Table again, and use it while the client is open."
            )
        holders, found = self.client.who_has(_finished(self.futures)), defaultdict(list)
        for number, future in enumerate(self.futures):
            found[min(holders.get(future.key, ()), default=None)].append(number)
        return dict(sorted(found.items(), key=lambda pair: pair[1]))

    def _submit(self, worker: str | None, task: partial[Any], *blocks: Any) -> distributed.Future:
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self.client.submit(task, *blocks, pure=False, **where)


def on_cluster(
    client: distributed.Client, frame: Any, read: Callable[[Any], Block]
) -> Blocks[Block]:
    """A block for each partition of a Dask DataFrame. The partition itself is not kept."""
    kept = frame.map_partitions(then(read, Kept), meta=(None, object), enforce_metadata=False)
    return ClusterBlocks(client, client.compute(kept.to_delayed()))


def _finished(
    futures: Sequence[distributed.Future], when: str = "ALL_COMPLETED"
) -> list[distributed.Future]:
    """Those that are done, in their order. The first that failed raises its error here."""
    is_enough = all if when == "ALL_COMPLETED" else any
    while not is_enough(future.done() for future in futures):
        report_progress()
        with suppress(TimeoutError):
            distributed.wait(futures, _SECONDS_TO_LISTEN, when)
    for future in futures:
        if future.done() and future.status != "finished":
            future.result()
    return [future for future in futures if is_enough is all or future.done()]


# What runs on a worker


def _summed(
    view: Callable[[Any], Any],
    work: Callable[..., Answer],
    add: Callable[[Answer, Answer], Answer],
    items: list[tuple[Any, ...]],
    *kept: Kept,
) -> bytes:
    """Counts are mostly small numbers in wide types, so they shrink to a fraction."""
    threads = distributed.get_worker().state.nthreads
    blocks = LocalBlocks(lambda: kept, lambda each: view(each.block), threads=threads)
    answer = blocks.summed(work, *zip(*items, strict=True), add=add)
    return zlib.compress(cloudpickle.dumps(answer), 1)


def _called(items: tuple[Any, ...], work: Callable[..., Kept], kept: Kept) -> Kept:
    return work(items, kept)


def _changed(
    view: Callable[[Any], Any], change: Callable[..., Any], items: tuple[Any, ...], kept: Kept
) -> Kept:
    return Kept(change(view(kept.block), *items))
