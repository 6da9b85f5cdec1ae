import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubn
from gpubn import GpubnError, Network
from gpubn._formats import read_graph, write_graph
from tests import naive

SUFFIXES = ["bif", "net", "xmlbif", "xdsl", "json"]
every_format = pytest.mark.parametrize("suffix", SUFFIXES)
NAMES = st.text("aZ1 _,;'\"<&>{}()|=/\\%#*-.é漢\n", min_size=1, max_size=6).filter(str.strip)


def n_network(chance=0.7, states=("n", "y")):
    tables = {"A": [chance, 1 - chance], "B": [[0.9, 0.1], [0.2, 0.8]]}
    return Network({"A": states, "B": states}, tables, {"B": ["A"]})


def through(network, path):
    network.save(path)
    return gpubn.load(path)


def loaded(tmp_path, suffix, text):
    (path := tmp_path / f"n.{suffix}").write_text(text)
    return gpubn.load(path)


@pytest.mark.parametrize("suffix", [*SUFFIXES, "bifxml", "xml", "bif.gz", "xdsl.gz"])
@pytest.mark.parametrize("seed", range(3))
def test_round_trips_keep_every_probability(tmp_path, suffix, seed):
    network = naive.random_network(seed, 7, most_states=4, most_parents=3)
    back, rows = through(network, tmp_path / f"n.{suffix}"), network.sample(200)
    assert set(back.graph.edges) == set(network.graph.edges)
    assert back.log_probability(rows).tolist() == pytest.approx(
        network.log_probability(rows).tolist(), rel=1e-13
    )


@every_format
def test_tiny_values_and_integer_states_survive(tmp_path, suffix):
    back = through(n_network(1e-7, (0, 1)), tmp_path / f"n.{suffix}")
    assert back.cpt("A").iloc[0, 0] == pytest.approx(1e-7, rel=1e-12)
    assert back.query("B", {"A": 1}).tolist() == pytest.approx([0.2, 0.8])
    assert back.states["A"] == ([0, 1] if suffix == "json" else ["0", "1"])


@every_format
@given(names=st.lists(NAMES, min_size=4, max_size=4, unique=True))
def test_any_name_survives(tmp_path_factory, suffix, names):
    a, b, *states = names
    network = Network({a: states, b: states}, {a: [0.5, 0.5], b: np.eye(2)}, {b: [a]})
    back = through(network, tmp_path_factory.getbasetemp() / f"names.{suffix}")
    assert (back.states, list(back.graph.edges)) == (network.states, [(a, b)])


@every_format
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), NAMES), min_size=1, max_size=3))
def test_a_mutated_file_gives_a_valid_network_or_a_clear_error(tmp_path_factory, suffix, edits):
    n_network().save(path := tmp_path_factory.getbasetemp() / f"mutated.{suffix}")
    text = path.read_text()
    for share, length, word in edits:
        at = int(share * len(text))
        text = text[:at] + word[1:] + text[at + length :]
    path.write_text(text)
    try:
        network = gpubn.load(path)
        valid = all(np.allclose(network.cpt(name).sum(axis=1), 1) for name in network.states)
    except GpubnError as error:
        valid = path.name in str(error)
    assert valid


