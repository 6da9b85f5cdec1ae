"""Files that earlier releases wrote, and what release b69ead6 answered from them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubn

FOLDER = Path(__file__).parent / "released"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
NAMES = ["version-1", "version-2", "binned", "regressions", "additive", "dynamic"]


def assert_holds(new, old):
    """Every entry of the old file is in the new one, where today's version puts it."""
    if isinstance(old, dict):
        for key, value in old.items():
            if key == "preparation":
                assert_holds(new[key] | {x: new.get(x) for x in ("constraints", "local")}, value)
            elif key != "version":
                assert_holds(new["bin_means" if key == "spread" else key], value)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


@pytest.mark.parametrize("name", NAMES)
def test_a_file_opens_whole(name, tmp_path):
    gpubn.load(path := FOLDER / f"{name}.json").save(again := tmp_path / "again.json")
    assert_holds(json.loads(again.read_text()), json.loads(path.read_text()))


@pytest.mark.parametrize("name", ["binned", "regressions", "additive"])
def test_a_network_answers_as_it_did(name):
    network = gpubn.load(FOLDER / f"{name}.json")
    logs = network.log_probability(FOLDER / "rows.csv")
    assert logs[:4].tolist() == pytest.approx(ANSWERS[name]["log_probability"])
    assert sorted(map(list, gpubn.cpdag(network).edges)) == ANSWERS[name]["cpdag"]


def test_a_network_over_time_forecasts_as_it_did():
    found = gpubn.load(FOLDER / "dynamic.json").forecast(FOLDER / "rows.csv", 2)
    assert found["dose"][:4].tolist() == pytest.approx(ANSWERS["dynamic"]["forecast"])


def test_raw_cells_are_read_as_the_file_records():
    first, second = (gpubn.load(FOLDER / f"version-{x}.json") for x in (1, 2))
    chances = first.predict_proba(pd.DataFrame({"age": [30, 50, -1]}), "ill")[True]
    assert chances.tolist() == pytest.approx([0, 2 / 3, 1])
    logs = second.log_probability(pd.DataFrame({"pay": ["1.500", "2.500"]}))
    assert np.exp(logs).tolist() == pytest.approx([0.4, 0.45])
