"""On a table with missing values, each measure is that of its own complete rows."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

import gpubn
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")


def with_missing(frame, share=0.15):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


@pytest.mark.parametrize("score", naive.SCORES)
def test_gains(backend, score):
    network = naive.random_network(2, 5, most_parents=3)
    frame = with_missing(network.sample(200))
    was_set = np.random.default_rng(1).choice(["v0", "v3", "none"], 200)
    table = gpubn.Table(frame.assign(set=was_set), intervention="set", missing="em")

    def expected(child, parents, complete_in):
        rows = frame[was_set != child].dropna(subset=[child, *complete_in])
        return naive.family_score(rows, child, parents, score)

    gains = gpubn.score_gains(table, score, backend=backend)
    for x, y in permutations(frame, 2):
        gain = expected(y, [x], [x]) - expected(y, [], [x])
        assert gains.loc[x, y] == pytest.approx(gain, abs=1e-7)


def test_mutual_information(backend):
    frame = with_missing(naive.random_frame(3, 4, 200))
    found = gpubn.mutual_information(frame, missing="em", backend=backend)
    for x in frame:
        for y in frame:
            rows = frame.dropna(subset=[x, y])
            assert found.loc[x, y] == pytest.approx(mutual_info_score(rows[x], rows[y]))


def test_regressions(clinic):
    frame = with_missing(clinic.head(400))
    options = {"continuous": "auto", "scale": "linear"}
    gains = gpubn.score_gains(frame, "bic", **options)
    for pair in (["age", "dose"], ["stage", "level"], ["sex", "stage"]):
        alone = gpubn.score_gains(frame[pair].dropna(), "bic", **options)
        assert gains.loc[pair, pair].to_numpy() == pytest.approx(alone.to_numpy(), abs=1e-4)


def test_one_missing_value_leaves_each_edge_the_gain_of_its_form():
    """Tables for these families would cost hundreds of nats more than their regressions do."""
    rng = np.random.default_rng(0)
    a, b, count = rng.integers(8, size=(3, 600))
    rows = pd.DataFrame({"a": a.astype(str), "b": b.astype(str), "count": count})
    rows["grade"] = (count + rng.integers(8, size=600)).clip(2, 12)
    rows["kind"] = np.digitize(a + b + rng.normal(0, 2, 600), [5, 7, 9]).astype(str)
    rows["x"] = rng.normal(size=600)
    edges = [("count", "grade"), ("a", "kind"), ("b", "kind")]
    options = {"as_text": ["a", "b", "kind"], "ordinal": ["count", "grade"]}
    complete = gpubn.edge_tests(edges, rows, **options)["score_change"]
    rows.loc[0, "x"] = np.nan
    found = gpubn.edge_tests(edges, rows, **options)["score_change"]
    assert found.tolist() == pytest.approx(complete.tolist(), abs=0.01)
    assert found.min() > 0


def test_a_pair_that_is_never_seen_together(asia):
    first = np.arange(len(asia)) % 2 == 0
    frame = asia.assign(smoke=asia["smoke"].mask(first), lung=asia["lung"].mask(~first))
    table = gpubn.Table(frame, missing="em")
    assert gpubn.mutual_information(table).loc["smoke", "lung"] == 0
    assert gpubn.score_gains(table).loc["smoke", "lung"] == 0
    assert "lung" not in gpubn.learn(table, "pc").graph.to_undirected()["smoke"]


def test_rows_that_repeat_keep_their_masks(backend):
    frame = with_missing(gpubn.example().sample(40_000)[["smoke", "lung", "dysp"]])
    frame["set"] = np.random.default_rng(0).choice(["lung", "none"], len(frame))
    table = PackedTable(load(frame, {"intervention": "set", "missing": "em"}), backend)
    assert table.n_rows == len(frame.drop_duplicates())
    smoke, lung = map(table.dataset.index.position, ("smoke", "lung"))
    counts = table.counts([smoke, lung], lung)
    expected = frame[frame["set"] != "lung"].groupby(["smoke", "lung"], observed=False).size()
    assert counts.ravel().tolist() == expected.tolist()
    masks = table.masks.of_families(lung, np.array([[smoke]], np.int32))
    assert table.weight_in(masks) == expected.sum()
