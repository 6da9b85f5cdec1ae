"""A pandas column of any type, as its distinct values and each row's pick among them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._names import Name
from gpubn._table.column import Column, Origin, from_numbers, nested_values, pick_type
from gpubn._table.dataset import MAX_STATES

if TYPE_CHECKING:
    import pandas as pd


def factorized(name: Name, series: "pd.Series[Any]") -> Column:
    import pandas as pd

    cells, is_number = series.array, series.dtype.kind in "iuf"
    # pandas 2 warns if it is given its own wrapper of a NumPy array.
    unwrapped: Any = series.to_numpy() if type(cells) is pd.arrays.NumpyExtensionArray else cells
    try:
        picks, values = pd.factorize(unwrapped, sort=is_number)
    except TypeError as error:
        raise nested_values(name) from error
    if series.dtype.kind in "mM" and len(values) > MAX_STATES:
        # Too many to be states, so their labels are not needed. A time zone becomes UTC.
        times = np.asarray(values, dtype=f"{series.dtype.kind}8[us]")
        return from_numbers(name, times, Origin.FRAME).through(picks)
    distinct = np.array(values.tolist()) if is_number else values.tolist()
    return Column(name, distinct, picks.astype(pick_type(len(distinct))), Origin.FRAME)
