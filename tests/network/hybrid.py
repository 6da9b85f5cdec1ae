"""Small networks with regressions, written as JSON, and their answers from a fine grid."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import log_softmax
from scipy.stats import norm

import gpubn


def flag(name, parents, *, table=None, logits=None):
    local = {"table": table} if logits is None else {"form": "logistic", "coefficients": [logits]}
    return {"name": name, "parents": parents, "states": ["no", "yes"], **local}


def number(name, parents, coefficients, sd=1):
    local = {"form": "additive", "coefficients": [coefficients], "sd": [sd]}
    return {"name": name, "parents": parents, "states": [], "continuous": True, **local}


def chain(n, first, link):
    """The flags d0 → d1 → …, each with the same table."""
    links = [flag(f"d{at}", [f"d{at - 1}"], table=link) for at in range(1, n)]
    return [flag("d0", [], table=[1 - first, first]), *links]


def network(entries):
    with tempfile.TemporaryDirectory() as folder:
        document = {"format": "gpubn-network", "version": 2, "variables": entries}
        (path := Path(folder, "network.json")).write_text(json.dumps(document))
        return gpubn.load(path)


def random_entries(seed):
    """Five flags and three numbers, parents first. Some tables are extreme, or have zeros."""
    rng, entries = np.random.default_rng(seed), []
    for at, is_number in enumerate(rng.permutation(8) < 3):
        chosen = [entries[x] for x in rng.permutation(at)[: rng.integers(1, 4)]]
        name, parents = f"v{at}", [entry["name"] for entry in chosen]
        if is_number:
            entries.append(number(name, parents, rng.normal(0, 0.8, len(parents) + 1).tolist()))
        elif all("continuous" not in entry for entry in chosen):
            yes = rng.choice([0, 0.001, 0.3, 0.6, 0.99], [2] * len(parents))
            entries.append(flag(name, parents, table=np.stack([1 - yes, yes], -1).tolist()))
        else:
            entries.append(
                flag(name, parents, logits=rng.normal(0, 1.5, len(parents) + 1).tolist())
            )
    return entries


def on_grid(entries, evidence, step=0.2, reach=12):
    """Each variable's value at the points of a grid, and their joint probability or density."""
    axes = {}
    for entry in entries:
        if (given := evidence.get(entry["name"])) is None:
            is_flag = bool(entry["states"])
            axes[entry["name"]] = [0, 1] if is_flag else np.arange(-reach + step / 2, reach, step)
        else:
            axes[entry["name"]] = [given == "yes" if entry["states"] else given]
    values = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True))
    chances = 1.0
    for entry in entries:
        own, parents = values[entry["name"]], [values[name] for name in entry["parents"]]
        if "table" in entry:
            chances = chances * np.array(entry["table"])[*(x.astype(int) for x in (*parents, own))]
            continue
        ((intercept, *slopes),) = entry["coefficients"]
        linear = intercept + sum(itertools.starmap(np.multiply, zip(slopes, parents, strict=True)))
        if entry["states"]:
            logs = log_softmax(np.stack([0 * linear, linear]), axis=0)
            chances = chances * np.exp(np.where(own, logs[1], logs[0]))
        else:
            chances = (
                chances * norm.pdf(own, linear, entry["sd"][0]) * (step if own.size > 1 else 1)
            )
    return values, chances


def mean(entries, evidence, target, **grid):
    """A number's posterior mean, or a flag's chance of "yes"."""
    values, chances = on_grid(entries, evidence, **grid)
    return float((values[target] * chances).sum() / chances.sum())
