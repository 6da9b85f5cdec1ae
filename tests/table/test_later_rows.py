"""Later rows are read as the first table was, through a result, a network and its file."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning

COUNTED = "a,b,n\nx,x,90\nx,y,10\ny,x,10\ny,y,90\n"


@pytest.fixture(params=["result", "network", "file"])
def holder(request, tmp_path):
    """A function from a table to something that carries its record."""

    def hold(table, edges):
        result = gpubn.learn(table, "hc", backend="numpy", constraints=gpubn.Constraints(edges))
        if request.param == "result":
            return result
        network = gpubn.fit(result, table, backend="numpy")
        network.save(tmp_path / "held.json")
        return network if request.param == "network" else gpubn.load(tmp_path / "held.json")

    return hold


def tables(network):
    """Every parameter, in a form that can be compared."""
    model = network._model
    return {
        x.name: json.dumps(own.to_json())
        for x, own in zip(model.variables, model.conditionals, strict=True)
    }


def messy_file(put):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"p{row}" for row in range(80)],
            "pay": [f"{pay // 1000}.{pay % 1000:03}" for pay in random.integers(1000, 9000, 80)],
            "day": [f"{day:02}/{month:02}/2024" for day, month in random.integers(1, 13, (80, 2))],
            "code": random.choice(["12.1", "12.10", "V9", "NA"], 80),
            "grade": random.choice([1, 2, 3, 99], 80),
            "größe": random.choice(["S", "L"], 80),
            "w": random.integers(1, 5, 80),
            "set": random.choice(["code", "grade", ""], 80),
        }
    )
    return put(("# made by hand\n" + frame.to_csv(sep=";", index=False)).encode("cp1252"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "intervention": "set"},
        {"weights": "w", "weight_kind": "survey", "drop": ["set"]},
        {"na_values": {"grade": [99]}, "missing": "drop", "bins": 3},
        {"na_values": [99], "max_missing_per_row": 1, "bin_method": "width"},
        {"missing": "marginal", "group": "größe", "seed": 4},
        {"missing": "nearest", "reference": {"grade": 1}, "columns": ["pay", "code", "grade"]},
        {"keep_default_na": False, "as_text": ["grade"], "states": {"größe": ["S", "M", "L"]}},
    ],
)
def test_the_path_fits_as_its_table_does(put, holder, options):
    path = messy_file(put)
    reading = {"encoding": "cp1252", "comment": "#", "decimal": ",", "day_first": True}
    table = gpubn.read_table(path, **reading, **options)
    held = holder(table, [("pay", "code"), ("code", "grade")])
    with warnings.catch_warnings(action="error"):
        assert tables(gpubn.fit(held, table)) == tables(gpubn.fit(list(held.graph.edges), table))
    assert tables(gpubn.fit(held, path)) == tables(gpubn.fit(held, table))
    assert gpubn.score(held, path) == gpubn.score(held, table)


def test_codes_stay_text_where_later_ones_all_look_like_numbers(put, holder):
    table = gpubn.read_table(put("code,y\n" + "12.1,a\n12.10,b\nV9,c\n007,d\n" * 10))
    network = gpubn.fit(holder(table, [("code", "y")]), table)
    assert network.predict(put("code\n12.10\n007\n12.1\n"), "y").tolist() == ["b", "d", "a"]


def test_the_decimal_mark_and_the_order_of_dates_are_kept(put, holder):
    rows = "".join(
        f"{1 + i // 10}.{i % 10}00;{i % 28 + 1}/{i // 20 + 1}/2024;{i // 20}\n" for i in range(40)
    )
    table = gpubn.read_table(put("pay;day;y\n" + rows), decimal=",", bins=2)
    network = gpubn.fit(holder(table, [("y", "pay"), ("y", "day")]), table)
    assert network.predict(put("pay;y\n1.100;\n4.100;\n"), "y").tolist() == [0, 1]
    assert network.predict(put("day;y\n2/1/2024;\n1/3/2024;\n"), "y").tolist() == [0, 1]


def test_rows_without_the_weight_column_are_warned_of(put, holder):
    held = holder(gpubn.read_table(put(COUNTED), weights="n"), [("a", "b")])
    rows = pd.read_csv(put(COUNTED))
    assert gpubn.fit(held, rows, prior=None).cpt("b").loc["x", "x"] == pytest.approx(0.9)
    for later in (rows[["a", "b"]], gpubn.Table(rows)):
        with pytest.warns(GpubnWarning, match="'n' as its weights.*each row counts once"):
            assert gpubn.fit(held, later, prior=None).cpt("b").loc["x", "x"] == 0.5
    with warnings.catch_warnings(action="error"):
        assert gpubn.fit(held, rows, prior=None, weights=None).cpt("b").loc["x", "x"] == 0.5
        renamed = gpubn.fit(held, rows.rename(columns={"n": "m"}), prior=None, weights="m")
    assert renamed.cpt("b").loc["x", "x"] == pytest.approx(0.9)


def test_numbered_interventions_keep_their_meaning_when_columns_move(holder):
    rows = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 1, 1, 1], "set": [0, 0, 2, 2]})
    held = holder(gpubn.Table(rows, intervention="set"), [("a", "b")])
    moved = gpubn.fit(held, rows[["set", "b", "a"]], prior=None)
    assert moved.cpt("b").to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_file_keeps_which_directions_were_decided(tmp_path):
    rows = pd.DataFrame({"a": [0, 0, 0, 1, 1, 1, 1, 0] * 20, "b": [0, 0, 0, 0, 1, 1, 1, 1] * 20})
    gpubn.fit(gpubn.learn(rows, "hc"), rows).save(path := tmp_path / "n.json")
    with pytest.warns(GpubnWarning, match="did not decide"):
        gpubn.load(path).intervene({"a": 1})
    tiers = gpubn.Constraints(tiers=[["b"], ["a"]])
    gpubn.fit(gpubn.learn(rows, "hc", constraints=tiers), rows).save(path)
    with warnings.catch_warnings(action="error"):
        gpubn.load(path).intervene({"a": 1})
    assert list(gpubn.cpdag(gpubn.load(path)).edges) == [("b", "a")]


def test_a_table_can_be_prepared_further(put):
    table = gpubn.read_table(put("a,b,c,n\nx,x,u,9\nx,,v,1\ny,x,u,2\n"), weights="n")
    again = gpubn.Table(table, drop=["c"], missing="drop")
    assert again.states == {"a": ["x", "y"], "b": ["x"]}
    assert gpubn.counts(again, ["a"]).tolist() == [9, 2]
    assert again.to_frame().index.tolist() == [0, 2]


@pytest.mark.parametrize("kind", ["frequency", "survey"])
def test_an_update_counts_rows_as_the_first_table_did(put, holder, kind):
    path = put("a,b,n,set\nx,x,9,\nx,y,1,b\ny,x,1,a\ny,y,7,\nx,y,2,\ny,y,0,\n")
    table = gpubn.read_table(path, weights="n", weight_kind=kind, intervention="set")
    network = gpubn.fit(holder(table, [("a", "b")]), table, prior=None)
    for later in (path, pd.read_csv(path), table):
        twice = network.update(later)
        for name in "ab":
            once = network.cpt(name, counts=True).to_numpy()
            assert twice.cpt(name, counts=True).to_numpy() == pytest.approx(once * [1, 1, 2])


def test_an_update_without_the_weight_column_is_warned_of(put):
    network = gpubn.fit([("a", "b")], put(COUNTED), weights="n")
    rows = pd.DataFrame({"a": ["x", "x"], "b": ["y", None], "m": [5, 3]})

    def n_rows(data, **options):
        return network.update(data, **options).cpt("a", counts=True)["(rows)"].item()

    for later in (rows, gpubn.Table(rows, missing="em")):
        with pytest.warns(GpubnWarning, match="'n' as its weights"):
            assert n_rows(later) == pytest.approx(202)
    with warnings.catch_warnings(action="error"):
        assert n_rows(rows, weights="m") == pytest.approx(208)
        assert n_rows(rows, weights="m", missing="drop") == 205
    assert network.update(rows, weights="m", missing="marginal").cpt("b").loc["x", "y"] > 0.16
    with pytest.raises(GpubnError, match="'b' has a missing value"):
        n_rows(rows, weights="m", missing="error")


def test_rows_for_a_network_take_the_keywords_but_keep_its_states(put):
    network = gpubn.fit([("a", "b")], put(COUNTED), weights="n", prior=None)
    path = put("März\na|b\nx|-\n-|y\n".encode("cp1252"), "later.csv")
    options = {"skip_rows": 1, "encoding": "cp1252", "na_values": "-"}
    assert network.predict_proba(path, "b", **options)["x"].tolist() == pytest.approx([0.9, 0.5])
    assert network.predict(path, "a", **options).tolist() == ["x", "y"]
    chances = np.exp(network.log_probability(path, drop="a", **options))
    assert chances.tolist() == pytest.approx([1, 0.5])
    with pytest.warns(GpubnWarning, match="own states or bins for 'a'"):
        network.predict(path, "b", states={"a": ["y", "x"]}, **options)


def test_rare_rows_are_read_by_the_record_and_may_hold_new_labels(put, holder):
    first = "code,y,n\n12.1,1,50\n12.10,2,50\nV9,1,50\n"
    held = holder(gpubn.read_table(put(first), weights="n"), [("code", "y")])
    later = put("code,y,n\n12.1,1,600\n12.10,2,390\n12.10,1,9\n7.50,3,1\n")
    rare = gpubn.rarity(later, graph=held)
    assert np.exp(-rare["rarity"][:3]).tolist() == pytest.approx([0.6, 0.39, 0.009], abs=1e-3)
    assert rare["rank"].tolist() == [4, 3, 2, 1]


def test_a_misspelt_keyword_of_the_function_itself_is_named(put):
    with pytest.raises(GpubnError, match="Did you mean 'max_parents'"):
        gpubn.learn(put(COUNTED), max_parent=1)
    with pytest.raises(GpubnError, match="weights= does not apply"):
        gpubn.learn(gpubn.candidates(put(COUNTED)), weights="n")


@pytest.mark.parametrize(
    ("own", "typed"), [("cafe\u0301", "caf\u00e9"), ("caf\u00e9", "cafe\u0301")]
)
def test_an_accent_matches_however_it_is_composed(own, typed):
    rows = pd.DataFrame({own: np.arange(60) % 30 * 1.5, "y": np.arange(60) % 30 < 12})
    renamed = rows.rename(columns={own: typed})
    assert gpubn.Table(rows, drop=[typed]).columns == ["y"]
    table = gpubn.Table(rows, bins={typed: 3})
    assert (table.columns, len(table.states[own])) == ([own, "y"], 3)
    assert list(gpubn.Table(table, continuous=[typed]).continuous) == [own]
    required = gpubn.Constraints(required=[(typed, "y")])
    assert list(gpubn.learn(table, "hc", constraints=required).graph.edges) == [(own, "y")]
    network = gpubn.fit([(typed, "y")], rows, bins=3)
    assert network.query("y", {typed: 3}).equals(network.query("y", {own: 3}))
    assert network.predict_proba(renamed, "y").equals(network.predict_proba(rows, "y"))
    assert network.predict(renamed, "y").nunique() == 2
    assert gpubn.score(network, renamed) == gpubn.score(network, rows)
    assert gpubn.impute(renamed.mask(renamed == 3), network)[typed].notna().all()
    with pytest.raises(gpubn.GpubnError, match="Duplicate column name"):
        gpubn.Table(rows.assign(**{typed: 1}))
