"""How a classifier may see the numeric columns: as numbers on their scales, or in bins."""

from dataclasses import replace

import numpy as np

from gpubn._names import name_key
from gpubn._scoring.definitions import AUTO, modelled
from gpubn._table import (
    MAX_MAGNITUDE,
    MAX_STATES,
    MISSING_CODE,
    Binning,
    Dataset,
    Scale,
    Tally,
    has_long_tail,
    notes_on_scales,
)

# Whole numbers with no more values may well be codes, so they are not binned.
_MAX_CODES = 10


class Views:
    """They differ in the numeric columns about which the user has said nothing."""

    def __init__(self, dataset: Dataset, target: int, local: str) -> None:
        self._dataset, self._local = dataset, local
        self.target, self.n_classes = target, int(dataset.arities[target])
        # Those that are binned in one view, and those that are numbers in the other.
        self._binned: list[int] = []
        self._numbers: list[int] = []
        for at, variable in enumerate(dataset.variables):
            if at == target or not _is_tunable(dataset, at):
                continue
            values = dataset.ranked(at).seen(None)[0]
            if variable.is_measurement or len(values) > _MAX_CODES:
                self._binned.append(at)
            if not variable.is_measurement and len(values) > 2:
                self._numbers += [at] * bool((np.abs(values) < MAX_MAGNITUDE).all())

    @property
    def names(self) -> list[str]:
        if not self.n_numbers("numbers"):
            return ["mdl" if self._binned else "given"]
        return ["numbers", *["mdl"] * (not self.n_numbers("mdl"))]

    def n_numbers(self, view: str) -> int:
        if view == "numbers":
            return len(self._dataset.continuous) + len(self._numbers)
        return len(set(self._dataset.continuous) - set(self._binned))

    def n_columns(self, view: str) -> int:
        """About how many columns the features give a regression."""
        widths = np.maximum(self._dataset.arities - 1, self._dataset.arities == 0)
        widths[self._numbers if view == "numbers" else []], widths[self.target] = 1, 0
        return int(widths.sum())

    def distinct(self) -> Dataset:
        """Each row once with its numbers and its weight, in an order that ignores the table's."""
        dataset = self._dataset
        measured = (at for at, x in enumerate(dataset.variables) if x.is_measurement)
        keys = [*dataset.codes, *(dataset.ranked(at).ranks for at in measured)]
        order = np.lexsort([dataset.row_weights, *keys])
        is_first = np.arange(len(order)) == 0
        for key in keys:
            is_first[1:] |= np.diff(key[order]) != 0
        starts = np.flatnonzero(is_first)
        return dataset.take(order[starts], np.add.reduceat(dataset.row_weights[order], starts))

    def typed(self, view: str, rows: Dataset) -> Dataset:
        """With the columns that are numbers in this view on their scales."""
        if view != "numbers":
            # That gives missing values their state, if the user asked for one.
            return rows.binned() if rows.schema.missing == "state" else rows
        rows = rows.discretise(dict.fromkeys(self._numbers))
        if self._local != "auto":
            return modelled(rows, AUTO, self._local)[0]
        variables = list(rows.variables)
        for at in rows.continuous:
            if rows.options.scale.of(rows.names[at]) == "auto":
                scale = _scale_for(Tally.of(rows.numbers_of(at), rows.weights))
                variables[at] = replace(variables[at], scale=scale)
        # The rows with wild cells may be just those of a rare class.
        scaled = replace(rows, variables=tuple(variables)).scaled(drop_wild=False)
        notes = notes_on_scales([scaled.variables[at] for at in rows.shown])
        return replace(scaled, notes=(*rows.notes, *notes))

    def cut(self, view: str, rows: Dataset, *, bin_means: bool) -> Dataset:
        """`typed` rows under cut points of their own."""
        binnings = rows.binnings
        if view == "mdl":
            binnings |= dict.fromkeys(self._binned, Binning("mdl", MAX_STATES))
        return rows.discretise(binnings, target=self.target, bin_means=bin_means)


def _scale_for(tally: Tally) -> Scale:
    """A feature stays as it is, unless it has a long tail whose few rows would set its slope.

    It has no masses: censoring would predict no better, and make its missing values costly.
    """
    kind = "linear"
    if len(tally.numbers) > _MAX_CODES and has_long_tail(tally):
        logs = Tally(np.log(tally.numbers), tally.counts) if tally.numbers[0] > 0 else tally
        kind = "rank" if has_long_tail(logs) else "log"
    return replace(Scale.fit(kind, tally), masses=())


def _is_tunable(dataset: Dataset, at: int) -> bool:
    """Whether a column is numeric, and neither an option nor its own type says how to treat it."""
    if (variable := dataset.variables[at]).continuous:
        return variable.binnable
    is_chosen = name_key(variable.name) in dataset.source.chosen or dataset.is_declared(at)
    return not is_chosen and dataset.is_numeric(at)


def roughly_filled(rows: Dataset, train: Dataset) -> Dataset:
    """A missing number counts as the training rows' mean. A state is drawn from their shares."""
    if not rows.has_missing:
        return rows
    values, trained, random = rows.values(), train.values(), np.random.default_rng(0)
    for at, line in enumerate(values):
        if not (is_missing := np.isnan(line)).any():
            continue
        known = train.codes[at] != MISSING_CODE
        weights = train.row_weights[known]
        if arity := rows.variables[at].arity:
            counts = np.bincount(train.codes[at, known], weights, arity) + (not known.any())
            line[is_missing] = random.choice(arity, is_missing.sum(), p=counts / counts.sum())
        else:
            line[is_missing] = trained[at, known] @ weights / (weights.sum() or 1)
    return rows.with_values(values)
