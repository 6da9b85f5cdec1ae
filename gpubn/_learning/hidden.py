"""Where EM starts when a variable is hidden.

Counts say nothing about such a variable, so they give all of its states the same tables, and EM
never leaves that symmetry. Random tables break it, and several tries escape poor local maxima.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import islice

import numpy as np

from gpubn._arrays import Codes
from gpubn._families import Dag
from gpubn._learning.parameters import EM_TOLERANCE, Step, Tally, em_steps
from gpubn._memory import require_memory
from gpubn._network.gaps import GappedRows
from gpubn._network.model import Model
from gpubn._network.probability_table import ProbabilityTable
from gpubn._network.sampling import fill_gaps
from gpubn._table.dataset import MISSING_CODE
from gpubn.scores import BDeu, Score
from gpubn.search._rules import Rules

# How many starts run, and for how many rounds; only the likeliest go on.
_HEATS = ((16, 15), (4, 60))
# A random start must beat the counted one by this many nats, or it has found nothing.
_MARGIN = 0.01


def hidden_variables(codes: Codes, dag: Dag) -> set[int]:
    """The parents that no row shows together with any of their children."""
    has_missing = codes.max(axis=1, initial=0) == MISSING_CODE
    parents, seen = set(), set()
    for child, own in enumerate(dag):
        for parent in (x for x in own if has_missing[x] and x not in seen):
            parents.add(parent)
            if (np.maximum(codes[parent], codes[child]) != MISSING_CODE).any():
                seen.add(parent)
    return parents - seen


def best_start(
    rows: Tally,
    counted: Model,
    prior: Score,
    random: np.random.Generator,
    tick: Callable[[], None] = lambda: None,
) -> Model:
    """The tables from which EM should go on: `counted`, unless a variable is hidden."""
    if not (hidden := hidden_variables(rows.codes, counted.parents)):
        return counted

    def after(n_rounds: int, model: Model) -> Step:
        for step in islice(em_steps(rows, model, prior), n_rounds):
            tick()
            if step.change <= EM_TOLERANCE:
                break
        return step

    models = [_perturbed(counted, hidden, rows, random) for _ in range(_HEATS[0][0])]
    for n_starts, n_rounds in _HEATS:
        steps = [after(n_rounds, model) for model in models[:n_starts]]
        steps.sort(key=lambda step: -step.log_likelihood)
        models = [step.model for step in steps]
    symmetric = after(sum(n_rounds for _, n_rounds in _HEATS), counted)
    return models[0] if steps[0].log_likelihood > symmetric.log_likelihood + _MARGIN else counted


def first_filling(
    rows: Tally,
    copies: Tally,
    edgeless: Model,
    rules: Rules,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> Codes:
    """The `copies` with their missing values drawn, for the first search of structural EM.

    A hidden variable that was drawn by itself would be noise, and get no edge. So it starts as a
    parent of the children that it must have or, if there are none, of all that it may have.
    """
    is_empty = rows.codes.min(axis=1) == MISSING_CODE
    parents: list[list[int]] = [[] for _ in is_empty]
    for hidden in np.flatnonzero(is_empty).tolist():
        required = rules.is_required[:, hidden]
        children = required if required.any() else rules.allowed[:, hidden] & ~is_empty
        for child in np.flatnonzero(children):
            parents[child].append(hidden)
    if not any(parents):
        return fill_gaps(edgeless, copies.codes.copy(), random)
    shapes = [[edgeless.arities[at] for at in (*own, child)] for child, own in enumerate(parents)]
    work = "The start for so many hidden variables"
    require_memory(32 * _HEATS[0][0] * sum(map(math.prod, shapes)), work, "Require their edges.")
    tables = [np.broadcast_to(*pair).copy() for pair in zip(edgeless.tables, shapes, strict=True)]
    symmetric = Model.of_tables(edgeless.variables, parents, tables)
    start = best_start(rows, symmetric, BDeu(), random, tick)
    return GappedRows(start, copies.codes, copies.intervened).completed(random)


def _perturbed(
    model: Model, hidden: Collection[int], rows: Tally, random: np.random.Generator
) -> Model:
    """Each family that holds a hidden variable gets its child's frequencies, times random noise."""
    tables = list(model.conditionals)
    for child, family in enumerate(model.families):
        if any(at in hidden for at in family):
            # In the variables' own order, so that the order of the columns does not matter.
            noise = random.gamma(2, size=[model.arities[at] for at in sorted(family)])
            noise = noise.transpose(np.argsort(np.argsort(family)))
            counts = np.bincount(rows.codes[child], rows.weights, MISSING_CODE)[
                : model.arities[child]
            ]
            tables[child] = ProbabilityTable.fit((counts + 1) * noise, 0)
    return replace(model, conditionals=tuple(tables))
