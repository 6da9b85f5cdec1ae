"""New networks from old: tables, edges, policies and further rows."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from tests.network import brute


def assert_same_tables(network, other, **tolerance):
    for name in network.states:
        pd.testing.assert_frame_equal(network.cpt(name), other.cpt(name), **tolerance)


@pytest.mark.parametrize("seed", range(6))
def test_a_network_takes_its_own_tables_back_in_any_order(seed):
    network = brute.random_network(seed)
    tables = {name: network.cpt(name).iloc[::-1, ::-1] for name in network.states}
    assert_same_tables(gpubn.Network(network.states, tables), network)
    for name, table in tables.items():
        assert_same_tables(network.with_cpt(name, table), network)


def test_a_new_table_leaves_the_old_network_alone():
    asia = gpubn.example()
    edited = asia.with_cpt("smoke", {"no": 0.9, "yes": 0.1})
    assert (edited.query("smoke")["yes"], asia.query("smoke")["yes"]) == pytest.approx((0.1, 0.5))


@pytest.mark.parametrize("seed", range(6))
def test_a_removed_parent_is_averaged_out_and_a_new_one_has_no_influence(seed):
    network = brute.random_network(seed, 6, zeros=0)
    rows, chances = brute.joint(network)
    for parent, child in list(network.graph.edges)[:3]:
        without = network.without_edge(parent, child)
        others = [name for name in without.cpt(child).index.names if name is not None]
        assert set(others) == set(network.graph.pred[child]) - {parent}
        joint = brute.posterior(rows, chances, [*others, child], {}).to_numpy()
        joint = joint.reshape(without.cpt(child).shape)
        np.testing.assert_allclose(without.cpt(child), joint / joint.sum(axis=1, keepdims=True))
    restored = without.with_edge(parent, child)
    assert set(restored.graph.edges) == set(network.graph.edges)
    np.testing.assert_allclose(brute.joint(restored)[1], brute.joint(without)[1])


def test_a_policy_mixes_the_plain_interventions():
    asia = gpubn.example()
    plain = [asia.intervene({"lung": state}).query("dysp") for state in ("yes", "no")]
    mixed = asia.intervene({"lung": {"no": 0.7, "yes": 0.3}})
    np.testing.assert_allclose(mixed.query("dysp"), 0.3 * plain[0] + 0.7 * plain[1])
    assert not mixed.graph.pred["lung"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x.with_edge("dysp", "smoke"), "cycle"),
        (lambda x: x.with_edge("lung", "lung"), "cycle"),
        (lambda x: x.with_edge("smoke", "lung"), "already has"),
        (lambda x: x.without_edge("lung", "smoke"), "It has the reverse"),
        (lambda x: x.with_cpt("lung", [0.5, 0.5]), "shape"),
        (lambda x: x.with_cpt("smoke", [0.5, 0.7]), "sums to 1.2"),
        (lambda x: x.with_cpt("smoke", {"yes": 0.5, "nope": 0.5}), "'nope'"),
        (lambda x: x.intervene({"smoke": {"yes": 0.5}}), "policy for 'smoke' sums to 0.5"),
        (lambda x: x.intervene({"smoke": ["yes", "no"]}), "how often"),
        (lambda x: x.update(x.sample(5)), "weight="),
        (lambda x: x.update(x.sample(5), weight=-1), "weight"),
    ],
)
def test_an_edit_that_makes_no_network_is_refused(edit, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        edit(gpubn.example())


@pytest.mark.parametrize(("prior", "tolerance"), [(None, 1e-12), ("bdeu", 0.02)])
def test_updating_is_fitting_to_all_the_rows(asia, prior, tolerance):
    graph = gpubn.example().graph
    first = gpubn.fit(graph, asia[:3000], prior=prior, backend="numpy")
    updated = first.update(asia[3000:4000]).update(asia[4000:])
    whole = gpubn.fit(graph, asia, prior=prior, backend="numpy")
    assert_same_tables(updated, whole, atol=tolerance)
    assert updated.cpt("dysp", counts=True)["(rows)"].sum() == pytest.approx(len(asia))


def test_rows_with_missing_values_end_at_the_fixed_point_of_em():
    old = brute.two_step()
    new = old.update(pd.DataFrame({"A": [None] * 30, "B": ["y"] * 30}), weight=10)
    expected = 30 * new.query("A", {"B": "y"})["y"]
    assert new.query("A")["y"] == pytest.approx((3 + expected) / 40, abs=1e-5)
    assert new.cpt("B").loc["y", "y"] == pytest.approx((2.4 + expected) / (3 + expected), abs=1e-5)


@pytest.mark.parametrize("weight", [0, 5, 1e6])
def test_an_update_with_missing_parents_is_that_of_em_written_out(weight):
    joint = np.array([[0.3, 0.1], [0.2, 0.4]])
    tables = {"a": joint.sum(axis=1), "b": joint / joint.sum(axis=1, keepdims=True)}
    network = gpubn.Network({"a": [0, 1], "b": [0, 1]}, tables, {"b": ["a"]})
    complete, only_b = np.array([[2, 7], [5, 1]]), np.array([20, 45])
    cells = [(a, b) for a in (0, 1) for b in (0, 1) for _ in range(complete[a, b])]
    cells += [(None, b) for b in (0, 1) for _ in range(only_b[b])]
    latest = joint
    for _ in range(2000):
        counts = weight * joint + complete + only_b * latest / latest.sum(axis=0)
        latest = counts / counts.sum()
    updated = network.update(pd.DataFrame(cells, columns=["a", "b"]), weight=weight)
    assert updated.query(["a", "b"]).tolist() == pytest.approx(latest.ravel(), abs=1e-5)
