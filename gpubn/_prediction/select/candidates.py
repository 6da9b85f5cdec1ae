"""The classifiers among which "select" chooses, and fitting each to a set of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from gpubn._families import Dag
from gpubn._graphs.constraints import Constraints
from gpubn._learning.plan import Plan
from gpubn._network.inference.rows import MAX_LISTED
from gpubn._prediction.select.classifiers import (
    Classifier,
    Features,
    LogisticClassifier,
    TableClassifier,
)
from gpubn._prediction.select.mixtures import Mixtures
from gpubn._prediction.select.views import Views
from gpubn._regression.logistic import WideLogistic
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset
from gpubn.scores import AIC
from gpubn.search import TAN, HillClimb, NaiveBayes
from gpubn.search._method import run_search
from gpubn.search._monitor import Monitor
from gpubn.search._rules import Rules

_PENALTIES, _PENALTY_WITH_COMPONENTS = (100.0, 10.0, 1.0, 0.1, 0.01), 0.3
_PRIOR_ROWS = (30.0, 3.0)
_NOISES = (0.3, 0.03, 0.003)
_LOGISTIC_COMPONENTS, _MIXTURE_COMPONENTS = 6, (1, 3, 9, 27, 81, 243)
_MIN_ROWS_PER_COMPONENT = 8
# A full covariance matrix is an edge between every two numbers.
_MAX_JOINTLY_NORMAL = 100
_MAX_CLIMBED_COLUMNS = 300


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
        return self.monitor.seconds > self.monitor.seconds_left


class Candidate(NamedTuple):
    structure: str
    # How numeric columns are seen.
    bins: str
    # The ridge penalty, the rows that a table's prior is worth, or the variance that is added.
    smoothing: float
    components: int = 1


# Ever more flexible candidates. The rest are not tried once one of them is clearly worse.
Ladder: TypeAlias = list[Candidate]


def ladders(views: Views, view: str, task: Task, n_rows: int) -> list[Ladder]:
    """The candidates for one view that keep to the user's constraints and form."""
    found = [] if task.plan.local == "conditional" else _logistic(views, view, task, n_rows)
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
    found = [[Candidate("logistic", view, penalty) for penalty in _PENALTIES]]
    # A component needs a row for each coefficient. A prediction tries it with every class.
    most = _max_components(n_rows, views.n_classes, views.n_columns(view), views.n_classes)
    k = min(_LOGISTIC_COMPONENTS, most)
    if k > 1 and view != "mdl" and _is_free(rules) and task.plan.local == "auto":
        found.append([Candidate("logistic", view, _PENALTY_WITH_COMPONENTS, k)])
    return found


def _mixtures(views: Views, view: str, rules: Rules, n_rows: int) -> list[Ladder]:
    n_numbers = views.n_numbers(view)
    if view == "mdl" or n_numbers > _MAX_JOINTLY_NORMAL or not _is_free(rules):
        return []
    most = _max_components(n_rows, views.n_classes, n_numbers // 2, 1)
    sizes = sorted({min(k, most) for k in _MIXTURE_COMPONENTS})
    noises = _NOISES if n_numbers else (0.0,)
    return [[Candidate("mixture", view, noise, k) for k in sizes] for noise in noises]


def _tables(view: str, rules: Rules) -> list[Ladder]:
    if rules.constrained or rules.parent_limit < 2:
        return [[Candidate("learned", view, rows) for rows in _PRIOR_ROWS]]
    searched = ["tan", *["augmented", "learned"] * (rules.n <= _MAX_CLIMBED_COLUMNS)]
    found = [[Candidate(name, view, rows) for rows in _PRIOR_ROWS] for name in searched]
    return [[Candidate("naive", view, 1.0)], *found]


def _is_free(rules: Rules) -> bool:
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
        self._paths: dict[int, WideLogistic] = {}

    def fit(self, candidate: Candidate) -> Classifier:
        structure, _, smoothing, components = candidate
        if structure == "logistic":
            if components not in self._paths:
                self._paths[components] = self._features.logistic(components, self.task.plan.seed)
            return LogisticClassifier(self._features, self._paths[components].fit(smoothing))
        if structure == "mixture":
            return self._mixtures.fit(components, smoothing)
        if structure not in self._graphs:
            self._graphs[structure] = self._searched(self._plan_for(structure))
        return TableClassifier(self.dataset, self.task.target, self._graphs[structure], smoothing)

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
    def _mixtures(self) -> Mixtures:
        return Mixtures(self._features, self.task.plan.seed)

    def _searched(self, plan: Plan) -> Dag:
        monitor = Monitor(max(self.task.monitor.seconds_left, 0))
        outcome = run_search(plan.method._search, plan.problem(self._table), monitor)
        if outcome.stop_reason == "interrupted":
            raise KeyboardInterrupt
        return outcome.dag

    def _plan_for(self, structure: str) -> Plan:
        name, plan = self.dataset.names[self.task.target], self.task.plan
        if structure == "augmented":
            edges = [(name, other) for other in self.dataset.names if other != name]
            rules = Rules(self.dataset.index, Constraints(required=edges), plan.rules.max_parents)
            return replace(plan, method=HillClimb(), score=AIC(), rules=rules)
        methods = {"naive": NaiveBayes(name), "tan": TAN(name), "learned": HillClimb()}
        return replace(plan, method=methods[structure])
