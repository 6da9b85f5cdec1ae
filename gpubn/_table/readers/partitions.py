"""Dask DataFrames. With a cluster, each partition is read where it is and stays there."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import cloudpickle

from gpubn._blocks import Blocks, LocalBlocks
from gpubn._memory import allowed_memory, require_memory
from gpubn._names import Name
from gpubn._table.raw import RawBlocks, RawTable, from_numbers
from gpubn._table.readers import read_raw

# Without a cluster, a frame is computed whole if it then takes no more than this share of memory.
_SHARE_OF_MEMORY = 0.25
_TELLING_ROWS = 4096


def current_client() -> Any:
    """The cluster on which Dask would compute, or None."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client

    client = getattr(get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def partitions_of(frame: Any, wanted: Callable[[Name], bool]) -> RawBlocks | None:
    """None if it is best computed whole."""
    names = list(read_raw(frame._meta, wanted=wanted).names)
    needed = [at for at, name in enumerate(names) if wanted(name)]
    if len(needed) < len(names):
        frame = frame.iloc[:, needed]
    blocks: Blocks[RawTable]
    if (client := current_client()) is not None:
        from gpubn._cluster import on_cluster

        blocks = on_cluster(client, frame, partial(_compact, names, needed))
    else:
        if 0 < _rough_bytes(frame) <= _SHARE_OF_MEMORY * allowed_memory():
            return None
        parts = frame.to_delayed()

        def computed() -> Iterator[Any]:
            return (part.compute() for part in parts)

        # They wait on disk, so that each is computed once.
        read = LocalBlocks(computed, partial(_compact, names, needed), on_disk=True)
        blocks = read.mapped(cloudpickle.dumps).viewed(pickle.loads)
    sizes = blocks.listed(attrgetter("n_rows"))
    header = RawTable(names, sum(sizes), _nowhere)
    lengths = [min(size, _TELLING_ROWS) for size in sizes if size]
    n_short = lengths.index(max(lengths)) if lengths else 0
    return RawBlocks(header, blocks.only([size > 0 for size in sizes]), n_short=n_short)


def computed_whole(frame: Any) -> Any:
    work = "This work cannot be done in blocks, and computing the whole Dask DataFrame"
    require_memory(2 * _rough_bytes(frame), work, "Pass a sample of it, or fewer columns.")
    return frame.compute()


def _rough_bytes(frame: Any) -> int:
    first = frame.get_partition(0).memory_usage(deep=True).sum().compute()
    return int(first * frame.npartitions)


def _compact(names: list[Name], needed: list[int], partition: Any) -> RawTable:
    """A partition with its columns read once, which mostly takes a byte a cell."""
    raw, floats, columns = read_raw(partition), {}, {}
    for place, at in enumerate(needed):
        if (numbers := raw.floats(place)) is None:
            columns[at] = raw.load(place)
        else:
            floats[at] = numbers
    load = partial(_column, names, floats, columns)
    return RawTable(names, raw.n_rows, load, raw.index, floats=floats.get)


def _column(names: list[Name], floats: dict[int, Any], columns: dict[int, Any], at: int) -> Any:
    return columns[at] if at in columns else from_numbers(names[at], floats[at])


def _nowhere(at: int) -> Any:
    raise AssertionError("Only the blocks have cells.")
