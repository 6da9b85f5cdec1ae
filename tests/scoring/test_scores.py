import math

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import mutual_info_score

import gpubn
from gpubn.scores import BDeu
from tests import naive
from tests.naive import SCORES, E, K


@pytest.mark.parametrize(
    ("edges", "score", "expected"),
    [
        ([("A", "B")], "bic", -13.163021),
        ([("A", "B")], "mdl", -13.163021),
        ([], "bic", -13.169796),
        ([("A", "B")], "k2", -12.437184),
        ([("A", "B")], "bdeu", -14.081633),
        ([("A", "B")], BDeu(ess=4), -12.127029),
    ],
)
def test_known_scores(backend, edges, score, expected):
    assert gpubn.score(edges, E, score, backend=backend) == pytest.approx(expected, abs=1e-6)


def test_unseen_combinations_and_states(backend):
    def of_y(edges, data, score):
        return round(gpubn.score(edges, data, score, by_node=True, backend=backend)["Y"], 6)

    assert of_y([("P", "Y"), ("Q", "Y")], K, "k2") == -6.068426
    assert of_y([("P", "Y"), ("Q", "Y")], K, "bdeu") == -6.290089
    assert of_y([("P", "Y")], gpubn.Table(K, states={"Y": list("abcd")}), "bdeu") == -9.675890


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("weights", [None, "frequency", "survey"])
def test_scores_match_the_naive_scorer(backend, score, weights):
    for seed, n_rows in enumerate([1, 64, 257]):
        network = naive.random_network(seed, 6, most_states=5, most_parents=4)
        frame, random = network.sample(n_rows), np.random.default_rng(seed)
        drawn = {None: None, "frequency": random.integers(1, 900, n_rows)}.get(weights)
        if weights == "survey":
            drawn = random.dirichlet(np.ones(n_rows)) * n_rows
        found = gpubn.score(
            network.graph, gpubn.Table(frame, weights=drawn), score, backend=backend
        )
        expected = naive.graph_score(frame, network.graph, score, weights=drawn)
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-8)


@pytest.mark.parametrize("score", SCORES)
def test_a_family_with_more_than_2_to_the_64_combinations(backend, score):
    codes = np.random.default_rng(0).integers(0, 4, (60, 41))
    codes[30:, 1:] = codes[:30, 1:]
    frame = pd.DataFrame(codes).astype("category")
    found = gpubn.score([(x, 0) for x in range(1, 41)], frame, score, by_node=True, backend=backend)
    assert found[0] == pytest.approx(naive.family_score(frame, 0, range(1, 41), score), rel=1e-9)


def test_a_row_in_which_a_variable_was_set_does_not_count_for_it(backend):
    network = naive.random_network(1, 4)
    frame = network.sample(300)
    set_in = np.random.default_rng(0).choice(["v0", "v2", "none"], 300)
    table = gpubn.Table(frame.assign(set=set_in), intervention="set")
    found = gpubn.score(network.graph, table, "bic", by_node=True, backend=backend)
    for name in frame:
        expected = naive.family_score(frame[set_in != name], name, network.graph.pred[name], "bic")
        assert found[name] == pytest.approx(expected)


def test_counts_information_and_gains(backend):
    frame = naive.random_frame(3, 4, 200)
    counts = gpubn.counts(frame, ["v2", "v0"], backend=backend)
    assert counts.tolist() == pd.crosstab(frame.v2, frame.v0, dropna=False).to_numpy().tolist()
    shared = gpubn.mutual_information(frame, backend=backend)
    gains = {score: gpubn.score_gains(frame, score, backend=backend) for score in SCORES}
    for x in frame:
        for y in frame:
            assert shared.loc[x, y] == pytest.approx(mutual_info_score(frame[x], frame[y]))
            for score in SCORES if x != y else ():
                both = [naive.family_score(frame, y, parents, score) for parents in ([x], [])]
                assert gains[score].loc[x, y] == pytest.approx(both[0] - both[1], abs=1e-8)


def test_every_kind_of_data_and_graph_gives_the_same_score(tmp_path):
    frame = naive.S.rename(columns={"A": "0", "B": "1", "S": "2"})
    frame.to_csv(tmp_path / "s.csv.gz", index=False)
    frame.to_parquet(tmp_path / "s.parquet")
    before, result = frame.copy(), gpubn.learn(frame)
    tables = [frame, frame.to_numpy(), pl.from_pandas(frame), pa.table(frame), gpubn.Table(frame)]
    for data in [*tables, *tmp_path.iterdir()]:
        for graph in (result, result.graph, [(0, 2), (1, 2)], gpubn.fit(result, frame)):
            assert math.isclose(gpubn.score(graph, data), -294.754414, abs_tol=1e-6)
    assert frame.equals(before)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ([("A", "B"), ("B", "A")], {}, "cycle: 'A' → 'B' → 'A'"),
        ([("A", "b")], {}, "Unknown column 'b'"),
        (nx.Graph([("A", "B")]), {}, "undirected"),
        ([], {"score": "bde"}, "Unknown score 'bde'.*bdeu"),
        ([], {"backend": "gpu"}, "Unknown backend 'gpu'"),
    ],
)
def test_bad_input_is_named(graph, options, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.score(graph, E, **options)
