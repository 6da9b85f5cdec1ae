"""A Dask DataFrame gives the graph of the same rows on one machine, and its rows stay put."""

import os

import numpy as np
import pandas as pd
import psutil
import pytest

import gpubn
from tests.blocks.support import never_gathered
from tests.blocks.test_fit import assert_same_regressions
from tests.blocks.test_loading import survey
from tests.blocks.test_missing import chain, numbers, with_holes
from tests.blocks.test_regressions import mixed

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


def local_cluster(**how):
    return distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **how
    )


@pytest.fixture(scope="module")
def threads():
    with local_cluster(processes=False, protocol="tcp", set_as_default=False) as client:
        yield client


@pytest.fixture
def cluster(threads):
    with threads.as_current(), pytest.importorskip("dask").config.set(scheduler=threads):
        yield threads


def answer(result):
    return result.score, [*result.graph.edges]


def test_learn_fit_and_score(cluster):
    rows = gpubn.example().sample(100_000)
    expected, frame = gpubn.learn(rows), dd.from_pandas(rows, 5)
    with never_gathered():
        found = gpubn.learn(frame)
        network = gpubn.fit(found, frame)
        assert gpubn.score(found, frame) == gpubn.score(expected, rows)
    assert answer(found) == answer(expected)
    assert all(network.cpt(x).equals(gpubn.fit(expected, rows).cpt(x)) for x in rows)


def test_partitions_that_differ_or_are_empty(cluster):
    rows = survey(3000).drop(columns="code")
    frame = dd.from_pandas(rows, 7)
    frame = frame[(frame["id"] > 500) & ((frame["id"] < 1200) | (frame["id"] > 2000))]
    frame["town"] = frame["town"].astype("category")
    with never_gathered():
        table = gpubn.Table(frame, drop="id")
    expected = gpubn.Table(frame.compute(), drop="id")
    assert (table.states, table.notes) == (expected.states, expected.notes)
    assert np.array_equal(table._dataset.codes, expected._dataset.codes)


def test_row_numbers_are_left_out_after_a_short_first_partition(cluster):
    rows = pd.DataFrame({"id": range(70_000), "odd": [False, True] * 35_000})
    frame = dd.from_pandas(rows, 1).repartition(divisions=[0, 5, 69_999])
    assert gpubn.Table(frame).columns == ["odd"]


def test_a_table_that_outlives_its_client_says_so(asia):
    with local_cluster(processes=False, protocol="tcp"):
        table = gpubn.Table(dd.from_pandas(asia, 2))
    with pytest.raises(gpubn.GpubnError, match="client has been closed"):
        gpubn.learn(table)


def test_an_error_on_a_worker_reaches_the_user(cluster, asia):
    with pytest.raises(gpubn.GpubnError, match="holds 'yes'"):
        gpubn.learn(dd.from_pandas(asia.astype(str), 3), states={"smoke": ["no", "maybe"]})
    with pytest.raises(gpubn.GpubnError, match="empty"):
        gpubn.learn(dd.from_pandas(asia[:0], 1))


@pytest.mark.parametrize("memory", ["", "1kB"])
def test_without_a_cluster(monkeypatch, asia, memory):
    expected = gpubn.learn(asia)
    monkeypatch.setenv("GPUBN_MEMORY", memory)
    with never_gathered():
        assert answer(gpubn.learn(dd.from_pandas(asia, 3))) == answer(expected)


def test_a_frame_that_is_too_large_to_compute_is_refused_first(monkeypatch, asia):
    frame = dd.from_map(lambda number: asia, range(1000))
    monkeypatch.setattr("gpubn._memory.available_memory", lambda: 1 << 25)
    with pytest.raises(gpubn.GpubnError, match="whole Dask DataFrame needs about"):
        gpubn.entropy(frame)


def test_any_other_function_computes_the_frame(cluster, asia):
    frame, network = dd.from_pandas(asia, 3), gpubn.example()
    assert gpubn.mutual_information(frame).equals(gpubn.mutual_information(asia))
    assert pd.Series.equals(network.predict(frame, "lung"), network.predict(asia, "lung"))


@pytest.mark.slow
def test_a_killed_worker_costs_only_time(tmp_path):
    rows, killed = gpubn.example().sample(100_000), []
    dd.from_pandas(rows, 6).to_parquet(tmp_path)
    with local_cluster() as client, never_gathered():

        def kill_once(progress):
            if not killed:
                killed.append(max(held := client.has_what(), key=lambda x: len(held[x])))
                psutil.Process(client.run(os.getpid)[killed[0]]).kill()

        found = gpubn.learn(dd.read_parquet(tmp_path), "hc", progress=kill_once)
        assert killed[0] not in client.nthreads()
    assert answer(found) == answer(gpubn.learn(rows, "hc"))


@pytest.mark.slow
@pytest.mark.parametrize(("local", "method"), [("auto", "auto"), ("additive", "hc")])
def test_a_long_table_with_numbers(cluster, local, method):
    rows = mixed(70_000)
    expected = gpubn.learn(rows, method, local=local)
    with never_gathered():
        found = gpubn.learn(dd.from_pandas(rows, 3), method, local=local)
    assert answer(found) == (pytest.approx(expected.score, rel=1e-10), [*expected.graph.edges])


@pytest.mark.slow
def test_missing_states(cluster):
    rows = with_holes(chain(4))
    with never_gathered():
        found = gpubn.learn(dd.from_pandas(rows, 3))
    expected = gpubn.learn(rows)
    assert list(found.graph.edges) == list(expected.graph.edges)
    assert found.score == pytest.approx(expected.score, rel=1e-12)


@pytest.mark.slow
def test_regressions_with_missing_values(cluster):
    rows, edges = with_holes(numbers()), [("x", "y"), ("arm", "y"), ("y", "z")]
    with never_gathered():
        found = gpubn.fit(edges, dd.from_pandas(rows, 3), local="conditional")
    assert_same_regressions(found, gpubn.fit(edges, rows, local="conditional"), ["y", "z"])
