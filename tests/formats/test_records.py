"""What a JSON file says about its table, in this version and in those of earlier releases."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._table import Reading, Schema, Variable

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=["as released", "saved again"])
def opened(request, tmp_path):
    def open_sample(name):
        if request.param == "as released":
            return gpubn.load(RELEASED / name)
        gpubn.load(RELEASED / name).save(tmp_path / "again.json")
        return gpubn.load(tmp_path / "again.json")

    return open_sample


def test_version_1_opens(opened):
    saved = json.loads((RELEASED / "version-1.json").read_text())["variables"]
    network = opened("version-1.json")
    for entry in saved:
        assert network.states[entry["name"]] == entry["states"]
        assert (
            network.cpt(entry["name"]).to_numpy().ravel().tolist()
            == np.ravel(entry["table"]).tolist()
        )


def test_version_2_keeps_how_its_table_was_read(opened, tmp_path):
    network, path = opened("version-2.json"), tmp_path / "later.csv"
    path.write_text("# a remark\npay;code;ill;note;n\n2.100;12.10;y;a;7\n-1;V9;n;b;3\n")
    assert np.exp(network.log_probability(path)).tolist() == pytest.approx([0.4, 0.15])
    assert network.update(path).cpt("pay", counts=True)["(rows)"].item() == 110
    assert ("pay", "ill") in gpubn.cpdag(network).edges
    assert ("ill", "pay") not in gpubn.cpdag(network).edges


def test_version_2_keeps_its_pooled_labels_and_its_bin_means(opened):
    network = opened("pooled.json.gz")
    rows = pd.DataFrame({"town": ["t255", "t3"], "x": [5, 90]})
    assert network.log_probability(rows).tolist() == pytest.approx([-6.2344107] * 2)
    assert network.sample(3, numbers=True, seed=0)["x"].between(0, 99).all()


def test_a_dynamic_network_of_version_2_forecasts_as_it_did(opened):
    dynamic = opened("dynamic-dates.json")
    days = ["2024-03-01", "2024-03-08"]
    history = pd.DataFrame({"patient": 1, "day": days, "pain": [0.5, 1.5], "dose": [3, 80]})
    found = dynamic.forecast(history, numbers=True).iloc[0].to_dict()
    assert found == pytest.approx({"pain": 1.6152374, "dose": 46.6583333})
    assert (dynamic.score, len(dynamic.notes)) == (pytest.approx(-211.0441537), 6)


def test_every_field_is_written(tmp_path):
    gpubn.fit([], pd.DataFrame({"a": ["x", "y"]})).save(tmp_path / "n.json")
    saved = json.loads((tmp_path / "n.json").read_text())
    for kind, entries in (
        (Variable, saved["variables"][0]),
        (Schema, saved["preparation"] | {"variables": None}),
        (Reading, saved["preparation"]["reading"]),
    ):
        assert {field.name for field in fields(kind)} <= entries.keys()


def test_a_new_default_does_not_change_an_old_file(monkeypatch):
    defaults = tuple("drop" if x == "state" else x for x in Schema.__init__.__defaults__)
    monkeypatch.setattr(Schema.__init__, "__defaults__", defaults)
    assert Schema().missing == "drop"
    assert gpubn.load(RELEASED / "version-1.json")._schema.missing == "state"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cuts": [2000.0]', '"cuts": [2000.0, 5]', '"cuts" of .pay. must ascend'),
        ('"cuts": [2000.0]', '"cuts": ["a"]', 'each of "cuts" of .pay. must be a number'),
        ('"kind": "text"', '"kind": "prose"', '"kind" of .code. must be one of'),
        ('"kind": "text"', '"pooled": true', "not their state"),
        ('"states": ["n", "y"], ', "", 'lacks "states"'),
        ('"frequency"', '"heavy"', '"preparation" is damaged'),
        ('{"comment": "#"}', "3", '"reading" of "preparation" must be an object'),
    ],
)
def test_a_damaged_record_is_named(old, new, message, tmp_path):
    (tmp_path / "n.json").write_text((RELEASED / "version-2.json").read_text().replace(old, new))
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.load(tmp_path / "n.json")
