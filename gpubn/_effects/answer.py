"""The `Effect` that users get: its table, and the sentences that state it."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubn._effects.estimand import Estimand, Groups
from gpubn._effects.estimators import Estimate
from gpubn._effects.identification import Strategy
from gpubn._names import Name
from gpubn._notes import Note

_COLUMNS = ("parents", "adjustment", "state", "reference", "treated", "estimate", "low", "high")
_MAX_ORIENTATIONS_STATED = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effect:
    """What `effect` returns. Printing it states the effect and its assumptions.

    Attributes:
        treatment, outcome: The two variables.
        values: `(reference, treated)`, or None for a rise of one unit.
        state: The outcome's state whose probability is compared, or None for its mean.
        estimate: The treated mean less the reference's. None unless `decided`.
        interval: Its 95% interval. None unless `decided`, and without resamples.
        adjustment: The variables adjusted for; unless `decided`, those common to all rows.
        decided: False if the graph leaves the direction of an edge at the treatment open.
        table: A row for each state of the outcome, or one for its mean. Unless `decided`, a row
            for each set of parents that the treatment may have.
        n_rows: The observations behind it.
        notes: What was left out, and reasons for doubt.
    """

    treatment: Name
    outcome: Name
    values: tuple[Name, Name] | None
    state: Name | None
    estimate: float | None
    interval: tuple[float, float] | None
    adjustment: list[Name]
    decided: bool
    table: pd.DataFrame
    n_rows: int
    notes: list[Note]
    # What was found and what it assumes, in paragraphs.
    _statement: tuple[str, ...]

    def __repr__(self) -> str:
        paragraphs = [*self._statement, *(f"Note: {note}" for note in self.notes)]
        return "\n".join(
            textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)
            for text in paragraphs
        )


class Orientation(NamedTuple):
    """One way to direct the treatment's edges, and what follows from it."""

    parents: tuple[Name, ...]
    strategy: Strategy
    found: Estimate


