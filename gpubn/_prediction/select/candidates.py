"""The classifiers among which "select" chooses, and fitting each to a set of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

from gpubn._arrays import Floats
from gpubn._families import Dag
from gpubn._learning.plan import Plan
from gpubn._network.inference.rows import MAX_LISTED
from gpubn._network.model import Model
from gpubn._prediction.select.features import Features
from gpubn._prediction.select.logistic import USUAL_RIDGE, Inputs, RidgePath, interacting
from gpubn._prediction.select.mixtures import Mixtures
from gpubn._prediction.select.tables import TableClassifier
from gpubn._prediction.select.views import Views
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset
from gpubn.search import TAN, HillClimb
from gpubn.search._method import run_search
from gpubn.search._monitor import Monitor
from gpubn.search._rules import Rules

_RIDGES, _RIDGE_WITH_COMPONENTS = ((USUAL_RIDGE, 0.3, 0.03), (30.0, 300.0)), 0.3
_PRIOR_ROWS = (30.0, 3.0)
_NOISES = (0.3, 0.03, 0.003)
_LOGISTIC_COMPONENTS, _MIXTURE_COMPONENTS = 6, (1, 3, 9, 27, 81, 243)
_MIN_ROWS_PER_COMPONENT = 8
# On fewer rows than this, or than columns, the regression is the only structure that is tried.
_MIN_ROWS_FOR_RIVALS = 40
# A full covariance matrix is an edge between every two numbers.
_MAX_JOINTLY_NORMAL = 100
MAX_CLIMBED_COLUMNS = 300


@dataclass(frozen=True, eq=False)
class Task:
    """Everything about a selection but the rows."""

    target: int
    plan: Plan
    backend: str
    threads: int
    monitor: Monitor

    def is_late(self) -> bool:
        """Whether half of the time limit has gone. The rest is for the last fit."""
        return self.monitor.seconds_spent > self.monitor.seconds_left

    def searched(self, plan: Plan, table: PackedTable) -> Dag:
        monitor = Monitor(max(self.monitor.seconds_left, 0))
        outcome = run_search(plan.method._search, plan.problem(table), monitor)
        if outcome.stop_reason == "interrupted":
            raise KeyboardInterrupt
        return outcome.dag


class Classifier(Protocol):
    def posteriors(self, rows: Dataset) -> Floats:
        """[row, class]."""

    def model(self, of_features: Model) -> Model:
        """As a network, which may take the features' families from the one given."""


class Candidate(NamedTuple):
    structure: str
    # How numeric columns are seen.
    bins: str
    # The ridge penalty, the rows that a table's prior is worth, or the variance that is added.
    smoothing: float
    components: int = 1


# Candidates that differ by steps. The rest are not tried once one of them is clearly worse.
Ladder: TypeAlias = list[Candidate]


def ladders(views: Views, task: Task, n_rows: int) -> list[Ladder]:
    """The candidates that keep to the user's constraints and form. The favourite comes first."""
    found: list[Ladder] = []
    for view in views.names:
        found += [] if task.plan.local == "conditional" else _logistic(views, view, task, n_rows)
        if found and n_rows < max(_MIN_ROWS_FOR_RIVALS, task.plan.rules.n):
            break
        if task.plan.local != "additive":
            found += _mixtures(views, view, task.plan.rules, n_rows)
            found += [] if views.n_numbers(view) else _tables(view, task.plan.rules)
    return found


def _logistic(views: Views, view: str, task: Task, n_rows: int) -> list[Ladder]:
    rules, target = task.plan.rules, task.target
    features = [at for at in range(rules.n) if at != target]
    may_all_lead = rules.allowed[target, features].all() and len(features) <= rules.parent_limit
    if not may_all_lead or any(rules.required[at] for at in features):
        return []
    found = [[Candidate("logistic", view, ridge) for ridge in own] for own in _RIDGES]
    if view == "mdl" or not is_free(rules) or task.plan.local != "auto":
        return found
    # A component needs a row for each coefficient. A prediction tries it with every class.
    for name, rows_each in (("interactions", 1), ("logistic", views.n_columns(view))):
        most = _max_components(n_rows, views.n_classes, rows_each, views.n_classes)
        if (k := min(_LOGISTIC_COMPONENTS, most)) > 1 and rules.n <= MAX_CLIMBED_COLUMNS:
            found.append([Candidate(name, view, _RIDGE_WITH_COMPONENTS, k)])
    return found


