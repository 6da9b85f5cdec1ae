"""What `cross_validate` says of a target, held against scikit-learn on the same folds."""

import io
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpubn
from gpubn import GpubnError, GpubnWarning, cross_validate
from gpubn._cli import run


def patients(n=240, bend=0.0):
    """Four features, and then a target of each kind."""
    rng = np.random.default_rng(0)
    age, marker, visits = rng.normal(size=n), rng.normal(size=n), rng.integers(5, size=n)
    ward = rng.integers(3, size=n)
    risk = 0.6 * age + bend * (marker**2 - 1) + 0.3 * (visits - 2) + 0.5 * (ward == 1)
    frame = pd.DataFrame({"age": 60 + 10 * age, "marker": marker, "visits": visits})
    grades = np.digitize(risk + rng.logistic(size=n), [-1, 1])
    return frame.assign(
        ward=np.array(list("abc"))[ward],
        ill=np.where(rng.random(n) < expit(risk), "yes", "no"),
        kind=np.array(list("xyz"))[grades],
        grade=pd.Categorical.from_codes(grades, ["low", "mid", "high"], ordered=True),
        cost=risk + rng.normal(size=n),
    ).set_axis([f"p{x}" for x in range(n)])


def aimed_at(target, frame):
    return frame[["age", "marker", "visits", "ward", target]]


def scored(truth, chances, weights):
    """scikit-learn's figures, from states as codes."""
    given, labels = {"sample_weight": weights}, {"labels": range(chances.shape[1])}
    risks = chances[:, 1] if chances.shape[1] == 2 else chances
    return {
        "accuracy": metrics.accuracy_score(truth, chances.argmax(axis=1), **given),
        "log_loss": metrics.log_loss(truth, chances, **given, **labels),
        "auc": metrics.roc_auc_score(truth, risks, multi_class="ovr", **given),
        "brier": metrics.brier_score_loss(truth, risks, **given, **labels),
    }


@pytest.mark.parametrize("target", ["ill", "kind", "grade"])
@pytest.mark.parametrize("weights", [None, "frequency", "survey"])
def test_the_figures_follow_from_the_predictions(target, weights):
    frame, options = aimed_at(target, patients(90)), {"method": "naive"}
    if weights:
        frame = frame.assign(n=np.arange(90) % 4 + 1)
        options |= {"weights": "n", "weight_kind": weights}
    found = cross_validate(frame, target=target, folds=2, **options)
    rows = found.attrs["predictions"]
    assert rows["observed"].tolist() == frame[target][rows.index].tolist()
    assert rows.index.unique().equals(frame.index)
    if weights:
        totals = rows["weight"].groupby(level=0, sort=False).sum()
        assert (totals / totals.sum()).tolist() == pytest.approx(frame["n"] / frame["n"].sum())
    for fold, own in rows.groupby("fold"):
        for prefix in ("", "baseline_"):
            chances = own.filter(regex=f"^{prefix}P").to_numpy()
            for name, x in scored(own["observed"].cat.codes, chances, own.get("weight")).items():
                assert found.loc[fold, prefix + name] == pytest.approx(x)


@pytest.mark.parametrize("target", ["ill", "kind", "cost"])
@pytest.mark.parametrize("options", [{}, {"method": "hc", "bins": 3}], ids=str)
def test_the_baseline_is_scikit_learns_regression(target, options):
    frame = aimed_at(target, patients(120))
    frame = frame.assign(age=frame["age"].mask(np.arange(120) % 9 == 0))
    rows = cross_validate(frame, target=target, folds=2, **options).attrs["predictions"]
    for fold in (0, 1):
        known = (rows["fold"] != fold).to_numpy()
        scaler = make_pipeline(StandardScaler(), SimpleImputer()).fit(frame.iloc[known, :3])
        columns = np.c_[scaler.transform(frame.iloc[:, :3]), pd.get_dummies(frame["ward"])]
        if target == "cost":
            model = LinearRegression().fit(columns[known], frame[target][known])
            expected = model.predict(columns[~known])[:, None]
        else:
            model = LogisticRegression(tol=1e-8).fit(columns[known], frame[target][known])
            expected = model.predict_proba(columns[~known])
        found = rows[~known].filter(like="baseline_").to_numpy()
        assert found == pytest.approx(expected, abs=5e-3 if target == "kind" else 1e-4)


@pytest.mark.parametrize("target", ["ill", "cost"])
def test_the_default_keeps_up_with_a_line_and_beats_it_on_a_curve(target):
    name, sign, gain = ("auc", 1, 0.05) if target == "ill" else ("rmse", -1, 0.5)
    for bend, least in ((0.0, -0.02), (1.2, gain)):
        found = cross_validate(aimed_at(target, patients(bend=bend)), target=target).mean()
        assert sign * (found[name] - found[f"baseline_{name}"]) > least


