"""The estimator removes confounding of every shape, and answers the question that it names."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import gpubn
from tests.effects.studies import confounded, drawn, effect_in, frame_of, holds

CODES = np.random.default_rng(0).permutation(900)[:60]
# What is recorded of two normal columns, and what acts on the treatment and the outcome.
SHAPES = {
    "skewed": (lambda u: np.exp(10 + 1.5 * u).round(), lambda u: u[:, 0]),
    "skewed, in its own units": (lambda u: np.exp(0.7 * u), lambda u: np.exp(0.7 * u[:, 0]) - 1),
    "U": (lambda u: u, lambda u: u[:, 0] ** 2 / 1.5 - 0.7),
    "threshold": (lambda u: u, lambda u: np.sign(u[:, 0] - 0.5)),
    "product": (lambda u: u, lambda u: u[:, 0] * u[:, 1]),
    "waves": (lambda u: u, lambda u: 1.5 * np.sin(4 * u[:, 0])),
    "zeros": (lambda u: u.clip(0).round(2), lambda u: np.sign(u[:, 0])),
    "few codes": (lambda u: CODES[bins(u, 8)], lambda u: np.sin(7 * bins(u, 8)[:, 0])),
    "many codes": (lambda u: CODES[bins(u, 60)], lambda u: np.sin(7 * bins(u, 60)[:, 0])),
    "a wild cell": (lambda u: np.where(u == u[0], 9999, u), lambda u: u[:, 0]),
}


def bins(u, n_bins):
    return (expit(1.7 * u) * n_bins).astype(int)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_confounder_of_any_shape_is_removed(shape):
    rng, (recorded, acting) = np.random.default_rng(1), SHAPES[shape]
    u = rng.normal(size=(3000, 2))
    frame = confounded(rng, recorded(u), acting(u), 2 * acting(u))
    assert gpubn.effect("t -> y", frame, "t", "y").estimate > 1.2
    found = effect_in(frame)
    assert found.estimate == pytest.approx(0.5, abs=0.12)
    assert found.standard_error < 0.06


@pytest.mark.parametrize("shape", ["skewed", "U", "few codes"])
@pytest.mark.parametrize("cause", ["t", "y"])
def test_a_confounder_that_is_missing_at_random_is_imputed(shape, cause):
    rng, (recorded, acting) = np.random.default_rng(2), SHAPES[shape]
    u = rng.normal(size=(2000, 1))
    frame = confounded(rng, recorded(u), acting(u), 2 * acting(u))
    frame["z0"] = frame["z0"].mask(drawn(rng, frame[cause] / frame[cause].std() / 2 - 1.2) == 1)
    found = effect_in(frame, n_resamples=6)
    assert found.estimate == pytest.approx(0.5, abs=0.15)
    assert found.n_rows == 2000
    assert "imputed 6 times" in found.notes[0]
    shuffled = frame.sample(frac=1, random_state=0)
    assert effect_in(shuffled, n_resamples=6).interval == pytest.approx(found.interval)


@pytest.mark.slow
def test_a_confounder_that_most_rows_lack():
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    frame = confounded(rng, z, z, 2 * z)
    found = effect_in(frame.assign(z0=frame["z0"].mask(rng.random(2000) < 0.9)))
    assert holds(found, 0.5)
    assert found.standard_error < 0.25


def test_a_blank_that_says_something_can_be_a_state():
    rng = np.random.default_rng(0)
    z, is_blank = rng.normal(size=2000), rng.random(2000) < 0.4
    acting = np.where(is_blank, 1, z / 2)
    frame = confounded(rng, np.where(is_blank, np.nan, z), acting, 2 * acting)
    assert holds(effect_in(frame, missing="state"), 0.5)
    labels = pd.cut(frame["z0"], 9, labels=list("abcdefghi"))
    assert holds(effect_in(frame.assign(z0=labels), missing="state"), 0.5)


def test_rows_whose_blank_is_a_state_are_in_no_subgroup():
    rng, t = np.random.default_rng(0), np.arange(3000) % 2
    x = np.where(rng.random(3000) < 0.3, np.nan, rng.normal(size=3000))
    frame = pd.DataFrame({"x": x, "t": t, "y": t * (1 + 9 * np.isnan(x)) + rng.normal(size=3000)})
    found = effect_in(frame, by="x", missing="state")
    np.testing.assert_allclose(found.table["estimate"], 1, atol=0.3)


def test_three_confounders_that_act_only_together():
    rng = np.random.default_rng(0)
    z = rng.random((2000, 3)) < 0.5
    parity = 2 * (z.sum(axis=1) % 2) - 1
    assert holds(effect_in(confounded(rng, z, parity, parity)), 0.5)


def test_the_weights_make_up_for_a_wrong_regression_of_the_outcome(monkeypatch):
    from gpubn._effects import regressions

    def blind(basis, values, target, clusters, also, modifier):
        if 0 in target.inputs:
            return choose(basis, values, target._replace(inputs=[0]), clusters)
        return choose(basis, values, target, clusters)

    choose = regressions.choose
    monkeypatch.setattr(regressions, "choose", blind)
    rng = np.random.default_rng(0)
    z = rng.uniform(-2, 2, 5000)
    frame = confounded(rng, z, z, 2 * z)
    e, t = smf.logit("t ~ z0", frame).fit(disp=False).predict(), frame["t"]
    means = [np.average(frame["y"], weights=x) for x in ((1 - t) / (1 - e), t / e)]
    assert effect_in(frame).estimate == pytest.approx(means[1] - means[0], abs=0.04)


def test_many_small_sites_and_more_columns_than_rows():
    rng = np.random.default_rng(0)
    site = rng.integers(200, size=1600)
    level = rng.normal(size=200)[site]
    frame = confounded(rng, pd.Categorical(site), level, 2 * level)
    assert effect_in(frame).estimate == pytest.approx(0.5, abs=0.13)
    z = rng.normal(size=(250, 300))
    found = effect_in(confounded(rng, z, z[:, 0] + z[:, 1], z[:, 0] + z[:, 1]))
    assert holds(found, 0.5)
    assert found.standard_error < 0.25


def test_a_long_table_is_as_precise_as_all_its_rows_allow():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(120_000, 2))
    frame = confounded(rng, z, z[:, 0] / 3, z[:, 0] ** 2 + z[:, 1])
    fitted = smf.ols("y ~ t + I(z0**2) + z1", frame).fit()
    found = effect_in(frame)
    assert found.standard_error == pytest.approx(fitted.bse["t"], rel=0.05)
    assert found.estimate == pytest.approx(fitted.params["t"], abs=0.005)


@pytest.fixture(scope="module")
def varying():
    """The effect grows with the chance of treatment. Each estimand's truth comes with the rows."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    e, effect = expit(z - 1), 1 + z
    tilts = {"ate": None, "att": e, "atc": 1 - e, "overlap": e * (1 - e)}
    truths = {name: np.average(effect, weights=tilt) for name, tilt in tilts.items()}
    return confounded(rng, z, z - 1, z, effect), truths


