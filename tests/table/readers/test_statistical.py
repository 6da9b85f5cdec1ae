"""Stata and SPSS files keep their value labels and missing values."""

import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import gpubn


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_are_states_in_the_order_of_their_codes(tmp_path, write):
    n = np.arange(60)
    frame = pd.DataFrame({"mood": n % 3 + 1, "scale": n % 4, "age": np.where(n, 2 * n, 999)})
    frame["day"] = [datetime.date(2020, 1, 1) + datetime.timedelta(int(x)) for x in n]
    labels = {
        "mood": {1: "sad", 2: "NA", 3: "glad", 9: "never used"},
        "scale": {0: "end", 3: "end"},
        "age": {999: "refused"},
    }
    write(frame, str(tmp_path / "t"), variable_value_labels=labels)
    table = gpubn.read_table(tmp_path / "t", bins=4)
    assert table.states["mood"] == ["sad", "NA", "glad"]
    assert table.states["scale"] == ["end (0)", 1, 2, "end (3)"]
    assert (table.states["age"][3:], table.states["day"][0]) == ([">88", "refused"], "<=2020-01-15")
    assert table.to_frame().iloc[1, :2].tolist() == ["NA", 1]
    default = gpubn.read_table(tmp_path / "t")
    assert default.continuous == ["age", "day"]
    assert default.to_frame()["age"].isna().tolist() == (n == 0).tolist()
    assert default.to_frame()["mood"].cat.ordered


def test_codes_that_spss_declares_missing_are_missing(tmp_path):
    frame = pd.DataFrame({"q": [1, 2, 9]})
    pyreadstat.write_sav(frame, str(tmp_path / "t.sav"), missing_ranges={"q": [9]})
    assert gpubn.read_table(tmp_path / "t.sav").states == {"q": [1, 2]}
