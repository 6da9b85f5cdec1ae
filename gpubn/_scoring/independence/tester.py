"""Which test each question gets, the rows that it rests on, and its p-value."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, log_ndtr

from gpubn._arrays import Flags, Floats, Positions
from gpubn._backends.terms import combinations
from gpubn._errors import GpubnError
from gpubn._independence import Questions, TestChoice
from gpubn._names import listing
from gpubn._notes import Level, Note
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._scoring.independence.discrete import GSquared, strata
from gpubn._scoring.independence.regressed import RegressionTests
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset

BY_COUNTS = ("g2", "chi2")
_SMALLEST = 1e-300
# With fewer rows for each degree of freedom, χ² is a poor guide.
_ROWS_PER_DOF = 5

_MISSING = (
    "Each test uses the rows that are complete in its own columns. If a value's being missing "
    "depends on the columns tested, that can suggest a dependence where there is none."
)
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


class TableTester:
    """Tests on a packed table. Each uses the rows that are complete in its own variables.

    A row in which a variable was set says nothing about what causes that variable. So a test also
    leaves out the rows in which x was set and, unless y is known to be `a_parent`, those for y.
    """

    def __init__(self, table: PackedTable, choice: TestChoice, *, a_parent: bool = False) -> None:
        self._table, self._choice = table, choice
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

    def name(self, questions: Questions) -> str:
        """The test that the first question gets."""
        tests = _tests(self._table.dataset, self._choice, questions)
        return next(name for name, chosen in tests.items() if chosen[0])

    def n_rows(self, questions: Questions) -> Floats:
        """How many independent rows each test rests on."""
        masks = self._masks(questions)
        return self._table.weight_in(masks) * self._shares(masks)

    def log_p_values(self, questions: Questions) -> Floats:
        return self.statistics(questions).log_p_values

    def statistics(self, questions: Questions) -> Statistics:
        """A test without rows has the p-value 1."""
        found = np.zeros((len(Statistics._fields), len(questions.x)))
        ways = {"fisher_z": self._fisher_z, "likelihood_ratio": self._likelihood_ratio}
        for name, chosen in _tests(self._table.dataset, self._choice, questions).items():
            if chosen.any():
                own = questions if chosen.all() else questions.only(chosen)
                found[:, chosen] = ways.get(name, self._from_counts)(own, self._masks(own))
        return Statistics(*found)

    def _from_counts(self, questions: Questions, masks: Positions) -> Statistics:
        table, choice, arities = self._table, self._choice, self._table.arities
        dof = (arities[questions.x] - 1.0) * (arities[questions.y] - 1.0)
        dof *= combinations(arities, questions.given)
        if choice.name == "chi2" or choice.adjust_dof:
            tests = zip(questions.members.tolist(), masks, strict=True)
            values, adjusted = np.array([strata(table, *test) for test in tests]).T
            dof = adjusted if choice.adjust_dof else dof
        if choice.name != "chi2":
            values = self._g_squared(questions, self._masks_of_y[questions.y])
        return _chi_squared(values * self._shares(masks), dof)

    def _fisher_z(self, questions: Questions, masks: Positions) -> Statistics:
        """√(N − 3 − given) · artanh of the partial correlation, which is standard normal."""
        correlations, totals = self._regressions.partial_correlations(questions, masks)
        largest, n_used = np.sqrt(1 - VARIANCE_FLOOR), questions.given.shape[1] + 3
        dof = np.maximum(totals * self._shares(masks) - n_used, 0)
        z = np.sqrt(dof) * np.arctanh(np.clip(correlations, -largest, largest))
        return Statistics(z, dof, np.log(2) + log_ndtr(-np.abs(z)), np.full(len(z), n_used + 1.0))

    def _likelihood_ratio(self, questions: Questions, masks: Positions) -> Statistics:
        """Twice what y adds to the log-likelihood of x's linear or logistic regression."""
        gains, dof, n_columns = self._regressions.likelihood_gains(questions, masks)
        found = _chi_squared(2 * gains * self._shares(masks), dof)
        return found._replace(n_needed=np.maximum(found.n_needed, 2 * n_columns))

    def _masks(self, questions: Questions) -> Positions:
        x, y, given = questions
        return self._table.masks.of_families(x, given, self._masks_of_y[y, None])

    def _shares(self, masks: Positions) -> Floats | float:
        """Kish's effective sample size over the total weight. Frequencies count in full."""
        if self._squared_weights is None:
            return 1.0
        squares = self._squared_weights.weight_in(masks)
        return self._table.weight_in(masks) / np.where(squares > 0, squares, 1)

    @cached_property
    def _g_squared(self) -> GSquared:
        return GSquared(self._table)

    @cached_property
    def _regressions(self) -> RegressionTests:
        return RegressionTests(self._table)


def _tests(dataset: Dataset, choice: TestChoice, questions: Questions) -> dict[str, Flags]:
    """Which questions each test answers. One that is named must suit them all."""
    members = questions.members
    is_continuous = dataset.arities[members] == 0
    if choice.name == "auto":
        some, every = is_continuous.any(axis=1), is_continuous.all(axis=1)
        return {"g2": ~some, "fisher_z": every, "likelihood_ratio": some & ~every}
    if choice.name == "fisher_z" and not is_continuous.all():
        names = (dataset.names[at] for at in np.unique(members[~is_continuous]))
        raise GpubnError(
            f"fisher_z needs continuous columns, not the states of {listing(names)}. Name columns "
            "of numbers in continuous=, or use g2, chi2 or likelihood_ratio."
        )
    if choice.name in BY_COUNTS and is_continuous.any():
        dataset.require_discrete(f"The test {choice.name}", np.unique(members).tolist())
    return {choice.name: np.ones(len(members), dtype=np.bool_)}


def _chi_squared(values: Floats, dof: Floats) -> Statistics:
    """Statistics that follow χ² under independence. With no degree of freedom, p is 1."""
    values = np.where(dof > 0, np.maximum(values, 0), 0.0)
    p_values = np.where(values > 0, chdtrc(np.maximum(dof, 1), values), 1.0)
    logs = np.log(np.maximum(p_values, _SMALLEST))
    if (far := p_values < _SMALLEST).any():
        # The first term of the incomplete gamma function's continued fraction.
        a, x = dof[far] / 2, values[far] / 2
        logs[far] = a * np.log(x) - x - gammaln(a) - np.log(x - a + 1)
    return Statistics(values, dof, logs, _ROWS_PER_DOF * dof)
