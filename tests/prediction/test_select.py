import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine, make_moons
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import CategoricalNB

import gpubn
from gpubn import Constraints, GpubnError, NetworkClassifier
from gpubn._prediction import candidates
from gpubn._prediction.race import Candidate, Judge, raced
from gpubn.search._monitor import Monitor

IRIS = load_iris(return_X_y=True, as_frame=True)


def mixed(n=120):
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=n)
    x = rng.normal(classes)
    colour = np.array(list("rgb"))[(classes + (rng.random(n) < 0.3)) % 3]
    frame = pd.DataFrame({"x": x, "z": rng.normal(50 + 10 * x, 5), "colour": colour})
    return frame, pd.Series(classes, name="class")


@pytest.fixture
def fitted(monkeypatch):
    """The network of one candidate, which is the only one to run."""

    def network(features, classes, candidate):
        monkeypatch.setattr(candidates.Fitter, "_candidates", lambda *_: [candidate])
        return gpubn.learn_predictor(features.assign(y=classes), target="y", scale="linear")

    return network


@pytest.mark.parametrize(
    "candidate",
    [
        *(Candidate("logistic", x) for x in ("mdl", "numbers")),
        *(Candidate("mixture", "numbers", 0.03, k) for k in (1, 3)),
        Candidate("interactions", "numbers", 0.0, 3),
    ],
    ids=str,
)
def test_a_candidates_saved_network_predicts_as_it_did_in_the_race(
    candidate, fitted, monkeypatch, tmp_path
):
    features, classes = mixed(240)
    noise = np.random.default_rng(1).normal(size=(3, 240))
    features["skewed"] = np.exp(2 * noise[0] + classes)
    features["curved"] = np.sign(noise[1]) * (noise[2] / 2 + classes % 2 + 0.5)
    features["paired"] = noise[0] * np.where(classes == 2, 1, -1) + noise[2]
    rows, seen = features.assign(y=classes), {}

    def judged_on_its_own_rows(listed, folds, *others):
        with monkeypatch.context() as patch:
            patch.setattr(candidates, "weighed_rows", lambda rows, _: rows)
            judge = next(folds)
            seen["own"] = judge.chances(candidate)[np.arange(240), judge.classes]
        return raced(listed, (), *others)

    monkeypatch.setattr(candidates, "raced", judged_on_its_own_rows)
    fitted(features, classes, candidate).save(tmp_path / "network.json")
    found = gpubn.load(tmp_path / "network.json").predict_proba(rows, "y").to_numpy()
    assert np.sort(found[np.arange(240), classes]) == pytest.approx(np.sort(seen["own"]), abs=1e-8)
    assert (found.argmax(axis=1) == classes).mean() > 0.65


def test_one_component_is_quadratic_discriminant_analysis(fitted):
    numbers, classes = IRIS[0].to_numpy(), IRIS[1]
    own = [np.cov(numbers[classes == at].T, bias=True) for at in range(3)]
    covariances = [(50 * each + 2 * np.mean(own, axis=0)) / 52 for each in own]
    noise = np.diag(0.3 * numbers.var(axis=0))
    joint = np.column_stack(
        [
            stats.multivariate_normal(numbers[classes == at].mean(axis=0), each + noise).pdf(
                numbers
            )
            for at, each in enumerate(covariances)
        ]
    )
    found = (
        fitted(*IRIS, Candidate("mixture", "numbers", 0.3)).predict_proba(IRIS[0], "y").to_numpy()
    )
    assert found == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


def test_a_mixture_integrates_a_missing_number_out(fitted):
    network = fitted(*IRIS, Candidate("mixture", "numbers", 0.03))
    numbers, classes = IRIS[0].to_numpy()[:, 1:], IRIS[1]
    own = [np.cov(numbers[classes == at].T, bias=True) for at in range(3)]
    shared = 2 * np.mean(own, axis=0) / 52 + np.diag(0.03 * numbers.var(axis=0))
    normals = (
        stats.multivariate_normal(numbers[classes == at].mean(axis=0), 50 * each / 52 + shared)
        for at, each in enumerate(own)
    )
    expected = np.log(np.mean([normal.pdf(numbers) for normal in normals], axis=0))
    assert network.log_probability(IRIS[0].iloc[:, 1:]).to_numpy() == pytest.approx(expected)


def test_naive_bayes_is_scikit_learns(asia):
    codes = asia[:500].apply(lambda column: column.cat.codes)
    features, classes = codes.drop(columns="dysp"), codes["dysp"]
    prior = (np.bincount(classes) + 1) / 502
    expected = CategoricalNB(class_prior=prior).fit(features, classes).predict_proba(features)
    model = NetworkClassifier("naive", prior="k2").fit(features, classes)
    assert model.predict_proba(features) == pytest.approx(expected)


@pytest.mark.parametrize(("accuracy", "wins"), [(0.82, False), (0.95, True)])
def test_only_a_clear_lead_beats_the_favourite(accuracy, wins):
    classes, tried = np.arange(200, dtype=np.uint8) % 2, []
    rng = np.random.default_rng(0)
    first, bad, rival = (Candidate("mixture", "given", x) for x in (0.8, 0.5, accuracy))

    def chances(candidate):
        tried.append(candidate)
        return np.eye(2)[classes ^ (rng.permutation(200) >= 200 * candidate.smoothing)]

    found = raced([first, bad, rival], [Judge(chances, classes, np.ones(200))] * 5, 1000, Monitor())
    assert tried.count(bad) == 1
    assert (tried.count(rival) == 5) == wins
    assert found["smoothing"][0] == (accuracy if wins else 0.8)


