"""With a subject for each fold, the folds are known, and a plain loop gives the same figures."""

import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import gpubn
from gpubn import GpubnError, GpubnWarning, cross_validate
from gpubn._cli import run
from gpubn._prediction.folds import random_folds
from gpubn._prediction.measures import log_densities


def mixed(n=300, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n)
    x = rng.normal(1.5 * kind)
    frame = pd.DataFrame({"kind": np.array(list("abc"))[kind], "x": x, "y": rng.normal(2 * x)})
    return frame.assign(flag=np.where(rng.normal(x) > 1, "on", "off"), site=np.arange(n) % 3)


def with_missing(frame, columns):
    is_missing = np.random.default_rng(1).random((len(frame), len(columns))) < 0.1
    return frame.assign(**frame[columns].mask(is_missing))


def plain_loop(frame, method="hc", **preparation):
    """For each site: its rows, and the network of the other sites."""
    for site in sorted(set(frame["site"])):
        rows = frame.drop(columns="site")
        table = gpubn.Table(rows[frame["site"] != site], **preparation)
        yield rows[frame["site"] == site], gpubn.fit(gpubn.learn(table, method), table)


def by_site(frame, method="hc", **options):
    return cross_validate(frame, folds=3, cluster="site", method=method, **options)


def agree(found, expected):
    return sorted(found) == pytest.approx(sorted(expected))


@pytest.fixture
def sites(asia):
    return asia[:900].assign(site=np.arange(900) % 3)


@pytest.mark.parametrize("missing", [None, "state", "em", "marginal", "nearest"])
def test_discrete_folds_are_a_plain_loop(sites, missing):
    frame = with_missing(sites, ["smoke", "dysp"]) if missing else sites
    options = {"missing": missing} if missing else {}
    expected = {"log_likelihood": [], "accuracy": [], "log_loss": [], "auc": [], "brier": []}
    for rows, network in plain_loop(frame, **options):
        expected["log_likelihood"].append(network.log_probability(rows).mean())
        rows = rows.dropna(subset="dysp")
        chances = network.predict_proba(rows, "dysp")[["no", "yes"]]
        chances = chances.div(chances.sum(axis=1), axis=0)
        expected["accuracy"].append(metrics.accuracy_score(rows["dysp"], chances.idxmax(axis=1)))
        expected["log_loss"].append(metrics.log_loss(rows["dysp"].astype(str), chances))
        is_case, risks = rows["dysp"] == "yes", chances["yes"].round(12)
        expected["auc"].append(metrics.roc_auc_score(is_case, risks))
        expected["brier"].append(metrics.brier_score_loss(is_case, risks))
    found = by_site(frame, target="dysp", **options)
    assert list(found) == [*expected, *(f"baseline_{name}" for name in list(expected)[1:])]
    assert all(agree(found[name], expected[name]) for name in expected)


@pytest.mark.parametrize("incomplete", [[], ["x", "y"]])
def test_continuous_folds_are_a_plain_loop(incomplete):
    frame, likelihoods, errors = with_missing(mixed()[["x", "y", "site"]], incomplete), [], []
    for rows, network in plain_loop(frame, continuous="auto"):
        likelihoods.append(network.log_probability(rows).mean())
        rows = rows.dropna(subset="y")
        errors.append(metrics.root_mean_squared_error(rows["y"], network.predict(rows, "y")))
    found = by_site(frame, target="y", continuous="auto")
    assert list(found) == ["log_likelihood", "rmse", "baseline_rmse"]
    assert agree(found["log_likelihood"], likelihoods)
    assert agree(found["rmse"], errors)


@pytest.mark.parametrize("bin_method", ["quantile", "width", "mdl", "hartemink"])
def test_cut_points_come_from_the_training_rows(bin_method):
    frame, losses = with_missing(mixed(), ["x"]), []
    options = {"bin_method": bin_method} | ({"bin_target": "kind"} if bin_method == "mdl" else {})
    for rows, network in plain_loop(frame, method=gpubn.search.TAN("kind"), **options):
        losses.append(metrics.log_loss(rows["kind"], network.predict_proba(rows, "kind")))
    found = by_site(frame, "tan", target="kind", bin_method=bin_method)
    assert agree(found["log_loss"], losses)
    pd.testing.assert_frame_equal(
        by_site(gpubn.Table(frame, **options), "tan", target="kind"), found
    )


