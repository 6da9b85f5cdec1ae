import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import gpubn
from gpubn._cli import searching
from gpubn._formats import read_graph
from tests import naive


@pytest.fixture
def call(call, asia):
    """Commands run beside asia.csv."""
    asia.to_csv("asia.csv", index=False)
    return call


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--method k2 --order oe2r --score k2", {"method": gpubn.search.K2("oe2r"), "score": "k2"}),
        (
            "--method order --order oe3 --parents greedy",
            {"method": gpubn.search.OrderSearch("oe3", "greedy")},
        ),
        ("--method tabu --start tree --length 3", {"method": gpubn.search.Tabu("tree", 3)}),
        (
            "--method levelwise --min-gain none --no-fidelity",
            {"method": gpubn.search.Levelwise(None, False)},
        ),
        (
            "--score bdeu --ess 20 --max-parents 1",
            {"score": gpubn.scores.BDeu(20), "max_parents": 1},
        ),
    ],
)
def test_learn_mirrors_the_library(call, flags, options):
    found = call(f"learn asia.csv {flags} --backend numpy --json")
    expected = gpubn.learn("asia.csv", backend="numpy", **options)
    assert found["edges"] == [list(edge) for edge in expected.graph.edges]
    assert (found["nodes"], found["score"]) == (list(expected.graph), expected.score)
    assert found["backend"] == expected.backend == "numpy"


def test_constraints_as_flags_and_as_a_file(call):
    Path("known.toml").write_text(
        'required = [["xray", "asia"]]\nforbidden = ["lung -> either"]\n'
        'tiers = [["dysp"], ["bronc", "tub"]]'
    )
    flags = "--require xray:asia --forbid 'lung->either' --tier dysp --tier bronc,tub"
    edges = call(f"learn asia.csv {flags} --json")["edges"]
    assert edges == call("learn asia.csv --constraints known.toml --json")["edges"]
    assert ["xray", "asia"] in edges
    assert not {("lung", "either"), ("bronc", "dysp")} & set(map(tuple, edges))


def test_every_output_holds_the_same_graph(call):
    suffixes = ["bif", "net", "xmlbif", "xdsl", "json", "dot", "graphml", "csv"]
    found = call(f"learn asia.csv --json -o g.svg {' '.join(f'-o g.{x}' for x in suffixes)}")
    for suffix in suffixes:
        assert call(f"score g.{suffix} asia.csv --json")["score"] == pytest.approx(found["score"])
        assert call(f"compare g.{suffix} g.json --json")["shd"] == 0
    assert "either" in Path("g.svg").read_text()


def test_an_unfinished_proof_prints_its_gap(call):
    naive.random_frame(0, 30, 200).to_csv("wide.csv", index=False)
    assert "the gap is" in call(
        "learn wide.csv --method exact --max-parents 2 --time-limit 0 --backend numpy"
    )
    assert "time limit" in call.notes
    call("candidates asia.csv -o asia.jkl")
    assert call("learn asia.jkl --json")["score"] == pytest.approx(
        call("learn asia.csv --json")["score"]
    )


def test_models_are_fitted_asked_and_converted(call, asia):
    call("convert asia asia.dot")
    call("fit asia.dot asia.csv --prior none -o fitted.json")
    answer = call("query fitted.json lung -e smoke=yes --json")
    expected = asia.lung[asia.smoke == "yes"].value_counts(normalize=True)[answer["states"]]
    assert answer["probabilities"] == pytest.approx(expected.tolist())
    assert call("query asia smoke --do lung=yes --json")["probabilities"] == [0.5, 0.5]
    assert call("query asia lung --method rejection --json")["samples"] == 10_874
    assert call("query asia --most-probable -e dysp=yes,smoke=yes --json")["bronc"] == "yes"
    call("predict asia asia.csv --target either -o guess.csv")
    assert pd.read_csv("guess.csv").either.tolist() == asia.either.tolist()
    assert call("sample asia -n 2 -e tub=yes").count(",yes,") >= 2
    call("plot asia --view markov --around lung -o lung.svg")
    assert "xray" not in Path("lung.svg").read_text()


