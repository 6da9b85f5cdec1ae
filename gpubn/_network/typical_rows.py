"""Fixed rows that stand for a network's distribution, and each edge's strength in them."""

import numpy as np

from gpubn._network.conditionals.base import Values
from gpubn._network.model import Model

_STRENGTH_ROWS, _STRANGERS, _GREATEST_LOG = 4096, 7, 30.0


def typical_lines(model: Model, n_rows: int) -> list[Values]:
    """The same rows every time, whose noise is spread evenly, as in a Latin hypercube."""
    from scipy.special import ndtri

    noise, rng = ndtri((np.arange(n_rows) + 0.5) / n_rows), np.random.default_rng(0)
    lines: list[Values] = [np.zeros(0)] * len(model.variables)
    for at in model.order:
        parents = [lines[parent] for parent in model.parents[at]]
        drawn = model.conditionals[at].from_noise(parents, rng.permutation(noise))
        lines[at] = drawn.astype(model.dtypes[at], copy=False)
    return lines


def edge_strengths(model: Model) -> dict[tuple[int, int], float]:
    """For each (parent, child): the nats that a row loses if the child sees a stranger's parent.

    This is the causal strength of Janzing et al. (2013), estimated from a few strangers a row.
    """
    lines, strengths = typical_lines(model, _STRENGTH_ROWS), {}
    turns = np.arange(_STRENGTH_ROWS) - np.arange(_STRANGERS + 1)[:, None]
    for child, family in enumerate(model.families):
        repeated = [np.tile(lines[at], len(turns)) for at in family]
        for place, parent in enumerate(family[:-1]):
            mixed = [*repeated[:place], lines[parent][turns.ravel()], *repeated[place + 1 :]]
            logs = model.conditionals[child].log_density(mixed).reshape(turns.shape)
            ratios = np.exp(np.minimum(logs - logs[0], _GREATEST_LOG))
            strengths[parent, child] = float(-np.log(ratios.mean(axis=0)).mean())
    return strengths
