"""A short cut for columns that need no preparation: small categoricals and small integer codes.

Most large tables consist of nothing else. The result is what the general path would give.
"""

from functools import lru_cache

import numpy as np

from gpubn._arrays import Codes
from gpubn._names import Name
from gpubn._table.census import FEW_VALUES
from gpubn._table.column import UNNAMED, Column, Origin
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.labels import declared_kind
from gpubn._table.notation import ALWAYS_GAPS, plain
from gpubn._table.variable import Variable

# From here on, a number may be a code for a missing value, and get a note.
_FIRST_NINES = 99


def as_it_stands(column: Column) -> tuple[Variable, Codes] | None:
    """The variable and codes of a column with no missing value, under the default options."""
    values, name = column.distinct, column.name
    if callable(values) or column.picks.dtype != np.int8 or str(name).startswith(UNNAMED):
        return None
    if len(values) > FEW_VALUES and column.origin is not Origin.ARRAY:
        return None
    cells = column.picks.tobytes()
    if MISSING_CODE in cells:  # The pick -1, as a byte.
        return None
    if isinstance(values, list):
        kind = _kind_if_plain(*values) if column.origin is Origin.DECLARED else None
        states = tuple(values)
    else:
        kind = "integer" if values.dtype.kind in "iu" else None
        states = tuple(values.tolist())
        if (
            kind
            and column.origin is not Origin.ARRAY
            and max(-states[0], states[-1]) >= _FIRST_NINES
        ):
            return None
        if not all(place in cells for place in range(len(states))):
            return None
    return (Variable(name, states, kind=kind), column.picks.view(np.uint8)) if kind else None


@lru_cache(maxsize=1024, typed=True)
def _kind_if_plain(*labels: Name) -> str | None:
    """None unless each label is already what it would be as a state."""
    texts = set(map(str, labels))
    if len(texts) < len(labels) or texts & ALWAYS_GAPS:
        return None
    unchanged = all(type(label) in (str, int) and plain(label) == label for label in labels)
    return declared_kind(labels) if unchanged else None
