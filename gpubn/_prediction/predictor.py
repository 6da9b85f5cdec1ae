"""A network that predicts one column: a regression, unless held-out rows clearly prefer a rival."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._backends import check_backend
from gpubn._errors import held_warnings, warn
from gpubn._graphs.dag import by_position
from gpubn._learning.fit import fitted_model, reordered
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, make_plan, without_left_out
from gpubn._names import Name
from gpubn._network import Network
from gpubn._network.conditionals import Logistic, ProbabilityTable, Term
from gpubn._network.conditionals.noise import MIN_ROWS
from gpubn._network.fitting import complete_rows
from gpubn._network.inference.rows import MAX_LISTED, completions
from gpubn._network.inference.values import tallied
from gpubn._network.model import Model
from gpubn._prediction.folds import folds_of, pooled, subjects_of, units_of, weighed_rows
from gpubn._prediction.interactions import with_interactions
from gpubn._prediction.mixtures import Mixtures, component_variable
from gpubn._prediction.race import Candidate, Judge, is_late, raced
from gpubn._prediction.regression import Additive, lead_of, outcome_of
from gpubn._prediction.rows import load_for, with_target
from gpubn._scoring.definitions import has_regressions, modelled
from gpubn._scoring.packed import PackedTable
from gpubn._table import MAX_STATES, Binning, Data, Dataset, Scale, Tally, ordered_among
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import BDeu, Score
from gpubn.search._monitor import Monitor

_FOLDS, _SAMPLE_ROWS = 5, 15_000
_NOISES, _COMPONENTS, _MIN_ROWS_PER_COMPONENT = (0.3, 0.03, 0.003), (1, 3, 9, 27, 81, 243), 8
# On fewer rows than this, or than columns, the regression has no rival.
_MIN_ROWS_FOR_RIVALS = 40
# A full covariance matrix is an edge between every two numbers.
_MAX_JOINTLY_NORMAL = 100
_MAX_PAIRED, _LOGISTIC_COMPONENTS = 500, 6
# The features get edges if they are no more than so many. The work is rows times columns squared.
_MAX_SEARCHED, _MAX_WORK = 300, 400_000


@obeying_threads
def learn_predictor(
    data: Data,
    *,
    target: Name,
    cluster: Name | Literal[False] | None = None,
    local: str = "auto",
    backend: str = "auto",
    seed: int = 0,
    time_limit: float | None = None,
    threads: int | None = None,
    **preparation: Any,
) -> Network:
    """Learn and fit a network whose job is to predict one column from the others.

    The target is a shrunken regression on every other column, with curves where the rows show them.
    A class may instead get a rival that does clearly better in cross-validation. This is the
    network that `cross_validate` judges when it is given a target and no search.

    Args:
        target: The column to predict: a class or a number. Rows that lack it are left out.
        cluster: As for `cross_validate`. The other arguments are those of `learn`.

    Raises:
        GpubnError: As for `learn`, or the target is missing in every row.

    >>> import gpubn
    >>> network = learn_predictor(gpubn.example().sample(2000), target="either")
    >>> network.predict(pd.DataFrame({"lung": ["yes"]}), "either").tolist()
    ['yes']
    """
    machine = check_backend(backend), usable_threads(threads)
    dataset, clusters = load_for(data, preparation, target, cluster, seed)
    task = Task.of(dataset, BDeu(), *machine, local=local, seed=seed, time_limit=time_limit)
    return predictor(dataset.filled(), dataset.index.position(target), clusters, task).network


@dataclass(frozen=True, eq=False)
class Task:
    """Everything about a way of learning but the rows."""

    # The keywords of `make_plan`, and the plan that they give for the columns' names.
    options: Mapping[str, Any]
    plan: Plan
    prior: Score
    backend: str
    threads: int

    @classmethod
    def of(
        cls, dataset: Dataset, prior: Score, backend: str, threads: int, **options: Any
    ) -> "Task":
        options["constraints"] = without_left_out(options.get("constraints"), dataset)
        return cls(options, make_plan(dataset.index, **options), prior, backend, threads)

    def packed(self, rows: Dataset, n_times: int = 1) -> PackedTable:
        return PackedTable(rows, self.backend, self.threads, n_times * self.plan.n_families)

    def searched(self, table: PackedTable, monitor: Monitor, apart: Sequence[Name] = ()) -> Model:
        """As `learn` and then `fit`. The variables that are `apart` get only required edges."""
        plan = make_plan(table.dataset, **self.options)
        plan.rules.isolate(apart)
        result = run_on(plan, table, monitor)
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if result.stop_reason == "time_limit":
            warn("The time limit ended the search.")
        dag = by_position(result.graph, table.dataset.index, "the graph")
        return fitted_model(table, dag, self.prior, plan.seed, plan.local, plan.score)


class Predictor(NamedTuple):
    # The rows as the model sees them. It has their variables, and then any latent one.
    train: Dataset
    model: Model
    # A row for each candidate, with the chosen one first.
    candidates: pd.DataFrame
    local: str
    # Whether the time limit cut the work short.
    is_late: bool

    @property
    def network(self) -> Network:
        rows, model = self.train, self.model
        shown = reordered(model, [*rows.shown, *range(len(rows.variables), len(model.variables))])
        return Network._from_model(replace(shown, schema=rows.schema, local=self.local))


def predictor(dataset: Dataset, target: int, clusters: Integers | None, task: Task) -> Predictor:
    """`clusters` has an entry for each row of the raw table."""
    plan, monitor = task.plan, Monitor(task.plan.time_limit)
    rows = _viewed(pooled(with_target(dataset, target), clusters), target, plan)

    def result(rows: Dataset, model: Model, candidates: pd.DataFrame) -> Predictor:
        return Predictor(rows, model, candidates, plan.local, is_late(monitor))

    if (parents := _parents(target, plan)) is None:
        only = raced([Candidate("learned")], (), 0, monitor)
        return result(rows, task.searched(task.packed(rows), monitor), only)

    of_features = cache(lambda rows: _of_features(rows, target, task, monitor))

    def completed(rows: Dataset) -> Dataset:
        return _filled(rows, of_features(rows)) if rows.has_missing else rows

    fitter = _Fitter(target, parents, clusters, plan)
    candidates = fitter.compared(rows, filled := completed(rows), monitor)
    structure, bins, noise, n_components = candidates.iloc[0, : len(Candidate._fields)]
    if structure == "mixture":
        rows = _as_numbers(filled, target)
        model = Mixtures(rows, target, plan.seed).model(int(n_components), float(noise))
        return result(rows, model, candidates)
    if bins == "mdl":
        filled = completed(rows := _in_bins(rows, target))
    model = fitter.model(filled, int(n_components), of_features(rows))
    return result(rows, model, candidates)


def _viewed(rows: Dataset, target: int, plan: Plan) -> Dataset:
    """The default model's view, but for two choices that matter more to a prediction."""
    rows = with_target(modelled(rows, plan.score, plan.local)[0], target)
    variables = list(rows.variables)
    outcome = outcome_of(variables[target], rows.values()[target], rows.row_weights)
    # A search keeps labels and whole numbers in tables, but a regression gains from their order.
    if not (rows.continuous and plan.local == "auto"):
        for at in ordered_among(rows):
            variables[at] = replace(variables[at], ordinal=True, scale=Scale())
    # A scale is chosen to describe its column, whose plain numbers may go better with the target.
    for at in set(rows.continuous) - {target}:
        scale, numbers = variables[at].scale, rows.numbers_of(at)
        if scale and scale.is_chosen and lead_of(numbers, scale.forward(numbers), outcome) > 1:
            plain = Scale.fit("linear", Tally.of(numbers, rows.weights))
            variables[at] = replace(variables[at], scale=replace(plain, is_chosen=True))
    return replace(rows, variables=tuple(variables))


