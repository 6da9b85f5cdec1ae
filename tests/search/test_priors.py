"""Edge priors keep each fast path of the score that they wrap, and change none of its answers."""

from unittest.mock import patch

import numpy as np
import pytest

import gpubn
from gpubn._additions import Wanted, select_additions
from gpubn._families import as_batch
from gpubn._local_score import LocalScore
from gpubn._scoring.priors import edge_odds, with_priors
from gpubn.search._enumeration import enumerate_sets
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor
from scripts.benchmarks.linear import mixed_rows
from tests import naive
from tests.search.problems import families_in, problem_of

FRAME = naive.random_frame(3, 7, 300, most_parents=3)
PRIORS = {("v1", "v0"): 0.9999, ("v2", "v0"): 0.2, ("v0", "v3"): 1e-9}


class Plain(LocalScore):
    """The same scores, with no fast path."""

    def __init__(self, score):
        self._score = score
        for name in ("n", "scale", "floor", "tolerance"):
            setattr(self, name, getattr(score, name))

    def families(self, children, parents):
        return self._score.families(children, parents)

    def precise(self, children, parents):
        return self._score.precise(children, parents)


def wrapped(backend):
    problem = problem_of(FRAME, backend)
    score = with_priors(problem.score, edge_odds(PRIORS, problem.rules.index))
    return problem.score, Problem(score, problem.rules)


def test_a_gpu_still_chooses_the_additions_of_the_children_without_priors(backend):
    inner, problem = wrapped(backend)
    score, wanted = problem.score, Wanted(3, problem.score.tolerance)
    batch = as_batch([(0, ()), (0, (2,)), (3, (0, 1)), (4, (0,)), (5, ())])
    with patch.object(inner, "best_additions", wraps=inner.best_additions) as spy:
        found = score.best_additions(*batch, wanted)
    assert [call.args[0].tolist() for call in spy.call_args_list] == [[4, 5]] * (backend == "cuda")
    expected = Plain(score).best_additions(*batch, wanted)
    assert np.array_equal(found.added, expected.added)
    assert found.scores == pytest.approx(expected.scores, abs=score.tolerance)

    best = score.best_singles(wanted)
    assert (best is None) == (inner.best_singles(wanted) is None)
    if best is not None:
        expected = select_additions(score.variables, Plain(score).singles, wanted)
        assert np.array_equal(best.added, expected.added)


def test_costly_logistic_families_without_priors_are_still_screened():
    frame = mixed_rows(22, 2, 1000)[1]
    problem = problem_of(frame, continuous="auto")
    inner, index = problem.score, problem.rules.index
    plain, favoured = (
        index.position(x, "the test") for x in frame.select_dtypes("category").columns[:2]
    )
    odds = edge_odds({(index.names[plain], index.names[favoured]): 0.9}, index)
    score, batch = with_priors(inner, odds), as_batch([(plain, ()), (favoured, ())])
    with patch.object(inner, "additions", wraps=inner.additions) as fitted_in_full:
        found = score.best_additions(*batch, Wanted(1, 0))
    assert [x for call in fitted_in_full.call_args_list for x in call.args[0]] == [favoured]
    assert np.array_equal(found.added, Plain(score).best_additions(*batch, Wanted(1, 0)).added)


def test_listing_parent_sets_takes_the_inner_scores_way_and_loses_no_set(backend):
    inner, problem = wrapped(backend)
    with (
        patch.object(inner, "level_scorer", wraps=inner.level_scorer) as by_level,
        patch.object(inner, "undominated", wraps=inner.undominated) as on_device,
    ):
        found = enumerate_sets(problem, Monitor(), 3)
    assert by_level.call_count == on_device.call_count == 1
    expected = enumerate_sets(Problem(Plain(problem.score), problem.rules), Monitor(), 3)
    assert set(families_in(found)) == set(families_in(expected))


def test_even_odds_change_no_graph():
    for method in ("anneal", "exact", "hc", "k2", "tree"):
        plain = gpubn.learn(FRAME, method)
        even = gpubn.learn(FRAME, method, edge_priors={("v0", "v1"): 0.5})
        assert (even.graph.edges, even.score) == (plain.graph.edges, plain.score)
