import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import gpubn
from tests import naive

METHODS = ("network", "reference", "centre", "frequency", "projection")


def test_each_rarity_follows_its_definition():
    network = naive.random_network(2, 6)
    frame = network.sample(250).set_axis(np.arange(250)[::-1])
    one_hot = pd.get_dummies(frame).to_numpy(float)
    plane = PCA(2, svd_solver="full").fit_transform(one_hot)
    expected = {
        "network": -gpubn.fit(gpubn.learn(frame), frame).log_probability(frame),
        "reference": (frame != frame.mode().iloc[0]).sum(axis=1),
        "centre": np.linalg.norm(one_hot - one_hot.mean(axis=0), axis=1),
        "frequency": -one_hot @ np.log(np.maximum(one_hot.mean(axis=0), 1e-9)),
        "projection": np.sort(cdist(plane, plane))[:, 1:11].mean(axis=1),
    }
    for method, values in expected.items():
        found = gpubn.rarity(frame, method)
        assert found.index.equals(frame.index)
        assert found["rarity"].to_numpy() == pytest.approx(np.asarray(values), abs=1e-6)
        assert found.loc[found["rarity"].idxmax(), "rank"] == 1
    assert np.abs(found[["x", "y"]].to_numpy()) == pytest.approx(np.abs(plane), abs=1e-6)
    given = gpubn.rarity(frame, "reference", reference={"v0": 1, "v1": 0})["rarity"]
    assert given.tolist() == ((frame.v0 != 1) * 1 + (frame.v1 != 0)).tolist()


def test_the_network_blames_a_planted_cell_and_its_tails_are_calibrated(asia):
    frame = asia.copy()
    frame.loc[7] = ["no", "no", "yes", "no", "no", "yes", "no", "no"]
    found = gpubn.rarity(frame)
    assert (found.loc[7, "rank"], found.loc[7, "blame"][0]) == (1, "either")
    assert found.loc[7, "tail_probability"] < 1e-3
    assert 0.02 < (found["tail_probability"] <= 0.05).mean() < 0.06


@pytest.mark.parametrize("method", METHODS)
def test_rarity_of_missing_values_constants_and_one_row(asia, method):
    incomplete = asia[:300].mask(np.random.default_rng(0).random((300, 8)) < 0.2)
    for data in (gpubn.Table(incomplete, missing="em"), np.zeros((5, 1), int), asia[:1]):
        assert np.isfinite(gpubn.rarity(data, method).select_dtypes("number")).all(axis=None)


def test_rarity_blames_a_number_that_does_not_fit_its_row(clinic, clinic_edges):
    frame = clinic.copy()
    frame.loc[7, "level"] += 12
    frame.loc[9, "dose"] = np.nan
    found = gpubn.rarity(frame, graph=clinic_edges, continuous="auto")
    assert found.loc[7, "rank"] == 1
    assert found.loc[7, "blame"][0] == "level"
    assert found["tail_probability"].lt(0.1).mean() == pytest.approx(0.1, abs=0.03)
    for method in ("reference", "centre", "frequency", "projection"):
        assert np.isfinite(gpubn.rarity(frame, method, continuous="auto")["rarity"]).all()
