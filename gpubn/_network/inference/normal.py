"""The posterior of the hidden numbers, in a batch of cases whose states are all known.

Each continuous child adds the square of its standardised residual to a quadratic form in the hidden
numbers. So one Newton step, from their means given their parents, lands on the mean of a normal
posterior. Discrete children of hidden numbers, and ranges, tilt that normal. Further Newton steps
then find the mode and the curvature there (Laplace's approximation), and weighted points around
the mode stand for the tilted posterior, however far out it lies.

A point is held as z, in which the untilted normal is the standard one.
"""

import math
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._memory import require_memory
from gpubn._network.conditionals.linear_gaussian import LOG_ROOT_TWO_PI
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.values import log_densities, members, rows_where

# This share is added to the diagonal, so that rounding cannot make the precision singular.
_JITTER = 1e-15
# One point in so many keeps the untilted covariance. A tilt is log-concave, so that bounds the
# weights, which Laplace's narrower normal alone would not.
WIDE_EVERY = 4
_MAX_NEWTON_STEPS = 100
# In standard deviations. A sharper stand-in for a range would round the rest of the curvature away.
_LEAST_NOISE = 1e-7


class _Peak(NamedTuple):
    # [case, slot]
    modes: Floats
    # The tilts there, less |z|² / 2.
    heights: Floats
    # [case, slot, slot]: the lower Cholesky factor of the curvature.
    lowers: Floats


