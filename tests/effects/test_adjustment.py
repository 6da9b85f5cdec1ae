"""What is adjusted for on a learned graph, and what is said about its directions."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._formats import read_graph, write_graph
from tests.effects.studies import confounded, drawn, holds


def learned(frame, *tiers, **options):
    return gpubn.learn(frame, "hc", constraints=gpubn.Constraints(tiers=tiers), **options)


@pytest.fixture(scope="module")
def weak():
    """Each of twenty confounders is too weak for a search to find. `late` is a mediator."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1500, 20))
    frame = confounded(rng, z, 0.15 * z.sum(axis=1), 0.07 * z.sum(axis=1))
    frame["late"] = 0.05 * frame["t"] + rng.normal(size=1500)
    names = list(frame)[:20]
    return frame, names, learned(frame, names, ["t"], ["late"], ["y"])


def test_every_earlier_column_is_adjusted_for_in_every_form_of_a_learned_graph(weak, tmp_path):
    frame, names, result = weak
    network = gpubn.fit(result, frame)
    network.save(tmp_path / "network.json")
    forms = result, result.graph, gpubn.cpdag(result), network, network.graph
    forms += (gpubn.fit(result.graph, frame),)
    for suffix in ("dot", "graphml", "csv"):
        write_graph(result, tmp_path / f"network.{suffix}")
    listed = gpubn.effect(read_graph(tmp_path / "network.csv"), frame, "t", "y")
    assert "it lacks the weak confounders" in listed.notes[0]
    files = (read_graph(tmp_path / f"network.{suffix}") for suffix in ("json", "dot", "graphml"))
    for graph in (*forms, *files):
        found = gpubn.effect(graph, frame, "t", "y")
        assert sorted(found.adjustment) == sorted(names)
        assert holds(found, 0.5)
        assert found.notes == []


def test_the_users_own_graph_is_taken_as_it_stands(weak):
    frame, _, result = weak
    edges = list(result.graph.edges)
    parents = {a for a, b in edges if b in ("t", "y")} - {"t"}
    for graph in (edges, nx.DiGraph(edges), gpubn.fit(edges, frame)):
        found = gpubn.effect(graph, frame, "t", "y")
        assert set(found.adjustment) == parents
        assert len(parents) < 15


def test_a_learned_direction_comes_with_the_estimate_for_the_other():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000))
    t = drawn(rng, a + b)
    m = 2 * t + rng.normal(size=3000)
    frame = pd.DataFrame({"a": a, "b": b, "t": t, "m": m, "y": m + a + rng.normal(size=3000)})
    found = gpubn.effect(gpubn.learn(frame), frame, "t", "y")
    assert (found.adjustment, holds(found, 2)) == (["a", "b"], True)
    notes = {note.columns: note for note in found.notes if note.kind == "direction"}
    for columns, causes in ((("m",), "abm"), (("a", "b"), "")):
        graph = [*((x, end) for x in causes for end in "ty"), ("t", "y")]
        other = gpubn.effect(graph, frame, "t", "y")
        assert f" is {other.estimate:+.2f} (95%" in notes[columns]

    with pytest.raises(gpubn.GpubnError, match="'m' comes after the treatment"):
        gpubn.effect(gpubn.learn(frame), frame, "t", "y", by="m")
    backwards = gpubn.effect(gpubn.learn(frame), frame, "m", "t")
    assert (backwards.estimate, backwards.interval) == (0, None)
    assert "If it is the other way round, the effect is +0." in backwards.notes[0]
    assert (
        gpubn.effect(learned(frame, ["a", "b"], ["t"], ["m"], ["y"]), frame, "t", "y").notes == []
    )


@pytest.mark.parametrize("is_treated_whole", [False, True])
def test_a_cluster_is_a_confounder_unless_it_was_treated_as_a_whole(is_treated_whole):
    rng = np.random.default_rng(0)
    site = rng.integers(18, size=1200)
    level = rng.normal(size=18)[site]
    log_odds = np.where(site % 2, 30, -30) if is_treated_whole else level
    frame = confounded(rng, site, log_odds, 2 * level)
    frame.loc[0, "t"] = 1 - frame.loc[0, "t"]
    for options in ({}, {"drop": "z0"}):
        result = learned(frame, ["z0"], ["t"], ["y"], **options)
        found = gpubn.effect(result, frame, "t", "y", cluster="z0")
        assert found.adjustment == ([] if is_treated_whole else ["z0"])
        assert holds(found, 0.5)
        assert (found.standard_error > 0.5) == is_treated_whole


@pytest.mark.parametrize(("n_clusters", "size", "log_odds"), [(200, 2, 0), (400, 3, -3.3)])
def test_twins_and_clusters_with_a_rare_treatment_are_adjusted_for(n_clusters, size, log_odds):
    rng, family = np.random.default_rng(0), np.arange(n_clusters).repeat(size)
    level = rng.normal(size=n_clusters)[family]
    frame = confounded(rng, family, level + log_odds, 2 * level)
    found = gpubn.effect(learned(frame, ["z0"], ["t"], ["y"]), frame, "t", "y", cluster="z0")
    assert (found.adjustment, found.estimate) == (["z0"], pytest.approx(0.5, abs=0.45))


def test_a_tier_may_name_a_column_that_is_left_out():
    rng = np.random.default_rng(0)
    frame = confounded(rng, z := rng.normal(size=300), z, z).assign(id=np.arange(300))
    known = gpubn.Constraints(tiers=[["id", "z0"], ["t"], ["y"]])
    assert "id" not in gpubn.learn(frame, constraints=known, drop="id").graph
    assert len(gpubn.cross_validate(frame, constraints=known, drop="id", folds=2)) == 2
    with pytest.raises(gpubn.GpubnError, match="Unknown column 'id' in tiers"):
        gpubn.learn(frame.drop(columns="id"), constraints=known)


def test_a_column_in_the_treatments_tier_is_named_as_a_guess(weak):
    frame, names, _ = weak
    found = gpubn.effect(learned(frame, names, ["t", "late"], ["y"]), frame, "t", "y")
    assert [(note.kind, note.columns) for note in found.notes] == [("direction", ("late",))]
