"""Learning with missing values, against the likelihood of the observed cells and known graphs."""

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
    result = gpubn.learn(rows, "hc", score="bic")
    assert skeleton(result) == [[0, 1], [1, 2], [2, 3]]
    likelihood = gpubn.fit(result, rows, prior=None).log_probability(rows).sum()
    assert result.score == pytest.approx(likelihood - 7 * np.log(1000) / 2, abs=0.5)


@pytest.mark.slow
def test_a_long_table_starts_from_a_sample():
    result = gpubn.learn(chain(90_000, 20, 5, 0.05), "hc", score="bic")
    assert skeleton(result) == [[at, at + 1] for at in range(19)]


def test_a_search_that_is_stopped_at_once_keeps_the_required_edges_and_has_their_score():
    known, rows = gpubn.Constraints([(3, 0)]), chain(200, 4, 2, 0.3)
    result = gpubn.learn(rows, constraints=known, time_limit=0)
    assert (list(result.graph.edges), result.stop_reason) == ([(3, 0)], "time_limit")
    assert result.score == gpubn.score(result, rows)


@pytest.fixture(scope="module")
def tables(clinic):
    random = np.random.default_rng(0)
    return {
        "labels": chain(300, 5, 3, 0.2),
        "one cell": chain(300, 5, 3, 0).mask(np.arange(1500).reshape(300, 5) == 7),
        "mixed": clinic.head(300).mask(random.random((300, 6)) < 0.1),
    }


@pytest.mark.parametrize("method", ["auto", "pc", "tree"])
@pytest.mark.parametrize("kind", ["labels", "one cell", "mixed"])
def test_a_graph_has_one_score_whatever_found_it_and_in_any_order_of_rows(tables, kind, method):
    rows = tables[kind]
    result, turned = gpubn.learn(rows, method, seed=3), rows.iloc[::-1, ::-1]
    shares = gpubn.score(list(result.graph.edges), turned, by_node=True)
    assert shares.sum() == pytest.approx(result.score, rel=1e-8)
    assert result.score > gpubn.score([], rows)
    if method == "auto":
        assert set(gpubn.learn(turned, seed=3).graph.edges) == set(result.graph.edges)


def test_a_parent_that_is_mostly_missing_does_not_raise_the_score(tables):
    random = np.random.default_rng(1)
    noise = np.where(random.random(300) < 0.9, np.nan, random.normal(size=300))
    rows = tables["mixed"].assign(noise=noise)
    assert gpubn.score([("noise", "level")], rows) < gpubn.score([], rows)


@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_completed_rows_are_no_evidence(kind):
    """Noise with a skipped page, scattered missing values, and columns that are nearly empty."""
    random = np.random.default_rng(0)
    cells = random.normal(size=(600, 24))
    cells[:, 1] += 2 * cells[:, 0]
    rows = pd.DataFrame(cells if kind == "numbers" else np.where(cells > 0, "up", "down"))
    is_missing = random.random(cells.shape) < np.repeat([0, 0.9, 0.3], [1, 5, 18])
    is_missing[:150, 12:] = True
    assert skeleton(gpubn.learn(rows.mask(is_missing))) == [[0, 1]]


@pytest.mark.slow
def test_a_dense_graph_is_fitted_and_scored_by_drawing():
    """Summing out half of a 24 by 24 grid of variables is out of reach."""
    side, random = 24, np.random.default_rng(0)
    edges = [(at - 1, at) for at in range(side**2) if at % side]
    edges += [(at - side, at) for at in range(side, side**2)]
    cells = random.random((40, side**2)) < 0.2
    is_missing = (np.arange(40)[:, None] < 4) & (np.arange(side**2) < side**2 - side)
    rows = pd.DataFrame(np.where(cells, "yes", "no")).mask(is_missing)
    options = {"states": dict.fromkeys(rows, ("no", "yes"))}
    assert gpubn.fit(edges, rows, **options).cpt(0)["yes"].item() == pytest.approx(
        cells[4:, 0].mean(), abs=0.06
    )
    # Noise gains about half a nat for each of the 1,633 further parameters.
    gain = gpubn.score(edges, rows, "loglik", **options) - gpubn.score(
        [], rows, "loglik", **options
    )
    assert gain == pytest.approx(1633 / 2, rel=0.3)


def test_frequencies_count_as_repeated_rows_and_a_row_without_weight_not_at_all():
    rows = chain(400, 4, 2, 0.2)
    counted = rows.value_counts(dropna=False).rename("n").reset_index()
    edges = [(0, 1), (1, 2), (2, 3)]
    expected = gpubn.score(edges, rows, "bic")
    assert gpubn.score(edges, counted, "bic", weights="n") == pytest.approx(expected, abs=1e-6)
    counted.loc[counted.isna().any(axis=1), "n"] = 0
    expected = gpubn.score(edges, rows.dropna(), "bic")
    assert gpubn.score(edges, counted, "bic", weights="n") == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_an_intervention_directs_an_edge(kind):
    random, is_set = np.random.default_rng(0), np.arange(600) < 300
    x = random.normal(size=600)
    cells = np.column_stack([x, np.where(is_set, 0, 2 * x) + random.normal(size=600)])
    rows = pd.DataFrame(cells if kind == "numbers" else cells > 0, columns=["x", "y"])
    rows = rows.mask(random.random((600, 2)) < 0.2).assign(set=np.where(is_set, "y", ""))
    result = gpubn.learn(rows, intervention="set")
    assert list(result.graph.edges) == [("x", "y")]
    assert result.score == pytest.approx(gpubn.score(result, rows))


def test_a_custom_score_needs_no_values_and_only_it_can_be_proved_best():
    rows = chain(200, 3, 2, 0.2)
    custom = gpubn.scores.Custom(lambda x, own: 1.0 if (x, own) == (0, (2,)) else -len(own))
    result = gpubn.learn(rows, "exact", score=custom)
    assert (list(result.graph.edges), result.score, result.optimal) == ([(2, 0)], 1, True)
    assert gpubn.score(result, rows) == 1
    result = gpubn.learn(rows, "exact")
    assert (skeleton(result), result.optimal, result.upper_bound) == ([[0, 1], [1, 2]], False, None)
    assert result.notes[-1].kind == "structural_em"
