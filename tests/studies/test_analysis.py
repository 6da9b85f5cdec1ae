import numpy as np
import pytest
from scipy.stats import entropy

import gpubn
from tests import naive


@pytest.mark.parametrize("kept", [True, False])
def test_entropy_by_group_and_its_change(kept):
    frame = naive.random_frame(1, 4, 300).assign(g=[1, 2, 3] * 100)
    table = gpubn.Table(frame, group="g", drop=[] if kept else ["g"])
    found, change = gpubn.entropy(table, by="g"), gpubn.entropy_change(table, by="g")
    for name in frame.columns[:4]:
        groups = [frame, *(rows for _, rows in frame.groupby("g"))]
        expected = [entropy(rows[name].value_counts()) for rows in groups]
        assert found.loc[name].tolist() == pytest.approx(expected)
        assert change.loc[name, "1 → 3"] == pytest.approx(expected[3] - expected[1])
    assert list(found.columns) == ["pooled", 1, 2, 3]


def test_structural_em_comes_closer_to_the_truth_than_any_other_policy():
    network = naive.random_network(3, 18)
    frame = network.sample(3000)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    distances = {
        policy: gpubn.compare(gpubn.learn(gpubn.Table(frame, missing=policy)), network).shd
        for policy in ("em", "state", "drop", "marginal", "nearest")
    }
    assert distances.pop("em") < min(distances.values())
