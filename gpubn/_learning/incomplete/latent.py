"""Where EM starts when a variable is latent.

Counts say nothing about such a variable, so they give all of its states the same tables, and EM
never leaves that symmetry. Random tables break it, and several tries escape poor local maxima.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._families import Dag
from gpubn._memory import require_memory
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.em import Expectation
from gpubn._network.model import Model
from gpubn._table import MISSING_CODE, Dataset
from gpubn.search._rules import Rules

# How many starts run, and for how many steps; only the likeliest go on.
_HEATS = ((16, 15), (4, 60))
# A random start must beat the symmetric one by this many nats, or it has found nothing.
_MARGIN = 0.01
_POWER_STEPS = 3


def best_start(
    rows: Dataset,
    symmetric: Model,
    after: Callable[[int, Model], Expectation],
    random: np.random.Generator,
) -> Model:
    """The tables from which EM should go on: `symmetric`, unless a variable is latent.

    `after` runs at most so many steps of EM from a model.
    """
    if not (latent := _latent_variables(rows.codes, symmetric.parents)):
        return symmetric
    models = [_perturbed(symmetric, latent, rows, random) for _ in range(_HEATS[0][0])]
    for n_starts, n_steps in _HEATS:
        # One more E-step judges the last M-step.
        ends = [after(n_steps + 1, model) for model in models[:n_starts]]
        ends.sort(key=lambda end: -end.log_likelihood)
        models = [end.model for end in ends]
    to_beat = after(sum(n_steps for _, n_steps in _HEATS), symmetric).log_likelihood + _MARGIN
    return models[0] if ends[0].log_likelihood > to_beat else symmetric


def with_latent_parents(edgeless: Model, rows: Dataset, rules: Rules) -> Model:
    """The network from which structural EM starts.

    A latent variable that was drawn by itself would be noise, and get no edge. So it starts as a
    parent of the children that it must have or, if there are none, of all that it may have.
    """
    is_latent = rows.codes.min(axis=1) == MISSING_CODE
    parents: list[list[int]] = [[] for _ in is_latent]
    for latent in np.flatnonzero(is_latent).tolist():
        required = rules.is_required[:, latent]
        children = required if required.any() else rules.allowed[:, latent] & ~is_latent
        for child in np.flatnonzero(children):
            parents[child].append(latent)
    shapes = [[edgeless.arities[at] for at in (*own, child)] for child, own in enumerate(parents)]
    work = "The start for so many hidden variables"
    require_memory(32 * _HEATS[0][0] * sum(map(math.prod, shapes)), work, "Require their edges.")
    tables = [np.broadcast_to(*pair).copy() for pair in zip(edgeless.tables, shapes, strict=True)]
    return Model.of_tables(edgeless.variables, parents, tables)


def equal_groups(values: Floats, n_groups: int, random: np.random.Generator) -> Floats:
    """A latent variable's first states where some families are regressions.

    They cut the rows, `values[variable, row]`, along a direction in which those vary widely.
    """
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= np.where((sd := centred.std(axis=1, keepdims=True)) > 0, sd, 1.0)
    along = np.asarray(random.normal(size=values.shape[1]))
    for _ in range(_POWER_STEPS):
        along = centred.T @ (centred @ along) / len(along)
    return np.floor(np.argsort(np.argsort(along)) * n_groups / len(along))


def _latent_variables(codes: Codes, dag: Dag) -> set[int]:
    """The parents that no row shows together with any of their children."""
    has_missing = codes.max(axis=1, initial=0) == MISSING_CODE
    parents, seen = set(), set()
    for child, own in enumerate(dag):
        for parent in (x for x in own if has_missing[x] and x not in seen):
            parents.add(parent)
            if (np.maximum(codes[parent], codes[child]) != MISSING_CODE).any():
                seen.add(parent)
    return parents - seen


def _perturbed(
    model: Model, latent: Collection[int], rows: Dataset, random: np.random.Generator
) -> Model:
    """Each family that holds a latent variable gets its child's frequencies, times random noise."""
    tables = list(model.conditionals)
    for child, family in enumerate(model.families):
        if any(at in latent for at in family):
            # In the variables' own order, so that the order of the columns does not matter.
            noise = random.gamma(2, size=[model.arities[at] for at in sorted(family)])
            noise = noise.transpose(np.argsort(np.argsort(family)))
            counts = np.bincount(rows.codes[child], rows.weights, MISSING_CODE)
            table = (counts[: model.arities[child]] + 1) * noise
            tables[child] = ProbabilityTable(table / table.sum(axis=-1, keepdims=True))
    return replace(model, conditionals=tuple(tables))
