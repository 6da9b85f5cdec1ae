import os
import signal

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._backends import Work
from gpubn._learning.plan import make_plan
from gpubn._resampling.resampler import Resampler
from gpubn._table import load
from tests import naive

WORK = Work(n_variables=6, n_rows=100, n_tables=100, threads=1)
FRAME = naive.random_frame(0, 10, 150)


def edges(data=FRAME, n=24, **options):
    return gpubn.bootstrap(data, n, method="hc", **options).edges


def test_strengths_match_learning_from_the_resampled_rows():
    dataset, votes = load(FRAME), {}
    resampler = Resampler(dataset, make_plan(dataset.index), "cpu", WORK)
    for number in range(24):
        rows = FRAME.loc[FRAME.index.repeat(resampler.weights(number).astype(int))]
        assert len(rows) == len(FRAME) > rows.index.nunique()
        essential = gpubn.cpdag(gpubn.learn(rows, "hc"))
        for a, b in essential.edges:
            votes[a, b] = votes.get((a, b), 0) + (0.5 if essential.has_edge(b, a) else 1)
    found = edges()
    assert len(found) == len({frozenset(edge) for edge in votes})
    for a, b, strength, direction in found.itertuples(index=False):
        both = votes[a, b] + votes.get((b, a), 0)
        assert (strength, direction) == pytest.approx((both / 24, votes[a, b] / both))


def test_the_threshold_minimises_the_l1_distance_and_the_consensus_is_acyclic():
    found = gpubn.bootstrap(FRAME, 25, method="hc")
    strengths = np.pad(found.edges.strength, (0, 45 - len(found.edges)))
    distribution = (strengths <= np.linspace(0, 1, 2001)[:, None]).mean(axis=1)
    n_noise = min(range(46), key=lambda count: np.abs(distribution - count / 45).sum())
    assert found.consensus().number_of_edges() == 45 - n_noise
    assert nx.is_directed_acyclic_graph(found.consensus(0))
    assert found.consensus(1).number_of_edges() == (strengths == 1).sum()
    with pytest.raises(gpubn.GpubnError, match="from 0 to 1"):
        found.consensus(50)


def test_only_a_constraint_or_an_intervention_directs_a_lone_edge():
    pair = pd.concat([naive.E] * 100)
    assert edges(pair).direction.tolist() == [0.5]
    fixed = [["B", "A", 1, 1]]
    assert edges(pair, constraints=gpubn.Constraints(tiers=["B", "A"])).values.tolist() == fixed
    table = gpubn.Table(pair.assign(set=["B"] * 400 + [""] * 400), intervention="set")
    assert edges(table).values.tolist() == fixed


@pytest.mark.parametrize("kind", ["frequency", "survey"])
def test_weights_say_what_is_resampled(kind):
    dataset = load(gpubn.Table(naive.E, weights=np.arange(1, 9) * 100, weight_kind=kind))
    drawn = Resampler(dataset, make_plan(dataset.index), "cpu", WORK).weights(0)
    assert drawn.sum() == pytest.approx({"frequency": 3600, "survey": 8}[kind])
    assert drawn.all() == (kind == "frequency")


def test_threads_and_shuffling_change_nothing():
    expected = edges()
    assert edges(n_jobs=3).equals(expected)
    assert edges(FRAME.iloc[::-1, ::-1]).equals(expected)
    assert not edges(seed=1).equals(expected)


@pytest.mark.parametrize(
    "workers", ["sequential", "multiprocessing", pytest.param("loky", marks=pytest.mark.slow)]
)
def test_other_workers_give_the_same(workers):
    expected = edges()
    with joblib.parallel_config(workers):
        assert edges(n_jobs=2).equals(expected)


def test_no_resample_reads_the_table_again(tmp_path):
    numbers = np.random.default_rng(0).normal(size=len(FRAME))
    FRAME.assign(x=numbers).to_parquet(path := tmp_path / "rows.parquet")
    expected = edges(path, 4, bins=3)
    assert edges(path, 4, bins=3, progress=lambda _: path.write_bytes(b"")).equals(expected)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_though_a_worker_is_killed():
    distributed = pytest.importorskip("dask.distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill(progress):
            if progress.stage.startswith("resample 5 "):
                os.kill(victims.pop(), signal.SIGKILL)

        found = edges(n=150, progress=kill)
    assert not victims
    assert found.equals(edges(n=150))


def test_ctrl_c_keeps_the_finished_resamples():
    def press(progress):
        if progress.stage.startswith("resample 3 "):
            raise KeyboardInterrupt

    with pytest.warns(gpubn.GpubnWarning, match="3 of 24"):
        assert edges(progress=press).equals(edges(n=3))


@pytest.mark.parametrize("method", ["hc", "pc"])
def test_missing_values_leave_true_edges_strong_and_make_no_others(method):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 5)), columns=list("abcde"))
    rows["b"] = np.exp(rows["a"] + rows["b"])
    rows = rows.mask(random.random(rows.shape) < [0.2, 0.2, 0.2, 0.2, 0.8])
    found = gpubn.bootstrap(rows, 12, method=method)
    assert [set(edge) for edge in found.consensus().edges] == [{"a", "b"}]
    assert found.edges.strength[0] == 1
    assert found.edges.equals(gpubn.bootstrap(rows.iloc[::-1], 12, method=method).edges)


def test_repeated_rows_of_a_wide_table_are_not_fitted_exactly():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 40)))
    assert edges(rows, 3).strength.sum() < 10
