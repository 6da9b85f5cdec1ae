"""What an answer depends on: the observations still to be made, and the tables' own numbers."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.evidence import Evidence, state_code
from gpubn._network.inference import exact
from gpubn._network.inference.relevance import relevant
from gpubn._network.labels import labels
from gpubn._network.model import Model
from gpubn._table import MISSING_CODE

_ADVICE = 'Give more evidence, or compare what query gives with method="weighting".'
# A derivative is a posterior divided by its parameter, so a parameter of zero is raised to this.
_ALMOST_ZERO = 1e-100
# What is left of a derivative or of information that is truly zero.
_ROUNDING, _TRACE_OF_ALMOST_ZERO = 1e-13, 1e-80


def information(model: Model, target: int, evidence: Evidence) -> pd.Series[float]:
    """I(target; X | evidence) for each unobserved X: one propagation for each target state."""
    model = _unordered(model)
    chances = exact.marginals(model, evidence, _ADVICE)
    of_target = chances[model.offsets[target] : model.offsets[target + 1]]
    terms = np.zeros_like(chances)
    for code in np.flatnonzero(of_target).tolist() if np.count_nonzero(of_target) > 1 else ():
        given = exact.marginals(model, evidence.supposing(target, code, len(of_target)), _ADVICE)
        possible = (given > 0) & (chances > 0)
        ratios = np.divide(given, chances, out=np.ones_like(given), where=possible)
        terms += of_target[code] * given * np.log(ratios)
    nats = np.add.reduceat(terms, model.offsets[:-1])
    nats[nats < 10 * np.finfo(np.float64).eps] = 0
    others = [at for at in range(len(nats)) if at != target and at not in evidence.observed]
    others.sort(key=lambda at: -nats[at])
    index = labels([model.variables[at].name for at in others], "variable")
    return pd.Series(nats[others], index, name="information")


def sensitivity(model: Model, target: int, state: object, evidence: Evidence) -> pd.DataFrame:
    """The derivative of P(target = state | evidence) by each cell of each table."""
    variable = model.variables[target]
    if (code := state_code(variable, state, "the question")) == MISSING_CODE:
        raise GpubnError(f"Name one of the states of {variable.name!r}, not {state!r}.")
    model, n_cells = _unordered(model), sum(table.size for table in model.tables)
    require_memory(400 * n_cells, "A row for each probability", "Learn with fewer parents.")
    exact.posterior(model, [target], evidence, _ADVICE)  # Refuses impossible evidence.
    found = _derivatives(model, target, code, evidence)
    derivatives = [found.get(at, np.zeros(x.shape)).ravel() for at, x in enumerate(model.tables)]
    frame = pd.DataFrame(_cells(model), columns=["variable", "state", "given"], dtype=object)
    frame["probability"] = np.concatenate([table.ravel() for table in model.tables])
    frame["derivative"] = every = np.concatenate(derivatives)
    # The two cells of a binary row tie, and rounding must not decide which comes first.
    order = np.argsort(-np.abs(every).astype(np.float32), kind="stable")
    return frame.iloc[order].reset_index(drop=True)


def _unordered(model: Model) -> Model:
    """The same tables. With ordinal variables, the engine would give up exact answers sooner."""
    if not model.has_scales:
        return model
    return replace(model, variables=tuple(variable.unscaled() for variable in model.variables))


def _derivatives(model: Model, target: int, code: int, evidence: Evidence) -> dict[int, Floats]:
    """For each table that matters. Two propagations serve all.

    With t the target's state, f a cell's family and θ its probability, the derivative with the
    rest of the row held still is P(t | e) · (P(f | t, e) − P(f | e)) / θ.
    """
    is_settled = target in evidence.observed or target in model.constants
    supposed = evidence.supposing(target, code, model.arities[target])
    if is_settled or not supposed.likelihoods[target].any():
        return {}
    floored = (ProbabilityTable(np.where(x == 0, _ALMOST_ZERO, x)) for x in model.tables)
    positive = replace(model, conditionals=tuple(floored))
    children = relevant(positive, [target], evidence)
    before = exact.family_posteriors(positive, children, evidence, _ADVICE)
    after = exact.family_posteriors(positive, children, supposed, _ADVICE)
    answer = before[target][..., code].sum()
    derivatives = {}
    for at in before:
        table, scale = model.table(at), answer / positive.table(at)
        alone = scale * (after[at] - before[at])
        derivative = alone - _mean_of_rest(alone, table)
        size = scale * (after[at] + before[at])
        noise = _ROUNDING * (size + _mean_of_rest(size, table)) + _TRACE_OF_ALMOST_ZERO
        if model.arities[at] > 1:
            derivatives[at] = np.where(np.abs(derivative) > noise, derivative, 0.0)
    return derivatives


def _mean_of_rest(values: Floats, table: Floats) -> Floats:
    """For each cell, the mean over the rest of its row, weighted as those cells move to make room.

    They move in proportion to their probabilities, or equally if those are all zero.
    """
    others = 1 - np.eye(table.shape[-1])
    rest, equal = table @ others, values @ others / max(len(others) - 1, 1)
    return np.asarray(np.divide((values * table) @ others, rest, out=equal, where=rest > 0))


def _cells(model: Model) -> list[tuple[Any, ...]]:
    """The variable, the state and the parents' states of each cell, in the order of the tables."""
    cells = []
    for variable, positions in zip(model.variables, model.parents, strict=True):
        parents = [model.variables[at] for at in positions]
        for states in itertools.product(*(parent.states for parent in parents)):
            given = {parent.name: state for parent, state in zip(parents, states, strict=True)}
            cells += [(variable.name, state, given.copy()) for state in variable.states]
    return cells
