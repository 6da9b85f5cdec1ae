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


def test_missing_values_do_not_count(backend):
    frame = naive.random_frame(1, 3, 200)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    found = gpubn.entropy(frame, by="v0", missing="em", backend=backend)
    for name in ("v1", "v2"):
        groups = [frame, *(rows for _, rows in frame.groupby("v0", observed=True))]
        expected = [entropy(rows[name].value_counts()) for rows in groups]
        assert found.loc[name].tolist() == pytest.approx(expected)
