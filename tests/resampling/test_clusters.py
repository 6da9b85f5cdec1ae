import json

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._cli import run
from gpubn._resampling.resampler import Resampler


def repeated_measures(seed=0, n_subjects=40, n_visits=25):
    """Two independent traits of a subject, which its visits only repeat."""
    random = np.random.default_rng(seed)
    traits = random.integers(2, size=(n_subjects, 2)).repeat(n_visits, axis=0)
    frame = pd.DataFrame(traits, columns=["a", "b"])
    frame["c"] = np.where(random.random(len(frame)) < 0.9, frame["a"], 1 - frame["a"])
    return frame.assign(who=[f"p{at}" for at in np.arange(n_subjects).repeat(n_visits)])


FRAME = repeated_measures()


def edges(data=FRAME, **options):
    return gpubn.bootstrap(data, 12, method="hc", **{"cluster": "who"} | options).edges


def test_a_resample_holds_whole_subjects(monkeypatch):
    drawn, weights = [], Resampler.weights

    def recorded(self, number):
        drawn.append(weights(self, number))
        return drawn[-1]

    monkeypatch.setattr(Resampler, "weights", recorded)
    frame = FRAME.assign(n=np.arange(len(FRAME)) % 3 + 1)
    found, joined = edges(frame, weights="n"), []
    for weight in drawn:
        times = (weight / frame["n"]).groupby(frame["who"])
        assert (times.nunique() == 1).all()
        assert times.first().sum() == 40 > (times.first() > 0).sum()
        rows = FRAME.loc[FRAME.index.repeat(weight.astype(int)), ["a", "b", "c"]]
        joined += map(frozenset, gpubn.learn(rows, "hc").graph.edges)
    strengths = {frozenset(row[:2]): row[2] for row in found.to_numpy()}
    assert strengths == {pair: joined.count(pair) / 12 for pair in joined}


def test_the_order_of_rows_and_the_kind_of_table_change_nothing(tmp_path):
    FRAME.to_csv(path := tmp_path / "visits.csv", index=False)
    for data in (FRAME.sample(frac=1, random_state=0), path, gpubn.Table(FRAME)):
        assert edges(data).equals(edges())


def test_dropped_rows_keep_their_subjects():
    gapped = FRAME.assign(c=FRAME["c"].where(FRAME.index % 70 > 30))
    assert edges(gapped, missing="drop").equals(edges(gapped.dropna()))


def test_a_table_keeps_the_identifiers_that_it_left_out():
    frame = repeated_measures(n_subjects=300, n_visits=2)
    numbered = frame.assign(who=frame["who"].str[1:].astype(int))
    assert edges(gpubn.Table(numbered)).equals(edges(frame))
    assert edges(gpubn.Table(frame)).equals(edges(frame))


@pytest.mark.parametrize(
    ("frame", "cluster", "message"),
    [
        (FRAME, "whom", "Unknown column 'whom' in cluster"),
        (FRAME, ["who"], "a column's name"),
        (FRAME.assign(who=FRAME["who"].where(FRAME.index != 7)), "who", "missing in row 7"),
        (FRAME.assign(who=1), "who", "only one subject"),
    ],
)
def test_bad_clusters_are_named(frame, cluster, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        edges(frame, cluster=cluster)


def test_the_command(tmp_path, capsys):
    FRAME.to_csv(path := tmp_path / "visits.csv", index=False)
    flags = f"--cluster who -n 12 --method hc --json -o {tmp_path / 'net.json'}"
    with pytest.raises(SystemExit, match="0"):
        run(["bootstrap", str(path), *flags.split()])
    assert json.loads(capsys.readouterr().out)["edges"] == edges().to_dict("records")
    assert list(gpubn.load(tmp_path / "net.json").states) == ["a", "b", "c"]
