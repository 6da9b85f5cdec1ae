"""Multiple imputation of confounders, in keeping with the regressions that will use them.

A missing value is proposed a few times from the other confounders. One of the proposals, or the
value that it had, is then drawn by how likely it makes the row's treatment and outcome (Bartlett,
Seaman, White and Carpenter 2015). So a curve or a product survives in the completed rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._effects.formula import Formula, Target, gram
from gpubn._effects.selection import choose
from gpubn._effects.terms import TREATMENT, Basis, Kind
from gpubn._network.conditionals.base import drawn_states
from gpubn._regression.batches import batches

_N_PROPOSALS, _MAX_PREDICTORS, _MAX_DONORS = 10, 100, 20_000
_DRAWS, _BURN_IN = (2, 20), (3, 10)
# A long table gets fewer draws, down to the second number.
_ROWS_IN_ALL_DRAWS, _FEW_DRAWS = 1_000_000, 5
_WARM_UP, _MAX_STRIDE, _ENOUGH_ROWS = 3, 12, 30


class Imputations:
    """Iterating gives the completed values, [variable, row]. A complete table has one set."""

    def __init__(
        self,
        basis: Basis,
        values: Floats,
        targets: Sequence[Target],
        weights: Floats,
        n_draws: int | None,
        seed: int,
    ) -> None:
        """The likelihoods of the `targets` together are that of a row's treatment and outcome."""
        self._values, self._is_missing = values, np.isnan(values)
        self._draws: list[Floats] = []
        if not (share := np.average(self._is_missing.any(axis=0), weights=weights)):
            return
        affordable = _ROWS_IN_ALL_DRAWS // len(weights)
        n_draws = n_draws or min(int(np.clip(100 * share, *_DRAWS)), max(affordable, _FEW_DRAWS))
        # The chain forgets the more slowly, the more of one variable is missing.
        worst = np.average(self._is_missing, axis=1, weights=weights).max()
        stride = int(
            np.clip(worst / (1.001 - worst), 1, np.clip(affordable / n_draws, 1, _MAX_STRIDE))
        )
        burn_in = int(np.clip(50 * share, *_BURN_IN)) + 3 * (stride - 1)
        chain = _Chain(basis, values.copy(), self._is_missing, weights, seed)
        for sweep in range(burn_in + n_draws * stride):
            trust = _first_trust(self._is_missing, weights) if sweep < _WARM_UP else 1.0
            if sweep in (0, _WARM_UP, burn_in - 2):
                own = (target._replace(weights=target.weights * trust) for target in targets)
                formulas = [choose(basis, chain.values, target, None) for target in own]
            chain.sweep(formulas, targets, trust)
            if sweep >= burn_in and (sweep - burn_in) % stride == 0:
                self._draws.append(chain.values[self._is_missing])

    def __len__(self) -> int:
        return len(self._draws)

    def __iter__(self) -> Iterator[Floats]:
        if not self._draws:
            yield self._values
        for draw in self._draws:
            values = self._values.copy()
            values[self._is_missing] = draw
            yield values


def _first_trust(is_missing: Flags, weights: Floats) -> Floats | float:
    """The first values are drawn blindly, so the complete rows lead until those have settled."""
    is_complete = ~is_missing.any(axis=0)
    if (size := weights[is_complete].sum()) < _ENOUGH_ROWS:
        return 1.0
    return np.where(is_complete, 1, min(size / weights[~is_complete].sum() / 20, 1))


