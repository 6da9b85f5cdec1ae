"""The covariance of a design, whose columns the device makes."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._backends.selftest import wrong_products
from tests.cuda.standin import emulated


def from_device(design, codes, numbers, weights):
    import cupy

    return from_host(design, cupy.asarray(codes), cupy.asarray(numbers), weights)


def from_host(*arguments):
    from gpubn._backends.cuda.moments import sum_products

    return sum_products(*arguments)


@pytest.mark.parametrize("products", [from_host, from_device])
@pytest.mark.parametrize(
    ("memory", "n_blocks"), [(1 << 30, {2}), (300_000, range(4, 40)), (2000, {0})]
)
def test_the_sums_are_those_of_the_host_in_any_memory(
    emulator, monkeypatch, products, memory, n_blocks
):
    monkeypatch.setenv("GPUBN_CUDA_MEMORY", str(memory))
    with emulated(emulator("plain")) as cupy:
        assert not wrong_products(products, 14, 701)
    assert cupy.launched.count("count_products") in n_blocks


@pytest.mark.gpu
@pytest.mark.parametrize("products", [from_host, from_device])
def test_the_sums_of_a_long_table_are_those_of_the_host(products):
    assert not wrong_products(products, 40, 200_001)


def test_the_default_finds_the_same_curves_and_graph_on_every_back_end(backend):
    random = np.random.default_rng(0)
    x, *noise = random.normal(size=(4, 400))
    rows = pd.DataFrame({"x": x, "cost": np.exp(x + noise[0]), "u": x**2 + noise[1] / 2})
    rows["answer"] = np.digitize(x + noise[2], [-1, 0, 1, 2])
    rows["group"] = np.where(rows["u"] + random.logistic(size=400) > 1, "a", "b")
    expected, found = (gpubn.learn(rows, "hc", backend=x) for x in ("numpy", backend))
    assert "curves" in {note.kind for note in found.notes}
    assert [*found.graph.edges] == [*expected.graph.edges]
    assert found.score == pytest.approx(expected.score, rel=1e-9)
