"""A table that is read in blocks is the table that is read whole."""

import contextlib
import errno
import io
import os
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest

import gpubn
from gpubn._memory import bytes_set_in
from gpubn._table import binning, load, summaries
from tests.blocks.support import never_gathered, stored

N_ROWS = 20_000


@pytest.fixture
def cramped(monkeypatch):
    """Blocks of 4,096 rows."""
    return lambda: monkeypatch.setenv("GPUBN_MEMORY", "100kB")


def survey(n_rows=N_ROWS, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(n_rows) + 1,
            "code": [f"K-{x}" for x in random.permutation(n_rows)],
            "sex": random.choice(["f", "m"], n_rows),
            "answer": random.integers(1, 6, n_rows),
            "clinic": random.permutation(40)[random.geometric(0.1, n_rows) % 40],
            "age": np.rint(random.normal(50, 10, n_rows)).astype(int),
            "dose": random.lognormal(size=n_rows),
            "price": random.normal(20, 3, n_rows).round(2),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
            "town": [f"t{x}" for x in random.zipf(1.5, n_rows) % 400],
            "grade": pd.Categorical(random.choice(["low", "high"], n_rows), ["low", "mid", "high"]),
            "flag": random.random(n_rows) < 0.3,
            "site": np.arange(n_rows) * 3 // n_rows,
            "late": np.where(np.arange(n_rows) > 0.9 * n_rows, random.normal(size=n_rows), np.nan),
            "same": "x",
            "w": random.integers(0, 4, n_rows),
            "share": random.random(n_rows),
            "set": random.choice(["", "sex", "answer"], n_rows),
        }
    )
    frame["sex"] = frame["sex"].mask(random.random(n_rows) < 0.05)
    frame["price"] = frame["price"].mask(random.random(n_rows) < 0.02)
    return frame


def assert_same_table(data, cramped, **options):
    whole = load(data, options)
    cramped()
    with never_gathered():
        blocks = load(data, options, in_blocks=True)
    assert not blocks.is_held
    assert (blocks.schema, blocks.has_missing) == (whole.schema, whole.has_missing)
    assert sorted(blocks.notes) == sorted(whole.notes)
    held = blocks.held()
    assert np.array_equal(held.codes, whole.codes)
    for name in ("numbers", "weights", "intervened"):
        ours, theirs = getattr(held, name), getattr(whole, name)
        assert (ours is None and theirs is None) or np.allclose(ours, theirs, 1e-12, 0, True)
    return blocks


