"""A particle filter, for all that has no formula or is too large to sum.

It draws a case's hidden values one after another, each from its own family, and weights each
particle by the evidence as it comes in. A first sweep does no more, and that is often enough.
Each further sweep is guided by a `LookAhead` that is fitted to the last one, and now and then
replaces light particles by copies of heavy ones (Doucet and Johansen 2011).

The random numbers of the first two hidden values form a lattice, so with no more than those, a
sweep is a quadrature rule. The particles live on separate islands, whose disagreement gives the
standard error. Without a generator the numbers are fixed, and a case's answer is its own affair.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import listing
from gpubn._network.conditionals.base import drawn_states
from gpubn._network.inference import elimination
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.look_ahead import LookAhead
from gpubn._network.inference.slots import Slots
from gpubn._network.inference.truncated import truncated_normal
from gpubn._network.inference.values import CELLS_AT_ONCE, batches, log_densities
from gpubn._progress import report_progress
from gpubn._regression.censored import log_interval

Found = TypeVar("Found")

ISLANDS = 8
# How the particles grow from sweep to sweep, while a case has no more cells than the most.
_GROWTH, _MOST_CELLS = (2, 2, 2, 2, 2, 2, 4), 1 << 21
# With fewer effective particles than this, even the standard error is a guess.
LEAST_EFFECTIVE = 10
# A case settles for its error once its cells times its effective particles are so many. In a
# network with scales, where most incomplete rows come here, it settles sooner.
_SETTLED, _SETTLED_WITH_SCALES = 100 << 14, 100 << 12
_LEAST_ANCHORS, _MOST_ANCHORS = 16, 64
# About so many of a particle's states are drawn evenly, so that a rare cause shows by its weight.
_EXPLORED_STATES = 0.3
# An island is resampled when no greater share of it is effective.
_RESAMPLED_BELOW = 0.3
# One set of evidence is tuned on sweeps of so many particles, until this share is effective.
_PILOT_PARTICLES, _GOOD_SHARE = 1 << 10, 0.35
_MAX_PILOTS, _IDLE_PILOTS = 20, 4
_BLOCK_PARTICLES = 1 << 13
# The arrays of so many stay in the cache.
_PARTICLES_AT_ONCE = 1 << 14


class Particles:
    """One sweep. Each case has `n` particles, a power of 2, and its islands stand in turn."""

    def __init__(
        self, slots: Slots, n: int, ahead: LookAhead | None, rng: np.random.Generator | None
    ) -> None:
        self.slots, self.n, self._ahead, self._rng = slots, n, ahead, rng
        cases, model = slots.cases, slots.model
        self.draws = np.zeros((len(cases), slots.size + 1, n))
        self.draws[:, 0] = 1
        # [case, particle]: the weights, whose mean is the case's density, and the first ancestors.
        self.logs = log_densities(model, cases.values, cases.complete)[:, None].repeat(n, axis=1)
        self._origins: Integers | None = None
        step = max(_PARTICLES_AT_ONCE // n, 1)
        with np.errstate(all="ignore"):
            for at in slots.order:
                lacking = np.flatnonzero(cases.hidden[at])
                for start in range(0, len(lacking), step):
                    self._advance(at, lacking[start : start + step])
        self.logs[np.isnan(self.logs)] = -np.inf
        # [case, island, particle]: the shares within each island, and the islands' log-densities.
        self._within, self._islands = _shares(self.logs.reshape(len(cases), ISLANDS, -1))
        self._between, self.log_totals = _shares(self._islands)

    @cached_property
    def shares(self) -> Floats:
        """[case, particle]. They sum to 1, or to 0 if no particle is possible."""
        return (self._within * self._between[:, :, None]).reshape(self.logs.shape)

    @cached_property
    def lineages(self) -> Floats:
        """The shares of all that descend from each first particle, which count as one draw."""
        if self._origins is None:
            return self.shares
        flat = np.bincount(self._origins.ravel(), self.shares.ravel(), self.logs.size)
        return flat.reshape(self.logs.shape).astype(np.float64)

    @cached_property
    def effective(self) -> Floats:
        """How many independent draws each case's particles are worth."""
        squares = np.einsum("ij,ij->i", self.lineages, self.lineages)
        return np.asarray((squares > 0) / np.maximum(squares, 1 / self.n))

    @property
    def least_errors(self) -> Floats:
        """The share of the posterior that every particle may have missed."""
        return 0.5 / np.maximum(self.effective, 1)

    def log_errors(self) -> Floats:
        """The standard errors of `log_totals`."""
        errors = self._between.std(axis=1, ddof=1) * math.sqrt(ISLANDS)
        # Where one island outweighs all the others, that would never pass 1.
        gaps = np.nan_to_num(self._islands - self.log_totals[:, None], neginf=0)
        wild = np.abs(gaps).mean(axis=1) * (self.effective < LEAST_EFFECTIVE)
        return np.asarray(np.maximum(np.maximum(errors, wild), self.least_errors))

    def means(self, x: Floats) -> tuple[Floats, Floats]:
        """The posterior means of `x[..., case, particle]`, and their standard errors."""
        x = np.broadcast_to(x, (*x.shape[:-1], self.n)).reshape(*x.shape[:-1], ISLANDS, -1)
        first = x[..., :1, :1]
        own = np.einsum("...ijk,ijk->...ij", x - first, self._within)
        means = (own * self._between).sum(axis=-1, keepdims=True)
        # A light island still shows how far off a heavy one may be.
        weights = np.maximum(self._between, 1 / ISLANDS) * (self._islands > -np.inf)
        variances = ((weights * (own - means)) ** 2).sum(axis=-1) * ISLANDS / (ISLANDS - 1)
        return (first[..., 0] + means)[..., 0], np.sqrt(variances)

    def line(self, at: int) -> Floats:
        """[case, particle], of one variable."""
        (line,) = self.slots.lines([at], np.arange(len(self.logs)), self.draws)
        return line.reshape(self.logs.shape)

    def chances(self, at: int) -> Floats:
        """[state, case, particle], given the rest of each particle. That has less noise."""
        cases, model = self.slots.cases, self.slots.model
        logs = np.zeros((model.arities[at], *self.logs.shape))
        for child in (at, *model.children[at]):
            if len(own := np.flatnonzero(cases.active[child])):
                logs[:, own] += self.slots.log_densities_by_state(at, child, own, self.draws)
        weights = np.exp(logs - np.maximum(logs.max(axis=0), np.finfo(np.float64).min))
        return np.asarray(weights / np.maximum(weights.sum(axis=0), 1))

    def picked(self, n: int, rng: np.random.Generator | None = None) -> Floats:
        """[case, slot, draw]: so many particles, each as often as its weight deserves."""
        offsets = rng.random((len(self.logs), n)) if rng else np.full((1, n), 0.5)
        return np.take_along_axis(self.draws, _picks(self.shares, offsets)[:, None], axis=2)

    def anchors(self) -> Floats:
        """As `picked`, but no weight exceeds that of the last of the heaviest few."""
        n = min(max(self.n // _LEAST_ANCHORS, _LEAST_ANCHORS), _MOST_ANCHORS, self.n)
        caps = np.partition(self.logs, -n, axis=1)[:, -n, None]
        logs = np.where(
            self.logs > -np.inf, np.minimum(self.logs, np.maximum(caps, -1e300)), -np.inf
        )
        logs[logs.max(axis=1) == -np.inf] = 0
        picks = _picks(_shares(logs)[0], np.full((1, n), 0.5))
        return np.take_along_axis(self.draws, picks[:, None], axis=2)

    def _advance(self, at: int, cases: Integers) -> None:
        slots, places, ahead = self.slots, self.slots.of[at, cases], self._ahead
        uniforms = _points(self.n, 1 << slots.size.bit_length())[places - 1]
        if self._rng:
            uniforms += self._rng.random((len(cases), ISLANDS)).repeat(self.n // ISLANDS, axis=1)
            uniforms = np.maximum(uniforms - (uniforms >= 1), 1e-16)
        (self._draw_state if slots.model.arities[at] else self._draw_number)(at, cases, uniforms)
        if (
            ahead
            and (is_due := (places % ahead.stride == 0) & (places < slots.counts[cases])).any()
        ):
            due = cases[is_due]
            self._resample(due, ahead.promises(due, places[is_due], self.draws))

    def _draw_state(self, at: int, cases: Integers, uniforms: Floats) -> None:
        """In proportion to its family, those that it completes, and the look-ahead."""
        slots, places = self.slots, self.slots.of[at, cases]
        logs = np.zeros((slots.model.arities[at], *uniforms.shape))
        logs += slots.log_densities_by_state(at, at, cases, self.draws)
        for child, part in slots.completed_by(at, cases):
            logs[:, part] += slots.log_densities_by_state(at, child, cases[part], self.draws)
        guided, is_possible = logs, logs > -np.inf
        if self._ahead:
            pulls, precisions = self._ahead.at(cases, places, self.draws)
            codes = np.arange(len(logs))[:, None, None] - self._ahead.centres[cases, places, None]
            guided = logs + codes * (pulls - precisions * codes / 2)
        is_possible |= ~is_possible.any(axis=0)  # The particle is lost, whatever is drawn.
        # A chance that underflows must still count as possible.
        chances = np.exp(np.fmax(guided - guided.max(axis=0), -600)) * is_possible
        chances /= chances.sum(axis=0)
        is_awaited = (slots.last[slots.model.children[at]][:, cases] > places).any(axis=0)
        exploring = (is_awaited * _EXPLORED_STATES / slots.counts[cases])[:, None]
        chances *= 1 - exploring
        chances += is_possible * (exploring / is_possible.sum(axis=0))
        self.draws[cases, places] = states = drawn_states(chances, uniforms)
        own, chances = (np.take_along_axis(x, states[None], axis=0)[0] for x in (logs, chances))
        self.logs[cases] += own - np.log(chances)

    def _draw_number(self, at: int, cases: Integers, uniforms: Floats) -> None:
        """Its noise is drawn from a normal, or from either of two, within any range given."""
        from scipy.special import ndtri

        slots, places, shape = self.slots, self.slots.of[at, cases], uniforms.shape
        own, bounds = slots.model.conditionals[at], slots.cases.evidence.ranges.get(at)
        parents = slots.lines(slots.model.parents[at], cases, self.draws)
        # Wider draws reach the tails, and make the integrand vanish at the lattice's edges.
        widths = np.sqrt(1 + 4 / slots.counts[cases, None] ** 1.5)
        normals, shares = [(np.zeros(1), widths)], np.zeros(1)
        if self._ahead:
            centres, narrowing = self._guided_noise(at, cases, parents, self._ahead)
            shares = self._ahead.plain_shares[cases, places, None]
            normals = [(centres, widths * narrowing), *normals[: int(shares.any())]]
        centres, widths = normals[0]
        if len(normals) > 1:
            is_plain = uniforms < shares
            uniforms = np.where(is_plain, uniforms / shares, (uniforms - shares) / (1 - shares))
            centres, widths = (
                np.where(is_plain, 0, centres),
                np.where(is_plain, normals[1][1], widths),
            )
        if bounds is None:
            ends, noise = [], centres + widths * ndtri(uniforms)
        else:
            ends = [own.to_noise(parents, np.full(uniforms.size, x)).reshape(shape) for x in bounds]
            low, high = ((end - centres) / widths for end in ends)
            noise = centres + widths * truncated_normal(low, high, uniforms)
        densities = [
            -(((noise - centre) / width) ** 2) / 2
            - np.log(width)
            - (log_interval(*((end - centre) / width for end in ends)) if ends else 0)
            for centre, width in normals
        ]
        if len(normals) > 1:
            densities[0] = np.logaddexp(
                densities[0] + np.log1p(-shares), densities[1] + np.log(shares)
            )
        numbers = own.from_noise(parents, noise.ravel()).reshape(shape)
        self.draws[cases, places] = numbers if bounds is None else numbers.clip(*bounds)
        self.logs[cases] -= noise**2 / 2 + densities[0]
        for child, part in slots.completed_by(at, cases):
            self.logs[cases[part]] += slots.log_densities(child, cases[part], self.draws)

    def _guided_noise(
        self, at: int, cases: Integers, parents: list[Floats], ahead: LookAhead
    ) -> tuple[Floats, Floats]:
        """The noise's mean and sd under the look-ahead, if the number is a line in its noise."""
        own, places = self.slots.model.conditionals[at], self.slots.of[at, cases]
        pulls, precisions = ahead.at(cases, places, self.draws)
        means, slopes = (x.reshape(pulls.shape) for x in own.moments(parents, pulls.size))
        centres = ahead.centres[cases, places, None]
        if not own.is_normal:
            # The line is a chord around the point at which a normal number would be expected.
            sd = (precisions + slopes**-2) ** -0.5
            guesses = means + (pulls - precisions * (means - centres)) * sd**2
            low, high = (
                own.to_noise(parents, x.ravel()).reshape(sd.shape)
                for x in (guesses - sd, guesses + sd)
            )
            slopes = 2 * sd / np.maximum(high - low, 1e-15)
            if (scale := self.slots.model.variables[at].scale) and scale.masses:
                slopes = np.where(scale.is_mass(guesses), ahead.slopes[cases, places, None], slopes)
                guesses = scale.censored(guesses)
            means = guesses - slopes * (low + high) / 2
        tightness = 1 + precisions * slopes**2
        return slopes * (pulls - precisions * (means - centres)) / tightness, tightness**-0.5

    def _resample(self, cases: Integers, promises: Floats) -> None:
        size = self.n // ISLANDS
        promises = (promises - promises.max(axis=1, keepdims=True)).reshape(-1, size)
        logs = np.nan_to_num(
            self.logs[cases].reshape(-1, size) + promises, nan=-np.inf, neginf=-np.inf
        )
        shares, totals = _shares(logs)
        poor = np.flatnonzero((shares**2).sum(axis=1) * size * _RESAMPLED_BELOW > 1)
        if not len(poor):
            return
        offsets = self._rng.random((len(poor), 1)) if self._rng else np.full((1, 1), 0.5)
        picks = _picks(shares[poor], offsets.repeat(size, axis=1))
        own, islands = cases[poor // ISLANDS], poor % ISLANDS
        if self._origins is None:
            self._origins = np.arange(self.logs.size).reshape(self.logs.shape)
        for array in (self._origins, *self.draws.transpose(1, 0, 2)[1:]):
            by_island = array.reshape(len(array), ISLANDS, size)
            by_island[own, islands] = by_island[own[:, None], islands[:, None], picks]
        left = totals[poor, None] - np.take_along_axis(promises[poor], picks, axis=1)
        self.logs.reshape(-1, ISLANDS, size)[own, islands] = left


def filtered(
    cases: Cases,
    judge: Callable[[Particles], tuple[Found, Flags]],
    first: int,
    rng: np.random.Generator | None = None,
    *,
    rough: bool = False,
) -> Iterator[tuple[Integers, Flags, Found]]:
    """Sweeps of ever more particles, until `judge` finds each case's good enough.

    A case with one hidden value starts with `first` particles, and any other with twice as many.
    It yields a sweep's cases, which of them are done, and what `judge` found. Each batch is seen
    through before the next begins, so that a hopeless table fails early. If `rough`, a single
    particle will do in the end.
    """
    model, counts = cases.model, np.count_nonzero(cases.hidden, axis=0)
    widest = (cases.hidden * np.array(model.arities, np.uint8)[:, None]).max(axis=0).astype(int)
    settled = _SETTLED_WITH_SCALES if model.has_scales else _SETTLED

    def sweeps(
        chosen: Integers, n: int, step: int, anchors: Floats | None
    ) -> Iterator[tuple[Integers, Flags, Found]]:
        sizes = counts[chosen]
        costs = n * (sizes + 2 * widest[chosen] + 8) + 16 * sizes**2 + 4 * len(model.variables)
        for part in batches(np.zeros_like(chosen), costs, 2 * CELLS_AT_ONCE):
            report_progress()
            slots, ahead = Slots(cases.take(chosen[part])), None
            if anchors is not None:
                ahead = _look_ahead(slots, anchors[part, : slots.size + 1], is_rough=step == 1)
            particles = Particles(slots, n, ahead, rng)
            (found, is_done), effective = judge(particles), particles.effective
            is_sound, is_lost = effective >= LEAST_EFFECTIVE, effective == 0
            is_done = is_done | (is_sound & (n * slots.counts * effective >= settled))
            if not step and is_lost.any():
                is_done[is_lost] = elimination.are_impossible(
                    slots.cases.take(np.flatnonzero(is_lost))
                )
            if step == len(_GROWTH):
                is_refused = ~is_done & (is_lost if rough or model.has_scales else ~is_sound)
                if is_refused.any():
                    raise _out_of_reach(slots.cases, int(is_refused.argmax()), n)
                is_done[:] = True
            if is_done.any():
                yield chosen[part], is_done, found
            if len(rest := np.flatnonzero(~is_done)):
                grows = n * _GROWTH[step] << _size_class(slots.size) <= _MOST_CELLS
                more, kept = n * _GROWTH[step] if grows else n, particles.anchors()[rest]
                del particles, found
                yield from sweeps(chosen[part][rest], more, step + 1, kept)

    classes = np.frexp(np.maximum(counts - 1, 0))[1]
    for size in np.unique(classes):
        yield from sweeps(np.flatnonzero(classes == size), first << bool(size), 0, None)


def stream(cases: Cases, rng: np.random.Generator) -> Iterator[Particles]:
    """Sweep after sweep of a single case, with the best look-ahead that a few pilots find."""
    slots, aheads = Slots(cases), list[LookAhead | None]([None])
    pilots = [Particles(slots, _PILOT_PARTICLES, None, rng)]
    if not pilots[0].effective[0] and elimination.are_impossible(cases)[0]:
        raise cases.evidence.impossible()
    while len(pilots) < _MAX_PILOTS and pilots[-1].effective[0] < _GOOD_SHARE * _PILOT_PARTICLES:
        # Pilots that are still on their way to a far posterior find the evidence ever likelier.
        totals = [pilot.log_totals[0] for pilot in pilots]
        if len(pilots) > _IDLE_PILOTS and max(totals) <= max(totals[:-_IDLE_PILOTS]) + 1:
            break
        aheads.append(_look_ahead(slots, pilots[-1].anchors(), is_rough=len(pilots) == 1))
        pilots.append(Particles(slots, _PILOT_PARTICLES, aheads[-1], rng))
    # Even weights prove nothing if they missed the posterior. They then find the evidence unlikely.
    merits = [2 * x.log_totals[0] + math.log(max(x.effective[0], 1)) for x in pilots]
    ahead = aheads[int(np.argmax(merits))]
    n = max(min(_BLOCK_PARTICLES, _MOST_CELLS >> _size_class(slots.size)), _PILOT_PARTICLES)
    while True:
        report_progress()
        yield Particles(slots, n, ahead, rng)


def _look_ahead(slots: Slots, anchors: Floats, *, is_rough: bool) -> LookAhead:
    with np.errstate(all="ignore"):
        return LookAhead(slots, anchors, is_rough=is_rough)


def _size_class(size: int) -> int:
    return max(size - 1, 0).bit_length()


def warn_of_few_particles() -> None:
    warn(
        "The network can hardly explain some of the values given, so the answer rests on a handful "
        "of draws and may be further off than its standard error says. Check those values."
    )


def _out_of_reach(cases: Cases, case: int, n_draws: int) -> GpubnError:
    hidden = [cases.model.variables[at].name for at in np.flatnonzero(cases.hidden[:, case])]
    return GpubnError(
        f"A row without {listing(hidden)} has no exact answer, and is impossible or too rare to "
        f"sample in {n_draws:,} draws. Give more of its columns, or leave it out."
    )


def _shares(logs: Floats) -> tuple[Floats, Floats]:
    """For log-weights on the last axis: each one's share, and the logarithm of their mean."""
    tops = logs.max(axis=-1, keepdims=True)
    weights = np.exp(logs - np.where(tops > -np.inf, tops, 0))
    sums = np.maximum(weights.sum(axis=-1, keepdims=True), 1)
    weights /= sums
    return weights, (tops + np.log(sums / logs.shape[-1]))[..., 0]


def _picks(shares: Floats, offsets: Floats) -> Integers:
    """In each row of `shares`, a pick from each of equal strata, at its offset within that."""
    (n_rows, size), n = shares.shape, offsets.shape[1]
    starts = 2 * np.arange(n_rows)[:, None]
    bounds = shares.cumsum(axis=1) + starts
    points = (np.arange(n) + offsets) / n * (1 - 1e-9) + starts
    picks = np.searchsorted(bounds.ravel(), points, side="right") - starts // 2 * size
    return np.asarray(np.minimum(picks, size - 1))


@lru_cache(maxsize=32)
def _points(n: int, n_slots: int) -> Floats:
    """[slot, particle]: uniform numbers that are evenly spaced on each island, and over all.

    Two slots form a rank-1 lattice, with each island a coset. The rest are a Latin hypercube.
    """
    places = np.arange(n).reshape(-1, ISLANDS).T
    shuffled = np.random.default_rng(0).permuted(np.tile(places, (n_slots + 1, 1, 1)), axis=2)
    shuffled[0], shuffled[1] = places, places * _generator(n) % n
    return np.asarray((shuffled.reshape(-1, n) + 0.5) / n)


def _generator(n: int) -> int:
    """The odd step near the golden section whose lattice is most even, also on one island."""
    golden = round(0.382 * n) | 1
    steps, misfits = np.arange(max(golden - 64, 1), min(golden + 64, n), 2), np.ones(1)
    for size in (n, n // ISLANDS):
        # Sloan and Joe's criterion P₂.
        x = np.arange(size) / size
        kernel = 1 + 2 * math.pi**2 * (x * x - x + 1 / 6)
        misfits = misfits * (kernel[steps[:, None] * np.arange(size) % size] @ kernel / size - 1)
    return int(steps[np.argmin(misfits)])