def _parents(target: int, plan: Plan) -> tuple[int, ...] | None:
    """Every feature that the constraints allow. None if the options rule such a family out."""
    rules = plan.rules
    parents = tuple(np.flatnonzero(rules.allowed[target]).tolist())
    is_cause = rules.is_required[:, target].any() or (not parents and rules.constrained)
    is_ruled_out = is_cause or len(parents) > rules.parent_limit or plan.local == "conditional"
    return None if is_ruled_out else parents


def _of_features(rows: Dataset, target: int, task: Task, monitor: Monitor) -> Model:
    """Their own network, by which a missing feature is inferred from the others.

    Where a search among regressions would take long, it is a forest of tables and lines.
    """
    options = dict(task.options)
    if has_regressions(rows, task.plan.local):
        options["method"] = "hc"
        if rows.n_rows * _n_columns(rows) ** 2 > _MAX_WORK and not task.plan.rules.constrained:
            options |= {"local": "conditional", "max_parents": 1}
    apart = rows.names if len(rows.names) > _MAX_SEARCHED else [rows.names[target]]
    with held_warnings():  # Doubts about these families hardly bear on the target.
        return replace(task, options=options).searched(task.packed(rows), monitor, apart)


def _n_columns(rows: Dataset) -> int:
    return sum(Term.of(x).width for x in rows.variables)


