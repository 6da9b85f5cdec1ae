"""Networks with continuous columns, beside FLOP, PyBNesian and bnlearn's recorded values.

Every search has one thread and runs once, so the times here are CPU seconds.
"""

import json
import multiprocessing
import resource
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import gpubn
from benchmarks import peers
from benchmarks.linear import linear_rows, mixed_rows
from benchmarks.peers import with_plain_labels
from gpubn._graphs.pdag import Pdag
from gpubn.scores import BIC, EBIC

TWICE = BIC(penalty=2)
# The peers' model: lines on the raw numbers.
_RAW = {"local": "additive"}
_LINEAR = [(n, degree, rows) for n in (50, 100) for degree in (4, 8, 16) for rows in (1000, 10_000)]
_LARGE = [(500, 4, 1000), (500, 8, 1000)]


def gaussian(setup):
    """Random linear networks. FLOP has 20 restarts, or with 500 variables one descent."""
    for n, degree, n_rows in [(10, 2, 200)] if setup.quick else _LINEAR + _LARGE:
        edges, rows = linear_rows(n, degree, n_rows)
        searches = {"gpubn": partial(_ours, setup, rows, score=TWICE)}
        if peers.installed("flopsearch"):
            searches["flop"] = partial(flop, rows, restarts=20 if n <= 100 else 0)
        case = {"variables": n, "degree": degree, "rows": n_rows}
        _ours(setup, rows[:, :20], "anneal", score=TWICE)  # This compiles the search.
        yield from _compared(case, searches, edges, rows, TWICE)


def mixed(setup):
    """Random networks in which half of the families are logistic."""
    for seed in setup.some(range(3)):
        edges, frame = mixed_rows(*((5, 2, 200) if setup.quick else (60, 4, 5000)), seed)
        searches = {"gpubn": partial(_ours, setup, frame)}
        if peers.installed("pybnesian"):
            searches["pybnesian hc"] = partial(_pybnesian, frame)
        _ours(setup, frame.iloc[:200, :14])
        table = gpubn.Table(frame)
        yield from _compared({"seed": seed}, searches, edges, table, BIC())


def wide(setup):
    """Ten times as many columns as rows, in a process of its own for the sake of its peak."""
    with multiprocessing.get_context("spawn").Pool(1) as process:
        yield process.apply(_wide, (setup, *((40, 30) if setup.quick else (5000, 500))))


def published(setup):
    """The tables in the data folder's continuous/, against the values that bnlearn gave."""
    for path in setup.some(sorted(setup.data.glob("continuous/reference/*")) if setup.data else []):
        known = json.loads(path.read_text())
        frame = gpubn.read_table(setup.file(f"continuous/tables/{path.stem}"), **_kinds(known))
        _ours(setup, frame, local="conditional")
        seconds, edges = _ours(setup, frame, local="conditional")
        score = partial(gpubn.score, data=frame, score="bic", local="conditional")
        true = list(map(tuple, known["edges"]))
        yield {
            "table": path.stem,
            "seconds": seconds,
            "score - true": score(edges) - score(true),
            "score - bnlearn's hc": score(edges) - score(list(map(tuple, known["hc"]["edges"]))),
            "wrong edges": gpubn.compare(edges, true).shd,
            "bnlearn's": known["hc"]["shd"],
            "coefficients off by": _largest_error(
                gpubn.fit(true, frame, local="conditional"), known
            ),
            **_score_differences(partial(score, true), known["scores"]),
        }


def _compared(case, searches, true_edges, data, score):
    for name, search in searches.items():
        seconds, edges = search()
        found, true = (gpubn.score(x, data, score, **_RAW) for x in (edges, true_edges))
        wrong = gpubn.compare(edges, true_edges).shd
        yield case | {
            "search": name,
            "seconds": seconds,
            "score - true": found - true,
            "wrong edges": wrong,
        }


def _timed(work):
    start = time.process_time()
    answer = work()
    return time.process_time() - start, answer


def _ours(setup, data, method="auto", **options):
    seconds, result = _timed(partial(setup.by_bic, data, method, threads=1, **_RAW | options))
    return seconds, list(result.graph.edges)


def flop(rows, restarts):
    import flopsearch

    seconds, marks = _timed(partial(flopsearch.flop, rows, 2.0, restarts=restarts))
    directed, undirected = (
        tuple(map(tuple, np.argwhere(x).tolist())) for x in (marks == 1, np.triu(marks == 2))
    )
    return seconds, list(Pdag(tuple(range(len(marks))), directed, undirected).extension().dag.edges)


def _pybnesian(frame):
    import pybnesian

    frame = frame.apply(with_plain_labels)
    options = {"bn_type": pybnesian.CLGNetworkType(), "score": "bic", "operators": ["arcs"]}
    return _timed(lambda: pybnesian.hc(frame, **options).arcs())


def _wide(setup, n, n_rows):
    warnings.simplefilter("ignore")
    edges, rows = linear_rows(n, 4, n_rows)
    case = {"variables": n, "rows": n_rows}
    searches = {"gpubn": partial(_ours, setup, rows, score=EBIC(1))}
    record = next(_compared(case, searches, edges, rows, EBIC(1)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return record | {"peak GB": peak / (1e9 if sys.platform == "darwin" else 1e6)}


def _kinds(known):
    return {"continuous": [x["name"] for x in known["fitted"] if x["type"] == "continuous"]}


def _score_differences(score, theirs):
    """Ours less bnlearn's, whose variances are the unbiased ones."""
    ours = {"bic": "bic", "ebic": EBIC(1), "bge": "bge"}
    return {
        f"{kind} - bnlearn's": score(score=ours[kind]) - value
        for name, value in theirs.items()
        if (kind := name.split("-")[0]) in ours and value is not None
    }


def _largest_error(network, known):
    """Among the coefficients and standard deviations, as a share of each, or of 1 if less."""
    states = {x["name"]: x["states"] for x in known["fitted"] if x["type"] == "discrete"}
    largest = 0.0
    for family in (x for x in known["fitted"] if x["type"] == "continuous"):
        ours, given = network.coefficients(family["name"]), family["discrete_parents"]
        if given:
            cells = pd.MultiIndex.from_product([states[x] for x in given], names=given)
            ours = (
                ours.rename(index=str)
                .reset_index()
                .set_index(given)
                .loc[cells if given[1:] else states[given[0]]]
            )
        slopes = (
            np.reshape(family["coefficients"], (len(ours), -1))
            if family["continuous_parents"]
            else np.empty((len(ours), 0))
        )
        theirs = np.column_stack([family["intercept"], slopes, family["sd"]]).astype(float)
        errors = ours[["intercept", *family["continuous_parents"], "sd"]].to_numpy() - theirs
        largest = max(largest, np.nanmax(np.abs(errors) / np.maximum(np.abs(theirs), 1)))
    return largest
