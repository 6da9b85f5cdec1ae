import os
import signal
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import Candidates, Constraints, GpubnError
from gpubn.search import Levelwise
from gpubn.search._enumeration import enumerate_sets
from gpubn.search._exact import Exact, branch_and_cut
from gpubn.search._method import run_search
from gpubn.search._monitor import Monitor
from tests import naive
from tests.search.problems import Watcher, ctrl_c_when, problem_of


def by_branch_and_cut(frame, **options):
    """The optimum's score, from a poor start, so that the solver must find it itself."""
    problem = problem_of(frame, **options)
    sets = enumerate_sets(problem, Monitor(), problem.rules.parent_limit)
    start = sets.rows_for_order(problem.feasible_order(sets)).tolist()
    rows = branch_and_cut.best_rows(problem, Monitor(), sets, start)
    return problem.score.total(sets.parent_sets(rows))


def awkward_frame(seed):
    """Few rows and near-copies are where the pruning rules bite."""
    frame = naive.random_frame(seed, 4, [8, 30, 200][seed % 3], most_states=4, most_parents=3)
    twin = (frame.v0.cat.codes + frame.v1.cat.codes * (seed % 2)) % 2
    return frame.assign(twin=twin.astype("category"))


@pytest.mark.parametrize("score", [*naive.SCORES, "eaic"])
@pytest.mark.parametrize("constrained", [False, True])
def test_exact_search_matches_brute_force(score, constrained):
    for seed in range(6):
        frame, most = awkward_frame(seed), [None, 2][seed % 2]
        constraints = naive.random_constraints(seed // 2, frame) if constrained else Constraints()
        options = {"score": score, "constraints": constraints, "max_parents": most}
        result = gpubn.learn(frame, "exact", **options)
        assert by_branch_and_cut(frame, **options) == pytest.approx(result.score)
        assert result.score == pytest.approx(naive.optimum(frame, score, constraints, most))
        assert naive.obeys(result.graph, constraints, most)
        assert (result.optimal, result.upper_bound) == (True, result.score)


@pytest.mark.parametrize("score", naive.SCORES)
@pytest.mark.parametrize("seed", range(6))
def test_pruning_keeps_the_best_set_within_any_predecessors(score, seed):
    frame = awkward_frame(seed)
    best = naive.best_parents(frame, score)
    kept = gpubn.candidates(frame, score=score, max_parents=None).to_frame()
    for child, own in kept.groupby("child"):
        others = [x for x in frame if x != child]
        for flags in np.ndindex(2, 2, 2, 2):
            before = frozenset(x for x, flag in zip(others, flags, strict=True) if flag)
            found = max(
                s
                for parents, s in zip(own.parents, own.score, strict=True)
                if before >= set(parents)
            )
            assert found == pytest.approx(best(child, before), abs=1e-7)


@pytest.mark.parametrize(
    ("n", "most", "score", "last_stage"),
    [
        (9, None, "bic", "dynamic programming"),
        (9, None, "bdeu", "dynamic programming"),
        pytest.param(28, 2, "bic", "proving", marks=pytest.mark.slow),
    ],
)
def test_no_bound_is_below_the_optimum_wherever_the_search_stops(n, most, score, last_stage):
    frame = naive.random_frame(4, n, 500, most_parents=3)
    afresh = partial(problem_of, frame, score=score, max_parents=most)
    total = afresh().score.total
    optimum = total(run_search(Exact()._search, afresh(), whole := Watcher()).dag)
    assert last_stage in whole.stages
    # The first two steps of each stage, and the last of all.
    steps = [at for at, stage in enumerate(whole.stages) if whole.stages[:at].count(stage) < 2]
    for stop in [*steps, len(whole.stages) - 1]:
        monitor = ctrl_c_when(lambda watcher, stop=stop: len(watcher.stages) > stop)
        found = run_search(Exact()._search, afresh(), monitor)
        assert (found.stop_reason, found.optimal) == ("interrupted", False)
        assert total(found.dag) - 1e-6 <= optimum <= monitor.upper_bound < 0


def test_the_two_solvers_and_annealing_agree_on_a_larger_table():
    frame = naive.random_frame(0, 16, 1500, most_parents=3)
    by_subsets = gpubn.learn(frame, "exact", max_parents=3).score
    assert gpubn.learn(frame, "anneal", max_parents=3).score == pytest.approx(by_subsets)
    assert by_branch_and_cut(frame, max_parents=3) == pytest.approx(by_subsets)


def test_many_variables_are_proved_too():
    frame = naive.random_frame(4, 28, 500)
    result = gpubn.learn(frame, "exact", max_parents=2)
    assert (result.optimal, result.upper_bound) == (True, result.score)
    assert result.score == pytest.approx(gpubn.learn(frame, max_parents=2).score)


def test_a_real_signal_stops_the_solver():
    def press(watcher):
        if watcher.stages[-1] == "proving":
            os.kill(os.getpid(), signal.SIGINT)

    problem, monitor = problem_of(naive.random_frame(0, 30, 2000), max_parents=2), Watcher(press)
    found = run_search(Exact()._search, problem, monitor)
    assert found.stop_reason == "interrupted"
    assert monitor.upper_bound > problem.score.total(found.dag)


def test_a_proof_out_of_reach_still_gives_a_graph_and_a_bound_in_the_time():
    result = gpubn.learn(naive.random_frame(0, 60, 3000), "exact", time_limit=1)
    assert (result.stop_reason, result.optimal) == ("time_limit", False)
    assert result.upper_bound > result.score


def test_the_missing_solver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(GpubnError, match="'exact' extra"):
        gpubn.learn(naive.random_frame(0, 30), "exact", max_parents=2)


@pytest.mark.parametrize("seed", range(4))
def test_levelwise_with_every_knob_off_is_the_optimum(seed):
    frame = awkward_frame(seed)
    result = gpubn.learn(frame, Levelwise(None, False, None, pick="exact"))
    assert result.score == pytest.approx(naive.optimum(frame, "eaic"))
    assert result.optimal


@pytest.mark.parametrize("seed", range(3))
def test_the_default_reaches_the_generating_graph(seed):
    network = naive.random_network(seed, 60, most_parents=3)
    frame = network.sample(4000)
    assert gpubn.learn(frame, seed=seed).score >= gpubn.score(network, frame)


def test_annealing_finds_xor_among_many_columns():
    codes = np.random.default_rng(0).integers(0, 2, (1000, 40))
    codes[:, 7] = codes[:, 20] ^ codes[:, 33]
    assert set(gpubn.markov_blanket(gpubn.learn(codes), 7)) >= {20, 33}


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("name", ["S", "a b#"])
def test_candidates_survive_a_file(tmp_path, numbered, name):
    frame = naive.S.rename(columns={"S": name})
    stored = gpubn.candidates(frame, score="bic")
    stored.save(tmp_path / "s.jkl.gz", numbered=numbered)
    pd.testing.assert_frame_equal(
        Candidates.load(tmp_path / "s.jkl.gz").to_frame(), stored.to_frame()
    )
    for method in ("auto", "anneal"):
        result = gpubn.learn(tmp_path / "s.jkl.gz", method)
        assert round(result.score, 6) == -303.750459
        assert set(result.graph.edges) == {("A", name), ("B", name)}


def test_another_tools_scores_are_searched_under_constraints(tmp_path):
    (path := tmp_path / "x.jkl").write_text("# two\n2\n0 2\n-1 1 1\n-5 0\n1 2 # b\n-2 1 0\n-4 0\n")
    assert list(gpubn.learn(path).graph.edges) == [(1, 0)]
    assert gpubn.learn(path, constraints=Constraints(forbidden=[(1, 0)])).score == -7
    with pytest.raises(GpubnError, match="needs a table"):
        gpubn.learn(path, "hc")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\na 1\n-1 0\n", "line 3: the file ends"),
        ("1\na 1\nnan 0\n", "line 3: expected a finite score"),
        ("1\na 1\n-1 1 b\n", "line 3: the parent 'b'"),
        ("1\na 1\n-1 1 a\n", "its own child"),
        ("1\na 1\n-1 0\n-2 0\n", "line 4: expected the end"),
        ("2\na 1\n-1 1 b\nb 1\n-1 1 a\n", "no acyclic graph"),
    ],
)
def test_a_broken_jkl_file_is_explained(tmp_path, text, message):
    (path := tmp_path / "x.jkl").write_text(text)
    with pytest.raises(GpubnError, match=message):
        gpubn.learn(path)
