"""DoubleML on a simulated study, with the model that its manual gives for that kind of study."""

import numpy as np
import pandas as pd


def _forests(classifies):
    """The settings of DoubleML's own examples."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestClassifier if classifies else RandomForestRegressor
    return forest(n_estimators=100, max_features=20, max_depth=5, min_samples_leaf=2)


def _boosting(classifies):
    """Scikit-learn's deep default trees overfit the propensity of a small study."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if classifies:
        return HistGradientBoostingClassifier(max_depth=2, learning_rate=0.05)
    return HistGradientBoostingRegressor(max_depth=3)


def _linear(classifies):
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = LogisticRegression() if classifies else LinearRegression()
    return make_pipeline(StandardScaler(), model)


LEARNERS = {"forests": _forests, "boosting": _boosting, "linear": _linear}


def _numbers(study):
    """An indicator for each label or code, and the mean and an indicator for a missing cell."""
    x = study.frame[study.confounders]
    x = pd.get_dummies(x, columns=[name for name in ("site", "job") if name in x], dtype=float)
    lacking = x.isna().loc[:, x.isna().any()].add_suffix(" missing")
    return x.fillna(x.mean()).join(lacking).astype(float)


def double_ml(study, learner, seed):
    """The estimate of the ATE, and its 95% interval."""
    import doubleml

    np.random.seed(seed)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    x, t, y = _numbers(study), study.frame.t, study.frame.y
    rows = x.join(study.frame.drop(columns=study.confounders))
    roles = {"y_col": "y", "d_cols": "t", "x_cols": list(x), "cluster_cols": study.cluster}
    if y.isna().any():
        rows = rows.assign(y=y.fillna(0), seen=y.notna().astype(int))
        data = doubleml.DoubleMLSSMData(rows, s_col="seen", **roles)
        model = doubleml.DoubleMLSSM(data, learner(False), learner(True), learner(True))
    elif t.nunique() > 2:
        data = doubleml.DoubleMLData(rows, **roles)
        model = doubleml.DoubleMLPLR(data, learner(False), learner(False))
    else:
        weights = study.weights and (rows.weight / rows.weight.mean()).to_numpy()
        # A classifier fails on a fold without events, where a regression still answers.
        classifies = y.nunique() == 2 and y.groupby(t).sum().min() >= 5
        data = doubleml.DoubleMLData(rows, **roles)
        model = doubleml.DoubleMLIRM(data, learner(classifies), learner(True), weights=weights)
    rise = np.ptp(study.values)
    return rise * model.fit().coef[0], rise * model.confint().to_numpy()[0]
