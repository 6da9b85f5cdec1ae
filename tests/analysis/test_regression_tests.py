"""The textbook Fisher's z and the likelihood ratio, against statsmodels, and PC on top of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import gpubn
from gpubn._independence import Questions
from gpubn._independence import TestChoice as Choice
from gpubn._scoring.independence.tester import TableTester
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from gpubn.search import PC
from scripts.benchmarks.linear import linear_rows, mixed_rows


def result_of(frame, *names, **options):
    return gpubn.independence_test(frame, *names, **{"continuous": "auto", **options})


def regression(frame, child, parents):
    inputs = pd.get_dummies(frame[parents], drop_first=True, dtype=float).assign(intercept=1.0)
    if frame[child].dtype == float:
        return sm.OLS(frame[child], inputs).fit()
    return sm.MNLogit(frame[child], inputs).fit(disp=False)


@pytest.mark.parametrize("given", [[], ["dose"]])
def test_fishers_z_is_that_of_the_residuals(clinic, given):
    frame = clinic.head(60).assign(age=lambda rows: -rows["age"])
    left, right = (sm.OLS(frame[x], frame[given].assign(one=1)).fit() for x in ("age", "level"))
    dof = 57 - len(given)
    z = np.sqrt(dof) * np.arctanh(np.corrcoef(left.resid, right.resid)[0, 1])
    found = result_of(frame, "age", "level", given, test="fisher_z")
    assert (found.test, found.dof) == ("fisher_z", dof)
    assert (found.statistic, found.p_value) == pytest.approx((z, 2 * stats.norm.sf(abs(z))))
    assert found.statistic < 0


@pytest.mark.parametrize(
    ("x", "y", "given", "dof"),
    [
        ("level", "stage", ["dose"], 2),
        ("age", "level", ["sex"], 1),
        ("stage", "dose", ["age", "sex"], 2),
        ("dead", "stage", ["level"], 2),
        ("stage", "sex", ["dead"], 2),
    ],
)
def test_the_likelihood_ratio_compares_two_regressions(clinic, x, y, given, dof):
    frame = clinic.head(200)
    ratio = 2 * (regression(frame, x, [*given, y]).llf - regression(frame, x, given).llf)
    found = result_of(frame, x, y, given, test="likelihood_ratio")
    assert (found.test, found.dof) == ("likelihood_ratio", dof)
    assert found.statistic == pytest.approx(ratio, abs=1e-5)
    assert found.p_value == pytest.approx(stats.chi2.sf(ratio, dof), rel=1e-4)


def test_discrete_columns_of_a_mixed_table_get_g_squared(clinic):
    table = gpubn.Table(clinic, continuous="auto")
    found = gpubn.edge_tests([("sex", "stage"), ("age", "dose")], table).set_index("child")
    plain = gpubn.independence_test(clinic[["sex", "stage"]], "stage", "sex")
    assert found.loc["stage", "p_value"] == pytest.approx(plain.p_value, abs=0)
    assert found.loc["dose", "p_value"] == pytest.approx(result_of(clinic, "dose", "age").p_value)
    rest = gpubn.score([("sex", "stage")], table)
    whole = gpubn.score([("sex", "stage"), ("age", "dose")], table)
    assert found.loc["dose", "score_change"] == pytest.approx(whole - rest)


@pytest.mark.parametrize("test", ["auto", "likelihood_ratio"])
@pytest.mark.parametrize("names", [("age", "level", "dose"), ("dead", "age", "level")])
def test_weights_repeat_rows_and_missing_values_leave_them_out(clinic, names, test):
    frame, times = clinic.head(300), np.arange(300) % 3

    def statistic(rows, **options):
        return result_of(rows, *names, test=test, **options).statistic

    repeated = frame.loc[frame.index.repeat(times)]
    assert statistic(frame, weights=times) == pytest.approx(statistic(repeated))
    incomplete = frame.assign(age=frame["age"].where(times > 0))
    # A column's knots come from all its values.
    near = pytest.approx(statistic(frame[times > 0]), rel=0.05 if test == "auto" else 1e-6)
    assert statistic(incomplete) == near


def test_degenerate_columns_have_finite_p_values(clinic):
    frame = clinic.head(100).assign(copy=clinic["age"], flat=2.0, old=clinic["age"] > 50)
    table = gpubn.Table(frame, columns=list(frame), continuous=["age", "copy", "flat", "dose"])
    assert gpubn.independence_test(table, "age", "copy").p_value < 1e-300
    assert gpubn.independence_test(table, "old", "age").p_value < 1e-20
    for names in (("flat", "age"), ("flat", "sex"), ("age", "dose", "copy")):
        assert gpubn.independence_test(table, *names).p_value == pytest.approx(1)
    assert gpubn.independence_test(table, "sex", "copy", "age").p_value > 0.99
    assert np.isfinite(gpubn.learn(table, "pc").score)
    with pytest.warns(gpubn.GpubnWarning, match="too few rows"):
        assert result_of(frame.head(3), "age", "dose", continuous=["age", "dose"]).p_value == 1


@pytest.mark.parametrize(
    ("test", "message"), [("fisher_z", "states of 'sex'"), ("chi2", "'age' is kept as numbers")]
)
def test_a_test_that_does_not_suit_the_columns_is_refused(clinic, test, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        result_of(clinic, "age", "sex", test=test)


@pytest.mark.parametrize("generate", [linear_rows, mixed_rows])
def test_pc_finds_the_edges_in_any_order_of_columns_and_any_units(generate):
    edges, rows = generate(10, 2, 4000, seed=1)
    frame = pd.DataFrame(rows)
    found = gpubn.cpdag(gpubn.learn(frame, PC(0.001), continuous="auto"))
    assert set(map(frozenset, found.edges)) == set(map(frozenset, edges))
    if generate is linear_rows:
        assert set(found.edges) == set(gpubn.cpdag(edges).edges)
    other = frame.iloc[:, ::-1].apply(lambda x: x * 1000 + 5 if x.dtype == float else x)
    assert gpubn.cpdag(gpubn.learn(other, PC(0.001), continuous="auto")).edges == found.edges


@pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")
@pytest.mark.parametrize(("size", "n_tests"), [(0, 2), (1, 30), (2, 30)])
def test_a_batch_with_masks_is_each_test_on_its_own_rows(clinic, size, n_tests):
    random, names = np.random.default_rng(size), sorted(clinic)
    frame = clinic.head(400).mask(random.random((400, 6)) < 0.1)
    frame = frame.assign(set=random.choice(["dose", "stage", "none"], 400))
    frame["times"] = random.integers(4, size=400)
    options = {"continuous": "auto", "weights": "times", "intervention": "set", "missing": "em"}
    dataset = load(frame, options)
    members = np.array([random.permutation(6) for _ in range(n_tests)], dtype=np.int32)
    asked = Questions(members[:, 0], members[:, 1], np.sort(members[:, 2 : 2 + size]))
    found = TableTester(PackedTable(dataset), Choice("likelihood_ratio")).statistics(asked).values
    for statistic, own in zip(found, members[:, : 2 + size], strict=True):
        x, y, *given = (names[at] for at in own)
        rows = frame[~frame["set"].isin([x, y])][[x, y, *given, "times"]].dropna()
        alone = result_of(rows, x, y, given, test="likelihood_ratio", weights="times")
        assert statistic == pytest.approx(alone.statistic, rel=1e-5, abs=1e-4)


@pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")
@pytest.mark.parametrize("x", ["dose", "dead"])
def test_a_wild_number_in_a_row_that_is_left_out_changes_nothing(clinic, x):
    frame = clinic.head(200).copy()
    frame.loc[0, ["level", x]] = 1e18, np.nan
    found = result_of(frame, x, "level", test="likelihood_ratio")
    assert found.statistic == pytest.approx(
        result_of(frame[1:], x, "level", test="likelihood_ratio").statistic
    )
