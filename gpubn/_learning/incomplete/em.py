"""EM for a given graph, and that graph's score on the observed cells.

The E-step is exact where that is quick. Tables then need only expected counts, and linear normal
families need a few points for each row that have its posterior's means and covariances. Otherwise
the missing values are drawn, which is stochastic EM (Celeux and Diebolt 1985).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._families import Dag, Form, padded
from gpubn._learning.incomplete import latent
from gpubn._learning.incomplete.observed_rows import ObservedRows
from gpubn._learning.incomplete.particle_gibbs import Sweep, sweep
from gpubn._learning.incomplete.rows import FOR_A_FIT, IncompleteRows
from gpubn._learning.parameters import family_forms
from gpubn._network.conditionals.base import Values
from gpubn._network.em import Ending, Stop, run_em
from gpubn._network.fitting import Estimator, from_counts, log_prior
from gpubn._network.inference import rows as inference
from gpubn._network.inference.elimination import RowElimination, TooDense
from gpubn._network.model import Model
from gpubn._notes import Level, Note, announce
from gpubn._scoring.definitions import local_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset
from gpubn.scores import K2, BDeu, LogLikelihood, Score
from gpubn.search._rules import Rules

# Where tables are slow to settle, EM goes on beyond its effort, but only for gains that matter.
_ROUGHLY = Stop(1000, nats=0.1, share=5e-6)
# Stochastic EM goes on until about this share of its start is left.
_LEFT_OF_THE_START = 0.02
# Beyond these, the E-step is drawn: the cells of all rows' messages, a row's combinations of
# missing states, and the points of all rows, as a multiple of the rows that the effort allows.
_MAX_MESSAGE_CELLS, _MAX_COMBINATIONS, _MAX_POINTS = 1 << 24, 16, 8
# A larger table takes part in EM with fewer parents.
_MAX_TABLE = 1 << 16
# Under this prior no completion is impossible, and it hardly moves an estimate.
_SMOOTHING = BDeu(1e-3)

_UNSETTLED = Note(
    "EM did not settle, so the missing values leave some tables poorly determined. Use a stronger "
    "prior, or drop the emptiest columns.",
    "em_not_converged",
    Level.DOUBT,
)


def fitted_by_em(
    table: PackedTable, dag: Dag, prior: Score, local: str, seed: int, score: Score | None = None
) -> tuple[Model, Dataset]:
    """The model to hand out for a graph, and rows that show its noise. It warns of any doubts.

    The complete rows of a family would not do for that, since they may be a biased selection.
    """
    rows = IncompleteRows(table, local, FOR_A_FIT, seed)
    if not rows.has_regressions:
        with suppress(TooDense):
            counts, has_converged = _by_counts(rows, dag, prior)
            announce([] if has_converged else [_UNSETTLED])
            return from_counts(counts.model, counts.by_child, prior), table.dataset
    forms, points = _forms(rows, dag, score), None
    model = _first_model(rows, dag, forms, prior)
    if _has_moments(rows, model):
        model, _, points = _by_moments(rows, model, prior)
        values = _drawn_exactly(rows, model)
    else:
        values = _by_draws(rows, model, prior).sweep.values
    drawn = rows.completed(values, model)
    estimator = Estimator(points or drawn, prior)
    model = estimator.model(dag, forms)
    announce(estimator.notes)
    return model, drawn.dataset


class Judged(NamedTuple):
    # Each variable's share of a graph's score.
    shares: Floats
    # The copies as that graph's network fills them.
    values: Values


def judged(rows: IncompleteRows, dag: Dag, score: Score) -> Judged:
    """The log-likelihood of the observed cells, less what the score takes off that of a completion.

    For BIC and the like that is the penalty. For other scores it is the approximation of Cheeseman
    and Stutz (1996). Each variable has its share on the completion, and the rest is divided among
    them by how many values they lack.
    """
    dag, copies, plain = [tuple(sorted(own)) for own in dag], rows.copies, LogLikelihood()
    lacking = rows.is_missing @ copies.row_weights
    portions = lacking / (lacking.sum() or 1)

    def shares_on(table: PackedTable) -> Floats:
        own = local_score(table, score, local=rows.local)
        return own.precise(own.variables, padded(dag))

    values: Values
    if not rows.has_regressions:
        with suppress(TooDense):
            counts = _by_counts(rows, _trimmed(rows, dag), plain).expected
            model = from_counts(counts.model, counts.by_child, plain)
            table = rows.completed(values := _elimination(model, copies).completed(rows.random()))
            drawn = local_score(table, plain, local=rows.local).total(model.parents)
            return Judged(shares_on(table) + (counts.log_likelihood - drawn) * portions, values)
    if not np.isfinite(shares := shares_on(rows.first)).all():
        return Judged(shares, rows.first_values)
    if continuous := copies.continuous:
        # The score has a drawn number's density in its column's units, and EM has it on its scale.
        slopes = rows.first.dataset.take(slice(rows.n_complete, None)).log_slopes()
        shares[continuous] -= (slopes * rows.is_missing[continuous]) @ copies.row_weights
    sample = rows.first_sample
    forms = family_forms(sample, dag, rows.local, score) if sample else _forms(rows, dag, score)
    first = _first_model(rows, dag, forms, plain)
    if _has_moments(rows, first):
        model, observed, _ = _by_moments(rows, first, plain)
        gain = observed - _log_likelihood(first, rows.first.dataset)
        values = _drawn_exactly(rows, model)
    else:
        model, start, (values, surprisals) = _by_draws(rows, first, plain)
        gain = math.fsum(surprisals * copies.row_weights)
        if model is not first:
            gain += _log_likelihood(model, rows.completed(start).dataset)
            gain -= _log_likelihood(first, rows.first.dataset)
    return Judged(shares + gain * portions, values)


def first_completion(rows: IncompleteRows, rules: Rules, seed: int) -> PackedTable:
    """The rows for the first search. Among tables, a latent variable starts with some edges."""
    if rows.has_latent and not rows.has_regressions:
        edgeless = Estimator(rows.table, BDeu()).model([()] * rules.n)
        model = latent.with_latent_parents(edgeless, rows.dataset, rules)
        with suppress(TooDense):
            random = np.random.default_rng(seed)
            model = _Counter(rows, model).best_start(model, BDeu(), random)
            return rows.completed(_elimination(model, rows.copies).completed(random))
    return rows.first


def completed_like(rows: IncompleteRows, other: PackedTable, dag: Dag) -> PackedTable:
    """The completion by the tables that a graph has on other, complete rows."""
    model = Estimator(other, BDeu()).model(_trimmed(rows, dag))
    with suppress(TooDense):
        return rows.completed(_elimination(model, rows.copies).completed(rows.random()))
    return rows.completed(_swept(rows, model, rows.first_values, 0).values)


def _forms(rows: IncompleteRows, dag: Dag, score: Score | None) -> list[Form]:
    """A curve must show in the observed cells too."""
    forms = family_forms(rows.first, dag, rows.local, score)
    observed = ObservedRows(rows.first, rows.unfilled.codes)
    for child, form in enumerate(forms):
        if doubted := [x for x in form.curved if observed.is_lacking(child, dag[child], x)]:
            lines = observed.lines(child, dag[child], doubted, score)
            forms[child] = form._replace(curved=tuple(x for x in form.curved if x not in lines))
    return forms


def _first_model(rows: IncompleteRows, dag: Dag, forms: Sequence[Form], prior: Score) -> Model:
    trimmed = _trimmed(rows, dag, forms)
    forms = [form if own else Form() for own, form in zip(trimmed, forms, strict=True)]
    return _estimator(rows.first_sample or rows.first, prior).model(trimmed, forms)


def _trimmed(rows: IncompleteRows, dag: Dag, forms: Sequence[Form] | None = None) -> Dag:
    """What an E-step needs of a graph: the families that lack values, and no huge table."""
    trimmed, arities = [], rows.dataset.arities.tolist()
    for child, own in enumerate(dag):
        own = own if rows.is_lacking[[child, *own]].any() else ()
        is_table = forms is None or not forms[child].is_additive
        while is_table and math.prod(arities[at] for at in (child, *own)) > _MAX_TABLE:
            own = own[:-1]
        trimmed.append(own)
    return trimmed


def _estimator(table: PackedTable, prior: Score) -> Estimator:
    """For an M-step on completed rows, in which an unlikely state may have no row."""
    return Estimator(table, _smoothed(prior), unbiased=False)


def _smoothed(prior: Score) -> Score:
    return _SMOOTHING if isinstance(prior, LogLikelihood) else prior


# Expected counts


class _ExpectedCounts(NamedTuple):
    model: Model
    log_likelihood: float
    by_child: Sequence[Floats]


def _by_counts(rows: IncompleteRows, dag: Dag, prior: Score) -> Ending[_ExpectedCounts]:
    # EM never leaves a zero, so it starts from tables without any.
    model = Estimator(rows.table, K2()).model(dag)
    counter = _Counter(rows, model)
    stop = Stop(rows.n_steps(model, rows.distinct.n_rows), rows.effort.nats)
    ending = counter.climb(counter.best_start(model, prior, rows.random()), prior, stop)
    return ending if ending.has_converged else counter.climb(ending.expected.model, prior, _ROUGHLY)


class _Counter:
    """EM for the tables of one graph. The complete rows are counted once."""

    def __init__(self, rows: IncompleteRows, model: Model) -> None:
        self._rows, self._elimination = rows, _elimination(model, rows.distinct)
        is_complete = np.unique(rows.table.masks.observed).tolist()
        self._fixed = [rows.table.counts(own, own[-1], is_complete) for own in model.families]

    def climb(self, start: Model, prior: Score, stop: Stop) -> Ending[_ExpectedCounts]:
        def maximise(expected: _ExpectedCounts) -> Model:
            return from_counts(expected.model, expected.by_child, prior)

        return run_em(self._expect, maximise, start, stop, partial(log_prior, prior=prior))

    def best_start(self, model: Model, prior: Score, random: np.random.Generator) -> Model:
        def after(n_steps: int, start: Model) -> _ExpectedCounts:
            return self.climb(start, prior, Stop(n_steps, 1e-6)).expected

        return latent.best_start(self._rows.dataset, model, after, random)

    def _expect(self, model: Model) -> _ExpectedCounts:
        self._elimination.use(model)
        weights = self._rows.distinct.row_weights
        counts = self._elimination.expected_counts(weights)
        total = float((self._elimination.totals * weights).sum())
        for own, fixed, logs in zip(counts, self._fixed, model.log_tables, strict=True):
            own += fixed
            total += float((fixed * np.where(fixed > 0, logs, 0)).sum())
        return _ExpectedCounts(model, total, counts)


def _elimination(model: Model, rows: Dataset) -> RowElimination:
    limit = _MAX_MESSAGE_CELLS / max(rows.n_rows, 1)
    return RowElimination(model, rows.codes, rows.intervened, limit=limit)


# Expected moments


class _ExpectedMoments(NamedTuple):
    model: Model
    log_likelihood: float
    points: PackedTable


def _has_moments(rows: IncompleteRows, model: Model) -> bool:
    """Whether each row's posterior is a mixture of a few normals, and the rows are not too many."""
    is_number = rows.is_lacking & (rows.dataset.arities == 0)
    for own, family in zip(model.conditionals, model.families, strict=True):
        if not all(map(own.is_linear_in, np.flatnonzero(is_number[list(family)]).tolist())):
            return False
    is_missing = rows.incomplete.codes == MISSING_CODE
    n_combinations = np.exp(np.minimum(np.log(rows.table.arities) @ is_missing, 10)).round()
    n_points = rows.n_complete + n_combinations @ (is_missing[is_number].sum(axis=0) + 1)
    is_short = n_points <= _MAX_POINTS * rows.effort.n_rows
    return bool(is_short and 0 < n_combinations.max(initial=0) <= _MAX_COMBINATIONS)


