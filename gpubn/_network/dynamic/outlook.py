"""A forecast with all that belongs to it: its rows' labels, their times, and the past."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._network.dynamic.forecast import QUANTILES
from gpubn._network.dynamic.history import Rows
from gpubn._network.dynamic.process import Process
from gpubn._table import Scale, Variable

# Whole numbers with no more values are stages, and stay states even if they come one after another.
MAX_STAGES = 5


@dataclass(frozen=True, eq=False)
class Outlook:
    process: Process
    past: Rows
    # As in a `Forecast`.
    answers: dict[int, Floats]
    error: float | None

    @property
    def steps(self) -> int:
        return int(next(iter(self.answers.values())).shape[1])

    @cached_property
    def index(self) -> pd.Index[Any]:
        steps = pd.RangeIndex(1, self.steps + 1, name="step")
        if self.past.subjects is None:
            return steps
        levels = [pd.Index(self.past.subjects, tupleize_cols=False), steps]
        return pd.MultiIndex.from_product(levels, names=[self.process.clock.unit, "step"])

    @cached_property
    def times(self) -> pd.Index[Any] | None:
        """Of each row of the `index`."""
        return self.past.timeline.ahead(self.steps)

    def by_row(self, target: int) -> Floats:
        return self.answers[target].reshape(len(self.index), -1)

    def labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.index, frame.attrs = self.index, {"gpubn": Mark(self), "exact": self.error is None}
        if self.error is not None:
            frame.attrs["standard_error"] = self.error
        return frame


class Mark(str):
    """The word "forecast" in a frame's `attrs`, through which `plot` finds the bands and the past.

    pandas copies, compares and saves `attrs`. To it this is mere text, so no file gets the history.
    """

    outlook: Outlook

    def __new__(cls, outlook: Outlook) -> Mark:
        mark = super().__new__(cls, "forecast")
        mark.outlook = outlook
        return mark

    def __deepcopy__(self, memo: object) -> Mark:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def is_number(variable: Variable) -> bool:
    """Whether it is best shown and judged as a number, as a count with many states is."""
    has_numbers = all(type(state) in (int, float) for state in variable.states)
    return variable.continuous or (variable.ordered and has_numbers and variable.arity > MAX_STAGES)


def numbers_of(variable: Variable, cells: Floats) -> Floats:
    """Such a variable's `Rows.cells` in its own units."""
    if variable.continuous:
        return (variable.scale or Scale()).inverse(cells)
    return np.asarray(np.interp(cells, np.arange(variable.arity), variable.state_numbers))


def summarised(variable: Variable, answers: Floats) -> Floats:
    """Such a variable's answers, with the `SUMMARY` on the last axis."""
    if variable.continuous:
        return answers
    numbers, below = variable.state_numbers, answers.cumsum(axis=-1)[..., :-1]
    means = answers @ numbers
    sds = np.sqrt((answers * (numbers - means[..., None]) ** 2).sum(axis=-1))
    return np.stack([means, sds, *(numbers[(below < x).sum(axis=-1)] for x in QUANTILES)], axis=-1)
