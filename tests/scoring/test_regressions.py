"""The scores and fits of regressions, against statsmodels and against their definitions."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import multigammaln

import gpubn
from gpubn._families import padded
from gpubn._scoring.definitions import as_score, local_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from scripts.benchmarks.linear import linear_rows


def share(frame, child, parents, score="bic", **options):
    graph = [(parent, child) for parent in parents]
    return gpubn.score(graph, frame, score, by_node=True, continuous="auto", **options)[child]


def design(frame, parents):
    columns = pd.get_dummies(frame[parents], prefix_sep="=", drop_first=True, dtype=float)
    return columns.assign(intercept=1.0)


def test_a_linear_family_is_ordinary_least_squares(clinic, clinic_network):
    inputs = design(clinic, ["dose", "stage"])
    theirs, ours = sm.OLS(clinic["level"], inputs).fit(), clinic_network.coefficients("level")
    assert ours[inputs.columns].to_numpy()[0] == pytest.approx(theirs.params.to_numpy())
    assert ours["sd"].item() == pytest.approx(math.sqrt(theirs.scale))
    found = share(clinic, "level", ["dose", "stage"], local="additive")
    assert found == pytest.approx(theirs.llf - 5 * math.log(len(clinic)) / 2, abs=1e-8)


def test_a_conditional_family_is_a_regression_for_each_state(clinic, clinic_network):
    fits = {x: sm.OLS(own["dose"], design(own, ["age"])).fit() for x, own in clinic.groupby("sex")}
    for sex, theirs in fits.items():
        expected = [theirs.params["intercept"], theirs.params["age"], math.sqrt(theirs.scale)]
        assert clinic_network.coefficients("dose").loc[sex].tolist() == pytest.approx(expected)
    found = share(clinic, "dose", ["age", "sex"], "aic", local="conditional")
    assert found == pytest.approx(sum(theirs.llf for theirs in fits.values()) - 6, abs=1e-8)


@pytest.mark.parametrize(("child", "parents"), [("dead", ["level"]), ("stage", ["age", "sex"])])
def test_a_logistic_family_has_the_maximum_likelihood(clinic, child, parents):
    inputs = design(clinic, parents)
    theirs = sm.MNLogit(clinic[child], inputs).fit(disp=False)
    network = gpubn.fit([(parent, child) for parent in parents], clinic, local="additive")
    ours = network.coefficients(child)[inputs.columns]
    assert ours.to_numpy() == pytest.approx(theirs.params.to_numpy().T, rel=1e-5)
    expected = theirs.llf - ours.size * math.log(len(clinic)) / 2
    assert share(clinic, child, parents, local="additive") == pytest.approx(expected, abs=1e-6)
    assert share(clinic, child, parents) == pytest.approx(expected, abs=1e-3)


def test_auto_takes_the_better_form_of_each_family(clinic):
    for child, parents in (("dose", ["age", "sex"]), ("level", ["dose", "stage"])):
        both = [share(clinic, child, parents, local=x) for x in ("conditional", "additive")]
        assert share(clinic, child, parents) == max(both) > min(both)


def test_a_discrete_variable_can_have_ten_additive_parents():
    random = np.random.default_rng(0)
    causes = random.integers(2, size=(1000, 10))
    effect = 1.5 * (causes.sum(axis=1) - 5) + random.logistic(size=1000) > 0
    rows = np.column_stack([causes, effect])
    result = gpubn.learn(rows, local="additive")
    assert set(result.graph.predecessors(10)) == set(range(10))
    fitted = gpubn.fit(result, rows)
    assert fitted.coefficients(10).iloc[0, 1:].tolist() == pytest.approx([1.5] * 10, abs=0.6)
    assert fitted.query(10, dict.fromkeys(range(10), 1))[1] > 0.99


@pytest.mark.parametrize("score", [gpubn.scores.BGe(), gpubn.scores.BGe(3, 5)])
def test_bge_follows_its_definition(score):
    rows = linear_rows(5, 3, 40)[1] * [1, 10, 0.1, 3, 1] + 7
    scatter, weight = np.cov(rows.T, bias=True) * 40, score.mean_weight
    t = weight * (score.extra_dof - 1) / (weight + 1)

    def m(members):
        k, a = len(members), score.extra_dof + len(members)
        determinant = np.linalg.slogdet(t * np.eye(k) + scatter[np.ix_(members, members)])[1]
        gammas = multigammaln((40 + a) / 2, k) - multigammaln(a / 2, k)
        constant = k / 2 * math.log(weight / (40 + weight)) - k * 20 * math.log(math.pi)
        return constant + gammas + a * k / 2 * math.log(t) - (40 + a) / 2 * determinant

    assert share(rows, 0, [1, 2, 4], score) == pytest.approx(m([0, 1, 2, 4]) - m([1, 2, 4]))
    assert share(rows, 3, [], score) == pytest.approx(m([3]))


@pytest.mark.parametrize(
    ("local", "score"),
    [("auto", "ebic"), ("conditional", "bic"), ("additive", "aic"), ("auto", "bge")],
)
def test_additions_are_the_families_with_one_more_parent(clinic, local, score):
    frame = clinic.head(300) if score != "bge" else pd.DataFrame(linear_rows(6, 3, 50)[1])
    dataset = load(frame, {"continuous": "auto"})
    batched, single = (
        local_score(PackedTable(dataset), as_score(score), None, local) for _ in range(2)
    )
    families = [(x, own) for x in range(6) for own in [(), (0,), (4,), (2, 5)] if x not in own]
    rows = batched.additions(np.int32([x for x, _ in families]), padded([x for _, x in families]))
    for row, (child, parents) in zip(rows, families, strict=True):
        larger = padded([sorted({*parents, y} - {child}) for y in range(6)])
        expected = single.families(np.full(6, child, np.int32), larger)
        assert np.abs(row - expected).max() <= single.tolerance


def test_weights_are_repeated_rows(clinic, clinic_edges):
    frame, times = clinic.head(400), np.arange(400) % 3
    options = {"continuous": "auto", "by_node": True}
    weighted = gpubn.score(clinic_edges, frame, weights=times, **options)
    repeated = frame.loc[frame.index.repeat(times)]
    assert weighted.tolist() == pytest.approx(
        gpubn.score(clinic_edges, repeated, **options).tolist()
    )
    ours = gpubn.fit(clinic_edges, frame, weights=times, continuous="auto")
    plain = gpubn.fit(clinic_edges, repeated, continuous="auto")
    for name in ("level", "dose", "stage"):
        pd.testing.assert_frame_equal(ours.coefficients(name), plain.coefficients(name), rtol=1e-5)


def test_a_row_in_which_a_variable_was_set_does_not_count_towards_its_family(clinic, clinic_edges):
    is_set = np.arange(len(clinic)) % 4 == 0
    for name in ("dose", "level", "stage"):
        frame = clinic.assign(done=np.where(is_set, name, None))
        found = gpubn.score(
            clinic_edges, frame, by_node=True, continuous="auto", intervention="done"
        )
        rest = gpubn.score(clinic_edges, clinic[~is_set], by_node=True, continuous="auto")
        assert found[name] == pytest.approx(rest[name])


def test_mutual_information_is_that_of_the_correlation():
    rows = linear_rows(4, 3, 200)[1]
    table = gpubn.Table(rows, continuous="auto")
    found, r = gpubn.mutual_information(table).to_numpy(), np.corrcoef(rows.T)[0, 1:]
    assert found[0, 1:] == pytest.approx(-np.log1p(-(r**2)) / 2, abs=1e-8)
    assert found[0, 0] == pytest.approx(math.log(2 * math.pi * math.e) / 2)
    assert gpubn.entropy(table)["pooled"][0] == pytest.approx(found[0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "bdeu"}, "for tables of counts"),
        ({"score": "bge"}, "every column to be continuous"),
        ({"local": "linear"}, "conditional"),
        ({"local": "conditional"}, "cannot be a parent of the discrete"),
    ],
)
def test_what_has_no_score_is_refused(clinic, clinic_edges, options, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.score(clinic_edges, clinic, continuous="auto", **options)
