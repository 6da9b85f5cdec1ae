"""The default test of independence holds its level, and keeps its power."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, xlogy

import gpubn
from gpubn import independence_test
from gpubn._independence import Questions
from gpubn._scoring.independence.discrete import null_moments
from gpubn._scoring.packed import PackedTable
from gpubn._table import load

N_ROWS, N_DRAWS = 600, 300


def _labels(random, chances):
    return random.choice(list("abcdefghijklmnopqrst"[: len(chances)]), N_ROWS, p=chances)


def _answers(opinions):
    return np.digitize(opinions, [-2, -0.7, 0.7, 2]) + 1


# Each draws a column from z, w and standard normal noise.
NUMBERS = {
    "skewed": lambda z, w, noise: np.exp(z + w + noise),
    "u-shaped": lambda z, w, noise: z * z + np.sin(2 * w) + noise / 2,
    "a product": lambda z, w, noise: z * w + noise,
    "fanning out": lambda z, w, noise: np.exp(z / 2) * noise,
    "answers": lambda z, w, noise: _answers(z + w + noise),
    "mostly zeros": lambda z, w, noise: np.maximum(z + w + noise - 2.2, 0),
    "flags": lambda z, w, noise: stats.norm.cdf(noise) < expit(2 * z + 2 * w - 2),
}


def _share_rejected(draws, given):
    """Successive draws are independent once the given columns are known."""
    frame = pd.DataFrame(dict(enumerate(draws))).add_prefix("x").assign(**given)
    pairs = [(f"x{at}", f"x{at + 1}") for at in range(0, len(draws), 2)]
    edges = [*pairs, *((name, child) for _, child in pairs for name in given)]
    found = gpubn.edge_tests(edges, frame).set_index(["parent", "child"])
    return np.mean(found.loc[pairs, "p_value"] < 0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")
@pytest.mark.parametrize("kind", NUMBERS)
def test_false_alarms_among_numbers(kind):
    random = np.random.default_rng(0)
    z, w, *noises = random.normal(size=(2 + N_DRAWS, N_ROWS))
    draws = [NUMBERS[kind](z, w, noise) for noise in noises]
    assert 0 < _share_rejected(draws, {"z": z, "w": w}) < 0.1


@pytest.mark.parametrize("chances", [[0.25] * 4, [0.94, 0.02, 0.02, 0.02], [0.05] * 20])
def test_false_alarms_in_sparse_tables(chances):
    random = np.random.default_rng(0)
    draws = [_labels(random, chances) for _ in range(N_DRAWS)]
    assert 0.01 < _share_rejected(draws, {"z": _labels(random, [0.05] * 20)}) < 0.1


@pytest.mark.parametrize(("n_states", "n_strata"), [(2, 100), (4, 25), (4, 2), (20, 1)])
def test_the_moments_of_g_squared_are_those_of_shuffled_tables(n_states, n_strata):
    random, chances = np.random.default_rng(0), 1 / np.arange(1, n_states + 1)
    x, y = random.choice(n_states, (2, 400), p=chances / chances.sum())
    frame, shuffled = pd.DataFrame({"x": x, "y": y, "z": np.arange(400) % n_strata}), 0
    for _, rows in frame.groupby("z"):
        a, b = (rows[name].value_counts().to_numpy() for name in "xy")
        if min(len(a), len(b)) < 2:
            continue
        cells = stats.random_table(a, b).rvs(3000, method="boyett", random_state=random)
        shuffled += 2 * xlogy(cells, cells * len(rows) / np.outer(a, b)).sum(axis=(1, 2))
    asked = Questions(*(np.array(at, np.int32) for at in ([0], [1], [[2]])))
    table = PackedTable(load(frame.astype("category")))
    _, mean, variance = null_moments(table, asked, np.zeros((1, 0), np.int32), np.ones(1))[:, 0]
    assert mean == pytest.approx(shuffled.mean(), rel=0.02)
    assert variance == pytest.approx(shuffled.var(), rel=0.25)


def test_unused_states_and_nested_columns_change_nothing():
    random = np.random.default_rng(0)
    x, other, town = random.integers([[2], [2], [12]], size=(3, 3000))
    y = np.where(random.random(3000) < 0.15, x, other)
    frame = pd.DataFrame({"x": x, "y": y, "town": town, "county": town // 2}).astype("category")
    padded = frame.apply(lambda column: column.cat.set_categories(range(15)))
    found = independence_test(padded, "x", "y", ["town", "county"])
    assert found == independence_test(frame, "x", "y", "town", test="g2")
    assert found.dof == 12


def test_a_copy_of_a_given_number_changes_nothing(clinic):
    frame = clinic.assign(months=12 * clinic["age"])
    found = independence_test(frame, "dose", "level", ["age", "months"], scale="linear")
    alone = independence_test(frame, "dose", "level", "age", scale="linear")
    assert found.statistic == pytest.approx(alone.statistic, rel=0.02)


def test_two_normal_columns_get_fishers_z():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    frame = pd.DataFrame({"x": x, "y": noise - x / 3})
    found, plain = (independence_test(frame, "x", "y", test=x) for x in ("auto", "fisher_z"))
    assert (found.test, found.dof) == ("fisher_z", 197)
    assert found.statistic == pytest.approx(plain.statistic)


def test_a_u_shape_is_seen_from_either_end():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    frame = pd.DataFrame(
        {"x": np.r_[x, -x], "y": np.tile(x * x + z + noise, 2), "z": np.tile(z, 2)}
    )
    assert independence_test(frame, "x", "y", "z", test="fisher_z").p_value > 0.99
    found = independence_test(frame, "x", "y", "z")
    assert found.p_value < 1e-20
    assert found.statistic == pytest.approx(independence_test(frame, "y", "x", "z").statistic)


def test_ordered_answers_spend_one_degree_of_freedom():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    frame = pd.DataFrame({"x": _answers(2 * x), "y": _answers(x + 2 * noise)})
    assert independence_test(frame, "x", "y").dof == 1
    assert independence_test(frame, "x", "y", test="g2").dof == 16


def test_rows_that_skip_both_columns_join_nothing():
    frame = pd.DataFrame(np.random.default_rng(0).choice(["a", "b"], (400, 2)), columns=["x", "y"])
    frame.iloc[:30] = None
    assert independence_test(frame, "x", "y") == independence_test(frame[30:], "x", "y")


def test_a_test_of_counts_bins_measurements(clinic):
    found = independence_test(clinic, "age", "sex", test="chi2")
    assert found == independence_test(clinic, "age", "sex", test="chi2", bins=4)
    binned = gpubn.learn(clinic, gpubn.search.PC(test="g2"), bins=4)
    assert gpubn.learn(clinic, gpubn.search.PC(test="g2")).graph.edges == binned.graph.edges
