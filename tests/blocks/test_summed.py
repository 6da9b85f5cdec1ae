"""Counts that are added up over blocks give the integers of the whole table."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from gpubn._backends import summed
from gpubn._backends.selftest import Case, wrong_calls
from gpubn._backends.summed import Shard, SummedBackend
from gpubn._blocks import LocalBlocks
from gpubn._table import load, row_hashes
from tests.backends.contract import MASKED
from tests.blocks.support import never_gathered, stored


def in_three(name, codes, arities, masks):
    def shard(rows):
        return Shard(name, codes[:, rows], arities, masks.take(rows), None)

    parts = np.split(np.arange(codes.shape[1]), [70, 71])
    shards = LocalBlocks(parts.copy, on_disk=True).mapped(shard)
    return SummedBackend(shards, arities, masks, codes.shape[1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("masks", [{}, MASKED], ids=["complete", "masked"])
@pytest.mark.parametrize("weights", [None, "heavy"])
@pytest.mark.parametrize("max_counts", [1 << 20, 150], ids=["dense", "cramped"])
def test_every_call_agrees_with_numpy(monkeypatch, max_counts, weights, masks, seed):
    monkeypatch.setattr(summed, "_MAX_COUNTS", max_counts)
    case = Case([3, 2, 1, 4, 7], 300, weights, seed, **masks)
    assert not wrong_calls(partial(in_three, "numpy"), case)


def test_on_each_back_end(backend):
    assert not wrong_calls(partial(in_three, backend), Case([3, 2, 4], 300, "light", **MASKED))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_rows", [900, 700_000])
def test_the_sample_is_the_rows_at_even_steps_of_weight_in_the_order_of_hashes(n_rows, is_weighted):
    random = np.random.default_rng(0)
    rows = random.integers(4, size=(n_rows, 12)) * (random.random((n_rows, 1)) < 0.7)
    weights = random.integers(1, 5, n_rows) if is_weighted else np.ones(n_rows, int)
    dataset = load(pd.DataFrame(rows), {"weights": weights} if is_weighted else {})
    order, size = np.argsort(row_hashes(dataset)), min(n_rows // 3, 1 << 16)
    steps = (np.arange(size) + 0.5) / size * weights.sum()
    expected = dataset.codes[:, order[np.searchsorted(weights[order].cumsum(), steps, "right")]]
    with never_gathered():
        for table in (dataset, stored(dataset.take(random.permutation(n_rows)), n_rows // 7)):
            assert np.array_equal(table.sample(size).codes, expected)
            assert table.n_distinct() == pytest.approx(len(set(row_hashes(dataset))), rel=0.03)
