"""The first half of Pearl's front-door formula.

It gives each row the outcome to expect from its mediators, averaged over the treatments that rows
like it get. The treatment's effect on that expectation is the effect sought.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Floats
from gpubn._effects.nuisance import Regression
from gpubn._effects.regressions import Regressions
from gpubn._effects.terms import TREATMENT


class FrontDoor:
    def __init__(self, regressions: Regressions, mediators: Sequence[int], line: int) -> None:
        study, treatments = regressions.study, regressions.values[TREATMENT]
        self._model = model = regressions.of_outcome(
            ("mediated", line), study.outcomes[line], logistic=False, mediators=mediators
        )
        # Each regression of the treatment, with how fast the expectation moves with its mean.
        self._usual: list[tuple[Regression, Floats]] = []
        if study.has_doses:
            usual = regressions.of_selection("usual", treatments, True)
            sd = np.sqrt(usual.noise)
            low, high = (model.under(usual.own.means + step) for step in (-sd, sd))
            self._mixture = [(np.array(0.5), low), (np.array(0.5), high)]
            self._usual.append((usual, (high.means - low.means) / (2 * sd)))
        else:
            first, *others = np.unique(treatments).tolist()
            reference, self._mixture = model.under(first), []
            for code in others:
                usual = regressions.of_selection(("usual", code), treatments == code, True)
                self._mixture.append((usual.own.means, own := model.under(code)))
                self._usual.append((usual, own.means - reference.means))
            self._mixture.append((1 - np.sum([x for x, _ in self._mixture], axis=0), reference))
        self.expected: Floats = np.sum([x * own.means for x, own in self._mixture], axis=0)

    def influence(self, shares: Floats) -> Floats:
        """Each row's on a weighted sum of the expectations, through these regressions."""
        pulls = [(self._model, self._model.pull(*((shares * x, own) for x, own in self._mixture)))]
        pulls += [(x, x.pull((shares * slopes, x.own))) for x, slopes in self._usual]
        return np.asarray(np.sum([x.shares(pull) * x.residuals for x, pull in pulls], axis=0))
