import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError
from tests.network import brute


@pytest.mark.parametrize("share", [0, 0.25, 0.7])
@pytest.mark.parametrize("seed", range(10))
def test_each_row_matches_the_joint_table(seed, share):
    network = brute.random_network(seed)
    rows, chances = brute.joint(network)
    frame = brute.with_missing(network.sample(12, seed=seed), share, seed)
    target = frame.columns[seed % frame.shape[1]]
    logs, posteriors = network.log_probability(frame), network.predict_proba(frame, target)
    for at, row in frame.iterrows():
        assert np.exp(logs[at]) == pytest.approx(brute.given(rows, chances, row).sum())
        expected = brute.posterior(rows, chances, [target], row.drop(target))
        assert posteriors.loc[at].to_dict() == pytest.approx(expected.to_dict(), abs=1e-12)
    assert network.predict(frame, target).tolist() == posteriors.idxmax(axis=1).tolist()


def test_large_messages_and_many_blocks_agree_with_single_queries():
    network = brute.random_network(1, n=90, zeros=0)
    frame = brute.with_missing(network.sample(7000), 0.5)
    frame.iloc[-1, ::4] = frame.iloc[-1, 1::4] = frame.iloc[-1, 2::4] = None
    found = network.predict_proba(frame, "v3")
    for at in (0, 3500, 6998, 6999):
        assert found.loc[at].tolist() == pytest.approx(
            network.query("v3", frame.loc[at].drop("v3")).tolist()
        )


def test_a_missing_value_is_summed_out_and_the_index_is_kept():
    frame = pd.DataFrame(
        {"B": ["y", None], "A": [None, None], "note": ["a", "b"]}, index=["p", "p"]
    )
    before = frame.copy()
    logs = brute.two_step().log_probability(frame)
    assert logs.tolist() == pytest.approx([-1.171183, 0], abs=1e-6)
    assert logs.index.equals(frame.index)
    assert frame.equals(before)


def test_an_unknown_label_is_an_error_or_a_missing_value():
    network, frame = brute.two_step(), pd.DataFrame({"B": ["y", "maybe"]})
    with pytest.raises(GpubnError, match=r"'B'.*'maybe'"):
        network.predict(frame, "A")
    found = network.predict_proba(frame, "A", unknown="missing")
    assert found["y"].tolist() == pytest.approx([0.774194, 0.3], abs=1e-6)


def test_the_targets_own_column_is_ignored():
    frame = pd.DataFrame({"A": ["n", "anything"], "B": ["y", "y"]})
    assert brute.two_step().predict(frame, "A").tolist() == ["y", "y"]


def test_rows_may_be_a_file_an_array_or_empty(tmp_path):
    network = gpubn.Network({0: [0, 1], 1: [0, 1]}, {0: [0.5, 0.5], 1: np.eye(2)}, {1: [0]})
    (tmp_path / "rows.csv").write_text("0,1\n1,\n0,\n")
    assert network.predict(tmp_path / "rows.csv", 1).tolist() == [1, 0]
    assert network.predict(np.array([[1, 0], [0, 0]]), "1").tolist() == [1, 0]
    assert network.predict_proba(pd.DataFrame({0: []}), 1).shape == (0, 2)
    assert network.log_probability(pd.DataFrame({0: []})).empty


@pytest.mark.parametrize("smoke", ["no", None])
def test_an_impossible_row_has_no_posterior(smoke):
    network = gpubn.example()
    frame = network.sample(2).assign(tub="yes", either=["yes", "no"], smoke=smoke)
    assert np.isneginf(network.log_probability(frame)).tolist() == [False, True]
    with pytest.raises(GpubnError, match=r"Row 1 has probability zero.*prior"):
        network.predict(frame, "bronc")


@pytest.mark.parametrize("last", [1, None])
def test_long_rows_do_not_underflow(last):
    network = brute.star(300)
    frame = pd.DataFrame([dict.fromkeys(network.states, 1) | {"x299": last}]).drop(columns="cause")
    assert network.predict_proba(frame, "cause").loc[0].tolist() == pytest.approx([0.5, 0.5])
    expected = np.log(0.3) + (299 if last else 298) * np.log(0.01)
    assert network.log_probability(frame)[0] == pytest.approx(expected)


def test_a_dense_network_needs_only_its_missing_values_to_be_sparse():
    network = brute.grid(14, 8)
    frame = brute.with_missing(network.sample(50), 0.1)
    expected = -np.log(8) * frame.count(axis=1)
    assert network.log_probability(frame).tolist() == pytest.approx(expected.tolist())
    with pytest.raises(
        GpubnError, match=r"missing values around '\d+_\d+' needs.*more of the columns"
    ):
        network.log_probability(frame[["13_13"]])


def test_columns_that_do_not_match_are_pointed_out():
    network = gpubn.example()
    with pytest.raises(GpubnError, match="none of the network's variables"):
        network.log_probability(pd.DataFrame({"age": [3]}))
    with pytest.warns(gpubn.GpubnWarning, match="'Smoke'.*'smoke'"):
        network.log_probability(pd.DataFrame({"Smoke": ["yes"], "tub": ["no"]}))
    with pytest.raises(GpubnError, match="2 columns named 'tub'"):
        network.log_probability(pd.DataFrame([["no", "no"]], columns=["tub", "tub"]))
