"""Posteriors and samples given one set of evidence: exact where they can be, and else sampled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.conditionals.base import Values
from gpubn._network.evidence import Evidence
from gpubn._network.inference import approximate, ascent, exact, units
from gpubn._network.inference.approximate import Accuracy, Questions
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.factors import QUERY_LIMITS
from gpubn._network.inference.junction_tree import NoExactAnswer
from gpubn._network.inference.normal import Normals
from gpubn._network.inference.particles import LEAST_EFFECTIVE
from gpubn._network.inference.sampling import fill, forward_draws, known_lines
from gpubn._network.inference.values import CELLS_AT_ONCE, members, normalised
from gpubn._network.model import Lines, Model

SUMMARY = ("mean", "sd", "2.5%", "50%", "97.5%")
_LEVELS = np.array([0.025, 0.5, 0.975])
_HALVINGS = 80
_TYPICAL_ROWS = 100_000


class Method(NamedTuple):
    """How posteriors are to be found."""

    name: str
    accuracy: Accuracy
    seed: int


class Answer(NamedTuple):
    # The probability of each combination of states, or the SUMMARY of one continuous variable.
    values: Floats
    # If it was sampled: its `standard_error`, the effective `samples`, and the rows `drawn`.
    sampling: dict[str, float] | None = None


def posteriors(
    model: Model, questions: Questions, evidence: Evidence, method: Method
) -> list[Answer]:
    """A network of tables is sampled only on request, since its answers all have a formula."""
    found = {}
    for place, targets in enumerate(questions if method.name == "exact" else ()):
        try:
            if model.arities[targets[0]]:
                found[place] = Answer(exact.posterior(model, targets, evidence))
            else:
                (mixture,) = exact.mixtures(model, targets, evidence)
                found[place] = Answer(_of_mixture(model, targets[0], evidence, mixture))
        except NoExactAnswer:
            if model.is_tabular:
                raise
    if left := [place for place in range(len(questions)) if place not in found]:
        asked, rng = [questions[place] for place in left], np.random.default_rng(method.seed)
        answers, sizes = approximate.posteriors(model, asked, evidence, *method[:2], rng)
        for place, (values, error) in zip(left, answers, strict=True):
            if values.ndim > 1:
                values, error = _of_draws(
                    model, questions[place][0], evidence, values, sizes["samples"]
                )
            found[place] = Answer(values, {"standard_error": error, **sizes})
    return [found[place] for place in range(len(questions))]


def marginals(model: Model, evidence: Evidence, method: Method) -> list[Answer]:
    """Each variable's posterior, from one propagation if that will do."""
    if method.name == "exact":
        try:
            return _exact_marginals(model, evidence)
        except NoExactAnswer:
            if model.is_tabular:
                raise
    return posteriors(model, [[at] for at in range(len(model.variables))], evidence, method)


def sample(model: Model, n: int, evidence: Evidence, rng: np.random.Generator) -> Lines:
    """`n` independent rows given the evidence."""
    lines, ancestors = known_lines(model, evidence, n), model.ancestors(evidence.positions)
    try:
        exact.posterior_sampler(model, evidence, n)(lines, rng)
    except NoExactAnswer:
        approximate.draw_ancestors(model, evidence, lines, rng)
    fill(lines, forward_draws(model, [at for at in model.order if at not in ancestors], n), rng)
    return lines


def likeliest_row(model: Model, evidence: Evidence) -> Floats:
    """A network with scales has a search where there is no exact answer."""
    try:
        return exact.likeliest_row(model, evidence)
    except NoExactAnswer:
        if not model.has_scales:
            raise
    return ascent.likeliest_row(model, evidence)


