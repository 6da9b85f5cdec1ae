import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.labels import frame_of
from gpubn._table import encode_row
from tests.network import brute


def assert_drawn_from(sample, rows, chances):
    counts = sample.astype(str).value_counts().reindex(pd.MultiIndex.from_frame(rows), fill_value=0)
    expected = len(sample) * chances / chances.sum()
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 3).all()


# Large samples take a quicker path.
@pytest.mark.parametrize("n", [900, 40_000])
@pytest.mark.parametrize("seed", range(4))
def test_samples_follow_the_joint_table_given_any_evidence(seed, n):
    network = brute.small_network(seed, n=5)
    rows, chances = brute.joint(network)
    assert_drawn_from(network.sample(n, seed=seed), rows, chances)
    evidence = network.sample(1).iloc[0, :2].to_dict()
    sample = network.sample(n, evidence=evidence, seed=seed)
    assert_drawn_from(sample, rows, brute.given(rows, chances, evidence))


@pytest.mark.parametrize("seed", range(4))
def test_missing_values_are_filled_from_their_posterior(seed):
    network = brute.random_network(seed, n=6)
    rows, chances = brute.joint(network)
    row = network.sample(1).iloc[:, seed % 3 :: 3]
    codes = encode_row(network._variables, row.iloc[0].to_dict(), "row")[:, None]
    filled = RowElimination(network._model, codes.repeat(20_000, 1)).completed(
        np.random.default_rng(0)
    )
    sample = frame_of(network._variables, filled)
    assert_drawn_from(sample, rows, brute.given(rows, chances, row.iloc[0]))


def test_a_sample_is_categorical_and_fixed_by_its_seed():
    network = gpubn.example()
    sample = network.sample(100, seed=3)
    assert {name: list(sample[name].cat.categories) for name in sample} == network.states
    assert sample.equals(network.sample(100, seed=3))
    assert not sample.equals(network.sample(100, seed=4))
    assert network.sample(0, evidence={"dysp": "yes"}).shape == (0, 8)


def test_the_last_of_255_states_is_drawn():
    network = gpubn.Network({"a": range(255)}, {"a": [0.5, *[0] * 253, 0.5]})
    assert set(network.sample(5000)["a"]) == {0, 254}


def test_very_rare_evidence_costs_nothing():
    sample = brute.two_step(first=(1e-30, 1)).sample(5000, evidence={"A": "n"})
    assert (sample["B"] == "y").mean() == pytest.approx(0.1, abs=0.02)


def test_a_network_too_dense_to_eliminate_is_sampled_all_the_same():
    sample = brute.grid(14, 8).sample(50, evidence={"13_13": 2})
    assert sample["13_13"].tolist() == [2] * 50
    assert sample["0_0"].nunique() > 4


@pytest.mark.parametrize(("n", "message"), [(-1, "whole"), (2.5, "whole"), (10**15, "memory")])
def test_a_bad_size_is_refused(n, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.example().sample(n)
