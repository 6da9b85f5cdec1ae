"""Posteriors and samples given one set of evidence: exact where they can be, and else sampled."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._network import exact
from gpubn._network.approximate import Accuracy
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.evidence import Evidence
from gpubn._network.junction_tree import TooLargeError
from gpubn._network.mixed.values import draw_forward
from gpubn._network.mixed.weighting import Block, Question, accepted_rows, effective_share, shares
from gpubn._network.model import MAX_TABLE_CELLS, Model
from gpubn._table.variable import Variable

SUMMARY = ("mean", "sd", "2.5%", "50%", "97.5%")
_LEVELS = np.array([0.025, 0.5, 0.975])
_HALVINGS = 80


class Answer(NamedTuple):
    # The probability of each combination of states, or the SUMMARY of one continuous variable.
    values: Floats
    # What it rests on, if it was sampled.
    sizes: dict[str, Any] | None = None


def answer(
    model: Model,
    targets: Sequence[int],
    evidence: Evidence,
    method: str,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> Answer:
    if len(targets) > 1 and (numeric := [at for at in targets if not model.arities[at]]):
        raise GpubnError(
            f"Variable {model.variables[numeric[0]].name!r} is continuous, so ask about it alone. "
            "For a joint distribution, use Network.sample with the same evidence."
        )
    question = Question(model, evidence, targets, rng)
    if method == "exact" and not question.size and model.arities[targets[0]]:
        with suppress(TooLargeError):
            if (part := discrete_part(question)) is not None:
                return Answer(exact.posterior(part[0], targets, part[1]))
    if method == "exact" and question.is_mixture_of_normals:
        return next(_of_mixture(question, [targets]))
    blocks = _accepted(question, rng) if method == "rejection" else question.blocks(effective_share)
    return _sampled(question, targets, blocks, accuracy)


def every_answer(
    model: Model, evidence: Evidence, method: str, accuracy: Accuracy, rng: np.random.Generator
) -> list[Answer]:
    every = range(len(model.variables))
    question = Question(model, evidence, every, rng)
    if method == "exact" and question.is_mixture_of_normals:
        return list(_of_mixture(question, [[at] for at in every]))
    return [answer(model, [at], evidence, method, accuracy, rng) for at in every]


def sample(model: Model, n: int, evidence: Evidence, rng: np.random.Generator) -> Floats:
    if evidence.shown:
        values = accepted_rows(Question(model, evidence, None, rng), n, rng)
    else:
        values = np.full((len(model.variables), n), np.nan)
    draw_forward(model, model.order, values, rng)
    return values


def discrete_part(question: Question) -> tuple[Model, Evidence] | None:
    """A network of tables with the same posterior, when no number is hidden.

    Each observed child becomes a binary variable, seen in a state that is as likely as its value.
    """
    model, is_hidden = question.model, question.relevant.hidden[:, 0]
    variables, parents, tables, observed = [], [], [], {}
    for at, variable in enumerate(model.variables):
        free = [x for x in model.parents[at] if is_hidden[x] and question.relevant.active[at, 0]]
        if math.prod(model.arities[x] for x in free) > MAX_TABLE_CELLS:
            return None
        table = _table(question, at)
        if not is_hidden[at]:
            # A target keeps its own states; any other observed variable needs only two.
            code = int(np.nan_to_num(question.row[at, 0])) if variable.arity > 1 else 0
            variable = variable if variable.arity else Variable(variable.name, (0, 1))
            table = np.where(np.arange(variable.arity) == code, table[..., None], 0.0)
            observed[at] = code
        variables.append(variable)
        parents.append(tuple(free))
        tables.append(ProbabilityTable(table))
    soft = {at: x for at, x in question.evidence.likelihoods.items() if is_hidden[at]}
    evidence = replace(question.evidence, observed=observed, likelihoods=soft)
    return Model(tuple(variables), tuple(parents), tuple(tables)), evidence


def _table(question: Question, child: int) -> Floats:
    """A family's density over its hidden members, up to a factor."""
    model, is_hidden = question.model, question.relevant.hidden[:, 0]
    if not question.relevant.active[child, 0]:
        return np.ones(())
    family = model.families[child]
    known = [None if is_hidden[at] else _plain(question, at) for at in family]
    logs = model.conditionals[child].log_factor(known)
    return np.asarray(np.exp(logs - np.nan_to_num(logs.max(), neginf=0.0)))


