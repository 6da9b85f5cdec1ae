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
    assert found.pop("day") == pd.Timestamp("2024-03-15")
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


def test_version_2_is_fitted_again_as_it_was_first(opened):
    rows = pd.read_csv(RELEASED / "rows.csv")
    skewed = rows.assign(dose=np.exp(2 * (rows["dose"] - rows["dose"].mean()) / rows["dose"].std()))
    again = gpubn.fit(opened("regressions.json"), skewed)
    assert again.query("dose")["mean"] == pytest.approx(skewed["dose"].mean(), rel=0.05)
    assert again.query("dose")["2.5%"] < 0
    binned = opened("binned.json")
    assert gpubn.fit(binned, rows).states == binned.states


def test_version_1_keeps_its_state_for_missing_values(opened):
    rows = pd.DataFrame({"age": [30, None, None, None], "ill": True})
    assert gpubn.fit(opened("version-1.json"), rows, prior=None).query("age")["(missing)"] == 0.75


@pytest.fixture
def scaled(tmp_path):
    """A saved network with a variable of each scale, a point mass, and ordered states."""
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    rows = pd.DataFrame(
        {"x": x, "cost": np.exp(x), "claim": x.clip(0), "grade": x.round().clip(-1, 1)}
    )
    rows["coin"] = random.integers(0, 3, len(rows))
    network = gpubn.fit([], rows, scale={"cost": "log", "claim": "rank"})
    network.save(tmp_path / "scaled.json")
    return network, tmp_path / "scaled.json"


def test_scales_and_orders_come_back_from_plain_json(scaled):
    network, path = scaled
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert gpubn.load(path)._model.variables == network._model.variables


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("cost", {"kind": "root"}, '"kind" of "scale" of .cost. must be one of'),
        ("cost", {"numbers": [-1]}, "one positive number"),
        ("claim", {"scores": [0, 1]}, "two or more ascending"),
        ("claim", {"masses": [{"number": 0}]}, 'lacks "low"'),
        ("x", {"limits": [1, 0]}, "lower end lies above"),
    ],
)
def test_a_damaged_scale_is_named(scaled, name, change, message):
    saved = json.loads((path := scaled[1]).read_text())
    next(x for x in saved["variables"] if x["name"] == name)["scale"].update(change)
    path.write_text(json.dumps(saved))
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cuts": [2000.0]', '"cuts": [2000.0, 5]', '"cuts" of .pay. must ascend'),
        ('"cuts": [2000.0]', '"cuts": ["a"]', 'each of "cuts" of .pay. must be a number'),
        ('"kind": "text"', '"kind": "prose"', '"kind" of .code. must be one of'),
        ('"kind": "text"', '"pooled": true', "not their state"),
        ('"kind": "text"', '"binnable": true', "does not suit this kind"),
        ('"states": ["n", "y"], ', "", 'lacks "states"'),
        ('"frequency"', '"heavy"', '"preparation" is damaged'),
        ('{"comment": "#"}', "3", '"reading" of "preparation" must be an object'),
    ],
)
def test_a_damaged_record_is_named(old, new, message, tmp_path):
    (tmp_path / "n.json").write_text((RELEASED / "version-2.json").read_text().replace(old, new))
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.load(tmp_path / "n.json")
