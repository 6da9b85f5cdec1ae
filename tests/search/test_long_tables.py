"""A long table is searched on a sample first, and then on all its rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn.search._anneal.table import anneal_table
from gpubn.search._monitor import Monitor
from tests import naive
from tests.search.problems import problem_of

N_ROWS = 90_000


def long_frame(seed, n=5):
    """The columns of noise keep the rows distinct, since repeats would be counted only once."""
    noise = np.random.default_rng(seed).integers(0, 8, (N_ROWS, 6))
    frame = naive.random_frame(seed, n, N_ROWS, most_parents=3)
    return frame.join(pd.DataFrame(noise).add_prefix("noise").astype("category"))


def with_missing(frame):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.02)


def test_a_search_from_a_sample_ends_on_the_optimum_for_all_rows():
    frame = long_frame(0)
    # An edge so weak that only all the rows together show it.
    is_copied = np.random.default_rng(1).random(N_ROWS) < 0.02
    frame["noise1"] = frame["noise1"].mask(is_copied, frame["noise0"])
    problem = problem_of(frame, "cpu")
    on_sample = anneal_table(replace(problem, score=problem.score.subsample()), Monitor())
    assert not any(on_sample.dag[:2])
    result = gpubn.learn(frame, "anneal")
    assert result.graph.to_undirected().has_edge("noise0", "noise1")
    assert result.score == pytest.approx(gpubn.learn(frame, "exact").score, abs=1e-4)
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert set(gpubn.learn(shuffled, "anneal").graph.edges) == set(result.graph.edges)


def test_a_search_from_the_answer_for_other_rows_ends_on_its_own_optimum():
    start = anneal_table(problem_of(naive.random_frame(0, 5, 500)), Monitor())
    frame = naive.random_frame(1, 5, 500)
    problem = replace(problem_of(frame), start=start)
    found = anneal_table(problem, Monitor())
    assert problem.score.total(found.dag) == pytest.approx(naive.optimum(frame, "eaic"))


def test_the_sample_is_the_same_where_the_order_of_rows_hides_their_repeats():
    distinct = long_frame(0, 12)
    end_to_end = pd.concat([distinct] * 2)
    first, second = (problem_of(x).score.subsample() for x in (end_to_end, end_to_end.sort_index()))
    assert 0 < first.n_rows == second.n_rows <= N_ROWS // 8
    assert np.array_equal(first.singles, second.singles)


@pytest.mark.slow
def test_structural_em_from_a_sample_finds_the_complete_tables_graph_in_any_order_of_rows():
    frame = long_frame(0, 8)
    incomplete = with_missing(frame)
    forward, back = (gpubn.learn(x, missing="em") for x in (incomplete, incomplete[::-1]))
    assert set(forward.graph.edges) == set(back.graph.edges)
    assert gpubn.score(forward.graph, frame) == pytest.approx(gpubn.learn(frame).score, abs=20)


def test_structural_em_stopped_on_its_sample_scores_all_rows():
    frame = with_missing(long_frame(0, 8))
    result = gpubn.learn(frame, time_limit=0)
    assert not result.graph.edges
    assert result.score == pytest.approx(gpubn.score(result, frame))
