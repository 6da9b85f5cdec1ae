import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError
from tests.network import brute

pytestmark = pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")


def words(text, columns):
    return pd.DataFrame([list(word) for word in text.split()], columns=list(columns))


def cells(network, name):
    return network.cpt(name).to_numpy()


K = words("00a 00b 01c 01c 10a 10a", "PQY")


@pytest.mark.parametrize("kind", [list, nx.DiGraph])
def test_a_column_without_edges_stays(kind):
    network = gpubn.fit(kind([("A", "S")]), words("000 011 101 112 " * 50, "ABS"))
    assert list(network.states) == ["A", "B", "S"]
    assert network.query("B")["1"] == pytest.approx(0.5)


def test_declared_states_share_the_prior():
    rows = K.assign(Y=pd.Categorical(K["Y"], list("abcd")))
    table = gpubn.fit([("P", "Y")], rows, prior="k2").cpt("Y")
    assert table.loc["1"].tolist() == pytest.approx([3 / 6, 1 / 6, 1 / 6, 1 / 6])


@pytest.mark.parametrize(("prior", "a"), [(None, 0), ("bdeu", 1 / 12), (gpubn.scores.BDeu(6), 0.5)])
def test_each_prior_adds_its_share_to_each_cell(prior, a):
    network = gpubn.fit([("Q", "Y"), ("P", "Y")], K, prior=prior)
    counts = np.array([[1, 1, 0], [0, 0, 2], [2, 0, 0]])
    assert cells(network, "Y")[:3] == pytest.approx((counts + a) / (2 + 3 * a))
    assert cells(network, "Y")[3] == pytest.approx([1 / 3] * 3)
    assert network.cpt("Y", counts=True)["(rows)"].tolist() == [2, 2, 2, 0]


def test_a_large_sample_gives_back_its_network_in_any_column_order():
    truth = brute.random_network(2, zeros=0)
    rows = truth.sample(200_000)
    network = gpubn.fit(truth, rows[rows.columns[::-1]].assign(extra=1))
    assert network.states == truth.states
    gap = network.log_probability(rows[:1000]) - truth.log_probability(rows[:1000])
    assert gap.abs().mean() < 0.03


def test_weights_count_as_repeated_rows():
    times = [3, 1, 0, 2, 5, 1]
    weighted = gpubn.fit([("P", "Y")], gpubn.Table(K.assign(w=times), weights="w"))
    repeated = gpubn.fit([("P", "Y")], K.loc[K.index.repeat(times)])
    assert weighted.cpt("Y", counts=True).equals(repeated.cpt("Y", counts=True))


@pytest.mark.parametrize("missing", ["state", "em"])
def test_a_row_does_not_count_for_the_variable_that_was_set_in_it(missing):
    rows = words("000 010 111 11? 111 111", "ABC").assign(set=[None, None, None, "A", "A", "B"])
    table = gpubn.Table(rows, intervention="set", missing=missing)
    network = gpubn.fit([("A", "B")], table, prior=None)
    assert cells(network, "A") == pytest.approx(np.array([[2 / 4, 2 / 4]]))
    assert network.cpt("B", counts=True)["(rows)"].tolist() == [2, 3]


def test_raw_numbers_and_missing_values_are_prepared_as_they_were_for_fitting():
    rows = pd.DataFrame({"age": np.linspace(0.5, 99.5, 100), "old": ["no"] * 50 + ["yes"] * 50})
    rows.loc[[0, 30], "age"] = np.nan
    network = gpubn.fit([("age", "old")], rows, prior=None, bins=4, missing="state")
    new = pd.DataFrame({"age": [-5, 3.3, 1000, None]})
    assert network.predict_proba(new, "old")["yes"].tolist() == [0, 0, 1, 0]
    assert network.query("old", {"age": 97})["yes"] == 1
    assert network.query("old", {"age": None})["yes"] == 0
    assert network.query("old")["yes"] == pytest.approx(0.5)
    assert gpubn.fit(network, rows[60:]).states == network.states


def test_em_uses_the_rows_that_dropping_loses():
    rows = words("00 00 11 11 1? 1?", "AB")
    for missing, share in (("em", 2 / 3), ("drop", 1 / 2)):
        network = gpubn.fit([("A", "B")], gpubn.Table(rows, missing=missing), prior=None)
        assert cells(network, "A")[0, 1] == pytest.approx(share)


@pytest.mark.parametrize("seed", range(4))
def test_em_ends_at_a_fixed_point_of_the_exact_expected_counts(seed):
    truth = brute.random_network(seed, n=5)
    frame = brute.with_missing(truth.sample(60), 0.3, seed)
    weights = np.random.default_rng(seed).random(len(frame)) * 3
    table = gpubn.Table(frame.assign(w=weights), missing="em", weights="w", weight_kind="frequency")
    network = gpubn.fit(truth, table, prior="k2")
    rows, chances = brute.joint(network)
    shares = [brute.given(rows, chances, row) for _, row in frame.iterrows()]
    expected = pd.Series(sum(w * s / s.sum() for w, s in zip(weights, shares, strict=True)))
    for name in network.states:
        parents = [parent for parent in network.cpt(name).index.names if parent is not None]
        counts = expected.groupby([rows[member] for member in (*parents, name)]).sum() + 1
        counts = counts.to_numpy().reshape(cells(network, name).shape)
        assert cells(network, name) == pytest.approx(counts / counts.sum(1)[:, None], abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": [("P", "Z")]}, "Unknown column 'Z' in the graph"),
        ({"graph": [("P", "Y"), ("Y", "P")]}, "cycle"),
        ({"prior": "bic"}, "Unknown prior 'bic'"),
        ({"prior": 1.0}, r"BDeu\(ess\)"),
        ({"backend": "tpu"}, "backend"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(GpubnError, match=message):
        gpubn.fit(**{"graph": [], "data": K} | arguments)


def test_a_table_too_large_is_refused_by_name():
    rows = np.random.default_rng(0).integers(4, size=(50, 40))
    with pytest.raises(GpubnError, match=r"table of 7 needs .* fewer parents"):
        gpubn.fit([(parent, 7) for parent in range(40) if parent != 7], rows)
