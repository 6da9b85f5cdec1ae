"""A long table as rows of several steps each."""

import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from gpubn._arrays import Integers
from gpubn._errors import GpubnError, warn
from gpubn._graphs.constraints import Constraints
from gpubn._memory import require_memory
from gpubn._names import Edge, Name, canonical_key
from gpubn._network.dynamic.inputs import When
from gpubn._network.dynamic.memory import Order
from gpubn._network.dynamic.process import as_node, sliced
from gpubn._notes import Level, Note
from gpubn._table import MISSING_CODE, Clock, Dataset, Timeline, fit_timeline, without_counters

# A variable counts as static once so many pairs of a subject's values agree, and none differs.
_MIN_UNCHANGED = 20


def lagged(dataset: Dataset, rows: Integers, numbers: Sequence[int]) -> Dataset:
    """A row for each column of `rows[slice, window]`. A slice's variables are (name, its number).

    A window has the weight and the intervention of its last row.
    """
    n = len(dataset.variables)
    n_bytes = rows.size * (n + 16 * len(dataset.continuous))
    require_memory(n_bytes, f"A table of {len(rows):,} steps a row", "Use fewer lags.")
    variables = sliced(dataset.variables, numbers)
    order = sorted(range(len(variables)), key=lambda at: canonical_key(variables[at].name))
    codes = np.empty((len(order), rows.shape[1]), np.uint8)
    for line, at in zip(codes, order, strict=True):
        dataset.codes[at % n].take(rows[at // n], out=line)
    numeric = [at for at in order if variables[at].continuous]
    lines = [dataset.numbers_of(at % n)[rows[at // n]] for at in numeric]
    intervened = dataset.intervened
    if intervened is not None:
        intervened = np.append(np.argsort(order)[-n:], -1).astype(np.int32)[intervened[rows[-1]]]
    return replace(
        dataset.detached().with_codes(codes),
        variables=tuple(variables[at] for at in order),
        numbers=np.array(lines) if lines else None,
        columns=tuple((name, number) for number in numbers for name in dataset.columns),
        weights=None if dataset.weights is None else dataset.weights[rows[-1]],
        intervened=intervened,
    )


def named_in(
    dataset: Dataset, constraints: Constraints | None, edge_priors: Mapping[Edge, float] | None
) -> set[Name]:
    """The columns that these mention, at any lag. They are checked later."""
    ends: list[Sequence[Name]] = []
    if isinstance(edge_priors, Mapping):
        ends += Constraints(forbidden=list(edge_priors)).forbidden
    if isinstance(known := constraints, Constraints):
        ends += [*known.required, *known.forbidden, *(known.allowed or ()), *known.tiers]
    names = set()
    for node in chain.from_iterable(ends):
        with suppress(GpubnError):
            names.add(as_node(node, dataset.index, sys.maxsize - 1, "")[0])
    return names


@dataclass(frozen=True, eq=False)
class Panel:
    """A prepared long table, with its rows in order of time."""

    dataset: Dataset
    timeline: Timeline
    clock: Clock
    lags: int
    notes: tuple[Note, ...]
    # The variables that only rise with the time, each subject's from its own start.
    ages: tuple[Name, ...] = ()

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        time: Name,
        unit: Name | None,
        lags: int,
        step: float | str | None,
        named: Collection[Name] = (),
    ) -> "Panel":
        """A column that only tells the time is left out, unless it is `named`."""
        notation = dataset.options.notation(time)
        timeline, clock = fit_timeline(dataset.keys, time, unit, step, notation)
        timeline = timeline.only(dataset.raw_rows)
        dataset, ages, cycles = without_counters(dataset, timeline, named)
        panel = cls(dataset, timeline, replace(clock, cycles=cycles), lags, (), ages)
        if lags >= dataset.n_rows or not panel.windows.size:
            raise GpubnError(
                f"No subject has {lags + 1:,} successive steps, which lags={lags} needs. "
                + " ".join(timeline.notes or [clock.describe()])
                + " Check time= and unit="
                + (
                    f", or use lags={most} at most."
                    if (most := timeline.longest_run() - 1)
                    else "."
                )
            )
        spacing = Note(clock.describe(), "step", Level.INFO, [clock.time])
        for doubt in timeline.notes:
            warn(doubt)
        return replace(panel, notes=(spacing, *timeline.notes))

    def until(self, tick: float) -> "Panel":
        """The rows up to a time, which are binned and filled without the later ones."""
        rows = np.sort(self.timeline.rows[self.timeline.ticks <= tick])
        dataset = self.dataset.take(rows).discretise().filled()
        return replace(self, dataset=dataset, timeline=self.timeline.only(rows))

    @property
    def count(self) -> Note:
        text = (
            f"{self.windows.shape[1]:,} of the {self.dataset.n_rows:,} rows follow {self.lags} "
            f"unbroken step{'s' * (self.lags > 1)} of the same subject, and give the transitions."
        )
        return Note(text, "transitions", Level.INFO)

    @cached_property
    def order(self) -> Order:
        """Of the transitions."""
        now = self.windows[-1, :]
        return Order(self.timeline.subjects[now], self.timeline.places[now])

    @cached_property
    def when(self) -> When:
        """Of the transitions."""
        return When.of(self.timeline).take(self.windows[-1, :])

    @cached_property
    def windows(self) -> Integers:
        return self.timeline.windows(self.lags + 1)

    @cached_property
    def table(self) -> Dataset:
        """A row for each transition."""
        return lagged(self.dataset, self.timeline.rows[self.windows], range(self.lags, -1, -1))

    @property
    def rows_now(self) -> Integers:
        """For each transition, the prepared row in which it ends."""
        return self.timeline.rows[self.windows[-1, :]]

    def unchanging(self) -> list[Name]:
        """The variables that differ between subjects, but never within one."""
        dataset, rows, subjects, names = (
            self.dataset,
            self.timeline.rows,
            self.timeline.subjects,
            [],
        )
        for at in dataset.shown:
            line = dataset.numbers_of(at) if dataset.variables[at].continuous else dataset.codes[at]
            is_seen = dataset.codes[at][rows] != MISSING_CODE
            seen, is_pair = line[rows][is_seen], np.diff(subjects[is_seen]) == 0
            changes = seen[1:] != seen[:-1]
            if is_pair.sum() >= _MIN_UNCHANGED and changes.any() and not changes[is_pair].any():
                names.append(dataset.names[at])
        return names
