"""Drawing paths through time: from the first step, or onwards from what is known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._network.conditionals.base import Values, drawn_states
from gpubn._network.dynamic.process import Family, Process
from gpubn._network.inference.rows import many_copies
from gpubn._progress import report_progress

N_PATHS = 1024
# The weighted copies that stand for a history with missing values are worth at least so many.
_EFFECTIVE_COPIES = 256
_LEVELS = (np.arange(N_PATHS) + 0.5) / N_PATHS


def sampled(process: Process, n_units: int, steps: int, rng: np.random.Generator) -> list[Values]:
    """Each variable's codes or scores in independent subjects, in the shape (steps, subjects)."""
    lines = [np.empty((steps, n_units), np.uint8 if x.arity else float) for x in process.variables]
    samplers = [
        [family.conditional.sampler(n_units * steps) for family in process.families(step)]
        for step in range(process.lags + 1)
    ]
    for step in range(steps):
        report_progress()
        pairs = zip(process.families(step), samplers[min(step, process.lags)], strict=True)
        for (child, parents, _), sampler in pairs:
            if step and child in process.static:
                lines[child][step] = lines[child][0]
            else:
                sampler.draw([lines[x][step - lag] for x, lag in parents], lines[child][step], rng)
    return lines


class Drawn(NamedTuple):
    """One variable at one step, with the axes (subject, path) last."""

    # Counted from 0, which is the first step after the history.
    step: int
    variable: int
    values: Values
    # Given each path's parents: the chance of each state, or the median score. Only their spread
    # brings noise into an average, since each variable's own random numbers are evenly spaced.
    given_parents: Floats
    # For each subject, how many independent paths these are worth.
    n_effective: Floats


def onward(process: Process, known: Floats, steps: int, seed: int) -> Iterator[Drawn]:
    """`N_PATHS` paths for each subject of `known[step, variable, subject]`.

    The random numbers are evenly spaced quantiles in a random order, the same for each subject.
    So the means of a linear process are exact.
    """
    from scipy.special import ndtri

    rng, normals = np.random.default_rng(seed), ndtri(_LEVELS)
    normals /= normals.std()
    starts, n_effective = _completed(process, known, rng.permutation(_LEVELS))
    # An ordinal variable may have had a number between its states.
    are_codes = [bool(x.arity) and not x.ordinal for x in process.variables]
    slices = [
        [x.astype(np.uint8) if is_code else x for is_code, x in zip(are_codes, lines, strict=True)]
        for lines in starts
    ]
    shape = (known.shape[2], N_PATHS)
    for step in range(steps):
        report_progress()
        slices = [*slices[-process.lags :], list(slices[-1])]
        for family in process.families(len(known) + step):
            child, order = family.child, np.tile(rng.permutation(N_PATHS), shape[0])
            parents = [slices[-1 - lag][x] for x, lag in family.parents]
            if process.variables[child].arity:
                given = _chances(family, parents, len(order))
                drawn = drawn_states(given, _LEVELS[order]).astype(np.uint8)
            elif child in process.static:
                given, drawn = parents[0], parents[0]
            else:
                given = family.conditional.from_noise(parents, np.zeros(len(order)))
                drawn = family.conditional.from_noise(parents, normals[order])
            slices[-1][child] = drawn
            yield Drawn(step, child, drawn.reshape(shape), given.reshape(-1, *shape), n_effective)


def _chances(family: Family, parents: Sequence[Values], n_rows: int) -> Floats:
    own = np.zeros(n_rows, np.uint8)
    return np.exp(family.conditional.log_density_by_state([*parents, own], len(parents)))


def _completed(process: Process, known: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """[step, variable, subject and path]: the last steps, completed from the posterior.

    Also how many independent completions those of each subject are worth.
    """
    last, n_effective = known[-process.lags :], np.full(known.shape[2], float(N_PATHS))
    paths = last.reshape(-1, last.shape[2], 1).repeat(N_PATHS, axis=2)
    if len(incomplete := np.flatnonzero(np.isnan(last).any(axis=(0, 1)))):
        model = process.unrolled(len(known))
        values = known.reshape(-1, known.shape[2])[:, incomplete]
        wanted = range(len(values) - len(paths), len(values))
        for part in many_copies(model, values, wanted, N_PATHS, _EFFECTIVE_COPIES):
            if (part.log_totals == -np.inf).any():
                raise impossible_history()
            picks = np.searchsorted(
                part.shares.cumsum(), np.arange(len(part.sources))[:, None] + levels
            )
            paths[:, incomplete[part.sources]] = part.values[-len(paths) :, picks]
            squares = (part.shares**2).reshape(len(part.sources), -1).sum(axis=1)
            n_effective[incomplete[part.sources]] = np.minimum(1 / squares, N_PATHS)
    return paths.reshape(len(last), process.n, -1), n_effective


def impossible_history() -> GpubnError:
    return GpubnError(
        "A subject's history has probability zero in this network, so nothing follows from it."
    )
