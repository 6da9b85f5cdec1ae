"""Between the names and states that users see and the positions and codes used inside."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpubn._arrays import Codes
from gpubn._names import Name
from gpubn._table.variable import Variable


def labels(names: Sequence[Name], title: Name = None) -> pd.Index:
    """An index that keeps each label's type: pandas would turn 1 beside 2.5 into 1.0."""
    mixed = len({type(name) for name in names}) > 1
    return pd.Index(names, name=title, dtype=object if mixed else None, tupleize_cols=False)


def state_index(variables: Sequence[Variable]) -> pd.Index:
    """Every combination of states, the last variable varying fastest."""
    levels = [labels(variable.states, variable.name) for variable in variables]
    if len(levels) < 2:
        return levels[0] if levels else pd.RangeIndex(1)
    shape = [variable.arity for variable in variables]
    codes = np.indices(shape, dtype=np.int16).reshape(len(shape), -1)
    return pd.MultiIndex(levels, list(codes), names=[level.name for level in levels])  # type: ignore[arg-type]


def categorical(variable: Variable, codes: Codes) -> pd.Categorical:
    signed = codes.view(np.int8) if variable.arity < 128 else codes.astype(np.int16)
    return pd.Categorical.from_codes(signed, labels(variable.states), validate=False)


def frame_of(variables: Sequence[Variable], codes: Codes) -> pd.DataFrame:
    columns = {a.name: categorical(a, line) for a, line in zip(variables, codes, strict=True)}
    return pd.DataFrame(columns, copy=False)
