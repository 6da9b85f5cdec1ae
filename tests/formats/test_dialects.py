"""Files as other programs really write them."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning
from gpubn._formats import read_graph
from gpubn._graphs import as_dag

B_GIVEN_A = [[0.9, 0.1], [0.2, 0.8]]
NET = """net { }
node a { states = ("n" "y"); }
node b { states = ("n" "y"); }
potential (a) { data = (0.7 0.3); }
potential (b | a) { data = ((0.9 0.1)(%s)); }
"""
BIF = """variable a { type discrete [ 2 ] { n, y }; }
variable b { type discrete [ 2 ] { n, y }; }
probability ( a ) { table 0.7, 0.3; }
probability ( b | a ) { (n) 0.9, 0.1; (y) %s; }
"""
XML = """<BIF><NETWORK>
<VARIABLE><NAME>a</NAME><TYPE>discrete</TYPE><VALUE>n</VALUE><VALUE>y</VALUE></VARIABLE>
<VARIABLE><NAME>b</NAME><TYPE>discrete</TYPE><VALUE>n</VALUE><VALUE>y</VALUE></VARIABLE>
<PROBABILITY><FOR>a</FOR><TABLE>0.7 0.3</TABLE></PROBABILITY>
%s
</NETWORK></BIF>"""
XML_03 = XML % "<DEFINITION><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>0.9 0.1 %s</TABLE></DEFINITION>"
DNE = """// ~->[DNET-1]->~
bnet demo {
comment = "a; \\"quoted\\" {brace} \\
    // on two lines";
visual V1 { nodefont = font {shape= "Arial"; size= 9;}; link 1 { path = ((1, 2), (3, 4)); }; };
node Note { kind = CONSTANT; discrete = FALSE; parents = (); };
node a { kind = NATURE; discrete = TRUE; states = (n, y); parents = (); probs = (0.7, 0.3); };
node b {
    %s
    parents = (a);
    };
};
"""
DNE_ROW = DNE % "states = (n, y); probs =\n // n y\n ((0.9, 0.1), // n\n (%s)); // y ;"
WITH_A_ROW = pytest.mark.parametrize(
    ("suffix", "text"),
    [("net", NET), ("bif", BIF), ("xml", XML_03), ("dne", DNE_ROW)],
    ids=["net", "bif", "xml", "dne"],
)


@pytest.fixture
def load(tmp_path):
    def load(suffix, text, written="utf-8", **options):
        (path := tmp_path / f"n.{suffix}").write_bytes(text.encode(written))
        return gpubn.load(path, **options)

    return load


def table(network, name="b"):
    return pytest.approx(network.cpt(name).to_numpy())


@WITH_A_ROW
def test_rounding_below_zero_is_zero(load, suffix, text):
    assert load(suffix, text % "1.0 -1.1920929E-7").cpt("b").loc["y"].tolist() == [1, 0]
    with pytest.raises(GpubnError, match=r"holds -0\.01"):
        load(suffix, text % "1.0 -0.01")


@WITH_A_ROW
@pytest.mark.parametrize("row", ["0 0", "nan -nan"])
def test_an_undefined_row_is_uniform_with_a_warning(load, suffix, text, row):
    with pytest.warns(GpubnWarning, match="undefined.*'b'.*uniform"):
        assert table(load(suffix, text % row)) == np.array([[0.9, 0.1], [0.5, 0.5]])
    with pytest.raises(GpubnError, match="sums to 0"):
        load(suffix, (text % "0 0").replace("0.9", "0").replace("0.1", "0"))


@WITH_A_ROW
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(load, suffix, text, encoding):
    text = (text % "0.2 0.8").replace(", y", ", é").replace("(y)", "(é)")
    text = text.replace('"y"', '"é"').replace(">y<", ">é<")
    assert load(suffix, text, encoding, encoding=encoding).states["a"] == ["n", "é"]
    with pytest.raises(GpubnError, match=r"not UTF-8.*encoding="):
        load(suffix, text, "cp1252")
    with pytest.raises(GpubnError, match="unknown encoding 'ansi!'"):
        load(suffix, text, encoding="ansi!")


@pytest.mark.parametrize("options", [{}, {"encoding": "latin-1"}])
def test_xml_may_declare_its_encoding(load, options):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + XML_03.replace(">y<", ">é<") % "0 1"
    assert load("xml", text, "latin-1", **options).states["a"] == ["n", "é"]


def test_an_empty_hugin_model_is_no_expression(load):
    text = NET.replace("data = ((0.9 0.1)(%s));", "model_nodes = (); model_data = ( %s );")
    assert table(load("net", text % "")) == np.full((2, 2), 0.5)
    with pytest.raises(GpubnError, match="only as an expression"):
        load("net", text % "Binomial (1, 0.5)")


@pytest.mark.parametrize(
    "parts",
    [
        "<TABLE>0.9 0.2 0.1 0.8</TABLE>",
        "<ENTRY><VALUE>y</VALUE><TABLE>.2 .8</TABLE></ENTRY>"
        "<DEFAULT><TABLE>.9 .1</TABLE></DEFAULT>",
    ],
)
@pytest.mark.parametrize("top", ['<?XML VERSION="1.0"?>\n', '\n <?xml version="1.0"?>'])
def test_xmlbif_02(load, parts, top):
    text = top + XML % f"<PROBABILITY><FOR>b</FOR><GIVEN>a</GIVEN>{parts}</PROBABILITY>"
    assert table(load("xml", text)) == np.array(B_GIVEN_A)


@pytest.mark.parametrize(
    ("fields", "states", "rows"),
    [
        ("states = (u, v); probs = (0.9, 0.1, 0.2, 0.8);", ["u", "v"], B_GIVEN_A),
        ("numstates = 2; probs = ((1, @imposs), (#1));", ["0", "1"], np.eye(2)),
        ("states = (u, v); chance = DETERMIN; functable = (v, #0);", ["u", "v"], [[0, 1], [1, 0]]),
        ("levels = (1, 2.5); functable = (1, 2.5);", ["1", "2.5"], np.eye(2)),
        (
            'numstates = 2; statetitles = (, "a, b"); functable = (#0, #1);',
            ["0", "a, b"],
            np.eye(2),
        ),
        (
            "discrete = FALSE; levels = (-INFINITY, 0, 0, 10, INFINITY); functable = (0, 10);",
            ["< 0", "0", "0 to 10", ">= 10"],
            [[0, 1, 0, 0], [0, 0, 0, 1]],
        ),
        (
            "discrete = FALSE; levels = (9, 5, 0); functable = (9, 0);",
            ["5 to 9", "0 to 5"],
            np.eye(2),
        ),
    ],
)
def test_each_kind_of_netica_node(load, fields, states, rows):
    with warnings.catch_warnings(action="error"):
        network = load("dne", DNE % fields)
    assert network.states == {"a": ["n", "y"], "b": states}
    assert table(network) == np.array(rows)


def test_a_netica_interval_holds_its_lower_end(load, tmp_path):
    fields = "discrete = FALSE; states = (low, high); levels = (0, 10, 20); functable = (3, 15);"
    load("dne", DNE % fields).save(tmp_path / "n.json")
    network = gpubn.load(tmp_path / "n.json")
    assert network.predict(pd.DataFrame({"b": [9.99, 10]}), "a").tolist() == ["n", "y"]
    assert network.query("a", {"b": "high"})["y"] == 1


def test_a_netica_node_may_inherit_and_lack_a_table(load):
    text = "bnet n { define node Switch { states = (off, on); }; node s (Switch) { }; };"
    with pytest.warns(GpubnWarning, match="'s'.*uniform"):
        assert load("dne", text).query("s").to_dict() == {"off": 0.5, "on": 0.5}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("kind = DECISION; states = (u, v);", "line 8: 'b' is a node of kind 'decision'"),
        ("discrete = FALSE;", "'continuous'"),
        ("states = (u, v); delays = ((1));", "'dynamic'"),
        ('states = (u, v); equation = "b (a) = a";', "Equation to Table"),
        ("states = (u, v); functable = (u, w);", "'w' is not a state of 'b'"),
        ("states = (u, v); probs = (0.5, 0.5);", "line 9.*needs 4 numbers"),
        ("states = (u, v); levels = (1, 2, 3);", "do not match"),
        ("numstates = 99999999999;", "from 1 to 255"),
        ("states = (u, v)", "line 10: expected"),
    ],
)
def test_what_netica_holds_and_we_cannot_is_named(load, fields, message):
    with pytest.raises(GpubnError, match=message):
        load("dne", DNE % fields)


def as_bnlearn_writes(suffix, name, first, second):
    if suffix == "bif":
        variable = "variable %s {\n  type discrete [ 2 ] { %s, %s };\n}\n"
        return (
            "network unknown {\n}\n"
            + "".join(variable % (each, first, second) for each in (name, "q", "b"))
            + "".join(f"probability ( {each} ) {{\n  table 0.7, 0.3;\n}}\n" for each in (name, "q"))
            + f"probability ( b | {name}, q ) {{\n"
            + "".join(
                f"  ({first}, {q}) 0.9, 0.1;\n  ({second}, {q}) 0.2, 0.8;\n"
                for q in (first, second)
            )
            + "}\n"
        )
    node = 'node %s \n{\n  states = ( "%s" "%s" );\n}\n'
    return (
        "net \n{ \n}\n"
        + "".join(node % (each, first, second) for each in (name, "q", "b"))
        + "".join(f"potential ( {each} ) \n{{\n  data = ( 0.7 0.3 );\n}}\n" for each in (name, "q"))
        + f"potential ( b | {name} q ) \n{{\n  data = (((.9 .1)(.9 .1))((.2 .8)(.2 .8))) ;\n}}\n"
    )


ODD_NAMES = ["my var", "age (years)", "fat%", "a>=65", "R&D", "a, c", "x{1};", "node", 'a"c']
ODD_NAMES += ["decision.made", "utility-bill", "net.income", "potential gain", "table", "fat %"]
ODD_STATES = [("", "y"), ("n", ""), ("<5", ">=5"), ("a;b", "a//b"), ('5"', "c\\"), ("a&b", "[0;1[")]
ODD_STATES += [("cat;dog", "b;"), ("(0,1]", "(1,2]"), ("{a}", "5%"), ("a=b", "(none)")]


@pytest.mark.parametrize("suffix", ["bif", "net"])
@pytest.mark.parametrize(
    ("name", "states"),
    [*((name, ("n", "y")) for name in ODD_NAMES), *(("a", states) for states in ODD_STATES)],
)
def test_any_name_that_bnlearn_writes_loads(load, suffix, name, states):
    network = load(suffix, as_bnlearn_writes(suffix, name, *states))
    assert network.states == {each: list(states) for each in (name, "q", "b")}
    assert network.query("b", {name: states[1]}).tolist() == pytest.approx([0.2, 0.8])
    padded = as_bnlearn_writes(suffix, name, *states).replace("\n", "  \r\n")
    assert load(suffix, padded).states == network.states


@pytest.mark.parametrize("name", ["decision.made", "node-1", "function_2", "net.pay", "classes"])
def test_a_net_name_may_start_with_a_keyword(load, name):
    text = re.sub(r"\ba\b", name, NET % "0.2 0.8")
    assert load("net", text).query("b")["y"] == pytest.approx(0.31)


@pytest.mark.parametrize("listed", ["[0;5[ [5;9]", "(0;5] (5;9)", "]-inf;0] ]0;+inf[", "a;b c;"])
@pytest.mark.parametrize("end", [" ", "\n"])
def test_unquoted_net_states_may_hold_semicolons(load, listed, end):
    text = (NET % "0.2 0.8").replace('("n" "y"); ', f"({listed});{end}")
    assert load("net", text).states["a"] == listed.split()


def test_a_bif_state_may_hold_a_semicolon_in_any_layout(load):
    text = (BIF % "0.2, 0.8").replace("{ n,", "{ cat;dog,").replace("(n)", "(cat;dog)")
    for layout in (text, text.replace("; ", ";\n\t"), text.replace(", ", ",")):
        assert load("bif", layout).query("b", {"a": "cat;dog"})["y"] == pytest.approx(0.1)


def test_comments_may_stand_between_any_two_words(load):
    bif, net = BIF % "0.2, 0.8", NET % "0.2 0.8"
    for suffix, text, comment in [
        ("bif", bif, " /* a (b), c; */ "),
        ("bif", bif, " // a (b), c;\n"),
        ("net", net, ' % a (b) "c";\n'),
    ]:
        for blank in re.finditer(" ", text):
            network = load(suffix, text[: blank.start()] + comment + text[blank.end() :])
            assert network.query("b", {"a": "y"})["y"] == pytest.approx(0.8)


def written_by_pyagrum(path, name, states):
    gum = pytest.importorskip("pyagrum")
    network = gum.BayesNet("my net (v2)")
    for each in (name, "b"):
        network.add(gum.LabelizedVariable(each, "a <note> & more", list(states)))
    network.addArc(name, "b")
    network.cpt(name)[:], network.cpt("b")[:] = [0.7, 0.3], B_GIVEN_A
    gum.saveBN(network, str(path))
    return path


@pytest.mark.parametrize("suffix", ["net", "bifxml", "xdsl"])
@pytest.mark.parametrize("states", ODD_STATES)
def test_any_state_that_pyagrum_writes_loads(tmp_path, suffix, states):
    network = gpubn.load(written_by_pyagrum(tmp_path / f"n.{suffix}", "a", states))
    assert network.states == {"a": list(states), "b": list(states)}
    assert table(network) == np.array(B_GIVEN_A)


@pytest.mark.parametrize("suffix", ["net", "bifxml"])
@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_that_pyagrum_writes_loads(tmp_path, suffix, name):
    network = gpubn.load(written_by_pyagrum(tmp_path / f"n.{suffix}", name, "ny"))
    assert list(network.graph.edges) == [(name, "b")]


def test_the_intervals_of_a_pyagrum_variable_load(tmp_path):
    gum = pytest.importorskip("pyagrum")
    gum.saveBN(gum.fastBN("a[0,5,9]->b[1,3]"), str(tmp_path / "n.net"))
    assert gpubn.load(tmp_path / "n.net").states == {"a": ["[0;5[", "[5;9]"], "b": ["1", "2", "3"]}


def test_unquoted_states_with_spaces_are_ambiguous(tmp_path):
    with pytest.raises(GpubnError, match=r"without quotes.*\.bifxml"):
        gpubn.load(written_by_pyagrum(tmp_path / "n.net", "a", ("very low", "high")))


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", "from,to\na,b\n"),
        ("dot", "digraph { a -> b }"),
        ("txt", "[a][b|a]"),
        ("bif", BIF % "0.2, 0.8"),
        ("net", NET % "0.2 0.8"),
        ("xml", XML_03 % "0.2 0.8"),
    ],
)
@pytest.mark.parametrize("name", ["caf\u00e9", "cafe\u0301", "\u0906\u092f\u0941"])
def test_a_file_spells_accents_as_a_table_does(tmp_path, suffix, text, name):
    (path := tmp_path / f"n.{suffix}").write_text(re.sub(r"\ba\b", name, text), "utf-8")
    (rows := tmp_path / "rows.csv").write_text(f"{name},b\nn,n\ny,y\n", "utf-8")
    columns = gpubn.read_table(rows).columns
    assert list(as_dag(read_graph(path)).edges) == [tuple(columns)]
