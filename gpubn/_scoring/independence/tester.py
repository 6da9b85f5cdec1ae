"""Which rows and which test each question gets."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._backends.terms import combinations
from gpubn._errors import GpubnError
from gpubn._families import ascending, distinct_sets
from gpubn._independence import Questions, TestChoice
from gpubn._names import listing
from gpubn._progress import report_progress
from gpubn._scoring.independence.g_squared import GSquared
from gpubn._scoring.independence.regressed import fisher_z, likelihood_ratio
from gpubn._scoring.independence.statistics import Statistics, chi_squared
from gpubn._scoring.independence.strata import strata
from gpubn._scoring.packed import PackedTable
from gpubn._table.dataset import MISSING_CODE, Dataset

_REGRESSED = {"fisher_z": fisher_z, "likelihood_ratio": likelihood_ratio}

_GAPS = (
    "Each test uses the rows that are complete in its own columns. If a value's being missing "
    "depends on the columns tested, that can suggest a dependence where there is none."
)
_INTERVENTIONS = "Each test leaves out the rows in which one of its two variables was set."
_SURVEY = (
    "With survey weights the p-values are approximate: the tests count the {:,} rows as {:,.0f}, "
    "Kish's effective sample size, and know nothing of strata or clusters."
)


class TableTester:
    """Tests on a packed table, whatever its weights, missing values and interventions.

    A row in which a variable was set says nothing about what causes that variable. So a test
    leaves out the rows in which x was set and, unless y is known to be `a_parent`, those for y.
    """

    def __init__(self, table: PackedTable, choice: TestChoice, *, a_parent: bool = False) -> None:
        self._table, self._choice, self._a_parent = table, choice, a_parent
        dataset, notes = table.dataset, []
        self._has_gaps = np.zeros(len(dataset.variables), dtype=np.bool_)
        if dataset.has_missing:
            self._has_gaps = (dataset.codes == MISSING_CODE).any(axis=1)
            notes.append(_GAPS)
        if table.intervened_on and not a_parent:
            notes.append(_INTERVENTIONS)
        if (share := _effective_share(dataset)) < 1 - 1e-9:
            notes.append(_SURVEY.format(dataset.n_rows, share * table.total))
        self.notes = tuple(notes)
        is_uneven = dataset.has_missing or table.intervened_on
        self._whole = None if is_uneven else _OnSameRows(table, choice)

    def name(self, questions: Questions) -> str:
        """The test that the first question gets."""
        tests = _tests(self._table.dataset, self._choice, questions)
        return next(name for name, chosen in tests.items() if chosen[0])

    def log_p_values(self, questions: Questions) -> Floats:
        return self.statistics(questions).log_p_values

    def statistics(self, questions: Questions) -> Statistics:
        """A test without rows has no degree of freedom, and so the p-value 1."""
        if self._whole is not None:
            return self._whole.statistics(questions)
        found = np.zeros((len(Statistics._fields), len(questions.x)))
        for table, places, own in self._by_rows(questions):
            found[:, places] = _OnSameRows(table, self._choice).statistics(own)
        return Statistics(*found)

    def _by_rows(self, questions: Questions) -> Iterator[tuple[PackedTable, Integers, Questions]]:
        """The questions that rest on the same rows, with a table of only those."""
        table, members = self._table, questions.members
        ends = np.column_stack([questions.x, questions.x if self._a_parent else questions.y])
        were_set = ascending(np.where(np.isin(ends, table.intervened_on), ends, -1))
        with_gaps = ascending(np.where(self._has_gaps[members], members, -1))
        reasons, reason_of = distinct_sets(np.column_stack([were_set, with_gaps]))
        groups = np.split(np.argsort(reason_of), np.cumsum(np.bincount(reason_of))[:-1])
        for reason, places in zip(reasons, groups, strict=True):
            report_progress()
            used = np.unique(members[places])
            if (part := self._part(used, reason[:2], len(places))) is not None:
                own = (np.searchsorted(used, x).astype(np.int32) for x in questions.only(places))
                yield part, places, Questions(*own)

    def _part(self, variables: Positions, were_set: Positions, n_tests: int) -> PackedTable | None:
        table, dataset = self._table, self._table.dataset
        kept = dataset.complete_in(variables[self._has_gaps[variables]].tolist())
        if dataset.intervened is not None:
            kept &= ~np.isin(dataset.intervened, were_set[were_set >= 0])
        if not kept.any():
            return None
        part = replace(dataset.part(variables.tolist(), kept), intervened=None)
        return PackedTable(part, table.backend_name, table.threads, n_tests)


class _OnSameRows:
    """Tests on a table in which every row counts towards every test."""

    def __init__(self, table: PackedTable, choice: TestChoice) -> None:
        self._table, self._choice = table, choice
        self._share = _effective_share(table.dataset)

    def statistics(self, questions: Questions) -> Statistics:
        found = np.zeros((len(Statistics._fields), len(questions.x)))
        for name, chosen in _tests(self._table.dataset, self._choice, questions).items():
            if chosen.any():
                own = questions if chosen.all() else questions.only(chosen)
                if regress := _REGRESSED.get(name):
                    found[:, chosen] = regress(self._table, own, self._share)
                else:
                    found[:, chosen] = self._from_counts(own)
        return Statistics(*found)

    @cached_property
    def _g_squared(self) -> GSquared:
        return GSquared(self._table)

    def _from_counts(self, questions: Questions) -> Statistics:
        table, choice, arities = self._table, self._choice, self._table.dataset.arities
        dof = (arities[questions.x] - 1.0) * (arities[questions.y] - 1.0)
        dof *= combinations(arities, questions.given)
        if choice.name == "chi2" or choice.adjust_dof:
            pearson, adjusted = np.array([strata(table, x) for x in questions.members.tolist()]).T
            dof = adjusted if choice.adjust_dof else dof
        values = pearson if choice.name == "chi2" else self._g_squared(questions)
        return chi_squared(values * self._share, dof, table.total * self._share)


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
    if choice.name not in _REGRESSED and is_continuous.any():
        dataset.require_discrete(f"The test {choice.name}", np.unique(members).tolist())
    return {choice.name: np.ones(len(members), dtype=np.bool_)}


def _effective_share(dataset: Dataset) -> float:
    """Kish's effective sample size over the total weight. Frequencies count in full."""
    if dataset.weights is None or dataset.recipe.weight_kind != "survey":
        return 1.0
    return math.fsum(dataset.weights) / math.fsum(dataset.weights**2)
