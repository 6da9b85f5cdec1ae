"""Columns on which a regression would break down."""

import numpy as np
import pandas as pd
import pytest

import gpubn


@pytest.fixture(scope="module")
def degenerate():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 200))
    frame = pd.DataFrame({"x": x, "y": y, "copy": x, "sum": x + y, "flat": 3.0})
    frame["rounded"] = (x - 2 * y).round(4)
    frame["huge"], frame["tiny"] = 1e140 * random.normal(size=200), 1e-140 * (y + x * x)
    frame["sign"] = np.where(x > 0, "plus", "minus")
    frame["rare"] = ["once", "twice", "twice"] + ["usual"] * 197
    frame["zero_if_minus"] = np.where(x > 0, random.normal(5, 1, 200), 0.0)
    return frame


def kept_as_numbers(frame):
    return gpubn.Table(frame, columns=list(frame), continuous=list(frame.select_dtypes("number")))


@pytest.mark.parametrize("method", ["auto", "tabu", "k2", "tree"])
@pytest.mark.parametrize("local", ["auto", "conditional", "additive", "gaussian", "bge"])
def test_degenerate_columns_give_finite_answers(degenerate, method, local):
    frame = degenerate.select_dtypes("number") if local in ("gaussian", "bge") else degenerate
    options = {"gaussian": {}, "bge": {"score": "bge"}}.get(local, {"local": local})
    table = kept_as_numbers(frame)
    result = gpubn.learn(table, method, max_parents=3, **options)
    network = gpubn.fit(result, table)
    assert np.isfinite(result.score)
    assert np.isfinite(network.log_probability(frame)).all()
    assert np.isfinite(network.sample(50).select_dtypes("number")).all(axis=None)
    assert np.isfinite(network.query("y", {"sum": 1.0, "copy": 0.5}, epsilon=0.2)).all()
    if local != "bge" and method != "tree":
        assert not result.graph.degree("flat")


def test_a_collinear_parent_has_the_slope_zero(degenerate):
    graph = [("x", "sum"), ("y", "sum"), ("copy", "sum")]
    found = gpubn.fit(graph, kept_as_numbers(degenerate)).coefficients("sum").iloc[0]
    assert found[["x", "y", "copy"]].tolist() == pytest.approx([1, 1, 0])
    assert found["sd"] == pytest.approx(1e-5 * degenerate["sum"].std(ddof=0))


def test_separation_is_named_and_predicts_every_row(degenerate):
    with pytest.warns(gpubn.GpubnWarning, match="'sign'.*separation"):
        network = gpubn.fit([("x", "sign")], kept_as_numbers(degenerate), local="additive")
    assert network.predict(degenerate, "sign").tolist() == degenerate["sign"].tolist()


def test_a_combination_with_too_few_rows_has_no_score_and_borrows_its_fit(degenerate):
    table, graph = kept_as_numbers(degenerate), [("rare", "y")]
    with pytest.raises(gpubn.GpubnError, match="'y' has too few rows"):
        gpubn.score(graph, table, local="conditional")
    with pytest.warns(gpubn.GpubnWarning, match="'y' have too few rows"):
        found = gpubn.fit(graph, table, local="conditional").coefficients("y")
    assert found.loc["twice"].tolist() == pytest.approx(
        degenerate["y"].agg(["mean", "std"]).tolist()
    )
    assert gpubn.fit(graph, table).coefficients("y").shape == (1, 4)


def test_an_infinity_is_refused(degenerate):
    with pytest.raises(gpubn.GpubnError, match=r"'x'.*inf"):
        gpubn.learn(degenerate.assign(x=[np.inf, *degenerate["x"][1:]]), continuous=["x"])


def test_a_floor_that_overstates_a_real_sd_is_not_silent():
    start, duration = np.random.default_rng(0).normal([[1e9], [600]], [[3e7], [50]], (2, 200))
    rows = pd.DataFrame({"start": start, "end": start + duration})
    with pytest.warns(gpubn.GpubnWarning, match="'end' leave so little"):
        gpubn.fit([("start", "end")], rows, local="additive")
    network = gpubn.fit([("start", "end")], rows)
    assert network.query("end", {"start": 1e9})["sd"] == pytest.approx(duration.std(), rel=0.02)
    assert network.query("start", {"end": 1e9})["sd"] == pytest.approx(duration.std(), rel=0.02)


def test_a_parent_named_sd_keeps_a_column_of_its_own():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["sd", "y"])
    found = gpubn.fit([("sd", "y")], rows, continuous="auto").coefficients("y")
    assert list(found) == ["intercept", "sd (slope)", "sd"]


def test_an_edge_that_only_changes_a_slope_is_named():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    x, sign = np.tile(x, 2), np.repeat([-1, 1], 200)
    rows = pd.DataFrame({"x": x, "sign": sign, "y": x * sign + np.tile(noise, 2)})
    with pytest.warns(gpubn.GpubnWarning, match="score clearly favours"):
        gpubn.edge_tests([("x", "y"), ("sign", "y")], rows, continuous="auto")
