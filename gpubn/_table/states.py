"""Deciding one column's states: as seen, as declared, binned or pooled."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._names import listing
from gpubn._table.bins import bin_names, quantile_cuts, width_cuts
from gpubn._table.column import UNNAMED, Column, Origin
from gpubn._table.doubts import doubts
from gpubn._table.encoded import GAP, MAX_STATES
from gpubn._table.labels import Labels, find_labels
from gpubn._table.numerals import spelled, tidy
from gpubn._table.options import Bins, Options
from gpubn._table.recode import state_codes
from gpubn._table.variable import MISSING, OTHER, Variable

# With no more values than this a column is never binned unasked, nor taken for an identifier.
FEW_VALUES = 20


@dataclass(frozen=True)
class Step:
    """One thing that preparation did to a column, worded to follow the column's name."""

    text: str
    asked: bool = False


@dataclass
class Choice:
    variable: Variable
    # A state or GAP for each raw value, and a last GAP for empty cells.
    codes: Codes
    steps: list[Step] = field(default_factory=list)


class Census:
    """A column's labels and how often each occurs, worked out only if a decision needs it."""

    def __init__(self, column: Column, options: Options, weights: Floats | None = None) -> None:
        self.column = column
        self._notation = options.notation(column.name)
        self._weights = weights

    @cached_property
    def labels(self) -> Labels:
        return find_labels(self.column, self._notation)

    @cached_property
    def seen(self) -> Integers:
        """Positions of the labels that occur or are declared."""
        if self.column.origin is Origin.DECLARED:
            return np.arange(len(self.labels.values))
        occurs = np.zeros(len(self.labels.values) + 1, np.bool_)
        occurs[self.labels.places[:-1][self.column.used()]] = True
        return occurs[:-1].nonzero()[0]

    @cached_property
    def rows(self) -> Floats:
        """How many rows hold each label."""
        return self._by_label(self.column.tally())

    def gaps(self) -> Flags:
        return self.column.translate((self.labels.places < 0).view(np.uint8)).view(np.bool_)

    def _by_label(self, raw: Floats) -> Floats:
        size = len(self.labels.values)
        shifted = np.add(self.labels.places, 1, dtype=np.intp)
        return np.bincount(shifted, raw, size + 1)[1:].astype(np.float64, copy=False)

    def counts(self) -> Floats:
        """The weight behind each seen label."""
        if self._weights is None:
            return self.rows[self.seen]
        # Sums of whole numbers are exact, and so do not depend on the order of the rows.
        scale = 2.0 ** np.floor(52 - np.log2(len(self._weights) * self._weights.max()))
        return self._by_label(self.column.tally(np.ceil(self._weights * scale)))[self.seen]

    def numbers(self) -> Floats | None:
        return None if self.labels.numbers is None else self.labels.numbers[self.seen]

    def codes(self, state_of_seen: Integers) -> Codes:
        by_label = np.full(len(self.labels.values) + 1, GAP, np.uint8)
        by_label[self.seen] = state_of_seen
        return by_label[self.labels.places]


def identifies_rows(census: Census) -> str | None:
    """Why the column says nothing but which row this is, if that is so."""
    identifier = "every value differs, so it is an identifier"
    if callable(census.column.distinct):
        return identifier
    size, origin = len(census.seen), census.column.origin
    if str(census.column.name).partition(".")[0] == f"{UNNAMED}0" and (
        census.labels.numbers is not None or size == len(census.column.picks)
    ):
        return "it is an index without a name"
    if size <= (MAX_STATES if origin is Origin.DECLARED else FEW_VALUES) or origin is Origin.ARRAY:
        return None
    if census.rows.max() > 1 or 2 * census.rows.sum() <= len(census.column.picks):
        return None
    if (numbers := census.numbers()) is None:
        return identifier
    return "it only numbers the rows" if _are_consecutive(numbers) else None


