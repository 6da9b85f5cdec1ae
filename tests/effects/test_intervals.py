"""Intervals, ratios and sensitivity figures, against textbook formulas and by their coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from scipy.stats import ttest_ind
from statsmodels.stats.contingency_tables import Table2x2
from statsmodels.stats.proportion import confint_proportions_2indep

import gpubn
from tests.effects.studies import confounded, coverage, drawn, effect_in, frame_of, holds


def two_by_two(treated_events, n_treated, reference_events, n_reference):
    counts = [treated_events, n_treated - treated_events]
    counts += [reference_events, n_reference - reference_events]
    return pd.DataFrame(
        {"t": np.repeat([1, 1, 0, 0], counts), "y": np.repeat([1, 0, 1, 0], counts)}
    )


def test_two_groups_get_welchs_interval():
    rng, t = np.random.default_rng(0), np.arange(300) < 60
    y = t + rng.normal(size=300) * (1 + 2 * t)
    expected = ttest_ind(y[t], y[~t], equal_var=False).confidence_interval()
    found = effect_in(pd.DataFrame({"t": t, "y": y}))
    assert found.estimate == pytest.approx(y[t].mean() - y[~t].mean())
    assert found.interval == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("counts", [(0, 30, 6, 170), (56, 70, 48, 80), (0, 100, 0, 200)])
def test_two_risks_get_newcombes_interval(counts):
    expected = confint_proportions_2indep(*counts, method="newcomb")
    found = effect_in(two_by_two(*counts))
    assert found.estimate == pytest.approx(counts[0] / counts[1] - counts[2] / counts[3], abs=1e-6)
    assert found.interval == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("size", [100, 7.5])
def test_a_group_without_any_cost_is_not_certain_to_have_none(size):
    frame = two_by_two(0, 30, 6, 170)
    assert holds(effect_in(frame.assign(y=frame["y"] * size)), 0)


def test_a_steep_risk_in_one_group_leaves_the_other_its_precision():
    rng = np.random.default_rng(2)
    z = rng.normal(size=(1000, 2))
    t = drawn(rng, z[:, 0])
    found = effect_in(frame_of(z, t=t, y=t * (z[:, 1] > 1.5)))
    assert found.interval[0] < found.estimate < found.interval[1]
    assert np.ptp(found.interval) < 0.06


def test_ratios_are_those_of_the_two_by_two_table():
    frame, table = two_by_two(150, 500, 120, 800), Table2x2([[150, 350], [120, 680]])
    for contrast, name in (("ratio", "riskratio"), ("odds_ratio", "oddsratio")):
        found = effect_in(frame, contrast=contrast)
        assert found.estimate == pytest.approx(getattr(table, name), rel=1e-5)
        assert found.interval == pytest.approx(getattr(table, f"{name}_confint")(), rel=0.005)
        assert found.standard_error == pytest.approx(getattr(table, f"log_{name}_se"), rel=0.01)


def test_a_ratio_with_no_events_has_one_limit():
    none_treated = effect_in(two_by_two(0, 30, 6, 170), contrast="ratio")
    assert none_treated.estimate == none_treated.interval[0] == 0
    assert 2 < none_treated.interval[1] < 6
    none_other = effect_in(two_by_two(6, 170, 0, 30), contrast="ratio")
    assert none_other.interval == pytest.approx((1 / none_treated.interval[1], np.inf))
    assert "to infinity" in " ".join(str(none_other).split())


def test_the_e_value_of_vanderweele_and_ding():
    """Their example: a risk ratio of 3.9 has the E-value 7.26, and so has its inverse."""
    for counts in ((390, 1000, 100, 1000), (100, 1000, 390, 1000)):
        found = effect_in(two_by_two(*counts))
        assert found.e_value == pytest.approx(7.26, abs=0.005)
    limit = Table2x2([[390, 610], [100, 900]]).riskratio_confint()[0]
    assert found.e_value_of_limit == pytest.approx(limit + np.sqrt(limit * (limit - 1)), rel=0.005)
    assert effect_in(two_by_two(11, 100, 10, 100)).e_value_of_limit == 1


def test_the_robustness_value_is_that_of_the_regression():
    rng = np.random.default_rng(0)
    z = rng.normal(size=5000)
    frame = confounded(rng, z, z / 3, z)
    fitted = smf.ols("y ~ t + z0", frame).fit()
    f = fitted.tvalues["t"] / np.sqrt(fitted.df_resid)
    expected = (np.sqrt(f**4 + 4 * f**2) - f**2) / 2
    assert effect_in(frame).robustness_value == pytest.approx(expected, rel=0.02)


def visits(rng, n_patients=30):
    patient = np.arange(n_patients).repeat(20)
    y = rng.normal(size=n_patients)[patient] + rng.normal(0, 0.3, len(patient))
    return pd.DataFrame({"patient": patient + 100, "t": patient % 2, "y": y})


def test_repeated_visits_count_as_their_patients():
    frame = visits(np.random.default_rng(0))
    found, means = effect_in(frame, cluster="patient"), frame.groupby("patient").mean()
    assert found.interval == pytest.approx(effect_in(means).interval, abs=0.01)
    assert found.notes == []
    assert [(x.kind, x.columns) for x in effect_in(frame).notes] == [("clusters", ("patient",))]


def test_rows_without_a_cluster_are_left_out():
    frame = visits(np.random.default_rng(0))
    found = effect_in(
        frame.assign(patient=frame["patient"].mask(frame.index < 7)), cluster="patient"
    )
    assert found.interval == pytest.approx(effect_in(frame[7:], cluster="patient").interval)


@pytest.mark.parametrize(("n_sites", "copy"), [(48, "z0"), (48, "same"), (400, "z0")])
def test_clusters_that_confound_get_the_estimate_of_fixed_effects(n_sites, copy):
    rng, site = np.random.default_rng(0), np.arange(n_sites).repeat(7)
    level, other = rng.normal(size=n_sites)[site], rng.normal(size=len(site))
    t = level + other / 2 + rng.normal(0, 0.5, len(site))
    y = t + 3 * level + other + rng.normal(size=len(site))
    frame = frame_of(pd.Categorical(site), z1=other + level, t=t, y=y, same=site)
    fitted = smf.ols("y ~ t + z1 + z0", frame).fit()
    assert effect_in(frame, cluster=copy).estimate == pytest.approx(
        fitted.params["t"], abs=fitted.bse["t"]
    )


def test_survey_weights_get_the_sandwich():
    rng, t = np.random.default_rng(0), np.arange(2000) % 2
    weight = rng.lognormal(0, 0.7, 2000)
    frame = pd.DataFrame({"t": t, "w": weight, "y": t * np.log(weight) + rng.normal(size=2000)})
    fitted = smf.wls("y ~ t", frame, weights=weight).fit(cov_type="HC3")
    found = effect_in(frame, weights="w")
    assert found.estimate == pytest.approx(fitted.params["t"], abs=0.003)
    assert found.standard_error == pytest.approx(fitted.bse["t"], rel=0.01)


def few_events(rng):
    z = rng.normal(size=300)
    t = drawn(rng, z - 1)
    risks = [expit(z / 2 - 3.3 + 0.5 * x).mean() for x in (0, 1)]
    found = effect_in(frame_of(z, t=t, y=drawn(rng, z / 2 - 3.3 + 0.5 * t)), contrast="ratio")
    return found, risks[1] / risks[0]


def a_small_group(rng):
    z = rng.normal(size=200)
    t = np.argsort(np.argsort(z / 2 + rng.gumbel(size=200))) >= 192
    return effect_in(frame_of(z, t=t, y=t + z + rng.normal(size=200) * (1 + t))), 1


def twelve_clusters(rng):
    return effect_in(visits(rng, 12), cluster="patient"), 0


def sites_that_confound(rng):
    site = rng.integers(15, size=500)
    level, response = rng.normal(size=(2, 15))[:, site]
    frame = confounded(rng, site, level / 2, level, 0.5 + response / 2)
    return effect_in(frame, cluster="z0"), 0.5


def a_front_door(rng):
    hidden = rng.normal(size=400)
    t = drawn(rng, hidden)
    m = t + rng.normal(size=400)
    frame = pd.DataFrame({"t": t, "m": m, "y": m * (1 + hidden) + hidden + rng.normal(size=400)})
    return gpubn.effect("t <-> y; t -> m -> y", frame, "t", "y"), 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [few_events, a_small_group, twelve_clusters, sites_that_confound, a_front_door]
)
def test_intervals_hold_the_truth_as_often_as_they_say(design):
    assert 0.9 <= coverage(design, 150) <= 0.99


@pytest.mark.slow
def test_equal_subgroups_are_seldom_said_to_differ():
    chances = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=400)
        frame = confounded(rng, z, z / 2, z).assign(site=rng.choice(list("abc"), 400))
        chances.append(effect_in(frame, by="site").interaction)
    assert 0.01 <= np.mean(np.array(chances) < 0.05) <= 0.09
    assert np.median(chances) == pytest.approx(0.5, abs=0.12)


def test_imputed_values_widen_the_interval():
    rng = np.random.default_rng(0)
    z = rng.normal(size=800)
    frame = confounded(rng, z, z, 2 * z)
    found = effect_in(frame.assign(z0=frame["z0"].mask(rng.random(800) < 0.5)))
    assert holds(found, 0.5)
    assert found.standard_error > 1.1 * effect_in(frame).standard_error
