"""Packing a table that is kept in blocks, each where it is."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter

import numpy as np

from gpubn._arrays import Integers, Positions, Words, module_of, to_host
from gpubn._backends import Work, backend_status, choose_backend
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend
from gpubn._backends.summed import Shard, SummedBackend
from gpubn._table import Dataset, find_repeats


class GatheredMasks(RowMasks):
    """They have no bits of their own. Work that asks for the very rows gathers the table."""

    _whole: Callable[[], RowMasks]

    @classmethod
    def of(cls, dataset: Dataset, were_set: Sequence[int]) -> RowMasks:
        plain = RowMasks.numbered(dataset.is_incomplete, np.array(were_set, np.int64))
        masks = cls(*plain._replace(n_rows=dataset.n_rows))
        # Without any mask, only the number of rows matters.
        needed = dataset if len(plain.bits) else dataset.select([])
        masks._whole = cache(lambda: plain.for_rows(needed.codes, needed.intervened))
        return masks

    def _common(self, masks: Positions) -> Words:
        return self._whole()._common(masks)


def whole_weights(block: Dataset, unit: float) -> Integers | None:
    if block.weights is None:
        return None
    return np.asarray(np.rint(to_host(block.weights) / unit), np.int64)


def packed_in_blocks(
    dataset: Dataset, masks: RowMasks, unit: float, total: int, backend: str, work: Work
) -> tuple[Backend, str]:
    """With the name of the back end that most blocks took. `total` is in units."""
    masks = RowMasks(*masks)
    stays = dataset.is_on_device and backend in ("auto", "cuda") and backend_status("cuda").usable
    blocks = dataset.in_blocks(work.threads, on_device=stays)
    shards = blocks.mapped(partial(_shard, masks, unit, backend, work))
    names = Counter(shards.listed(attrgetter("name")))
    ((name, _),) = names.most_common(1)
    if stays:
        # Its one block can be scored there too.
        return shards.summed(attrgetter("backend")), name
    return SummedBackend(shards, np.maximum(dataset.arities, 1), masks, total), name


def _shard(masks: RowMasks, unit: float, backend: str, work: Work, block: Dataset) -> Shard:
    codes, weights = block.codes, whole_weights(block, unit)
    masks, is_on_host = masks.for_rows(codes, block.intervened), module_of(codes) is np
    if is_on_host and (repeats := find_repeats(block)) is not None:
        codes, masks = codes.take(repeats.examples, axis=1), masks.take(repeats.examples)
        weights = repeats.pooled(weights)
    name = choose_backend(backend if is_on_host else "cuda", work)
    shard = Shard(name, codes, np.maximum(block.arities, 1), masks, weights)
    if name != "cuda":
        _ = shard.backend  # So that it is kept packed.
    return shard
