"""EM on a long table: in blocks it gives what it gives in memory, and it uses every row."""

import itertools

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._learning.incomplete import em
from gpubn._learning.incomplete.layouts import for_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from tests.blocks.support import in_blocks, never_gathered, stored

N = 70_000


def with_holes(rows, share=0.1):
    return rows.mask(np.random.default_rng(0).random(rows.shape) < share)


def shuffled(rows):
    return rows.sample(frac=1, random_state=0)


def chain(n_columns, n_rows=N):
    """Each column copies the one before, but for three rows in ten."""
    flips = np.random.default_rng(1).random((n_rows, n_columns)) < 0.3
    return pd.DataFrame(np.cumsum(flips, axis=1) % 2, columns=[*"abcdefghijklmnop"[:n_columns]])


def numbers():
    random = np.random.default_rng(2)
    x, arm = random.normal(size=N), random.choice(["a", "b"], N)
    y = 2 * x + (arm == "b") + random.normal(size=N)
    return pd.DataFrame({"x": x, "arm": arm, "y": y, "z": y / 2 + random.normal(size=N)})


def skeleton(edges):
    return set(map(frozenset, edges))


def test_the_score_is_the_likelihood_of_every_rows_observed_cells():
    rows, edges = with_holes(chain(3), 0.2), [("a", "b"), ("b", "c")]
    table = in_blocks(rows, 20_000)
    with never_gathered():
        network = gpubn.fit(edges, table, prior=None)
        found = gpubn.score(edges, table, "loglik")
    a, b, c = (network.cpt(name).to_numpy() for name in "abc")
    joint, total = a.reshape(2, 1, 1) * b[:, :, None] * c, 0.0
    for cells, count in rows.value_counts(dropna=False).items():
        total += count * np.log(joint[*(slice(2) if np.isnan(x) else int(x) for x in cells)].sum())
    assert found == pytest.approx(total, abs=0.5)


@pytest.mark.parametrize("n_columns", [4, pytest.param(12, marks=pytest.mark.slow)])
def test_learning_depends_neither_on_the_blocks_nor_on_the_order(n_columns):
    rows = with_holes(chain(n_columns))
    expected, table = gpubn.learn(rows), in_blocks(shuffled(rows), 30_000)
    with never_gathered():
        found = gpubn.learn(table)
    assert list(found.graph.edges) == list(expected.graph.edges)
    assert found.score == pytest.approx(expected.score, rel=1e-12)
    assert skeleton(found.graph.edges) == skeleton(itertools.pairwise(rows))


@pytest.mark.parametrize("weights", [None, [1, 40], [0, 0.3, 1.9]])
def test_equal_rows_are_drawn_apart_and_keep_their_weight(weights):
    rows = with_holes(chain(2), 0.4)
    options = {"weights": np.resize(weights, N)} if weights else {}
    dataset, score = load(rows, options), gpubn.scores.BIC()
    counts = []
    for table in (dataset, stored(dataset.take(np.arange(dataset.n_rows)[::-1]), 9000)):
        with never_gathered():
            laid_out = for_score(PackedTable(table), score, "auto")
            counts.append(em.judged(laid_out, [(), (0,)], score).completion.table.counts([0, 1]))
    assert np.allclose(*counts, rtol=1e-9)
    assert counts[0].sum() == pytest.approx(dataset.total_weight)
    assert np.allclose(counts[0] / counts[0].sum(), [[0.49, 0.21], [0.09, 0.21]], atol=0.01)


def test_a_graph_that_is_too_dense_to_sum_is_drawn_alike_in_any_blocks(monkeypatch):
    monkeypatch.setattr("gpubn._network.inference.elimination._FIRST_MESSAGE_CELLS", 1)
    rows, edges = with_holes(chain(3)), [("a", "b"), ("b", "c")]
    table = in_blocks(shuffled(rows), 30_000)
    with never_gathered():
        found = gpubn.fit(edges, table).cpt("c")
    assert np.allclose(found, gpubn.fit(edges, rows).cpt("c"), rtol=1e-9)
    assert np.allclose(found, [[0.7, 0.3], [0.3, 0.7]], atol=0.01)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*far beyond")
@pytest.mark.parametrize("lacks", ["a wild cell", "a tenth"])
def test_numbers_are_learned_and_fitted_alike_in_any_blocks(lacks):
    rows = with_holes(numbers(), 0.1 * (lacks == "a tenth"))
    rows.loc[5, "y"] = 1e9
    table = in_blocks(shuffled(rows), 30_000)
    network = gpubn.fit(expected := gpubn.learn(rows), rows)
    with never_gathered():
        other = gpubn.fit(found := gpubn.learn(table), table)
    assert "wild_cells" in [note.kind for note in found.notes]
    assert set(found.graph.edges) == set(expected.graph.edges)
    assert set(found.graph.edges) == {("x", "y"), ("arm", "y"), ("y", "z")}
    assert found.score == pytest.approx(expected.score, rel=1e-9)
    ours, theirs = (x.coefficients("y", errors=True) for x in (other, network))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-7, atol=1e-9)


def test_no_bias_where_another_column_decides_what_is_missing():
    rows = numbers()[["x", "y"]]
    table = in_blocks(rows.assign(x=rows.x.mask(rows.y > 2.5)), 30_000)
    with never_gathered():
        network = gpubn.fit([("x", "y")], table, local="additive")
    assert network.coefficients("y")["x"].item() == pytest.approx(2, abs=0.02)
    assert np.allclose(network.coefficients("x"), [0, 1], atol=0.02)


@pytest.mark.slow
def test_a_hidden_variable_is_fitted_as_in_memory():
    rows, edges = chain(3, 2000).assign(h=None), [("h", name) for name in "abc"]
    options = {"states": {"h": [0, 1]}}
    found, expected = (
        gpubn.fit(edges, in_blocks(rows, **options)),
        gpubn.fit(edges, rows, **options),
    )
    assert np.allclose(found.cpt("b"), expected.cpt("b"))