def _filled(rows: Dataset, model: Model) -> Dataset:
    """A missing number as its mean given the other features, and a state as the likeliest."""
    values = rows.values()
    copies = completions(model, values, rows.intervened)
    for at in np.flatnonzero(np.isnan(values).any(axis=1)):
        if arity := rows.arities[at]:
            chances = tallied(copies.rows, copies.values[at], copies.shares, rows.n_rows, arity)
            guesses = chances.argmax(axis=1)
        else:
            guesses = np.bincount(copies.rows, copies.shares * copies.values[at], rows.n_rows)
        values[at] = np.where(np.isnan(values[at]), guesses, values[at])
    return rows.with_values(values)


def _in_bins(rows: Dataset, target: int) -> Dataset:
    """The measurements of which the user has said nothing, cut where the class changes."""
    binnable = [at for at in rows.continuous if rows.variables[at].binnable]
    # That gives missing values their state, if the user asked for one.
    rows = rows.binned() if rows.schema.missing == "state" else rows
    cut = [at for at in binnable if rows.variables[at].is_measurement]
    return rows.discretise(dict.fromkeys(cut, Binning("mdl", MAX_STATES)), target=target)


def _as_numbers(rows: Dataset, target: int) -> Dataset:
    """As a mixture takes them: whole numbers are numbers too, and none has a point mass."""
    whole = [
        at
        for at, x in enumerate(rows.variables)
        if at != target
        and x.ordered
        and x.arity > 2
        and rows.is_numeric(at)
        and not x.has_missing_state
        and not rows.is_declared(at)
    ]
    rows = rows.discretise(dict.fromkeys(whole))
    variables = list(rows.variables)
    for at in rows.continuous:
        scale = variables[at].scale or Scale.fit("linear", Tally.of(rows.numbers_of(at), None))
        variables[at] = replace(variables[at], scale=replace(scale, masses=()))
    return replace(rows, variables=tuple(variables))