def _plain(question: Question, at: int) -> Any:
    return (int if question.model.arities[at] else float)(question.row[at, 0])


def _of_mixture(question: Question, questions: Sequence[Sequence[int]]) -> Iterator[Answer]:
    normals, logs = question.normals()
    weights = shares(logs, question.evidence)
    for targets in questions:
        values = normals.means[list(targets)]
        if question.model.arities[targets[0]]:
            yield Answer(_tally(question.model, targets, values, weights))
        else:
            yield Answer(_summary_of_normals(values[0], normals.sd(targets[0]), weights))


def _accepted(question: Question, rng: np.random.Generator) -> Iterator[Block]:
    """Rejection sampling: with no number observed, each weight is a probability."""
    if question.evidence.numbers:
        name = question.model.variables[min(question.evidence.numbers)].name
        raise GpubnError(
            f"Rejection sampling never draws the very number that was observed for {name!r}. "
            'Give a range as slice(low, high), or use method="weighting".'
        )
    for values, logs in question.forwards():
        yield values, np.where(logs + rng.standard_exponential(len(logs)) > 0, 0.0, -np.inf)


def _sampled(
    question: Question, targets: Sequence[int], blocks: Iterator[Block], accuracy: Accuracy
) -> Answer:
    is_discrete = bool(question.model.arities[targets[0]])
    drawn, all_logs = [], []
    log_sum = log_squares = -math.inf
    tally: Any = 0.0
    for values, logs in blocks:
        is_possible, found = logs > -np.inf, 0.0
        drawn.append(values[list(targets)][:, is_possible])
        all_logs.append(logs := logs[is_possible])
        before, log_sum = log_sum, float(np.logaddexp.reduce(logs, initial=log_sum))
        log_squares = float(np.logaddexp.reduce(2 * logs, initial=log_squares))
        if log_sum > -math.inf:
            found = effective = math.exp(2 * log_sum - log_squares)
            if is_discrete:
                added = _tally(
                    question.model, targets, drawn.pop(), np.exp(all_logs.pop() - log_sum)
                )
                tally = tally * math.exp(before - log_sum) + added
                found *= tally[tally > 0].min() if accuracy.relative else 1
            if found >= accuracy.needed:
                break
        question.give_up_unless_near(found, accuracy.needed, "Use a larger epsilon.")
    sizes = {"samples": effective, "drawn": question.n_drawn}
    if is_discrete:
        return Answer(tally / tally.sum(), sizes)
    weights = np.exp(np.concatenate(all_logs) - log_sum)
    return Answer(_summary_of_draws(np.hstack(drawn)[0], weights), sizes)


def _tally(model: Model, targets: Sequence[int], values: Floats, weights: Floats) -> Floats:
    shape = [model.arities[at] for at in targets]
    cells = np.ravel_multi_index(tuple(values.astype(np.intp)), shape)
    return np.bincount(cells, weights, math.prod(shape)).astype(np.float64)


def _mean_and_sd(means: Floats, sds: Floats | float, weights: Floats) -> tuple[float, float]:
    mean = float(means[0] + weights @ (means - means[0]))
    return mean, float(np.hypot.reduce(np.sqrt(weights) * np.hypot(means - mean, sds), initial=0.0))


def _summary_of_draws(numbers: Floats, weights: Floats) -> Floats:
    quantiles = np.quantile(numbers, _LEVELS, weights=weights, method="inverted_cdf")
    return np.array([*_mean_and_sd(numbers, 0.0, weights), *quantiles])


def _summary_of_normals(means: Floats, sds: Floats, weights: Floats) -> Floats:
    """A mixture's quantile lies between those of its components, and is found by bisection."""
    from scipy.special import ndtr, ndtri

    each = means + sds * ndtri(_LEVELS)[:, None]
    low, high = each.min(axis=1), each.max(axis=1)
    for _ in range(_HALVINGS if (low < high).any() else 0):
        middle = (low + high) / 2
        is_below = ndtr((middle[:, None] - means) / sds) @ weights < _LEVELS
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.array([*_mean_and_sd(means, sds, weights), *high])
