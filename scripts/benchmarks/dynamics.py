"""Dynamic networks: the edges of simulated processes, and forecasts for held-out patients."""

import time

import numpy as np
import pandas as pd

import gpubn
from benchmarks.series import STATES, process_rows

LAGS = 2
# Two facts about the end of the study, which no forecast would have, and a rarely taken test.
LEFT_OUT = ["futime", "status", "chol"]
SIGNS = ["ascites", "hepato", "spiders", "edema", "stage"]
LABORATORY = ["bili", "albumin", "alk.phos", "ast", "platelet", "protime"]
FORMS = {"default": {}, "binned": {"bins": 4}}


def transitions(setup):
    """Edges are compared without their directions."""
    n, n_units = (4, 30) if setup.quick else (50, 250)
    for kind in setup.some(list(STATES)):
        for seed in setup.some(range(3)):
            edges, rows = process_rows(kind, n, LAGS, n_units, 22, seed)
            options = {"backend": setup.backend, "threads": 1}
            began = time.process_time()
            found = gpubn.learn_dynamic(rows, time="t", unit="id", lags=LAGS, **options)
            seconds = time.process_time() - began
            pairs, true_pairs = (set(map(frozenset, x)) for x in (found.graph.edges, edges))
            yield {
                "process": kind,
                "seed": seed,
                "edges": len(edges),
                "missing": len(true_pairs - pairs),
                "extra": len(pairs - true_pairs),
                "cpu seconds": seconds,
            }


def forecasts(setup):
    """Each later visit of a held-out patient, from the visits before it, in five folds."""
    if setup.quick or not setup.data:
        return
    rows = pd.read_csv(setup.file("studies/pbcseq")).drop(columns=LEFT_OUT)
    rows[LABORATORY] = np.log(rows[LABORATORY])
    rows["visit"] = rows.groupby("id")["day"].rank().astype(int)
    patients = np.random.default_rng(0).permutation(rows["id"].unique())
    for form, preparation in FORMS.items():
        losses, began = [], time.process_time()
        for held_out in np.array_split(patients, 5):
            is_held = rows["id"].isin(held_out)
            train, test = rows[~is_held].drop(columns="visit"), rows[is_held]
            options = {"backend": setup.backend, "threads": 1} | preparation
            dynamic = gpubn.learn_dynamic(train, time="day", unit="id", step="visit", **options)
            losses.append(_losses(dynamic, train, test))
        means = pd.concat(losses).groupby("variable").mean()
        for group, names in (("signs", SIGNS), ("laboratory", LABORATORY)):
            own = means.loc[names]
            n_better = int((own["network"] < own["marginal"]).sum())
            yield {
                "form": form,
                "variables": group,
                **own.mean(),
                "better": f"{n_better} of {len(own)}",
            }
        yield {"form": form, "cpu seconds a fold": (time.process_time() - began) / 5}


def _losses(dynamic, train, test):
    """Minus the log-probability of each observed value; for a number, of a normal density."""
    from scipy.stats import norm

    later = test[test["visit"] > 1].reset_index(drop=True)
    # The history of each later visit stands in as a subject of its own.
    pairs = later[["id", "visit"]].reset_index().merge(test, on="id", suffixes=("_next", ""))
    histories = pairs[pairs["visit"] < pairs["visit_next"]].assign(id=lambda x: x["index"])
    found = []
    for name in SIGNS + LABORATORY:
        forecast = dynamic.forecast_proba(histories[train.columns], name).droplevel("step")
        seen, known = later[name].dropna(), train[name].dropna()
        forecast = forecast.loc[seen.index]
        if name in dynamic.continuous:
            own = -norm.logpdf(seen, forecast["mean"], forecast["sd"])
            marginal = -norm.logpdf(seen, known.mean(), known.std())
        else:
            codes, known_codes = (_codes(dynamic, name, cells) for cells in (seen, known))
            own = -np.log(forecast.to_numpy()[np.arange(len(seen)), codes])
            marginal = -np.log(np.bincount(known_codes)[codes] / len(known))
        found.append(pd.DataFrame({"variable": name, "network": own, "marginal": marginal}))
    return pd.concat(found)


def _codes(dynamic, name, cells):
    variable = dynamic._process.variables[dynamic._process.index.position(name)]
    return np.searchsorted(variable.cuts or variable.states, cells)
