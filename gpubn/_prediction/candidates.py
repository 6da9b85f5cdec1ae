"""The regression and its rivals: which are tried, and fitting each to a fold or to all rows."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._learning.plan import Plan
from gpubn._network.conditionals import Logistic, ProbabilityTable, Term
from gpubn._network.conditionals.noise import MIN_ROWS
from gpubn._network.fitting import complete_rows
from gpubn._network.inference.rows import MAX_LISTED
from gpubn._network.model import Model
from gpubn._notes import heard_notes
from gpubn._prediction.folds import folds_of, subjects_of, units_of, weighed_rows
from gpubn._prediction.interactions import with_interactions
from gpubn._prediction.mixtures import Mixtures, component_variable
from gpubn._prediction.race import Candidate, Judge, raced
from gpubn._prediction.regression import Additive
from gpubn._table import MAX_STATES, Binning, Dataset, Scale, Tally
from gpubn.search._monitor import Monitor

_FOLDS, _SAMPLE_ROWS = 5, 15_000
_NOISES, _COMPONENTS, _MIN_ROWS_PER_COMPONENT = (0.3, 0.03, 0.003), (1, 3, 9, 27, 81, 243), 8
# On fewer rows than this, or than columns, the regression has no rival.
_MIN_ROWS_FOR_RIVALS = 40
# A full covariance matrix is an edge between every two numbers.
_MAX_JOINTLY_NORMAL = 100
_MAX_PAIRED, _LOGISTIC_COMPONENTS = 500, 6


def n_columns(rows: Dataset) -> int:
    return sum(Term.of(x).width for x in rows.variables)


def in_bins(rows: Dataset, target: int) -> Dataset:
    """The measurements of which the user has said nothing, cut where the class changes."""
    binnable = [at for at in rows.continuous if rows.variables[at].binnable]
    rows = _with_missing_states(rows)
    cut = [at for at in binnable if rows.variables[at].is_measurement]
    return rows.discretise(dict.fromkeys(cut, Binning("mdl", MAX_STATES)), target=target)


def _with_missing_states(rows: Dataset) -> Dataset:
    """If the user asked for them. The bins that bring them are cut anew, and need no note."""
    with heard_notes():
        return replace(rows.binned(), notes=rows.notes) if rows.schema.missing == "state" else rows


def as_numbers(rows: Dataset, target: int) -> Dataset:
    """As a mixture takes them: whole numbers are numbers too, and none has a point mass."""
    ordered = (at for at, x in enumerate(rows.variables) if x.ordered and x.arity > 2)
    whole = [at for at in ordered if rows.is_numeric(at) and not rows.is_declared(at)]
    whole = [at for at in whole if at != target and not rows.variables[at].has_missing_state]
    rows = rows.discretise(dict.fromkeys(whole))
    variables = list(rows.variables)
    for at in rows.continuous:
        scale = variables[at].scale or Scale.fit("linear", Tally.of(rows.numbers_of(at), None))
        variables[at] = replace(variables[at], scale=replace(scale, masses=()))
    return replace(rows, variables=tuple(variables))


class Fitter(NamedTuple):
    """`clusters` has an entry for each row of the raw table."""

    target: int
    parents: tuple[int, ...]
    clusters: Integers | None
    plan: Plan

    def additive(self, rows: Dataset) -> Additive:
        family = (*self.parents, self.target)
        return Additive(rows, family, self.clusters, curves=self.plan.local == "auto")

    def logistic(self, plain: Additive, n_components: int) -> Logistic:
        if n_components == 1:
            return plain.logistic()
        return with_interactions(plain, n_components, self.plan.seed)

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
        return Model(variables, tuple(parents), tuple(conditionals), n_rows=rows.total_weight)

    def compared(self, rows: Dataset, filled: Dataset, monitor: Monitor) -> pd.DataFrame:
        """The candidates in cross-validation, on a sample of the rows if the table is long."""
        target, rng = self.target, np.random.default_rng(self.plan.seed)
        clusters, weights = subjects_of(rows, self.clusters), rows.row_weights
        if (n_parts := round(units_of(rows).sum() / _SAMPLE_ROWS)) > 1:
            weights = next(folds_of(rows, n_parts, target, clusters, rng))
        sample, numbers = rows.reweighted(weights), as_numbers(filled, target)
        n_parents = len(self.parents)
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
                    new = _with_missing_states(new).discretise(
                        like=(known := in_bins(known, target))
                    )
                return self.additive(known), list(new.values()[[*self.parents, target]])

            def chances(candidate: Candidate) -> Floats:
                structure, bins, noise, n_components = candidate
                if structure == "mixture":
                    return mixtures().chances(n_components, noise, test)
                plain, family = regressed(bins == "mdl")
                logs = self.logistic(plain, n_components).log_density_by_state(family, n_parents)
                by_class = np.exp(logs).reshape(rows.arities[target], -1, test.n_rows)
                return np.asarray(by_class.sum(axis=1).T)

            subjects = None if clusters is None else clusters[held > 0]
            return Judge(chances, test.codes[target], test.row_weights, subjects)

        folds = folds_of(sample, _FOLDS, target, clusters, rng)
        helds = (x for x in folds if x.any() and (weights - x).any())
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
        if is_free and most > 1 and n_columns(rows) <= _MAX_PAIRED:
            found.append(Candidate("interactions", view, 0.0, min(most, _LOGISTIC_COMPONENTS)))
        n_numbers = len(numbers.continuous)
        if is_free and n_numbers <= _MAX_JOINTLY_NORMAL and rows.intervened is None:
            # As many components as the rows can bear, and as a prediction can sum over exactly.
            most = min(n_rows // max(_MIN_ROWS_PER_COMPONENT, n_numbers // 2), MAX_LISTED)
            sizes = sorted({min(k, max(most // n_classes, 1)) for k in _COMPONENTS})
            noises = _NOISES if n_numbers else (0.0,)
            found += [Candidate("mixture", view, noise, k) for k in sizes for noise in noises]
        return found