@pytest.mark.parametrize("suffix", ["bif", "net", "bifxml", "xdsl"])
def test_pyagrum_reads_what_we_write_and_agrees(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    # pyAgrum takes an XDSL table's parents in the reverse of GeNIe's order, in anyone's file.
    network = naive.random_network(5, 8, most_states=4, most_parents=1 if suffix == "xdsl" else 3)
    network.save(path := tmp_path / f"n.{suffix}")
    for name in sorted(network.states)[1:]:
        theirs = gum.getPosterior(gum.loadBN(str(path)), target=name, evs={"v0": 1}).toarray()
        assert theirs == pytest.approx(network.query(name, {"v0": 1}).to_numpy(), abs=1e-6)


@pytest.mark.parametrize("suffix", ["bif", "net", "bifxml", "xdsl"])
def test_pyagrum_reads_a_variable_with_one_state(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    states = {"a": ["n", "y"], "site": ["here"], "b": ["n", "y"]}
    tables = {"a": [0.7, 0.3], "site": [[1.0], [1.0]], "b": [[0.9, 0.1]]}
    network = Network(states, tables, {"site": ["a"], "b": ["site"]})
    back = through(network, path := tmp_path / f"n.{suffix}")
    assert back.states == states
    assert back.cpt("b").equals(network.cpt("b"))
    theirs = gum.getPosterior(gum.loadBN(str(path)), target="b", evs={"a": "y"})
    assert theirs.tolist() == pytest.approx([0.9, 0.1])


def test_a_padded_state_that_another_program_has_used_stays(tmp_path):
    Network({"site": ["here"]}, {"site": [1.0]}, {}).save(path := tmp_path / "n.bif")
    path.write_text(path.read_text().replace("1.0, 0.0", "0.6, 0.4"))
    assert gpubn.load(path).query("site").tolist() == [0.6, 0.4]


@pytest.mark.parametrize("suffix", ["bif", "net", "xdsl"])
def test_other_programs_see_names_of_letters_digits_and_underscores(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    names = ["Sepal.Length", "Sepal_Length", "blood-type", "2nd", "Größe", "table", "node"]
    network = Network(dict.fromkeys(names, ("n", "y")), {x: [0.5, 0.5] for x in names}, {})
    with pytest.warns(gpubn.GpubnWarning, match="respelled"):
        network.save(path := tmp_path / f"n.{suffix}")
    assert sorted(gpubn.load(path).states) == sorted(names)
    seen = gum.loadBN(str(path)).names()
    assert len(seen) == len(names)
    assert all(name.isascii() and name.isidentifier() for name in seen)


@pytest.mark.parametrize("suffix", ["bif", "net", "bifxml", "xdsl"])
def test_we_read_what_pyagrum_writes(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    network = naive.random_network(5, 8, most_states=4, most_parents=3)
    network.save(tmp_path / "ours.bif")
    gum.saveBN(gum.loadBN(str(tmp_path / "ours.bif")), str(path := tmp_path / f"theirs.{suffix}"))
    found, expected = (each.query(["v3", "v6"]).tolist() for each in (gpubn.load(path), network))
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("suffix", ["bif", "net", "xmlbif", "xdsl"])
@pytest.mark.slow
def test_pgmpy_reads_what_we_write_and_agrees(tmp_path, suffix):
    with warnings.catch_warnings(action="ignore"):
        readwrite = pytest.importorskip("pgmpy.readwrite")
        from pgmpy.inference import VariableElimination
    network = naive.random_network(5, 8, most_states=4, most_parents=3)
    network.save(path := tmp_path / f"n.{suffix}")
    model = getattr(readwrite, f"{suffix.upper()}Reader")(str(path)).get_model()
    evidence = {"v0": model.states["v0"][1]}
    for name in sorted(network.states)[1:]:
        theirs = VariableElimination(model).query([name], evidence, show_progress=False).values
        assert theirs == pytest.approx(network.query(name, {"v0": 1}).to_numpy(), abs=1e-9)


BIF = """network n {}
variable A { type discrete [2] { <5, >=5 }; }
variable B { type discrete [3] { x, y, z }; }
probability (A) { table 0.5, 0.5; }
probability (B | A) { %s }
"""


@pytest.mark.parametrize(
    "table",
    [
        "(>=5) 0.5, 0.5, 0; (<5) 0.3333, 0.3333, 0.3333;",
        "default 0.5, 0.5, 0; (<5) 0.3333, 0.3333, 0.3333;",
        "table 0.3333 0.5 0.3333 0.5 0.3333 0;",
    ],
)
def test_each_way_of_listing_a_bif_table(tmp_path, table):
    found = loaded(tmp_path, "bif", BIF % table).cpt("B").to_numpy()
    assert found == pytest.approx(np.array([[1 / 3] * 3, [0.5, 0.5, 0]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BIF % "(<5) 0.3, 0.3, 0.3; (>=5) 1, 0, 0;", "line 5.*'B'.*<5"),
        (BIF % "(<5) 1, 0, 0;", "'B'.*>=5"),
        (BIF.replace("0.5; }", "0.5; ) }") % "", "line 4"),
        (BIF.rpartition("probability")[0], "'B'"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, text, message):
    with pytest.raises(GpubnError, match=message):
        loaded(tmp_path, "bif", text)


def test_a_noisy_max_node_is_expanded(tmp_path):
    states = '<state id="y"/><state id="n"/>'
    causes = "".join(
        f'<cpt id="{x}">{states}<probabilities>.5 .5</probabilities></cpt>' for x in "ab"
    )
    links = "<strengths>0 1 0 1</strengths><parameters>.8 .2 0 1 .5 .5 0 1 .1 .9</parameters>"
    effect = f'<noisymax id="c">{states}<parents>a b</parents>{links}</noisymax>'
    network = loaded(tmp_path, "xdsl", f"<smile><nodes>{causes}{effect}</nodes></smile>")
    assert network.cpt("c")["n"].tolist() == pytest.approx(
        [0.2 * 0.5 * 0.9, 0.2 * 0.9, 0.5 * 0.9, 0.9]
    )


@pytest.mark.parametrize("suffix", ["xmlbif", "xdsl"])
def test_xml_entities_are_never_expanded(tmp_path, suffix):
    n_network().save(path := tmp_path / f"n.{suffix}")
    head, body = path.read_text().split("?>", 1)
    with pytest.raises(GpubnError, match="entit"):
        loaded(tmp_path, suffix, f'{head}?><!DOCTYPE x [<!ENTITY e "boom">]>{body}')


@pytest.mark.parametrize("suffix", ["dot", "graphml", "csv"])
@given(names=st.lists(NAMES.map(str.strip), min_size=3, max_size=3, unique=True))
def test_graph_files_keep_any_name_as_text(tmp_path_factory, suffix, names):
    edges = [(names[0], names[1]), (names[2], names[1])]
    write_graph(edges, path := tmp_path_factory.getbasetemp() / f"graph.{suffix}")
    assert set(read_graph(path).edges) == set(edges)