def as_effect(
    estimand: Estimand,
    orientations: Sequence[Orientation],
    states: Sequence[Name],
    *,
    decided: bool,
    n_rows: int,
    notes: Iterable[Note],
) -> Effect:
    """`states` are the outcome's, or `[None]` for a numeric one."""
    rows = [
        (parents, strategy.adjustment, state, reference, treated, treated - reference, low, high)
        for parents, strategy, found in orientations
        for state, reference, treated, low, high in zip(states, *found[:4], strict=True)
        if decided or state is states[-1]
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    estimate, low, high = map(float, rows[-1][-3:])
    sets = [orientation.strategy.adjustment for orientation in orientations]
    words = _Words(estimand, states[-1])
    statement = words.decided(orientations[0], n_rows) if decided else words.undecided(orientations)
    doubts = [
        doubt if decided else _concerning(doubt, strategy)
        for _, strategy, found in orientations
        for doubt in found.doubts
    ]
    return Effect(
        treatment=estimand.treatment,
        outcome=estimand.outcome,
        values=estimand.contrast.values,
        state=states[-1],
        estimate=estimate if decided else None,
        interval=(low, high) if decided and not math.isnan(low) else None,
        adjustment=[name for name in sets[0] if all(name in others for others in sets)],
        decided=decided,
        table=table,
        n_rows=n_rows,
        notes=list(dict.fromkeys([*notes, *doubts])),
        _statement=statement,
    )


class _Words:
    def __init__(self, estimand: Estimand, state: Name | None) -> None:
        self._treatment, self._outcome, self._contrast, dated = estimand
        counts_days = self._treatment in dated and not isinstance(self._contrast, Groups)
        self._is_dated = self._outcome in dated and state is None
        self._change = f"raising {self._treatment} by one {'day' if counts_days else 'unit'}"
        if values := self._contrast.values:
            spelled = _date if counts_days else "{:.12g}".format
            reference, treated = (spelled(x) if isinstance(x, float) else x for x in values)
            self._change = f"setting {self._treatment} to {treated} rather than {reference}"
        self._mean = f"the mean of {self._outcome}{', in days,' * self._is_dated}"
        if state is not None:
            self._mean = f"the probability that {self._outcome} is {state}"

    def decided(self, orientation: Orientation, n_rows: int) -> tuple[str, ...]:
        _, strategy, found = orientation
        if strategy.is_reversed:
            return (
                f"The effect of {self._change} on {self._mean} is 0, because the graph makes "
                f"{self._outcome} a cause of {self._treatment}.",
                "It assumes that the graph is right in that. The rows were not asked.",
            )
        decimals = _decimals(found)
        means = found.reference[-1], found.treated[-1]
        before, after = (_date(x) if self._is_dated else _figure(x, decimals) for x in means)
        finding = (
            f"The effect of {self._change} on {self._mean} is {_size(found)}. That takes it from "
            f"{before} to {after}."
        )
        if found.low[-1] <= 0 <= found.high[-1]:
            finding += " The interval includes 0, so there may be no effect."
        is_discrete = isinstance(self._contrast, Groups)
        method = "augmented inverse-probability weighting" if is_discrete else "regression"
        hidden = f"nothing else drives both {self._treatment} and {self._outcome}"
        if strategy.front_door:
            method = f"the front-door formula through {joined(strategy.front_door)}"
            hidden = (
                f"{self._treatment} acts on {self._outcome} in no other way, and nothing "
                f"unmeasured drives {joined(strategy.front_door)} together with either"
            )
        scale = f"the log-odds of {self._outcome} are" if found.is_logistic else f"{self._mean} is"
        shape = "" if is_discrete else f", and that {scale} linear in {self._treatment}"
        return (
            finding,
            f"The estimate comes from {n_rows:,} rows by {method}, {_adjusted(strategy)}.",
            f"It assumes that the graph is right, so that {hidden}{shape}.",
        )

    def undecided(self, orientations: Sequence[Orientation]) -> tuple[str, ...]:
        lines = [
            f"The effect of {self._change} on {self._mean} is undecided: it depends on the "
            "direction of edges that the data cannot tell."
        ]
        for parents, strategy, found in orientations[:_MAX_ORIENTATIONS_STATED]:
            cause = f"is caused by {joined(parents)}" if parents else "has no cause in the graph"
            size = "0" if strategy.is_reversed else f"{_size(found)}, {_adjusted(strategy)}"
            lines.append(f"If {self._treatment} {cause}, it is {size}.")
        if len(orientations) > _MAX_ORIENTATIONS_STATED:
            lines.append(f"The table has all {len(orientations)} possibilities.")
        both = f"{self._treatment} and {self._outcome}"
        return (*lines, f"Each assumes that nothing outside the graph drives both {both}.")


def joined(names: Iterable[object]) -> str:
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last


def _concerning(doubt: Note, strategy: Strategy) -> Note:
    text = f"{doubt} That concerns the estimate {_adjusted(strategy)}."
    return Note(text, doubt.kind, doubt.level, doubt.columns)


def _adjusted(strategy: Strategy) -> str:
    return (
        f"adjusted for {joined(strategy.adjustment)}"
        if strategy.adjustment
        else "with no adjustment"
    )


def _size(found: Estimate) -> str:
    decimals = _decimals(found)
    size = _figure(found.treated[-1] - found.reference[-1], decimals, "+")
    if math.isnan(found.low[-1]):
        return size
    low, high = (_figure(end[-1], decimals, "+") for end in (found.low, found.high))
    return f"{size} (95% interval {low} to {high})"


def _decimals(found: Estimate) -> int:
    """Enough for two digits of the interval's margin, or for three of an estimate without one."""
    size = abs(found.treated[-1] - found.reference[-1])
    margin = (found.high[-1] - found.low[-1]) / 2
    scale = margin if margin > 1e-6 * size else size / 10
    is_rounding = scale <= 1e-12 * abs(found.reference[-1])
    return 0 if is_rounding else min(max(1 - math.floor(math.log10(scale)), 0), 15)


def _date(days: float) -> str:
    return str(np.datetime64(round(days), "D"))


def _figure(number: float, decimals: int, sign: str = "") -> str:
    return f"{number:{sign}z,.{decimals}f}"
