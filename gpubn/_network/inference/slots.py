"""Where a batch of cases keeps its draws of what is hidden: `draws[case, slot, particle]`.

Each case numbers its hidden variables from 1, in the order in which they are drawn. Slot 0 holds
the number 1, so that a linear function of a particle is one product.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._network.conditionals.base import Values
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.values import as_member


class Slots:
    def __init__(self, cases: Cases) -> None:
        self.cases, self.model = cases, cases.model
        self.order = [at for at in _depth_first(self.model.parents) if cases.is_ever_hidden[at]]
        hidden = cases.hidden[self.order]
        self.counts: Integers = hidden.sum(axis=0)
        self.size = int(self.counts.max(initial=0))
        # [variable, case]: its slot, or 0 if it is not hidden.
        self.of = np.zeros(cases.hidden.shape, np.int64)
        self.of[self.order] = hidden.cumsum(axis=0) * hidden
        # [child, case]: the slot that completes its family, or 0 if that is not waited for.
        self.last = np.zeros_like(self.of)
        for child in np.flatnonzero((cases.active & ~cases.complete).any(axis=1)).tolist():
            family = list(self.model.families[child])
            self.last[child] = self.of[family].max(axis=0) * cases.active[child]

    def lines(self, positions: Iterable[int], cases: Integers, draws: Floats) -> list[Values]:
        """These variables as a `Conditional` takes them, with each case's particles in turn."""
        found = []
        for at in positions:
            slots = self.of[at, cases]
            if slots.all():
                line = draws[cases, slots].astype(self.model.dtypes[at], copy=False)
            else:
                known = as_member(self.model, at, np.where(slots, 0, self.cases.values[at, cases]))
                line = known[:, None].repeat(draws.shape[2], axis=1)
                line[slots > 0] = draws[cases[slots > 0], slots[slots > 0]]
            found.append(line.ravel())
        return found

    def log_densities(self, child: int, cases: Integers, draws: Floats) -> Floats:
        """[case, particle], of one family."""
        family = self.lines(self.model.families[child], cases, draws)
        return self.model.conditionals[child].log_density(family).reshape(len(cases), -1)

    def log_densities_by_state(self, at: int, child: int, cases: Integers, draws: Floats) -> Floats:
        """[state, case, particle], of a family with each state of `at`. Particles may broadcast."""
        others = [x for x in self.model.families[child] if x != at]
        draws = draws if self.of[others][:, cases].any() else draws[:, :, :1]
        family, member = self.lines(others, cases, draws), self.model.families[child].index(at)
        family.insert(member, np.zeros(len(cases) * draws.shape[2], np.uint8))
        logs = self.model.conditionals[child].log_density_by_state(family, member)
        if child == at and at in self.cases.evidence.likelihoods:
            logs = logs + self.cases.evidence.log_likelihoods[at][:, None]
        return logs.reshape(len(logs), len(cases), -1)

    def completed_by(self, at: int, cases: Integers) -> Iterator[tuple[int, Integers]]:
        """The observed children whose last hidden parent is `at`, and in which of these cases."""
        for child in self.model.children[at]:
            if len(places := np.flatnonzero(self.last[child, cases] == self.of[at, cases])):
                yield child, places

    def values(self, draws: Floats, cases: Integers) -> Floats:
        """[variable, case and particle]: whole rows."""
        values = self.cases.values[:, cases, None].repeat(draws.shape[2], axis=2)
        variables, places = np.nonzero(slots := self.of[:, cases])
        values[variables, places] = draws[cases[places], slots[variables, places]]
        return values.reshape(len(values), -1)


@lru_cache(maxsize=8)
def _depth_first(parents: tuple[tuple[int, ...], ...]) -> list[int]:
    """Parents first, but each only when it is needed, so that evidence comes in early."""
    sinks = set(range(len(parents))).difference(*parents)
    order, waiting = dict[int, None](), sorted(sinks, reverse=True)
    while waiting:
        if lacking := [at for at in parents[waiting[-1]] if at not in order]:
            waiting += reversed(lacking)
        else:
            order[waiting.pop()] = None
    return list(order)
