"""Columns that are kept as numbers."""

import numpy as np
import pandas as pd
import pytest

import gpubn


def test_only_what_is_asked_for_stays_a_number(clinic):
    frame = clinic.assign(likert=np.arange(len(clinic)) % 5)
    assert gpubn.Table(frame).continuous == []
    assert any("continuous=" in note for note in gpubn.Table(frame).notes)
    assert gpubn.Table(frame, continuous="auto").continuous == ["level", "age", "dose"]
    named = gpubn.Table(frame, continuous=["likert", "age"])
    assert named.continuous == ["age", "likert"]
    assert named.to_frame()["age"].equals(frame["age"])
    assert gpubn.Table(frame[["age", "dose"]].to_numpy()).continuous == []
    with pytest.raises(gpubn.GpubnError, match="'sex' cannot be continuous"):
        gpubn.Table(frame, continuous=["sex"])


def test_numbers_are_read_as_they_are_written(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("share;price\n1,5%;€2,50\n3%;€4\n-99;€7,25\n10%;€9\n", encoding="utf-8")
    table = gpubn.read_table(path, continuous=["share", "price"], na_values=[-99])
    expected = pd.DataFrame({"share": [1.5, 3, np.nan, 10], "price": [2.5, 4, 7.25, 9]})
    pd.testing.assert_frame_equal(table.to_frame(), expected)
    network = gpubn.fit([("share", "price")], table)
    assert network.log_probability(path).equals(network.log_probability(expected))
    assert network.query("price", {"share": "3%"}).equals(network.query("price", {"share": 3}))
