"""The posterior over graphs: beside the exact sums, beside the bootstrap, and beside the truth."""

import time
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd

import gpubn
from benchmarks.linear import linear_rows, mixed_rows

NETWORKS = ["sachs", "child", "insurance", "alarm", "hailfinder", "hepar2"]
_RESAMPLES, _DEFAULT_RESAMPLES = 30, 200
# The bins of probability start here.
_BINS = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
# The graphs that are scored for each seed, and how far a summit may lie below the best, in nats.
_DRAWS, _SUMMIT_NATS = 20, 5


def posterior_exact(setup):
    """The largest error of a sampled arc, over five tables of each kind and size."""

    def related_columns(name, n, seed):
        # Columns taken at random would have few edges among them.
        truth, frame = setup.sample(name, 1000, seed)
        steps = nx.shortest_path_length(truth.graph.to_undirected(), frame.columns[0])
        return frame[sorted(frame, key=lambda x: steps.get(x, np.inf))[:n]]

    kinds = {setup.label(x): partial(related_columns, x) for x in setup.some(NETWORKS[1:])}
    kinds["gaussian"] = lambda n, seed: linear_rows(n, 3, 200, seed)[1]
    kinds["mixed"] = lambda n, seed: mixed_rows(n, 3, 200, seed)[1]
    for kind, rows in kinds.items():
        for exact in (True, False):  # It compiles.
            _posterior(setup, rows(4, 0), exact=exact)
        for n in [5] if setup.quick else [8, 11, 14]:
            errors, runs = [], []
            for seed in setup.some(range(5)):
                run = partial(_posterior, setup, gpubn.Table(rows(n, seed)), seed=seed)
                summed, sampled = run(exact=True), run(exact=False)
                errors.append(_largest_difference(summed, sampled))
                runs.append((summed.seconds, sampled.seconds, sampled.converged))
            yield {"table": kind, "variables": n, "tables": len(runs)} | {
                "largest arc error": max(errors),
                "within 0.02": sum(error <= 0.02 for error in errors),
                "converged": sum(run[2] for run in runs),
                "exact seconds": np.median([run[0] for run in runs]),
                "sampled seconds": np.median([run[1] for run in runs]),
            }


def posterior_speed(setup):
    """Five samples of 1,000 rows, with two seeds on each. The ratio to `learn` is a median."""
    _compile(setup)
    for name, threads in setup.some([("alarm", 1), ("hepar2", 1), ("andes", 2)]):
        runs, ratios, differences = [], [], []
        for sample in setup.some(range(5)):
            table = gpubn.Table(setup.sample(name, 1000, sample)[1])
            pair = [_posterior(setup, table, threads=threads, seed=seed) for seed in (0, 1)]
            search, _ = setup.timed(partial(setup.learn, table, threads=threads), 1)
            seconds = np.mean([found.seconds for found in pair])
            runs += pair
            ratios.append(seconds / search)
            differences.append((_largest_difference(*pair), all(x.converged for x in pair)))
        # On the last sample only, since it takes minutes on Andes.
        resampling, _ = _bootstrap(setup, table, threads=threads)
        yield {"network": setup.label(name), "threads": threads, "runs": len(runs)} | {
            "median seconds": np.median([found.seconds for found in runs]),
            "worst seconds": max(found.seconds for found in runs),
            "x learn": np.median(ratios),
            f"x bootstrap of {_RESAMPLES}": seconds / resampling,
            "converged": sum(found.converged for found in runs),
            "largest difference of two seeds": max(x for x, _ in differences),
            "where both converged": max((x for x, both in differences if both), default=None),
        }


def posterior_modes(setup, n_seeds=100):
    """How many seeds find the main mode of one table of 5,000 rows. Each must pass three checks.

    Its arcs lie within 0.1 of the median over seeds. Its best draw is no further below the other
    seeds' than three times the spread of draws. All seeds could share a wrong mode and pass those,
    so a local search from that draw must also reach the best graph that any search or seed found.
    """
    for name in setup.some(["alarm", "hepar2"]):
        table = gpubn.Table(setup.sample(name, 5000)[1])
        searched = max(setup.learn(table, seed=seed).score for seed in setup.some(range(10)))
        arcs, scores, summits, runs = [], [], [], []
        for seed in range(3 if setup.quick else n_seeds):
            found = _posterior(setup, table, exact=False, seed=seed)
            graphs = found.graphs(_DRAWS, seed)
            scores.append([gpubn.score(x, table, backend=setup.backend) for x in graphs])
            climb = gpubn.search.Tabu(start=graphs[np.argmax(scores[-1])])
            summits.append(setup.learn(table, climb).score)
            arcs.append(found.arcs.to_numpy())
            runs.append((found.seconds, found.converged))
        seconds, converged = map(np.array, zip(*runs, strict=True))
        best = max(searched, *summits)
        errors = abs(arcs - np.median(arcs, axis=0)).max(axis=(1, 2))
        below, short = best - np.max(scores, axis=1), best - np.array(summits)
        usual = np.median(below) + 3 * np.median(np.std(scores, axis=1))
        in_mode = (errors <= 0.1) & (below <= usual) & (short <= _SUMMIT_NATS)
        yield {"network": setup.label(name), "seeds": len(runs), "main mode": in_mode.sum()} | {
            "converged": converged.sum(),
            "converged elsewhere": (converged & ~in_mode).sum(),
            "largest arc from the median": errors.max(),
            "best draw below the best: median, worst, limit": [np.median(below), max(below), usual],
            "summit below the best: median, worst": [np.median(short), max(short)],
            "learn below the best": best - searched,
            "median seconds": np.median(seconds),
        }


