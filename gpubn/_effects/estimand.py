"""The estimand: two settings of the treatment, whom they are compared for, and on what scale."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from gpubn._effects.rows import Column, is_date
from gpubn._errors import GpubnError
from gpubn._names import Name, listing
from gpubn._network.evidence import state_code
from gpubn._table import DAY, MISSING_CODE, Variable, encode_value

POPULATIONS = ("auto", "ate", "att", "atc", "overlap")
CONTRASTS = ("difference", "ratio", "odds_ratio")


@dataclass(frozen=True)
class Groups:
    """Two states of a discrete treatment."""

    values: tuple[Name, Name]
    codes: tuple[int, int]


@dataclass(frozen=True)
class Doses:
    """Two values of a numeric treatment, or None for each row's own value and one unit more."""

    values: tuple[float, float] | None


class Estimand(NamedTuple):
    treatment: Name
    outcome: Name
    settings: Groups | Doses
    # One of POPULATIONS, and one of CONTRASTS.
    population: str
    contrast: str
    by: Name | None
    cluster: Name | None

    def group(self, at: int) -> str:
        """The reference group or the treated one, for a reader."""
        assert isinstance(self.settings, Groups)
        return f"{self.treatment} = {self.settings.values[at]}"


def as_settings(treatment: Column, values: Iterable[Name] | None) -> Groups | Doses:
    variable, states = treatment.variable, treatment.states
    seen = np.setdiff1d(treatment.codes, MISSING_CODE).tolist()
    if values is None:
        if len(seen) == 2 and not treatment.is_measurement:
            return Groups((states[seen[0]], states[seen[1]]), (seen[0], seen[1]))
        if treatment.numbers is not None:
            return Doses(None)
        if len(seen) == 1:
            raise GpubnError(
                f"Every row has {variable.name} = {states[seen[0]]}, so it shows no effect."
            )
        raise GpubnError(
            f"The rows give {variable.name!r} the states {listing(states[code] for code in seen)}. "
            "An effect compares two: name them in values=, the reference first."
        )
    is_ordered = isinstance(values, Iterable) and not isinstance(values, str | Set | Mapping)
    if not is_ordered or len(pair := list(values)) != 2:
        raise GpubnError(f"values must be a pair, (reference, treated), not {values!r}.")
    low, high = (_number(value, variable) for value in pair)
    if treatment.numbers is not None and math.isfinite(low + high) and low != high:
        is_category = np.isin([low, high], treatment.numbers).all()
        if treatment.is_measurement or (len(seen) > 2 and not is_category):
            return Doses((low, high))
    if variable.continuous:
        raise GpubnError(f"values must be two different numbers for {variable.name!r}, not {pair}.")
    reference, treated = (state_code(variable, value, "values") for value in pair)
    if reference == treated or max(reference, treated) >= len(states):
        raise GpubnError(f"values must be two different states of {variable.name!r}, not {pair}.")
    return Groups((states[reference], states[treated]), (reference, treated))


def _number(value: object, variable: Variable) -> float:
    """As `Column.numbers` would hold it."""
    try:
        if variable.continuous and is_date(variable) and not isinstance(value, Real):
            return encode_value(variable, value) / DAY
        return float(value) if isinstance(value, Real | str) else math.nan
    except ValueError:
        return math.nan
