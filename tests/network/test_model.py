"""The seams under a network: its conditionals, its junction trees and its pickles."""

import pickle
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import gpubn
from gpubn._network.conditionals import Conditional
from gpubn._network.inference import triangulation
from tests.network import brute


@dataclass
class Logistic(Conditional):
    """A second form of conditional, which holds no table."""

    weights: tuple
    form, shape = "mine", (2, 2, 2)
    fit = from_json = to_json = frame = with_parent = None

    def chance(self, parents):
        return 1 / (1 + np.exp(-sum(w * x for w, x in zip(self.weights, parents, strict=True))))

    def log_density(self, family):
        return np.log(np.where(family[-1], self.chance(family[:-1]), 1 - self.chance(family[:-1])))


def test_a_network_asks_nothing_of_a_conditional_beyond_the_protocol(tmp_path):
    example, logistic = gpubn.example(), Logistic((2.0, -1.0))
    *others, _ = example._model.conditionals
    network = gpubn.Network._from_model(replace(example._model, conditionals=(*others, logistic)))
    expected = 1 / (1 + np.exp([0, 1, -2, -1]))
    assert network.cpt("dysp")["no"].tolist() == pytest.approx(expected)
    rows, chances = brute.joint(network)
    posterior = brute.posterior(rows, chances, ["bronc"], {"dysp": "no"}).to_dict()
    for method in ("exact", "rejection", "weighting"):
        found = network.query("bronc", {"dysp": "no"}, method=method)
        assert found.to_dict() == pytest.approx(
            posterior, abs=1e-12 if method == "exact" else 0.015
        )
    assert np.exp(network.log_probability(rows)).tolist() == pytest.approx(chances)
    network.save(tmp_path / "n.bif")
    assert gpubn.load(tmp_path / "n.bif").cpt("dysp").equals(network.cpt("dysp"))


@pytest.mark.parametrize("seed", range(5))
def test_every_elimination_order_gives_the_same_answer(monkeypatch, seed):
    def answer():
        network = brute.random_network(seed, n=45)
        return network.query("v0", network.sample(1).iloc[0, 1::4]).tolist()

    expected = answer()
    monkeypatch.setattr(triangulation, "_CELLS_WORTH_FILL", 0)
    assert answer() == pytest.approx(expected, abs=1e-12)
    monkeypatch.setattr(triangulation, "_CELLS_WORTH_WEIGHTED_FILL", 0)
    assert answer() == pytest.approx(expected, abs=1e-12)


def test_a_tree_is_built_once_for_each_kind_of_question():
    network = gpubn.example()
    for state in ("yes", "no"):
        network.query("lung", {"xray": state, "smoke": state})
    assert network._model.junction_tree.cache_info().misses == 1
    assert pickle.loads(pickle.dumps(network)).query("smoke").tolist() == [0.5, 0.5]


def test_a_query_does_not_import_numba():
    script = "import gpubn, sys; gpubn.example().query('lung'); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
