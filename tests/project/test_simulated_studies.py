"""The benchmark's studies have the effects that it says, by estimators that know their form."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

from scripts.benchmarks import simulated_studies as simulated

LINEAR = "x0 + x1 + x2 + x3 + x4"
CURVES = "x3:x4 + cr(x3, 9, constraints='center') + cr(x4, 9, constraints='center')"


@pytest.mark.parametrize("kind", ["strong", "missing_outcomes", "few_events", "survey", "dose"])
def test_standardisation_on_many_rows_finds_each_truth(kind):
    case = simulated.study(getattr(simulated, kind), 1, n_rows=40_000)
    rows, weights = case.frame, case.frame.get("weight", 1 + 0 * case.frame.t)
    if kind == "few_events":
        model = smf.logit(f"y ~ t + {LINEAR}", rows).fit(disp=0)
    elif kind == "dose":
        model = smf.ols(f"y ~ (t + np.tanh(t - 4.5)) * x0 + x1 + x2 + {CURVES}", rows).fit()
    else:
        model = smf.wls(f"y ~ t * ({LINEAR})", rows, weights=weights).fit()
    low, high = (model.predict(rows.assign(t=value)) for value in case.values)
    shares = {"ate": 1} if kind == "dose" else {"ate": 1, "att": rows.t, "atc": 1 - rows.t}
    for estimand, share in shares.items():
        found = np.average(high - low, weights=weights * share)
        tolerance = 0.006 if kind == "few_events" else 0.05
        assert found == pytest.approx(case.truths[estimand], abs=tolerance)


@pytest.mark.parametrize("kind", simulated.KINDS, ids=lambda kind: kind.__name__)
def test_a_seed_fixes_the_study_and_every_column_has_a_role(kind):
    case, again = simulated.study(kind, 0), simulated.study(kind, 0)
    assert case.frame.equals(again.frame)
    assert 300 <= len(case.frame) <= 2000
    named = {name for tier in case.tiers for name in tier} | {case.cluster, case.weights}
    assert set(case.frame) == named - {None}
