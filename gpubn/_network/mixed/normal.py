"""The normal posterior of the hidden numbers, in a batch of cases whose states are all known.

Each linear family adds the square of its standardised residual to a quadratic form in the hidden
numbers. So one Newton step, from their means given their parents, lands on the posterior mean.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._network.conditionals import LinearGaussian
from gpubn._network.conditionals.linear_gaussian import LOG_ROOT_TWO_PI
from gpubn._network.mixed.states import Cases
from gpubn._network.mixed.values import log_densities, members, rows_where
from gpubn._network.model import Model

# This share is added to the diagonal, so that rounding cannot make the precision singular.
_JITTER = 1e-15


class Normals:
    """Every case must have equally many hidden numbers. The tilting families are left out."""

    def __init__(self, model: Model, cases: Cases) -> None:
        self._model, self._relevance = model, cases.relevance
        self.rows, self.means = cases.rows, cases.values
        self._hidden = cases.relevance.hidden & (np.array(model.arities) == 0)[:, None]
        # [case, slot]: the hidden variables, ascending.
        self._variables = np.nonzero(self._hidden.T)[1].reshape(len(self.rows), -1)
        self.size = self._variables.shape[1]
        # [case, slot, slot]: this times independent standard normals gives the deviations.
        self._roots = np.zeros((len(self.rows), 0, 0))
        log_volumes = self._solve() if self.size else 0.0
        counted = cases.relevance.active & ~cases.relevance.tilting
        # The density of each case's observed values and states, with the numbers integrated out.
        self.log_weights = cases.log_weights + log_densities(model, self.means, counted)
        self.log_weights += log_volumes

    def sd(self, position: int) -> Floats:
        """A variable's standard deviation in each case."""
        case, slot = np.nonzero(self._variables == position)
        found = np.zeros(len(self.rows))
        found[case] = np.hypot.reduce(self._roots[case, slot], axis=1, initial=0.0)
        return found

    def at_points(self, points: Floats) -> tuple[Floats, Floats]:
        """Each case at each of `points[slot, point]`: the values, and the tilting log-density."""
        deviations = (self._roots @ points).transpose(0, 2, 1)
        picks = np.arange(len(self.rows)).repeat(points.shape[1])
        return self._moved(picks, deviations.reshape(len(picks), self.size))

    def of_case(self, case: int, points: Floats) -> tuple[Floats, Floats]:
        """The same for one case."""
        return self._moved(np.full(points.shape[1], case), (self._roots[case] @ points).T)

    def drawn(self, picks: Integers, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The same for a random draw from each of these cases."""
        deviations = rng.standard_normal((len(picks), self.size))
        if len(picks) <= 4 * len(self.rows):
            return self._moved(picks, (self._roots[picks] @ deviations[:, :, None])[:, :, 0])
        for case in np.unique(picks).tolist():
            deviations[picks == case] @= self._roots[case].T
        return self._moved(picks, deviations)

    def _moved(self, picks: Integers, deviations: Floats) -> tuple[Floats, Floats]:
        values = self.means.take(picks, axis=1)
        values[self._variables[picks], np.arange(len(picks))[:, None]] += deviations
        tilting = self._relevance.tilting.take(picks, axis=1)
        return values, log_densities(self._model, values, tilting)

    def _solve(self) -> Floats:
        """Set the means and the roots, and return the logarithm of each Gaussian integral."""
        cases, size = np.arange(len(self.rows))[:, None], self.size
        # A last slot takes what belongs to observed members.
        slots = np.where(self._hidden, np.cumsum(self._hidden, axis=0) - 1, size)
        # Each hidden number is measured in its own family's standard deviation.
        units = np.zeros((len(cases), size + 1))
        precision, pull = np.zeros((len(cases), size + 1, size + 1)), np.zeros(units.shape)
        for child in self._model.order:
            if not self._model.arities[child]:
                self._add_family(child, slots, units, precision, pull)
        units, precision, pull = units[:, :-1], precision[:, :-1, :-1], pull[:, :-1]
        precision *= 1 + size * _JITTER * np.eye(size)
        lower = np.linalg.cholesky(precision)
        inverse = np.linalg.inv(lower)
        self._roots = units[:, :, None] * inverse.transpose(0, 2, 1)
        self.means[self._variables, cases] += (self._roots @ (inverse @ pull[:, :, None]))[:, :, 0]
        logs = np.log(units) - np.log(np.diagonal(lower, axis1=1, axis2=2)) + LOG_ROOT_TWO_PI
        return np.asarray(logs.sum(axis=1))

    def _add_family(
        self, child: int, slots: Integers, units: Floats, precision: Floats, pull: Floats
    ) -> None:
        model, own = self._model, self._model.conditionals[child]
        assert isinstance(own, LinearGaussian)
        numeric = [at for at in model.families[child] if not model.arities[at]]
        counts = self._relevance.active[child] & self._hidden[numeric].any(axis=0)
        if not len(cases := np.flatnonzero(counts)):
            return
        parents = members(model, model.parents[child], self.means, rows_where(counts))
        expected, sd = own.moments(parents, len(cases))
        is_hidden = self._hidden[child, cases]
        self.means[child, cases[is_hidden]] = expected[is_hidden]
        units[cases[is_hidden], slots[child, cases[is_hidden]]] = sd[is_hidden]

        places, each = slots[numeric, cases[:, None]], cases[:, None]
        # How the standardised residual moves with each member.
        gradient: Floats = np.ones(places.shape)
        gradient[:, :-1] = -own.slopes[own._regressions(parents, len(cases))]
        gradient *= units[each, places] / sd[:, None]
        if len(numeric) > self.size + 1:
            # Most members of so large a family are observed, so the slots are the shorter list.
            by_slot = np.zeros((len(cases), self.size + 1))
            np.put_along_axis(by_slot, places, gradient, axis=1)
            gradient, places = by_slot, np.broadcast_to(np.arange(self.size + 1), by_slot.shape)
        residuals = (self.means[child, cases] - expected) / sd
        pull[each, places] -= gradient * residuals[:, None]
        products = gradient[:, :, None] * gradient[:, None, :]
        precision[each[:, :, None], places[:, :, None], places[:, None, :]] += products


@lru_cache(maxsize=256)
def even_points(size: int, n_points: int) -> Floats:
    """[slot, point]: a fixed stand-in for a sample of independent standard normals.

    Its means and covariances are exact, so more points than slots give exact expectations of
    anything quadratic. Each slot has nearly the normal's quantiles. A single point is the mean.
    """
    if n_points == 1:
        return np.zeros((size, 1))
    rng = np.random.default_rng(0)
    quantiles = [NormalDist().inv_cdf((at + 0.5) / n_points) for at in range(n_points)]
    columns = [np.ones(n_points), *(rng.permutation(quantiles) for _ in range(size))]
    return np.asarray(np.linalg.qr(np.transpose(columns))[0].T[1:] * np.sqrt(n_points))
