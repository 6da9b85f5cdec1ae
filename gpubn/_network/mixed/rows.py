"""Answers for every row of a table, and the weighted complete rows that EM works on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._network.mixed.normal import Normals, even_points
from gpubn._network.mixed.relevance import Relevance, relevance
from gpubn._network.mixed.states import cases, n_combinations
from gpubn._network.mixed.values import with_certainties
from gpubn._network.model import Model
from gpubn._progress import report_progress

# About how many weighted copies may stand for one row: in an answer, and in a round of EM.
COPIES_IN_ANSWERS, _COPIES_IN_EM = 512, 16
_MIN_POINTS = 4
_CELLS_AT_ONCE = 1 << 21


class Copies(NamedTuple):
    """Rows with their hidden values filled in several ways. A row's copies stand together."""

    rows: Integers
    values: Floats
    # Each copy's share of its row. They are all 0 if the row is impossible.
    shares: Floats
    # The distinct `rows`, and the log-density of each over the families that count.
    sources: Integers
    log_totals: Floats


def log_probabilities(model: Model, values: Floats, intervened: Positions | None = None) -> Floats:
    """The log-density of each row's observed values."""
    relevant = relevance(model, with_certainties(model, values), intervened=intervened)
    totals = np.empty(values.shape[1])
    for part in copies(model, values, relevant, COPIES_IN_ANSWERS):
        totals[part.sources] = part.log_totals
    return totals


def posteriors(model: Model, values: Floats, target: int) -> Floats:
    """[row, state] given each row's other values, or for a continuous target one column of means.

    It is NaN where the rest of the row is impossible. The target's line is overwritten.
    """
    values[target] = np.nan
    relevant = relevance(model, with_certainties(model, values), targets=[target])
    arity = model.arities[target]
    found = np.zeros((values.shape[1], arity or 1))
    for part in copies(model, values, relevant, COPIES_IN_ANSWERS):
        own = part.values[target]
        if arity:
            np.add.at(found, (part.rows, own.astype(np.intp)), part.shares)
        else:
            np.add.at(found[:, 0], part.rows, part.shares * own)
        found[part.sources[part.log_totals == -np.inf]] = np.nan
    return found


def completions(model: Model, values: Floats, intervened: Positions | None = None) -> Copies:
    """Complete copies of every row, whose weighted means and covariances are the posterior's."""
    relevant = relevance(model, values, range(len(values)), intervened=intervened)
    parts = list(copies(model, values, relevant, _COPIES_IN_EM, with_spread=True))
    return Copies(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def completed(
    model: Model,
    values: Floats,
    rng: np.random.Generator,
    intervened: Positions | None = None,
    limit: int = COPIES_IN_ANSWERS,
) -> Floats:
    """The rows with their missing values drawn from the posterior; NaN where that is impossible."""
    filled = with_certainties(model, values.copy())
    relevant = relevance(model, filled, range(len(values)), intervened=intervened)
    for part in copies(model, filled, relevant, limit, rng=rng):
        with np.errstate(divide="ignore"):
            keys = np.log(part.shares) + rng.gumbel(size=len(part.rows))
        last_of_each = np.searchsorted(part.rows, part.sources, side="right") - 1
        chosen = np.lexsort((keys, part.rows))[last_of_each]
        chosen = chosen[part.shares[chosen] > 0]
        filled[:, part.rows[chosen]] = part.values[:, chosen]
    return filled


def copies(
    model: Model,
    values: Floats,
    relevant: Relevance,
    limit: int,
    *,
    with_spread: bool = False,
    rng: np.random.Generator | None = None,
) -> Iterator[Copies]:
    """Hidden numbers stand at their means where that is enough, and else at `even_points`.

    With `with_spread` the means are never enough. With `rng` the numbers are drawn instead.
    """
    sizes = np.count_nonzero(relevant.hidden[np.array(model.arities) == 0], axis=0)
    n_cases = np.minimum(n_combinations(model, relevant.hidden), limit).astype(np.int64)
    n_points = sizes + 1 if with_spread else np.ones_like(sizes)
    share = np.maximum(limit >> np.frexp(n_cases - 1)[1], _MIN_POINTS)
    n_points = np.where(relevant.tilting.any(axis=0), np.maximum(share, sizes + 1), n_points)
    random = rng or np.random.default_rng(0)
    kinds = sizes * (n_points.max(initial=0) + 1) + n_points
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds == kind)
        size, count = int(sizes[alike[0]]), int(n_points[alike[0]])
        batch_of = np.cumsum(n_cases[alike]) * (len(values) * count + size**2) // _CELLS_AT_ONCE
        for rows in np.split(alike, np.flatnonzero(np.diff(batch_of)) + 1):
            report_progress()
            normals = Normals(
                model, cases(model, values[:, rows], relevant.at(rows), limit, random)
            )
            if rng is None:
                filled, tilts = normals.at_points(even_points(size, count))
            else:
                filled, tilts = normals.drawn(np.arange(len(normals.rows)).repeat(count), rng)
            logs = normals.log_weights.repeat(count) + tilts - np.log(count)
            yield _normalised(rows, normals.rows.repeat(count), filled, logs)


def _normalised(sources: Integers, owners: Integers, values: Floats, logs: Floats) -> Copies:
    starts = np.searchsorted(owners, np.arange(len(sources)))
    tops = np.maximum.reduceat(logs, starts)
    weights = np.exp(logs - np.where(tops > -np.inf, tops, 0)[owners])
    totals = np.maximum(np.add.reduceat(weights, starts), 1)
    return Copies(sources[owners], values, weights / totals[owners], sources, tops + np.log(totals))