def saved(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


OPTIONS = [
    {},
    {"bins": 3},
    {"bins": {"dose": [1, 2], "age": 5}, "bin_method": "width", "drop": ["code", "late"]},
    {"missing": "state"},
    {"missing": "drop", "max_missing_share": 0.5},
    {"max_missing_per_row": 1},
    {"weights": "w", "bins": 4},
    {"weights": "share", "intervention": "set"},
    {"columns": ["sex", "answer", "age"], "na_values": {"answer": 5}, "ordinal": "answer"},
    {"states": {"sex": ["m", "f", "x"]}, "continuous": ["answer"], "as_text": "clinic"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_frame(options, cramped):
    assert_same_table(survey(), cramped, **options)


@pytest.mark.parametrize("options", OPTIONS[:2] + OPTIONS[4:5], ids=str)
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_file(tmp_path, name, options, cramped):
    assert_same_table(saved(survey(), tmp_path / name), cramped, **options)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_what_first_shows_in_the_last_row(tmp_path, name, cramped, monkeypatch):
    monkeypatch.setattr(summaries, "_ROWS", 4000)  # So the stand-ins are scaled down.
    frame = survey()[["sex", "answer", "age", "dose", "price", "flag"]].astype(str)
    frame = frame.replace("nan", "")
    frame.iloc[-1] = "other", "2.5", "unknown", "<0.1", "n/a", ""
    table = assert_same_table(saved(frame, tmp_path / name), cramped)
    assert "other" in table.variables[table.index.position("sex")].states


def test_columns_with_too_many_values_to_keep(cramped):
    random, n_rows = np.random.default_rng(0), 3 * binning.MAX_VALUES
    frame = pd.DataFrame(
        {
            "id": np.arange(n_rows),
            "name": [f"K-{x}" for x in random.permutation(n_rows)],
            "income": random.integers(10**7, size=n_rows),
            "level": random.normal(size=n_rows) * (random.random(n_rows) < 0.9),
        }
    )
    assert assert_same_table(frame, cramped, bins=5).columns == ("income", "level")


def test_a_summary_stays_bounded_and_ignores_how_the_rows_are_cut():
    from gpubn._table.raw import from_numbers
    from gpubn._table.types.notation import Notation

    numbers = np.random.default_rng(0).normal(size=300_000)

    def of(parts):
        found = [summaries.Summary.of(from_numbers("x", x), Notation(), None, 0) for x in parts]
        total = found[0].bounded()
        for summary in found[1:]:
            total = total.joined(summary.bounded()).bounded()
        return total

    one, other = of([numbers]), of(np.split(numbers[::-1], [10, 100_000]))
    assert len(one.column.values) <= binning.MAX_VALUES
    assert np.array_equal(one.column.values, other.column.values)
    below = np.searchsorted(np.sort(numbers), one.column.values, "right")
    assert np.array_equal(other.totals[0, :-1].cumsum(), below)


def test_errors_name_the_row_in_the_whole_file(tmp_path, cramped):
    frame = survey()[["answer", "flag", "w"]].astype({"w": float})
    frame.loc[15_000, "w"] = np.nan
    path = saved(frame, tmp_path / "rows.csv")
    cramped()
    for options in ({"missing": "error"}, {"weights": "w"}):
        with pytest.raises(gpubn.GpubnError, match="data row 15,001"):
            gpubn.learn(path, **options)


@pytest.mark.parametrize("method", ["auto", "hc", "tree", "exact", "order", "k2", "pc"])
@pytest.mark.parametrize("score", ["auto", "bdeu"])
def test_the_graph_the_score_and_the_tables_are_those_in_memory(tmp_path, cramped, method, score):
    rows = gpubn.example().sample(90_000 if method == "auto" else N_ROWS)
    path = saved(rows, tmp_path / "rows.parquet")
    expected = gpubn.learn(path, method, score=score)
    tables = gpubn.fit(expected, path)
    cramped()
    with never_gathered():
        table = gpubn.read_table(path)
        found = gpubn.learn(table, method, score=score)
        assert (found.score, [*found.graph.edges]) == (expected.score, [*expected.graph.edges])
        assert gpubn.score(found, path) == gpubn.score(expected, table)
        for network in (gpubn.fit(found, table), gpubn.fit(found, path)):
            assert all(network.cpt(name).equals(tables.cpt(name)) for name in rows)


def test_a_score_for_counts_bins_the_measurements_as_in_memory(cramped):
    frame = survey()[["answer", "age", "dose", "flag", "site"]]
    frame["twice"] = frame["dose"] * 2 + frame["answer"]
    expected = gpubn.learn(frame, score="bdeu")
    cramped()
    with never_gathered():
        found = gpubn.learn(table := gpubn.Table(frame), score="bdeu")
        network = gpubn.fit(found, table)
    assert (found.score, [*found.graph.edges]) == (expected.score, [*expected.graph.edges])
    assert network.states["dose"] == gpubn.fit(expected, frame).states["dose"]


def test_other_work_takes_a_table_in_blocks_too(cramped):
    frame = survey()[["answer", "age", "flag", "site"]]
    expected = gpubn.mutual_information(frame), gpubn.Table(frame).to_frame()
    cramped()
    table = gpubn.Table(frame)
    assert gpubn.mutual_information(table).equals(expected[0])
    assert table.to_frame().equals(expected[1])


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_table_refuses_a_file_that_has_changed(tmp_path, monkeypatch, cramped, write):
    frame = survey()[["answer", "dose"]]
    write(frame, tmp_path / "rows")
    cramped()
    monkeypatch.chdir(tmp_path)
    table = gpubn.read_table("rows")
    monkeypatch.chdir(tmp_path.parent)
    assert gpubn.Table(table, bins=2).n_rows == N_ROWS
    write(frame[:100], tmp_path / "rows")
    for work in (table.to_frame, lambda: gpubn.Table(table, bins=2)):
        with pytest.raises(gpubn.GpubnError, match="has changed since"):
            work()


def test_a_table_keeps_a_column_that_its_frame_has_replaced(cramped):
    frame = survey()[["answer", "dose"]].copy()
    cramped()
    table = gpubn.Table(frame)
    frame["answer"] = 0
    assert gpubn.Table(table, bins=2).states["answer"] == [1, 2, 3, 4, 5]


def test_answers_for_each_row_are_those_for_the_tables_rows(cramped):
    frame = survey()[["answer", "flag", "site", "w"]]
    network = gpubn.fit("answer -> flag", frame, weights="w")
    expected = network.log_probability(gpubn.Table(frame, weights="w"))
    cramped()
    assert network.log_probability(gpubn.Table(frame, weights="w")).equals(expected)


def test_a_thinned_column_keeps_its_rows_and_its_doubts(cramped):
    random, n_rows = np.random.default_rng(0), 5 * binning.MAX_VALUES
    common = np.minimum(random.geometric(0.02, n_rows), 254) - 1
    labels = np.where(random.random(n_rows) < 0.3, random.integers(300, 10**6, n_rows), common)
    frame = pd.DataFrame({"key": np.arange(n_rows) * 3, "word": [f"w{x}" for x in labels]})
    whole = load(frame)
    cramped()
    blocks = load(frame, in_blocks=True)
    assert [(x.kind, x.columns) for x in blocks.notes] == [(x.kind, x.columns) for x in whole.notes]
    assert "over 65,536" in blocks.notes[-1]
    assert np.array_equal(blocks.codes, whole.codes)


def test_options_that_need_all_rows_at_once_say_so(cramped):
    frame = survey()[["sex", "answer"]]
    expected = gpubn.learn(frame, missing="marginal").score
    cramped()
    with pytest.warns(gpubn.GpubnWarning, match="more memory than GPUBN_MEMORY"):
        assert gpubn.learn(frame, missing="marginal").score == expected


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def held_files(folder):
    """Also those without a name, which only the process's own list shows."""
    links = (f"/proc/self/fd/{x}" for x in os.listdir("/proc/self/fd"))  # noqa: PTH208
    return [x for x in map(os.path.realpath, links) if x.startswith(str(folder))]


@pytest.mark.skipif(not psutil.LINUX, reason="It reads /proc.")
@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, ZeroDivisionError])
def test_nothing_stays_on_disk(scratch, cramped, ending):
    cramped()
    seen = []

    def listen(progress):
        seen.extend(held_files(scratch))
        if ending:
            raise ending

    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(ZeroDivisionError, KeyboardInterrupt),
    ):
        gpubn.learn(gpubn.example().sample(N_ROWS), "hc", progress=listen)
    assert seen
    assert not [*scratch.iterdir(), *held_files(scratch)]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a full disk.")  # noqa: PTH110