def posterior_calibration(setup, networks=NETWORKS, sizes=(200, 1000, 5000), n_samples=3):
    """Shares are pooled over the tables. Errors and seconds are means."""
    _compile(setup)
    tables, pairs, other = [], [], gpubn.scores.BDeu(4, gamma=0.5)
    for name, n_rows, seed in product(*map(setup.some, (networks, sizes, range(n_samples)))):
        truth, frame = setup.sample(name, n_rows, seed)
        table = gpubn.Table(frame)
        first, second = (_posterior(setup, table, score=x, seed=seed) for x in ("auto", other))
        for method, (seconds, found) in {
            "posterior": (first.seconds, first),
            "bootstrap": _bootstrap(setup, table, score=first.criterion, seed=seed),
            "posterior by BDeu(4, gamma=0.5)": (second.seconds, second),
        }.items():
            keys = {"method": method, "network": setup.label(name), "rows": n_rows}
            figures, own = _beside_truth(found, truth)
            tables.append(keys | figures | {"seconds": seconds})
            pairs.append(own.assign(**keys))
    tables, pairs = pd.DataFrame(tables), pd.concat(pairs)
    for by in (["network", "method"], ["rows", "method"], ["method"]):
        for key, own in tables.groupby(by, sort=False):
            yield dict(zip(by, key, strict=True)) | _summary(
                own, pairs[(pairs[by] == key).all(axis=1)]
            )
    bins = np.take(_BINS, np.digitize(pairs.given, _BINS) - 1)
    curve = pairs.groupby(["method", bins]).agg(
        pairs=("true", "size"), given=("given", "mean"), true=("true", "mean")
    )
    yield from curve.rename_axis(["method", "from"]).reset_index().to_dict("records")
    if setup.plot:
        _draw(curve, setup.plot)


def _beside_truth(found, truth):
    """A table's figures, and each pair's probability of an edge beside whether it has one."""
    names, compared = [*found.arcs.index], gpubn.compare(found, truth)
    joined = nx.to_numpy_array(truth.graph.to_undirected(), names, dtype=bool, weight=None)
    paths = nx.to_numpy_array(nx.transitive_closure_dag(truth.graph), names, weight=None)
    once, sure = np.triu_indices(len(names), 1), found.ancestors.to_numpy() >= 0.9
    pairs = pd.DataFrame({"given": found.adjacencies.to_numpy()[once], "true": joined[once]})
    return {
        "squared error a true edge": ((pairs.given - pairs.true) ** 2).sum() / pairs.true.sum(),
        "missing or extra edges": len(compared.missing) + len(compared.extra),
        "shd": compared.shd,
        "converged": getattr(found, "converged", False),
        "sure paths": sure.sum(),
        "true paths": paths[sure].sum(),
    }, pairs


def _summary(tables, pairs):
    means = ["squared error a true edge", "missing or extra edges", "shd", "seconds"]
    record = {
        "tables": len(tables),
        "% true of adjacencies given 0.9": 100 * pairs.true[pairs.given >= 0.9].mean(),
        "% of true edges under 0.01": 100 * (pairs.given[pairs.true] < 0.01).mean(),
        "% true of ancestors given 0.9": 100
        * tables["true paths"].sum()
        / tables["sure paths"].sum(),
    } | tables[means].mean().to_dict()
    if tables.method.iloc[0] != "bootstrap":
        return record | {"converged": tables.converged.sum()}
    scaled = record["seconds"] * _DEFAULT_RESAMPLES / _RESAMPLES
    return record | {f"seconds for {_DEFAULT_RESAMPLES}, by scaling": scaled}


def _draw(curve, path):
    from matplotlib.figure import Figure
    from scipy.stats import beta

    figure = Figure((5.2, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect calibration")
    for method, style in (("posterior", "o-"), ("bootstrap", "s--")):
        own = curve.loc[method]
        axes.plot(own.given, own.true, style, label=method, ms=5)
        # Jeffreys' 95% interval, since the middle bins hold few pairs.
        counts = (own.pairs * share + 0.5 for share in (own.true, 1 - own.true))
        axes.fill_between(own.given, *beta.interval(0.95, *counts), alpha=0.15, linewidth=0)
    axes.set(xlabel="probability given to an edge", ylabel="share of those edges that are true")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False, title="Bands are 95% intervals")
    figure.savefig(path, dpi=100)


def _posterior(setup, table, **options):
    return gpubn.posterior(table, backend=setup.backend, **options)


def _bootstrap(setup, table, **options):
    began = time.perf_counter()
    found = gpubn.bootstrap(table, _RESAMPLES, backend=setup.backend, **options)
    return time.perf_counter() - began, found


def _compile(setup):
    for name in ("sachs", "child"):  # One is summed, and one sampled.
        table = gpubn.Table(setup.sample(name, 200)[1])
        _posterior(setup, table)
        _bootstrap(setup, table)


def _largest_difference(first, second):
    return float(abs(first.arcs - second.arcs).max(axis=None))
