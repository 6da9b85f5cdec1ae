"""Drawing paths through time: from the first step, or onwards from what is known."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._network.conditionals import Conditional, LinearGaussian
from gpubn._network.conditionals.base import Values, drawn_states
from gpubn._network.dynamic.history import History
from gpubn._network.dynamic.inputs import When
from gpubn._network.dynamic.memory import Recall
from gpubn._network.dynamic.process import Family, Process
from gpubn._network.inference.rows import many_copies
from gpubn._progress import report_progress

N_PATHS = 1024
# The weighted copies that stand for a history with missing values are worth at least so many.
_EFFECTIVE_COPIES = 256
_LEVELS = (np.arange(N_PATHS) + 0.5) / N_PATHS
# With fewer degrees of freedom, Student's t has no variance.
_LEAST_DOF = 3.0


def sampled(process: Process, n_units: int, steps: int, rng: np.random.Generator) -> list[Values]:
    """Each variable's codes or scores in independent subjects, in the shape (steps, subjects)."""
    lines = [np.empty((steps, n_units), np.uint8 if x.arity else float) for x in process.variables]
    samplers = [
        [family.conditional.sampler(n_units * steps) for family in process.families(step)]
        for step in range(process.lags + 1)
    ]
    recalls: dict[int, Recall] = {}
    for step in range(steps):
        report_progress()
        pairs = zip(process.families(step), samplers[min(step, process.lags)], strict=True)
        for family, sampler in pairs:
            own, parents = lines[family.child], [lines[x][step - lag] for x, lag in family.parents]
            parents += family.inputs_at(When.entering(0).later(step), n_units)
            if step and family.child in process.static:
                own[step] = own[0]
            else:
                sampler.draw(parents, own[step], rng)
            if family.memory:
                recall = recalls.setdefault(family.child, Recall.blank(family.memory))
                innovations = own[step] - family.conditional.moments(parents, n_units)[0]
                own[step] += recall.expected
                recall.go_on(innovations)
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


class _Paths:
    """One number's regression on each subject's paths.

    Each path has coefficients and a spread of its own, drawn from their posterior.
    """

    def __init__(
        self, family: Family, history: History, normals: Floats, rng: np.random.Generator
    ) -> None:
        self._own, self._n = cast(LinearGaussian, family.conditional), len(history.depths)
        owners = np.arange(self._n).repeat(N_PATHS)
        self._recall = history.recalls[family.child].of(owners) if family.memory else None
        self._recent = history.spreads.get(family.child, np.ones(self._n))[owners]
        self._moves, self._spreads = None, np.ones(N_PATHS)
        if (errors := self._own.errors) is None or errors.root is None:
            return
        # Each path has its mirror image, so that the doubt moves no mean.
        directions = np.tile(normals[N_PATHS // 2 :], (errors.root.shape[2], 1))
        half = rng.permuted(directions, axis=1) * rng.choice([-1.0, 1.0], directions.shape)
        self._moves = errors.root @ rng.permutation(np.hstack([half, -half]), axis=1)
        if len(known := errors.dof[errors.dof > 0]):
            self._spreads = rng.permutation(_spreads(max(float(known.mean()), _LEAST_DOF)))

    def next(self, parents: Sequence[Values], normals: Floats) -> tuple[Floats, Floats]:
        """The score at the next step without its noise, and with it.

        A slope's error acts on the parent's mean over the paths, which is the delta method. On
        each path's own value it would compound, and the few explosive paths would rule the mean.
        """
        own, n, noise = self._own, self._n, normals * self._spreads
        noise = np.tile(noise - noise.mean(), n) * self._recent
        shifts = self._recall.expected if self._recall else np.zeros(len(noise))
        if self._moves is not None:
            means = [
                x if term.arity else x.reshape(n, -1).mean(axis=1).repeat(N_PATHS)
                for term, x in zip(own.terms, parents, strict=True)
            ]
            shifts = shifts + own.moved_means(means, self._moves, np.tile(np.arange(N_PATHS), n))
        given, drawn = (own.from_noise(parents, x, shifts) for x in (0 * noise, noise))
        if self._recall:
            self._recall.go_on(drawn - shifts - own.moments(parents, len(noise))[0])
        return given, drawn


@lru_cache(256)
def _spreads(dof: float) -> Floats:
    """Evenly spaced factors on a standard deviation, which make a normal noise Student's t."""
    from scipy.special import chdtri

    return np.asarray(np.sqrt(dof / chdtri(dof, _LEVELS)))


def onward(process: Process, history: History, steps: int, seed: int) -> Iterator[Drawn]:
    """`N_PATHS` paths for each subject. Their histories have one depth, and end at one time.

    The random numbers are evenly spaced quantiles in a random order, the same for each subject.
    So the means of a linear process are exact.
    """
    from scipy.special import ndtri

    rng, normals = np.random.default_rng(seed), ndtri(_LEVELS)
    normals /= normals.std()
    known, start = history.values, history.start
    starts, n_effective = _completed(process, known, start, rng.permutation(_LEVELS))
    # An ordinal variable may have had a number between its states.
    are_codes = [bool(x.arity) and not x.ordinal for x in process.variables]
    slices = [
        [x.astype(np.uint8) if is_code else x for is_code, x in zip(are_codes, lines, strict=True)]
        for lines in starts
    ]
    shape = (known.shape[2], N_PATHS)
    numbers: dict[Conditional, _Paths] = {}
    for step in range(steps):
        report_progress()
        slices = [*slices[-process.lags :], list(slices[-1])]
        for family in process.families(len(known) + step):
            child, own, order = family.child, family.conditional, rng.permutation(N_PATHS)
            parents = [slices[-1 - lag][x] for x, lag in family.parents]
            parents += family.inputs_at(start.later(len(known) + step), shape[0] * N_PATHS)
            drawn: Values
            if not isinstance(own, LinearGaussian):
                given = _chances(family, parents, shape[0] * N_PATHS)
                drawn = drawn_states(given, np.tile(_LEVELS[order], shape[0])).astype(np.uint8)
            elif child in process.static:
                given, drawn = parents[0], parents[0]
            else:
                numbers[own] = numbers.get(own) or _Paths(family, history, normals, rng)
                given, drawn = numbers[own].next(parents, normals[order])
            slices[-1][child] = drawn
            yield Drawn(step, child, drawn.reshape(shape), given.reshape(-1, *shape), n_effective)


def _chances(family: Family, parents: Sequence[Values], n_rows: int) -> Floats:
    own = np.zeros(n_rows, np.uint8)
    return np.exp(family.conditional.log_density_by_state([*parents, own], len(parents)))


def _completed(
    process: Process, known: Floats, start: When, levels: Floats
) -> tuple[Floats, Floats]:
    """[step, variable, subject and path]: the last steps, completed from the posterior.

    Also how many independent completions those of each subject are worth.
    """
    last, n_effective = known[-process.lags :], np.full(known.shape[2], float(N_PATHS))
    paths = last.reshape(-1, last.shape[2], 1).repeat(N_PATHS, axis=2)
    if len(incomplete := np.flatnonzero(np.isnan(last).any(axis=(0, 1)))):
        model = process.unrolled(len(known), start)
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