def test_a_full_disk_is_a_clear_error(cramped):
    cramped()
    with (
        open("/dev/full", "r+b", buffering=0) as full,  # noqa: PTH123
        patch("tempfile.TemporaryFile", return_value=full),
        pytest.raises(gpubn.GpubnError, match=f"{os.strerror(errno.ENOSPC)}.*TMPDIR"),
    ):
        gpubn.learn(gpubn.example().sample(N_ROWS))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a full disk.")  # noqa: PTH110
def test_a_full_disk_under_a_pipe_is_a_clear_error(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n")))
    with (
        open("/dev/full", "r+b", buffering=0) as full,  # noqa: PTH123
        patch("tempfile.TemporaryFile", return_value=full),
        pytest.raises(gpubn.GpubnError, match=f"{os.strerror(errno.ENOSPC)}.*TMPDIR"),
    ):
        gpubn.read_table("-")


@pytest.mark.parametrize(("text", "n_bytes"), [("4e6", 4e6), ("2 GB", 2e9), ("1.5MiB", 3 << 19)])
def test_the_memory_may_have_a_unit(monkeypatch, text, n_bytes):
    monkeypatch.setenv("GPUBN_MEMORY", text)
    assert bytes_set_in("GPUBN_MEMORY") == n_bytes


def test_a_memory_that_is_no_amount_is_refused(monkeypatch, asia):
    monkeypatch.setenv("GPUBN_MEMORY", "plenty")
    with pytest.raises(gpubn.GpubnError, match="GPUBN_MEMORY must be a number of bytes"):
        gpubn.learn(asia)


def test_the_sample_ignores_the_sign_of_a_zero_or_of_a_nan():
    rounded = np.random.default_rng(0).normal(size=(2000, 2)).round(1)
    rounded[::9, 0] = -np.nan
    plain = np.where(np.isnan(rounded), np.nan, rounded + 0.0)
    assert rounded.tobytes() != plain.tobytes()
    found, expected = (load(rows).sample(100).numbers for rows in (rounded, plain))
    np.testing.assert_array_equal(found, expected)


def test_gathering_keeps_no_file_open_for_each_block(asia):
    resource, table = pytest.importorskip("resource"), stored(load(asia), len(asia) // 300)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 50, limits[1]))
    try:
        codes = table.codes
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert np.array_equal(codes, load(asia).codes)
