"""What holds for every method."""

import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import Constraints, GpubnError
from gpubn.search import K2, ChowLiu, HillClimb, Levelwise, OrderSearch, Tabu
from gpubn.search._method import as_method, run_search
from tests import naive
from tests.naive import E, S, X
from tests.search.problems import ctrl_c_when, problem_of

NAMES = ["auto", "anneal", "exact", "hc", "tabu", "k2", "order", "levelwise", "tree", "pc"]
METHODS = [*NAMES, K2("auto"), OrderSearch("oe3", "greedy"), Tabu("k2"), Levelwise(fidelity=False)]
every_method = pytest.mark.parametrize("method", METHODS, ids=str)


@every_method
def test_the_result_describes_its_graph(method):
    frame = naive.random_frame(0, 7, 400)
    result = gpubn.learn(frame, method, score="bdeu")
    assert list(result.graph) == list(frame)
    assert result.score == pytest.approx(naive.graph_score(frame, result.graph, "bdeu"))
    assert all(result.order.index(a) < result.order.index(b) for a, b in result.graph.edges)
    assert result.history == sorted(result.history)
    assert (result.history[-1][1], result.stop_reason) == (result.score, "converged")
    assert result.optimal == (method in ("auto", "exact"))


@every_method
def test_one_graph_under_any_order_of_rows_and_columns_and_any_threads(method):
    frame = naive.random_frame(1, 9, 600)
    frame["twin"] = frame["v3"]
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    first, second = gpubn.learn(frame, method, threads=1), gpubn.learn(shuffled, method, threads=3)
    assert set(first.graph.edges) == set(second.graph.edges)


@pytest.mark.parametrize("score", ["bic", pytest.param("bdeu", marks=pytest.mark.slow)])
def test_one_graph_on_every_back_end(backend, score):
    frame = naive.random_frame(2, 6, 300)
    for method in NAMES:
        here, there = (gpubn.learn(frame, method, score=score, backend=x) for x in (backend, "cpu"))
        assert (list(here.graph.edges), here.score) == (list(there.graph.edges), there.score)


@pytest.mark.slow
def test_a_tie_does_not_depend_on_the_hash_seed():
    script = (
        "import gpubn; from tests.naive import E; rows = E.loc[E.index.repeat(10)];"
        "print([list(gpubn.learn(rows[list('{}')], m).graph.edges) for m in ('auto', 'hc', 'k2')])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script.format(columns)],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed, columns in (("1", "AB"), ("2", "BA"))
    }
    assert len(outputs) == 1


def test_known_graphs():
    for score, expected in (("auto", -294.754414), ("bic", -303.750459)):
        result = gpubn.learn(S, score=score)
        assert set(result.graph.edges) == {("A", "S"), ("B", "S")}
        assert round(result.score, 6) == expected
    for method in ("auto", "anneal"):
        assert round(gpubn.learn(X, method, score="bic").score, 6) == -293.153824
    assert round(gpubn.learn(X, "hc", score="bic").score, 6) == -423.835784


@every_method
@pytest.mark.parametrize("seed", range(6))
def test_constraints_are_obeyed(method, seed):
    frame = naive.random_frame(seed, 6, 500)
    constraints = naive.random_constraints(seed, frame)
    if method == "tree" and seed % 3 == 0:
        with pytest.raises(GpubnError, match="does not fit a tree"):
            gpubn.learn(frame, method, constraints=constraints)
        return
    result = gpubn.learn(frame, method, constraints=constraints, max_parents=2)
    assert naive.obeys(result.graph, constraints, 2)


@every_method
def test_edge_cases_of_constraints_and_tables(method):
    closed = Constraints(forbidden=[("A", "S"), ("B", "S")])
    assert not gpubn.learn(S, method, constraints=closed).graph.pred["S"]
    one_tier = Constraints(tiers=[["A", "B"]])
    assert len(gpubn.learn(pd.concat([E] * 10), method, constraints=one_tier).graph.edges) == 1
    assert not gpubn.learn(S, method, max_parents=0).graph.edges
    assert list(gpubn.learn(S[["A"]], method).graph) == ["A"]
    one_row, plain, with_constant = (
        gpubn.learn(rows, method, score="bic").score for rows in (S[:1], S, S.assign(C=1))
    )
    assert (one_row, with_constant) == (0, pytest.approx(plain))


