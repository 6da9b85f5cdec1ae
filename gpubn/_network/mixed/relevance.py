"""Which missing values and which families bear on a question, row by row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._network.conditionals import LinearGaussian, Logistic, ProbabilityTable
from gpubn._network.model import Model


class Relevance(NamedTuple):
    """Each is [variable, row]."""

    # The missing values that must be summed or integrated out. The others drop out by themselves.
    hidden: Flags
    # The children whose families count.
    active: Flags
    # Of those, the logistic ones with a hidden continuous parent, which spoil the normal posterior.
    tilting: Flags

    def at(self, rows: Integers) -> "Relevance":
        return Relevance(*(flags.take(rows, axis=1) for flags in self))


def relevance(
    model: Model,
    values: Floats,
    wanted: Iterable[int] = (),
    targets: Sequence[int] | None = None,
    intervened: Positions | None = None,
) -> Relevance:
    """A missing value matters if it is wanted, or has a descendant that is observed or wanted.

    With `targets`, only their posterior is asked for, so what observed values cut off is left out.
    """
    is_missing = np.isnan(values)
    active = ~is_missing
    active[[*wanted, *(targets or ())]] = True
    for child in reversed(model.order):
        if intervened is not None:
            active[child] &= (intervened != child) | is_missing[child]
        for parent in model.parents[child]:
            active[parent] |= active[child] & is_missing[parent]
    hidden = active & is_missing
    if targets is not None:
        hidden, active = _joined_to(model, targets, hidden, active)
    tilting = np.zeros_like(active)
    for child, own in enumerate(model.conditionals):
        if isinstance(own, Logistic):
            numeric = [at for at in model.parents[child] if not model.arities[at]]
            tilting[child] = active[child] & hidden[numeric].any(axis=0)
    return Relevance(hidden, active, tilting)


def _joined_to(
    model: Model, targets: Sequence[int], hidden: Flags, active: Flags
) -> tuple[Flags, Flags]:
    """The part that hidden values join to the targets, and the families that can rule a row out."""
    reached, touched = np.zeros_like(hidden), np.zeros_like(active)
    reached[list(targets)] = hidden[list(targets)]
    waiting = set(targets)
    while waiting:
        variable = waiting.pop()
        for child in (variable, *model.children[variable]):
            if (new := reached[variable] & active[child] & ~touched[child]).any():
                touched[child] |= new
                for member in model.families[child]:
                    if (found := new & hidden[member] & ~reached[member]).any():
                        reached[member] |= found
                        waiting.add(member)
    for child, own in enumerate(model.conditionals):
        has_zeros = isinstance(own, ProbabilityTable) and not own.probabilities.all()
        if has_zeros or (isinstance(own, LinearGaussian) and own.has_zeros):
            touched[child] |= active[child] & ~hidden[list(model.families[child])].any(axis=0)
    return reached, touched
