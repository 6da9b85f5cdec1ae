"""Which scale a column gets, which columns are ordinal, and what a fitted column can be."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpubn
from gpubn import GpubnWarning, Table
from gpubn._table import load
from scripts.benchmarks import synthetic

N = 1000


def chain(random, noise=None, n=4):
    """Each column is the last one plus noise."""
    noise = noise or random.normal
    return pd.DataFrame(noise(size=(N, n)).cumsum(axis=1), columns=list("abcdefgh"[:n]))


def marginal(numbers, **options):
    return gpubn.fit([], pd.DataFrame({"x": numbers}), **options)


@pytest.mark.parametrize("seed", range(3))
def test_each_column_gets_the_scale_that_made_it(seed):
    rows = chain(np.random.default_rng(seed))
    rows = rows.assign(b=np.exp(rows.b / 2), c=-np.exp(rows.c / 2))
    assert Table(rows).scales == {"a": "linear", "b": "log", "c": "rank", "d": "linear"}


@pytest.mark.parametrize("noise", ["exponential", "uniform", "lognormal"])
def test_sums_keep_their_own_numbers_whatever_the_noise(noise):
    random = np.random.default_rng(0)
    rows = chain(random, getattr(random, noise))
    assert set(Table(rows).scales.values()) == {"linear"}
    network = gpubn.fit([("a", "b")], rows)
    assert network.coefficients("b")["a"].item() == pytest.approx(1, abs=0.1)


def test_a_tail_that_groups_explain_needs_no_other_scale():
    random = np.random.default_rng(0)
    ward = random.choice(3, N, p=[0.7, 0.2, 0.1])
    cost = random.normal(np.array([100, 300, 1500])[ward], np.array([10, 40, 200])[ward])
    rows = pd.DataFrame({"ward": np.array(list("abc"))[ward], "cost": cost})
    assert Table(rows).scales == {"cost": "linear"}


def test_the_choice_ignores_the_order_of_rows_and_takes_weights_as_repeats():
    random = np.random.default_rng(1)
    rows, times = np.exp(chain(random) / 2), random.integers(1, 8, N)
    repeated = rows.loc[rows.index.repeat(times)].sample(frac=1, random_state=0)
    weighted = gpubn.score([("a", "b")], rows, weights=times)
    assert weighted == pytest.approx(gpubn.score([("a", "b")], repeated), rel=1e-9)


def test_a_log_scale_gives_the_lognormal_density():
    numbers = np.random.default_rng(0).lognormal(2, 1, N)
    at, logs = np.array([0.5, 7.0, 300.0]), np.log(numbers)
    found = marginal(numbers, scale="log").log_probability(pd.DataFrame({"x": at}))
    expected = stats.lognorm.logpdf(at, logs.std(ddof=1), scale=np.exp(logs.mean()))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_density_on_ranks_integrates_to_one():
    network = marginal(np.random.default_rng(0).standard_t(3, N), scale="rank")
    grid = np.linspace(-80, 80, 40_001)
    density = np.exp(network.log_probability(pd.DataFrame({"x": grid})))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.003)


def test_a_logarithm_of_zero_is_refused_with_the_way_out():
    with pytest.raises(gpubn.GpubnError, match=r"'x' has numbers that are not above 0.*rank"):
        marginal(np.arange(50.0) / 3, scale="log")


@pytest.mark.parametrize("local", ["additive", "conditional"])
def test_a_named_form_takes_only_the_scales_that_are_named(local):
    rows = np.exp(chain(np.random.default_rng(0), n=2))
    assert set(gpubn.fit([("a", "b")], rows, local=local).scales.values()) == {"linear"}
    logged = gpubn.fit([("a", "b")], rows, local=local, scale="log").coefficients("b")
    assert logged.iloc[0, 1] == pytest.approx(np.polyfit(*np.log(rows.T.to_numpy()), 1)[0])


COLUMNS = {
    "claims": lambda random: np.where(random.random(N) < 0.7, 0, random.gamma(2, 500, N)),
    "marks": lambda random: np.minimum(random.normal(90, 10, N), 100),
    "hours": lambda random: np.where(random.random(N) < 0.4, 40, random.normal(38, 9, N).round()),
    "percentages": lambda random: random.uniform(0, 100, N),
    "visits": lambda random: random.negative_binomial(1, 0.1, N),
    "debts": lambda random: -random.lognormal(3, 1, N),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_samples_are_like_the_column(name):
    numbers = COLUMNS[name](np.random.default_rng(0))
    drawn = marginal(numbers, scale={"x": "auto"}).sample(20_000, seed=0)["x"].to_numpy()
    assert stats.ks_2samp(drawn, numbers).statistic < 0.05
    assert (drawn * np.sign(numbers.sum()) >= 0).all()
    assert drawn.max() <= 100 or numbers.max() > 100
    assert (drawn == drawn.round()).all() == (numbers == numbers.round()).all()
    mode = stats.mode(numbers).mode
    assert np.mean(drawn == mode) == pytest.approx(np.mean(numbers == mode), abs=0.03)


def test_a_prediction_leaves_the_range_when_its_evidence_does():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": (dose := random.uniform(0, 10, N))})
    network = gpubn.fit([("dose", "y")], rows.assign(y=2 * dose + 5 + random.normal(size=N)))
    answer = network.query("y", {"dose": 30})
    assert answer["2.5%"] < 65 < answer["97.5%"] < 70


def test_a_saved_scale_holds_no_rows_own_number(tmp_path):
    numbers = np.random.default_rng(0).lognormal(0, 2, 300)
    marginal(numbers, scale="rank").save(tmp_path / "n.json")
    saved = []
    json.loads((tmp_path / "n.json").read_text(), parse_float=lambda x: saved.append(float(x)))
    assert len(saved) > 20
    assert not np.isin(saved, numbers).any()


@pytest.mark.parametrize("wild", [999.0, -999.0, 1e12])
def test_wild_cells_count_as_missing_unless_a_scale_is_named(wild):
    rows = chain(np.random.default_rng(0))
    spoilt, blanked = rows.copy(), rows.copy()
    spoilt.loc[:4, "b"], blanked.loc[:4, "b"] = wild + np.arange(5) / 7, np.nan
    with pytest.warns(GpubnWarning, match="In 'b', 5 cells lie far beyond"):
        result = gpubn.learn(spoilt)
    assert result.score == gpubn.learn(blanked).score == gpubn.score(result, spoilt)
    kept = gpubn.learn(spoilt, scale={"b": "rank"})
    assert "wild_cells" not in {note.kind for note in kept.notes}
    assert gpubn.score(kept, spoilt) == kept.score


@pytest.mark.parametrize(
    ("n_wild", "spoil"), [(40, lambda x: 10 * x), (20, lambda x: 999.0), (150, lambda x: -99.0)]
)
def test_many_slips_or_codes_in_one_column_are_all_wild(n_wild, spoil):
    rows = 50 + 4 * chain(np.random.default_rng(0))
    rows.loc[: n_wild - 1, "b"] = spoil(rows.b[:n_wild])
    with pytest.warns(GpubnWarning, match=f"In 'b', {n_wild} cells lie"):
        assert gpubn.compare(gpubn.learn(rows), "a -> b -> c -> d").shd == 0


def test_rows_that_are_wild_throughout_tie_no_columns():
    cells = np.random.default_rng(0).normal(size=(N, 20))
    cells[:10] *= 10
    with pytest.warns(GpubnWarning, match="200 cells lie"):
        assert gpubn.learn(pd.DataFrame(cells)).graph.size() <= 1


def test_chance_makes_no_row_of_a_clean_table_wild():
    for seed in range(6):
        rows = np.random.default_rng(seed).normal(size=(60_000, 26))
        assert not load(rows).scaled().has_missing


def test_a_row_that_is_large_in_related_columns_is_not_wild():
    random = np.random.default_rng(0)
    size = np.append(random.normal(size=N - 1), 4.5)[:, None]
    rows = pd.DataFrame(np.exp(size + random.normal(0, 0.5, (N, 20))))
    assert "wild_cells" not in {note.kind for note in gpubn.learn(rows, "tree").notes}


@pytest.mark.parametrize("n_rows", [40, 300, 5000])
def test_a_long_tail_is_seldom_wild(n_rows):
    rows = pd.DataFrame(np.random.default_rng(0).lognormal(0, 1.5, (n_rows, 30)))
    assert "wild_cells" not in {note.kind for note in gpubn.learn(rows, "tree").notes}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_point_mass_beyond_a_stray_number_is_not_wild(sign):
    fees = np.random.default_rng(0).normal(100, 2, 300)
    fees[:90], fees[90] = 0, 20
    drawn = marginal(sign * fees).sample(4000).iloc[:, 0]
    assert (drawn == 0).mean() == pytest.approx(0.3, abs=0.03)


def test_a_rare_group_that_a_column_names_is_not_wild():
    random = np.random.default_rng(0)
    is_icu = np.arange(N) % 70 == 0
    rows = pd.DataFrame({"icu": is_icu, "cost": random.normal(100, 10, N) + 5000 * is_icu})
    network = gpubn.fit(gpubn.learn(rows), rows)
    assert network.query("cost", {"icu": True})["mean"] == pytest.approx(5100, rel=0.02)


def test_a_few_small_whole_numbers_that_all_differ_are_a_measurement():
    assert Table(pd.DataFrame({"height": range(58, 73)})).continuous == ["height"]


def test_columns_that_are_all_mildly_bent_leave_their_own_numbers_together():
    edges, rows = synthetic.linear(30, N, seed=1)
    bent = (rows + 4.5) ** 2
    assert [*Table(bent).scales.values()].count("linear") <= 6
    assert set(Table(rows).scales.values()) == {"linear"}
    assert gpubn.compare(gpubn.learn(bent), edges).shd <= len(edges) / 10


def test_a_skewed_cause_of_two_parabolas_gets_its_logarithm():
    z, *noise = np.random.default_rng(0).normal(size=(3, 2000))
    rows = pd.DataFrame({"dose": np.exp(z), "x": z**2 + noise[0] / 2, "y": z**2 + noise[1] / 2})
    assert Table(rows).scales["dose"] == "log"
    assert gpubn.independence_test(rows, "x", "y", ["dose"]).p_value > 0.01


def test_groups_coded_as_numbers_keep_their_own_spreads():
    spreads = np.repeat([0.1, 1, 10], 200)
    x = np.random.default_rng(0).normal(0, spreads)
    rows = pd.DataFrame({"group": np.repeat([1, 2, 3], 200), "x": x})
    network = gpubn.fit(gpubn.learn(rows), rows)
    found = [network.query("x", {"group": group})["sd"] for group in (1, 2, 3)]
    assert found == pytest.approx([0.1, 1, 10], rel=0.25)


def answers(random):
    return chain(random, n=6).apply(lambda x: 1 + np.searchsorted([-1, -0.3, 0.3, 1], x / x.std()))


def test_answers_are_ordinal_and_codes_in_no_order_are_not():
    rows = answers(np.random.default_rng(0))
    assert Table(rows).ordinal == list(rows)
    codes = rows.apply(lambda x: np.array([0, 2, 5, 1, 4, 3])[x])
    assert Table(codes).ordinal == []
    beside = rows.assign(c=codes.c, x=np.random.default_rng(1).normal(size=N))
    assert Table(beside).ordinal == list("abdef")


def test_a_named_score_counts_the_answers_and_the_fit_keeps_to_that():
    rows = answers(np.random.default_rng(0))
    result = gpubn.learn(rows, score="bic")
    assert result.score == gpubn.learn(rows.astype(str).astype("category"), score="bic").score
    assert gpubn.fit(result, rows).ordinal == []


def test_the_numbers_of_many_subjects_are_left_out_and_named():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"child": np.arange(150).repeat(4), "ill": random.random(600) < 0.3})
    with pytest.warns(GpubnWarning, match="'child' was left out: it only numbers subjects"):
        assert Table(rows).columns == ["ill"]
    assert Table(rows, columns=["child", "ill"]).columns == ["child", "ill"]


def test_a_tail_that_unequal_spreads_explain_needs_no_other_scale():
    random = np.random.default_rng(0)
    spreads = {"steady": 0.2, "erratic": 8.0, "odd": 1.0}
    groups = ["steady", "erratic"] * 90 + ["odd"]
    rows = pd.DataFrame({"g": groups, "x": [random.normal(0, spreads[g]) for g in groups]})
    assert Table(rows).scales == {"x": "linear"}


def test_a_mass_between_other_numbers_gives_way_only_to_a_very_close_line():
    random = np.random.default_rng(0)
    change = np.where(random.random(N) < 0.5, 0, random.lognormal(size=N) - 0.3)
    for noise, scale in [(0.01, "linear"), (5, "rank")]:
        rows = pd.DataFrame({"change": change, "y": change + random.normal(0, noise, N)})
        assert Table(rows).scales["change"] == scale
