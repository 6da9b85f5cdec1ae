"""Queries, samples, densities and files of networks with regressions."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpubn
from gpubn._network.conditionals import Logistic, plain_terms
from scripts.benchmarks.linear import linear_rows


@pytest.fixture(scope="module")
def gaussian():
    edges, rows = linear_rows(7, 3, 300)
    return gpubn.fit(edges, rows * np.arange(1, 8) + 5, local="additive")


@pytest.fixture
def network(clinic_network):
    return clinic_network


@pytest.fixture(scope="module")
def many(clinic_network):
    return clinic_network.sample(400_000, seed=1)


def joint(network):
    """The means and the covariance, from X = a + BX + noise."""
    terms = pd.concat([network.coefficients(x) for x in range(7)], ignore_index=True)
    inverse = np.linalg.inv(np.eye(7) - terms.reindex(columns=range(7)).fillna(0).to_numpy())
    return inverse @ terms["intercept"], inverse * terms["sd"].to_numpy() ** 2 @ inverse.T


def given(means, covariance, target, seen, values):
    slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, target])
    variance = covariance[target, target] - slopes @ covariance[seen, target]
    return means[target] + slopes @ (values - means[seen]), np.sqrt(variance)


@pytest.mark.parametrize("seen", [[], [1], [2, 4, 6], [1, 2, 3, 4, 5, 6]])
def test_gaussian_queries_follow_the_joint_covariance(gaussian, seen):
    values = np.arange(len(seen)) * 3.0
    evidence = dict(zip(seen, values, strict=True))
    every = gaussian.marginals(evidence)
    for target in set(range(7)) - set(seen):
        mean, sd = given(*joint(gaussian), target, seen, values)
        expected = [mean, sd, *stats.norm(mean, sd).ppf([0.025, 0.5, 0.975])]
        for found in (gaussian.query(target, evidence), every[target]):
            assert list(found.index) == ["mean", "sd", "2.5%", "50%", "97.5%"]
            assert found.tolist() == pytest.approx(expected)
            assert found.attrs["exact"]


def test_rows_with_missing_values_have_the_density_and_mean_of_the_joint_normal(gaussian):
    means, covariance = joint(gaussian)
    rows = gaussian.sample(20).mask(np.random.default_rng(0).random((20, 7)) < 0.3)
    logs, predicted = gaussian.log_probability(rows), gaussian.predict(rows, 3)
    for at, row in enumerate(rows.to_numpy()):
        seen = np.flatnonzero(~np.isnan(row))
        normal = stats.multivariate_normal(means[seen], covariance[np.ix_(seen, seen)])
        assert logs[at] == pytest.approx(normal.logpdf(row[seen]))
        seen = seen[seen != 3]
        assert predicted[at] == pytest.approx(given(means, covariance, 3, seen, row[seen])[0])


def test_an_intervention_moves_only_descendants(gaussian):
    graph = gaussian.graph
    cause = max(graph, key=lambda x: graph.in_degree(x) * graph.out_degree(x))
    low, high = (gaussian.intervene({cause: value}).marginals() for value in (0, 1))
    assert high[cause].tolist() == [1, 0, 1, 1, 1]
    for x in set(graph) - {cause}:
        paths = map(nx.utils.pairwise, nx.all_simple_paths(graph, cause, x))
        effect = sum(np.prod([gaussian.coefficients(b)[a].item() for a, b in p]) for p in paths)
        assert high[x]["mean"] - low[x]["mean"] == pytest.approx(effect, abs=1e-9)


def test_a_sample_gives_the_coefficients_back(network, many, clinic_edges):
    again = gpubn.fit(clinic_edges, many.head(20_000), continuous="auto")
    for name in ("stage", "dose", "level", "dead"):
        ours, theirs = again.coefficients(name), network.coefficients(name)
        assert ours.to_numpy() == pytest.approx(theirs.to_numpy(), rel=0.08, abs=0.04)


def test_sampled_queries_agree_with_the_rows_of_a_large_sample(network, many):
    kept = many[(many["dead"] == "yes") & many["dose"].between(0, 3)]
    evidence = {"dead": "yes", "dose": slice(0, 3)}
    for method in ("exact", "rejection", "weighting"):
        age, stage = (network.query(x, evidence, method=method) for x in ("age", "stage"))
        assert not age.attrs["exact"]
        expected = [kept["age"].mean(), kept["age"].std(), kept["age"].median()]
        assert age[["mean", "sd", "50%"]].tolist() == pytest.approx(expected, abs=0.3)
        shares = kept["stage"].value_counts(normalize=True, sort=False)
        assert stage.tolist() == pytest.approx(shares.tolist(), abs=0.02)
    drawn = network.sample(20_000, evidence=evidence)
    assert drawn["level"].mean() == pytest.approx(kept["level"].mean(), abs=0.05)


def test_a_state_whose_blanket_is_observed_has_an_exact_posterior(network, clinic):
    row = clinic.iloc[[3, 3, 3]].assign(stage=["a", "b", "c"])
    joints = np.exp(network.log_probability(row).to_numpy())
    found = network.query("stage", row.iloc[0].drop("stage"))
    assert found.attrs["exact"]
    assert found.tolist() == pytest.approx(joints / joints.sum())
    assert network.predict_proba(row, "stage").iloc[0].tolist() == pytest.approx(found.tolist())


def test_json_keeps_every_regression(network, clinic, tmp_path):
    edited = network.intervene({"age": 60})
    for own in (network, edited):
        own.save(tmp_path / "n.json")
        loaded = gpubn.load(tmp_path / "n.json")
        assert loaded.continuous == ["level", "age", "dose"]
        assert loaded.log_probability(clinic).equals(own.log_probability(clinic))
    assert loaded.cpt("sex", counts=True)["(rows)"].item() == len(clinic)


@pytest.mark.parametrize(
    "damage",
    [{"sd": [-1.0]}, {"coefficients": [[1.0]]}, {"form": "logistic"}, {"form": "table"}],
)
def test_a_damaged_regression_is_refused(network, tmp_path, damage):
    network.save(path := tmp_path / "n.json")
    document = json.loads(path.read_text())
    document["variables"][0] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(gpubn.GpubnError, match="'level'"):
        gpubn.load(path)


@pytest.mark.parametrize(
    "question",
    [
        lambda network: network.query(["age", "sex"]),
        lambda network: network.query("sex", {"age": "old"}),
        lambda network: network.query("sex", {"age": np.inf}),
        lambda network: network.intervene({"age": {1: 0.5, 2: 0.5}}),
        lambda network: network.predict_proba(pd.DataFrame({"sex": ["f"]}), "age"),
        lambda network: network.with_cpt("age", [1.0]),
    ],
)
def test_a_question_that_needs_states_gets_a_message(network, question):
    with pytest.raises(gpubn.GpubnError, match="continuous"):
        question(network)


@pytest.mark.parametrize(
    "edge", [("stage", "dose"), ("sex", "level"), ("age", "level"), ("stage", "dead")]
)
def test_a_new_parent_of_a_regression_has_no_influence(network, clinic, edge, tmp_path):
    network.with_edge(*edge).save(tmp_path / "wider.json")
    wider = gpubn.load(tmp_path / "wider.json")
    assert wider.graph.has_edge(*edge)
    expected = network.log_probability(clinic).to_numpy()
    assert wider.log_probability(clinic).to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(("member", "arity"), [(0, 3), (2, 2), (3, 4)])
def test_a_logistic_family_weighs_all_states_of_a_member_at_once(member, arity):
    rng = np.random.default_rng(0)
    own = Logistic(plain_terms((3, 0, 2)), rng.normal(0, 5, (3, 5)))
    family = [rng.integers(n, size=20) if n else rng.normal(size=20) for n in (3, 0, 2, 4)]
    expected = []
    for state in reversed(range(arity)):
        family[member][:] = state
        expected.insert(0, own.log_density(family))
    np.testing.assert_allclose(own.log_density_by_state(family, member), expected, atol=1e-12)
