"""A table that is on a GPU stays there, and gives the answer of its copy on the host."""

import sys

import numpy as np
import pyarrow as pa
import pytest

import gpubn
from gpubn._table import load
from gpubn._table.readers import blocks
from tests.blocks.support import never_gathered
from tests.blocks.test_loading import survey
from tests.cuda import standin
from tests.cuda.arithmetic import with_arithmetic


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def cupy(request, monkeypatch):
    """Even a short table stays on the device."""
    monkeypatch.setattr(blocks, "MAX_SAMPLE", 100)
    monkeypatch.delitem(sys.modules, "gpubn._table.readers.device", raising=False)
    monkeypatch.delattr("gpubn._table.readers.device", raising=False)
    if request.param == "real":
        yield pytest.importorskip("cupy")
        return
    with standin.emulated(request.getfixturevalue("emulator")("plain")) as module:
        with_arithmetic(module, monkeypatch)
        yield module


class Tensor:
    """An array of some other library, of which only DLPack is known."""

    def __init__(self, array):
        self.exported, self.shape = array, array.shape

    def __dlpack__(self, **how):
        return self.exported.__dlpack__(**how)

    def __dlpack_device__(self):
        return self.exported.__dlpack_device__()


class Series:
    """As much of cuDF's as its manual promises and gpubn asks."""

    def __init__(self, cells):
        self._cells, self.dtype = cells, cells.dtype

    def to_pandas(self):
        return self._cells

    def to_cupy(self, na_value):
        return sys.modules["cupy"].asarray(self._cells.to_numpy(na_value=na_value))

    def factorize(self):
        indices, values = self._cells.factorize()
        return sys.modules["cupy"].asarray(indices.astype(np.int32)), Series(values)


class DataFrame:
    __module__ = "cudf.core.dataframe"

    def __init__(self, frame):
        self._frame, self.shape, self.columns = frame, frame.shape, frame.columns

    def __len__(self):
        return len(self._frame)

    def __getitem__(self, name):
        return Series(self._frame[name])

    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(self._frame).__arrow_c_stream__(requested_schema)

    def head(self, n):
        return DataFrame(self._frame.head(n))

    def to_pandas(self):
        return self._frame


def states(n_rows):
    return gpubn.example().sample(n_rows).apply(lambda x: x.cat.codes).to_numpy()


def measurements(n_rows):
    rows = np.random.default_rng(0).normal(size=(n_rows, 4)).cumsum(axis=1)
    rows[:, 1], rows[:, 3] = rows[:, 1] + rows[:, 0] ** 2, np.exp(rows[:, 3] / 2)
    return rows


def assert_same_rows(on_device, on_host, **options):
    with never_gathered():
        found = load(on_device, options, in_blocks=True)
    expected = load(on_host, options)
    assert found.is_on_device
    assert (found.schema, sorted(found.notes)) == (expected.schema, sorted(expected.notes))
    assert np.array_equal(found.codes, expected.codes)
    assert np.allclose(found.values(), expected.values(), 0, 0, True)
    assert np.allclose(found.row_weights, expected.row_weights)
    assert np.array_equal(found.sample(500).codes, expected.sample(500).codes)


@pytest.mark.parametrize("kind", [np.bool_, np.int8, np.uint16, np.int64, np.float32, np.float64])
def test_an_array_of_each_type(cupy, kind):
    rows = np.column_stack([states(3000), measurements(3000).clip(-100, 100) * 1.2])
    rows = (np.abs(rows) * 600 if kind in (np.uint16, np.int64) else rows).astype(kind)
    if rows.dtype.kind == "f":
        rows[::17, [0, -1]] = np.nan
    assert_same_rows(Tensor(cupy.asarray(rows)), rows)


@pytest.mark.parametrize(
    "options",
    [{}, {"bins": 3, "weights": "w"}, {"missing": "drop", "intervention": "set"}],
    ids=str,
)
def test_a_frame(cupy, options):
    frame = survey(3000).drop(columns=["clinic", "late"])
    assert_same_rows(DataFrame(frame), frame, **options)


def test_states_are_learned_and_fitted_without_coming_back(cupy):
    rows = states(40_000)
    on_device, expected = cupy.asarray(rows), gpubn.learn(rows, "hc", backend="numpy")
    with never_gathered():
        found = gpubn.learn(on_device, "hc")
        network = gpubn.fit(found, on_device)
    assert (found.score, [*found.graph.edges]) == (expected.score, [*expected.graph.edges])
    assert found.backend == "cuda"
    assert all(network.cpt(at).equals(gpubn.fit(expected, rows).cpt(at)) for at in range(8))
    if hasattr(cupy, "traffic"):
        assert cupy.traffic["bytes_down"] < rows.nbytes / 4


@pytest.mark.slow
def test_long_numbers_are_learned_as_on_the_host(cupy):
    rows = measurements(66_000)[:, [0, 1, 3]]
    # These are modelled by their ranks, and as ordered states.
    rows = np.column_stack([rows, rows[:, 2] ** 3, np.digitize(rows[:, 1], [-1, 0, 1, 3])])
    rows[:, 2] += np.random.default_rng(1).normal(size=len(rows))
    with never_gathered():
        found = gpubn.learn(cupy.asarray(rows))
    expected = gpubn.learn(rows, backend="numpy")
    assert set(found.graph.edges) == set(expected.graph.edges)
    assert found.score == pytest.approx(expected.score, rel=1e-9)


def test_the_cpu_can_still_be_asked_for_and_other_functions_take_a_copy(cupy):
    rows = states(3000)
    found = gpubn.learn(cupy.asarray(rows), backend="numpy")
    assert (found.score, found.backend) == (gpubn.learn(rows).score, "numpy")
    assert gpubn.entropy(Tensor(cupy.asarray(rows))).equals(gpubn.entropy(rows))


def test_without_a_gpu_a_cudf_frame_and_any_array_of_dlpack_are_read(asia):
    assert gpubn.learn(DataFrame(asia)).score == gpubn.learn(asia).score
    assert gpubn.learn(Tensor(states(500))).score == gpubn.learn(states(500)).score
    with pytest.raises(gpubn.GpubnError, match="two axes"):
        gpubn.learn(Tensor(np.arange(9)))
    with pytest.raises(gpubn.GpubnError, match="Cannot read the Tensor"):
        gpubn.learn(Tensor(np.array([["a"]])))
