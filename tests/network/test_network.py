import pickle

import networkx as nx
import numpy as np
import pytest

import gpubn
from gpubn import GpubnError
from tests.network import brute


def test_a_table_has_a_row_for_each_combination_of_parents():
    table = gpubn.example().cpt("dysp").reorder_levels(["bronc", "either"])
    assert table.loc[("yes", "no")].to_dict() == {"yes": 0.8, "no": 0.2}


def test_nothing_that_a_network_hands_out_can_change_it():
    network = brute.two_step()
    table = network.cpt("A")
    table.iloc[0, 0] = 0
    network.graph.clear()
    network.states["A"].clear()
    copy = pickle.loads(pickle.dumps(network))
    assert copy.query("A").to_dict() == pytest.approx({"n": 0.7, "y": 0.3})
    assert list(copy.graph.edges) == [("A", "B")]


@pytest.mark.parametrize("seed", range(8))
def test_clique_potentials_multiply_to_the_joint(seed):
    network = brute.random_network(seed)
    rows, chances = brute.joint(network)
    potentials = network.potentials()
    cliques = nx.find_cliques(gpubn.markov_network(network))
    assert set(map(frozenset, potentials)) == set(map(frozenset, cliques))
    factors = [p[rows.set_index(list(clique)).index].to_numpy() for clique, p in potentials.items()]
    assert np.prod(factors, axis=0) == pytest.approx(chances)


def test_a_rounded_row_is_renormalised():
    network = gpubn.Network({"a": [1, 2, 3]}, {"a": [0.3333] * 3})
    assert network.cpt("a").iloc[0].tolist() == pytest.approx([1 / 3] * 3, abs=1e-15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tables": {"a": [1, 0], "b": [[1, 0], [0.3, 0.6]]}}, r"'b' sums to 0.9 in row 2 \(a=y\)"),
        ({"tables": {"a": [1.5, -0.5], "b": np.eye(2)}}, "'a' holds 1.5"),
        ({"tables": {"a": [np.nan, 1], "b": np.eye(2)}}, "'a' holds nan"),
        ({"tables": {"a": [1, 0], "b": [1, 0]}}, r"shape \(2, 2\)"),
        ({"tables": {"a": [1, 0]}}, "'b' has no table"),
        (
            {"tables": {"a": np.eye(2), "b": np.eye(2)}, "parents": {"a": ["b"], "b": ["a"]}},
            "cycle",
        ),
        ({"parents": {"b": ["c"]}}, "Unknown variable 'c'"),
        ({"parents": {"b": "a"}}, "as lists"),
        ({"states": {"a": [1, "1"], "b": [0, 1]}}, "state '1' twice"),
        ({"states": ["a", "b"]}, "as a dict"),
    ],
)
def test_what_is_not_a_network_is_refused(change, message):
    arguments = {
        "states": {"a": ["n", "y"], "b": [0, 1]},
        "tables": {"a": [1, 0], "b": np.eye(2)},
        "parents": {"b": ["a"]},
    }
    with pytest.raises(GpubnError, match=message):
        gpubn.Network(**arguments | change)


def test_only_a_fitted_network_has_row_counts():
    with pytest.raises(GpubnError, match="no row counts"):
        gpubn.example().cpt("tub", counts=True)
