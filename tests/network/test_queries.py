import math
import warnings

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError
from tests.network import brute

COPY = gpubn.Network(
    {"A": [0, 1], "B": [0, 1], "C": [0, 1]},
    {"A": [0.5, 0.5], "B": np.eye(2), "C": [0.5, 0.5]},
    {"B": ["A"]},
)
RARE = brute.two_step(first=(1e-9, 1 - 1e-9))


def question(network, seed):
    rng = np.random.default_rng(seed)
    row = network.sample(1, seed=seed).iloc[0]
    targets = list(rng.permutation(row.index)[: rng.integers(1, 4)])
    return targets, row[rng.random(len(row)) < 0.4].to_dict()


@pytest.mark.parametrize("seed", range(21))
def test_exact_answers_match_the_joint_table(seed):
    network = brute.small_network(seed)
    rows, chances = brute.joint(network)
    targets, evidence = question(network, seed)
    found = network.query(targets, evidence)
    expected = brute.posterior(rows, chances, targets, evidence)
    assert list(found.index.names) == targets
    assert found.to_dict() == pytest.approx(expected.to_dict(), abs=1e-12)

    best = network.most_probable(evidence)
    assert best.items() >= evidence.items()
    top = brute.given(rows, chances, evidence).max()
    assert brute.given(rows, chances, best).sum() == pytest.approx(top)


@pytest.mark.parametrize("method", ["rejection", "weighting"])
@pytest.mark.parametrize("seed", range(6))
def test_sampled_answers_lie_within_epsilon(method, seed):
    network = brute.random_network(seed)
    targets, evidence = question(network, seed)
    found = network.query(targets, evidence, method=method, seed=seed)
    assert (found - network.query(targets, evidence)).abs().max() < 0.015
    assert found.attrs["samples"] >= 10_874
    assert found.equals(network.query(targets, evidence, method=method, seed=seed))


def test_rejection_reports_hoeffdings_sample_size():
    attrs = brute.two_step().query("A", {"B": "y"}, method="rejection").attrs
    assert (attrs["samples"], attrs["error_is"]) == (10_874, "bound")
    assert attrs["drawn"] == pytest.approx(10_874 / 0.31, rel=0.05)


@pytest.mark.parametrize("method", ["rejection", "weighting"])
def test_a_relative_error_holds_for_the_rarest_state(method):
    found = gpubn.example().query("tub", method=method, error="relative", epsilon=0.05)
    assert found["yes"] == pytest.approx(0.0104, rel=0.05)
    assert found.attrs["samples"] >= 3 * math.log(2 / 0.015) / (0.0104 * 0.05**2)


def test_a_relative_error_does_not_wait_for_an_impossible_state():
    found = COPY.query("B", {"A": 1}, method="rejection", error="relative", epsilon=0.1)
    assert found.tolist() == [0, 1]


def test_rare_evidence_ends_rejection_with_advice_that_works():
    with pytest.raises(GpubnError, match=r"too rare.*weighting"):
        RARE.query("B", {"A": "n"}, method="rejection")
    found = RARE.query("B", {"A": "n"}, method="weighting")
    assert found["y"] == pytest.approx(0.1, abs=0.015)
    assert found.attrs["error_is"] == "estimate"


@pytest.mark.parametrize(
    "ask",
    [
        lambda evidence: COPY.query("C", evidence),
        lambda evidence: COPY.query("A", evidence),
        lambda evidence: COPY.query("C", evidence, method="rejection"),
        lambda evidence: COPY.query("C", evidence, method="weighting"),
        COPY.most_probable,
        lambda evidence: COPY.sample(5, evidence=evidence),
    ],
)
def test_impossible_evidence_is_an_error(ask):
    with pytest.raises(GpubnError, match="probability zero"):
        ask({"A": 0, "B": 1})


@pytest.mark.parametrize("method", ["exact", "weighting"])
def test_much_evidence_does_not_underflow(method):
    network = brute.star(300)
    evidence = {name: 1 for name in network.states if name != "cause"}
    assert network.query("cause", evidence, method=method)[0] == pytest.approx(0.5, abs=0.015)