class Normals:
    """Every case must have equally many hidden numbers. Each of those has a slot, ascending.

    Newton's method ends when a step is expected to gain under `tolerance` nats.
    """

    def __init__(self, cases: Cases, tolerance: float = 0.2) -> None:
        self.cases, self._model, self._tolerance = cases, cases.model, tolerance
        self._hidden = cases.hidden & (np.array(cases.model.arities) == 0)[:, None]
        # [case, slot]
        self._variables = np.nonzero(self._hidden.T)[1].reshape(len(cases), -1)
        self.size = self._variables.shape[1]
        work = f"The joint distribution of {self.size:,} unobserved numbers"
        require_memory(48.0 * len(cases) * self.size**2, work, "Ask about fewer variables.")
        # [variable, case]: the values with each hidden number at its untilted mean.
        self.means = cases.values.copy() if self.size else cases.values
        # [case, slot, slot]: this times z gives the deviations from those means.
        self._roots = np.zeros((len(cases), 0, 0))
        log_volumes = self._solve() if self.size else 0.0
        self._log_heights = log_densities(self._model, self.means, cases.active & ~cases.tilting)
        self._log_heights += cases.log_likelihoods()
        # The density of each case's values without its tilts, with the numbers integrated out.
        self.log_weights = self._log_heights + log_volumes

    def sd(self, position: int) -> Floats:
        """A variable's untilted standard deviation in each case."""
        case, slot = np.nonzero(self._variables == position)
        found = np.zeros(len(self.cases))
        found[case] = np.hypot.reduce(self._roots[case, slot], axis=1, initial=0.0)
        return found

    def modes(self) -> tuple[Floats, Floats]:
        """Each case's likeliest values, and the log-density there."""
        if not self.cases.is_tilted.any():
            return self.means, self._log_heights
        values, _ = self.at(np.arange(len(self.cases)), self._peak.modes)
        return values, self._log_heights + self._peak.heights

    def laplace_weights(self) -> Floats:
        """About the log-density of each case's values with its tilts; exact if it has none."""
        if not self.cases.is_tilted.any():
            return self.log_weights
        return self.log_weights + self._peak.heights - self._log_determinants

    def at(self, picks: Integers, z: Floats) -> tuple[Floats, Floats]:
        """The values of these cases at the points `z[pick, slot]`, and their tilts' log-density."""
        values = self.means.take(picks, axis=1)
        if self.size:
            deviations = _times(self._roots, picks, z)
            values[self._variables[picks], np.arange(len(picks))[:, None]] += deviations
        return values, log_densities(self._model, values, self.cases.tilting.take(picks, axis=1))

    def weighted(self, picks: Integers, noise: Floats, is_wide: Flags) -> tuple[Floats, Floats]:
        """Turn standard normal `noise[pick, slot]` into values and their log-weights.

        The mean of a case's weights is its density, if one pick in `WIDE_EVERY` is wide, or none.
        """
        if not self.cases.is_tilted.any():
            return self.at(picks, noise)[0], self.log_weights[picks]
        modes, _, lowers = self._peak
        offsets = np.where(is_wide[:, None], noise, _times(self._narrow_roots, picks, noise))
        z = modes[picks] + offsets
        values, logs = self.at(picks, z)
        drawn = -_squared(_times(lowers.transpose(0, 2, 1), picks, offsets)) / 2
        drawn += self._log_determinants[picks]
        if is_wide.any():
            wide = -_squared(offsets) / 2 - math.log(WIDE_EVERY)
            drawn += math.log1p(-1 / WIDE_EVERY)
            drawn = np.maximum(wide, drawn) + np.log1p(np.exp(-np.abs(wide - drawn)))
        logs += self.log_weights[picks] - _squared(z) / 2 - drawn
        for at, (low, high) in self.cases.evidence.ranges.items():
            logs[self._hidden[at, picks] & ((values[at] < low) | (values[at] > high))] = -np.inf
        return values, logs

    def quadrature(
        self, n_points: int, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats]:
        """Each case at so many points: the values, and the log-weights as [case, point].

        The points are fixed, unless there is an `rng`. Some are wide if there are enough for that.
        """
        n_wide, n_cases = n_points // WIDE_EVERY, len(self.cases)
        if n_points % WIDE_EVERY or (rng is None and n_wide <= self.size):
            n_wide = 0
        if rng is None:
            strata = [even_points(self.size, x) for x in (n_wide, n_points - n_wide) if x]
            noise = np.tile(np.vstack(strata), (n_cases, 1))
        else:
            noise = rng.standard_normal((n_cases * n_points, self.size))
        picks, is_wide = np.arange(n_cases).repeat(n_points), np.arange(n_points) < n_wide
        values, logs = self.weighted(picks, noise, np.tile(is_wide, n_cases))
        return values, logs.reshape(n_cases, n_points)

    def _solve(self) -> Floats:
        """Set the means and the roots, and return the logarithm of each Gaussian integral."""
        model, size, every = self._model, self.size, np.arange(len(self.cases))
        # A last slot takes what belongs to observed members.
        self._slots = np.where(self._hidden, np.cumsum(self._hidden, axis=0) - 1, size)
        # Each hidden number is measured in its own family's standard deviation.
        self._units = np.zeros((len(every), size + 1))
        is_hidden = self._hidden.any(axis=1).tolist()
        for child in filter(is_hidden.__getitem__, model.order):
            cases = np.flatnonzero(self._hidden[child])
            parents = members(model, model.parents[child], self.means, cases)
            means, sd = model.conditionals[child].moments(parents, len(cases))
            self.means[child, cases], self._units[cases, self._slots[child, cases]] = means, sd
        counted = self.cases.active & (np.array(model.arities) == 0)[:, None]
        precision, pull = self._expansion(every, self.means, counted)
        precision *= 1 + size * _JITTER * np.eye(size)
        lower, units = np.linalg.cholesky(precision), self._units[:, :-1]
        self._whiteners = np.linalg.inv(lower)
        self._roots = units[:, :, None] * self._whiteners.transpose(0, 2, 1)
        steps = self._roots @ (self._whiteners @ pull[:, :, None])
        self.means[self._variables, every[:, None]] += steps[:, :, 0]
        logs = np.log(units) - np.log(np.diagonal(lower, axis1=1, axis2=2)) + LOG_ROOT_TWO_PI
        return np.asarray(logs.sum(axis=1))

    def _expansion(self, picks: Integers, values: Floats, counted: Flags) -> tuple[Floats, Floats]:
        """The curvature and the gradient of the `counted` families at `values`, by slot."""
        model, size = self._model, self.size
        hidden = self._hidden.take(picks, axis=1)
        is_hidden = hidden.any(axis=1).tolist()
        precision = np.zeros((len(picks), size + 1, size + 1))
        pull = np.zeros((len(picks), size + 1))
        for child in np.flatnonzero(counted.any(axis=1)).tolist():
            numeric = model.continuous_members[child]
            if not any(map(is_hidden.__getitem__, numeric)):
                continue
            counts = counted[child] & hidden[numeric].any(axis=0)
            if not len(each := np.flatnonzero(counts)[:, None]):
                continue
            family = members(model, model.families[child], values, rows_where(counts))
            residuals, slopes = model.conditionals[child].linearised(family)
            places = self._slots[numeric, picks[each]]
            slopes = slopes * self._units[picks[each], places][:, None]
            if len(numeric) > size + 1:
                # Most members of so large a family are observed, so the slots are the shorter list.
                by_slot = np.zeros((*residuals.shape, size + 1))
                np.put_along_axis(by_slot, places[:, None], slopes, axis=2)
                slopes = by_slot
                places = np.broadcast_to(np.arange(size + 1), (len(each), size + 1))
            pull[each, places] -= np.einsum("ik,ikj->ij", residuals, slopes)
            products = np.einsum("ika,ikb->iab", slopes, slopes)
            precision[each[:, :, None], places[:, :, None], places[:, None, :]] += products
        return precision[:, :-1, :-1], pull[:, :-1]

    @cached_property
    def _peak(self) -> _Peak:
        """By Newton's method. Each case stops by itself, so its batch does not affect it."""
        (rises, misses), n_cases = self._range_stand_ins(), len(self.cases)
        curvatures = np.eye(self.size) + rises.transpose(0, 2, 1) @ rises
        curvatures *= 1 + self.size * _JITTER * np.eye(self.size)
        pulls = np.einsum("ikj,ik->ij", rises, misses)
        modes, heights = np.zeros((n_cases, self.size)), np.full(n_cases, -np.inf)
        steps, found = np.linalg.solve(curvatures, pulls[:, :, None])[:, :, 0], curvatures.copy()
        picks, promised = np.arange(n_cases), np.zeros(n_cases)
        for _ in range(_MAX_NEWTON_STEPS):
            z = modes[picks] + steps[picks]
            values, tilts = self.at(picks, z)
            left = misses[picks] - np.einsum("ikj,ij->ik", rises[picks], z)
            slopes = np.einsum("ikj,ik->ij", rises[picks], left) - z
            trials = tilts - (_squared(z) + _squared(left)) / 2
            # A step that gains too little of its promise is tried again at half its length.
            improved = trials >= heights[picks] + promised[picks] / 4 - 1e-12 * np.abs(trials)
            steps[failed := picks[~improved]] /= 2
            promised[failed] /= 2
            moved = picks[improved]
            modes[moved], heights[moved] = z[improved], trials[improved]
            tilting, whiteners = self.cases.tilting.take(moved, axis=1), self._whiteners[moved]
            precision, pull = self._expansion(moved, values[:, improved], tilting)
            found[moved] = curvatures[moved] + whiteners @ precision @ whiteners.transpose(0, 2, 1)
            slopes = slopes[improved][:, :, None] + whiteners @ pull[:, :, None]
            steps[moved] = np.linalg.solve(found[moved], slopes)[:, :, 0]
            promised[moved] = gains = (slopes[:, :, 0] * steps[moved]).sum(axis=1) / 2
            # A last small step needs no check.
            done = moved[is_done := gains <= self._tolerance]
            modes[done] += steps[done]
            heights[done] += gains[is_done]
            if not len(picks := np.union1d(failed, moved[~is_done])):
                break
        found *= 1 + self.size * _JITTER * np.eye(self.size)
        return _Peak(modes, heights, np.asarray(np.linalg.cholesky(found)))

    def _range_stand_ins(self) -> tuple[Floats, Floats]:
        """S[case, range, slot] and m[case, range], so that each range stands as −(Sz − m)² / 2.

        A range that most points would miss counts as a noisy observation just inside it. That only
        guides the points, whose weights heed the range itself.
        """
        ranges = self.cases.evidence.ranges
        slopes = np.zeros((len(self.cases), len(ranges), self.size))
        misses = np.zeros(slopes.shape[:2])
        for place, (at, (low, high)) in enumerate(ranges.items()):
            case, slot = np.nonzero(self._variables == at)
            means, sd = self.means[at, case], self.sd(at)[case]
            distances = np.abs(np.clip(means, low, high) - means)
            noise = np.minimum((high - low) / 2, sd / np.maximum(distances / sd, 1))
            scales = ((distances > 0) | (high - low < sd)) / np.maximum(noise, _LEAST_NOISE * sd)
            misses[case, place] = (np.clip(means, low + noise, high - noise) - means) * scales
            slopes[case, place] = self._roots[case, slot] * scales[:, None]
        return slopes, misses

    @cached_property
    def _narrow_roots(self) -> Floats:
        return np.asarray(np.linalg.inv(self._peak.lowers).transpose(0, 2, 1))

    @cached_property
    def _log_determinants(self) -> Floats:
        return np.asarray(np.log(np.diagonal(self._peak.lowers, axis1=1, axis2=2)).sum(axis=1))