def test_a_skewed_number_may_act_as_it_stands(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(3, 60)).T).add_prefix("x")
    frame["y"] = frame["x0"] - frame["x1"] + rng.normal(size=60)
    network = gpubn.learn_predictor(frame, target="y")
    network.save(path := tmp_path / "network.json")
    line = LinearRegression().fit(frame.iloc[:, :3], frame["y"]).predict(frame.iloc[:, :3])
    assert (gpubn.load(path).predict(frame, "y") - line).std() < 0.5


def test_equal_answers_tie_in_the_predictions_too():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(50, 10, 200), "sex": rng.choice(list("fm"), 200)})
    frame["ill"] = rng.random(200) < np.where(frame["sex"] == "f", 0.2, 0.7)
    rules = gpubn.Constraints(required=[("ill", "sex")], forbidden=[("age", "ill"), ("ill", "age")])
    found = cross_validate(frame, target="ill", folds=2, constraints=rules)
    assert found.attrs["predictions"].groupby("fold")["P(ill=True)"].nunique().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({}, "every value differs"), ({"cluster": "y"}, "as asked")],
)
def test_a_target_that_is_no_variable_gets_its_reason(options, reason):
    frame = patients(40).assign(y=lambda x: x.index)
    with pytest.raises(GpubnError, match=f"target 'y' is no variable.*{reason}"):
        gpubn.learn_predictor(frame, target="y", **options)


@pytest.mark.parametrize("target", ["ill", "cost"])
def test_the_judged_network_is_the_predictor_and_it_describes_the_rows(target):
    frame = aimed_at(target, patients(160, 1.0))
    frame = frame.assign(twin=frame["age"] + np.random.default_rng(1).normal(size=160))
    found = cross_validate(frame, target=target, folds=2)
    is_held = found.attrs["predictions"]["fold"] == 0
    network = gpubn.learn_predictor(frame[~is_held][::-1], target=target)
    expected = network.predict(frame[is_held], target).tolist()
    assert found.attrs["predictions"]["predicted"][is_held].tolist() == pytest.approx(expected)
    assert found["log_likelihood"][0] == pytest.approx(
        network.log_probability(frame[is_held]).mean()
    )
    searched = cross_validate(frame, target=target, folds=2, method="anneal")
    assert found["log_likelihood"].mean() > searched["log_likelihood"].mean() - 0.1
    assert not searched.iloc[:, 1].equals(found.iloc[:, 1])
    assert searched.filter(like="baseline").equals(found.filter(like="baseline"))


def test_a_number_that_piles_up_at_zero_is_never_predicted_below_it():
    frame = aimed_at("cost", patients())
    found = cross_validate(frame.assign(cost=frame["cost"].clip(0)), target="cost", folds=2)
    assert found.attrs["predictions"]["predicted"].min() >= 0
    assert found["rmse"].mean() < 1.02 * found["baseline_rmse"].mean()


def test_a_sampled_row_counts_once():
    frame = aimed_at("ill", patients(80, 1.0))
    frame.iloc[:30, :2] = np.nan
    assert 0 < cross_validate(frame, target="ill", folds=2).attrs["sampled_rows"] <= 30


def test_a_class_that_some_folds_lack():
    frame = aimed_at("ill", patients(60))
    rare = frame.assign(ill=["yes"] * 2 + ["no"] * 58)
    with pytest.warns(GpubnWarning, match="In 1 of 3 folds: All held-out rows are of one class"):
        found = cross_validate(rare, target="ill", folds=3)
    assert found.isna().sum()[lambda x: x > 0].to_dict() == {"auc": 1, "baseline_auc": 1}
    third = frame.assign(ill=["dead", *frame["ill"][1:]])
    assert np.isfinite(cross_validate(third, target="ill", folds=3).to_numpy()).all()


@pytest.fixture(scope="module")
def validation():
    return cross_validate(aimed_at("ill", patients()), target="ill", folds=3)


def test_pandas_treats_the_result_as_any_other_frame(validation):
    pytest.importorskip("pyarrow")
    other = pickle.loads(pickle.dumps(validation))
    assert other.attrs["predictions"].equals(validation.attrs["predictions"])
    with warnings.catch_warnings(action="error"):
        assert len(pd.concat([validation, other, validation.copy()])) == 9
        assert pd.concat([validation.mean(), other.mean()], axis=1).shape == (9, 2)
        assert len(validation.merge(other, on="fold")) == len(validation - other) == 3
        for frame in (validation, validation.round(2)):
            assert pd.read_parquet(io.BytesIO(frame.to_parquet())).equals(frame)


