"""Bins for the measurements of a loaded table, once it turns out that the work needs counts.

They are those that `bins=4` would have given.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from gpubn._names import NameIndex, name_key
from gpubn._notes import announce
from gpubn._table.binning import Binning, discretised
from gpubn._table.encoding import with_missing_as_state
from gpubn._table.fitting import ColumnFitter
from gpubn._table.inverse import variable_cells
from gpubn._table.types.infer import infer_type, may_be_states
from gpubn._table.types.notation import Notation
from gpubn._table.variable import MISSING_CODE, NUMERAL_KINDS

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset


def with_default_bins(dataset: Dataset) -> Dataset:
    if any(variable.ordinal for variable in dataset.variables):
        nominal = (x.unscaled() if x.ordinal else x for x in dataset.variables)
        dataset = replace(dataset, variables=tuple(nominal))
    binnings = {at: Binning() for at in dataset.continuous if dataset.variables[at].binnable}
    if not binnings:
        return dataset
    schema, source = dataset.loaded_by, dataset.source
    fitter = ColumnFitter(dataset.options, dataset.weights, schema.weight_kind == "frequency")
    binned = discretised(dataset, binnings, dataset.weights)
    variables, codes, numbers = list(binned.variables), binned.codes, dict(binned.source.numbers)
    for at in binnings:
        old, name = dataset.variables[at], name_key(dataset.names[at])
        has_words = old.has_words and name in source.kept and not schema.fills
        if has_words or (old.kind in NUMERAL_KINDS and may_be_states(numbers[name].values)):
            # Words get states, and so do numbers that were only just a measurement.
            typed = infer_type(
                variable_cells(dataset, at), Notation.of(old), weights=dataset.weights
            )
            if has_words or not typed.is_measurement:
                fitted = fitter.discrete(typed)
                variables[at], codes[at] = fitted.variable, fitted.encoded.codes
                del numbers[name]
        if schema.missing == "state" and MISSING_CODE in codes[at]:
            variables[at] = variables[at].with_missing_state()
            codes[at] = with_missing_as_state(variables[at], codes[at])
    names = NameIndex(dataset.names[at] for at in binnings)
    cut = [at for at in dataset.shown if at in binnings and variables[at].cuts is not None]
    found = {**source.binnings, **{name_key(dataset.names[at]): Binning() for at in cut}}
    notes = [fitter.note_on_bins(variables[at], Binning()) for at in cut]
    announce(notes)
    earlier = (x for x in dataset.notes if x.kind != "continuous" or x.columns[0] not in names)
    return replace(
        binned.with_codes(codes),
        variables=tuple(variables),
        notes=(*earlier, *notes),
        source=replace(source, numbers=numbers, binnings=found),
    )
