"""The regressions of one estimate. The terms chosen for each hold for every imputation."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from gpubn._arrays import Flags, Floats
from gpubn._effects.formula import Formula, Target
from gpubn._effects.nuisance import Regression
from gpubn._effects.selection import choose
from gpubn._effects.study import Study
from gpubn._effects.terms import TREATMENT
from gpubn._names import Name, NameIndex


class Regressions:
    """Each is on the adjusted variables, and is known by the name of its role."""

    def __init__(self, study: Study, adjustment: Sequence[Name]) -> None:
        self.study, self.inputs = study, study.positions(adjustment)
        adjusts_clusters = study.n_clusters > 0 and study.estimand.cluster in NameIndex(adjustment)
        self.units = study.units._replace(adjusts_clusters=adjusts_clusters)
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

    def of_outcome(
        self, role: Hashable, line: Floats, *, logistic: bool, mediators: Sequence[int] = ()
    ) -> Regression:
        """It holds the treatment, and every term of the regressions of selection so far."""
        weights, inputs = self.units.weights * self.study.observed, [*self.inputs, *mediators]
        target = Target(line, weights, [TREATMENT, *inputs], logistic)
        return self._fitted(role, target, [*self._of_selection.values()])

    def strongest(self, role: Hashable) -> list[Name]:
        return [self.study.names[at] for at in self._formulas[role].strongest()]

    def _fitted(self, role: Hashable, target: Target, also: Sequence[Formula]) -> Regression:
        study, values = self.study, self.values
        if role not in self._formulas:
            self._formulas[role] = choose(
                study.basis, values, target, self.units.clusters, also=also, modifier=study.modifier
            )
        return Regression(self._formulas[role], values, target, self.units)
