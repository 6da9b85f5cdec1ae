"""The likeliest whole row where no exact answer is in reach, by iterated conditional modes.

Several rows start from a particle filter's best draws, and each value in turn moves to wherever it
is likeliest given the rest (Besag 1986). That ends on a peak, which need not be the highest.
"""

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.evidence import Evidence
from gpubn._network.inference import particles
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.normal import Normals
from gpubn._network.inference.values import log_densities, members
from gpubn._network.model import Model
from gpubn._table import Scale

_STARTS, _MAX_SWEEPS, _LEAST_GAIN = 16, 30, 1e-5
# The moves that a number tries, in posterior standard deviations. Staying comes first.
_MOVES = np.append(0, np.outer([-1, 1], 0.5 ** np.arange(-1, 11)))


def likeliest_row(model: Model, evidence: Evidence) -> Floats:
    case = Cases.of_evidence(model, evidence, range(len(model.variables)))
    swept = next(particles.stream(case, np.random.default_rng(0)))
    values = swept.slots.values(swept.draws, np.arange(1))
    spreads = values.std(axis=1)
    values = values[:, np.argsort(-_heights(case, values))[:_STARTS]]
    # One number at a time cannot climb a narrow ridge, but the normal's mean is on top of it.
    normal = case.take(np.zeros(_STARTS, np.int64))
    normal.values[case.hidden_states] = values[case.hidden_states]
    values = np.hstack([values, Normals(normal).means])
    for at in model.continuous:
        values[at] = (model.variables[at].scale or Scale()).censored(values[at])
    best = -np.inf
    for _ in range(_MAX_SWEEPS):
        for at in swept.slots.order:
            values[at] = _best_move(case, values, at, spreads[at])
        heights = _heights(case, values)
        if not heights.max() > best + _LEAST_GAIN:
            break
        best = heights.max()
    return np.asarray(values[:, heights.argmax()])


def _heights(case: Cases, values: Floats) -> Floats:
    logs = log_densities(case.model, values, case.active.repeat(values.shape[1], axis=1))
    for at, likelihood in case.evidence.log_likelihoods.items():
        logs += likelihood[values[at].astype(np.intp)]
    return logs


def _best_move(case: Cases, values: Floats, at: int, spread: float) -> Floats:
    model, n_rows = case.model, values.shape[1]
    if model.arities[at]:
        tried = np.arange(float(model.arities[at]))[:, None].repeat(n_rows, axis=1)
    else:
        scale = model.variables[at].scale or Scale()
        masses = scale.forward([mass.number for mass in scale.masses])[:, None]
        tried = scale.censored(values[at] + spread * _MOVES[:, None])
        tried = np.vstack([tried, masses.repeat(n_rows, axis=1)])
    logs, rows = np.zeros(tried.shape), np.tile(np.arange(n_rows), len(tried))
    for child in (at, *model.children[at]):
        family = members(model, model.families[child], values, rows)
        family[model.families[child].index(at)] = tried.ravel().astype(model.dtypes[at])
        logs += model.conditionals[child].log_density(family).reshape(tried.shape)
    if at in case.evidence.likelihoods:
        logs += case.evidence.log_likelihoods[at][:, None]
    return np.asarray(tried[logs.argmax(axis=0), np.arange(n_rows)])
