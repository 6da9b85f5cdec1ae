"""What the evidence that is still to come says of each hidden value, roughly.

Every family is replaced by the line that fits it best near some anchors, which are particles from
about the posterior. What the line misses counts as more noise, so a U-shaped curve says little, and
neither of its humps is lost. An observed state, a point mass or a range says only that a line lies
in an interval, and expectation propagation (Minka 2001) makes that a noisy observation too.

All is then normal, and is integrated out from the last slot backwards. That is exact for a linear
normal network. Elsewhere a poor look-ahead costs particles, and never biases an answer.

A line is a row of coefficients by slot, for the deviations from the anchors' mean.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._network.conditionals.base import Values
from gpubn._network.inference.propagation import log_sum
from gpubn._network.inference.slots import Slots
from gpubn._network.inference.truncated import truncated_moments, truncated_normal
from gpubn._table import Scale

# Log-odds over this are about a normal score.
_LOGIT_UNIT = 1.7
# What stands for the logarithm of a table's zero.
_LOG_OF_ZERO = -30.0
# No state is taken as surer than this variance, and no number than this share of its own sd.
_LEAST_STATE_VARIANCE, _LEAST_SD = 0.03, 1e-4
_MAX_TILT, _HALVINGS = 20.0, 10
_PROPAGATIONS, _DAMPING = 6, 0.7
# Particles are compared at no more than so many slots, and never at two in a row.
_CHECKS = 16
# A number's share of draws without the look-ahead, where that is not exact: from 1 to 7 eighths.
_EIGHTHS = 8


class LookAhead:
    """`is_rough` says that the anchors may lie far from the posterior."""

    def __init__(self, slots: Slots, anchors: Floats, *, is_rough: bool) -> None:
        self._slots, self._anchors, self._is_rough = slots, anchors, is_rough
        cases, (n_cases, width, _) = slots.cases, anchors.shape
        # [case, slot]
        self.centres = anchors.mean(axis=2) * (np.arange(width) > 0)
        # A number's rise for each unit of its noise; its share of plain draws; its family's sd.
        self.slopes, self.plain_shares = np.zeros((2, n_cases, width))
        self._units = np.ones((n_cases, width))
        # [case, slot, slot]: for each hidden value, a line that is standard normal.
        self._priors = np.tile(np.eye(width), (n_cases, 1, 1))
        is_evidence = (slots.last > 0) & ~cases.hidden
        ranged = cases.hidden[list(cases.evidence.ranges)]
        self._sites = _Sites(n_cases, int((is_evidence.sum(0) + ranged.sum(0)).max()), width)
        for at in slots.order:
            add = self._add_state if slots.model.arities[at] else self._add_number
            add(at, np.flatnonzero(cases.hidden[at]))
        for child in np.flatnonzero(is_evidence.any(axis=1)).tolist():
            self._add_evidence(child, np.flatnonzero(is_evidence[child]))
        self.stride = max(2, (1 << (slots.size - 1).bit_length()) // _CHECKS)
        self._eliminate(self._sites.as_observations(self._priors[:, 1:]))

    def at(self, cases: Integers, slots: Integers, draws: Floats) -> tuple[Floats, Floats]:
        """b[case, particle] and a[case, 1], so that a deviation y gains b·y − a·y²/2."""
        top = int(slots.max())
        earlier = draws[:, :top] if len(cases) == len(draws) else draws[cases, :top]
        pulls = self._pulls[cases, slots, None, :top] @ earlier
        return pulls[:, 0], self._precisions[cases, slots, None]

    def promises(self, cases: Integers, slots: Integers, draws: Floats) -> Floats:
        """[case, particle]: about the log-density of the evidence after these slots."""
        top = int(slots.max()) + 1
        deviations = draws[cases, :top] - self.centres[cases, :top, None]
        forms = self._forms[cases, slots // self.stride, :top, :top]
        return np.asarray(np.einsum("ijk,ijk->ik", forms @ deviations, deviations) / -2)

    def _add_number(self, at: int, cases: Integers) -> None:
        model, slots = self._slots.model, self._slots.of[at, cases]
        own, n_anchors = model.conditionals[at], self._anchors.shape[2]
        *parents, numbers = self._slots.lines(model.families[at], cases, self._anchors)
        units = own.moments(parents, len(numbers))[1].reshape(len(cases), -1).mean(axis=1)
        self._units[cases, slots] = units
        low, high = (model.variables[at].scale or Scale()).latent_range(numbers)
        noise = own.to_noise(parents, numbers)
        if (is_mass := low < high).any():
            low, high = (own.to_noise(parents, end)[is_mass] for end in (low, high))
            evenly = (np.flatnonzero(is_mass) % n_anchors + 0.5) / n_anchors
            noise[is_mass] = truncated_normal(low, high, evenly)
        line, variances, slopes = self._line(
            lambda x: own.from_noise(x[:-1], x[-1]), model.parents[at], cases, [*parents, noise]
        )
        line[:, 0] = -slopes * noise.reshape(len(cases), -1).mean(axis=1)
        sd = np.maximum(np.sqrt(slopes**2 + variances), _LEAST_SD * units)
        self._priors[cases, slots] = (self._priors[cases, slots] - line) / sd[:, None]
        self.slopes[cases, slots] = slopes
        is_bent = np.full(len(cases), not own.is_normal)
        for child in model.children[at]:
            if at in model.bent_members.get(child, ()):
                is_bent |= self._slots.cases.active[child, cases]
        # Within a mass the children see one value, so they say nothing of where the noise lies.
        eighths = np.rint(_EIGHTHS * is_mass.reshape(len(cases), -1).mean(axis=1))
        self.plain_shares[cases, slots] = is_bent * eighths.clip(1, _EIGHTHS - 1) / _EIGHTHS
        if ends_given := self._slots.cases.evidence.ranges.get(at):
            line = np.eye(line.shape[1])[slots] / units[:, None]
            low, high = ((end - self.centres[cases, slots]) / units for end in ends_given)
            self._sites.add(cases, line, low, high, _LEAST_SD**2, slots, is_local=True)

    def _add_state(self, at: int, cases: Integers) -> None:
        """Its code counts as a number, by the saddlepoint approximation at the anchors' mean."""
        model, slots = self._slots.model, self._slots.of[at, cases]
        *parents, states = self._slots.lines(model.families[at], cases, self._anchors)
        codes, shape = np.arange(model.arities[at]), (len(cases), self._anchors.shape[2])
        likelihood = self._slots.cases.evidence.log_likelihoods.get(at, np.zeros(len(codes)))

        def logs_given(parents: Sequence[Values]) -> Floats:
            logs = self._logs_by_state(at, parents, states.size) + likelihood[:, None]
            return logs.reshape(-1, *shape)

        def tilted(logs: Floats, tilts: Floats) -> Floats:
            logs = logs + codes[:, None, None] * tilts[:, None]
            return np.asarray(np.exp(logs - log_sum(logs)))

        def means(logs: Floats, tilts: Floats) -> Floats:
            return np.tensordot(codes, tilted(logs, tilts), 1)

        logs, seen = logs_given(parents), states.reshape(shape)
        pooled, tilts = log_sum(logs.transpose(2, 0, 1))[:, :, None], np.zeros(len(cases))
        # The tilt explains no more of the anchors' mean than chance cannot.
        slack = np.sqrt((seen.var(axis=1) + _LEAST_STATE_VARIANCE) / shape[1])
        gaps = seen.mean(axis=1) - (untilted := means(pooled, tilts)[:, 0])
        aims = untilted + gaps - gaps.clip(-slack, slack)
        for halving in range(1, _HALVINGS + 1):
            tilts += np.sign(aims - means(pooled, tilts)[:, 0]) * _MAX_TILT / 2**halving
        chances = tilted(logs, tilts)
        spread = np.tensordot(codes**2, chances, 1) - np.tensordot(codes, chances, 1) ** 2
        line, variances, _ = self._line(
            lambda x: means(logs_given(x), tilts), model.parents[at], cases, parents
        )
        variances = np.maximum(variances + spread.mean(axis=1), _LEAST_STATE_VARIANCE)
        line[:, 0] -= tilts * variances + self.centres[cases, slots]
        self._priors[cases, slots] = (self._priors[cases, slots] - line) / variances[:, None] ** 0.5

    def _add_evidence(self, child: int, cases: Integers) -> None:
        """The child's own noise lay between two ends, which move with its parents."""
        model, last = self._slots.model, self._slots.last[child, cases]
        *parents, own = self._slots.lines(model.families[child], cases, self._anchors)
        variable = model.variables[child]

        def ends(parents: Sequence[Values]) -> Sequence[Floats]:
            if variable.arity:
                logs = self._logs_by_state(child, parents, len(own))
                return _ends_of_state(logs, np.rint(own), is_ordinal=variable.ordinal)
            latent = (variable.scale or Scale()).latent_range(own)
            if not self._is_rough:
                return [model.conditionals[child].to_noise(parents, end) for end in latent]
            # Far off, the corners of a noise shape would hide how tight the family is.
            means, sd = model.conditionals[child].moments(parents, len(own))
            return [(end - means) / sd for end in latent]

        low, high = ends(parents)
        middles = _middle(low, high)
        line, variances, _ = self._line(
            lambda x: _middle(*ends(x)), model.parents[child], cases, parents
        )
        low, high = ((middles - end).reshape(len(cases), -1).mean(axis=1) for end in (high, low))
        # A state is drawn in proportion to the families that it completes.
        states = [at for at in model.parents[child] if model.arities[at]]
        is_local = (self._slots.of[states][:, cases] == last).any(axis=0)
        is_logit = not (variable.continuous or variable.ordinal)
        self._sites.add(cases, line, low, high, 1 + variances, last, is_local, is_logit)

    def _logs_by_state(self, at: int, parents: Sequence[Values], n_rows: int) -> Floats:
        own, family = self._slots.model.conditionals[at], [*parents, np.zeros(n_rows, np.uint8)]
        return np.nan_to_num(own.log_density_by_state(family, len(parents)), neginf=_LOG_OF_ZERO)

    def _line(
        self,
        function: Callable[[Sequence[Values]], Floats],
        positions: Sequence[int],
        cases: Integers,
        inputs: Sequence[Values],
    ) -> tuple[Floats, Floats, Floats]:
        """The line for a function of some variables, and the variance that it leaves.

        A further input may follow those variables', and its slope comes last. Each input is
        exchanged between the anchors by itself, so that inputs which move together stay apart.
        """
        model, every = self._slots.model, np.arange(len(cases))
        base = function(inputs).reshape(len(cases), -1)
        line, left, slopes = np.zeros((len(cases), self.centres.shape[1])), base, np.zeros(0)
        for place, own in enumerate(inputs):
            at = positions[place] if place < len(positions) else None
            if at is not None and not (slots := self._slots.of[at, cases]).any():
                continue
            x = own.reshape(base.shape).astype(np.float64)
            steps = np.roll(x, x.shape[1] // 2, axis=1) - x
            if at is None:
                nudges = np.ones((len(cases), 1))
            else:
                nudges = (
                    np.where(x > 0, -1, 1) if model.arities[at] else self._units[cases, slots, None]
                )
                nudges = nudges * (slots > 0)[:, None]
            steps = np.where(steps.any(axis=1, keepdims=True), steps, nudges)
            varied = [*inputs[:place], (x + steps).astype(own.dtype).ravel(), *inputs[place + 1 :]]
            rises = function(varied).reshape(base.shape) - base
            slopes = (rises * steps).sum(axis=1) / np.maximum((steps**2).sum(axis=1), 1e-300)
            left = left - slopes[:, None] * (x - x.mean(axis=1, keepdims=True))
            if at is not None:
                line[every, slots] = slopes
        line[:, 0] = left.mean(axis=1)
        return line, left.var(axis=1), slopes

    def _eliminate(self, observations: Floats) -> None:
        sites, (n_cases, width) = self._sites, self.centres.shape
        self._pulls, self._precisions = np.zeros_like(self._priors), np.zeros((n_cases, width))
        self._forms = np.zeros((n_cases, width // self.stride + 1, width, width))
        form = np.zeros((n_cases, width, width))
        for slot in range(width - 1, 0, -1):
            form[:, 0, 0] = 0  # It is the same for every particle, and may be huge.
            if not slot % self.stride:
                self._forms[:, slot // self.stride, : slot + 1, : slot + 1] = form
            is_due, lines = sites.last == slot, observations[:, :, : slot + 1]
            form += _products(lines, is_due & ~sites.is_local)
            self._pulls[:, slot, :slot] = -form[:, slot, :slot]
            self._precisions[:, slot] = np.maximum(form[:, slot, slot], 0)
            form[:, slot, slot] = self._precisions[:, slot]
            prior = self._priors[:, slot, : slot + 1]
            form += _products(lines, is_due & sites.is_local) + prior[:, :, None] * prior[:, None]
            pivots = form[:, slot, :slot] / np.sqrt(form[:, slot, slot, None])
            form = form[:, :slot, :slot] - pivots[:, :, None] * pivots[:, None]
        self._pulls[:, :, 0] -= np.einsum("ijk,ik->ij", self._pulls, self.centres)


class _Sites:
    """Evidence, [case, site]: a line plus normal noise lies between `low` and `high`."""

    def __init__(self, n_cases: int, n_sites: int, width: int) -> None:
        self._counts, self.lines = np.zeros(n_cases, np.int64), np.zeros((n_cases, n_sites, width))
        self.low, self.high = np.zeros((2, n_cases, n_sites))
        self.variances = np.ones((n_cases, n_sites))
        self.last = np.zeros((n_cases, n_sites), np.int64)
        # Whether the draw for the last slot heeds it exactly, and whether its noise is logistic.
        self.is_local, self.is_logit = np.zeros((2, n_cases, n_sites), np.bool_)

    def add(
        self,
        cases: Integers,
        lines: Floats,
        low: Floats,
        high: Floats,
        variances: Floats | float,
        last: Integers,
        is_local: Flags | bool,
        is_logit: bool = False,
    ) -> None:
        own = cases, self._counts[cases]
        self.lines[own], self.low[own], self.high[own] = lines, low, high
        self.variances[own], self.last[own] = variances, last
        self.is_local[own], self.is_logit[own] = is_local, is_logit
        self._counts[cases] += 1

    def as_observations(self, priors: Floats) -> Floats:
        """For each site, a line that is standard normal and has about the site's effect."""
        is_open = self.low < self.high
        precisions = np.where(is_open, 1e-12, 1 / self.variances)
        pulls, prior = np.zeros_like(precisions), priors.transpose(0, 2, 1) @ priors
        for step in range(_PROPAGATIONS if is_open.any() else 0):
            lines = self._scaled(precisions, pulls)
            means, variances = self._marginals(prior + lines.transpose(0, 2, 1) @ lines)
            # The cavity is what all else says of the line.
            others = 1 / np.maximum(1 / variances - precisions, 1e-6 / variances)
            means = (means / variances - pulls) * others
            # However unlikely a state is, logistic noise pulls with a bounded force.
            misses = np.abs(means.clip(self.low, self.high) - means) * self.is_logit
            noise = np.maximum(self.variances, misses / _LOGIT_UNIT - others)
            sd = np.sqrt(others + noise)
            shifts, kept = truncated_moments((self.low - means) / sd, (self.high - means) / sd)
            lost = np.clip(1 - kept, 1e-9, 1)
            new = 1 / (noise + sd**2 * (1 / lost - 1))
            share = is_open * (_DAMPING if step else 1)
            pulls += np.where(is_open, share * (new * (means + sd * shifts / lost) - pulls), 0)
            precisions += np.where(is_open, share * (new - precisions), 0)
        return self._scaled(precisions, pulls)

    def _scaled(self, precisions: Floats, pulls: Floats) -> Floats:
        lines = self.lines.copy()
        lines[:, :, 0] -= pulls / precisions
        return np.asarray(lines * np.sqrt(precisions)[:, :, None])

    def _marginals(self, form: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of each site's line, under a quadratic form in the slots."""
        units = np.diagonal(form, axis1=1, axis2=2)[:, 1:, None] ** -0.5
        scaled = form[:, 1:, 1:] * units * units.transpose(0, 2, 1)
        inverse = np.linalg.inv(np.nan_to_num(scaled) + 1e-13 * np.eye(len(units[0])))
        slopes = self.lines[:, :, 1:] * units.transpose(0, 2, 1)
        products = slopes @ inverse
        means = self.lines[:, :, 0] - (products @ (form[:, 1:, :1] * units))[:, :, 0]
        return means, np.maximum((products * slopes).sum(axis=2), 1e-12)


def _products(lines: Floats, is_taken: Flags) -> Floats:
    columns = is_taken.any(axis=0)
    taken = lines[:, columns] * is_taken[:, columns, None]
    return np.asarray(taken.transpose(0, 2, 1) @ taken)


def _ends_of_state(logs: Floats, states: Values, *, is_ordinal: bool) -> tuple[Floats, Floats]:
    """The normal scores between which each row's state lies. A nominal one stands first."""
    from scipy.special import ndtri_exp

    codes, states = np.arange(len(logs))[:, None], states.clip(0, len(logs) - 1)

    def score(is_below: Flags) -> Floats:
        below, above = (log_sum(np.where(x, logs, -math.inf)) for x in (is_below, ~is_below))
        if not is_ordinal:
            return (below - above) / _LOGIT_UNIT
        return np.asarray(np.sign(above - below) * ndtri_exp(np.minimum(below, above)))

    if is_ordinal:
        return score(codes < states), score(codes <= states)
    return np.full(len(states), -math.inf), score(codes == states)


def _middle(low: Floats, high: Floats) -> Floats:
    """Of an interval that is open at one end, the other end."""
    low, high = np.where(np.isinf(low), high, low), np.where(np.isinf(high), low, high)
    return np.where(np.isinf(low), 0, low / 2 + high / 2)
