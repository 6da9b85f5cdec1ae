"""Which test each question gets, the rows that it rests on, and its p-value."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import chdtrc, chdtri, gammaln, log_ndtr

from gpubn._arrays import Flags, Floats, Positions
from gpubn._backends.terms import combinations
from gpubn._errors import GpubnError
from gpubn._independence import BY_COUNTS, TESTS, Questions, TestChoice
from gpubn._names import listing
from gpubn._notes import Level, Note
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._scoring.independence.additive import AdditiveTests
from gpubn._scoring.independence.discrete import GSquared, null_moments, strata
from gpubn._scoring.independence.regressed import RegressionTests
from gpubn._scoring.packed import PackedTable

_SMALLEST, _SLIGHT_EXCESS = 1e-300, 1e-3
# G² may be off by so many standard deviations, which hardly moves a test's level.
_SLIGHT_BIAS = 0.1
# In a sparse table its variance may be so many times what is worked out.
_VARIANCE_MARGIN = 1.15
# With fewer rows for each degree of freedom, a textbook test's χ² is a poor guide.
_ROWS_PER_DOF = 5
# What the logarithm of each comparison's p-value is raised by: a curve gets 1/20 of the level.
_HANDICAPS = np.log([[1.0], [20.0], [20.0]])

_MISSING = "Each test uses the rows that are complete in its own columns."
_INTERVENTIONS = "Each test leaves out the rows in which one of its two variables was set."
_SURVEY = (
    "With survey weights the p-values are approximate: the tests count the {:,} rows as {:,.0f}, "
    "Kish's effective sample size, and know nothing of strata or clusters."
)


class Statistics(NamedTuple):
    """For each test of a batch."""

    values: Floats
    dof: Floats
    log_p_values: Floats
    # How many rows its p-value needs to be sound.
    n_needed: Floats
    # The test's place in `TESTS`.
    kinds: Floats


_Way: TypeAlias = Callable[[Questions, Positions], Statistics]


class TableTester:
    """Tests on a packed table. Each uses the rows that are complete in its own variables.

    A row in which a variable was set says nothing about what causes that variable. So a test also
    leaves out the rows in which x was set and, unless y is known to be `a_parent`, those for y.
    """

    def __init__(
        self, table: PackedTable, choice: TestChoice, local: str = "auto", *, a_parent: bool = False
    ) -> None:
        if (
            choice.needs_counts
            and (binned := table.dataset.binned()).continuous != table.dataset.continuous
        ):
            table = table.alike(binned)
        self._table = table if choice.is_textbook else table.without_unused_states()
        self._choice, self._is_linear = choice, choice.is_textbook or local != "auto"
        self._masks_of_y = table.masks.observed if a_parent else table.masks.as_child
        dataset, notes = table.dataset, []
        if table.masks.has_missing:
            notes.append(Note(_MISSING, "available_cases", Level.ROUTINE))
        if table.intervened_on and not a_parent:
            notes.append(Note(_INTERVENTIONS, "interventions", Level.ROUTINE))
        self._squared_weights = None
        if dataset.weights is not None and dataset.schema.weight_kind == "survey":
            self._squared_weights = table.reweighted(dataset.weights**2)
            if (share := table.total / self._squared_weights.total) < 1 - 1e-9:
                text = _SURVEY.format(dataset.n_rows, share * table.total)
                notes.append(Note(text, "survey_weights", Level.ROUTINE))
        self.notes = tuple(notes)

    def n_rows(self, questions: Questions) -> Floats:
        """How many independent rows each test rests on."""
        masks = self._masks(questions)
        return self._table.weight_in(masks) * self._shares(masks)

    def log_p_values(self, questions: Questions, log_alpha: float) -> Floats:
        return self.statistics(questions, log_alpha).log_p_values

    def statistics(self, questions: Questions, log_alpha: float | None = None) -> Statistics:
        """A test without rows has the p-value 1."""
        found = np.zeros((len(Statistics._fields), len(questions.x)))
        for way, chosen in self._ways(questions, log_alpha):
            if chosen.any():
                own = questions if chosen.all() else questions.only(chosen)
                found[:, chosen] = way(own, self._masks(own))
        return Statistics(*found)

    def _ways(self, questions: Questions, log_alpha: float | None) -> list[tuple[_Way, Flags]]:
        """Which questions each test answers. One that is named must suit them all."""
        dataset, name, members = self._table.dataset, self._choice.name, questions.members
        by_counts = partial(self._from_counts, log_alpha=log_alpha)
        if not self._is_linear:
            some = np.asarray(self._is_number[members].any(axis=1))
            return [(by_counts, ~some), (self._additive, some)]
        is_continuous = dataset.arities[members] == 0
        some, every = is_continuous.any(axis=1), is_continuous.all(axis=1)
        if name == "fisher_z" and not every.all():
            names = (dataset.names[at] for at in np.unique(members[~is_continuous]))
            raise GpubnError(
                f"fisher_z needs continuous columns, not the states of {listing(names)}. Name "
                "columns of numbers in continuous=, or use another test."
            )
        if name in BY_COUNTS and some.any():
            dataset.require_discrete(f"The test {name}", np.unique(members).tolist())
        if name == "likelihood_ratio":
            return [(self._likelihood_ratio, some | ~some)]
        return [
            (by_counts, ~some),
            (self._fisher_z, every),
            (self._likelihood_ratio, some & ~every),
        ]

    def _from_counts(
        self, questions: Questions, masks: Positions, log_alpha: float | None
    ) -> Statistics:
        table, choice, arities = self._table, self._choice, self._table.arities
        dof = (arities[questions.x] - 1.0) * (arities[questions.y] - 1.0)
        dof *= combinations(arities, questions.given)
        if choice.name == "chi2" or choice.adjust_dof:
            tests = zip(questions.members.tolist(), masks, strict=True)
            values, adjusted = np.array([strata(table, *test) for test in tests]).T
            dof = adjusted if choice.adjust_dof else dof
        if choice.name != "chi2":
            values = self._g_squared(questions, self._masks_of_y[questions.y])
        values = values * (shares := self._shares(masks))
        if choice.is_textbook:
            return _chi_squared(values, dof, "chi2" if choice.name == "chi2" else "g2")
        found = _chi_squared(values, dof, "g2")._replace(n_needed=np.zeros(len(dof)))
        # Margins take longer to count than G², and mostly none could tip the test.
        in_doubt = dof > 0
        if log_alpha is not None:
            alpha = math.exp(log_alpha)
            in_doubt &= (values >= chdtri(1, alpha)) & (chdtrc(_most_dof(dof), values) > alpha)
        if in_doubt.any():
            own = questions.only(in_doubt), masks[in_doubt], shares[in_doubt]
            dof[in_doubt], means, variances = null_moments(table, *own)
            logs = _by_moments(values[in_doubt], dof[in_doubt], means, variances)
            found.log_p_values[in_doubt] = logs
        return found

    def _additive(self, questions: Questions, masks: Positions) -> Statistics:
        """Of the comparisons of the residuals, the one that has the least p-value."""
        n_rows = self._table.weight_in(masks) * self._shares(masks)
        found = self._additive_tests.associations(questions, masks, n_rows)
        n_used = found.n_columns + found.x_ranks + found.y_ranks
        dof = np.where(n_rows > n_used, found.x_ranks * found.y_ranks, 0)
        # Bartlett's factor, with which χ² holds in small samples too.
        n_free = n_rows - found.n_columns - (found.x_ranks + found.y_ranks + 1) / 2
        values = n_free * found.strengths / np.maximum(found.inflations, 1)
        values = _tempered(np.maximum(values, 0), dof, found.kurtoses / np.maximum(n_rows, 1))
        ratios = _chi_squared(values, dof, "likelihood_ratio")._replace(n_needed=2 * n_used)
        kept = np.divide(values, n_free * found.strengths, np.ones(dof.shape), where=values > 0)
        z = _fisher_z(found.correlations, np.where(dof > 0, n_rows - n_used, 0), kept)
        are_continuous = (self._table.dataset.arities[questions.members] == 0).all(axis=1)
        z = z._replace(n_needed=n_used + 1)
        each = Statistics(*np.where(are_continuous & (dof <= 1), z, ratios))
        each.log_p_values[:] += _HANDICAPS
        best = each.log_p_values.argmin(axis=0), np.arange(len(n_rows))
        return Statistics(*(field[best] for field in each))

    def _fisher_z(self, questions: Questions, masks: Positions) -> Statistics:
        correlations, totals = self._regressions.partial_correlations(questions, masks)
        n_used = questions.given.shape[1] + 3
        found = _fisher_z(correlations, np.maximum(totals * self._shares(masks) - n_used, 0))
        return found._replace(n_needed=np.full(len(totals), n_used + 1.0))

    def _likelihood_ratio(self, questions: Questions, masks: Positions) -> Statistics:
        """Twice what y adds to the log-likelihood of x's linear or logistic regression."""
        gains, dof, n_columns = self._regressions.likelihood_gains(questions, masks)
        found = _chi_squared(2 * gains * self._shares(masks), dof, "likelihood_ratio")
        return found._replace(n_needed=np.maximum(found.n_needed, 2 * n_columns))

    def _masks(self, questions: Questions) -> Positions:
        x, y, given = questions
        return self._table.masks.of_families(x, given, self._masks_of_y[y, None])

    def _shares(self, masks: Positions) -> Floats:
        """Kish's effective sample size over the total weight. Frequencies count in full."""
        if self._squared_weights is None:
            return np.ones(len(masks))
        squares = self._squared_weights.weight_in(masks)
        return self._table.weight_in(masks) / np.where(squares > 0, squares, 1)

    @cached_property
    def _g_squared(self) -> GSquared:
        return GSquared(self._table)

    @cached_property
    def _regressions(self) -> RegressionTests:
        return RegressionTests(self._table)

    @cached_property
    def _additive_tests(self) -> AdditiveTests:
        return AdditiveTests(self._table)

    @cached_property
    def _is_number(self) -> Flags:
        return np.array([x.continuous or x.ordinal for x in self._table.dataset.variables])


