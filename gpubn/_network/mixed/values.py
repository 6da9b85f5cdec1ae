"""Densities and forward draws on rows of floats."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpubn._arrays import Flags, Floats, Integers
from gpubn._network.conditionals import LinearGaussian
from gpubn._network.conditionals.base import Values
from gpubn._network.labels import categorical
from gpubn._network.model import Model

Rows: TypeAlias = slice | Integers
EVERY_ROW = slice(None)


def rows_where(flags: Flags) -> Rows:
    """A slice if that will do, since it copies nothing."""
    return EVERY_ROW if flags.all() else np.flatnonzero(flags)


def members(model: Model, positions: Sequence[int], values: Floats, rows: Rows) -> list[Values]:
    """These variables' values as a `Conditional` takes them. None may be missing."""
    lines = (values[at][rows] for at in positions)
    return [
        line.astype(np.uint8) if model.arities[at] else line
        for at, line in zip(positions, lines, strict=True)
    ]


def log_density(model: Model, child: int, values: Floats, rows: Rows = EVERY_ROW) -> Floats:
    family = members(model, model.families[child], values, rows)
    return model.conditionals[child].log_density(family)


def log_densities(model: Model, values: Floats, counted: Flags) -> Floats:
    """For each row, the sum over the families that `counted[child, row]` marks."""
    total = np.zeros(values.shape[1])
    for child in np.flatnonzero(counted.any(axis=1)).tolist():
        rows = rows_where(counted[child])
        total[rows] += log_density(model, child, values, rows)
    return total


def draw_forward(
    model: Model, positions: Iterable[int], values: Floats, rng: np.random.Generator
) -> None:
    """Draw the missing values of these variables given their parents, in place."""
    for at in positions:
        is_missing = np.isnan(values[at])
        if n_rows := int(np.count_nonzero(is_missing)):
            rows = rows_where(is_missing)
            drawn = np.empty(n_rows, np.uint8 if model.arities[at] else np.float64)
            parents = members(model, model.parents[at], values, rows)
            model.conditionals[at].sampler(n_rows).draw(parents, drawn, rng)
            values[at][rows] = drawn


def with_certainties(model: Model, values: Floats) -> Floats:
    """Fill in, in place, what can have only one value: a constant, or a number that was set."""
    for at, own in enumerate(model.conditionals):
        if isinstance(own, LinearGaussian) and own.has_zeros:
            values[at, np.isnan(values[at])] = own.coefficients[0, 0]
    values[list(model.constants)] = 0
    return values


def value_frame(model: Model, values: Floats) -> pd.DataFrame:
    """Complete rows as floats and categoricals."""
    columns: dict[Any, Any] = {
        variable.name: line if variable.continuous else categorical(variable, line.astype(np.uint8))
        for variable, line in zip(model.variables, values, strict=True)
    }
    return pd.DataFrame(columns, copy=False)