@every_method
def test_with_no_time_the_graph_still_obeys_the_constraints(method):
    constraints = Constraints(required=[("S", "A")])
    result = gpubn.learn(S, method, constraints=constraints, time_limit=0)
    assert naive.obeys(result.graph, constraints)
    if method != "tree":
        assert result.stop_reason == "time_limit"
        assert "time limit" in result.notes[-1]
        assert not result.optimal


@pytest.mark.parametrize("method", ["anneal", "hc", "k2"])
def test_ctrl_c_gives_the_best_graph_so_far(method):
    problem = problem_of(naive.random_frame(0, 25, 2000), "cpu")
    monitor = ctrl_c_when(lambda watcher: len(watcher.history) > 1)
    found = run_search(as_method(method)._search, problem, monitor)
    assert found.stop_reason == "interrupted"
    assert problem.score.total(found.dag) == pytest.approx(monitor.best_score)
    assert monitor.best_score > monitor.history[0][1]


@every_method
def test_ctrl_c_at_once_gives_a_lawful_graph_and_says_so(method):
    def press(progress):
        if progress.stage != "done":
            raise KeyboardInterrupt

    constraints = Constraints(required=[("S", "A")])
    result = gpubn.learn(S, method, constraints=constraints, progress=press)
    assert naive.obeys(result.graph, constraints)
    assert result.score == pytest.approx(gpubn.score(result, S))
    if method != "tree":
        assert (result.stop_reason, result.optimal) == ("interrupted", False)
        assert "interrupted" in result.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"method": "ges"}, "Unknown method 'ges'.*anneal"),
        (lambda: {"max_parents": -1}, "max_parents must be"),
        (lambda: {"time_limit": -1}, "time_limit must be"),
        (lambda: {"method": K2("oe9")}, "Unknown order 'oe9'"),
        (lambda: {"method": K2(["A", "B"])}, "leaves out 'S'"),
        (lambda: {"method": ChowLiu("T")}, "Unknown column 'T' in root"),
        (lambda: {"method": HillClimb([("A", "B"), ("B", "A")])}, "cycle"),
        (lambda: {"method": Levelwise(accuracy=2)}, "accuracy must be"),
        (lambda: {"constraints": Constraints([("A", "B")], [("A", "B")])}, "'A' → 'B' is required"),
        (lambda: {"constraints": Constraints([("A", "s")])}, "Unknown column 's' in required"),
        (lambda: {"constraints": Constraints([("A", "B"), ("B", "A")])}, "required edges.*cycle"),
        (lambda: {"constraints": Constraints([("A", "B")], tiers=["B", "A"])}, "earlier tier"),
        (lambda: {"constraints": Constraints([("A", "B")]), "max_parents": 0}, "required parents"),
        (
            lambda: {"method": K2(list("ABS")), "constraints": Constraints([("S", "A")])},
            "goes against the required edge 'S' → 'A'",
        ),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(GpubnError, match=message):
        gpubn.learn(S, **options())


@pytest.mark.parametrize("method", ["order", "exact"])
def test_an_exhaustive_search_too_large_is_refused(method):
    wide = np.random.default_rng(0).integers(0, 2, (500, 600))
    with pytest.raises(GpubnError, match="Lower max_parents"):
        gpubn.learn(wide, method)


def test_interventions_decide_a_direction():
    network = gpubn.Network(
        {"b": [0, 1], "a": [0, 1]}, {"b": [0.5, 0.5], "a": [[0.9, 0.1], [0.1, 0.9]]}, {"a": ["b"]}
    )
    parts = [network.sample(500).assign(set="")]
    parts += [network.intervene({"a": x}).sample(250, seed=x).assign(set="a") for x in (0, 1)]
    table = gpubn.Table(pd.concat(parts), intervention="set")
    for method in ("auto", "anneal", "hc"):
        assert nx.edges(gpubn.cpdag(gpubn.learn(table, method))) == {("b", "a")}
