"""The commands that ask and change a network."""

from pathlib import Path

import numpy as np
import pytest

import gpubn
from gpubn._cli import arguments, run
from gpubn._cli.evidence import evidence
from tests.network import hybrid

STATES = {
    "age>=65": ["n", "y"],
    "a": ["b=c", "x, y", "<=5", ">=6"],
    "a=b": ["d"],
    "n": [1, 2, 3],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age>=65=y", {"age>=65": "y"}),
        ("a=b=c", {"a": "b=c"}),
        ("a=b=d", {"a=b": "d"}),
        ("a=x, y", {"a": "x, y"}),
        ("a=<=5, age>=65 = n,n=2", {"a": "<=5", "age>=65": "n", "n": "2"}),
        ("a=x, y,n=1", {"a": "x, y", "n": "1"}),
        ('"a=x, y",n=1', {"a": "x, y", "n": "1"}),
        ("n=1,5", {"n": "1,5"}),
        ("n=1,3,a=<=5,>=6", {"n": ["1", "3"], "a": ["<=5", ">=6"]}),
        ("a=<=5:0.8, >=6:0.2,n=2:3", {"a": {"<=5": 0.8, ">=6": 0.2}, "n": {"2": 3.0}}),
        ("n=1..2.5", {"n": slice(1, 2.5)}),
        ("n=-1..", {"n": slice(-1, None)}),
        ("n=..2024-01-31", {"n": slice(None, "2024-01-31")}),
        ("n=08:30", {"n": "08:30"}),
        ("age>=65=n,yy", {"age>=65": ["n", "yy"]}),
        ("agee>=65=y", {"agee>=65": "y"}),
    ],
)
def test_evidence_is_read_by_the_networks_own_names(text, expected):
    assert evidence([text], "-e", STATES) == expected


def test_two_numbers_with_a_comma_are_not_silently_one():
    with pytest.warns(gpubn.GpubnWarning, match=r"For a range, write 30\.\.70"):
        evidence(["n=30,70"], "-e", STATES)


def test_other_settings_may_name_a_comparison():
    assert arguments.settings(["age>=65=n,y"], "--states", lists=True) == {"age>=65": "n,y"}
    assert arguments.settings(["age=<=18"], "--reference") == {"age": "<=18"}


def test_a_name_with_an_equals_sign_can_be_observed_and_set(call):
    states = {"age>=65": ["n", "y"], "b": ["n", "y"]}
    tables = {"age>=65": [0.5, 0.5], "b": np.eye(2)}
    gpubn.Network(states, tables, {"b": ["age>=65"]}).save("n.json")
    for flag in ("-e", "--do"):
        assert call(f"query n.json b {flag} 'age>=65=y' --json")["probabilities"] == [0, 1]
        assert call(f"sample n.json -n 1 {flag} 'age>=65=y'").endswith("y,y\n")


def test_a_graph_may_be_typed_or_come_from_dagitty(call):
    Path("truth.dagitty").write_text("dag { a -> c <- b; c -> d }")
    found = call("compare '[a][c|a][d|c]' truth.dagitty --json")
    assert (found["shd"], found["arc_distance"]) == (3, 1)
    assert call("compare 'a -> c -> d' truth.dagitty").count("undecided: ") == 2
    assert list(arguments.edges(["[a][b|a]", "dag { c <- d }", "[e]->[f]"], "--require")) == [
        ("a", "b"),
        ("d", "c"),
        ("[e]", "[f]"),
    ]


def test_a_networks_encoding_has_a_flag(call):
    text = 'node a { states = ("é" "e"); } potential (a) { data = (1 0); }'
    Path("n.net").write_text(text, "cp1252")
    assert "--encoding" in call("query n.net a", status=2)
    assert call("query n.net a --encoding cp1252 --json")["states"] == ["é", "e"]
    call("convert n.net n.json --encoding cp1252")
    assert gpubn.load("n.json").states == {"a": ["é", "e"]}


def test_every_answer_has_a_command(call):
    asia, soft = gpubn.example(), {"xray": {"yes": 4, "no": 1}}
    found = call("marginals asia -e xray=yes:4,no:1 --json")
    np.testing.assert_allclose(
        found["marginals"]["lung"]["probabilities"], asia.query("lung", soft)
    )
    assert found["evidence"] == soft
    assert call("marginals asia --method weighting").count("\n") == 17
    ranked = call("information asia lung -e xray=yes:4,no:1 --json")["data"]
    assert dict(ranked) == asia.information("lung", soft).to_dict()
    assert call("information asia lung --top 2").split()[2::2] == ["either", "xray"]
    first = call("sensitivity asia bronc yes --json")["data"][0]
    assert first == ["bronc", "yes", {"smoke": "yes"}, 0.6, pytest.approx(0.5)]
    call("sensitivity asia bronc yes -o all.csv")
    assert Path("all.csv").read_text().count("\n") == 37
    policy = call("query asia lung --do smoke=yes:0.1,no:0.9 --json")
    assert policy["probabilities"][0] == pytest.approx(0.019)
    assert call("d-separated asia lung bronc --given smoke --json")["d_separated"]
    assert "not d-separated given smoke, dysp" in call(
        "d-separated asia lung bronc --given smoke,dysp"
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("name", ["smoke", "dysp"])
def test_a_saved_table_can_be_edited_and_taken_back(call, name, suffix):
    changed = gpubn.example().cpt(name) * 0.5 + 0.25
    gpubn.example().with_cpt(name, changed).save("changed.json")
    call(f"cpt changed.json {name} -o table.{suffix}")
    call(f"edit asia --with-cpt {name}=table.{suffix} -o edited.json")
    np.testing.assert_allclose(gpubn.load("edited.json").cpt(name), changed)


def test_an_edge_is_reversed_and_rows_are_added_by_command(call):
    call("edit asia --with-edge tub:asia --without-edge asia:tub -o edited.json")
    assert list(gpubn.load("edited.json").graph.pred["asia"]) == ["tub"]
    call("sample asia -n 30 -e smoke=yes -o rows.csv")
    assert "weight" in call("update asia rows.csv", status=2)
    call("update asia rows.csv --weight 10 -o updated.json")
    assert gpubn.load("updated.json").query("smoke")["yes"] == pytest.approx(0.875)


def test_a_sampled_answer_says_so_with_its_error(call, capsys):
    entries = [hybrid.number("x", [], [0]), hybrid.flag("y", ["x"], logits=[-3, 2])]
    hybrid.network(entries).save("n.json")
    Path("rows.csv").write_text("x,y\n1,yes\n,yes\n")
    for line in ("query n.json x -e y=yes", "marginals n.json", "predict n.json rows.csv"):
        found = call(f"{line} --json")
        assert (found["exact"], 0 < found["standard_error"] < 0.05) == (False, True)
        with pytest.raises(SystemExit):
            run(line.split())
        assert "standard error" in capsys.readouterr().err
    assert found["sampled_rows"] == 1
    assert call("predict n.json rows.csv --target x --json")["sampled_rows"] == 2
    assert "standard_error" not in call("query n.json y -e x=1 --json")
