import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpubn
from gpubn import NetworkClassifier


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
    model = pickle.loads(pickle.dumps(NetworkClassifier().fit(features, asia["lung"])))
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
