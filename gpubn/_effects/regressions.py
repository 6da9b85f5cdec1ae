"""The regressions of one estimate. The terms chosen for each hold for every imputation."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from gpubn._arrays import Flags, Floats
from gpubn._effects.formula import Formula, Target
from gpubn._effects.nuisance import Regression
from gpubn._effects.selection import choose
from gpubn._effects.study import Study
from gpubn._effects.terms import TREATMENT, Kind
from gpubn._names import Name, NameIndex


class Regressions:
    """Each is on the adjusted variables, and is known by the name of its role."""

    def __init__(self, study: Study, adjustment: Sequence[Name]) -> None:
        self.study, self.adjusted = study, study.positions(adjustment)
        self.inputs, self.units = self.adjusted, study.units
        if study.n_clusters and study.estimand.cluster in NameIndex(adjustment):
            means = (study.cluster_means.get(at) for at in self.adjusted)
            self.inputs = [*self.adjusted, *filter(None, means)]
        elif study.n_clusters and study.treats_clusters:
            self.units = study.units._replace(folds_clusters=True)
        # The rows as they are completed now.
        self.values = study.values
        self._formulas: dict[Hashable, Formula] = {}
        self._of_selection: dict[Hashable, Formula] = {}

    def of_selection(
        self,
        role: Hashable,
        line: Floats | Flags,
        rows: Flags | bool,
        *,
        given_treatment: bool = False,
    ) -> Regression:
        """Of a dose, or of whether a row is in some group."""
        inputs = [*[TREATMENT] * given_treatment, *self.inputs]
        target = Target(line.astype(float), self.units.weights * rows, inputs, line.dtype == bool)
        model = self._fitted(role, target, [])
        self._of_selection[role] = self._formulas[role]
        return model

    def of_spread(self, sizes: Floats, rows: Flags) -> Regression:
        """Of how far doses lie from their means. Where that turns sharply, so may their effect."""
        model, formula = self.of_selection("spread", sizes, rows), self._formulas["spread"]
        blocks, (dose,) = formula.basis.blocks, formula.basis.term(0)
        variances = {
            tuple(dose + column for column in term): variance
            for term, variance in formula.variances.items()
            if any(blocks[at].kind not in (Kind.MAIN, Kind.CURVE) for at, _ in term[0])
        }
        self._of_selection["spread"] = replace(formula, variances=variances)
        return model

    def of_outcome(
        self, role: Hashable, line: Floats, *, logistic: bool, mediators: Sequence[int] = ()
    ) -> Regression:
        """It holds the treatment, and every term of the regressions of selection so far."""
        weights, inputs = self.units.weights * self.study.observed, [*self.inputs, *mediators]
        # For groups, the weights make up for an effect that curves with a confounder.
        effect_curves = self.study.has_doses and not mediators
        target = Target(line, weights, [TREATMENT, *inputs], logistic, effect_curves)
        return self._fitted(role, target, [*self._of_selection.values()])

    def strongest(self, role: Hashable) -> list[int]:
        return self._formulas[role].strongest()

    def _fitted(self, role: Hashable, target: Target, also: Sequence[Formula]) -> Regression:
        study, values = self.study, self.values
        if role not in self._formulas:
            clusters = self.units.clusters if self.units.folds_clusters else None
            self._formulas[role] = choose(
                study.basis, values, target, clusters, also=also, modifier=study.modifier
            )
        return Regression(self._formulas[role], values, target, self.units)
