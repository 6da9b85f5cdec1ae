"""The seams under a network: its conditionals, its junction trees and its pickles."""

import pickle
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import gpubn
from gpubn._network.conditionals import Conditional
from tests.network import brute, hybrid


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


@pytest.mark.parametrize("side", [5, 7, 9])
def test_the_junction_tree_and_the_buckets_agree_on_ever_denser_networks(side):
    """A denser network has more orders tried, and the densest gets a tree for its evidence."""
    network = brute.grid(side, 4, seed=side)
    row = network.sample(1).iloc[:, ::-2]
    every = network.marginals(row.iloc[0])
    for name in ("0_1", "3_2"):
        expected = pytest.approx(network.predict_proba(row, name).iloc[0].tolist(), abs=1e-12)
        assert every[name].tolist() == expected
        assert network.query(name, row.iloc[0]).tolist() == expected


def test_a_new_kind_needs_no_more_to_take_a_number_as_its_parent():
    """Only its slopes are asked for, when that number is unobserved."""

    class Probit(Conditional):
        form, shape = "probit", (0, 2)
        fit = from_json = to_json = frame = with_parent = None

        def log_density(self, family):
            return norm.logcdf(np.where(family[1], 2, -2) * family[0])

        def linearised(self, family):
            sign = np.where(family[1], 2, -2)
            ratio = np.exp(norm.logpdf(sign * family[0]) - self.log_density(family))
            root = np.sqrt(np.maximum(4 * ratio * (ratio + sign * family[0]), 1e-300))
            return (-sign * ratio / root)[:, None], root[:, None, None]

    model = hybrid.network(
        [hybrid.number("x", [], [0]), hybrid.flag("y", ["x"], logits=[0, 0])]
    )._model
    network = gpubn.Network._from_model(
        replace(model, conditionals=(model.conditionals[0], Probit()))
    )
    expected = pytest.approx(
        2 / np.sqrt(5) * np.sqrt(2 / np.pi), abs=0.025
    )  # A skew normal's mean.
    assert network.query("x", {"y": "yes"})["mean"] == expected
    assert network.predict(pd.DataFrame({"y": ["yes"]}), "x")[0] == expected
    assert network.sample(9000).query("y == 'yes'")["x"].mean() == expected


def test_a_tree_is_built_once_for_each_kind_of_question():
    network = gpubn.example()
    for state in ("yes", "no"):
        network.query("lung", {"xray": state, "smoke": state})
    assert network._model.junction_tree.cache_info().misses == 1
    assert pickle.loads(pickle.dumps(network)).query("smoke").tolist() == [0.5, 0.5]


def test_a_query_does_not_import_numba():
    script = "import gpubn, sys; gpubn.example().query('lung'); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
