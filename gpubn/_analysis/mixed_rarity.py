"""How unusual each row is under a network with regressions, and which of its cells make it so."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.conditionals import LinearGaussian
from gpubn._network.mixed import rows
from gpubn._network.mixed.values import draw_forward, log_density
from gpubn._network.model import Model
from gpubn._network.propagation import log_sum

_CELLS_AT_ONCE = 1 << 22


def drawn_log_densities(model: Model, n_rows: int, random: np.random.Generator) -> Floats:
    n, parts = len(model.variables), []
    for start in range(0, n_rows, step := _CELLS_AT_ONCE // n + 1):
        values = np.full((n, min(step, n_rows - start)), np.nan)
        draw_forward(model, model.order, values, random)
        parts.append(whole_log_densities(model, values))
    return np.concatenate(parts)


def whole_log_densities(model: Model, values: Floats) -> Floats:
    return np.asarray(sum(log_density(model, at, values) for at in range(len(values))))


def whole_rows(model: Model, values: Floats, random: np.random.Generator) -> Floats:
    return rows.completed(model, values, random) if np.isnan(values).any() else values.copy()


def cell_chances(model: Model, whole: Floats, values: Floats) -> Iterator[Floats]:
    """For each variable, how well its cell fits the rest of its row, from 0 to 1.

    For a state that is its probability. For a number it is its density against the highest.
    """
    for at, own in enumerate(model.conditionals):
        line = whole[at].copy()
        if isinstance(own, LinearGaussian):
            step = own.sd.min()
            below, here, above = _log_densities_at(
                model, at, whole, [line - step, line, line + step]
            )
            # The height of the parabola through these three, which is exact for a normal.
            curvature = np.maximum(2 * here - below - above, 1e-300)
            chances = np.exp(-((above - below) ** 2) / (8 * curvature))
        else:
            logs = _log_densities_at(model, at, whole, list(range(model.arities[at])))
            chances = np.exp(logs[line.astype(np.intp), np.arange(len(line))] - log_sum(logs))
        whole[at] = line
        yield np.where(np.isnan(values[at]), 1.0, chances)


def _log_densities_at(
    model: Model, at: int, whole: Floats, settings: Sequence[Floats | int]
) -> Floats:
    """Of the families that hold this variable, with it set to each in turn."""
    logs = np.zeros((len(settings), whole.shape[1]))
    for line, whole[at] in zip(logs, settings, strict=True):
        for child in (at, *model.children[at]):
            line += log_density(model, child, whole)
    return logs
