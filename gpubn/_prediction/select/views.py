"""How a classifier may see the numeric columns: as numbers on their scales, or in bins."""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._names import name_key
from gpubn._regression.design import centres_and_sds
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
# In nats.
_COST_OF_A_SCALE = 1.0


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
                scale = _scale_for(rows.numbers_of(at), rows.codes[self.target], rows.row_weights)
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


def _scale_for(numbers: Floats, classes: Codes, weights: Floats) -> Scale:
    """A feature stays as it is, unless it tells the classes better without its long tail.

    It has no masses: censoring would predict no better, and make its missing values costly.
    """
    tally, is_seen = Tally.of(numbers, weights), ~np.isnan(numbers)
    scale = Scale.fit("linear", tally)
    if len(tally.numbers) > _MAX_CODES and has_long_tail(tally):
        logs = Tally(np.log(tally.numbers), tally.counts) if tally.numbers[0] > 0 else tally
        other = Scale.fit("rank" if has_long_tail(logs) else "log", tally)
        lines = np.array([numbers, other.forward(numbers)])[:, is_seen]
        as_is, scaled = _nats_on(classes[is_seen], lines, weights[is_seen])
        scale = other if scaled > as_is + _COST_OF_A_SCALE else scale
    return replace(scale, masses=())


def _nats_on(classes: Codes, lines: Floats, weights: Floats) -> list[float]:
    """About what each line alone would gain in a logistic regression: half its score statistic."""
    centres, sds = centres_and_sds(lines, weights)
    sums = (np.bincount(classes, x * weights) for x in (lines - centres[:, None]) / sds[:, None])
    totals = np.bincount(classes, weights)
    return [float((own[totals > 0] ** 2 / totals[totals > 0]).sum() / 2) for own in sums]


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
