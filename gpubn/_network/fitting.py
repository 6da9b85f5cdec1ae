"""A graph's conditional distributions, from complete rows or from expected counts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpubn._arrays import Floats
from gpubn._blocks import Blocks, one_block
from gpubn._families import Dag, Form, Parents
from gpubn._memory import require_memory
from gpubn._names import Name, listing
from gpubn._network.conditionals import (
    FORMS,
    Conditional,
    LinearGaussian,
    ProbabilityTable,
    Term,
    form_for,
)
from gpubn._network.conditionals.base import FamilyData, FitOptions, Rows, Values
from gpubn._network.conditionals.errors import Errors
from gpubn._network.conditionals.noise import MIN_ROWS
from gpubn._network.conditionals.regression import DiscreteRegression, Regression
from gpubn._network.conditionals.table import cell_counts, pseudo_count
from gpubn._network.model import Model
from gpubn._notes import Level, Note
from gpubn._regression.logistic import RIDGE
from gpubn._regression.splines import knots_of
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset, Scale, Variable
from gpubn.scores import LogLikelihood, Score

# So many that the ridge of a logistic regression counts for nothing.
_ROWS_OF_A_POPULATION = 100_000


class Estimator:
    """Fits each family to those of a table's rows that are complete in it, with normal noise.

    `prior` is for tables, and `ridge` for logistic regressions. Under any prior, the regressions
    of the default model have weak priors too. Unless `unbiased`, variances are those of maximum
    likelihood. Knots come from `shapes`, or else from the table's representative rows.
    """

    def __init__(
        self,
        table: PackedTable,
        prior: Score,
        *,
        unbiased: bool = True,
        ridge: float = RIDGE,
        shapes: Dataset | None = None,
    ) -> None:
        self._shapes = shapes
        self._table, self._dataset = table, table.dataset
        self._is_default = any(x.scale or x.ordinal for x in table.dataset.variables)
        shrinks = self._is_default and not isinstance(prior, LogLikelihood)
        self._options = FitOptions(prior, "unbiased" if unbiased else "ml", ridge, shrinks)
        # For each kind and text of a note, the variables that it concerns.
        self._doubts: dict[tuple[str, str], dict[Name, None]] = {}

    def model(self, dag: Dag, forms: Sequence[Form] | None = None) -> Model:
        variables, forms = self._dataset.variables, forms or [Form()] * len(dag)
        families = [[variables[at] for at in (*own, child)] for child, own in enumerate(dag)]
        names = [
            form_for(*pair) for pair in zip(families, [x.is_additive for x in forms], strict=True)
        ]
        self._require_memory(families, names)
        terms = [
            tuple(self._term(at, is_curved=at in form.curved) for at in parents)
            for parents, form in zip(dag, forms, strict=True)
        ]
        conditionals = tuple(map(self._fitted, range(len(dag)), dag, terms, names))
        if self._options.variance == "unbiased" and self._is_default:
            conditionals = tuple(map(self._simplest, range(len(dag)), dag, conditionals))
        return Model(variables, tuple(dag), conditionals, n_rows=self._table.total)

    def refitted(self, model: Model) -> Model:
        """The same families in the same forms, and with the same knots."""
        terms, forms = zip(*((x.terms, x.form) for x in model.conditionals), strict=True)
        conditionals = map(self._fitted, range(len(forms)), model.parents, terms, forms)
        return replace(model, conditionals=tuple(conditionals), n_rows=self._table.total)

    def with_errors(self, model: Model) -> Model:
        """Give each regression the standard errors of the rows that are complete in its family.

        Where EM has used the other rows too, these are on the safe side.
        """
        conditionals = list(model.conditionals)
        is_survey = self._dataset.schema.weight_kind == "survey"
        for child, own in enumerate(conditionals):
            if isinstance(own, Regression):
                data, errors = self._data(child, model.parents[child], own.terms), None
                if not data.is_always_set:
                    errors = own.errors_on(data, self._options, is_survey=is_survey)
                conditionals[child] = own.with_errors(
                    errors or Errors.unknown(own.layout_of_errors)
                )
        return replace(model, conditionals=tuple(conditionals))

    @property
    def notes(self) -> list[Note]:
        """What was doubtful in the fits so far."""
        return [
            Note(text.format(listing(names)), kind, Level.DOUBT, names)
            for (kind, text), names in self._doubts.items()
        ]

    def _term(self, at: int, *, is_curved: bool) -> Term:
        variable = self._dataset.variables[at]
        if not is_curved:
            return Term.of(variable)
        self._shapes = self._shapes or self._dataset.representative()
        (values,), weights = complete_rows(self._shapes, [at])
        levels = variable.levels[values] if variable.ordinal else values
        return Term.of(variable, knots_of(levels, weights))

    def _data(self, child: int, parents: Parents, terms: tuple[Term, ...]) -> FamilyData:
        table, members = self._table, [*parents, child]
        is_always_set = not table.totals[child] > 0
        return FamilyData(
            [self._dataset.variables[at] for at in members],
            terms,
            partial(table.counts, members, child),
            partial(self._rows, members, is_always_set=is_always_set),
            is_always_set,
        )

    def _rows(self, members: Sequence[int], *, is_always_set: bool = False) -> Blocks[Rows]:
        dataset, places = self._dataset, range(len(members))
        if dataset.is_held and not dataset.is_long:
            return one_block(
                complete_rows(dataset, members, None if is_always_set else members[-1])
            )
        child = None if is_always_set else places[-1]
        blocks = dataset.in_blocks(self._table.threads)
        return blocks.cached(lambda block: complete_rows(block.select(members), places, child))

    def _fitted(
        self, child: int, parents: Parents, terms: tuple[Term, ...], form: str
    ) -> Conditional:
        data = self._data(child, parents, terms)
        fitted = FORMS[form].fit(form, data, self._options)
        for doubt in data.doubts.items():
            self._doubts.setdefault(doubt, {})[data.family[-1].name] = None
        return fitted

    def _simplest(self, child: int, parents: Parents, own: Conditional) -> Conditional:
        """Without the curves and groups that a censored or threshold regression does not need.

        Forms are chosen as if the child were normal, and a floor or a ceiling then looks like a
        bend, or like a spread that differs between groups. Here BIC has the true likelihood.
        """
        censoring = own.censoring if isinstance(own, LinearGaussian) else None
        curved = [at for at, term in enumerate(own.terms) if term.knots]
        if not (censoring or own.form == "threshold") or not (curved or own.form == "conditional"):
            return own
        rows = self._rows([*parents, child])
        cost = math.log(max(rows.summed(lambda block: block.weights.sum()), 1.0)) / 2

        def bic(fitted: Conditional) -> float:
            assert isinstance(fitted, Regression)
            logs = rows.summed(partial(_log_likelihood, fitted, censoring))
            return logs - cost * fitted.n_parameters(rows)

        if own.form == "conditional":
            return max(self._fitted(child, parents, own.terms, "additive"), own, key=bic)
        for at in curved:
            terms = (*own.terms[:at], replace(own.terms[at], knots=()), *own.terms[at + 1 :])
            own = max(self._fitted(child, parents, terms, own.form), own, key=bic)
        return own

    def _require_memory(self, families: Sequence[list[Variable]], forms: Sequence[str]) -> None:
        with np.errstate(over="ignore"):
            sizes = [
                np.prod([x.arity for x in family], dtype=float) if FORMS[form].is_table else 0.0
                for family, form in zip(families, forms, strict=True)
            ]
        work = f"The table of {self._dataset.names[int(np.argmax(sizes))]!r}"
        advice = "Give it fewer parents, as max_parents does in learn."
        require_memory(32 * sum(sizes), work, advice)


def _log_likelihood(own: Conditional, censoring: Scale | None, rows: Rows) -> float:
    *parents, child = rows.values
    child = censoring.censored(child) if censoring else child
    return float(own.log_density([*parents, child]) @ rows.weights)


def complete_rows(dataset: Dataset, members: Sequence[int], child: int | None = None) -> Rows:
    """Those with some weight in which every member is observed, and `child` was not set."""
    weights, numbers = dataset.row_weights, dataset.scaled_numbers
    values: list[Values] = [
        dataset.codes[at]
        if numbers is None or dataset.arities[at]
        else numbers[dataset.continuous.index(at)]
        for at in members
    ]
    kept = weights > 0
    if dataset.has_missing:
        kept &= (dataset.codes[list(members)] != MISSING_CODE).all(axis=0)
    if child is not None:
        kept &= dataset.counts_for(child)
    return Rows(values, weights) if kept.all() else Rows([x[kept] for x in values], weights[kept])


def with_noise_shapes(model: Model, dataset: Dataset) -> Model:
    """Make each number that has a scale keep to the rows, where they are not normal around it."""
    conditionals = list(model.conditionals)
    for child, own in enumerate(conditionals):
        if not (isinstance(own, LinearGaussian) and model.variables[child].scale):
            continue
        rows = complete_rows(dataset, model.families[child], child)
        if rows.weights.sum() >= MIN_ROWS:
            conditionals[child] = own.with_noise_of(rows)
    return replace(model, conditionals=tuple(conditionals))


def without_parent(model: Model, child: int, place: int, points: Rows) -> Conditional:
    """The closest distribution of the same form to a family given as points and probabilities."""
    own = model.conditionals[child]
    family, terms, values = (
        [*x[:place], *x[place + 1 :]] for x in (model.family(child), own.terms, points.values)
    )
    rows = Rows(values, points.weights * _ROWS_OF_A_POPULATION)
    fitted = refitted_to_points(own, family, terms, rows)
    if isinstance(fitted, LinearGaussian):
        # A mixture of normals comes as a few exact points, which show no shape.
        numbers = (model.conditionals[x] for x in model.ancestors([child]) if not model.arities[x])
        return fitted if all(x.is_linear_normal for x in numbers) else fitted.with_noise_of(rows)
    assert isinstance(fitted, DiscreteRegression)
    return replace(fitted, support=None if own.support is None else own.support.sum(axis=place))


def refitted_to_points(
    own: Conditional, family: Sequence[Variable], terms: Sequence[Term], points: Rows
) -> Conditional:
    """The same form, fitted without a prior to exact points that are no sample."""
    counts = partial(cell_counts, points.values, [x.arity for x in family], points.weights)
    data = FamilyData(family, tuple(terms), counts, partial(one_block, points))
    return own.fit(own.form, data, FitOptions(LogLikelihood(), "population", RIDGE))


def from_counts(model: Model, counts: Sequence[Floats], prior: Score) -> Model:
    """The same graph with the tables that these counts give, as in the M-step of EM."""
    tables = (ProbabilityTable.from_counts(own, pseudo_count(prior, own.size)) for own in counts)
    return replace(model, conditionals=tuple(tables))


def log_prior(model: Model, prior: Score) -> float:
    """With the log-likelihood, this is what no step of EM lowers."""
    return sum(own.log_prior(prior) for own in model.conditionals)
