"""Rarity where columns are continuous."""

import numpy as np
import pytest

import gpubn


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