def _fisher_z(correlations: Floats, dof: Floats, factors: Floats | float = 1.0) -> Statistics:
    """√(factor · dof) · artanh of a correlation, which is standard normal under independence."""
    largest = np.sqrt(1 - VARIANCE_FLOOR)
    z = np.sqrt(dof * factors) * np.arctanh(np.clip(correlations, -largest, largest))
    logs = np.minimum(np.log(2) + log_ndtr(-np.abs(z)), 0.0)
    return Statistics(z, dof, logs, np.zeros(z.shape), np.full(z.shape, TESTS.index("fisher_z")))


def _by_moments(values: Floats, dof: Floats, means: Floats, variances: Floats) -> Floats:
    """The log p-value of G², from a multiple of χ² with its mean and variance (Satterthwaite).

    Where χ² with `dof` has nearly the same tail, as in any full table, that stands.
    """
    sd = np.sqrt(2 * dof)
    is_full = np.abs(means + 2 * np.sqrt(variances) - dof - 2 * sd) <= _SLIGHT_BIAS * sd
    varies, variances = variances > _SLIGHT_EXCESS, variances * _VARIANCE_MARGIN
    factors = np.where(is_full | ~varies, 1.0, 2 * means / np.maximum(variances, _SLIGHT_EXCESS))
    logs = _log_tail(values * factors, np.where(is_full, dof, means * factors) * varies)
    # Two moments say little of a table that one coincidence decides.
    return np.maximum(logs, _log_tail(values, np.ones(len(dof))))