def test_a_binned_target_is_predicted_by_the_means_of_its_bins():
    frame, errors = mixed(), []
    for rows, network in plain_loop(frame, bins={"y": [0, 3]}):
        rest = frame["y"].drop(rows.index)
        means = rest.groupby(np.digitize(rest, [0, 3])).mean().to_numpy()
        predicted = network.predict_proba(rows, "y") @ means
        errors.append(metrics.root_mean_squared_error(rows["y"], predicted))
    assert agree(by_site(frame, target="y", bins={"y": [0, 3]})["rmse"], errors)


@pytest.mark.parametrize("continuous", [None, ["y"]])
def test_bins_for_a_numeric_target(continuous):
    found = by_site(mixed(), target="y", bin_method="mdl", continuous=continuous)
    assert 1 < found["rmse"].mean() < mixed()["y"].std() / 1.5


def test_densities_reward_good_bins_and_approach_the_true_one():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=4000)})
    found = {n: cross_validate(frame, bins=n)["log_likelihood"].mean() for n in (2, 4, 30)}
    truth = stats.norm.logpdf(frame["x"]).mean()
    assert found[2] < found[4] < found[30] < truth < found[30] + 0.05
    few = [cross_validate(frame[:200], bins=n)["log_likelihood"].mean() for n in (10, 100)]
    assert few[0] > few[1]
    assert cross_validate(frame, continuous="auto").mean().item() == pytest.approx(truth, abs=0.005)
    scaled = cross_validate(frame * 1000, bins=4)["log_likelihood"].mean()
    assert scaled == pytest.approx(found[4] - math.log(1000), abs=1e-3)


@pytest.mark.parametrize("cuts", [(), (0.0,), (0.0, 2.0, 4.5), (-9.0, 3.0, 20.0)])
def test_each_bins_density_integrates_to_one(cuts):
    seen, counts = np.arange(8.0), np.array([50.0, 1, 2, 3, 4, 3, 2, 1])
    whole = np.arange(-200_000.0, 200_000)
    totals = np.bincount(
        np.searchsorted(cuts, whole), np.exp(log_densities(whole, cuts, seen, counts))
    )
    assert totals == pytest.approx(np.ones(len(cuts) + 1), abs=2e-3)


def test_a_skewed_number_is_judged_in_its_own_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    cost = np.exp(3 + x + rng.normal(0, 0.5, 900))
    frame = pd.DataFrame({"x": x, "cost": cost, "site": np.arange(900) % 3})
    truth = stats.norm.logpdf(x) + stats.lognorm.logpdf(cost, 0.5, scale=np.exp(3 + x))
    found, straight = by_site(frame, target="cost"), by_site(frame, target="cost", local="additive")
    assert found["log_likelihood"].mean() == pytest.approx(truth.mean(), abs=0.02)
    assert straight["log_likelihood"].mean() < truth.mean() - 0.5
    least = metrics.root_mean_squared_error(cost, np.exp(3 + x + 0.125))
    assert (found["rmse"] ** 2).mean() ** 0.5 == pytest.approx(least, rel=0.05)
    expected = [network.log_probability(rows).mean() for rows, network in plain_loop(frame)]
    assert agree(found["log_likelihood"], expected)


def test_a_point_mass_counts_in_the_units_of_the_other_numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"claim": rng.normal(1, 2, 900).clip(0).round(2)})
    euros, cents, binned = (
        cross_validate(rows, folds=3, **options)["log_likelihood"].mean()
        for rows, options in ((frame, {}), (frame * 100, {}), (frame, {"bins": 12}))
    )
    assert cents == pytest.approx(euros - math.log(100), abs=0.01)
    assert binned == pytest.approx(euros, abs=0.08)


def test_a_wild_cell_does_not_outweigh_the_other_rows():
    frame = mixed()[["x", "y", "site"]]
    with pytest.warns(GpubnWarning, match="1 cell lies far"):
        found = by_site(frame.assign(y=frame["y"].mask(frame.index == 7, 9999)), target="y")
    assert found.mean().tolist() == pytest.approx(by_site(frame, target="y").mean().tolist(), 0.02)


def test_outliers_words_dates_and_ties_have_finite_likelihoods():
    frame = mixed().assign(
        day=pd.date_range("2024-01-01", periods=300)[::-1].to_numpy()[np.arange(300) * 7 % 150]
    )
    frame["y"] = frame["y"].clip(lower=2).astype(object).mask(frame.index < 3, "low")
    frame.loc[[5, 6], "x"] = 1e12, np.inf
    found = by_site(frame, target="y")
    assert np.isfinite(found.to_numpy()).all()


