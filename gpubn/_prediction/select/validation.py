"""Judging "select" by a fold of `cross_validate`. The choice too is made without that fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpubn._errors import GpubnError
from gpubn._names import NameIndex
from gpubn._network.model import Model
from gpubn._prediction import measures
from gpubn._prediction.select import select
from gpubn._prediction.splits import Split, Splitter
from gpubn._table.cells import cell_values
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.rebinning import class_codes, ranked_columns
from gpubn._table.variable import MISSING_STATE


def judged(splitter: Splitter, split: Split, target: int, **options: Any) -> dict[str, float]:
    """`options` are those of `select`."""
    model = _selected(splitter, split, target, options)
    dataset = _as_seen_by(model, splitter)
    split, keyed = split._replace(dataset=dataset), splitter.keyed
    ranked = ranked_columns(keyed.sheet, keyed.kept, dataset)
    position = model.index.position(splitter.dataset.names[target])
    return {
        "log_likelihood": measures.log_likelihood(model, split, ranked),
        **measures.of_classes(model, split, position),
    }


def _selected(splitter: Splitter, split: Split, target: int, options: Any) -> Model:
    dataset, keyed = splitter.dataset, splitter.keyed
    variable, weights = dataset.variables[target], np.zeros(keyed.sheet.n_rows)
    if splitter.numbers(target) is not None:
        raise GpubnError(
            f'The method "select" predicts a class, and {variable.name!r} is a number. '
            "Choose another method, or list its values in states=."
        )
    weights[keyed.kept] = split.training * (
        class_codes(variable, dataset.codes[target]) != MISSING_CODE
    )
    if not weights.any():
        raise GpubnError(f"One fold's training rows all lack the target {variable.name!r}.")
    classes = [state for state in variable.states if state != MISSING_STATE]
    preparation = splitter.preparation | {
        "columns": dataset.columns,
        "states": {**keyed.options.states, str(variable.name): classes},
        "weights": weights,
        "weight_kind": dataset.recipe.weight_kind or "frequency",
    }
    return select(keyed.sheet, variable.name, preparation, **options).network._model


def _as_seen_by(model: Model, splitter: Splitter) -> Dataset:
    """Every row, under the bins that were chosen. A hidden variable has no column."""
    sheet, kept = splitter.keyed.sheet, splitter.keyed.kept
    index, values = NameIndex(sheet.names), np.full((len(model.variables), len(kept)), np.nan)
    for line, variable in zip(values, model.variables, strict=True):
        if variable.name in splitter.dataset.index:
            column = sheet.load(index.position(variable.name)).through(kept)
            line[:] = cell_values(variable, column, "missing")
    return replace(splitter.dataset, variables=model.variables).with_values(values)
