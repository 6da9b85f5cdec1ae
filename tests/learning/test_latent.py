"""EM finds variables that no row shows."""

import numpy as np
import pandas as pd
import pytest

import gpubn


def classes(n_classes, n_items, seed=0):
    """A latent class model, and rows from it without the class."""
    random, items = np.random.default_rng(seed), [f"q{at}" for at in range(n_items)]
    tables = {item: random.dirichlet([0.5, 0.5], n_classes) for item in items}
    truth = gpubn.Network(
        {"h": range(n_classes)} | {item: [0, 1] for item in items},
        {"h": random.dirichlet([4] * n_classes)} | tables,
        {item: ["h"] for item in items},
    )
    return truth, truth.sample(600).assign(h=np.nan)


def hiding(rows, **states):
    return gpubn.Table(rows, missing="em", states=states)


@pytest.mark.parametrize("seed", [0, 4])
def test_the_fit_is_as_likely_as_the_network_behind_the_rows(seed):
    truth, rows = classes(5, 20, seed)
    fitted = gpubn.fit(truth.graph, hiding(rows, h=range(5)), seed=seed)
    assert fitted.log_probability(rows).sum() > truth.log_probability(rows).sum()


def test_the_seed_alone_decides_the_start():
    truth, rows = classes(3, 6)
    edges = [*truth.graph.edges, ("q0", "q1")]

    def fitted(rows, seed):
        return gpubn.fit(edges, hiding(rows, h=range(3)), seed=seed).cpt("q5")

    assert fitted(rows.iloc[::-1, ::-1], 1).to_numpy() == pytest.approx(fitted(rows, 1).to_numpy())
    assert not fitted(rows, 1).equals(fitted(rows, 2))


def test_two_hidden_variables_in_a_chain():
    rows = pd.DataFrame([[0, 0, 0, 0]] * 40 + [[1, 1, 1, 1]] * 40 + [[0, 0, 1, 1]] * 20)
    table = hiding(rows.assign(g=None, h=None), g=[0, 1], h=[0, 1])
    network = gpubn.fit([("g", "h"), ("g", 0), ("g", 1), ("h", 2), ("h", 3)], table, prior=None)
    assert np.exp(network.log_probability(rows.drop_duplicates())).tolist() == pytest.approx(
        [0.4, 0.4, 0.2], abs=1e-4
    )


def test_a_parent_seen_only_where_its_children_are_missing():
    rows = pd.DataFrame([[None, 0, 0], [None, 1, 1], [0, None, None], [1, None, None]] * 20)
    network = gpubn.fit([(0, 1), (0, 2)], rows, missing="em", prior=None)
    assert network.query(2, {1: 1})[1] == pytest.approx(1, abs=1e-3)
    # With one child, the rows cannot show any dependence, and none is invented.
    lone = gpubn.fit([(0, 1)], rows, missing="em", prior=None)
    assert lone.cpt(1).to_numpy() == pytest.approx(0.5)


def test_an_empty_column_without_states_is_explained():
    with pytest.warns(gpubn.GpubnWarning, match="hidden variable, list its states"):
        gpubn.Table(pd.DataFrame({"a": [0, 1], "h": None}), missing="em")
    with pytest.warns(gpubn.GpubnWarning, match="hidden variable, pass missing='em'"):
        gpubn.Table(pd.DataFrame({"a": [0, 1], "h": None}), missing="state", states={"h": [0, 1]})


def test_an_empty_categorical_is_no_hidden_variable_unasked():
    rows = pd.DataFrame({"a": [0, 1] * 20, "h": pd.Categorical([None] * 40, ["u", "v"])})
    with pytest.warns(gpubn.GpubnWarning, match="'h' was left out: it is empty"):
        assert list(gpubn.learn(rows).graph) == ["a"]


def test_a_hidden_variable_needs_no_column():
    rows = pd.DataFrame([[0, 0, 0], [1, 1, 1]] * 40, columns=list("abc"))
    edges = [("h", name) for name in rows]
    expected = gpubn.fit(edges, hiding(rows.assign(h=None), h=[0, 1]))
    with pytest.warns(gpubn.GpubnWarning, match="no column 'h'"):
        first = gpubn.fit(edges, rows, missing="em", states={"h": [0, 1]})
    with pytest.warns(gpubn.GpubnWarning, match="no column 'h'"):
        again = gpubn.fit(first, rows)
    assert first.cpt("a").equals(expected.cpt("a"))
    assert again.cpt("a").equals(expected.cpt("a"))


@pytest.mark.parametrize("required", [[], [("h", "q0"), ("h", "q1"), ("h", "q2")]])
def test_a_search_finds_the_children_of_a_hidden_variable(required):
    random = np.random.default_rng(0)
    cause = random.random(800) < 0.4
    rows = pd.DataFrame({f"q{at}": cause ^ (random.random(800) < 0.12) for at in range(6)})
    table = hiding(rows.assign(noise=random.random(800) < 0.5, h=None), h=[0, 1])
    result = gpubn.learn(table, "hc", constraints=gpubn.Constraints(required))
    assert set(map(frozenset, result.graph.edges)) == {frozenset(("h", name)) for name in rows}
    assert result.score > gpubn.learn(table, "hc", drop="h").score
