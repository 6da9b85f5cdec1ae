"""The likeliest row, removed edges, and numbers that an intervention has set."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import gpubn


@pytest.fixture
def network(clinic_network):
    return clinic_network


@pytest.mark.parametrize(
    "evidence",
    [
        {"dead": "yes", "sex": "m"},
        {"age": 60, "level": 1, "dose": 3},
        {"age": 45, "level": 6},
        {"dose": 6, "sex": "m", "stage": "a"},
    ],
)
def test_the_likeliest_row_is_that_of_a_plain_search(network, evidence):
    free = [x for x in network.continuous if x not in evidence]
    states = {x: own for x, own in network.states.items() if x not in evidence}

    def climbed(chosen):
        def loss(numbers):
            row = evidence | dict(zip([*states, *free], [*chosen, *numbers], strict=True))
            return -network.log_probability(pd.DataFrame([row])).item()

        return -minimize(loss, [50.0 * (x == "age") for x in free]).fun if free else -loss([])

    row = network.most_probable(evidence)
    assert row.items() >= evidence.items()
    best = max(map(climbed, product(*states.values())))
    assert network.log_probability(pd.DataFrame([row])).item() == pytest.approx(best, abs=1e-5)


def test_the_likeliest_row_takes_no_range(network):
    with pytest.raises(gpubn.GpubnError, match="not a range"):
        network.most_probable({"age": slice(1, 2)})


def test_a_removed_edge_leaves_what_a_fit_to_a_large_sample_finds(network, tmp_path):
    rows = network.sample(100_000, seed=3)
    for parent, child in network.graph.edges:
        edited = network.without_edge(parent, child)
        assert set(network.graph.edges) - set(edited.graph.edges) == {(parent, child)}
        others = list(edited.graph.pred[child])
        local, family = "conditional" if child == "dose" else "additive", [*others, child]
        numbers = [x for x in family if x in network.continuous]
        graph = [(x, child) for x in others]
        fitted = gpubn.fit(graph, rows[family], local=local, continuous=numbers)
        edited.save(tmp_path / "edited.json")
        found = gpubn.load(tmp_path / "edited.json").coefficients(child)
        errors = (found - fitted.coefficients(child)).abs()
        # An intercept lies far outside the ages, and so is the least certain.
        assert (errors.pop("intercept") < 0.2).all()
        assert (errors < 0.05).all(axis=None)


def test_a_removed_edge_is_exact_in_a_mixture_of_normals(network):
    edited = network.without_edge("age", "dose")
    for sex in "fm":
        old, new = (x.query("dose", {"sex": sex}) for x in (network, edited))
        np.testing.assert_allclose(new, old, rtol=1e-9)


def test_a_table_loses_an_edge_beside_continuous_variables(clinic):
    network = gpubn.fit("[sex][stage|sex][level|stage]", clinic, continuous="auto")
    edited = network.without_edge("sex", "stage")
    np.testing.assert_allclose(edited.query("stage"), network.query("stage"))


@pytest.mark.parametrize("value", [3, slice(3, 4)])
@pytest.mark.parametrize("target", ["dead", "dose", "sex"])
def test_evidence_cannot_contradict_a_number_that_was_set(network, target, value):
    with pytest.raises(gpubn.GpubnError, match="probability zero"):
        network.intervene({"level": 2}).query(target, {"level": value})


def test_a_row_cannot_contradict_it_either(network, clinic):
    treated = network.intervene({"level": 2})
    with pytest.raises(gpubn.GpubnError, match="probability zero"):
        treated.predict_proba(clinic[:3], "dead")
    found = treated.predict_proba(clinic[:3].assign(level=2), "dead")
    np.testing.assert_allclose(found, [treated.query("dead")] * 3)