def parity(n=500):
    bits = np.random.default_rng(0).integers(2, size=(n, 8))
    return pd.DataFrame(bits), bits[:, :3].sum(axis=1) % 2


@pytest.mark.parametrize(
    ("table", "least"),
    [
        (load_wine(return_X_y=True), 0.95),
        (make_moons(400, noise=0.1, random_state=0), 0.97),
        (parity(), 0.97),
    ],
    ids=["wine", "moons", "parity"],
)
def test_it_finds_a_form_that_suits_the_table(table, least):
    features, new, classes, truth = train_test_split(*table, random_state=0)
    with warnings.catch_warnings(action="error"):
        model = NetworkClassifier("select").fit(features, classes)
        assert pickle.loads(pickle.dumps(model)).score(new, truth) >= least
    assert set(model.result_.graph.edges) == set(model.network_.graph.edges)


def test_bins_are_cut_without_the_rows_that_judge_them():
    rng = np.random.default_rng(0)
    features, classes = rng.normal(size=(60, 50)), np.arange(60) % 2
    tried = NetworkClassifier("select", local="additive").fit(features, classes).selection_
    assert tried["accuracy"][tried["bins"] == "mdl"].mean() < 0.65


def test_missing_values_new_labels_and_rare_classes():
    features, classes = mixed()
    features = features.mask(np.random.default_rng(0).random(features.shape) < 0.1)
    features = features.assign(empty=np.nan, same=1.5)
    model = NetworkClassifier("select").fit(features, classes.mask(classes.index == 0, 7))
    new = features[:3].assign(colour=["new", None, "r"], x=[np.nan, 1e9, 0], empty=1.0)
    assert model.predict_proba(new).sum(axis=1) == pytest.approx(np.ones(3))
    assert model.score(features, classes) > 0.65


def test_whole_numbers_are_numbers_unless_they_are_declared_categories():
    features, classes = mixed(60)
    counts, model = features[["x"]].round().astype(int), NetworkClassifier("select", max_parents=1)
    assert list(model.fit(counts, classes).network_.coefficients("class")) == ["intercept", "x"]
    names = model.fit(counts.astype("category"), classes).network_.coefficients("class")
    assert "x=1" in names


@pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")
@pytest.mark.parametrize("cell", [np.inf, 1e200, 1e9, "low"])
def test_one_odd_cell_does_no_harm(cell):
    features, classes = mixed(90)
    odd = pd.DataFrame({"x": [cell, *features["x"][1:]]})
    clean = NetworkClassifier().fit(features[["x"]], classes).score(features[["x"]], classes)
    assert NetworkClassifier().fit(odd, classes).score(features[["x"]], classes) > clean - 0.06


def test_one_warning_and_none_about_bins():
    features, classes = mixed(60)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60) * 7 % 40, "D")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = NetworkClassifier("select", local="additive")
        model.fit(features.assign(day=days, name=[f"p{x}" for x in range(60)]), classes)
    (text,) = (str(x.message) for x in caught)
    assert "'name' was left out" in text
    assert text in model.result_.notes


def test_weights_are_repeated_rows_in_any_order():
    features, classes = mixed(60)
    weights = np.random.default_rng(1).integers(3, size=60)
    rows = features.index.repeat(weights)[::-1]
    weighed = NetworkClassifier("select").fit(features, classes, sample_weight=weights)
    repeated = NetworkClassifier("select").fit(features.loc[rows], classes[rows])
    assert weighed.predict_proba(features) == pytest.approx(repeated.predict_proba(features))


def test_it_keeps_to_what_the_user_has_settled():
    def chosen(**options):
        return NetworkClassifier("select", **options).fit(*mixed())

    graph = chosen(constraints=Constraints([("z", "colour")], [("x", "class")])).network_.graph
    assert graph.has_edge("z", "colour")
    assert not graph.has_edge("x", "class")
    assert max(n for _, n in chosen(max_parents=1).network_.graph.in_degree) == 1
    binned = chosen(bins=3).network_
    assert len(binned.states["x"]) == 3
    with warnings.catch_warnings(action="error"):
        assert binned.sample(500, numbers=True)["z"].mean() == pytest.approx(60, abs=4)
    assert "x" in chosen(continuous=["x"]).network_.continuous
    assert set(chosen(local="additive").selection_["structure"]) == {"logistic"}
    assert chosen(time_limit=0).result_.stop_reason == "time_limit"
    assert chosen(local="conditional").selection_["structure"].tolist() == ["learned"]
    with pytest.raises(GpubnError, match=r"Choose from: .*naive.*tan.*select"):
        NetworkClassifier("selct").fit(*mixed())


@pytest.mark.parametrize("prefix", ["", "preparation__"])
def test_preparation_in_a_grid(prefix):
    x = np.random.default_rng(0).random((300, 1))
    model = NetworkClassifier("naive", preparation={"missing": "em"})
    grid = {f"{prefix}bins": [2, 6], f"{prefix}bin_method": ["width"]}
    search = GridSearchCV(model, grid, cv=2).fit(x, (x[:, 0] * 6).astype(int) % 2)
    assert (search.best_params_[f"{prefix}bins"], search.best_score_ > 0.9) == (6, True)
    assert clone(search.best_estimator_).preparation["missing"] == "em"
    assert model.preparation == {"missing": "em"}


def test_being_missing_predicts_the_class_if_it_is_a_state():
    rng = np.random.default_rng(0)
    classes = np.arange(200) % 2
    features = pd.DataFrame({"x": np.where(classes, np.nan, rng.normal(size=200))})
    assert NetworkClassifier(missing="state").fit(features, classes).score(features, classes) == 1
