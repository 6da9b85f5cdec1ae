"""Causal questions: published studies, simulated ones, long tables, and Sachs's network."""

import json
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice

import numpy as np
import pandas as pd
from scipy.stats import gmean

import gpubn
from benchmarks.double_ml import LEARNERS, double_ml
from benchmarks.simulated_studies import KINDS, front_door, study

_SEEDS, _PEER_SEEDS = 100, 8

# The first call compiles. Writing 5 to clear_refs resets the peak, so that it is the second call's.
_LONG_TABLE = """
import json, re, sys, time, gpubn, numpy as np, pandas as pd
from pathlib import Path

def memory(name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024

n, rng, names = int(sys.argv[1]), np.random.default_rng(0), [f"x{at}" for at in range(30)]
rows = pd.DataFrame(rng.normal(size=(n, 30)), columns=names)
risk = rows.sum(axis=1) / 30**0.5 + 0.3 * (rows.x0**2 - 1)
rows["t"] = (rng.logistic(size=n) < 0.7 * risk).astype(int)
rows["y"] = rows.t + risk + rng.normal(size=n)
graph = [(name, end) for name in names for end in "ty"] + [("t", "y")]
gpubn.effect(graph, rows[:2000], "t", "y")
Path("/proc/self/clear_refs").write_text("5")
before, start = memory("VmRSS"), time.perf_counter()
found = gpubn.effect(graph, rows, "t", "y")
print(json.dumps([time.perf_counter() - start, before, memory("VmHWM"), found.estimate - 1]))
"""


def effects(setup):
    """Each graph is learned under tiers, or is the one that the study's authors drew."""
    if setup.quick or not setup.data:
        yield {"skipped": "the studies need --data"}
        return
    nhefs, lalonde, whickham, gestation = (
        pd.read_csv(setup.file(f"studies/{name}"))
        for name in ("nhefs", "lalonde", "whickham", "gestation")
    )
    columns, after = list(nhefs), [["smoke"], ["time", "number"], ["gestation"], ["wt"]]
    before = [name for name in gestation if not any(name in tier for tier in after)]

    def learned(frame, tiers):
        known = [[name for name in tier if name in gpubn.Table(frame).columns] for tier in tiers]
        return setup.learn(frame, constraints=gpubn.Constraints(tiers=known))

    tiers = [columns[:3], columns[3:9], *([name] for name in columns[9:])]
    drawn = [(cause, name) for cause in columns[:9] for name in columns[9:11]] + [columns[9:11]]
    training = [list(lalonde.columns.drop(["treat", "re78"])), ["treat"], ["re78"]]
    simpson = "age -> smoker; age -> outcome; smoker -> outcome"
    births = learned(gestation, [before, *after])
    for name, graph, frame, question, values in (
        ("nhefs, learned", learned(nhefs, tiers), nhefs, ("qsmk", "wt82_71"), None),
        ("nhefs, drawn", drawn, nhefs, ("qsmk", "wt82_71"), None),
        ("lalonde", learned(lalonde, training), lalonde, ("treat", "re78"), None),
        ("whickham", simpson, whickham, ("smoker", "outcome"), None),
        ("gestation", births, gestation, ("smoke", "wt"), ("never", "now")),
    ):
        ask = partial(gpubn.effect, graph, frame, *question, values=values)
        seconds, found = setup.timed(ask, 0)
        yield {
            "study": name,
            "estimand": found.estimand,
            "estimate": found.estimate,
            "interval": found.interval and list(found.interval),
            "unadjusted": gpubn.effect([question], frame, *question, values=values).estimate,
            "largest difference before": found.balance["before"].abs().max(),
            "after": found.balance["after"].abs().max(),
            "adjustment": found.adjustment,
            "seconds": seconds,
        }


def coverage(setup):
    """How often the 95% interval holds the truth, through `learn` and then `effect`."""

    def trials(kind, n_seeds):
        for seed in range(n_seeds):
            case = study(kind, seed)
            seconds, graph = _clocked(_graph, setup, case)
            trial = _judged(case, partial(_effect, graph, case, seed))
            yield trial | {"variant": case.variant, "learn seconds": seconds}

    n_seeds, learned = 2 if setup.quick else _SEEDS, []
    for kind in setup.some(KINDS):
        list(trials(kind, 1))  # compiles
        learned.append(found := pd.DataFrame(trials(kind, n_seeds)))
        yield {"kind": kind.__name__} | _summary(found)
        for variant, part in found[found.variant != ""].groupby("variant"):
            yield {"kind": kind.__name__, "variant": variant} | _summary(part)
    yield {"kind": "all"} | _summary(pd.concat(learned))
    yield {"kind": "front_door, typed"} | _summary(pd.DataFrame(trials(front_door, n_seeds)))


