"""Sampled rows as a table like the user's own: numbers for bins, and none for `(missing)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import warn
from gpubn._names import listing
from gpubn._network.labels import categorical
from gpubn._table import (
    MISSING_STATE,
    TIME_KINDS,
    Variable,
    as_quantities,
    drawn_numbers,
    mean_of_bins,
    rounded_like,
)


def with_numbers(variables: Sequence[Variable], frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """`frame` has a column for each variable, in order, as `Network.sample` gives them."""
    rng, frame = np.random.default_rng([seed, 1]), frame.copy(deep=False)
    if lost := [x.name for x in variables if x.kind is None and _has_only_names_of_bins(x)]:
        warn(
            f"The bins of {listing(lost)} stay labels, since the network's file did not keep "
            "their numbers. Only the .json format does."
        )
    for at, variable in enumerate(variables):
        cells = frame.iloc[:, at]
        if variable.cuts is not None:
            codes = cells.cat.codes.to_numpy().astype(np.uint8)
            frame.isetitem(at, _unbinned(variable, codes, rng))
        elif variable.continuous and cells.dtype.kind == "f":
            frame.isetitem(at, as_quantities(variable, rounded_like(variable, cells.to_numpy())))
        elif MISSING_STATE in variable.states:
            labels = pd.Index(variable.states[:-1], tupleize_cols=False)
            frame.isetitem(at, cells.cat.set_categories(labels).array)
    return frame


def as_shown(variable: Variable, numbers: Floats) -> Any:
    """A continuous variable's answers."""
    if not variable.is_dated:
        return numbers
    return pd.DatetimeIndex(as_quantities(variable, np.rint(rounded_like(variable, numbers))))


def best_guesses(variable: Variable, answers: Floats, numbers: bool) -> Any:
    """Each row's likeliest state, or the mean of a number. With `numbers`, of a binned one too.

    `answers[row]` holds the chance of each state, or starts with a continuous variable's mean.
    """
    if variable.continuous:
        means = answers[:, 0]
    elif numbers and variable.cuts is not None:
        means = mean_of_bins(variable, answers)
    else:
        return categorical(variable, answers.argmax(axis=1).astype(np.uint8))
    is_time = variable.kind in TIME_KINDS
    return as_quantities(variable, rounded_like(variable, means)) if is_time else means


def _has_only_names_of_bins(variable: Variable) -> bool:
    return variable.cuts is None and any(str(x).startswith("<=") for x in variable.states[:1])


def _unbinned(variable: Variable, codes: Any, rng: np.random.Generator) -> Any:
    assert variable.cuts is not None
    cells = as_quantities(variable, drawn_numbers(variable, codes, rng))
    words = [
        (code, state)
        for code, state in enumerate(variable.states)
        if code > len(variable.cuts) and state != MISSING_STATE
    ]
    if words:
        cells = pd.Series(cells).astype(object).to_numpy(copy=True)
        for code, word in words:
            cells[codes == code] = word
    return cells