def test_a_label_that_one_fold_alone_has(sites):
    frame = sites.astype(object)
    frame.loc[0, ["smoke", "dysp"]] = "pipe", "unsure"
    states = {name: sorted(set(frame[name])) for name in ("smoke", "dysp")}
    expected = [net.log_probability(rows).mean() for rows, net in plain_loop(frame, states=states)]
    found = by_site(frame, target="dysp")
    assert agree(found["log_likelihood"], expected)
    assert np.isfinite(found.to_numpy()).all()
    with pytest.warns(GpubnWarning, match="of 3 folds: Some held-out rows have probability zero"):
        assert by_site(frame, target="dysp", prior=None)["log_loss"].max() == np.inf


def test_frequencies_are_repeated_rows_and_survey_weights_have_no_scale():
    frame = mixed().assign(n=np.random.default_rng(0).integers(4, size=300))
    repeated = frame.loc[frame.index.repeat(frame["n"])].drop(columns="n")
    found = by_site(frame, target="kind", weights="n")
    pd.testing.assert_frame_equal(found, by_site(repeated, target="kind"))
    options = {"target": "kind", "weights": "n", "method": "hc"}
    pd.testing.assert_frame_equal(
        cross_validate(frame.assign(n=frame["n"] * 0.3), **options),
        cross_validate(frame.assign(n=frame["n"] * 700), weight_kind="survey", **options),
    )


def test_folds_share_out_each_stratum_and_each_frequency():
    counts = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 1], "n": [50, 1, 9]})
    dataset = gpubn.Table(counts, weights="n")._dataset
    rng, strata = np.random.default_rng(0), counts["a"].to_numpy()
    held = np.array(list(random_folds(dataset, 3, np.arange(3), strata, rng)))
    assert held.sum(axis=0).tolist() == [50, 1, 9]
    assert (held[:, :2].sum(axis=1).tolist(), held[:, 2].tolist()) == ([17] * 3, [3] * 3)


def test_leaving_one_out_by_hand():
    found = cross_validate(pd.DataFrame({"a": list("xxxy")}), folds=4, prior="k2")
    assert agree(found["log_likelihood"], np.log([3 / 5] * 3 + [1 / 5]))


def test_folds_ignore_the_order_of_rows_and_the_bins():
    frame, options = mixed(), {"target": "flag", "max_parents": 0}
    found = cross_validate(frame, **options)
    pd.testing.assert_frame_equal(cross_validate(frame.iloc[::-1, ::-1], **options), found)
    # With no edges, the loss of a stratified target would not show the folds.
    errors = [
        cross_validate(frame, target="y", max_parents=0, **other)["rmse"].tolist()
        for other in ({"bins": 2}, {"continuous": "auto"}, {"continuous": "auto", "seed": 1})
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)
    assert errors[1] != pytest.approx(errors[2], rel=1e-2)


def test_subjects_stay_whole():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"town": np.arange(30), "ill": rng.integers(2, size=30)})
    visits = people.loc[people.index.repeat(20)].reset_index()
    options = {"target": "ill", "method": "naive"}
    assert cross_validate(visits, drop="index", cluster=False, **options)["accuracy"].mean() == 1
    assert cross_validate(visits, cluster="index", **options)["accuracy"].mean() < 0.7


@pytest.mark.parametrize("continuous", [None, ["y"]])
def test_what_was_set_is_not_judged_and_says_nothing_of_its_parents(continuous):
    frame = mixed()[["kind", "y", "site"]].assign(set=[None, "y"] * 150)
    options = {"bins": {} if continuous else {"y": [0, 3]}, "continuous": continuous}
    options["local"] = "conditional"
    moved = frame.assign(y=frame["y"].where(frame["set"].isna(), frame["y"].median()))
    found = [
        by_site(x, "naive", target="kind", intervention="set", **options) for x in (frame, moved)
    ]
    assert agree(found[0]["log_loss"], found[1]["log_loss"])
    assert found[0].mean()[:5].tolist() == pytest.approx(found[1].mean()[:5].tolist(), abs=0.03)


def test_a_table_is_packed_once_where_folds_are_only_weights(sites, monkeypatch):
    from gpubn._scoring import packed

    built, build = [], packed.build_backend
    monkeypatch.setattr(packed, "build_backend", lambda *given: built.append(1) or build(*given))
    by_site(sites)
    assert len(built) == 1
    by_site(mixed())
    assert len(built) == 1 + 3