def test_the_measures_mirror_the_library(call):
    assert call("order asia.csv --json")["order"] == gpubn.estimate_order("asia.csv").order
    assert (
        call("mi asia.csv --json")["data"] == gpubn.mutual_information("asia.csv").values.tolist()
    )
    assert call("entropy asia.csv --by smoke --change --json")["columns"] == ["no → yes"]
    assert call("rarity asia.csv --json")["index"][0] == gpubn.rarity("asia.csv")["rank"].idxmin()
    call("rarity asia.csv --method reference --reference tub=no -o rare.xlsx -o rare.png")
    assert pd.read_excel("rare.xlsx", engine="calamine").rarity.max() == 1
    found = call("bootstrap asia.csv -n 5 --method hc -o edges.csv -o sure.dot --json")
    assert pd.read_csv("edges.csv").to_dict("records") == found["edges"]
    assert set(read_graph("sure.dot").edges) == set(map(tuple, found["consensus"]))


@pytest.mark.parametrize("name", ["numpy", pytest.param("cpu", marks=pytest.mark.slow)])
def test_info_checks_a_back_end(call, name):
    found = call(f"info --check --backend {name} --json")
    assert (found["backend"], found["differences"]) == (name, [])


def test_posterior_mirrors_the_library_and_prints_no_negligible_pair(call):
    line = "posterior asia.csv --score bdeu --max-parents 2 --forbid smoke:lung --drop xray"
    known = gpubn.Constraints(forbidden=[("smoke", "lung")])
    expected = gpubn.posterior(
        "asia.csv", score="bdeu", max_parents=2, constraints=known, drop=["xray"]
    )
    found = call(f"{line} --json")
    assert found["edges"] == expected.edges.to_dict("records")
    assert (found["exact"], found["converged"]) == (True, True)
    _, *listed, weak, _, state = call(line).splitlines()
    assert len(listed) == (expected.edges["strength"] >= 0.05).sum()
    assert weak.endswith(f": {len(expected.edges) - len(listed)}")
    assert state.startswith("Exact")


def test_a_posterior_that_was_cut_short_says_so_once(call):
    assert "NOT converged" in call("posterior asia.csv --no-exact --time-limit 0")
    assert call.notes.count("time limit") == 1
    assert call("posterior asia.csv --no-exact --time-limit 0 --json")["standard_error"] is None


@pytest.mark.parametrize("line", ["posterior asia.csv", "bootstrap asia.csv -n 3 --method hc"])
def test_a_saved_sample_serves_as_a_graph_and_not_as_a_network(call, line):
    found = call(f"{line} --threshold 0.3 --save all.json -o model.json --json")
    assert gpubn.load("all.json").edges.to_dict("records") == found["edges"]
    assert call("compare all.json model.json --json")["arc_distance"] == 0
    call("fit all.json asia.csv -o fitted.json")
    assert Path("fitted.json").read_text() == Path("model.json").read_text()
    call("plot all.json --threshold 0.9 -o all.svg")
    assert "Threshold 90%" in Path("all.svg").read_text()
    assert "gpubn fit all.json" in call("query all.json lung", status=2)


@pytest.mark.parametrize("flag", ["", "--show-rows"])
def test_the_report_lists_rows_only_with_its_flag(call, flag):
    call(f"report asia.csv -n 0 --method hc --columns smoke,lung {flag}")
    assert ("lung = yes" in Path("report.html").read_text()) == bool(flag)