def test_a_state_made_vanishingly_rare_is_not_lost():
    """Its chance falls to 1e-600, and then other evidence rules out the only other state."""
    signs = [f"x{at}" for at in range(200)]
    tables = {"cause": [0.5, 0.5], "proof": np.eye(2)}
    tables |= dict.fromkeys(signs, ((0.999, 0.001), (0.001, 0.999)))
    parents = {name: ["cause"] for name in (*signs, "proof")}
    network = gpubn.Network(dict.fromkeys(tables, (0, 1)), tables, parents)
    evidence = dict.fromkeys(signs, 0) | {"proof": 1}
    assert network.query("cause", evidence).tolist() == [0, 1]
    assert network.most_probable(evidence)["cause"] == 1
    assert network.sample(5, evidence=evidence)["cause"].tolist() == [1] * 5


def test_an_elimination_too_large_is_refused_with_the_way_out():
    network = brute.grid(14, 8)
    with pytest.raises(GpubnError, match=r"hardest around '\d+_\d+', needs .* GB.*weighting"):
        network.query("13_13")
    assert network.query("13_13", method="weighting")[0] == pytest.approx(1 / 8, abs=0.015)
    with pytest.raises(GpubnError, match=r"joint table.*fewer variables"):
        network.query(list(network.states))


def test_an_intervention_changes_effects_but_not_causes():
    network = brute.two_step()
    assert network.intervene({"B": "y"}).query("A")["y"] == pytest.approx(0.3)
    assert network.intervene({"A": "y"}).query("B")["y"] == pytest.approx(0.8)
    assert not network.intervene({"B": "y"}).graph.edges
    assert network.query("A", {"B": "y"})["y"] == pytest.approx(0.774194, abs=1e-6)
    with pytest.raises(GpubnError, match="not a missing value"):
        network.intervene({"B": None})


def test_intervening_across_an_undecided_edge_warns():
    rows = pd.DataFrame({"rain": [0, 0, 0, 1, 1, 1, 1, 0] * 20, "mud": ([0] * 4 + [1] * 4) * 20})
    result = gpubn.learn(rows, "hc", backend="numpy")
    learned = gpubn.fit(result, rows, backend="numpy")
    for name in rows:
        with pytest.warns(gpubn.GpubnWarning, match=f"setting '{name}'.*→.*tiers") as caught:
            learned.intervene({name: 1})
        assert len(caught) == 1
    tiers = gpubn.Constraints(tiers=[["rain"], ["mud"]])
    decided = gpubn.learn(rows, "hc", constraints=tiers, backend="numpy")
    with warnings.catch_warnings(action="error"):
        learned.intervene({"rain": 1, "mud": 0})
        for graph in (decided, result.graph, [("rain", "mud")]):
            gpubn.fit(graph, rows, backend="numpy").intervene({"rain": 1})


@pytest.mark.parametrize("value", [1, "1", 1.0, np.int64(1), " 1 "])
def test_evidence_matches_the_number_that_it_spells(value):
    assert brute.two_step((0, 1)).query("B", {"A": value})[1] == pytest.approx(0.8)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "NA"])
def test_a_missing_value_in_the_evidence_is_summed_out(missing):
    assert brute.two_step().query("B", pd.Series({"A": missing}))["y"] == pytest.approx(0.31)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": "Z"}, "Unknown variable 'Z'"),
        ({"variables": []}, "at least one"),
        ({"variables": ["A", "A"]}, "'A' stands twice"),
        ({"evidence": {"Z": "y"}}, "'Z' in evidence"),
        ({"evidence": {"B": "maybe"}}, "'B' has no state 'maybe'.*'n', 'y'"),
        ({"evidence": {"B": ["n", "maybe"]}}, "'B' has no state 'maybe'"),
        ({"evidence": ["B"]}, "as a dict"),
        ({"method": "gibbs"}, "exact, rejection, weighting"),
        ({"epsilon": 0}, "epsilon"),
        ({"delta": 1}, "delta"),
        ({"error": "small"}, "absolute, relative"),
        ({"seed": -1}, "seed"),
        ({"method": "rejection", "epsilon": 1e-9}, "larger epsilon"),
    ],
)
def test_bad_questions_are_named(arguments, message):
    with pytest.raises(GpubnError, match=message):
        brute.two_step().query(**{"variables": "A"} | arguments)