def test_the_folds_raise_one_warning_between_them():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cross_validate(mixed(), bins=3, time_limit=0)
    assert [str(x.message) for x in caught] == ["In 5 of 5 folds: The time limit ended the search."]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (mixed(), {"folds": 1}, "folds must be a whole number, 2 or more"),
        (mixed(4), {}, "5 folds need as many rows, not 4"),
        (mixed(), {"cluster": "site"}, "as many subjects, not 3"),
        (mixed(), {"target": "knid"}, "knid"),
        (mixed().assign(z=None), {"target": "z", "states": {"z": [0, 1]}}, "missing in every row"),
        (mixed(), {"method": "tan"}, "needs the column to predict"),
        (mixed(), {"score": gpubn.scores.Custom(lambda *_: 0)}, "custom score"),
        (mixed(), {"method": "select"}, "needs the column to predict"),
        (mixed().assign(z=[1] + [None] * 299), {"missing": "marginal"}, "one fold's training rows"),
        (gpubn.Table(mixed(), missing="nearest", bins=4), {}, "filled from all of its rows"),
    ],
)
def test_what_cannot_be_done_is_named(data, options, message):
    with pytest.raises(GpubnError, match=message):
        cross_validate(data, **options)


def test_a_target_is_judged_by_the_default_classifier(tmp_path, capsys):
    frame = with_missing(mixed(90), ["x", "kind"]).assign(count=np.arange(90) % 7, site=[0, 1] * 45)
    expected = {"accuracy": [], "log_loss": []}
    for site in (0, 1):
        known, new = (
            rows.drop(columns="site").dropna(subset="kind")
            for rows in (frame[frame["site"] != site], frame[frame["site"] == site])
        )
        model = gpubn.NetworkClassifier().fit(known.drop(columns="kind"), known["kind"])
        features = new.drop(columns="kind")
        expected["accuracy"].append(model.score(features, new["kind"]))
        expected["log_loss"].append(metrics.log_loss(new["kind"], model.predict_proba(features)))
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--folds 2 --cluster site --target kind --json"
    with pytest.raises(SystemExit):
        run(["cross-validate", str(path), *flags.split()])
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["folds"])
    assert all(agree(found[name], own) for name, own in expected.items())
    assert np.isfinite(found["log_likelihood"]).all()


@pytest.mark.parametrize(
    "options",
    [{"bins": 6}, {"continuous": "auto"}, {"missing": "marginal"}, {"method": "select"}],
    ids=str,
)
def test_a_table_takes_the_options_that_its_frame_takes(options):
    frame = with_missing(mixed(60), ["x", "flag"]).assign(site=[0, 1] * 30)
    options = {"folds": 2, "cluster": "site", "target": "kind", "method": "hc"} | options
    options |= {"max_parents": 1} if options["method"] == "select" else {}
    expected = cross_validate(frame, **options)
    pd.testing.assert_frame_equal(cross_validate(gpubn.Table(frame), **options), expected)


def test_the_target_need_not_be_among_the_columns():
    found = by_site(mixed(), target="kind", columns="x")
    assert found.equals(by_site(mixed(), target="kind", columns=["x", "kind"]))


def test_answers_that_were_sampled_say_so(tmp_path, capsys):
    """Only an unobserved number with a logistic child has no formula."""
    frame, edge = mixed(90)[["x", "flag", "site"]], gpubn.Constraints(required=[("x", "flag")])
    assert by_site(frame, target="flag", continuous="auto", constraints=edge).attrs["exact"]
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--cluster site --folds 3 --target x --continuous auto --tier x --tier flag --json"
    with pytest.raises(SystemExit):
        run(["cross-validate", str(path), *flags.split()])
    said = capsys.readouterr()
    assert json.loads(said.out)["exact"] is False
    assert "90 of the rows were sampled" in said.err


def test_the_command(tmp_path, capsys):
    mixed().to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--folds 3 --cluster site --target kind --method tan --bin-method mdl --prior k2 --json"
    with pytest.raises(SystemExit) as ended:
        run(["cross-validate", str(path), *flags.split(), "-o", str(tmp_path / "folds.csv")])
    assert ended.value.code == 0
    shown = json.loads(capsys.readouterr().out)
    expected = by_site(path, "tan", target="kind", bin_method="mdl", prior="k2")
    assert shown.pop("exact") is True
    assert shown == {"folds": expected.to_dict("records"), "mean": expected.mean().to_dict()}
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "folds.csv", index_col="fold"), expected)