def _by_moments(rows: IncompleteRows, model: Model, prior: Score) -> _ExpectedMoments:
    incomplete, values = rows.incomplete, rows.incomplete.values()

    def expect(model: Model) -> _ExpectedMoments:
        found = inference.completions(model, values, incomplete.intervened, _MAX_COMBINATIONS)
        kept = found.shares > 1e-9
        points = rows.with_points(
            found.rows[kept], found.shares[kept], found.values[:, kept], model
        )
        total = math.fsum(found.log_totals * incomplete.row_weights[found.sources])
        return _ExpectedMoments(model, total + _log_likelihood(model, rows.complete), points)

    def maximise(expected: _ExpectedMoments) -> Model:
        return _estimator(expected.points, prior).refitted(expected.model)

    first = expect(model)
    stop = Stop(rows.n_steps(model, first.points.dataset.n_rows), rows.effort.nats)
    objective = partial(log_prior, prior=_smoothed(prior))
    return run_em(expect, maximise, maximise(first), stop, objective).expected


def _drawn_exactly(rows: IncompleteRows, model: Model) -> Values:
    return inference.completed(model, rows.copies.values(), rows.random(), rows.copies.intervened)


def _log_likelihood(model: Model, rows: Dataset) -> float:
    """Of complete rows, with numbers on their scales."""
    logs = inference.log_probabilities(model, inference.values_of(rows), rows.intervened).values
    return float(logs @ rows.row_weights)


# Draws


class _Step(NamedTuple):
    model: Model
    # The values that it was fitted to, and the sweep from those.
    start: Floats
    sweep: Sweep


def _by_draws(rows: IncompleteRows, model: Model, prior: Score) -> _Step:
    weights = rows.copies.row_weights
    # A step keeps about as much of the last one as the emptiest family lacks.
    lacking = max(rows.is_missing[list(own)].any(axis=0) @ weights for own in model.families)
    share = np.clip(lacking / rows.table.total, _LEFT_OF_THE_START, 0.95)
    n_steps = 1 if rows.is_nearly_complete else math.ceil(math.log(_LEFT_OF_THE_START, share))
    last = _Step(model, rows.first_values, _swept(rows, model, rows.first_values, 0))
    for step in range(1, min(n_steps, rows.n_steps(model, len(rows.sources)))):
        values = last.sweep.values
        model = _estimator(rows.completed(values, model), prior).refitted(model)
        last = _Step(model, values, _swept(rows, model, values, step))
    return last


def _swept(rows: IncompleteRows, model: Model, values: Floats, step: int) -> Sweep:
    return sweep(model, values, rows.is_missing, rows.copies.intervened, [rows.seed, step])