@pytest.mark.parametrize("estimand", ["ate", "att", "atc", "overlap"])
def test_each_estimand_has_its_own_truth(varying, estimand):
    frame, truths = varying
    found = effect_in(frame, estimand=estimand)
    assert found.estimand == estimand
    assert found.estimate == pytest.approx(truths[estimand], abs=0.04)


def test_the_balance_before_and_after_weighting(varying):
    frame = varying[0]
    groups = [frame[frame["t"] == t] for t in (0, 1)]
    before = (groups[1]["z0"].mean() - groups[0]["z0"].mean()) / np.sqrt(
        np.mean([group["z0"].var() for group in groups])
    )
    found = effect_in(frame)
    assert found.balance.loc["z0", "before"] == pytest.approx(before, rel=1e-3)
    assert abs(found.balance.loc["z0", "after"]) < 0.01
    # No weights can balance what one group lacks.
    lacking = effect_in(frame[(frame["z0"] > 0.3) | (frame["t"] == 0)], estimand="ate")
    assert lacking.balance.loc["z0", "after"] > 0.3
    assert "That is in z0" in " ".join(str(lacking).split())
    assert found.overlap[["reference", "treated"]].sum().tolist() == [*map(len, groups)]


def test_rows_without_an_outcome_still_count_in_the_average(varying):
    frame, truths = varying
    lost = drawn(np.random.default_rng(1), frame["z0"]) == 1
    assert effect_in(frame[~lost]).estimate < 0.7
    found = effect_in(frame.assign(y=frame["y"].mask(lost)))
    assert found.estimate == pytest.approx(truths["ate"], abs=0.07)
    assert found.n_rows == (~lost).sum()
    # Nothing can stand in for a whole kind of row.
    seen = frame["z0"] < 0
    found = effect_in(frame.assign(y=frame["y"].where(seen)))
    assert found.estimate == pytest.approx(effect_in(frame[seen]).estimate, abs=0.02)
    assert "Left out the rows that lack y" in found.notes[0]