class _Fitter(NamedTuple):
    target: int
    parents: tuple[int, ...]
    clusters: Integers | None
    plan: Plan

    def additive(self, rows: Dataset) -> Additive:
        family = (*self.parents, self.target)
        return Additive(rows, family, self.clusters, curves=self.plan.local == "auto")

    def logistic(self, plain: Additive, n_components: int) -> Logistic:
        is_plain = n_components == 1
        return (
            plain.logistic() if is_plain else with_interactions(plain, n_components, self.plan.seed)
        )

    def model(self, rows: Dataset, n_components: int, model: Model) -> Model:
        """The features' network, with the regression in place of the target's family."""
        plain, at, variables = self.additive(rows), self.target, model.variables
        parents, conditionals = list(model.parents), list(model.conditionals)
        parents[at] = self.parents
        if not (n_classes := variables[at].arity):
            conditionals[at] = own = plain.linear()
            if self.plan.local == "auto" and rows.total_weight >= MIN_ROWS:
                conditionals[at] = own.with_noise_of(complete_rows(rows, [*self.parents, at]))
        else:
            conditionals[at] = self.logistic(plain, n_components)
        if (n_states := conditionals[at].shape[-1]) > n_classes:
            parents, conditionals = [*parents, self.parents], [*conditionals, conditionals[at]]
            classes = np.eye(n_classes).repeat(n_components, axis=0)
            parents[at], conditionals[at] = (len(variables),), ProbabilityTable(classes)
            variables += (component_variable(rows, n_states),)
        return Model(variables, tuple(parents), tuple(conditionals), n_rows=model.n_rows)

    def compared(self, rows: Dataset, filled: Dataset, monitor: Monitor) -> pd.DataFrame:
        """The candidates in cross-validation, on a sample of the rows if the table is long."""
        target, rng = self.target, np.random.default_rng(self.plan.seed)
        clusters, weights = subjects_of(rows, self.clusters), rows.row_weights
        if (n_parts := round(units_of(rows).sum() / _SAMPLE_ROWS)) > 1:
            weights = next(folds_of(rows, n_parts, target, clusters, rng))
        sample, numbers = rows.reweighted(weights), _as_numbers(filled, target)
        for_bins = rows if rows.schema.missing == "state" else filled

        def judge(held: Floats) -> Judge:
            def split(rows: Dataset) -> tuple[Dataset, Dataset]:
                return weighed_rows(rows, weights - held), weighed_rows(rows, held)

            train, test = split(numbers)
            mixtures = cache(lambda: Mixtures(train, target, self.plan.seed))

            @cache
            def regressed(is_binned: bool) -> tuple[Additive, list[Floats]]:
                known, new = split(for_bins if is_binned else filled)
                if is_binned:
                    new = new.binned().discretise(like=(known := _in_bins(known, target)))
                return self.additive(known), list(new.values()[[*self.parents, target]])

            def chances(candidate: Candidate) -> Floats:
                structure, bins, noise, n_components = candidate
                if structure == "mixture":
                    return mixtures().chances(n_components, noise, test)
                plain, family = regressed(bins == "mdl")
                logs = self.logistic(plain, n_components).log_density_by_state(
                    family, len(self.parents)
                )
                by_class = np.exp(logs).reshape(rows.arities[target], -1, test.n_rows)
                return np.asarray(by_class.sum(axis=1).T)

            subjects = None if clusters is None else clusters[held > 0]
            return Judge(chances, test.codes[target], test.row_weights, subjects)

        helds = (
            x
            for x in folds_of(sample, _FOLDS, target, clusters, rng)
            if x.any() and (weights - x).any()
        )
        listed = self._candidates(filled, numbers, int(units_of(sample).sum()))
        return raced(listed, map(judge, helds), weights.sum(), monitor)

    def _candidates(self, rows: Dataset, numbers: Dataset, n_rows: int) -> list[Candidate]:
        """The favourite comes first."""
        rules, n_classes = self.plan.rules, int(rows.arities[self.target])
        view = "numbers" if numbers.continuous else "given"
        found = [Candidate("logistic" if n_classes else "linear", view)]
        if n_classes < 2 or n_rows < max(_MIN_ROWS_FOR_RIVALS, rules.n):
            return found
        if rows.continuous and all(rows.variables[at].binnable for at in rows.continuous):
            found.append(Candidate("logistic", "mdl"))
        # A latent variable would get round any constraint.
        is_free = not rules.constrained and rules.max_parents is None and self.plan.local == "auto"
        # A prediction tries each component with every class.
        most = min(n_rows // _MIN_ROWS_PER_COMPONENT, MAX_LISTED // n_classes) // n_classes
        if is_free and most > 1 and _n_columns(rows) <= _MAX_PAIRED:
            found.append(Candidate("interactions", view, 0.0, min(most, _LOGISTIC_COMPONENTS)))
        n_numbers = len(numbers.continuous)
        if is_free and n_numbers <= _MAX_JOINTLY_NORMAL and rows.intervened is None:
            # As many components as the rows can bear, and as a prediction can sum over exactly.
            most = min(n_rows // max(_MIN_ROWS_PER_COMPONENT, n_numbers // 2), MAX_LISTED)
            sizes = sorted({min(k, max(most // n_classes, 1)) for k in _COMPONENTS})
            noises = _NOISES if n_numbers else (0.0,)
            found += [Candidate("mixture", view, noise, k) for k in sizes for noise in noises]
        return found
