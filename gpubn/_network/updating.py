"""Adding new rows to a fitted network, with its old tables as the prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Positions
from gpubn._errors import GpubnError, check_positive, warn
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.editing import parent_distributions
from gpubn._network.em import Stop, run_em
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.model import Model
from gpubn._table import MISSING_CODE, Data, load_rows

_MAX_EM_STEPS = 1000
# EM has converged when a step gains fewer nats than this for each incomplete row.
_GAIN_A_ROW = 1e-13


class _Rows(NamedTuple):
    codes: Codes
    weights: Floats
    # For each row, the variable that was set in it, or -1.
    intervened: Positions

    def where(self, kept: Flags) -> "_Rows":
        return _Rows(self.codes[:, kept], self.weights[kept], self.intervened[kept])


def updated(
    model: Model, data: Data, weight: float | None, unknown: str, preparation: Mapping[str, Any]
) -> Model:
    support = _old_support(model, weight)
    rows = _rows(model, data, unknown, preparation)
    is_complete = rows.codes.max(axis=0, initial=0) != MISSING_CODE
    codes, weights, intervened = rows.where(is_complete)
    counts = [
        model.counts(at, [codes[x] for x in family], weights * (intervened != at))
        for at, family in enumerate(model.families)
    ]
    priors = _priors(model, support)
    if is_complete.all():
        return _estimated(model, support, priors, counts)
    return _by_em(model, support, priors, counts, rows.where(~is_complete))


def _old_support(model: Model, weight: float | None) -> Sequence[Floats]:
    """How many rows each old combination of parents is worth."""
    if weight is None:
        if model.support is None:
            raise GpubnError(
                "This network holds no row counts, so say how many rows its tables are worth, "
                "as in weight=100. Only tables that were fitted to rows have counts, and only "
                ".json keeps them; a logistic regression has none."
            )
        return model.support
    weight = 0.0 if weight == 0 else check_positive("weight", weight)
    if model.support is not None and all(rows.any() for rows in model.support):
        return [weight * rows / rows.sum() for rows in model.support]
    shares = parent_distributions(model, range(len(model.variables)))
    return [weight * share for share in shares]


def _rows(model: Model, data: Data, unknown: str, preparation: Mapping[str, Any]) -> _Rows:
    # A variable without a column makes every row incomplete, so those rows are dropped here.
    drops = preparation.get("missing") == "drop"
    given = {**preparation, "missing": "em"} if drops else preparation
    dataset = load_rows(data, model.schema, given, unknown=unknown, roles=True)
    places = model.places_in(dataset)
    codes, weights = dataset.codes[places], dataset.row_weights
    intervened = np.full(dataset.n_rows, -1, np.int32)
    if dataset.intervened is not None:
        intervened[:] = np.append(np.argsort(places), -1)[dataset.intervened]
    kept = weights > 0
    if drops:
        kept &= codes.max(axis=0, initial=0) != MISSING_CODE
    rows = _Rows(codes, weights, intervened)
    return rows if kept.all() else rows.where(kept)


def _priors(model: Model, support: Sequence[Floats]) -> list[Floats]:
    """The counts that the old tables are worth.

    If a combination had no rows, and the network rules nothing out, its old distribution is worth
    what the default prior of `fit` gives it. Otherwise one new row would make all other states
    impossible.
    """
    is_smooth = not any(model.has_zeros)
    return [
        np.where(old > 0, old, is_smooth * bool(old.any()) / old.size)[..., np.newaxis] * table
        for table, old in zip(model.tables, support, strict=True)
    ]


def _estimated(
    model: Model, support: Sequence[Floats], priors: Sequence[Floats], counts: Sequence[Floats]
) -> Model:
    """A combination that has no new rows keeps its distribution."""
    tables = []
    for table, prior, old, new in zip(model.tables, priors, support, counts, strict=True):
        added = new.sum(axis=-1)
        fitted = ProbabilityTable.from_counts(new, np.where(added[..., None] > 0, prior, table))
        tables.append(replace(fitted, support=np.asarray(old + added)))
    return replace(model, conditionals=tuple(tables))


class _Expected(NamedTuple):
    model: Model
    log_likelihood: float
    counts: list[Floats]


def _by_em(
    model: Model,
    support: Sequence[Floats],
    priors: Sequence[Floats],
    complete: Sequence[Floats],
    rows: _Rows,
) -> Model:
    """`complete` are the counts of the complete rows, and `rows` those with missing values."""
    # EM never leaves a zero, so it starts from tables without any.
    smooth = (ProbabilityTable.from_counts(table, 0.01) for table in model.tables)
    start = replace(model, conditionals=tuple(smooth))
    incomplete = RowElimination(start, rows.codes, rows.intervened)
    known = [a + b for a, b in zip(complete, priors, strict=True)]

    def expect(latest: Model) -> _Expected:
        incomplete.use(latest)
        expected = incomplete.expected_counts(rows.weights)
        counts = [a + b for a, b in zip(complete, expected, strict=True)]
        return _Expected(latest, float(incomplete.totals @ rows.weights), counts)

    def maximise(expected: _Expected) -> Model:
        return _estimated(model, support, priors, expected.counts)

    def log_prior(latest: Model) -> float:
        pairs = zip(known, latest.tables, strict=True)
        return math.fsum(counts[counts > 0] @ np.log(table[counts > 0]) for counts, table in pairs)

    stop = Stop(_MAX_EM_STEPS, _GAIN_A_ROW * rows.weights.sum())
    expected, has_converged = run_em(expect, maximise, start, stop, log_prior)
    if not has_converged:
        warn(
            f"EM had not settled after {_MAX_EM_STEPS:,} rounds, so the missing values leave some "
            "tables poorly determined. Give the old tables more weight."
        )
    return maximise(expected)
