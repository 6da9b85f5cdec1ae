"""Sets of states, likelihoods and ranges, in every method, against the whole joint table."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from tests.network import brute


@pytest.fixture(scope="module", params=range(12))
def case(request):
    network = brute.small_network(request.param)
    return network, brute.mixed_evidence(network, request.param), *brute.joint(network)


def test_every_posterior_is_that_of_the_joint(case):
    network, evidence, rows, chances = case
    found = network.marginals(evidence)
    assert list(found) == list(network.states)
    for name, posterior in found.items():
        expected = brute.posterior(rows, chances, [name], evidence)
        np.testing.assert_allclose(posterior, expected, atol=1e-12)
        alone = network.query(name, evidence)
        pd.testing.assert_series_equal(posterior, alone, atol=1e-12)
        assert posterior.attrs == alone.attrs


def test_the_best_explanation_and_joint_queries_weigh_the_evidence(case):
    network, evidence, rows, chances = case
    weights = brute.given(rows, chances, evidence)
    best = brute.given(rows, weights, network.most_probable(evidence))
    assert best.sum() == pytest.approx(weights.max())
    pair = list(evidence)[:2]
    expected = brute.posterior(rows, chances, pair, evidence)
    np.testing.assert_allclose(network.query(pair, evidence), expected, atol=1e-12)


def test_samplers_weigh_the_evidence(case):
    network, evidence, *_ = case
    exact, drawn = network.marginals(evidence), network.sample(20_000, evidence=evidence)
    for method in ("rejection", "weighting"):
        for name, found in network.marginals(evidence, method=method).items():
            np.testing.assert_allclose(found, exact[name], atol=0.02)
    for name, expected in exact.items():
        shares = drawn[name].value_counts(normalize=True, sort=False)
        np.testing.assert_allclose(shares, expected, atol=0.02)


def test_all_posteriors_survive_evidence_that_underflows():
    network = brute.star(400)
    found = network.marginals({f"x{at}": 1 for at in range(399)})
    np.testing.assert_allclose(found["cause"], [0.5, 0.5])
    np.testing.assert_allclose(found["x399"], [0.99, 0.01])


def test_a_tree_that_is_too_large_offers_sampling():
    network = brute.grid(22, 4)
    with pytest.raises(gpubn.GpubnError, match="weighting"):
        network.marginals()
    found = network.marginals(method="weighting", epsilon=0.1)
    np.testing.assert_allclose(found["21_21"], 0.25, atol=0.05)


@pytest.fixture(scope="module")
def ages():
    frame = pd.DataFrame({"age": np.arange(100) + 0.5, "kids": np.arange(100) % 4})
    frame.loc[0, "age"] = np.nan
    table = gpubn.Table(frame, bins={"age": [18, 40, 65]}, missing="state")
    return gpubn.fit([("age", "kids")], table, backend="numpy")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "bounds", "possible"),
    [
        ("age", slice(18, 65), [1, 2]),
        ("age", slice(None, 40), [0, 1]),
        ("age", slice(65, None), [3]),
        ("age", slice(None), [0, 1, 2, 3]),
        ("age", slice(30, 30), [1]),
        ("kids", slice(1, 2), [1, 2]),
        ("kids", slice(1.5, None), [2, 3]),
    ],
)
def test_a_range_stands_for_the_states_that_it_covers(ages, name, bounds, possible):
    assert np.flatnonzero(ages.query(name, {name: bounds})).tolist() == possible


def test_a_range_that_splits_a_bin_says_so(ages):
    with pytest.warns(gpubn.GpubnWarning, match="ends inside a bin"):
        assert np.flatnonzero(ages.query("age", {"age": slice(30, 50)})).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "rules out all"),
        ({"yes": 0, "no": 0}, "rules out all"),
        ({"yes": -1, "no": 2}, "0 or more"),
        ({"yes": np.nan}, "0 or more"),
        ({"yes": "much"}, "needs a number"),
        (["yes", "perhaps"], "no state 'perhaps'"),
        (slice(1, 2), "needs numbers"),
        (slice(2, 1), "lower end first"),
        (slice(1, 5, 2), "has a step"),
    ],
)
def test_evidence_that_says_nothing_sound_is_refused(value, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.example().marginals({"xray": value})


def test_a_range_of_bins_must_run_upwards(ages):
    with pytest.raises(gpubn.GpubnError, match="lower end first"):
        ages.query("kids", {"age": slice("70", "20")})


@pytest.mark.parametrize(
    ("evidence", "message"),
    [({"age": (20, 70)}, r"give slice\(20, 70\)"), ({"kids": {2: 0.8}}, "that state certain")],
)
def test_evidence_that_hardly_means_what_it_says_warns(ages, evidence, message):
    with pytest.warns(gpubn.GpubnWarning, match=message):
        ages.marginals(evidence)


def test_impossible_evidence_is_named():
    with pytest.raises(gpubn.GpubnError, match=r"probability zero.*lung=yes"):
        gpubn.example().marginals({"lung": ["yes"], "either": {"no": 2}})