def visits(labels):
    """Nothing predicts a new subject, but each can be recognised by a few measurements."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(60, 3)).round(2)).add_prefix("x")
    people = people.assign(who=labels, ill=rng.permutation(60) < 20)
    rows = people.loc[people.index.repeat(rng.integers(3, 8, 60))].sample(frac=1, random_state=0)
    return rows.assign(pulse=rng.normal(size=len(rows))).reset_index(drop=True)


@pytest.mark.parametrize(
    "labels", [np.arange(60) * 17 + 1000, [f"S-{x}" for x in range(60)]], ids=["numbers", "codes"]
)
def test_subjects_are_found_and_kept_whole(labels):
    frame = visits(labels)
    with pytest.warns(GpubnWarning, match="same 'who' look like one subject's"):
        found = cross_validate(frame, target="ill", folds=4)
    folds = found.attrs["predictions"]["fold"]
    assert folds.groupby(frame["who"]).nunique().max() == 1
    assert np.ptp(frame["ill"].groupby(folds).mean()) < 0.08
    assert found[["auc", "baseline_auc"]].mean().max() < 0.7
    # No rival has won by recognising subjects, nor has a curve been fitted to a few of them.
    assert found["log_loss"].mean() < found["baseline_log_loss"].mean()


def test_the_features_are_not_fitted_to_single_subjects():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.integers(2, size=(40, 4))).add_prefix("flag")
    people = people.assign(age=rng.normal(50, 10, 40), height=rng.normal(170, 10, 40))
    frame = people.loc[people.index.repeat(8)].reset_index(names="who")
    frame["cost"] = rng.normal(size=len(frame))
    found = cross_validate(frame, target="cost", cluster="who", folds=2)
    # The true density gives -11.6.
    assert found["log_likelihood"].min() > -14


def test_single_rows_are_dealt_on_request_and_where_nothing_repeats():
    frame = visits(np.arange(60)).drop(columns="who")
    assert cross_validate(frame, target="ill", cluster=False)["auc"].mean() > 0.75
    frame = aimed_at("ill", patients()).round()
    with warnings.catch_warnings(action="error"):
        cross_validate(frame.assign(decade=frame["age"] // 10), target="ill", folds=2)


def test_categories_that_nest_are_no_subjects():
    codes = np.arange(240) % 20
    frame = aimed_at("cost", patients()).assign(dx=[f"D{x}" for x in codes], organ=codes % 4)
    assert "dx" in gpubn.learn_predictor(frame, target="cost").graph.pred["cost"]
    with pytest.warns(GpubnWarning, match="same 'dx' look like one subject's"):
        gpubn.learn_predictor(frame.assign(arm=codes < 10), target="cost")


def test_the_calibration_plot_shows_the_predictions(validation):
    (axes,) = gpubn.plot(validation).axes
    rows, text = validation.attrs["predictions"], axes.texts[-1].get_text()
    tenths = rows.groupby(pd.qcut(rows["P(ill=yes)"], 9), observed=True)
    x, y = axes.containers[0].lines[0].get_data()
    assert x == pytest.approx(tenths["P(ill=yes)"].mean().to_numpy(), abs=0.01)
    assert y == pytest.approx(tenths["observed"].agg(lambda x: (x == "yes").mean()), abs=0.05)
    odds = np.log(rows[["P(ill=yes)"]].to_numpy() / rows[["P(ill=no)"]].to_numpy())
    slope = LogisticRegression(C=1e9).fit(odds, rows["observed"]).coef_.item()
    assert f"Calibration slope {slope:.2f}" in text
    assert f"AUC {validation['auc'].mean():.3f}" in text
    with pytest.raises(GpubnError, match="the very DataFrame"):
        gpubn.plot(validation.round(2))


@pytest.mark.parametrize("target", ["kind", "cost"])
def test_the_commands_write_the_picture_the_predictions_and_the_network(target, tmp_path, capsys):
    frame = aimed_at(target, patients(60))
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    picture, answers, network = (tmp_path / x for x in ("plot.svg", "answers.csv", "network.json"))
    for words in (
        f"learn-predictor {path} --target {target} -o {network}",
        f"cross-validate {path} --target {target} --json -o {picture} --predictions {answers}",
    ):
        with pytest.raises(SystemExit) as ended:
            run(words.split())
        assert ended.value.code == 0
    expected = cross_validate(path, target=target)
    assert json.loads(capsys.readouterr().out)["mean"] == expected.mean().to_dict()
    assert f"of {target}" in picture.read_text() or f"Observed {target}" in picture.read_text()
    written = pd.read_csv(answers, index_col="row")
    assert written.iloc[:, -1].tolist() == pytest.approx(expected.attrs["predictions"].iloc[:, -1])
    assert len(gpubn.load(network).graph.pred[target]) == 4
