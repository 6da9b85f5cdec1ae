"""How well a network does on the test rows, which have the scales and bins of its training rows."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import warn
from gpubn._network.conditionals.base import Values
from gpubn._network.inference.rows import Estimate, log_probabilities, posteriors, values_of
from gpubn._network.labels import categorical
from gpubn._network.model import Model
from gpubn._table import MISSING_CODE, Dataset

# Smaller shares of a column's range are errors of rounding, and no step between its values.
_ROUNDING = 1e-9
# A cut that lies this share of a step below a value counts as that value.
_SLACK = 0.01
# Of the 53 in a probability.
_SURE_BITS = 40


class Measures(NamedTuple):
    by_name: dict[str, float]
    # The answers behind them, which say whether they had to be sampled, and their rows' places in
    # the raw table.
    estimate: Estimate
    places: Integers
    predictions: pd.DataFrame | None = None


def measure(model: Model, train: Dataset, test: Dataset) -> Measures:
    """Missing values are summed out, and what an intervention set is not judged."""
    logs = log_probabilities(model, _values(model, test), test.intervened)
    return Measures(
        {"log_likelihood": _log_likelihood(logs.values, train, test)}, logs, test.raw_rows
    )


def measure_target(
    model: Model, train: Dataset, test: Dataset, target: int, baseline: Floats
) -> Measures:
    """Every test row has the target, and the `baseline`'s answer."""
    variable = test.variables[target]
    answers = posteriors(model, _values(model, test), target, test.intervened)
    columns: dict[str, Any]
    if variable.is_measurement:
        truth, means = test.numbers_of(target), _means(answers.values, train, target)
        figures = [{"rmse": _mean((x - truth) ** 2, test) ** 0.5} for x in (means, baseline[:, 0])]
        columns = {"observed": truth, "predicted": means, "baseline_predicted": baseline[:, 0]}
    else:
        variable = variable.without_missing_state()
        chances, baseline = map(_rounded, (_among_first(answers.values, variable.arity), baseline))
        figures = [_of_classes(x, test, target) for x in (chances, baseline)]
        codes = {"observed": test.codes[target], "predicted": chances.argmax(axis=1)}
        columns = {name: categorical(variable, x.astype(np.uint8)) for name, x in codes.items()}
        for prefix, own in (("", chances), ("baseline_", baseline)):
            names = (f"{prefix}P({variable.name}={state})" for state in variable.states)
            columns |= dict(zip(names, own.T, strict=True))
    if not test.n_rows:
        warn("No held-out row could be judged by its target, so that fold has NaN.")
    elif math.isnan(figures[0].get("auc", 0)):
        warn("All held-out rows are of one class, so that fold has no AUC. Ask for fewer folds.")
    found = figures[0] | {f"baseline_{name}": x for name, x in figures[1].items()}
    predictions = pd.DataFrame({"weight": test.row_weights, **columns}, test.raw_rows)
    return Measures(found, answers, test.raw_rows, predictions)


def _values(model: Model, rows: Dataset) -> Values:
    """The model's variables are those of the rows, and then any latent ones."""
    values, n_latent = values_of(rows), len(model.variables) - len(rows.variables)
    blank = MISSING_CODE if values.dtype == np.uint8 else np.nan
    return np.pad(values, ((0, n_latent), (0, 0)), constant_values=blank)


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


def _rounded(chances: Floats) -> Floats:
    """So that rows tie if a network gives them the same answer by different sums."""
    fractions, exponents = np.frexp(chances)
    return np.asarray(np.ldexp(np.rint(np.ldexp(fractions, _SURE_BITS)), exponents - _SURE_BITS))


def _of_classes(chances: Floats, test: Dataset, target: int) -> dict[str, float]:
    is_own = test.codes[target][:, None] == np.arange(chances.shape[1])
    with np.errstate(divide="ignore"):
        losses = -np.log(own := chances[is_own])
    hits = (chances.argmax(axis=1) == test.codes[target]) & (own > 0)
    # Of two classes only the second counts, since the first says the same again.
    judged = slice(chances.shape[1] == 2, None)
    pairs = zip(chances.T[judged], is_own.T[judged], strict=True)
    aucs = [_auc(x, flags, test.row_weights) for x, flags in pairs if flags.any() > flags.all()]
    return {
        "accuracy": _mean(hits * 1.0, test),
        "log_loss": _mean(losses, test),
        "auc": float(np.mean(aucs or math.nan)),
        "brier": _mean(((chances - is_own)[:, judged] ** 2).sum(axis=1), test),
    }


def _auc(chances: Floats, is_case: Flags, weights: Floats) -> float:
    """The chance that a case is ranked above another row. A tie counts as a half."""
    ranks = np.unique(chances, return_inverse=True)[1]
    cases, others = (np.bincount(ranks, weights * flags) for flags in (is_case, ~is_case))
    return float(cases @ (others.cumsum() - others / 2) / (cases.sum() * others.sum()))


def _means(answers: Floats, train: Dataset, target: int) -> Floats:
    """The posterior means, in which a bin counts as its training values' mean."""
    if (cuts := train.variables[target].cuts) is None:
        return answers[:, 0]
    means = _bin_means(cuts, *train.ranked(target).seen(train.weights))
    chances = _among_first(answers, len(means))
    return np.where(chances.any(axis=1), chances @ means, np.nan)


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
