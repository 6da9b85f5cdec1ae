"""Between the names and states that users see and the positions and codes used inside."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Codes, Floats
from gpubn._names import Name
from gpubn._table import Variable

# The column of `cpt` that holds the row counts.
ROWS = "(rows)"


def labels(names: Sequence[Name], title: Name = None) -> pd.Index:
    """An index that keeps each label's type: pandas would turn 1 beside 2.5 into 1.0."""
    index = _shared_index(*names).view()
    index.name = title
    return index


@lru_cache(maxsize=1024, typed=True)
def _shared_index(*names: Name) -> pd.Index:
    """Building an index takes longer than a small query, and many variables share their states."""
    mixed = len({type(name) for name in names}) > 1
    return pd.Index(names, dtype=object if mixed else None, tupleize_cols=False)


def readable_states(variable: Variable) -> list[str]:
    """The states as a picture shows them. A bin reads as its range, upper end included."""
    texts = list(map(str, variable.states))
    for at in range(len(variable.cuts) + 1 if variable.cuts else 0):
        texts[at] = re.sub(r"^\((.*)\.\.(.*)\]$", r"\1 to \2", texts[at])
        texts[at] = re.sub("^>", "> ", re.sub("^<=", "≤ ", texts[at]))
    return texts


def state_index(variables: Sequence[Variable]) -> pd.Index:
    """Every combination of states, the last variable varying fastest."""
    if len(variables) < 2:
        return labels(variables[0].states, variables[0].name) if variables else pd.RangeIndex(1)
    levels = [labels(variable.states, variable.name) for variable in variables]
    shape = [variable.arity for variable in variables]
    codes = np.indices(shape, dtype=np.int16).reshape(len(shape), -1)
    return pd.MultiIndex(levels, list(codes), names=[level.name for level in levels])  # type: ignore[arg-type]


def table_frame(family: Sequence[Variable], table: Floats, support: Floats | None) -> pd.DataFrame:
    """A row for each combination of the parents, and a column for each state of the child."""
    *parents, child = family
    columns = labels(child.states, child.name)
    frame = pd.DataFrame(table.reshape(-1, child.arity), state_index(parents), columns, copy=True)
    if support is not None:
        frame.insert(child.arity, ROWS, support.flatten(), allow_duplicates=True)
    return frame


def categorical(variable: Variable, codes: Codes) -> pd.Categorical:
    signed = codes.view(np.int8) if variable.arity < 128 else codes.astype(np.int16)
    return pd.Categorical.from_codes(
        signed, labels(variable.states), variable.ordinal, validate=False
    )


def frame_of(variables: Sequence[Variable], lines: Iterable[Any]) -> pd.DataFrame:
    """Complete rows as categoricals and floats."""
    pairs = zip(variables, lines, strict=True)
    return pd.DataFrame(
        {x.name: categorical(x, own) if x.arity else own for x, own in pairs}, copy=False
    )
