"""A saved sample of graphs opens as it was, and a damaged one is refused."""

import base64
import json
import math
import zlib

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._formats import read_graph
from gpubn._notes import Level, Note
from tests.resampling.test_sample import posterior_of

GRAPHS = ["ab bc", "ab bc", "ab cb", "ba"]


def assert_same(one, other):
    assert type(one) is type(other)
    assert repr(one) == repr(other)
    for frame in ("edges", "arcs", "ancestors"):
        pd.testing.assert_frame_equal(getattr(one, frame), getattr(other, frame))
    assert [*gpubn.cpdag(one).edges] == [*gpubn.cpdag(other).edges]
    assert [[*x.edges] for x in one.graphs(5)] == [[*x.edges] for x in other.graphs(5)]
    assert one.graph.graph == other.graph.graph


def reopened(sample, path):
    sample.save(path)
    return gpubn.load(path)


def test_a_bootstrap_keeps_its_preparation_and_constraints(clinic, tmp_path):
    known = gpubn.Constraints(tiers=[["sex"], ["level"]], required=[("sex", "level")])
    sample = gpubn.bootstrap(clinic, 3, method="hc", constraints=known, bins={"level": 3})
    again = reopened(sample, tmp_path / "s.json.gz")
    assert_same(sample, again)
    assert gpubn.fit(again, clinic).states == gpubn.fit(sample, clinic).states
    assert len(gpubn.fit(again, clinic).states["level"]) == 3


def test_a_bootstrap_over_time_keeps_its_lags(tmp_path):
    rows = pd.DataFrame({"day": range(60), 7: ["red", "green", "amber"] * 20})
    sample = gpubn.bootstrap(rows, 2, time="day", method="hc")
    assert list(sample.graph.edges) == [((7, 1), (7, 0))]
    assert_same(sample, reopened(sample, tmp_path / "s.json"))
    sample.save(tmp_path / "s.csv")
    assert pd.read_csv(tmp_path / "s.csv")["parent"].tolist() == ["7[t-1]"]


def test_a_posterior_keeps_its_doubts(tmp_path):
    doubt = Note("The chains disagree.", "unsettled", Level.DOUBT, "ac")
    found = {"converged": False, "standard_error": math.nan, "stop_reason": "time_limit"}
    sample = posterior_of(GRAPHS, unsettled=((0, 2),), notes=(doubt,), **found)
    again = reopened(sample, tmp_path / "s.json")
    assert_same(sample, again)
    for field in ("converged", "unsettled", "stop_reason", "criterion", "seconds", "notes"):
        assert getattr(again, field) == getattr(sample, field)
    assert vars(again.notes[0]) == vars(doubt)
    assert math.isnan(again.standard_error)


def test_an_exact_posterior_keeps_its_sums(tmp_path):
    arcs = np.array([[0, 0.3, 0], [0.6, 0, 0], [1e-7, 0, 0]])
    sample = posterior_of(GRAPHS, arcs=arcs, ancestors=arcs * 1.1)
    assert_same(sample, reopened(sample, tmp_path / "s.json"))


def test_other_suffixes_get_the_edges_or_the_consensus(tmp_path):
    sample = posterior_of(GRAPHS)
    sample.save(tmp_path / "s.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "s.csv"), sample.edges)
    sample.save(tmp_path / "s.dot")
    assert set(read_graph(tmp_path / "s.dot").edges) == set(sample.graph.edges)
    with pytest.raises(gpubn.GpubnError, match=r"\.json for the whole sample"):
        sample.save(tmp_path / "s.bif")


def packed(*rows):
    return base64.b64encode(zlib.compress(np.array(rows, "<i4").tobytes())).decode()


@pytest.mark.parametrize("kind", ["posterior", "bootstrap"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "Upgrade gpubn"),
        ({"names": ["a", "b", "c", "d"]}, '"names" is damaged'),
        ({"n_graphs": 2}, '"graphs" is damaged'),
        ({"graphs": "é"}, '"graphs" is damaged'),
        ({"graphs": packed(0, 0, 2)}, '"graphs" is damaged'),
        ({"graphs": packed(0, 1, 3)}, '"sets" is damaged'),
        ({"sets": [[], [3], []]}, '"sets" is damaged'),
        ({"sets": [[1], [2], [0]]}, "has a cycle"),
        ({"threshold": 2}, '"threshold" is damaged'),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, kind, changes, message):
    posterior_of(["ab"]).save(path := tmp_path / "s.json")
    document = json.loads(path.read_text())
    if kind == "bootstrap":
        document["bootstrap"] = {"order": [0, 1, 2], "seed": 0}
        del document["posterior"]
    path.write_text(json.dumps(document | changes))
    with pytest.raises(gpubn.GpubnError, match=f"s.json: .*{message}"):
        gpubn.load(path)


def test_no_cell_reaches_the_file(tmp_path):
    rows = pd.DataFrame({"name": [f"Secret{at}" for at in range(90)], "ill": [0, 1, 1] * 30})
    with pytest.warns(gpubn.GpubnWarning):
        gpubn.bootstrap(rows, 2, method="hc").save(tmp_path / "s.json")
    assert "Secret" not in (tmp_path / "s.json").read_text()
