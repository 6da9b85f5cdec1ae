"""The regressions under an array module that, like CuPy, keeps its arrays apart from NumPy's."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.likelihood import LinearisedScore


def unwrapped(thing, *, from_host=False):
    if isinstance(thing, tuple | list):
        return type(thing)(unwrapped(x, from_host=from_host) for x in thing)
    assert from_host or not isinstance(thing, np.ndarray), "A host array met a device array."
    return thing.cells if isinstance(thing, DeviceArray) else thing


def on_device(function):
    def call(*arguments, **named):
        found = function(*unwrapped(arguments), **{k: unwrapped(x) for k, x in named.items()})
        return DeviceArray(found) if isinstance(found, np.ndarray | np.generic) else found

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, cells):
        self.cells = np.asarray(cells)

    def __array__(self, *_, **__):
        raise TypeError("A device array does not convert to NumPy by itself.")

    def __array_ufunc__(self, ufunc, method, *inputs, **named):
        return on_device(getattr(ufunc, method))(*inputs, **named)

    def __getattr__(self, name):
        found = object.__getattribute__(self.cells, name)
        return on_device(found) if callable(found) else on_device(lambda: found)()

    def __getitem__(self, key):
        return DeviceArray(self.cells[unwrapped(key, from_host=True)])

    def __setitem__(self, key, value):
        self.cells[unwrapped(key, from_host=True)] = unwrapped(value)

    def __len__(self):
        return len(self.cells)

    def __float__(self):
        return float(self.cells)

    def __int__(self):
        return int(self.cells)

    def get(self):
        return self.cells.copy()


class Module:
    linalg = SimpleNamespace(solve=on_device(np.linalg.solve))

    def __init__(self):
        self.n_uploads = 0

    def __getattr__(self, name):
        return on_device(getattr(np, name))

    def asarray(self, array):
        self.n_uploads += 1
        return DeviceArray(np.array(unwrapped(array, from_host=True)))


def every_kind_of_regression(frame, edges):
    table = gpubn.Table(frame, continuous="auto", weights=np.arange(len(frame)) % 3)
    numbers = gpubn.Table(frame.select_dtypes("number"), continuous="auto")
    network = gpubn.fit(edges, table)
    linearised = LinearisedScore(PackedTable(table._dataset), gpubn.scores.BIC(), "additive")
    return pd.concat(
        [
            pd.Series([gpubn.learn(table, x).score for x in ("hc", "pc", "anneal")]),
            pd.Series([gpubn.learn(numbers, "anneal", score=x).score for x in ("bic", "bge")]),
            pd.Series(linearised.additions(np.int32([1, 5]), np.int32([[0], [4]])).ravel()),
            gpubn.edge_tests(edges, table)["p_value"],
            *(network.coefficients(x).stack() for x in ("dose", "level", "stage")),
        ]
    ).to_numpy()


def test_host_and_device_arrays_never_mix_and_agree(monkeypatch, clinic, clinic_edges):
    expected, module = every_kind_of_regression(clinic.head(300), clinic_edges), Module()
    monkeypatch.setattr("gpubn._scoring.packed.array_module", lambda _: module)
    assert every_kind_of_regression(clinic.head(300), clinic_edges) == pytest.approx(
        expected, rel=1e-6
    )
    assert module.n_uploads > 100


def test_curves_scales_orders_and_missing_values_agree_on_a_device(monkeypatch):
    random = np.random.default_rng(0)
    x, *noise = random.normal(size=(4, 400))
    rows = pd.DataFrame({"x": x, "cost": np.exp(x + noise[0]), "u": x**2 + noise[1] / 2})
    rows["answer"] = np.digitize(x + noise[2], [-1, 0, 1, 2])
    rows["group"] = np.where(rows["u"] + random.logistic(size=400) > 1, "a", "b")
    rows = rows.mask(random.random(rows.shape) < 0.05)
    expected, module = gpubn.learn(rows), Module()
    assert "curves" in {note.kind for note in expected.notes}
    monkeypatch.setattr("gpubn._scoring.packed.array_module", lambda _: module)
    assert gpubn.learn(rows).score == pytest.approx(expected.score, rel=1e-6)
    assert module.n_uploads > 10