def test_prepare_shows_and_writes_what_was_done(call):
    Path("raw.csv").write_text("age;n;town\n17;2;\x1b[2J\n99;1;b\n70,5;4;b\n")
    shown = call(
        "prepare raw.csv --bins age=18,65 --na-values 99 --weights n --missing state -o clean.csv"
    )
    assert "age: was cut into 3 given bins at 18, 65" in shown
    assert "\x1b" not in shown
    clean = pd.read_csv("clean.csv")
    assert (clean.age.tolist(), clean.n.tolist()) == (["<=18", "(missing)", ">65"], [2, 1, 4])
    call("learn raw.csv --na-values 99 --json")
    assert call.notes.count("1 missing value") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn absent.csv", "No such file"),
        ("learn asia.csv --methods hc", "No such option"),
        ("learn asia.csv --order oe1", "--order does not apply"),
        ("learn asia.csv --score bic --ess 2", "--ess belongs"),
        ("learn asia.csv --require lung", "'parent->child'"),
        ("learn asia.csv --constraints asia.csv", "TOML is broken"),
        ("learn asia.csv --drop lungs", "Did you mean 'lung'"),
        ("learn asia.csv -o graph.docx", "End its name in"),
        ("learn asia.csv -o absent/g.bif", "does not exist"),
        ("learn asia.csv -o asia.csv", "would replace the input"),
        ("query asia lung -e smoke", "NAME=VALUE"),
        ("query asia lung -e tub=yes -e either=no", "probability zero"),
        ("report asia.csv -o report.txt", ".html"),
        ("posterior asia.csv --score loglik", "Choose from"),
        ("posterior asia.csv --save all.csv", "--save writes a .json"),
        ("bootstrap asia.csv --save all.json -o all.json", "a file of its own"),
    ],
)
def test_a_users_error_is_one_message_and_status_2(call, line, message):
    assert message in call(line, status=2)
    assert "Traceback" not in call.notes


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """Sends a real signal once, when the progress line would first show the given stage."""

    def press(stage):
        def listen(progress):
            if stage in progress.stage and not pressed:
                pressed.append(progress)
                signal.raise_signal(signal.SIGINT)

        monkeypatch.setattr(searching, "show_progress", lambda: listen)

    pressed, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    yield press
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("line", "stage"),
    [
        ("learn asia.csv --method hc", ""),
        ("bootstrap asia.csv -n 5 --method hc", "resample 2"),
        ("posterior asia.csv --no-exact", ""),
        ("learn-dynamic days.csv --time day --method hc", ""),
    ],
)
def test_ctrl_c_replaces_no_file_and_gives_status_130(call, asia, press_ctrl_c, line, stage):
    asia.head(300).to_csv("days.csv", index_label="day")
    Path("old.json").write_text("good")
    press_ctrl_c(stage)
    assert "old.json is left as it was" in call(f"{line} -o old.json -o new.dot", status=130)
    assert Path("old.json").read_text() == "good"
    assert "smoke" in Path("new.dot").read_text()
    call(f"{line} -o old.json")
    assert Path("old.json").read_text() != "good"


def test_after_ctrl_c_no_network_is_fitted_for_a_file_that_stays(call, press_ctrl_c, monkeypatch):
    Path("old.json").write_text("good")
    press_ctrl_c("")
    monkeypatch.setattr(gpubn, "fit", lambda *_, **__: pytest.fail("A network was fitted."))
    assert "left as it was" in call("learn asia.csv --method hc -o old.json", status=130)


def test_ctrl_c_that_a_library_turns_into_an_error_still_gives_130(call, press_ctrl_c, monkeypatch):
    def load(*_, **__):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise OSError("read failed") from None

    monkeypatch.setattr(gpubn, "load", load)
    assert call("query n.bif a", status=130) == "Interrupted.\n"


@pytest.mark.slow
def test_ctrl_c_prints_the_best_graph_so_far(tmp_path):
    naive.random_frame(0, 80, 1000).to_csv(tmp_path / "wide.csv", index=False)
    command = [sys.executable, "-m", "gpubn", "learn", tmp_path / "wide.csv", "--effort", "1e6"]
    with subprocess.Popen(
        [*command, "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "annealing, best score" in line)
        process.send_signal(signal.SIGINT)
        out, notes = process.communicate()
    assert (json.loads(out)["stop_reason"], process.returncode) == ("interrupted", 130)
    assert json.loads(out)["edges"]
    assert "best graph so far" in notes


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_stream_does_not_stop_a_command(call, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        call("learn asia.csv -o g.dot")
        call("sample asia -n 2")
        call("learn absent.csv", status=2)
    assert "smoke" in Path("g.dot").read_text()


def test_tests_of_independence_and_pc(call, asia):
    found = call("independence-test asia.csv smoke dysp --given bronc,lung --test chi2 --json")
    own = gpubn.independence_test(asia, "smoke", "dysp", ["bronc", "lung"], test="chi2")
    assert (found["p_value"], found["dof"]) == (pytest.approx(own.p_value), 4)
    assert "smoke and lung: p = " in call("independence-test asia.csv smoke lung")
    call("edge-tests asia asia.csv --score k2 -o edges.csv")
    assert "optimistic" in call.notes
    expected = gpubn.edge_tests(gpubn.example(), asia, score="k2")
    pd.testing.assert_frame_equal(pd.read_csv("edges.csv"), expected, check_dtype=False)
    learned = call("learn asia.csv --method pc --alpha 0.2 --max-depth 1 --adjust-dof --json")
    result = gpubn.learn(asia, gpubn.search.PC(0.2, max_depth=1, adjust_dof=True))
    assert set(map(tuple, learned["edges"])) == set(result.graph.edges)
    assert "--alpha does not apply" in call("learn asia.csv --alpha 0.1", 2)
