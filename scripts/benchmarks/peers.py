"""Other libraries' searches. Each gets the loaded frame, and its own process with a time limit."""

import multiprocessing
import time
import warnings
from functools import partial
from importlib.util import find_spec


def _pybnesian(frame, tabu):
    import pybnesian

    options = {"bn_type": pybnesian.DiscreteBNType(), "score": "bic", "operators": ["arcs"]}
    return lambda: pybnesian.hc(frame, patience=10 * tabu, **options).arcs()


def _pyagrum(frame, tabu):
    import pyagrum

    # Its learner parses the table once; that is left out of its time.
    learner = pyagrum.BNLearner(frame)
    learner.useScoreBIC()
    learner.useNoPrior()
    learner.useLocalSearchWithTabuList(10, 10) if tabu else learner.useGreedyHillClimbing()
    names = learner.names()
    return lambda: [(names[a], names[b]) for a, b in learner.learnDAG().arcs()]


def _pgmpy(frame):
    from pgmpy.estimators import HillClimbSearch

    options = {"scoring_method": "bic-d", "show_progress": False}
    return lambda: list(HillClimbSearch(frame).estimate(**options).edges())


PEERS = {
    "pybnesian hc": partial(_pybnesian, tabu=False),
    "pybnesian tabu": partial(_pybnesian, tabu=True),
    "pyagrum hc": partial(_pyagrum, tabu=False),
    "pyagrum tabu": partial(_pyagrum, tabu=True),
    "pgmpy tabu": _pgmpy,
}


def installed(name):
    return find_spec(name.split()[0]) is not None


def search(name, frame, limit):
    """The least seconds and the edges, or None if the peer took longer than `limit`."""
    with multiprocessing.get_context("spawn").Pool(1) as process:
        try:
            return process.apply_async(_search, (name, frame)).get(limit)
        except multiprocessing.TimeoutError:
            return None


def _search(name, frame):
    warnings.simplefilter("ignore")
    times = []
    while sum(times) < 2 and len(times) < 5:
        work = PEERS[name](frame)
        start = time.perf_counter()
        edges = work()
        times.append(time.perf_counter() - start)
    return min(times), edges
