"""What a bootstrap and a plain learned graph remember of their table."""

import io
import json
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn

COUNTED = pd.DataFrame({"a": list("xxyy"), "b": list("xyxy"), "n": [90, 10, 10, 90]})
ROWS = COUNTED.loc[COUNTED.index.repeat(COUNTED["n"]), ["a", "b"]]


def test_plain_graphs_keep_the_weights():
    result = gpubn.learn(COUNTED, weights="n")
    sure = gpubn.bootstrap(COUNTED, 3, weights="n")
    network = gpubn.fit(result, COUNTED)
    for graph in (result.graph, result.graph.copy(), network.graph, sure, sure.consensus(0.9)):
        fitted = gpubn.fit(graph, COUNTED, prior=None)
        assert list(fitted.states) == ["a", "b"]
        assert fitted.query("b", {"a": "x"}).tolist() == pytest.approx([0.9, 0.1])
        assert gpubn.score(graph, COUNTED) == pytest.approx(result.score)
    with pytest.warns(gpubn.GpubnWarning, match="'n' as its weights"):
        gpubn.fit(result.graph, ROWS)
    nx.write_graphml(result.graph, io.BytesIO())


def test_a_plain_graph_keeps_the_interventions():
    rows = ROWS.assign(set=np.resize(["a", "", "b"], len(ROWS)))
    result = gpubn.learn(rows, intervention="set")
    assert gpubn.score(result.graph, rows) == pytest.approx(result.score)


def test_a_plain_graph_takes_its_states_from_the_rows():
    graph = gpubn.learn(COUNTED, weights="n").graph
    assert gpubn.fit(graph, COUNTED.replace("y", "z")).states["a"] == ["x", "z"]
    assert list(gpubn.learn(ROWS).graph.graph) == ["gpubn_learned"]


def test_a_bootstrap_keeps_its_preparation_and_its_undecided_directions():
    rows = ROWS.assign(c=np.arange(len(ROWS)) / 7)
    network = gpubn.fit(gpubn.bootstrap(rows, 3, bins=2), rows)
    assert len(network.states["c"]) == 2
    with pytest.warns(gpubn.GpubnWarning, match="did not decide"):
        gpubn.fit(gpubn.bootstrap(ROWS, 3), ROWS).intervene({"a": "x"})
    ordered = gpubn.bootstrap(ROWS, 3, constraints=gpubn.Constraints(tiers=[["b"], ["a"]]))
    assert list(gpubn.cpdag(ordered).edges) == [("b", "a")]
    with warnings.catch_warnings(action="error"):
        gpubn.fit(ordered, ROWS).intervene({"a": "x"})


@pytest.mark.parametrize("version", [2, 3])
def test_a_saved_network_keeps_its_constraints_and_its_forms(asia, tmp_path, version):
    rows, tiers = asia[["smoke", "lung", "xray"]], [["xray"], ["smoke", "lung"]]
    result = gpubn.learn(rows, "hc", local="additive", constraints=gpubn.Constraints(tiers=tiers))
    gpubn.fit(result, rows).save(path := tmp_path / "network.json")
    if version == 2:  # It kept both among the table's options.
        saved = json.loads(path.read_text())
        saved["preparation"] |= {key: saved.pop(key) for key in ("constraints", "local")}
        path.write_text(json.dumps(saved | {"version": 2}))
    again = gpubn.fit(gpubn.load(path), rows)
    assert "intercept" in again.coefficients("lung")
    again.save(path)
    assert json.loads(path.read_text())["constraints"]["tiers"] == tiers