def family_points(model: Model, children: Sequence[int]) -> list[tuple[list[Values], Floats]]:
    """For each family: values, and weights that sum to 1, that stand for its distribution.

    In a mixture of normals, each combination of states has its exact probability, means and
    covariances. That is all that a table or a linear regression depends on. Other rows are drawn.
    """
    families, ancestry = [model.families[at] for at in children], model.ancestry(children)
    cases = Cases.of_evidence(model, Evidence(), ancestry)
    count, n_points = cases.n_combinations[0], int(cases.n_numbers[0]) + 1
    is_small = count == 1 or count * n_points * len(model.variables) <= 8 * CELLS_AT_ONCE
    if is_small and count <= QUERY_LIMITS.piece and not cases.is_tilted[0]:
        normals = Normals(cases.with_every_state()[0])
        _, weights = normalised(normals.log_weights.repeat(n_points), np.zeros(1, np.int64))
        values = normals.points(n_points)
        return [(members(model, family, values), weights) for family in families]
    lines = [np.zeros(_TYPICAL_ROWS, dtype) for dtype in model.dtypes]
    fill(lines, forward_draws(model, ancestry, _TYPICAL_ROWS), np.random.default_rng(0))
    weights = np.full(_TYPICAL_ROWS, 1 / _TYPICAL_ROWS)
    return [([lines[at] for at in family], weights) for family in families]


def _exact_marginals(model: Model, evidence: Evidence) -> list[Answer]:
    advice, offsets = 'Use method="weighting", which needs little.', model.offsets
    chances = exact.marginals(model, evidence, advice) if offsets[-1] else np.zeros(0)
    mixtures = iter(exact.mixtures(model, model.continuous, evidence) if model.continuous else ())
    return [
        Answer(
            chances[start : start + arity]
            if arity
            else _of_mixture(model, at, evidence, next(mixtures))
        )
        for at, (start, arity) in enumerate(zip(offsets, model.arities, strict=False))
    ]


def _mean_and_sd(weights: Floats, means: Floats, sds: Floats | float) -> Sequence[float]:
    mean = float(means[0] + weights @ (means - means[0]))
    return mean, float(np.hypot.reduce(np.sqrt(weights) * np.hypot(means - mean, sds), initial=0.0))


def within(numbers: Floats, evidence: Evidence, at: int) -> Floats:
    """The evidence on a variable holds, even where its column never did."""
    return np.clip(numbers, *evidence.bounds[at]) if at in evidence.bounds else numbers


def _of_draws(
    model: Model, at: int, evidence: Evidence, draws: Floats, effective: float
) -> tuple[Floats, float]:
    """Also the standard error of the mean."""
    scores, groups, weights = draws
    levels = np.quantile(scores, _LEVELS, weights=weights, method="inverted_cdf")
    numbers = within(units.numbers(model, at, scores, levels[1]), evidence, at)
    quantiles = within(units.cells(model, at, levels, levels[1]), evidence, at)
    mean, sd = _mean_and_sd(weights, numbers, 0.0)
    errors = np.bincount(groups.astype(np.intp), weights * (numbers - mean))
    # A handful of heavy draws says nothing of the spread.
    least = (sd if effective >= LEAST_EFFECTIVE else numbers.std()) / effective
    return np.array([mean, sd, *quantiles]), float(max(np.hypot.reduce(errors, initial=0.0), least))


def _of_mixture(model: Model, at: int, evidence: Evidence, mixture: exact.Mixture) -> Floats:
    """A mixture's quantile lies between those of its components, and is found by bisection."""
    from scipy.special import ndtr, ndtri

    weights, means, sds = mixture
    each = means + sds * ndtri(_LEVELS)[:, None]
    low, high = each.min(axis=1), each.max(axis=1)
    for _ in range(_HALVINGS if (low < high).any() else 0):
        middle = (low + high) / 2
        is_below = ndtr((middle[:, None] - means) / sds) @ weights < _LEVELS
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    means, sds = units.moments(model, at, means, sds, high[1])
    summary = _mean_and_sd(weights, within(means, evidence, at), sds)
    return np.array([*summary, *within(units.cells(model, at, high, high[1]), evidence, at)])
