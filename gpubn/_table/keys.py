"""Columns that say whose row it is, or when it was taken. They are read, but are no variables."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpubn._arrays import Integers
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex
from gpubn._table.raw import RawColumn, RawTable
from gpubn._table.types.labels import Labels, find_labels
from gpubn._table.types.notation import Notation


def with_levels_as_columns(data: Any, names: Iterable[Name]) -> Any:
    """A pandas frame often holds its subjects and times in its index."""
    levels = getattr(getattr(data, "index", None), "names", ())
    if not hasattr(data, "reset_index"):
        return data
    moved = [x for x in dict.fromkeys(names) if x is not None and x in levels and x not in data]
    return data.reset_index(moved) if moved else data


def key_labels(
    column: RawColumn, raw: RawTable, notation: Notation, option: str | None
) -> tuple[Labels, Integers]:
    """A key column's labels in order, and the position of each row's.

    If the column is the `option` of that name, no row may lack a label. Otherwise such rows get -1.
    """
    column = column.for_notation(notation, binned=notation.kind != "text")
    labels = find_labels(column, notation if isinstance(column.values, list) else Notation())
    places = labels.places[column.indices].astype(np.int64)
    if option and len(lacking := np.flatnonzero(places < 0)):
        raise GpubnError(
            f"Column {column.name!r}, given as {option}=, is missing in "
            + raw.row_name(lacking[0])
            + f" and in {len(lacking) - 1:,} more" * (len(lacking) > 1)
            + ". Fill it in, or leave such rows out."
        )
    return labels, places


def subjects(raw: RawTable, name: Name, option: str | None) -> tuple[Labels, Integers]:
    """Identifiers are compared as text, so 1.1 and 1.10 are two subjects."""
    column = raw.load(NameIndex(raw.names).position(name, option or ""))
    return key_labels(column, raw, Notation(kind="text"), option)
