"""How a variable enters the normal distribution, and how a belief about it becomes an answer.

Answers are [row, state] chances or a column of means. Values are codes, or scores on the scale.
"""

from __future__ import annotations

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._imputation.normal import Belief
from gpubn._table import Scale, Variable

# A square stops growing at three standard deviations, or an outlier would breed larger ones.
_MAX_SQUARE, _ROWS_FOR_A_CURVE = 9.0, 25
# Beyond so many of a label's commonest states, the others count as one.
_MAX_STATES = 60
# A column that keeps a smaller share of its variance beside the earlier ones adds nothing.
_REDUNDANT = 1e-6
# A guess in the column's own units stays within so many standard deviations of the score's.
_LEEWAY = 2
_N_QUANTILES, _FEWEST_DONORS = 32, 30
# A row that is so many times surer than another says nothing of that one's noise.
_SURER, _CLEARLY_LESS = 3, 0.97


class Coding:
    """A label has contrasts of its states. A number or an ordinal variable has its score, and then
    what a curve adds: the number itself, whether it is at a point mass, and the score's square.
    """

    def __init__(self, variable: Variable, line: Floats, weights: Floats) -> None:
        self._variable, self.scale = variable, variable.scale or Scale()
        seen, weights = line[~np.isnan(line)], weights[~np.isnan(line)]
        shares = weights / weights.sum()
        self.is_continuous = variable.continuous
        self.is_label = not (variable.continuous or (variable.ordinal and len(seen)))
        if not self.is_label:
            scores = self._scores(seen)
            self._middle = scores @ shares
            self._sd = np.sqrt((scores - self._middle) ** 2 @ shares) or 1.0
        else:
            counts = np.bincount(seen.astype(np.intp), shares, variable.arity)
            self._groups = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MAX_STATES)
        features = self._features(seen)
        self._centre = shares @ features
        weighted = (features - self._centre) * np.sqrt(shares)[:, None]
        if not self.is_label:
            weighted = weighted[:, : None if len(seen) >= _ROWS_FOR_A_CURVE else 1]
            kept = np.flatnonzero(np.linalg.qr(weighted).R.diagonal() ** 2 > _REDUNDANT)
            root = np.linalg.qr(weighted[:, kept]).R
            self._basis = np.zeros((features.shape[1], len(kept)))
            self._basis[kept] = np.linalg.inv(root) * np.sign(root.diagonal())
        else:
            _, sizes, axes = np.linalg.svd(weighted, full_matrices=False)
            self._basis = axes[: max(features.any(axis=0).sum() - 1, 0)].T / sizes.max(
                initial=_REDUNDANT
            )
        self.is_line = np.arange(self._basis.shape[1]) < (len(seen) if self.is_label else 1)
        answers = self.answers(seen)
        self._average, roots = shares @ answers, np.sqrt(shares)[:, None]
        # It turns the columns back into answers.
        self._readout = np.linalg.lstsq(
            self.cells(seen) * roots, (answers - self._average) * roots
        )[0]

    @property
    def width(self) -> int:
        return len(self.is_line)

    def keep(self, columns: Flags) -> None:
        """Those of a number are uncorrelated, so each reads out the same without the others."""
        self._basis, self._readout = self._basis[:, columns], self._readout[columns]
        self.is_line = self.is_line[columns]

    def cells(self, line: Floats) -> Floats:
        """[row, column]"""
        is_missing = np.isnan(line)
        cells = (self._features(np.where(is_missing, 0, line)) - self._centre) @ self._basis
        cells[is_missing] = np.nan
        return np.asarray(cells)

    def answers(self, line: Floats) -> Floats:
        """The right answers, for observed values."""
        if self.is_continuous:
            return self.scale.inverse(line)[:, None]
        return np.asarray(line[:, None] == np.arange(self._variable.arity), np.float64)

    def linear_guesses(self, belief: Belief) -> Floats:
        guesses = self._average + belief.means @ self._readout
        if not self.is_continuous:
            return np.asarray(guesses.clip(0, 1))
        # Beyond the rows, a curve may turn where the line in the scores does not.
        centres, sds = self.normals(belief)
        ends = self.scale.inverse([centres - _LEEWAY * sds, centres + _LEEWAY * sds])
        return self.scale.kept(guesses.clip(*ends[..., None]))

    def chances(self, belief: Belief, marginal: Belief) -> Floats:
        """By linear discriminant analysis."""
        states = self.cells(np.arange(self._variable.arity, dtype=float))
        shares = self.linear_guesses(marginal)
        logs = _log_kernels(states, belief) - _log_kernels(states, marginal)
        logs += np.log(np.maximum(shares, self._average / 10) + 1e-300)
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def error_quantiles(self, seen: Floats, belief: Belief) -> Floats:
        centres, sds = self.normals(belief)
        return np.quantile((seen - centres) / sds, (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES)

    def means(self, belief: Belief, errors: Floats) -> Floats:
        """Over these standardised errors of the score, which is Duan's smearing estimate."""
        centres, sds = (line[:, None] for line in self.normals(belief))
        numbers = self.scale.inverse(centres + sds * errors)
        return np.asarray(self.scale.kept(numbers, self.scale.inverse(centres)).mean(1)[:, None])

    def normals(self, belief: Belief, *, raw: bool = False) -> tuple[Floats, Floats]:
        """The score's centre and spread in each row. With `raw`, they are those of the number."""
        slopes = self._readout[:, 0] if raw else self._sd * self.is_line
        sds = np.sqrt(belief.covariances @ slopes @ slopes)
        if not raw:
            return self._middle + belief.means @ slopes, sds + 1e-100
        centres = self.scale.forward(numbers := self.linear_guesses(belief)[:, 0])
        return centres, self.scale.forward(numbers + sds) - centres + 1e-100

    def _scores(self, line: Floats) -> Floats:
        return line if self.is_continuous else self._variable.levels[line.astype(np.intp)]

    def _features(self, line: Floats) -> Floats:
        if self.is_label:
            groups = self._groups[line.astype(np.intp), None]
            return np.asarray(groups == np.arange(self._groups.max() + 1), np.float64)
        scale, scores = self.scale, self._scores(line)
        standard = (scores - self._middle) / self._sd
        lines = [standard, np.minimum(standard**2, _MAX_SQUARE)]
        if self.is_continuous:
            if scale.kind != "linear":
                lines.insert(1, scale.inverse(scores).clip(*scale.span) / np.ptp(scale.span))
            lines += [scale.mass_of(scores) == at for at in range(len(scale.masses))]
        return np.column_stack(lines)


class Sampler:
    """A number gets the error of a row with a similar prediction (Schenker and Taylor 1996).

    So the noise keeps its shape and its spread. A donor at a point mass hands that on instead.
    """

    def __init__(
        self,
        coding: Coding,
        seen: Floats,
        theirs: Belief,
        weights: Floats,
        leverage: float,
        rng: np.random.Generator,
    ) -> None:
        """The donors are the `seen` scores, with their `weights` in the fit."""

        def unexplained(line: Floats, guesses: Floats) -> float:
            spread = np.cov(line, aweights=weights, ddof=0) + 1e-300
            return float(np.average((line - guesses) ** 2, weights=weights) / spread)

        # A sum of costs is predicted better in its own units than by its score.
        self._is_raw = coding.scale.kind != "linear" and unexplained(
            coding.scale.inverse(seen), coding.linear_guesses(theirs)[:, 0]
        ) < _CLEARLY_LESS * unexplained(seen, coding.normals(theirs)[0])
        self._coding, self._rng = coding, rng
        centres, sds = coding.normals(theirs, raw=self._is_raw)
        errors = (seen - centres) / sds
        # The rows that the fit hardly saw show how large its errors really are.
        fitted = (1 - leverage) * np.average(errors**2, weights=weights)
        errors *= np.sqrt(np.mean(errors**2) / (fitted + 1e-300))
        self._jitter = 1e-6 * sds.min()  # It breaks ties at random.
        keys = rng.normal(centres, self._jitter)
        order = np.argsort(keys)
        self._size = n = min(max(_FEWEST_DONORS, int(2 * len(seen) ** 0.5)), len(seen))
        self._borders = (keys[order[n:]] + keys[order[:-n]]) / 2
        self._totals = np.append(0, np.cumsum(weights[order]))
        self._donors = np.array([seen, errors, sds])[:, order]

    def drawn(self, belief: Belief) -> Floats:
        rng, scale, totals = self._rng, self._coding.scale, self._totals
        centres, sds = self._coding.normals(belief, raw=self._is_raw)
        firsts = np.searchsorted(self._borders, rng.normal(centres, self._jitter))
        points = rng.uniform(totals[firsts], totals[firsts + self._size])
        seen, errors, their_sds = self._donors[:, np.searchsorted(totals[1:-1], points)]
        errors = np.where(sds < _SURER * their_sds, errors, rng.normal(size=len(sds)))
        numbers = scale.kept(scale.inverse(centres + sds * errors), scale.inverse(centres))
        return np.where(scale.is_mass(seen), seen, scale.forward(numbers))


def _log_kernels(points: Floats, belief: Belief) -> Floats:
    """[row, point]: normal log-densities, up to a constant for each row."""
    precisions = np.linalg.inv(belief.covariances)
    pairs = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    squares = precisions.reshape(len(precisions), pairs.shape[1]) @ pairs.T
    return np.asarray((precisions @ belief.means[..., None])[..., 0] @ points.T - squares / 2)