def choose_states(census: Census, options: Options) -> Choice:
    """The states of a column, without one for its gaps."""
    name = census.column.name
    if str(name) in options.states:
        return _given_states(census.column, options)
    bins = options.bins.of(name)
    if bins is not None and _needs_bins(census, options):
        return _binned(census, options, bins)
    has_gap_state = options.missing == "state" and _has_gaps(census)
    if len(census.seen) + has_gap_state > MAX_STATES:
        choice = _pooled(census, options, MAX_STATES - has_gap_state)
    else:
        states = census.labels.listed(census.seen.tolist())
        variable = Variable(name, tuple(states), na_values=options.na_values.of(name))
        choice = Choice(variable, census.codes(np.arange(len(states))))
    if census.labels.numbers is None and census.column.origin is not Origin.DECLARED:
        labels = census.labels.listed(census.seen.tolist())
        choice.steps += map(Step, doubts(labels, lambda: census.rows[census.seen]))
    return choice


def _given_states(column: Column, options: Options) -> Choice:
    name = column.name
    variable = Variable(name, options.states[str(name)], na_values=options.na_values.of(name))
    advice = "Add it to states or to na_values."
    step = Step(f"has the {variable.arity} states given", asked=True)
    return Choice(variable, state_codes(variable, column, advice, options.decimal), [step])


def _has_gaps(census: Census) -> bool:
    """Only a column that is at the limit of states needs to know."""
    if len(census.seen) < MAX_STATES:
        return False
    declared = census.column.origin is Origin.DECLARED and MISSING in census.column.values
    return declared or bool(census.rows.sum() < len(census.column.picks))


def _are_consecutive(numbers: Floats) -> bool:
    return bool(numbers[-1] - numbers[0] == len(numbers) - 1 and (numbers % 1 == 0).all())


def _needs_bins(census: Census, options: Options) -> bool:
    name, numbers = census.column.name, census.numbers()
    if str(name) in options.bins.own or str(name) in options.bin_method.own:
        if numbers is None:
            texts = map(str, census.labels.listed(census.seen.tolist()))
            text = next((text for text in texts if spelled(text) is None), None)
            raise GpubnError(
                f"Cannot bin column {name!r}: it is categorical. Convert it to numbers."
                if text is None
                else f"Cannot bin column {name!r}: {text!r} is not a number. "
                "If it marks a gap, add it to na_values."
            )
        return len(numbers) > 0
    if numbers is None or len(numbers) <= FEW_VALUES or census.column.origin is Origin.ARRAY:
        return False
    return not (len(numbers) <= MAX_STATES and numbers[0] in (0, 1) and _are_consecutive(numbers))


def _binned(census: Census, options: Options, bins: Bins) -> Choice:
    name, numbers = census.column.name, census.numbers()
    assert numbers is not None
    assert bins is not None
    if isinstance(bins, tuple):
        cuts, kind = bins, "given"
    elif options.bin_method.of(name) == "width":
        cuts, kind = width_cuts(numbers, bins), "equal-width"
    else:
        cuts, kind = quantile_cuts(numbers, census.counts(), bins), "quantile"
    if len(cuts) + 1 >= MAX_STATES:
        raise GpubnError(f"Column {name!r} would get {len(cuts) + 1} bins. Ask for fewer.")
    variable = Variable(name, bin_names(cuts), cuts, options.na_values.of(name))
    own = str(name) in options.bins.own or str(name) in options.bin_method.own
    text = f"was cut into {variable.arity} {kind} bins"
    text += f" at {listing(map(tidy, cuts))}" if cuts else ""
    step = Step(text, asked=own or options.asked_bins_for_all)
    return Choice(variable, census.codes(np.searchsorted(cuts, numbers)), [step])


def _pooled(census: Census, options: Options, room: int) -> Choice:
    name = census.column.name
    labels = census.labels.listed(census.seen.tolist())
    counts = census.counts()
    if OTHER in labels:
        counts[labels.index(OTHER)] = -1
    # A stable sort breaks ties by the order of the labels, which does not depend on the rows.
    kept = np.sort(np.argsort(-counts, kind="stable")[: room - 1])
    state_of = np.full(len(labels), room - 1)
    state_of[kept] = np.arange(room - 1)
    rare = [labels[place] for place in np.flatnonzero(state_of == room - 1).tolist()]
    variable = Variable(
        name,
        (*(labels[place] for place in kept.tolist()), OTHER),
        na_values=options.na_values.of(name),
        pooled=tuple(label for label in rare if label != OTHER),
    )
    text = f"has {len(labels):,} labels, so the {len(rare):,} rarest were pooled as {OTHER!r}"
    return Choice(variable, census.codes(state_of), [Step(text)])