class _Chain:
    def __init__(
        self, basis: Basis, values: Floats, is_missing: Flags, weights: Floats, seed: int
    ) -> None:
        self.values, self._basis, self._weights = values, basis, weights
        self._random = np.random.default_rng(seed)
        self._rows = {
            at: np.flatnonzero(x) for at, x in enumerate(is_missing) if x.any() and not x.all()
        }
        self._seen = {at: np.unique(values[at, ~is_missing[at]]) for at in self._rows}
        for at, rows in self._rows.items():
            values[at, rows] = values[at, self._donors(weights * ~is_missing[at], len(rows))]
        mains = (at for at, x in enumerate(basis.blocks) if x.kind is Kind.MAIN)
        self._mains = [
            x for at in mains for x in basis.term(at) if TREATMENT not in basis.variables(x)
        ]

    def sweep(
        self, formulas: Sequence[Formula], targets: Sequence[Target], trust: Floats | float
    ) -> None:
        # A Bayesian bootstrap carries the doubt about every regression into the draws.
        factors = trust * (self._random.gamma(self._weights) / self._weights + 1e-9)
        likelihoods = [
            _Likelihood(formula, self.values, target._replace(weights=target.weights * factors))
            for formula, target in zip(formulas, targets, strict=True)
        ]
        weights = self._weights * factors
        mains = self._basis.matrix(self.values, self._mains)
        mains -= (centres := np.average(mains, axis=1, weights=weights)[:, None])
        products = gram(mains, weights)
        donors = mains[:, self._donors(weights, min(4 * len(weights), _MAX_DONORS))]
        for at, rows in self._rows.items():
            if not (own := self._basis.involving(at, self._mains)):
                continue
            used, slopes = _regression(products, own)
            means = slopes @ mains[used[:, None], rows] + centres[own]
            proposals = self._proposals(at, own, means, donors[own[0]] - slopes[0] @ donors[used])
            for part in batches(len(rows), _N_PROPOSALS * 8):
                self._draw(at, rows[part], proposals[:, part], likelihoods)
            mains[np.array(own)[:, None], rows] = (
                self._lines(own, self.values[at, rows]) - centres[own]
            )

    def _lines(self, own: list[int], values: Floats) -> Floats:
        """Some of one variable's main columns, at these of its values."""
        return self._basis.matrix([values] * len(self.values), [self._mains[x] for x in own])

    def _draw(
        self, at: int, rows: Integers, proposals: Floats, likelihoods: Sequence[_Likelihood]
    ) -> None:
        choices = np.vstack([self.values[at, rows], proposals])
        values = np.tile(self.values[:, rows], len(choices))
        values[at] = choices.ravel()
        predictors = [x.predictors_of(at, rows, values) for x in likelihoods]
        logs = self._random.gumbel(size=(len(choices), len(rows)))
        for likelihood, own in zip(likelihoods, predictors, strict=True):
            logs += likelihood.logs(rows, own)
        drawn = logs.argmax(axis=0), range(len(rows))
        self.values[at, rows] = choices[drawn]
        for likelihood, own in zip(likelihoods, predictors, strict=True):
            likelihood.predictors[rows] = own[drawn]

    def _proposals(self, at: int, own: list[int], means: Floats, errors: Floats) -> Floats:
        """[proposal, row]: values that other rows have, as the other confounders make likely.

        `means` are what those predict of the variable's main columns, and `errors` are some rows'
        residuals in the first.
        """
        seen, shape = self._seen[at], (_N_PROPOSALS, means.shape[1])
        lines = self._lines(own, seen)
        if self._basis.scales[at] is None or len(seen) == 2:
            # The chances of the states that give those means, and add up to 1.
            wanted = np.vstack([means, np.ones(shape[1])])
            chances = np.linalg.pinv(np.vstack([lines, np.ones(len(seen))])) @ wanted
            uniforms = self._random.random(shape).ravel()
            places = drawn_states(np.tile(chances.clip(1e-3), _N_PROPOSALS), uniforms)
            return np.asarray(seen[places.reshape(shape)])
        drawn = means[0] + self._random.choice(errors, shape)
        return np.asarray(seen[np.searchsorted((lines[0, 1:] + lines[0, :-1]) / 2, drawn)])

    def _donors(self, weights: Floats, n_donors: int) -> Integers:
        return self._random.choice(len(weights), n_donors, p=weights / weights.sum())


def _regression(products: Floats, own: list[int]) -> tuple[Integers, Floats]:
    """A ridge regression of these columns on the closest others: those, and the slopes."""
    order = np.argsort(-(products[own] ** 2).sum(axis=0), kind="stable")
    used = order[~np.isin(order, own)][:_MAX_PREDICTORS]
    square = products[used[:, None], used] + len(used) * np.eye(len(used))
    return used, np.asarray(np.linalg.solve(square, products[used[:, None], own]).T, np.float64)


class _Likelihood:
    """One regression's, as a function of a row's confounders. Noise counts as normal."""

    def __init__(self, formula: Formula, values: Floats, target: Target) -> None:
        self._formula, self._target, self._columns = formula, target, formula.columns
        matrix = formula.basis.matrix(values, self._columns)
        fit = formula.fit(matrix, target.line, target.weights)
        self._coefficients, self.predictors = fit.coefficients, fit.coefficients @ matrix
        self._noise = np.average((target.line - fit.means) ** 2, weights=target.weights) or 1.0

    def predictors_of(self, at: int, rows: Integers, values: Floats) -> Floats:
        """[choice, row]. `values` has the rows once for each choice, and first as they are."""
        places = self._formula.basis.involving(at, self._columns)
        matrix = self._formula.basis.matrix(values, [self._columns[x] for x in places])
        parts = (self._coefficients[places] @ matrix).reshape(-1, len(rows))
        return np.asarray(self.predictors[rows] + parts - parts[0])

    def logs(self, rows: Integers, predictors: Floats) -> Floats:
        line, counts = self._target.line[rows], self._target.weights[rows] > 0
        if self._formula.logistic:
            return np.asarray(counts * (line * predictors - np.logaddexp(0, predictors)))
        return np.asarray(counts * (line - predictors) ** 2 / (-2 * self._noise))


def dichotomies(states: list[Flags], weights: Floats, inputs: Sequence[int]) -> Iterator[Target]:
    """Each state against those after it. Together their likelihoods are that of the variable."""
    for is_state in states:
        if is_state[weights > 0].any() and not is_state[weights > 0].all():
            yield Target(is_state.astype(np.float64), weights, inputs, logistic=True)
        weights = weights * ~is_state
