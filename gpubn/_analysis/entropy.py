"""The entropy of each column, pooled and by group (Soltani, section 3)."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, name_key
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Data, Dataset, load
from gpubn._threads import obeying_threads


@obeying_threads
def entropy(
    data: Data,
    *,
    by: Name | None = None,
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> pd.DataFrame:
    """Each column's entropy in nats: `pooled` over all rows, and within each state of `by`.

    A group with no rows is left out. Missing values do not count. Measurements are binned. One
    that `continuous` keeps has the entropy of the normal distribution with its variance, which
    depends on its unit and may be negative.

    >>> rows = pd.DataFrame({"grade": [1, 1, 2, 2], "slant": ["left", "right", "left", "left"]})
    >>> entropy(rows, by="grade").round(3).loc["slant"].to_dict()
    {'pooled': 0.562, 1: 0.693, 2: 0.0}
    """
    dataset, group = _with_group(load(data, preparation).binned(), by)
    packed = PackedTable(dataset, backend, threads)
    shown = [at for at in dataset.shown if at != group]
    columns = [[float(_of_column(packed, at, None)) for at in shown]]
    labels: list[Name] = ["pooled"]
    if group is not None:
        seen = np.flatnonzero(packed.counts([group]))
        within = np.array([_of_column(packed, at, group)[seen] for at in shown])
        columns += within.reshape(len(shown), len(seen)).T.tolist()
        labels += [dataset.variables[group].states[state] for state in seen]
    names = pd.Index([dataset.names[at] for at in shown], name="column", tupleize_cols=False)
    frame = pd.DataFrame(np.transpose(columns), names, labels)
    frame.attrs["gpubn"] = "entropy"
    return frame


@obeying_threads
def entropy_change(
    data: Data, *, by: Name, backend: str = "auto", threads: int | None = None, **preparation: Any
) -> pd.DataFrame:
    """For each pair of groups, the later one's entropy less the earlier one's.

    Raises:
        GpubnError: There are fewer than two groups.

    >>> rows = pd.DataFrame({"grade": [1, 1, 2, 2], "slant": ["left", "right", "left", "left"]})
    >>> entropy_change(rows, by="grade").round(3).loc["slant"].to_dict()
    {'1 → 2': -0.693}
    """
    groups = entropy(data, by=by, backend=backend, threads=threads, **preparation).iloc[:, 1:]
    if groups.shape[1] < 2:
        raise GpubnError(f"A change needs two groups, but by={by!r} gives {groups.shape[1]}.")
    pairs = combinations(groups.items(), 2)
    frame = pd.DataFrame({f"{a} → {b}": later - earlier for (a, earlier), (b, later) in pairs})
    frame.attrs["gpubn"] = "entropy_change"
    return frame


def _with_group(dataset: Dataset, by: Name | None) -> tuple[Dataset, int | None]:
    """The table's `group` column can be asked for even if it is no variable."""
    dataset = replace(dataset, intervened=None)
    if by is None:
        return dataset, None
    if (
        by not in dataset.index
        and (group := dataset.group)
        and name_key(group.variable.name) == name_key(by)
    ):
        codes = np.vstack([dataset.codes, group.codes])
        dataset = replace(dataset, variables=(*dataset.variables, group.variable), codes=codes)
    return dataset, dataset.index.position(by, "by")


def _of_column(packed: PackedTable, at: int, group: int | None) -> Floats:
    """Over all rows, or within each state of `group`."""
    dataset = packed.dataset
    if not dataset.variables[at].continuous:
        return _entropies(packed.counts([at] if group is None else [group, at]))
    numbers = dataset.numbers_of(at)
    weights = ~np.isnan(numbers) * (1.0 if dataset.weights is None else dataset.weights)
    numbers = np.nan_to_num(numbers)

    def variances(groups: Codes) -> Floats:
        totals = np.bincount(groups, weights, MISSING_CODE + 1)
        with np.errstate(invalid="ignore"):
            means = np.nan_to_num(np.bincount(groups, weights * numbers, MISSING_CODE + 1) / totals)
            return (
                np.bincount(groups, weights * (numbers - means[groups]) ** 2, MISSING_CODE + 1)
                / totals
            )

    pooled = variances(np.zeros(dataset.n_rows, dtype=np.uint8))[0]
    own = pooled if group is None else variances(dataset.codes[group])
    floor = VARIANCE_FLOOR * (pooled or 1.0)
    return np.asarray(np.log(2 * np.pi * np.e * np.maximum(own, floor)) / 2)


def _entropies(counts: Floats) -> Floats:
    """Along the last axis; NaN where there are no rows."""
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray(np.abs((shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1)))
