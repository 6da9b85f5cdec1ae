"""How well a fold's network does on the rows that were held out."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import warn
from gpubn._network.conditionals import Conditional, LinearGaussian, ProbabilityTable
from gpubn._network.inference.rows import log_probabilities, posteriors, values_of
from gpubn._network.model import Model
from gpubn._prediction.densities import log_densities
from gpubn._prediction.folds import rows_at, weights_of
from gpubn._prediction.splits import Split
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.rebinning import Ranked, class_codes, with_spreads
from gpubn._table.spread import bin_means
from gpubn._table.variable import MISSING_STATE


def log_likelihood(model: Model, split: Split, ranked: Mapping[int, Ranked]) -> float:
    """The mean for a row. Missing values are summed out, and what was set is not judged."""
    places = np.flatnonzero(split.held)
    rows = rows_at(split.dataset, places, split.held[places])
    logs = log_probabilities(model, values_of(rows), rows.intervened).values
    for at, column in ranked.items():
        cuts = rows.variables[at].cuts or ()
        within = log_densities(column.numbers()[places], cuts, *column.seen(split.training))
        logs += within if rows.intervened is None else within * (rows.intervened != at)
    if np.isneginf(logs).any():
        warn(
            "Some held-out rows have probability zero, since their training rows lack such a "
            "combination. Fit with a prior, so that nothing is impossible."
        )
    return _mean(logs, weights_of(rows))


def of_classes(model: Model, split: Split, target: int) -> dict[str, float]:
    variable = split.dataset.variables[target]
    has_class = class_codes(variable, split.dataset.codes[target]) != MISSING_CODE
    rows = _judged(split, target, has_class)[1]
    n_classes = variable.arity - (MISSING_STATE in variable.states[-1:])
    chances, classes = _posteriors(model, rows, target, n_classes), rows.codes[target]
    own = chances[np.arange(rows.n_rows), classes]
    with np.errstate(divide="ignore"):
        losses = -np.log(own)
    hits = (chances.argmax(axis=1) == classes) & (own > 0)
    weights = weights_of(rows)
    return {"accuracy": _mean(hits * 1.0, weights), "log_loss": _mean(losses, weights)}


def of_numbers(model: Model, split: Split, target: int, numbers: Floats) -> dict[str, float]:
    """The prediction is the posterior mean, in which a bin counts as its training values' mean."""
    variable = split.dataset.variables[target]
    places, rows = _judged(split, target, np.isfinite(numbers))
    if variable.continuous:
        predicted = _posteriors(model, rows, target, 0)[:, 0]
    else:
        known = with_spreads(split.dataset, {target: Ranked.of_numbers(numbers)}, split.training)
        means = bin_means(known.variables[target])
        chances = _posteriors(model, rows, target, len(means))
        predicted = np.where(chances.any(axis=1), chances @ means, np.nan)
    return {"rmse": math.sqrt(_mean((predicted - numbers[places]) ** 2, weights_of(rows)))}


def _judged(split: Split, target: int, has_value: Flags) -> tuple[Integers, Dataset]:
    """The held-out rows in which the target was observed, and not set."""
    is_judged = has_value & (split.held > 0)
    if split.dataset.intervened is not None:
        is_judged &= split.dataset.intervened != target
    places = np.flatnonzero(is_judged)
    return places, rows_at(split.dataset, places, split.held[places])


def _posteriors(model: Model, rows: Dataset, target: int, n_states: int) -> Floats:
    """Given that the target is in one of its first states; all 0 if that is impossible.

    A continuous target has no states, and gets one column of means.
    """
    found = np.zeros((rows.n_rows, n_states or 1))
    set_ones = np.full(rows.n_rows, -1) if rows.intervened is None else rows.intervened
    for set_one in np.unique(set_ones).tolist():
        alike = np.flatnonzero(set_ones == set_one)
        own, part = _cut_off(model, set_one), rows_at(rows, alike, np.ones(len(alike)))
        found[alike] = posteriors(own, values_of(part), target).values[:, : n_states or 1]
    if not n_states:
        return found
    totals = found.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(found, totals, out=np.zeros_like(found), where=totals > 0))


def _cut_off(model: Model, at: int) -> Model:
    """The model in which this variable says nothing about its parents."""
    if at < 0:
        return model
    arity, conditionals = model.arities[at], list[Conditional](model.conditionals)
    if arity:
        conditionals[at] = ProbabilityTable(np.full(arity, 1 / arity))
    else:
        conditionals[at] = LinearGaussian((), False, np.zeros((1, 1)), np.ones(1))
    parents = (*model.parents[:at], (), *model.parents[at + 1 :])
    return replace(model, parents=parents, conditionals=tuple(conditionals))


def _mean(values: Floats, weights: Floats) -> float:
    return float(np.average(values, weights=weights)) if len(values) else math.nan
