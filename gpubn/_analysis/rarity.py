"""How unusual each row is: Soltani's four measures, and its probability under a network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpubn._analysis.projection import isolation, project
from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._graphs import Graph, as_dag
from gpubn._learning.fit import fit
from gpubn._learning.learn import learn
from gpubn._names import Name
from gpubn._network import rows
from gpubn._network.model import Model
from gpubn._network.sampling import forward_codes
from gpubn._scoring.counter import Counter
from gpubn._table import Data, as_table
from gpubn._table.encoded import GAP
from gpubn._table.recode import row_codes

METHODS = ("network", "reference", "centre", "frequency", "projection")
_TAIL_SAMPLES = 50_000
_MOST_BLAMED = 3
# A cell is blamed only if the rest of its row gives it less than this chance.
_BLAMED_BELOW = 0.2


def rarity(
    data: Data,
    method: str = "network",
    *,
    reference: Mapping[Any, Name] | None = None,
    graph: Graph | None = None,
    backend: str = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """For each row: its `rarity`, its `rank` (1 is rarest), and its place `x`, `y` in a projection.

    Args:
        data: As for `learn`. The result keeps its index.
        method: `"network"` is −ln P(row), and adds `tail_probability`, the chance that the network
            draws a row as rare, and `blame`, the columns that fit the rest of the row least.
            `"reference"` counts the cells that differ from an ideal row. `"centre"` is the
            distance from the mean one-hot row. `"frequency"` sums −ln of each cell's share of
            its column. `"projection"` is the mean distance to the ten nearest rows in the plane.
        reference: The ideal row, for some or all columns. By default, the commonest states.
        graph: The network's graph. By default it is learned.
        backend: As for `learn`.
        seed: For the search and the tail probabilities.

    >>> rows = pd.DataFrame({"a": [0] * 50 + [1] * 51, "b": [0] * 50 + [1] * 50 + [0]})
    >>> int(rarity(rows)["rank"].idxmin())
    100
    """
    check_choice("method", method, METHODS)
    for option, value, needed in (
        ("reference", reference, "reference"),
        ("graph", graph, "network"),
    ):
        if value is not None and method != needed:
            raise GpubnError(f"{option} is used only by the method {needed!r}. Leave it out.")
    random, table = np.random.default_rng(check_whole("seed", seed)), as_table(data)
    encoded = table._encoded
    counter = Counter(replace(encoded, intervened=None), backend)
    counts = [counter.table([at]) for at in range(len(encoded.variables))]
    shares = [own / (own.sum() or 1) for own in counts]
    points, extras = project(encoded, shares), dict[str, Any]()

    if method == "network":
        dag = learn(table, backend=backend, seed=seed).graph if graph is None else as_dag(graph)
        model, codes = fit(dag, table, backend=backend)._model, encoded.codes[encoded.shown]
        values = -rows.log_probabilities(model, codes)
        extras = {"tail_probability": _tails(model, codes, random), "blame": _blame(model, codes)}
    elif method == "reference":
        ideal = np.array([own.argmax() for own in shares])
        if reference is not None:
            ideal = row_codes(encoded.variables, reference, "reference")
        differs = (np.arange(GAP) != ideal[:, None]) & (ideal[:, None] != GAP)
        values = _summed(encoded.codes, differs.astype(np.float64))
    elif method == "centre":
        values = np.sqrt(np.abs(_summed(encoded.codes, (1 - 2 * p + p @ p for p in shares))))
    elif method == "frequency":
        values = _summed(encoded.codes, (-np.log(np.where(p > 0, p, 1)) for p in shares))
    else:
        values = isolation(points, encoded.weights)

    frame = pd.DataFrame({"rarity": values + 0.0}, index=table._row_index)
    frame["rank"] = frame["rarity"].round(9).rank(method="min", ascending=False).to_numpy(np.int64)
    frame = frame.assign(**extras, x=points[:, 0], y=points[:, 1])
    frame.attrs["gpubn"] = "rarity"
    return frame


def _summed(codes: Codes, costs: Iterable[Floats]) -> Floats:
    """Each row's total of its states' costs. An open gap costs nothing."""
    totals = np.zeros(codes.shape[1])
    for column, cost in zip(codes, costs, strict=True):
        totals += np.pad(cost, (0, GAP + 1 - len(cost))).take(column)
    return totals


def _tails(model: Model, codes: Codes, random: np.random.Generator) -> Floats:
    drawn = np.sort(rows.log_probabilities(model, forward_codes(model, _TAIL_SAMPLES, random)))
    firsts, kinds = rows.distinct_rows(codes)
    codes = codes[:, firsts]
    if codes.max() == GAP:
        from gpubn._network.gaps import GappedRows

        # The drawn rows are whole, so these must be too.
        codes = GappedRows(model, codes).completed(random)
    as_rare = np.searchsorted(drawn, rows.log_probabilities(model, codes) + 1e-9)
    return np.asarray((as_rare[kinds] + 1) / (_TAIL_SAMPLES + 1))


def _blame(model: Model, codes: Codes) -> list[tuple[Name, ...]]:
    firsts, kinds = rows.distinct_rows(codes)
    codes, every = np.ascontiguousarray(codes[:, firsts]), np.arange(len(firsts))
    lowest = np.full((_MOST_BLAMED, len(firsts)), _BLAMED_BELOW)
    blamed = np.full(lowest.shape, -1)
    for at in range(len(codes)):
        own = codes[at].copy()
        chances = rows.posteriors(model, codes, at)[every, np.where(own == GAP, 0, own)]
        codes[at], chances[own == GAP], column = own, 1, np.full(len(own), at)
        for place in range(_MOST_BLAMED):
            lower = chances < lowest[place]
            lowest[place, lower], chances[lower] = chances[lower], lowest[place, lower]
            blamed[place, lower], column[lower] = column[lower], blamed[place, lower]
    names = [tuple(model.index.names[at] for at in row if at >= 0) for row in blamed.T.tolist()]
    return [names[kind] for kind in kinds.tolist()]
