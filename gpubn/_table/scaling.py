"""Choosing each column's scale from the rows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpubn._table.scales import Scale, Tally

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset


def scaled(dataset: Dataset, *, find_ordinal: bool) -> Dataset:
    variables = list(dataset.variables)
    for at, variable in enumerate(variables):
        if variable.continuous and variable.scale is None:
            scale = _likeliest(Tally.of(dataset.numbers_of(at), dataset.weights))
            variables[at] = replace(variable, scale=scale)
        elif find_ordinal and variable.arity > 2 and not variable.is_measurement:
            is_found = not dataset.is_declared(at) and not variable.has_missing_state
            if is_found and dataset.is_numeric(at) and (dataset.continuous or variable.arity > 4):
                variables[at] = replace(variable, ordinal=True)
    return replace(dataset, variables=tuple(variables))


def _likeliest(tally: Tally) -> Scale:
    if len(tally.numbers) < 2:
        return Scale()

    def likelihood(scale: Scale) -> float:
        variance = np.cov(scale.forward(tally.numbers), aweights=tally.counts, ddof=0)
        cost = (len(scale.numbers) + (scale.kind != "linear")) * np.log(tally.total) / 2
        slopes = scale.log_slope(tally.numbers) @ tally.counts
        return float(slopes - tally.total * np.log(variance) / 2 - cost)

    kinds = ["linear", *["log"] * bool(tally.numbers[0] > 0), "rank"]
    return max(
        (Scale.fit(x, tally) for x in (["rank"] if tally.masses() else kinds)), key=likelihood
    )