@lru_cache(maxsize=256)
def even_points(size: int, n_points: int) -> Floats:
    """[point, slot]: a fixed stand-in for a sample of independent standard normals.

    Its means and covariances are exact, so more points than slots give exact expectations of
    anything quadratic. Each slot has nearly the normal's quantiles. A single point is the mean.
    """
    if n_points == 1:
        return np.zeros((1, size))
    rng = np.random.default_rng(0)
    quantiles = [NormalDist().inv_cdf((at + 0.5) / n_points) for at in range(n_points)]
    columns = [np.ones(n_points), *(rng.permutation(quantiles) for _ in range(size))]
    return np.asarray(np.linalg.qr(np.transpose(columns))[0][:, 1:] * np.sqrt(n_points))


def _times(matrices: Floats, picks: Integers, vectors: Floats) -> Floats:
    """Each vector times the matrix that it picks. Many picks of a matrix share one product."""
    if vectors.shape[1] == 1:
        return np.asarray(matrices[:, 0].take(picks, axis=0) * vectors)
    if len(picks) <= len(matrices):
        return np.asarray((matrices[picks] @ vectors[:, :, None])[:, :, 0])
    n_each = len(picks) // len(matrices)
    if np.array_equal(picks, np.arange(len(matrices)).repeat(n_each)):
        stacked = vectors.reshape(len(matrices), n_each, -1)
        return np.asarray((stacked @ matrices.transpose(0, 2, 1)).reshape(vectors.shape))
    if n_each < 4 or n_each * vectors.shape[1] ** 2 < 256:
        return np.asarray((matrices[picks] @ vectors[:, :, None])[:, :, 0])
    products, order = np.empty_like(vectors), np.argsort(picks, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(picks[order])) + 1):
        products[alike] = vectors[alike] @ matrices[picks[alike[0]]].T
    return products


def _squared(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))
