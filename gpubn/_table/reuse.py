"""Using a prepared table again: under other options, or with the states of a network."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpubn._names import Name
from gpubn._table.column import Column, Origin, RawTable, from_numbers
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.options import Options
from gpubn._table.prepare import Prepared
from gpubn._table.recode import state_codes, with_gap_state
from gpubn._table.variable import MISSING_STATE, Variable


def column_of(dataset: Dataset, position: int) -> Column:
    variable, codes = dataset.variables[position], dataset.codes[position]
    if variable.continuous:
        return from_numbers(variable.name, dataset.numbers_of(position), Origin.FRAME)
    picks = codes.astype(np.int16)
    picks[codes == MISSING_CODE] = -1
    return Column(variable.name, list(variable.states), picks, Origin.DECLARED)


def as_sheet(prepared: Prepared, index: Any) -> RawTable:
    """The prepared columns as raw ones, with those that hold weights, interventions and groups."""
    dataset, recipe = prepared.dataset, prepared.dataset.recipe
    columns = [column_of(dataset, position) for position in dataset.shown]
    if dataset.weights is not None and recipe.weights is not None:
        columns.append(from_numbers(recipe.weights, dataset.weights, Origin.FRAME))
    if dataset.intervened is not None:
        # By number, since a name can look like one.
        numbers = np.append(np.argsort(dataset.shown) + 1, 0)[dataset.intervened]
        columns.append(from_numbers(recipe.intervention, numbers, Origin.FRAME))
    if prepared.group is not None and recipe.group not in dataset.index:
        variable, codes = prepared.group
        states = list(variable.states)
        columns.append(Column(variable.name, states, codes.astype(np.int16), Origin.DECLARED))
    names, unnamed = [column.name for column in columns], recipe.weights is None
    weights = dataset.weights if unnamed else None
    return RawTable(names, dataset.n_rows, columns.__getitem__, index, (), recipe.reading, weights)


def options_again(first: Dataset, given: Any) -> Options:
    """The roles of the first preparation and its open gaps stay, unless options say otherwise."""
    recipe = first.recipe
    roles = {
        key: getattr(recipe, key) for key in ("weights", "weight_kind", "intervention", "group")
    }
    kept: Any = {key: value for key, value in roles.items() if value is not None}
    if "weights" in given:
        kept.pop("weight_kind", None)
    if first.has_missing and (first.codes[first.arities > 0] == MISSING_CODE).any():
        kept["missing"] = "em"
    options = Options(kept | given)
    names = (str(first.names[at]) for at in first.continuous)
    options.continuous |= {name for name in names if not options.asks_bins_for(name)}
    # A column that had a role and was no variable does not become one.
    options.drop += [x.name for x in recipe.role_columns if x.name not in first.index]
    return options


def with_first_record(again: Prepared, earlier: Prepared) -> Prepared:
    """A column that kept its states still says how the raw cells were written and binned."""
    first, rows = earlier.dataset, slice(None) if again.rows is None else again.rows
    binned = {name: replace(x, picks=x.picks[rows]) for name, x in (earlier.binned or {}).items()}
    cut_by = {**(earlier.cut_by or {}), **(again.cut_by or {})}
    again = replace(again, binned={**binned, **(again.binned or {})}, cut_by=cut_by)
    dataset, old = again.dataset, {str(variable.name): variable for variable in first.variables}
    variables = tuple(_as_first(new, old.get(str(new.name), new)) for new in dataset.variables)
    recipe = replace(
        dataset.recipe,
        left_out=(*first.recipe.left_out, *dataset.recipe.left_out),
        numbered=first.recipe.numbered or dataset.recipe.numbered * (first.intervened is None),
    )
    notes = tuple(dict.fromkeys((*first.notes, *dataset.notes)))
    doubts = tuple(dict.fromkeys((*first.doubts, *dataset.doubts)))
    dataset = replace(dataset, variables=variables, recipe=recipe, notes=notes, doubts=doubts)
    return replace(again, dataset=dataset)


def _as_first(new: Variable, old: Variable) -> Variable:
    if [x for x in new.states if x != MISSING_STATE] != [
        x for x in old.states if x != MISSING_STATE
    ]:
        return new
    return replace(
        old, states=new.states, na_values=tuple(sorted({*old.na_values, *new.na_values}))
    )


def _as_given(own: Variable, given: Variable) -> Variable:
    """A column that the Table binned keeps its bins: the numbers behind them are gone."""
    return own if own.cuts is not None or own.continuous or given.continuous else given


def adapted(
    dataset: Dataset, variables: Iterable[Variable], columns: Iterable[Name] | None
) -> Dataset:
    """A Table's own encoding, cut down to `columns` and with states ordered as in `variables`."""
    every = range(len(dataset.variables))
    kept = every if columns is None else sorted({dataset.index.position(name) for name in columns})
    given = {str(variable.name): variable for variable in variables}
    own = [dataset.variables[position] for position in kept]
    wanted = [_as_given(old, given.get(str(old.name), old)) for old in own]
    if len(kept) == len(every) and wanted == own:
        return dataset
    codes = dataset.codes[list(kept)]
    for row, (position, variable) in enumerate(zip(kept, wanted, strict=True)):
        if variable != own[row]:
            column = column_of(dataset, position)
            lookup = state_codes(
                variable, column, "Pass the graph's edges alone to use its states."
            )
            codes[row] = column.translate(with_gap_state(variable, lookup))
    intervened = dataset.intervened
    if intervened is not None:
        moved = np.full(len(every) + 1, -1, np.int32)
        moved[list(kept)] = np.arange(len(kept))
        intervened = moved[intervened]
    names = {str(variable.name): variable.name for variable in wanted}
    return replace(
        dataset,
        variables=tuple(wanted),
        codes=codes,
        numbers=dataset.numbers_at(kept),
        columns=tuple(names[str(name)] for name in dataset.columns if str(name) in names),
        intervened=intervened,
        has_missing=bool((codes == MISSING_CODE).any()),
    )
