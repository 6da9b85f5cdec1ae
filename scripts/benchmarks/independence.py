"""PC-stable beside bnlearn's and the default search, and with missing values."""

from functools import partial

import numpy as np
import pandas as pd

import gpubn
from benchmarks import peers
from benchmarks.linear import linear_rows, mixed_rows
from gpubn.search import PC

_WITH_MISSING = [
    *(("alarm", 5000), ("alarm", 200_000), ("insurance", 1000)),
    *(("child", 100_000), ("hepar2", 20_000), ("andes", 5000)),
]


def pc(setup):
    """Wrong edges are the structural Hamming distance from the true class."""
    for name in setup.some(["alarm", "andes"]):
        network, frame = setup.sample(name)
        case = {"network": setup.label(name), "rows": len(frame)}
        searches = {"pc, g2": PC(peers.ALPHA, "g2"), "pc": PC(peers.ALPHA), "auto": "auto"}
        for label, method in searches.items():
            seconds, result = setup.timed(partial(setup.learn, frame, method, threads=1))
            wrong = _wrong_edges(gpubn.cpdag(result).edges, network)
            yield case | {"search": label, "seconds": seconds, "wrong edges": wrong}
        for peer in filter(peers.installed, () if setup.quick else peers.BY_TESTS):
            if found := peers.search(peer, frame, setup.peer_limit):
                wrong = _wrong_edges(found[1], network)
                yield case | {"search": peer, "seconds": found[0], "wrong edges": wrong}
            else:
                yield case | {"search": peer, "stopped after": setup.peer_limit}


def pc_missing(setup):
    """The same rows, complete and with 3% of the cells missing at random."""
    for name, n_rows in setup.some(_WITH_MISSING):
        frame = setup.sample(name, n_rows)[1]
        yield {"network": setup.label(name)} | _with_missing_values(setup, frame, "g2")
    for generate in (linear_rows, mixed_rows):
        frame = pd.DataFrame(generate(10 if setup.quick else 30, 2, setup.scaled(5000))[1])
        timings = _with_missing_values(setup, frame, "auto", local="additive")
        yield {"network": generate.__name__.removesuffix("_rows")} | timings


def _with_missing_values(setup, frame, test, **options):
    """Under `local="additive"`, the test `"auto"` is Fisher's z or the likelihood ratio."""

    def timer(rows):
        table, method = gpubn.Table(rows), PC(peers.ALPHA, test)
        return setup.timer(partial(setup.by_bic, table, method, threads=1, **options), 0.3)

    incomplete = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.03)
    complete, missing = setup.in_turns(timer(frame), timer(incomplete))
    seconds = {"seconds complete": complete, "seconds with missing": missing}
    return {"rows": len(frame), **seconds, "ratio": missing / complete}


def _wrong_edges(edges, network):
    """`edges` holds an undirected edge both ways."""
    differing = set(edges) ^ set(gpubn.cpdag(network).edges)
    return len(set(map(frozenset, differing)))
