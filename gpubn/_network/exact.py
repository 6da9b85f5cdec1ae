"""Exact answers for one set of evidence: posteriors, the best explanation, conditional draws."""

import math
from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.elimination import (
    Elimination,
    Evidence,
    Factor,
    log_max,
    log_sum,
    observed_factors,
)
from gpubn._network.model import Model
from gpubn._network.sampling import Drawer
from gpubn._network.triangulation import neighbours


def log_posterior(model: Model, targets: Sequence[int], evidence: Evidence) -> Floats:
    """ln P(targets, evidence) up to a constant, flattened with the last target varying fastest."""
    free = [at for at in targets if at not in evidence and model.arities[at] > 1]
    factors = observed_factors(model, model.ancestry([*targets, *evidence]), evidence)
    advice = 'Use method="weighting", which needs little memory, or ask about fewer variables.'
    logs = Elimination(model, evidence, _relevant(factors, free), advice, free).remainder()
    # An observed target keeps all its states, with all the weight on the observed one.
    shown = [at for at in targets if model.arities[at] > 1]
    answer = np.full([model.arities[at] for at in shown], -math.inf)
    answer[tuple(evidence.get(at, slice(None)) for at in shown)] = logs
    return answer.ravel()


def posterior(model: Model, targets: Sequence[int], evidence: Evidence) -> Floats:
    logs = log_posterior(model, targets, evidence)
    weights: Floats = np.exp(logs - logs.max())
    return weights / float(weights.sum())


def _relevant(factors: list[Factor], targets: Sequence[int]) -> list[Factor]:
    """Those joined to a target, or to a zero. The rest only scale the answer by a constant."""
    graph = neighbours(factor.scope for factor in factors)
    reached: set[int] = set()

    def spread(waiting: list[int]) -> None:
        while waiting:
            if (at := waiting.pop()) not in reached:
                reached.add(at)
                waiting.extend(graph[at])

    spread(list(targets))
    for scope, logs in factors:
        if scope[0] not in reached and logs.min() == -math.inf:
            spread([scope[0]])
    return [factor for factor in factors if factor.scope[0] in reached]


def best_explanation(model: Model, evidence: Evidence) -> list[int]:
    """Each variable's code in the most probable row that agrees with the evidence."""
    factors = observed_factors(model, model.order, evidence)
    advice = "Give more evidence, or take the likeliest row of a sample with this evidence."
    codes = [evidence.get(at, 0) for at in range(len(model.variables))]
    for variable, others, logs in Elimination(model, evidence, factors, advice).buckets(log_max):
        codes[variable] = int(logs.T[tuple(codes[at] for at in reversed(others))].argmax())
    return codes


def posterior_drawers(model: Model, evidence: Evidence, n_rows: int) -> list[Drawer]:
    """Steps that draw the evidence's ancestors from their posterior, however rare it is."""
    factors = observed_factors(model, model.ancestry(evidence), evidence)
    steps = []
    for variable, others, logs in Elimination(model, evidence, factors, "").buckets(log_sum):
        top = logs.max(axis=0)
        # An impossible combination is never reached, so any distribution will do for it.
        shifted = np.subtract(logs, top, out=np.zeros_like(logs), where=top > -math.inf)
        weights = np.exp(shifted, out=shifted)
        steps.append(Drawer(variable, others, np.moveaxis(weights, 0, -1), n_rows))
    return steps
