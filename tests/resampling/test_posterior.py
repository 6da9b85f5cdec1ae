"""`posterior` as users call it."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import _memory
from gpubn.scores import BIC
from gpubn.search._posterior import estimate_posterior
from tests.search.posterior.test_exact import every_dag, members
from tests.search.posterior.test_sampler import linked


def test_a_graphs_weight_is_e_to_the_score_that_learn_maximises(clinic):
    frame = clinic.iloc[:80, :3]
    names, total, arcs = list(frame), 0.0, pd.DataFrame(0.0, list(frame), list(frame))
    best = gpubn.learn(frame)
    for dag in every_dag(3):
        edges = [(names[x], names[y]) for y, mask in enumerate(dag) for x in members(mask)]
        total += (weight := math.exp(gpubn.score(edges, frame) - best.score))
        for edge in edges:
            arcs.loc[edge] += weight
    found = gpubn.posterior(frame)
    assert (found.exact, found.converged, found.criterion) == (True, True, best.criterion)
    assert found.arcs.to_numpy() == pytest.approx(arcs.to_numpy() / total, abs=1e-6)


@pytest.mark.parametrize(("n", "is_exact"), [(15, True), (16, False)])
def test_small_tables_are_summed_unasked(n, is_exact):
    assert gpubn.posterior(linked(n, 60, 0), bins=2, max_parents=2).exact == is_exact


@pytest.mark.parametrize("exact", [True, False])
def test_an_intervention_decides_a_direction(exact):
    random = np.random.default_rng(0)
    is_set = np.arange(1000) < 500
    a = random.random(1000) < np.where(is_set, 0.9, 0.3)
    frame = pd.DataFrame({"a": a, "b": a ^ (random.random(1000) < 0.15)})
    seen = gpubn.posterior(frame, exact=exact)
    assert seen.arcs.loc["a", "b"] == pytest.approx(0.5, abs=0.04)
    frame["set"] = np.where(is_set, "a", None)
    assert gpubn.posterior(frame, intervention="set", exact=exact).arcs.loc["a", "b"] > 0.99


@pytest.mark.parametrize("exact", [True, False])
def test_a_constant_has_no_edge_even_where_edges_are_free(asia, exact):
    found = gpubn.posterior(asia[:200].assign(site="north"), score="bdeu", exact=exact)
    assert not found.adjacencies["site"].any()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("n", [1, 2, 8])
def test_a_table_with_hardly_an_edge(n, exact):
    frame = pd.DataFrame(np.random.default_rng(n).normal(size=(300, n)))
    found = gpubn.posterior(frame, exact=exact)
    assert found.converged
    assert found.adjacencies.max().max() < 0.5


def test_parents_that_help_only_in_pairs_are_found():
    bits = np.random.default_rng(0).integers(2, size=(1000, 20))
    bits[:, 2] = bits[:, 0] ^ bits[:, 1] ^ (np.arange(1000) % 10 == 0)
    arcs = gpubn.posterior(pd.DataFrame(bits)).arcs
    # Any of the three may be the child.
    assert arcs.loc[:2, :2].sum().to_numpy() == pytest.approx(2 / 3, abs=0.25)


# Missing values


def test_rows_that_lack_a_value_are_no_evidence():
    """Completed by a graph with the edge, these rows would make it certain."""
    random, found, seen = np.random.default_rng(0), [], []
    for _ in range(6):
        x = random.normal(size=400)
        frame = pd.DataFrame({"x": x, "y": 0.2 * x + random.normal(size=400)})
        seen.append(gpubn.posterior(frame).adjacencies.loc["x", "y"])
        frame.loc[60:, "y"] = np.nan
        found.append(gpubn.posterior(frame).adjacencies.loc["x", "y"])
    assert np.mean(found) < 0.5 < np.mean(seen)


def test_a_skipped_page_makes_no_edges_and_hides_none():
    frame = linked(5, 600, seed=5).gt(0).astype(object)
    whole = gpubn.posterior(frame).adjacencies
    frame.iloc[:200, 2:] = None
    found = gpubn.posterior(frame)
    assert (whole > 0.9999).any().any()
    assert (found.adjacencies[whole > 0.9999].fillna(1) > 0.7).all().all()
    assert (found.adjacencies[whole < 0.05].fillna(0) < 0.4).all().all()
    assert "8 imputations" in repr(found)


def test_seeds_agree_where_values_are_missing():
    frame = linked(8, 200, seed=6).gt(0).astype(object)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.15)
    exact, sampled = gpubn.posterior(frame), gpubn.posterior(frame, exact=False, seed=1)
    assert sampled.converged
    assert not exact.exact
    # Few imputations leave far more error than sampling does.
    assert sampled.standard_error == pytest.approx(exact.standard_error, abs=0.01)
    assert f"up to {exact.standard_error:.2f}" in repr(exact)
    assert (exact.arcs - sampled.arcs).abs().max().max() < 0.04
    drawn = np.mean([nx.to_numpy_array(x) for x in exact.graphs(2000)], axis=0)
    assert drawn == pytest.approx(exact.arcs.to_numpy(), abs=0.05)


# Ending early


@pytest.mark.parametrize("has_missing", [False, True])
def test_no_time_gives_one_graph_that_obeys_the_rules_and_says_so(has_missing):
    frame = linked(20, 100, seed=0)
    frame.iloc[:10, 3] = np.nan if has_missing else 0.0
    known = gpubn.Constraints(required=[("x1", "x2")])
    with pytest.warns(gpubn.GpubnWarning, match="time limit.*no probabilities"):
        found = gpubn.posterior(frame, time_limit=0, constraints=known)
    assert (found.stop_reason, found.converged, found.exact) == ("time_limit", False, False)
    assert found.graph.has_edge("x1", "x2")


@pytest.mark.parametrize("n_done", [1, 3])
def test_imputations_that_are_cut_short_claim_no_precision(monkeypatch, n_done):
    def pressed(problem, monitor, goal):
        if goal.run == n_done:
            raise KeyboardInterrupt
        return estimate_posterior(problem, monitor, goal)

    monkeypatch.setattr("gpubn._resampling.imputations.estimate_posterior", pressed)
    frame = linked(5, 100, seed=6).gt(0).astype(object)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    with pytest.warns(gpubn.GpubnWarning, match="Ctrl-C"):
        found = gpubn.posterior(frame)
    assert "NOT converged" in repr(found)
    assert math.isnan(found.standard_error) if n_done == 1 else found.standard_error > 0.02


def test_progress_has_a_bar_and_ends():
    heard = []
    gpubn.posterior(linked(20, 200, 0), bins=3, precision=0.005, progress=heard.append)
    shares = [int(x.stage.split()[-1][:-1]) for x in heard if x.stage.startswith("sampling [")]
    assert shares == sorted(shares) != []
    assert heard[-1].stage == "done"


# Refusals


@pytest.mark.parametrize("score", ["loglik", "aic", BIC(penalty=0)])
def test_a_score_without_a_posterior_is_refused_with_the_choices(score):
    with pytest.raises(gpubn.GpubnError, match=r'Choose from: "auto", "bic".*"bdeu", "bge"\.'):
        gpubn.posterior("no such file.csv", score=score)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": 0}, "precision"),
        ({"precision": 0.5}, "precision must lie between"),
        ({"precision": "fine"}, "precision"),
        ({"exact": "yes"}, "exact must be"),
        ({"exact": True}, "at most 18 variables"),
        ({"effort": -1}, "effort"),
        ({"method": "hc"}, "method"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.posterior(linked(20, 30, 0), **options)


def test_pruned_sets_are_refused(asia):
    with pytest.raises(gpubn.GpubnError, match="pruned"):
        gpubn.posterior(gpubn.candidates(asia, max_parents=1))


def test_what_would_not_fit_in_memory_is_refused_before_anything_is_scored(monkeypatch):
    asked = []
    score = gpubn.scores.Custom(lambda *family: asked.append(family) or 0.0)
    monkeypatch.setattr(_memory, "available_memory", lambda: 1 << 25)
    with pytest.raises(gpubn.GpubnError, match="posterior of 100 columns needs about"):
        gpubn.posterior(linked(100, 20, 0), score=score)
    assert not asked


def test_lists_that_outgrow_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_memory", lambda: 1 << 22)
    monkeypatch.setattr(_memory, "_NEVER_REFUSED", 0)
    with pytest.raises(gpubn.GpubnError, match=r"A list of [\d,]+ parent sets.*max_parents"):
        gpubn.posterior(linked(24, 20, 0), score=gpubn.scores.Custom(lambda *_: 0.0), precision=0.1)


def test_the_moves_are_the_same_uncompiled(monkeypatch):
    from gpubn.search._posterior.chains import _advance

    monkeypatch.setattr(_advance, "for_steps", lambda _: _advance.plain)
    frame = linked(3, 100, 1)
    plain = gpubn.posterior(frame, exact=False, precision=0.05)
    monkeypatch.undo()
    assert plain.arcs.equals(gpubn.posterior(frame, exact=False, precision=0.05).arcs)
