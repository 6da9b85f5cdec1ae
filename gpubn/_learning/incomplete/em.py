"""EM for a given graph, and that graph's score on the observed cells.

The E-step is exact where that is quick. Tables then need only expected counts, and linear normal
families need a few points for each row that have its posterior's means and covariances. Otherwise
the missing values are drawn, which is stochastic EM (Celeux and Diebolt 1985).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._families import Dag, Form, padded
from gpubn._learning.incomplete import latent
from gpubn._learning.incomplete.layouts import HeldRows, laid_out
from gpubn._learning.incomplete.observed_rows import ObservedRows
from gpubn._learning.incomplete.particle_gibbs import particles_for, sweep
from gpubn._learning.incomplete.rows import FOR_A_FIT, Block, Completion, IncompleteRows
from gpubn._learning.parameters import family_forms
from gpubn._network.em import Ending, Stop, run_em
from gpubn._network.fitting import Estimator, from_counts, log_prior
from gpubn._network.inference import rows as inference
from gpubn._network.inference.elimination import RowElimination, TooDense
from gpubn._network.inference.row_random import generator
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
# So many sweeps take a sample from its first completion to that of a fitted model.
_SWEEPS_OF_A_SAMPLE = 3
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
) -> tuple[Model, Dataset | None]:
    """The model to hand out for a graph, and rows that show its noise. It warns of any doubts.

    The complete rows of a family would not do for that, since they may be a biased selection.
    """
    rows = laid_out(table, local, FOR_A_FIT, seed)
    if not rows.has_regressions:
        with suppress(TooDense):
            counts, has_converged = _by_counts(rows, dag, prior)
            announce([] if has_converged else [_UNSETTLED])
            return from_counts(counts.model, counts.by_child, prior), None
    forms, points = _forms(rows, dag, score), None
    model = _first_model(rows, dag, forms, prior)
    if isinstance(rows, HeldRows) and _has_moments(rows, model):
        model, _, points = _by_moments(rows, model, prior)
        completion = _drawn_exactly(rows, model)
    else:
        model, _, completion = _by_draws(rows, model, prior)
    drawn = completion.table_for(model)
    shapes = drawn.dataset if isinstance(rows, HeldRows) else _completed_sample(rows, model)
    estimator = Estimator(points or drawn, prior, shapes=None if points else shapes)
    model = estimator.model(dag, forms)
    announce(estimator.notes)
    return model, shapes


def _completed_sample(rows: IncompleteRows, model: Model) -> Dataset:
    """A sample of the completion itself would depend on the last digits of the drawn numbers."""
    if not (sample := rows.dataset.representative()).has_missing:
        return sample
    completion = (
        few := HeldRows(rows.table.alike(sample), rows.local, rows.effort, rows.seed)
    ).first
    for step in range(_SWEEPS_OF_A_SAMPLE):
        completion = _swept(few, model, completion, step)
    return completion.table_for(model).dataset


class Judged(NamedTuple):
    # Each variable's share of a graph's score.
    shares: Floats
    # The rows as that graph's network fills them.
    completion: Completion


def judged(rows: IncompleteRows, dag: Dag, score: Score) -> Judged:
    """The log-likelihood of the observed cells, less what the score takes off that of a completion.

    For BIC and the like that is the penalty. For other scores it is the approximation of Cheeseman
    and Stutz (1996). Each variable has its share on the completion, and the rest is divided among
    them by how many values they lack.
    """
    dag, plain = [tuple(sorted(own)) for own in dag], LogLikelihood()
    portions = rows.lacking / (rows.lacking.sum() or 1)

    def shares_on(table: PackedTable) -> Floats:
        own = local_score(table, score, local=rows.local)
        return own.precise(own.variables, padded(dag))

    if not rows.has_regressions:
        with suppress(TooDense):
            counts = _by_counts(rows, _trimmed(rows, dag), plain).expected
            model = from_counts(counts.model, counts.by_child, plain)
            table = (completion := _drawn_states(rows, model)).table
            drawn = local_score(table, plain, local=rows.local).total(model.parents)
            return Judged(shares_on(table) + (counts.log_likelihood - drawn) * portions, completion)
    if not np.isfinite(shares := shares_on(rows.first.table)).all():
        return Judged(shares, rows.first)
    if continuous := rows.dataset.continuous:
        # The score has a drawn number's density in its column's units, and EM has it on its scale.
        shares[continuous] -= rows.first.blocks.summed(_drawn_log_slopes)
    sample = rows.first_sample
    forms = family_forms(sample, dag, rows.local, score) if sample else _forms(rows, dag, score)
    first = _first_model(rows, dag, forms, plain)
    if isinstance(rows, HeldRows) and _has_moments(rows, first):
        model, observed, _ = _by_moments(rows, first, plain)
        gain = observed - _log_likelihood(first, rows.first.dataset)
        completion = _drawn_exactly(rows, model)
    else:
        model, start, completion = _by_draws(rows, first, plain)
        gain = completion.blocks.summed(attrgetter("surprisal"))
        if model is not first:
            gain += _log_likelihood(model, start.dataset)
            gain -= _log_likelihood(first, rows.first.dataset)
    return Judged(shares + gain * portions, completion)


def _drawn_log_slopes(block: Block) -> Floats:
    copies = block.copies
    return (copies.log_slopes() * block.is_missing[copies.continuous]) @ copies.row_weights


def first_completion(rows: IncompleteRows, rules: Rules, seed: int) -> Completion:
    """The rows for the first search. Among tables, a latent variable starts with some edges."""
    if rows.has_latent and not rows.has_regressions:
        edgeless = Estimator(rows.table, BDeu()).model([()] * rules.n)
        model = latent.with_latent_parents(edgeless, rows.dataset, rules)
        with suppress(TooDense):
            random = np.random.default_rng(seed)
            model = _Counter(rows, model).best_start(model, BDeu(), random)
            return rows.filled(lambda x: _elimination(model, None, x.copies).completed(random))
    return rows.first


def completed_like(rows: IncompleteRows, other: PackedTable, dag: Dag) -> Completion:
    """The completion by the tables that a graph has on other, complete rows."""
    model = Estimator(other, BDeu()).model(_trimmed(rows, dag))
    with suppress(TooDense):
        return _drawn_states(rows, model)
    return _swept(rows, model, rows.first, 0)


def _forms(rows: IncompleteRows, dag: Dag, score: Score | None) -> list[Form]:
    """A curve must show in the observed cells too."""
    forms = family_forms(rows.first.table, dag, rows.local, score)
    observed = ObservedRows(rows.first.table, rows.first.blocks)
    for child, form in enumerate(forms):
        if doubted := [x for x in form.curved if observed.is_lacking(child, dag[child], x)]:
            lines = observed.lines(child, dag[child], doubted, score)
            forms[child] = form._replace(curved=tuple(x for x in form.curved if x not in lines))
    return forms


def _first_model(rows: IncompleteRows, dag: Dag, forms: Sequence[Form], prior: Score) -> Model:
    trimmed = _trimmed(rows, dag, forms)
    forms = [form if own else Form() for own, form in zip(trimmed, forms, strict=True)]
    return _estimator(rows.first_sample or rows.first.table, prior).model(trimmed, forms)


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
    stop = Stop(rows.n_steps(model, rows.n_distinct), rows.effort.nats)
    ending = counter.climb(counter.best_start(model, prior, rows.random()), prior, stop)
    return ending if ending.has_converged else counter.climb(ending.expected.model, prior, _ROUGHLY)


class _Counter:
    """EM for the tables of one graph. The complete rows are counted once."""

    def __init__(self, rows: IncompleteRows, model: Model) -> None:
        pattern, self._rows = rows.pattern, rows
        self._blocks = rows.distinct.cached(
            lambda x: (_elimination(model, pattern, x), x.row_weights)
        )
        self._last: _ExpectedCounts | None = None
        is_complete = np.unique(rows.table.masks.observed).tolist()
        self._fixed = [rows.table.counts(own, own[-1], is_complete) for own in model.families]

    def climb(self, start: Model, prior: Score, stop: Stop) -> Ending[_ExpectedCounts]:
        def maximise(expected: _ExpectedCounts) -> Model:
            return from_counts(expected.model, expected.by_child, prior)

        return run_em(self._expect, maximise, start, stop, partial(log_prior, prior=prior))

    def best_start(self, model: Model, prior: Score, random: np.random.Generator) -> Model:
        def after(n_steps: int, start: Model) -> _ExpectedCounts:
            return self.climb(start, prior, Stop(n_steps, 1e-6)).expected

        rows = self._rows
        shown = rows.dataset if isinstance(rows, HeldRows) else rows.dataset.representative()
        return latent.best_start(shown, model, after, random)

    def _expect(self, model: Model) -> _ExpectedCounts:
        if self._last and self._last.model is model:  # One climb goes on from another.
            return self._last
        counts, total = self._blocks.summed(partial(_expected, model))
        for own, fixed, logs in zip(counts, self._fixed, model.log_tables, strict=True):
            own += fixed
            total += float((fixed * np.where(fixed > 0, logs, 0)).sum())
        self._last = _ExpectedCounts(model, total, counts)
        return self._last


def _expected(model: Model, block: tuple[RowElimination, Floats]) -> tuple[list[Floats], float]:
    elimination, weights = block
    elimination.use(model)
    return elimination.expected_counts(weights), float((elimination.totals * weights).sum())


def _drawn_states(rows: IncompleteRows, model: Model) -> Completion:
    pattern, seed = rows.pattern, rows.seed
    return rows.filled(
        lambda x: _elimination(model, pattern, x.copies).completed(generator(x.keys, seed))
    )


def _elimination(model: Model, pattern: Codes | None, rows: Dataset) -> RowElimination:
    """In a long table, a row has the room that any elimination starts with, whatever its block."""
    limit = _MAX_MESSAGE_CELLS / max(rows.n_rows, 1) if pattern is None else 0
    return RowElimination(model, rows.codes, rows.intervened, limit=limit, like=pattern)


# Expected moments


class _ExpectedMoments(NamedTuple):
    model: Model
    log_likelihood: float
    points: PackedTable


def _has_moments(rows: HeldRows, model: Model) -> bool:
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


def _by_moments(rows: HeldRows, model: Model, prior: Score) -> _ExpectedMoments:
    incomplete, values = rows.incomplete, rows.incomplete.values()

    def expect(model: Model) -> _ExpectedMoments:
        found = inference.completions(model, values, incomplete.intervened, _MAX_COMBINATIONS)
        kept = found.shares > 1e-9
        copies = found.rows[kept], found.shares[kept], found.values[:, kept]
        points = rows.with_points(*copies).table_for(model)
        total = math.fsum(found.log_totals * incomplete.row_weights[found.sources])
        return _ExpectedMoments(model, total + _log_likelihood(model, rows.complete), points)

    def maximise(expected: _ExpectedMoments) -> Model:
        return _estimator(expected.points, prior).refitted(expected.model)

    first = expect(model)
    stop = Stop(rows.n_steps(model, first.points.dataset.n_rows), rows.effort.nats)
    objective = partial(log_prior, prior=_smoothed(prior))
    return run_em(expect, maximise, maximise(first), stop, objective).expected


def _drawn_exactly(rows: HeldRows, model: Model) -> Completion:
    random = rows.random()
    return rows.filled(
        lambda x: inference.completed(model, x.copies.values(), random, x.copies.intervened)
    )


def _log_likelihood(model: Model, dataset: Dataset) -> float:
    """Of complete rows, with numbers on their scales."""

    def of_block(rows: Dataset) -> float:
        logs = inference.log_probabilities(model, inference.values_of(rows), rows.intervened)
        return float(logs.values @ rows.row_weights)

    return dataset.in_blocks().summed(of_block) if dataset.is_long else of_block(dataset)


# Draws


class _Step(NamedTuple):
    model: Model
    # What it was fitted to, and the sweep from that.
    start: Completion
    swept: Completion


def _by_draws(rows: IncompleteRows, model: Model, prior: Score) -> _Step:
    # A step keeps about as much of the last one as the emptiest family lacks.
    lacking = rows.blocks.summed(partial(Block.weight_lacking, sets=model.families)).max()
    share = np.clip(lacking / rows.table.total, _LEFT_OF_THE_START, 0.95)
    n_steps = 1 if rows.is_nearly_complete else math.ceil(math.log(_LEFT_OF_THE_START, share))
    last = _Step(model, rows.first, _swept(rows, model, rows.first, 0))
    for step in range(1, min(n_steps, rows.n_steps(model, rows.n_rows))):
        model = _estimator(last.swept.table_for(model), prior).refitted(model)
        last = _Step(model, last.swept, _swept(rows, model, last.swept, step))
    return last


def _swept(rows: IncompleteRows, model: Model, start: Completion, step: int) -> Completion:
    size = particles_for(rows.blocks.summed(lambda x: int(np.count_nonzero(x.is_missing))))
    seed = [rows.seed, step]

    def swept(block: Block) -> Block:
        were_set, weights = block.copies.intervened, block.copies.row_weights
        found = sweep(model, block.values, block.is_missing, were_set, size, seed, block.keys)
        surprisal = math.fsum(found.surprisals * weights)
        return block.with_values(found.values)._replace(surprisal=surprisal)

    return rows.completion(start.blocks.mapped(swept))