def effects_of_peers(setup):
    """DoubleML on the first studies of each kind. It estimates the ATE, so we are asked for it too.

    Its model of a dose is a straight line, so the doses whose effect levels off are left out.
    """
    if not find_spec("doubleml"):
        yield {"skipped": "doubleml is needed"}
        return
    yield {"doubleml": version("doubleml"), "scikit-learn": version("scikit-learn")}

    def peer(*arguments):
        return *double_ml(*arguments), "ate"

    def trials(kind, n_seeds, learners):
        cases = ((seed, study(kind, seed)) for seed in range(_SEEDS))
        straight = (pair for pair in cases if pair[1].variant != "saturating")
        for seed, case in islice(straight, n_seeds):
            seconds, graph = _clocked(_graph, setup, case)
            for method, estimand in (("effect", "auto"), ("effect, ATE", "ate")):
                trial = _judged(case, partial(_effect, graph, case, seed, estimand))
                yield trial | {"method": method, "learn seconds": seconds}
            for name in learners:
                trial = _judged(case, partial(peer, case, LEARNERS[name], seed))
                yield trial | {"method": f"DoubleML, {name}"}

    n_seeds, learners = (1, ["linear"]) if setup.quick else (_PEER_SEEDS, LEARNERS)
    everything = []
    for kind in setup.some(KINDS):
        list(trials(kind, 1, ["linear"]))  # compiles and imports
        found = pd.DataFrame(trials(kind, n_seeds, learners)).assign(kind=kind.__name__)
        everything.append(found)
        for method, part in found.groupby("method", sort=False):
            yield {"kind": kind.__name__, "method": method} | _summary(part)
    for method, part in pd.concat(everything).groupby("method", sort=False):
        # One wild answer can rule the pooled error, and a kind in small units hardly counts.
        typical = gmean((part.error**2).groupby(part.kind).mean()) ** 0.5
        yield {"kind": "all", "method": method} | _summary(part) | {"geometric mean rmse": typical}


def _graph(setup, case):
    if case.graph:
        return case.graph
    roles = {"drop": case.cluster, "weights": case.weights}
    given = {role: name for role, name in roles.items() if name}
    return setup.learn(case.frame, constraints=gpubn.Constraints(tiers=case.tiers), **given)


def _effect(graph, case, seed, estimand="auto"):
    options = {"values": case.values, "estimand": estimand, "cluster": case.cluster, "seed": seed}
    try:
        found = gpubn.effect(graph, case.frame, "t", "y", **options)
    except gpubn.GpubnError:
        return None, None, None
    return found.estimate, found.interval, found.estimand


def _clocked(work, *arguments):
    start = time.perf_counter()
    answer = work(*arguments)
    return time.perf_counter() - start, answer


def _judged(case, ask):
    """An answer is held against the estimand that it names. No answer counts as a miss."""
    seconds, (estimate, interval, estimand) = _clocked(ask)
    trial = {"estimand": None, "covered": False, "error": np.nan, "width": np.nan}
    if estimate is not None and np.isfinite(estimate):
        truth, (low, high) = case.truths[estimand], interval
        trial = {"estimand": estimand, "covered": low <= truth <= high}
        trial |= {"error": estimate - truth, "width": high - low}
    return trial | {"seconds": seconds}


def _summary(trials):
    """The seconds are the mean for one study."""
    return {
        "studies": len(trials),
        "covered": trials.covered.mean(),
        "bias": trials.error.mean(),
        "rmse": (trials.error**2).mean() ** 0.5,
        "median error": trials.error.abs().median(),
        "median width": trials.width.median(),
        "estimands": dict(Counter(trials.estimand.dropna())),
        "refused": trials.error.isna().sum(),
        **trials[["learn seconds", "seconds"]].mean().dropna(),
    }


def long_studies(setup):
    """The time and the memory of `effect` with 30 confounders, each size in a fresh process."""
    if sys.platform != "linux":
        return
    for n_rows in [2000] if setup.quick else [10_000, 100_000, 1_000_000]:
        command = [sys.executable, "-c", _LONG_TABLE, str(n_rows)]
        seconds, before, peak, error = json.loads(subprocess.check_output(command))
        yield {
            "rows": n_rows,
            "seconds": seconds,
            "microseconds a row": 1e6 * seconds / n_rows,
            "peak GB": peak / 1e9,
            "added bytes a row": (peak - before) / n_rows,
            "error": error,
        }


def sachs(setup):
    """The 17 validated edges of Sachs et al. (2005), with and without the interventions."""
    if setup.quick or not setup.data:
        yield {"skipped": "the study needs --data"}
        return
    truth, path = setup.network("sachs").graph, setup.file("tables/sachs.interventional")
    for use, roles in (("used", {"intervention": "INT"}), ("ignored", {"drop": "INT"})):
        table = gpubn.read_table(path, **roles)
        seconds, result = setup.timed(lambda table=table: setup.learn(table, score="bdeu"), 0)
        found = gpubn.cpdag(result)
        present = [edge for edge in truth.edges if found.to_undirected().has_edge(*edge)]
        yield {
            "interventions": use,
            "validated edges": truth.size(),
            "found": len(present),
            "directed rightly": sum(not found.has_edge(b, a) for a, b in present),
            "other edges": result.graph.size() - len(present),
            "seconds": seconds,
        }