def _mixtures(views: Views, view: str, rules: Rules, n_rows: int) -> list[Ladder]:
    n_numbers = views.n_numbers(view)
    if view == "mdl" or n_numbers > _MAX_JOINTLY_NORMAL or not is_free(rules):
        return []
    most = _max_components(n_rows, views.n_classes, n_numbers // 2, 1)
    sizes = sorted({min(k, most) for k in _MIXTURE_COMPONENTS})
    noises = _NOISES if n_numbers else (0.0,)
    return [[Candidate("mixture", view, noise, k) for k in sizes] for noise in noises]


def _tables(view: str, rules: Rules) -> list[Ladder]:
    names = ["learned"]
    if not rules.constrained and rules.parent_limit > 1:
        names = ["tan", *names * (rules.n <= MAX_CLIMBED_COLUMNS)]
    return [[Candidate(name, view, rows) for rows in _PRIOR_ROWS] for name in names]


def is_free(rules: Rules) -> bool:
    """Whether there is no constraint that a latent variable could get round."""
    return not rules.constrained and rules.max_parents is None


def _max_components(n_rows: int, n_classes: int, rows_each: int, copies_each: int) -> int:
    """For each class: as many as the rows can bear, and as a prediction can sum over exactly."""
    by_rows = n_rows // max(_MIN_ROWS_PER_COMPONENT, rows_each)
    return max(min(by_rows, MAX_LISTED // copies_each) // n_classes, 1)


class Fitter:
    """Fits candidates to one view of some rows. They share graphs, matrices and starting points."""

    def __init__(self, dataset: Dataset, task: Task) -> None:
        self.dataset, self.task = dataset, task
        self.backend_name = "numpy"
        self._graphs: dict[str, Dag] = {}

    def fit(self, candidate: Candidate) -> Classifier:
        structure, _, smoothing, components = candidate
        plan, target = self.task.plan, self.task.target
        if structure == "logistic" and components == 1:
            return self._path.fit(smoothing)
        if structure == "logistic":
            return RidgePath(self._inputs, components, plan.seed).fit(smoothing)
        if structure == "interactions":
            usual = self._path.fit(USUAL_RIDGE)
            if not (flags := interacting(usual)).any():
                return usual
            return RidgePath(self._inputs, components, plan.seed, flags).fit(smoothing)
        if structure == "mixture":
            return self._mixtures.fit(components, smoothing)
        if structure not in self._graphs:
            method = TAN(self.dataset.names[target]) if structure == "tan" else HillClimb()
            self._graphs[structure] = self.task.searched(replace(plan, method=method), self._table)
        return TableClassifier(self.dataset, target, self._graphs[structure], smoothing)

    @cached_property
    def _path(self) -> RidgePath:
        return RidgePath(self._inputs)

    @cached_property
    def _table(self) -> PackedTable:
        n_families = HillClimb()._n_families(len(self.dataset.variables), None)
        table = PackedTable(self.dataset, self.task.backend, self.task.threads, n_families)
        self.backend_name = table.backend_name
        return table

    @cached_property
    def _features(self) -> Features:
        return Features(self.dataset, self.task.target)

    @cached_property
    def _inputs(self) -> Inputs:
        is_linear = self.task.plan.local != "auto"
        return Inputs(self._features, {}) if is_linear else Inputs.with_clear_curves(self._features)

    @cached_property
    def _mixtures(self) -> Mixtures:
        return Mixtures(self._features, self.task.plan.seed)
