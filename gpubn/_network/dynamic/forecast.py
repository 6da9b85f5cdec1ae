"""Each variable's distribution at the steps after a history: exact while that is cheap."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._memory import require_memory
from gpubn._network.dynamic.history import History
from gpubn._network.dynamic.paths import N_PATHS, Drawn, impossible_history, onward
from gpubn._network.dynamic.process import Process
from gpubn._network.inference import rows
from gpubn._network.inference.queries import SUMMARY
from gpubn._network.inference.triangulation import least_degree, neighbours
from gpubn._network.inference.units import raw_cells, raw_numbers
from gpubn._network.model import Model
from gpubn._table import Variable

# Beyond so many cells for one answer, or variables in the unrolled network, paths cost less.
_MAX_EXACT_CELLS, _MAX_EXACT_VARIABLES = 20_000, 400
_VALUES_AT_ONCE = 1 << 22
# Those of the `SUMMARY`.
QUANTILES = (0.025, 0.5, 0.975)


class Forecast(NamedTuple):
    # For each target, [subject, step, state], or the SUMMARY of a continuous one on the last axis.
    answers: dict[int, Floats]
    # The largest standard error of a probability or a mean; None if no path was drawn.
    error: float | None


def forecast(
    process: Process, history: History, targets: Sequence[int], steps: int, seed: int
) -> Forecast:
    widths = {at: process.variables[at].arity or len(SUMMARY) for at in targets}
    n_subjects, errors = len(history.depths), []
    work = f"A forecast of {steps:,} steps for {n_subjects:,} subjects"
    require_memory(24 * n_subjects * steps * sum(widths.values()), work, "Ask for fewer steps.")
    answers = {at: np.empty((n_subjects, steps, width)) for at, width in widths.items()}
    block = max(_VALUES_AT_ONCE // (N_PATHS * process.n * (process.lags + 1)), 1)
    for alike in _groups(process, history):
        own, n_exact = history.of(alike), 0
        while n_exact < steps and (found := _exactly(process, own, targets, n_exact)):
            for at, chances in found.items():
                answers[at][alike, n_exact] = chances
            n_exact += 1
        for first in range(0, len(alike) if n_exact < steps else 0, block):
            part = slice(first, first + block)
            for drawn in onward(process, history.of(alike[part]), steps, seed):
                if drawn.variable in answers and drawn.step >= n_exact:
                    variable = process.variables[drawn.variable]
                    answers[drawn.variable][alike[part], drawn.step] = _summary(drawn, variable)
                    errors.append(_standard_error(drawn, variable))
    return Forecast(answers, max(errors, default=None))


def _groups(process: Process, history: History) -> Iterable[Integers]:
    """The subjects that share an unrolled network."""
    keys = [
        history.depths,
        *{x.since_entry: x.ticks(history.when) for x in process.inputs}.values(),
    ]
    members: dict[tuple[float, ...], list[int]] = {}
    for at, key in enumerate(zip(*(own.tolist() for own in keys), strict=True)):
        members.setdefault(key, []).append(at)
    return map(np.array, members.values())


def _exactly(
    process: Process, history: History, targets: Sequence[int], step: int
) -> dict[int, Floats] | None:
    """The posteriors at one step, unless they need numbers or would cost too much."""
    known, n = history.values, process.n
    n_steps = len(known) + step + 1
    if n * n_steps > _MAX_EXACT_VARIABLES or not all(x.arity for x in process.variables):
        return None
    model, offset = process.unrolled(n_steps, history.start), n * (n_steps - 1)
    codes = np.full((n * n_steps, known.shape[2]), np.nan)
    codes[: n * len(known)] = known.reshape(-1, known.shape[2])
    is_hidden = np.isnan(codes).any(axis=1)
    observed = np.flatnonzero(~np.isnan(codes).all(axis=1)).tolist()
    if not all(_is_cheap(model, is_hidden, [*observed, offset + at]) for at in targets):
        return None
    found = {at: rows.posteriors(model, codes, offset + at) for at in targets}
    if any(np.isnan(own.values).any() for own in found.values()):
        raise impossible_history()
    if any(own.errors is not None for own in found.values()):
        return None
    return {at: own.values for at, own in found.items()}


def _is_cheap(model: Model, is_hidden: Flags, wanted: Sequence[int]) -> bool:
    families = (model.families[child] for child in model.ancestry(wanted))
    n_cells = 0
    for at, others in least_degree(neighbours([x for x in f if is_hidden[x]] for f in families)):
        n_cells += math.prod(model.arities[x] for x in (at, *others))
        if n_cells > _MAX_EXACT_CELLS:
            return False
    return True


def _standard_error(drawn: Drawn, variable: Variable) -> float:
    """As if the paths were independent. Their evenly spaced random numbers do better."""
    averaged = (
        raw_numbers(variable, drawn.given_parents) if variable.continuous else drawn.given_parents
    )
    errors = averaged.std(axis=-1) / np.sqrt(drawn.n_effective)
    # A rare course that no path took may still have about one path's share.
    return max(float(errors.max()), bool(variable.arity) / N_PATHS)


def _summary(drawn: Drawn, variable: Variable) -> Floats:
    if variable.arity:
        return np.asarray(drawn.given_parents.mean(axis=2).T)
    quantiles = np.quantile(drawn.values, QUANTILES, axis=1, method="hazen")
    numbers = raw_numbers(variable, drawn.values, quantiles[1, :, None])
    cells = raw_cells(variable, quantiles, quantiles[1])
    return np.column_stack([numbers.mean(axis=1), numbers.std(axis=1), *cells])
