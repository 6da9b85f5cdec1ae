"""G² and χ², against SciPy's tests of each stratum."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpubn
from gpubn import GpubnError, GpubnWarning, independence_test
from gpubn._independence import Questions
from gpubn._independence import TestChoice as Choice
from gpubn._scoring.independence.tester import TableTester
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:There are too few rows")


def by_scipy(frame, x, y, given=(), test="g2"):
    """The statistic, and the degrees of freedom of the states that occur."""
    statistic = dof = 0
    for rows in [x for _, x in frame.groupby(list(given), observed=True)] if given else [frame]:
        cells = stats.contingency.crosstab(rows[x].astype(str), rows[y].astype(str)).count
        power = "log-likelihood" if test == "g2" else "pearson"
        found = stats.chi2_contingency(cells, correction=False, lambda_=power)
        statistic, dof = statistic + found.statistic, dof + found.dof
    return statistic, dof


@pytest.mark.parametrize("test", ["g2", "chi2"])
@pytest.mark.parametrize("n_given", [0, 1, 3, 9])
def test_statistic_freedom_and_p_value(test, n_given):
    frame = naive.random_frame(n_given, 11, 300, most_states=4)
    x, y, *given = list(frame)[: n_given + 2]
    statistic, seen_dof = by_scipy(frame, x, y, given, test)
    r_x, r_y, *others = (len(frame[name].cat.categories) for name in (x, y, *given))
    for adjust, dof in ((False, (r_x - 1) * (r_y - 1) * math.prod(others)), (True, seen_dof)):
        found = independence_test(frame, x, y, given, test=test, adjust_dof=adjust)
        assert (found.statistic, found.dof) == (pytest.approx(statistic, abs=1e-8), dof)
        assert found.p_value == pytest.approx(stats.chi2.sf(statistic, dof) if dof else 1)
        assert (found.test, found.n_rows) == (test, 300)


@pytest.mark.parametrize(("size", "share"), [(0, 0), (1, 0), (2, 0), (0, 0.1), (1, 0.1)])
def test_a_batch_is_symmetric_and_the_same_as_single_tests_on_every_back_end(backend, size, share):
    """In this `share` of the rows a variable was set, and so many of the cells are missing."""
    frame, random = naive.random_frame(0, 7, 200), np.random.default_rng(size)
    frame = frame.mask(random.random(frame.shape) < share)
    frame["set"] = np.where(random.random(200) < share, "v1", "none")
    dataset = load(frame, {"missing": "em", "intervention": "set"}, quiet=True)
    members = np.array([random.permutation(7) for _ in range(150)], dtype=np.int32)
    asked = Questions(members[:, 0], members[:, 1], np.sort(members[:, 2 : 2 + size]))
    here, plain = (TableTester(PackedTable(dataset, x), Choice()) for x in (backend, "numpy"))
    singly = [plain.statistics(asked.only([at])).log_p_values[0] for at in range(150)]
    assert here.statistics(asked).log_p_values.tolist() == singly
    swapped = here.statistics(Questions(asked.y, asked.x, asked.given))
    assert swapped.log_p_values == pytest.approx(singly)
    for level in np.log([0.3, 0.01]):
        assert np.array_equal(here.log_p_values(asked, level) > level, np.array(singly) > level)


def test_logarithms_of_p_values_go_on_below_the_smallest_float():
    """Two equal columns of three states have G² = 2 N ln 3, on four degrees of freedom."""
    asked = Questions(*np.array([[0], [1]], np.int32), np.zeros((1, 0), np.int32))
    for n_rows in (900, 30_000):
        table = PackedTable(load(np.arange(n_rows).repeat(2).reshape(-1, 2) % 3))
        half = n_rows * math.log(3)
        found = TableTester(table, Choice()).statistics(asked).log_p_values
        assert found == pytest.approx(-half + math.log1p(half))


def test_exact_independence_and_a_constant_column():
    frame = naive.X.assign(same=1)
    assert independence_test(frame, "A", "B").p_value == 1
    assert independence_test(frame, "A", "B", "C").p_value < 1e-50
    for test in ("g2", "chi2"):
        found = independence_test(frame, "A", "same", test=test)
        assert (found.statistic, found.dof, found.p_value) == (0, 0, 1)


@pytest.mark.parametrize("test", ["g2", "chi2"])
def test_frequencies_count_as_rows(asia, test):
    counted = asia.value_counts().reset_index()
    asked = "smoke", "dysp", ["bronc", "lung"]
    found = independence_test(counted, *asked, test=test, weights="count", weight_kind="frequency")
    assert found.statistic == pytest.approx(by_scipy(asia, *asked, test)[0])
    assert found.n_rows == len(asia)


def test_survey_weights_keep_the_rate_of_false_alarms():
    random, pairs = np.random.default_rng(0), [(x, x + 1) for x in range(400)]
    rows, weights = random.integers(2, size=(1500, 401)), random.lognormal(0, 1.0, 1500)
    found = gpubn.edge_tests(pairs, rows, weights=weights)
    assert 0.02 < np.mean(found["p_value"] < 0.05) < 0.08
    as_counts = {"weights": weights / weights.mean(), "weight_kind": "frequency"}
    assert np.mean(gpubn.edge_tests(pairs, rows, **as_counts)["p_value"] < 0.05) > 0.15


def test_missing_values_leave_out_only_the_rows_of_the_test(asia):
    frame = asia.mask(np.random.default_rng(0).random(asia.shape) < 0.2)
    asked = ["smoke", "dysp", "bronc"]
    found = independence_test(frame, *asked)
    complete = frame[asked].dropna()
    assert found.n_rows == len(complete)
    assert found.statistic == pytest.approx(by_scipy(complete, *asked[:2], asked[2:])[0])


def test_interventions_leave_out_rows(asia):
    frame = asia.assign(set=np.resize(["smoke", "lung", None, "bronc"], len(asia)))
    found = independence_test(frame, "smoke", "lung", "bronc", intervention="set")
    kept = frame[~frame["set"].isin(["smoke", "lung"])]
    assert found.statistic == pytest.approx(by_scipy(kept, "smoke", "lung", ["bronc"])[0])
    # Setting a parent is no reason to distrust what its child then does.
    edges = gpubn.edge_tests([("smoke", "lung")], frame, intervention="set")
    statistic, dof = by_scipy(frame[frame["set"] != "lung"], "smoke", "lung")
    assert edges["p_value"][0] == pytest.approx(stats.chi2.sf(statistic, dof), rel=1e-6, abs=0)


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_each_edge_is_tested_given_the_other_parents(asia, score):
    asia = asia[:1000]
    graph = gpubn.example().graph
    graph.add_edge("asia", "dysp")
    found = gpubn.edge_tests(graph, asia, score=score, adjust_dof=True)
    assert list(found) == ["parent", "child", "p_value", "score_change"]
    assert list(zip(found["parent"], found["child"], strict=True)) == list(graph.edges)
    for parent, child, p_value, change in found.itertuples(index=False):
        others = [x for x in graph.pred[child] if x != parent]
        assert p_value == pytest.approx(stats.chi2.sf(*by_scipy(asia, child, parent, others)))
        scores = [naive.family_score(asia, child, x, score) for x in ([parent, *others], others)]
        assert change == pytest.approx(scores[0] - scores[1])
    assert gpubn.edge_tests([], asia).shape == (0, 4)


def test_both_scores_of_an_edge_have_the_same_rows(asia):
    frame = asia.assign(smoke=asia["smoke"].mask(np.arange(len(asia)) % 2 == 0))
    edges = [("smoke", "dysp"), ("bronc", "dysp")]
    found = gpubn.edge_tests(edges, frame, score="bic")
    pd.testing.assert_frame_equal(found, gpubn.edge_tests(edges, frame.dropna(), score="bic"))


def test_a_sparse_table_is_doubted(asia):
    given = ["bronc", "lung", "tub", "asia", "xray"]
    with pytest.warns(GpubnWarning, match='too few rows.*test="auto"'):
        independence_test(asia[:100], "smoke", "dysp", given, test="g2")


@pytest.mark.parametrize(
    ("asked", "options", "message"),
    [
        (("smoke", "lungs"), {}, "Did you mean 'lung'"),
        (("smoke", "lung", ["smoke"]), {}, "named twice"),
        ((["smoke", "tub"], "lung"), {}, "must be one column"),
        (("smoke", "lung"), {"test": "mi"}, "Choose from: auto, g2"),
        (("smoke", "lung"), {"test": "fisher_z"}, "continuous"),
        (("smoke", "lung"), {"test": "likelihood_ratio", "adjust_dof": True}, "for g2 and chi2"),
    ],
)
def test_a_wrong_call_is_explained(asia, asked, options, message):
    with pytest.raises(GpubnError, match=message):
        independence_test(asia, *asked, **options)


def test_no_complete_row():
    frame = pd.DataFrame({"a": ["x", "y", None, None], "b": [None, None, "x", "y"]})
    with pytest.raises(GpubnError, match="No row is left"):
        independence_test(frame, "a", "b")
