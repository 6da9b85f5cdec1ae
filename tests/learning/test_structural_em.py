"""Structural EM on tables of labels, against the likelihood of the observed cells."""

import numpy as np
import pandas as pd
import pytest

import gpubn


def chain(n_rows, n_columns, n_states, share):
    """Each column mostly repeats the one before, and loses this share of its cells."""
    random = np.random.default_rng(0)
    cells = random.integers(n_states, size=(n_rows, n_columns))
    for at in range(1, n_columns):
        cells[:, at] = np.where(random.random(n_rows) < 0.7, cells[:, at - 1], cells[:, at])
    return pd.DataFrame(cells).mask(random.random(cells.shape) < share)


def skeleton(result):
    return sorted(map(sorted, result.graph.edges))


def test_the_score_is_the_bic_of_the_observed_cells():
    rows = chain(1000, 4, 2, 0.3)
    result = gpubn.learn(rows, "hc", missing="em")
    assert skeleton(result) == [[0, 1], [1, 2], [2, 3]]
    likelihood = gpubn.fit(result, rows, prior=None).log_probability(rows).sum()
    assert result.score == pytest.approx(likelihood - 7 * np.log(1000) / 2, abs=0.5)


@pytest.mark.slow
def test_a_long_table_starts_from_a_sample():
    result = gpubn.learn(chain(90_000, 20, 5, 0.05), "hc", missing="em")
    assert skeleton(result) == [[at, at + 1] for at in range(19)]


def test_a_search_that_is_stopped_at_once_keeps_the_required_edges_and_says_so():
    known = gpubn.Constraints([(3, 0)])
    result = gpubn.learn(chain(200, 4, 2, 0.3), missing="em", constraints=known, time_limit=0)
    assert (list(result.graph.edges), result.stop_reason) == ([(3, 0)], "time_limit")
    assert (result.notes[-1].kind, result.notes[-1].level.name) == ("structural_em", "DOUBT")
