"""A graph's conditional distributions, from complete rows or from expected counts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpubn._arrays import Floats
from gpubn._families import Dag, Form, Parents
from gpubn._memory import require_memory
from gpubn._names import Name, listing
from gpubn._network.conditionals import FORMS, Conditional, ProbabilityTable, form_for
from gpubn._network.conditionals.base import FamilyData, FitOptions, Values
from gpubn._network.conditionals.table import cell_counts, pseudo_count
from gpubn._network.model import Model
from gpubn._notes import Level, Note
from gpubn._regression.design import Design
from gpubn._regression.logistic import RIDGE
from gpubn._regression.samples import Sample
from gpubn._scoring.packed import PackedTable
from gpubn._table import Variable
from gpubn.scores import LogLikelihood, Score

# So many that the ridge of a logistic regression counts for nothing.
_ROWS_OF_A_POPULATION = 100_000


class Estimator:
    """Fits each family to a table's rows. A probability table uses those that are complete in it.

    `prior` is for tables, and `ridge` for logistic regressions. Unless `unbiased`, variances are
    those of maximum likelihood.
    """

    def __init__(
        self, table: PackedTable, prior: Score, *, unbiased: bool = True, ridge: float = RIDGE
    ) -> None:
        self._table = table
        self._options = FitOptions(prior, "unbiased" if unbiased else "ml", ridge)
        # For each kind and text of a note, the variables that it concerns.
        self._doubts: dict[tuple[str, str], dict[Name, None]] = {}

    def model(self, dag: Dag, forms_given: Sequence[Form] | None = None) -> Model:
        dataset = self._table.dataset
        shapes = [dataset.arities[[*own, child]].tolist() for child, own in enumerate(dag)]
        flags = [x.is_additive for x in forms_given or [Form()] * len(dag)]
        forms = list(map(form_for, shapes, flags))
        self._require_memory(shapes, forms)
        conditionals = map(self._fitted, range(len(dag)), dag, shapes, forms)
        return Model(dataset.variables, tuple(dag), tuple(conditionals))

    def refitted(self, model: Model) -> Model:
        """The same families in the same forms."""
        shapes, forms = zip(*((list(x.shape), x.form) for x in model.conditionals), strict=True)
        conditionals = map(self._fitted, range(len(forms)), model.parents, shapes, forms)
        return replace(model, conditionals=tuple(conditionals))

    @property
    def notes(self) -> list[Note]:
        """What was doubtful in the fits so far."""
        return [
            Note(text.format(listing(names)), kind, Level.DOUBT, names)
            for (kind, text), names in self._doubts.items()
        ]

    def _fitted(self, child: int, parents: Parents, shape: list[int], form: str) -> Conditional:
        table, members = self._table, (*parents, child)
        data = FamilyData(
            table.dataset.names[child],
            tuple(shape),
            members,
            partial(table.counts, list(members), child),
            lambda: table.samples.of(child),
            table.dataset.weights,
        )
        fitted = FORMS[form].fit(form, data, self._options)
        for doubt in data.doubts.items():
            self._doubts.setdefault(doubt, {})[data.name] = None
        return fitted

    def _require_memory(self, shapes: Sequence[list[int]], forms: Sequence[str]) -> None:
        pairs = zip(shapes, forms, strict=True)
        with np.errstate(over="ignore"):
            sizes = [np.prod(x, dtype=float) if FORMS[form].is_table else 0.0 for x, form in pairs]
        work = f"The table of {self._table.dataset.names[int(np.argmax(sizes))]!r}"
        advice = "Give it fewer parents, as max_parents does in learn."
        require_memory(32 * sum(sizes), work, advice)


def refitted(
    form: str, family: Sequence[Variable], values: Sequence[Values], weights: Floats
) -> Conditional:
    """The distribution in this form that is closest to one given as points and probabilities."""
    arities, lines = np.array([x.arity for x in family], np.int32), np.array(values, np.float64)
    codes = (lines * (arities > 0)[:, None]).astype(np.uint8)
    sample = Sample(Design(codes, arities, lines[arities == 0]), weights * _ROWS_OF_A_POPULATION)
    shape = tuple(arities.tolist())
    data = FamilyData(
        family[-1].name,
        shape,
        tuple(range(len(family))),
        lambda: cell_counts(list(codes), shape, weights),
        lambda: sample,
    )
    return FORMS[form].fit(form, data, FitOptions(LogLikelihood(), "population", RIDGE))


def from_counts(model: Model, counts: Sequence[Floats], prior: Score) -> Model:
    """The same graph with the tables that these counts give, as in the M-step of EM."""
    tables = (ProbabilityTable.from_counts(own, pseudo_count(prior, own.size)) for own in counts)
    return replace(model, conditionals=tuple(tables))


def log_prior(model: Model, prior: Score) -> float:
    """With the log-likelihood, this is what no step of EM lowers."""
    return sum(own.log_prior(prior) for own in model.conditionals)