@pytest.mark.parametrize(
    ("never", "always", "estimand"), [(1, 0, "att"), (0, 1, "atc"), (1, 1, "overlap")]
)
def test_poor_overlap_gets_the_question_that_the_rows_support(never, always, estimand):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=3000)
    log_odds = np.array([-30 * never, 0, 30 * always])[kind]
    # Where the groups do not overlap, the effect is another.
    frame = confounded(rng, np.array(list("abc"))[kind], log_odds, kind, np.where(log_odds, 5, 1))
    found = effect_in(frame)
    assert (found.estimand, holds(found, 1)) == (estimand, True)
    assert "hardly overlap" in found.notes[0]
    forced = effect_in(frame, estimand="ate")
    assert "extrapolation" in forced.notes[0]
    assert forced.standard_error > 1.5 * found.standard_error


@pytest.mark.parametrize("n_rows", [100, 5000])
@pytest.mark.parametrize(
    "rule",
    [lambda z: z[:, 0] > 0.3, lambda z: z[:, 0] > z[:, 1], lambda z: 2 * z[:, 0] - z[:, 1]],
    ids=["threshold", "two columns", "dose"],
)
def test_no_overlap_gives_no_number(rule, n_rows):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_rows, 3))
    found = effect_in(frame_of(z, t=rule(z), y=z.sum(axis=1) + rng.normal(size=n_rows)))
    assert (found.estimate, found.interval, found.estimand, found.e_value) == (None,) * 4
    assert found.table["estimate"].isna().all()
    assert "do not overlap" in " ".join(str(found).split())


@pytest.mark.parametrize("rule", [lambda z: np.sin(3 * z[:, 0]), lambda z: z.max(axis=1)])
def test_a_dose_that_follows_a_rule_which_no_regression_fits_gives_no_number(rule):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1000, 2))
    frame = frame_of(z, t=rule(z), y=2 * rule(z) + rng.normal(size=1000))
    assert effect_in(frame).estimate is None
    assert effect_in(frame.assign(t=frame["t"] + rng.normal(0, 0.3, 1000))).estimate is not None


def test_a_dose_gets_its_curve():
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    t = rng.uniform(0, 8, 3000) + z
    frame = frame_of(z, t=t, y=3 * z - (t - 5) ** 2 / 4 + rng.normal(size=3000))
    found = effect_in(frame, values=(1, 5))
    assert found.estimate == pytest.approx(4, abs=0.2)
    truth = 3 * z.mean() - (found.curve["dose"] - 5) ** 2 / 4
    np.testing.assert_allclose(found.curve["mean"], truth, atol=0.25)
    assert truth.between(found.curve["low"], found.curve["high"]).mean() > 0.9
    assert effect_in(frame).estimate == pytest.approx(np.mean(9 - 2 * t) / 4, abs=0.03)


@pytest.mark.parametrize(
    "response",
    [
        lambda t: 4 * np.maximum(t - 6, 0),
        lambda t: 8 * np.exp(-((t - 5) ** 2)),
        lambda t: 5 * (t > 4),
        lambda t: 3 * np.sin(2 * t),
    ],
    ids=["hinge", "bump", "step", "waves"],
)
def test_a_sharp_response_is_followed(response):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, 1500)
    found = effect_in(
        pd.DataFrame({"t": t, "y": response(t) + rng.normal(size=1500)}), values=(2, 5)
    )
    assert found.estimate == pytest.approx(response(5) - response(2), abs=0.45)


@pytest.mark.parametrize("recorded", [lambda u: u > 0, lambda u: u], ids=["groups", "a number"])
def test_a_doses_effect_is_averaged_over_the_rows_and_not_by_its_variance(recorded):
    rng = np.random.default_rng(0)
    u = rng.normal(size=2000)
    t, slopes = rng.normal(0, np.where(u > 0, 3, 0.5)), np.where(u > 0, 2, -1)
    found = effect_in(frame_of(recorded(u), t=t, y=slopes * t + rng.normal(size=2000)))
    assert found.estimate == pytest.approx(slopes.mean(), abs=0.1)


@pytest.mark.parametrize("unit", [3e4, 1e12])
def test_a_step_in_a_dose_of_large_numbers_is_spread_over_its_units(unit):
    rng = np.random.default_rng(0)
    u = rng.normal(size=3000)
    found = effect_in(pd.DataFrame({"t": (5 + u) * unit, "y": 2 * (u > 0) + rng.normal(size=3000)}))
    assert np.multiply(found.interval, unit) == pytest.approx([2 / np.sqrt(2 * np.pi)] * 2, abs=0.3)
    assert 0.01 < found.standard_error * unit < 0.15


