"""Variables that have states but no column. Under `missing="em"` they are hidden."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpubn._names import NameIndex, listing
from gpubn._table.column import Column, Origin, RawTable
from gpubn._table.options import Options
from gpubn._table.variable import Variable


def with_hidden_columns(sheet: RawTable, options: Options, known: Iterable[Variable]) -> RawTable:
    """Add an empty column for each absent one that `states` names, or that a network needs."""
    if options.missing != "em":
        return sheet
    present, needed = NameIndex(sheet.names), NameIndex(options.columns or ())
    named = [*(x.name for x in known if x.arity and x.name in needed), *options.states]
    if not (absent := [name for name in dict.fromkeys(named) if name not in present]):
        return sheet
    names, empty = [*sheet.names, *absent], np.full(sheet.n_rows, -1, np.int8)

    def load(at: int) -> Column:
        is_real = at < len(sheet.names)
        return sheet.load(at) if is_real else Column(names[at], [], empty, Origin.FRAME)

    note = (
        f"The table has no column {listing(absent)}, so EM treats that as hidden. If it is "
        "meant to be observed, check the name; if not, an empty column avoids this warning."
    )
    return replace(sheet, names=names, load=load, notes=(*sheet.notes, note))