def _most_dof(dof: Floats) -> Floats:
    """No G² has a longer tail than this χ². Its mean is largest in strata of two rows: 4 ln 2."""
    return 3 * dof + 4


def _tempered(values: Floats, dof: Floats, rarities: Floats) -> Floats:
    """Statistics with the tail that χ² assumes, though a few rows decide them.

    If x and y are both rare events, their coincidences are a Poisson count with the mean
    1 / `rarities`. Its deviance follows χ² far better than its squared z-score does, and what a
    statistic has beyond its usual size is taken as such a z-score.
    """
    usual, skews = np.sqrt(np.maximum(dof - 1, 0)), np.sqrt(rarities)
    excess = (np.sqrt(values) - usual) * skews
    is_tempered = excess > _SLIGHT_EXCESS
    u = np.where(is_tempered, excess, 1.0)
    roots = np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / np.where(is_tempered, skews, 1.0)
    return np.where(is_tempered, (usual + roots) ** 2, values)


def _chi_squared(values: Floats, dof: Floats, name: str) -> Statistics:
    """Statistics that follow χ² under independence. With no degree of freedom, p is 1."""
    values = np.where(dof > 0, np.maximum(values, 0), 0.0)
    kinds = np.full(dof.shape, TESTS.index(name))
    return Statistics(values, dof, _log_tail(values, dof), _ROWS_PER_DOF * dof, kinds)


def _log_tail(values: Floats, dof: Floats) -> Floats:
    p_values = np.where((values > 0) & (dof > 0), chdtrc(np.where(dof > 0, dof, 1), values), 1.0)
    logs = np.log(np.maximum(p_values, _SMALLEST))
    if (far := p_values < _SMALLEST).any():
        # The first term of the incomplete gamma function's continued fraction.
        a, x = dof[far] / 2, values[far] / 2
        logs[far] = a * np.log(x) - x - gammaln(a) - np.log(x - a + 1)
    return np.asarray(logs)