def test_doses_that_heap_at_round_numbers_keep_a_smooth_effect():
    rng = np.random.default_rng(0)
    t = np.where(rng.random(2000) < 0.6, rng.choice([10, 20, 40], 2000), rng.integers(1, 60, 2000))
    found = effect_in(pd.DataFrame({"t": t, "y": 0.1 * t + rng.normal(size=2000)}))
    assert found.interval == pytest.approx((0.1, 0.1), abs=0.02)


@pytest.mark.parametrize(
    "spelled",
    [lambda y: np.array(["bus", "car", "foot"])[y], pd.Categorical, lambda y: 10 * y],
    ids=["labels", "categorical", "codes"],
)
def test_unordered_states_get_an_effect_each(spelled):
    rng, t = np.random.default_rng(0), np.arange(2000) % 2
    y = np.where(rng.random(2000) < 0.2 + 0.4 * t, 1, rng.choice([0, 2], 2000))
    found = effect_in(pd.DataFrame({"t": t, "y": spelled(y)}))
    shares = pd.crosstab(t, y, normalize="index")
    np.testing.assert_allclose(found.table["estimate"], shares.loc[1] - shares.loc[0], atol=1e-5)
    assert "each state of y" in str(found)


def test_an_outcome_coded_1_and_2_has_a_risk_ratio():
    frame = pd.DataFrame({"t": np.arange(400) % 2, "y": np.arange(400) % 8 < 3})
    expected = effect_in(frame, contrast="ratio").interval
    assert effect_in(frame.assign(y=frame["y"] + 1), contrast="ratio").interval == pytest.approx(
        expected
    )
    unused = pd.Categorical(np.where(frame["y"], "b", "a"), list("abc"))
    assert effect_in(frame.assign(y=unused), contrast="ratio").interval == pytest.approx(expected)


def test_the_balance_of_codes_is_that_of_each_code():
    rng = np.random.default_rng(0)
    site = rng.integers(1, 4, 3000)
    frame = confounded(rng, site, 2.0 * (site == 2) - 1, site == 2)
    for rows in (frame, frame.assign(z0=frame["z0"].mask(rng.random(3000) < 0.1))):
        before, after = effect_in(rows).balance.loc["z0"]
        assert (before > 0.8, after < 0.05) == (True, True)


def test_a_subgroup_without_overlap_has_no_estimate():
    rng = np.random.default_rng(0)
    z, site = rng.normal(size=4000), rng.choice(list("abc"), 4000, p=[0.48, 0.48, 0.04])
    found = effect_in(
        confounded(rng, z, np.where(site == "c", 1e6, 0.5) * z, z).assign(site=site), by="site"
    )
    assert found.table["estimate"].isna().tolist() == [False, False, True]
    assert "Where site is c, the groups do not overlap." in found.notes


def test_answers_on_a_scale_get_their_mean():
    rng, t = np.random.default_rng(0), np.arange(2000) % 2
    frame = pd.DataFrame({"t": t, "y": np.rint(3 + t + rng.normal(size=2000)).clip(1, 5)})
    assert effect_in(frame).estimate == pytest.approx(frame.groupby("t")["y"].mean().diff()[1])
    assert len(effect_in(frame, ordinal=[]).table) == 5


def test_subgroups_get_their_own_effects():
    rng = np.random.default_rng(0)
    z, site = rng.normal(size=4000), rng.choice(list("abcd"), 4000)
    effects = {"a": 0, "b": 1, "c": 2, "d": 0}
    frame = confounded(rng, z, z - 30 * (site == "d"), z, pd.Series(site).map(effects))
    found = effect_in(frame.assign(site=site), by="site")
    assert found.table["subgroup"].tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(found.table["estimate"], [0, 1, 2], atol=0.2)
    assert found.interaction < 1e-10
    assert "Where site is d, there are no rows with t = 1" in found.notes[0]
    by_quartile = effect_in(confounded(rng, z, z, z, 1.0 * (z > np.median(z))), by="z0")
    np.testing.assert_allclose(by_quartile.table["estimate"], [0, 0, 1, 1], atol=0.25)
    with pytest.raises(gpubn.GpubnError, match="'site' comes after the treatment"):
        gpubn.effect("t -> site -> y", frame.assign(site=site), "t", "y", by="site")
