"""How well a network does on the test rows, which have the scales and bins of its training rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import warn
from gpubn._network.inference.rows import Estimate, log_probabilities, posteriors, values_of
from gpubn._network.model import Model
from gpubn._table import MISSING_CODE, Dataset

# Smaller shares of a column's range are errors of rounding, and no step between its values.
_ROUNDING = 1e-9
# A cut that lies this share of a step below a value counts as that value.
_SLACK = 0.01


class Measures(NamedTuple):
    by_name: dict[str, float]
    # The answers behind them, which say whether they had to be sampled.
    estimates: list[Estimate]


def measure(model: Model, train: Dataset, test: Dataset, target: int | None) -> Measures:
    """The model's variables are those of the rows, and then any latent ones.

    Missing values are summed out, and what an intervention set is not judged.
    """
    if n_latent := len(model.variables) - len(test.variables):
        codes = np.pad(test.codes, ((0, n_latent), (0, 0)), constant_values=MISSING_CODE)
        test = replace(test.with_codes(codes), variables=model.variables)
    logs = log_probabilities(model, values_of(test), test.intervened)
    found = {"log_likelihood": _log_likelihood(logs.values, train, test)}
    if target is None:
        return Measures(found, [logs])
    if is_number := test.variables[target].is_measurement:
        has_value = np.isfinite(test.numbers_of(target))
    else:
        has_value = test.observed_codes(target) != MISSING_CODE
    test = test.take(has_value & test.counts_for(target))
    answers = posteriors(model, values_of(test), target, test.intervened)
    if is_number:
        found |= _of_numbers(answers.values, train, test, target)
    else:
        found |= _of_classes(answers.values, test, target)
    if np.isnan(list(found.values())).any():
        warn("No held-out row could be judged by its target, so that fold has NaN.")
    return Measures(found, [logs, answers])


def _log_likelihood(logs: Floats, train: Dataset, test: Dataset) -> float:
    """Every number counts by its density in its own units, whichever way it was modelled."""
    for at, variable in enumerate(test.variables):
        if variable.cuts is not None:
            seen = train.ranked(at).seen(train.weights)
            logs += log_densities(test.numbers_of(at), variable.cuts, *seen) * test.counts_for(at)
        elif variable.continuous and (scale := variable.scale):
            own = scale.log_slope(numbers := test.numbers_of(at))
            if scale.masses:  # Their probability is spread over one step, as a bin's would be.
                step = _step(train.ranked(at).seen(train.weights)[0])
                own -= math.log(step) * scale.is_mass(scale.forward(numbers))
            logs += own * test.counts_for(at)
    if np.isneginf(logs).any():
        warn(
            "Some held-out rows have probability zero, since their training rows lack such a "
            "combination. Fit with a prior, so that nothing is impossible."
        )
    return _mean(logs, test)


def _of_classes(chances: Floats, test: Dataset, target: int) -> dict[str, float]:
    chances = _among_first(chances, test.variables[target].without_missing_state().arity)
    own = chances[np.arange(test.n_rows), test.codes[target]]
    with np.errstate(divide="ignore"):
        losses = -np.log(own)
    hits = (chances.argmax(axis=1) == test.codes[target]) & (own > 0)
    return {"accuracy": _mean(hits * 1.0, test), "log_loss": _mean(losses, test)}


def _of_numbers(answers: Floats, train: Dataset, test: Dataset, target: int) -> dict[str, float]:
    """The prediction is the posterior mean, in which a bin counts as its training values' mean."""
    predicted = answers[:, 0]
    if (cuts := test.variables[target].cuts) is not None:
        means = _bin_means(cuts, *train.ranked(target).seen(train.weights))
        chances = _among_first(answers, len(means))
        predicted = np.where(chances.any(axis=1), chances @ means, np.nan)
    return {"rmse": math.sqrt(_mean((predicted - test.numbers_of(target)) ** 2, test))}


def _among_first(chances: Floats, n_states: int) -> Floats:
    """Given that the target is in one of its first states; all 0 if that is impossible."""
    first = chances[:, :n_states]
    totals = first.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(first, totals, out=np.zeros_like(first), where=totals > 0))


def _mean(values: Floats, rows: Dataset) -> float:
    return float(np.average(values, weights=rows.weights)) if len(values) else math.nan


def _bin_means(cuts: tuple[float, ...], seen: Floats, counts: Floats) -> Floats:
    """A bin that has no training value counts as its middle or, at an end, as its cut."""
    seen, counts = seen[np.isfinite(seen)], counts[np.isfinite(seen)]
    ends = np.pad(cuts, 1, mode="edge") if cuts else np.zeros(2)
    bins, middles = np.searchsorted(cuts, seen), (ends[:-1] + ends[1:]) / 2
    sums, totals = (np.bincount(bins, x, len(middles)) for x in (seen * counts, counts))
    return np.asarray(np.divide(sums, totals, out=middles, where=totals > 0))


def _step(seen: Floats) -> float:
    """The precision to which these rising numbers were written."""
    steps = np.diff(seen)
    return float(steps[steps > _ROUNDING * (seen[-1] - seen[0])].min()) if len(steps) else 1.0


def log_densities(numbers: Floats, cuts: tuple[float, ...], seen: Floats, counts: Floats) -> Floats:
    """ln p(number | its bin), and 0 for NaN. The training values `seen` rise, and have `counts`.

    It makes likelihoods under different bins comparable. Each bin's probability is spread evenly
    over it. The first and last bin end at the least and the greatest training value, but keep the
    share of one row for a tail beyond it.
    """
    seen, counts = seen[np.isfinite(seen)], counts[np.isfinite(seen)]
    if not len(seen):
        return np.zeros(len(numbers))
    # A value stands for all within half a step, so a bin that holds only 0 has a width too.
    step = _step(seen)
    inner = seen[0] + (np.floor((np.array(cuts) - seen[0]) / step + _SLACK) + 0.5) * step
    low, high = min([seen[0] - step / 2, *inner[:1]]), max([seen[-1] + step / 2, *inner[-1:]])
    widths = np.maximum(np.diff([low, *inner, high]), step)

    in_bins = np.bincount(np.searchsorted(cuts, seen), counts, len(widths))
    n_tails = np.bincount([0, len(cuts)], minlength=len(widths))
    tail_shares = 1 / np.maximum(in_bins + n_tails, 1)
    body_shares = 1 - n_tails * tail_shares

    # Infinity has a bin but no density, like a missing value.
    is_finite = np.isfinite(numbers)
    numbers, logs = numbers[is_finite], np.zeros(len(numbers))
    bins = np.searchsorted(cuts, numbers)
    beyond = np.maximum((low - numbers) * (bins == 0), (numbers - high) * (bins == len(cuts)))
    in_body = (beyond <= 0) & (body_shares[bins] > 0)
    # The tail is so heavy that one outlier cannot outweigh all other rows.
    scale = seen[-1] - seen[0] + step
    heights = np.where(in_body, (body_shares / widths)[bins], tail_shares[bins] / scale)
    logs[is_finite] = np.log(heights) - 2 * np.log1p(beyond.clip(0) / scale)
    return logs
