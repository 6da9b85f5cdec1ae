"""Chapter 4 of Pačekajus (2009): K2 and ordering search from each order, under the K2 score."""

import argparse
import time
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from benchmarks.setup import Setup

import gpubn
from gpubn._learning.plan import make_plan
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from gpubn.search._enumeration import enumerate_sets
from gpubn.search._monitor import Monitor
from gpubn.search._order_search import best_sets, swap_neighbours

# The largest sample, the samples of each size, the parent limit, and the random orders a sample.
DESIGN = {
    "studfarm": (16_000, 100, 2, 20),
    "boblo": (64_000, 100, 2, 20),
    "boerlage92": (32_000, 10, 4, 5),
    "alarm_hugin": (32_000, 10, 4, 5),
}
ESTIMATORS = ("oe1", "oe1r", "oe2", "oe2r", "oe3", "oe3r", "auto")


def trial(truth, frame, most, n_random, seed):
    """A record for each search and order. Ordering searches share one scoring; each pays it."""
    table, random = gpubn.Table(frame), np.random.default_rng(seed)
    dataset, monitor = load(table), Monitor()
    plan = make_plan(dataset.index, "order", score="k2", max_parents=most)
    problem = plan.problem(PackedTable(dataset, "cpu"))
    cache, scoring = enumerate_sets(problem, monitor, most), monitor.seconds

    orders = [("true", list(nx.topological_sort(truth)), 0)]
    for name in ESTIMATORS:
        start = time.perf_counter()
        order = gpubn.estimate_order(table, name, score="k2").order
        orders.append((name, order, time.perf_counter() - start))
    orders += [("random", random.permutation(table.columns).tolist(), 0) for _ in range(n_random)]
    learn = partial(gpubn.learn, table, score="k2", max_parents=most)
    for name, order, estimating in orders:
        result = learn(gpubn.search.K2(order))
        yield "K2", name, result.score, estimating + result.seconds, result.iterations
        monitor = Monitor()
        swap_neighbours(
            problem, monitor, plan.rules.checked_order(order), partial(best_sets, cache)
        )
        seconds = estimating + scoring + monitor.seconds
        yield "ordering", name, monitor.best_score, seconds, monitor.iterations
    for name, method in (("hc", "hc"), ("default", "auto")):
        result = learn(method)
        yield "other", name, result.score, result.seconds, result.iterations


def correlations(truth, frame):
    for estimator in ("oe1", "oe2"):
        weights = gpubn.estimate_order(frame, estimator, score="k2").weights
        for relatives in (nx.ancestors, nx.descendants):
            counts = [len(relatives(truth, name)) for name in weights.index]
            yield f"{estimator}, {relatives.__name__}", np.corrcoef(weights, counts)[0, 1]


def experiment(setup, name, most_sets):
    (largest, n_sets, most, n_random), network = DESIGN[name], setup.network(name)
    records, weights = [], []
    for n_rows in setup.some([2000 << step for step in range(6) if 2000 << step <= largest]):
        for number in range(min(n_sets, most_sets)):
            frame = network.sample(n_rows, seed=(seed := n_rows + number))
            # Ties go by name, and the names of a public network can give its order away.
            names = dict(
                zip(
                    frame,
                    np.random.default_rng(seed).permutation(frame.shape[1]).tolist(),
                    strict=True,
                )
            )
            truth = nx.relabel_nodes(network.graph, names)
            frame = frame.rename(columns=names)
            records += [(n_rows, number, *row) for row in trial(truth, frame, most, n_random, seed)]
            weights += [(n_rows, *row) for row in correlations(truth, frame)]
    columns = ["rows", "set", "search", "order", "score", "seconds", "iterations"]
    return pd.DataFrame(records, columns=columns), pd.DataFrame(
        weights, columns=["rows", "of", "r"]
    )


def summarise(label, records, weights):
    def table(frame, values, how):
        return frame.pivot_table(values, ["search", "rows"], "order", how, sort=False).sort_index()

    by_set = records.groupby(["rows", "set", "search", "order"], sort=False).mean().reset_index()
    by_set["ms"] = 1000 * by_set["seconds"]
    tables = {
        "mean score": table(by_set, "score", "mean").round(),
        "standard deviation of the score": table(by_set, "score", "std").round(),
        "mean milliseconds": table(by_set, "ms", "mean").round(1),
        "mean iterations": table(by_set, "iterations", "mean").round(1),
        "correlation of weight with relatives": weights.pivot_table("r", "rows", "of").round(2),
    }
    for title, frame in tables.items():
        print(f"\n## {label}: {title}\n{frame.to_string(na_rep='')}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with networks/")
    parser.add_argument("--quick", action="store_true", help="two samples of the example")
    parser.add_argument("--sets", type=int, default=100, help="at most so many samples a size")
    parser.add_argument("--csv", type=Path, help="write every run here")
    given = parser.parse_args()
    if not (given.data or given.quick):
        parser.error("give --data or --quick")
    setup, everything = Setup(given.data, given.quick), []
    for name in setup.some(list(DESIGN)):
        records, weights = experiment(setup, name, 2 if given.quick else given.sets)
        summarise(setup.label(name), records, weights)
        everything.append(records.assign(network=setup.label(name)))
        if given.csv:
            pd.concat(everything).to_csv(given.csv, index=False)


if __name__ == "__main__":
    main()
