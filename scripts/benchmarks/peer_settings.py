"""Other libraries on any kind of table: with their defaults, and with what their manuals advise.

Each setting takes a frame of floats and categoricals, and gives edges; an undirected one both ways.
"""

import multiprocessing
import signal
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.peers import with_plain_labels

_BNLEARN = """
library(bnlearn)
given <- commandArgs(TRUE)
table <- read.csv(given[1], header = FALSE, colClasses = strsplit(given[2], ",")[[1]])
numbers <- sapply(table, is.numeric)
kind <- if (all(numbers)) "-g" else if (any(numbers)) "-cg" else ""
seconds <- system.time(graph <- eval(parse(text = given[3])))[["user.self"]]
cat(seconds, match(t(arcs(graph)), names(table)) - 1)
"""


def _is_numeric(frame):
    return (frame.dtypes != "category").to_numpy()


def _pgmpy(frame, method, **options):
    from pgmpy import causal_discovery

    graph = getattr(causal_discovery, method)(**options).fit(frame).causal_graph_
    return list(graph.edges())


def _pyagrum(frame, n_bins=None, score=None):
    import pyagrum
    from pyagrum.lib.discreteTypeProcessor import DiscreteTypeProcessor

    frame = frame.astype(dict.fromkeys(frame.columns[~_is_numeric(frame)], str))
    processor = DiscreteTypeProcessor(**({"defaultNumberOfBins": n_bins} if n_bins else {}))
    learner = pyagrum.BNLearner(frame, processor.discretizedTemplate(frame))
    if score:
        learner.useLocalSearchWithTabuList(10, 10)
        getattr(learner, f"useScore{score}")()
    names = learner.names()
    return [(names[a], names[b]) for a, b in learner.learnDAG().arcs()]


def _pybnesian(frame, score=None, **options):
    import pybnesian

    is_numeric = _is_numeric(frame)
    kind = (
        "GaussianNetwork"
        if is_numeric.all()
        else "CLGNetwork"
        if is_numeric.any()
        else "DiscreteBN"
    )
    if score == "bayesian":
        score = {"GaussianNetwork": "bge", "DiscreteBN": "bde"}.get(kind, "bic")
    options |= {"bn_type": getattr(pybnesian, f"{kind}Type")(), "operators": ["arcs"]}
    frame = frame.apply(with_plain_labels)
    score = pybnesian.BDe(frame) if score == "bde" else score or "bic"
    if isinstance(score, str):
        return pybnesian.hc(frame, score=score, **options).arcs()
    start, moves = pybnesian.DiscreteBN(list(frame)), pybnesian.ArcOperatorSet()
    search = pybnesian.GreedyHillClimbing()
    return search.estimate(moves, score, start, patience=options["patience"]).arcs()


def _flop(frame, penalty, restarts):
    import flopsearch

    rows = frame.apply(lambda x: x.cat.codes if x.dtype == "category" else x).to_numpy(float)
    marks = flopsearch.flop(np.ascontiguousarray(rows), penalty, restarts=restarts)
    return [(frame.columns[a], frame.columns[b]) for a, b in np.argwhere(marks)]


# For each library, its default comes first. A text is R code.
SETTINGS = {
    "pgmpy": {
        "hc": partial(_pgmpy, method="HillClimbSearch", show_progress=False),
        "pc": partial(_pgmpy, method="PC", show_progress=False, n_jobs=1),
    },
    "pyagrum": {
        "miic": _pyagrum,
        "miic, 4 bins": partial(_pyagrum, n_bins=4),
        "tabu, bdeu, 4 bins": partial(_pyagrum, n_bins=4, score="BDeu"),
    },
    "pybnesian": {
        "hc": _pybnesian,
        "tabu, bge or bde": partial(_pybnesian, score="bayesian", patience=10),
    },
    "flopsearch": {
        "penalty 2": partial(_flop, penalty=2.0, restarts=20),
        "penalty 4": partial(_flop, penalty=4.0, restarts=20),
    },
    "bnlearn": {
        "hc": "hc(table)",
        "tabu, ebic": 'tabu(table, score = paste0("ebic", kind))',
        "pc": "pc.stable(table, alpha = 0.01)",
    },
}


def run(setting, frame, limit):
    """The CPU seconds and the edges, or None if the library failed or took over `limit`."""
    frame = frame.astype(dict.fromkeys(frame.columns[_is_numeric(frame)], float))
    if isinstance(setting, str):
        return _in_r(setting, frame, limit)
    with multiprocessing.get_context("spawn").Pool(1) as process:
        try:
            return process.apply_async(_in_python, (setting, frame, limit)).get(4 * limit)
        except Exception as error:
            print(f"{setting}: {error!r:.200}")
            return None


def _in_python(setting, frame, limit):
    def give_up(*_):
        raise TimeoutError

    warnings.simplefilter("ignore")
    setting(frame.iloc[:, :3])  # This loads the library.
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, limit)
    start = time.process_time()
    edges = setting(frame)
    return time.process_time() - start, edges


def _in_r(code, frame, limit):
    kinds = ",".join(np.where(_is_numeric(frame), "numeric", "factor"))
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "table.csv"), Path(folder, "search.R")
        frame.to_csv(path, header=False, index=False)
        script.write_text(_BNLEARN)
        try:
            printed = subprocess.check_output(["Rscript", script, path, kinds, code], timeout=limit)
        except subprocess.SubprocessError:
            return None
    seconds, *numbers = printed.split()
    ends = [frame.columns[int(number)] for number in numbers]
    return float(seconds), list(zip(ends[::2], ends[1::2], strict=True))
