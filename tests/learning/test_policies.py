import numpy as np

import gpubn
from tests import naive


def test_structural_em_comes_closer_to_the_truth_than_any_other_policy():
    network = naive.random_network(5, 18)
    frame = network.sample(3000)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    distances = {
        policy: gpubn.compare(gpubn.learn(gpubn.Table(frame, missing=policy)), network).shd
        for policy in ("em", "state", "drop", "marginal", "nearest")
    }
    assert distances.pop("em") < min(distances.values())
