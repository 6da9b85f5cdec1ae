import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpubn
from gpubn import NetworkClassifier


@pytest.mark.slow
def test_it_keeps_every_convention_of_scikit_learn():
    checks = check_estimator(NetworkClassifier(), on_skip=None, on_fail=None)
    assert len(checks) > 50
    assert {x["check_name"]: x["exception"] for x in checks if x["status"] == "failed"} == {}


def test_numbers_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), NetworkClassifier())
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=3).mean() > 0.8


def test_sparse_features_and_a_grid_search(asia):
    pipeline = make_pipeline(OneHotEncoder(drop="first"), NetworkClassifier("hc"))
    search = GridSearchCV(pipeline, {"networkclassifier__max_parents": [0, 2]}, cv=2)
    search.fit(asia.drop(columns="dysp"), asia["dysp"])
    assert search.best_params_ == {"networkclassifier__max_parents": 2}


def test_it_answers_as_the_network_does(asia):
    features = asia.drop(columns="lung")
    model = pickle.loads(pickle.dumps(NetworkClassifier("hc").fit(features, asia["lung"])))
    network = gpubn.fit(model.result_.graph, asia)
    new = features[:50].astype(object)
    new.iloc[0, 2], new.iloc[1, 5] = "never seen", None
    expected = network.predict_proba(new, "lung", unknown="missing")[model.classes_]
    assert model.predict_proba(new) == pytest.approx(expected.to_numpy())
    assert model.predict(new).tolist() == expected.idxmax(axis=1).tolist()
    assert model.score_samples(new) == pytest.approx(
        network.log_probability(new, unknown="missing")
    )


def test_weights_a_class_with_an_awkward_label_and_wrong_columns():
    features = pd.DataFrame({"target": [0, 0]})
    model = NetworkClassifier(prior=None).fit(features, ["NA", "?"], sample_weight=[3, 1])
    assert model.predict_proba(features)[0].tolist() == [0.25, 0.75]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame({"other": np.zeros(2)}))


def test_a_polars_frame_keeps_the_type_of_each_column():
    polars = pytest.importorskip("polars")
    columns = {"flag": [True, False] * 20, "level": [0.5] * 40}
    model = gpubn.NetworkClassifier("naive").fit(polars.DataFrame(columns), columns["flag"])
    assert model.network_.states["flag"][1] is True
    assert model.score(pd.DataFrame(columns), columns["flag"]) == 1


def drawn(log_odds, n_rows, n_columns=8, shared=0.0):
    """Training rows and their classes; then 2,000 other rows, their classes and true chances."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows + 2000, n_columns))
    numbers += shared * rng.normal(size=(len(numbers), 1))
    chances = expit(log_odds(numbers.T))
    frame, classes = pd.DataFrame(numbers).add_prefix("x"), rng.random(len(numbers)) < chances
    return frame[:n_rows], classes[:n_rows], frame[n_rows:], classes[n_rows:], chances[n_rows:]


@pytest.mark.parametrize(("n_rows", "n_columns"), [(200, 8), (60, 150)])
def test_many_weak_features_do_as_well_as_in_logistic_regression(n_rows, n_columns):
    features, classes, new, truth, _ = drawn(lambda x: x[:40].mean(axis=0), n_rows, n_columns, 1.0)
    ours, theirs = (
        roc_auc_score(truth, model.fit(features, classes).predict_proba(new)[:, 1])
        for model in (NetworkClassifier(), make_pipeline(StandardScaler(), LogisticRegression()))
    )
    assert ours > theirs - 0.005 > 0.6


@pytest.mark.parametrize(
    "log_odds",
    [lambda x: 1.5 * x[0] ** 2 - 1.5 + x[1], lambda x: 2 * x[0] * x[1] + x[2]],
    ids=["curve", "interaction"],
)
def test_it_comes_near_a_truth_that_is_no_line(log_odds, tmp_path):
    features, classes, new, truth, chances = drawn(log_odds, 500, 12)
    model = NetworkClassifier().fit(features, classes)
    found = model.predict_proba(new)
    assert roc_auc_score(truth, found[:, 1]) > roc_auc_score(truth, chances) - 0.03
    model.network_.save(tmp_path / "model.json")
    saved = gpubn.load(tmp_path / "model.json").predict_proba(new, "target")
    assert saved.to_numpy() == pytest.approx(found)


def test_a_missing_feature_is_inferred_from_its_twin():
    features, classes, new, truth, chances = drawn(lambda x: x[0] / 2, 400, 2, 5.0)
    holed = features.assign(x0=features["x0"].mask(np.arange(400) % 2 == 0))
    found = NetworkClassifier().fit(holed, classes).predict_proba(new.assign(x0=np.nan))
    assert log_loss(truth, found) < log_loss(truth, chances) + 0.06


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [3, 7], [1.0, 2.0], ["?", "NA"], ["01", "1"]], ids=str
)
@pytest.mark.parametrize("method", ["auto", "naive"])
def test_the_network_has_the_labels(labels, method, tmp_path):
    features = pd.DataFrame({"x": np.linspace(-1, 1, 30)})
    classes = pd.Series(labels, name="y")[(features["x"] > 0).astype(int)]
    model = NetworkClassifier(method).fit(features, classes)
    model.network_.save(tmp_path / "model.json")
    network = gpubn.load(tmp_path / "model.json")
    assert repr(network.states["y"]) == repr(labels)
    assert network.predict(features, "y").tolist() == classes.tolist()
    assert network.query("x", {"y": labels[1]})["mean"] > 0.3
    assert network.log_probability(features.assign(y=classes.to_numpy())).attrs["exact"]


def test_a_dose_that_fitting_never_saw_is_an_ordinary_number():
    dose = np.arange(400) % 8 * 10 + 10
    model = NetworkClassifier().fit(pd.DataFrame({"dose": dose}), dose > 45)
    assert model.predict(pd.DataFrame({"dose": [0, 11, 41, 49, 500]})).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("far", [0, 1000])
def test_a_rare_class_is_found_even_if_its_numbers_look_wild(far):
    x = np.random.default_rng(0).normal(size=1000)
    x += far * (is_rare := x > 2.2)
    model = NetworkClassifier().fit(pd.DataFrame({"x": x}), is_rare)
    assert model.predict(pd.DataFrame({"x": [0, 1.5, 3 + far]})).tolist() == [False, False, True]


def test_a_table_without_a_usable_feature_is_refused():
    names = pd.DataFrame({"name": [f"p{x}" for x in range(60)]})
    with pytest.warns(gpubn.GpubnWarning), pytest.raises(gpubn.GpubnError, match="No column"):
        NetworkClassifier().fit(names, np.arange(60) % 2)


def test_a_named_score_searches_as_learn_does():
    features, classes = load_iris(return_X_y=True, as_frame=True)
    model = NetworkClassifier(structure_score="bic", bins=4, missing="state").fit(features, classes)
    rows = features.assign(target=classes)
    network = gpubn.fit(gpubn.learn(rows, score="bic", bins=4), rows)
    assert model.predict_proba(features) == pytest.approx(network.predict_proba(rows, "target"))
