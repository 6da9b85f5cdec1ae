"""The normal posterior of the hidden numbers, in a batch of cases whose states are all known.

Each continuous child adds the square of its standardised residual to a quadratic form in the hidden
numbers. So one Newton step, from their means given their parents, lands on the posterior's mean.
Only `modes` heeds the families that tilt that normal, and only if they are logistic.

A point is held as z, in which the untilted normal is the standard one.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, distinct_rows
from gpubn._memory import require_memory
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.values import (
    CELLS_AT_ONCE,
    batches,
    log_densities,
    members,
    rows_where,
)
from gpubn._regression.censored import LOG_ROOT_TWO_PI

# This share is added to the diagonal, so that rounding cannot make the precision singular.
_JITTER = 1e-15
# Newton's method ends when a step is expected to gain fewer nats than the tolerance.
_MAX_NEWTON_STEPS, _TOLERANCE = 100, 1e-12


class Normals:
    """Every case must have equally many hidden numbers. Each of those has a slot, ascending."""

    def __init__(self, cases: Cases) -> None:
        self.cases, self._model = cases, cases.model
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

    def at(self, picks: Integers, z: Floats) -> Floats:
        """The values of these cases at the points `z[pick, slot]`."""
        values = self.means.take(picks, axis=1)
        if self.size:
            deviations = _times(self._roots, picks, z)
            values[self._variables[picks], np.arange(len(picks))[:, None]] += deviations
        return values

    def points(self, n: int, rng: np.random.Generator | None = None) -> Floats:
        """The values of each case in turn at `even_points`, or with an `rng` at random ones."""
        picks = np.arange(len(self.cases)).repeat(n)
        if rng:
            return self.at(picks, rng.standard_normal((len(picks), self.size)))
        return self.at(picks, np.tile(even_points(self.size, n), (len(self.cases), 1)))

    def modes(self) -> tuple[Floats, Floats]:
        """Each case's likeliest values, and the log-density there.

        It is Newton's method, and each case stops by itself, so its batch does not affect it.
        """
        if not self.cases.is_tilted.any():
            return self.means, self._log_heights
        every = picks = np.arange(len(self.cases))
        (modes, steps), promised = np.zeros((2, len(every), self.size)), np.zeros(len(every))
        heights = np.full(len(every), -np.inf)
        for _ in range(_MAX_NEWTON_STEPS):
            z, tilting = modes[picks] + steps[picks], self.cases.tilting.take(picks, axis=1)
            values = self.at(picks, z)
            trials = log_densities(self._model, values, tilting) - (z * z).sum(axis=1) / 2
            # A step that gains too little of its promise is tried again at half its length.
            improved = trials >= heights[picks] + promised[picks] / 4 - 1e-12 * np.abs(trials)
            steps[failed := picks[~improved]] /= 2
            promised[failed] /= 2
            moved = picks[improved]
            modes[moved], heights[moved] = z[improved], trials[improved]
            precision, pull = self._expansion(moved, values[:, improved], tilting[:, improved])
            whiteners = self._whiteners[moved]
            curvatures = np.eye(self.size) + whiteners @ precision @ whiteners.transpose(0, 2, 1)
            slopes = whiteners @ pull[:, :, None] - z[improved][:, :, None]
            steps[moved] = np.linalg.solve(curvatures, slopes)[:, :, 0]
            promised[moved] = (slopes[:, :, 0] * steps[moved]).sum(axis=1) / 2
            if not len(picks := np.union1d(failed, moved[promised[moved] > _TOLERANCE])):
                break
        return self.at(every, modes + steps), self._log_heights + heights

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


def with_drawn_numbers(cases: Cases, states: Floats, rng: np.random.Generator) -> Floats:
    """Whole rows, equally many of each case in turn, given `states[hidden state, row]`."""
    sources = np.arange(len(cases)).repeat(states.shape[1] // len(cases))
    # Equal states share the work on their normal.
    firsts, kinds = distinct_rows(np.vstack([sources, states]))
    known = cases.take(sources[firsts])
    known.values[cases.hidden_states] = states[:, firsts]
    values, places = np.empty((len(known.values), len(kinds))), np.empty(len(known), np.int64)
    for part in batches(known.n_numbers, (known.n_numbers + 1) ** 2, CELLS_AT_ONCE):
        places[:] = -1
        places[part] = np.arange(len(part))
        rows, normals = np.flatnonzero(places[kinds] >= 0), Normals(known.take(part))
        noise = rng.standard_normal((len(rows), normals.size))
        values[:, rows] = normals.at(places[kinds[rows]], noise)
    return values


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
