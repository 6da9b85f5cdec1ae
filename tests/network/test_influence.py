"""Information and sensitivity, against the joint table and against finite differences."""

import numpy as np
import pytest

import gpubn
from tests.network import brute


def question(seed, n):
    network = brute.small_network(seed, n)
    evidence = brute.mixed_evidence(network, seed, 2)
    free = [name for name in network.states if not isinstance(evidence.get(name), str)]
    return network, max(free, key=lambda name: len(network.states[name])), evidence


@pytest.mark.parametrize("seed", range(10))
def test_information_is_that_of_the_joint(seed):
    network, target, evidence = question(seed, 6)
    rows, chances = brute.joint(network)
    found = network.information(target, evidence)
    assert found.is_monotonic_decreasing
    assert set(found.index) >= set(network.states) - {target, *evidence}
    for name, nats in found.items():
        joint = brute.posterior(rows, chances, [target, name], evidence).unstack().to_numpy()
        product = np.outer(joint.sum(axis=1), joint.sum(axis=0))[joint > 0]
        expected = joint[joint > 0] @ np.log(joint[joint > 0] / product)
        assert nats == pytest.approx(expected, abs=1e-12)


def moved(network, cell, step):
    """The network with one probability raised, and the rest of its row scaled to make room."""
    table = network.cpt(cell.variable)
    row = table.index.get_loc(tuple(cell.given.values())) if len(cell.given) > 1 else 0
    row = table.index.get_loc(*cell.given.values()) if len(cell.given) == 1 else row
    numbers, column = table.to_numpy().copy(), table.columns.get_loc(cell.state)
    assert numbers[row, column] == cell.probability
    rest = np.arange(table.shape[1]) != column
    shares = numbers[row, rest] if numbers[row, rest].any() else np.ones(rest.sum())
    numbers[row, rest] -= step * shares / shares.sum()
    numbers[row, column] += step
    return network.with_cpt(cell.variable, numbers)


@pytest.mark.parametrize("seed", range(10))
def test_each_derivative_matches_a_finite_difference(seed):
    network, target, evidence = question(seed, 5)
    state = network.states[target][-1]
    found, answer = network.sensitivity(target, state, evidence), network.query(target, evidence)
    assert list(found) == ["variable", "state", "given", "probability", "derivative"]
    assert len(found) == sum(network.cpt(name).size for name in network.states)
    assert (np.diff(found["derivative"].abs()) < 1e-6).all()
    for cell in found[:: len(found) // 25 + 1].itertuples():
        if len(network.states[cell.variable]) > 1:
            step = 1e-7 if cell.probability < 0.5 else -1e-7
            after = moved(network, cell, step).query(target, evidence)
            slope = (after[state] - answer[state]) / step
            assert cell.derivative == pytest.approx(slope, abs=1e-4, rel=1e-3)


def test_an_observed_target_depends_on_nothing():
    asia = gpubn.example()
    assert not asia.sensitivity("lung", "yes", {"lung": "no"})["derivative"].any()
    assert not asia.information("lung", {"lung": "no"}).any()
