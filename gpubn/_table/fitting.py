"""Deciding one column's variable: a state for each label, pooled labels, bins, or its numbers."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, listing, name_key
from gpubn._notes import Level, Note
from gpubn._table.bin_means import find_bin_means
from gpubn._table.binning import Binning, find_cuts, with_cuts
from gpubn._table.encoding import MAX_MAGNITUDE, Encoded, bins_of, encode_column, for_variable
from gpubn._table.options import INFORMED_METHODS, Options, TimeCuts
from gpubn._table.raw import UNNAMED, Origin, RawColumn
from gpubn._table.types.identifiers import identifier_note, is_identifier_unlisted
from gpubn._table.types.infer import FEW_VALUES, TypedColumn, infer_type
from gpubn._table.types.labels import declared_kind, find_labels
from gpubn._table.types.notation import ALWAYS_NA, Notation, plain
from gpubn._table.types.notes import column_notes, has_doubtful_ends
from gpubn._table.types.numerals import tidy
from gpubn._table.types.order import order_by_numbers
from gpubn._table.types.quantities import is_quantity, quantity_label
from gpubn._table.variable import (
    DEFAULT_BINS,
    MAX_STATES,
    MISSING_CODE,
    MISSING_STATE,
    NUMERAL_KINDS,
    OTHER,
    TIME_KINDS,
    Variable,
)

# From here on, a number may be a code for a missing value, and get a note.
_FIRST_NINES = 99
# Among more labels than this, one that two rows share is still likely to be a person's.
_MANY_LABELS = 100
# So many rows are looked at to see whether floats are a measurement.
FIRST_ROWS = 4096
# Words in more of a measurement's cells than this are an answer of their own, such as "never".
_MAX_WORD_SHARE = 0.1
_COUNT = re.compile(r"(0|[1-9][0-9]*)( ?[-–] ?[0-9]+|\+)?|[>≥]=? ?[0-9]+")
# Any other kind of note on a pooled column could give away a label that was pooled.
_QUOTING_NO_LABEL = ("ambiguous", "units", "codes")
_UNITS = {"date": " of seconds since 1970", "datetime": " of seconds since 1970"}
_UNITS["time"] = " of seconds"


@dataclass
class FittedColumn:
    """A decision comes with the rows that it was made from, so that no cell is parsed twice."""

    # It has no state for missing values yet.
    variable: Variable
    encoded: Encoded
    notes: list[Note] = field(default_factory=list)
    # How its cut points were found, if it has any that the user did not give.
    binning: Binning | None = None
    # Whether it is already known to have no missing value.
    is_complete: bool = False


def column_note(name: Name, text: str, kind: str, level: Level) -> Note:
    return Note(f"Column {name!r} {text}.", kind, level, [name])


@dataclass(frozen=True)
class ColumnFitter:
    """The decisions for any column of one table."""

    options: Options
    # Those of the rows that are given to `fit`.
    weights: Floats | None = None
    # Whether a row with the weight 3 is three observations.
    has_frequencies: bool = False
    # If they stand in for a longer column: how many of its rows each does.
    repeats: Floats | None = None

    def as_asked(self, column: RawColumn) -> RawColumn:
        """The column in the form that the options need: as it was written, or as numbers."""
        name, options = column.name, self.options
        if column.as_written is None and not column.stores_shares:
            return column
        if (variable := options.given_variable(name)) and column.stores_shares:
            return for_variable(variable, column)
        bins = options.bins_for(name)
        if isinstance(bins, tuple) and all(abs(cut) <= 1 for cut in bins):
            column = column.as_shares()
        binned = bins is not None or name_key(name) in options.continuous
        return column.for_notation(options.notation(name), binned=binned)

    def screened(self, column: RawColumn) -> TypedColumn | Note:
        """The column with its type, or why it is left out: it names the rows, or is empty."""
        name, options = column.name, self.options
        is_wanted = options.names_column(name)
        if not is_wanted and (note := is_identifier_unlisted(column)):
            return note
        typed = self.typed(column, weighted=False)
        if not is_wanted and (note := self._identifier_note(typed)):
            return note
        needs_value = options.missing not in ("state", "error") or str(name).startswith(UNNAMED)
        # Categories that no row has make a hidden variable only for one who asks for EM.
        asks_em = options.missing == "em" and "missing" in options.asked
        is_empty = not len(typed.seen) or (
            options.missing == "em" and not asks_em and typed.missing().all()
        )
        if needs_value and is_empty:
            hint = "; if it is a hidden variable, list its states in states="
            text = "was left out: it is empty" + hint * asks_em
            return column_note(name, text, "left_out", Level.DOUBT)
        return typed

    def typed(self, column: RawColumn, weighted: bool = True) -> TypedColumn:
        name, options = column.name, self.options
        return infer_type(
            column,
            options.notation(name),
            bins=options.bins_for(name),
            force_bins=options.asks_bins_for(name),
            weights=self.weights if weighted else None,
        )

    def fit(self, column: RawColumn, typed: TypedColumn | None = None) -> FittedColumn:
        """`typed` is what `self.typed` would give, if that is at hand."""
        name, options = column.name, self.options
        if name_key(name) in options.continuous:
            return self._named_continuous(column)
        if variable := options.given_variable(name):
            encoded = encode_column(variable, column, "Add it to states or to na_values.")
            note = column_note(name, f"has the {variable.arity} states given", "states", Level.INFO)
            if options.is_ordinal(name):
                variable = replace(variable.without_missing_state(), ordered=True)
            return FittedColumn(variable, encoded, [note])
        typed = typed or self.typed(column)
        if options.is_ordinal(name):
            return self._ordinal(typed)
        is_measurement = typed.is_measurement or (options.is_left_open(name) and typed.is_varied())
        if is_measurement and options.keeps_numbers(name):
            return self._measured(typed)
        return self.discrete(typed)

    def _ordinal(self, typed: TypedColumn) -> FittedColumn:
        """A column that `ordinal` names, with its states in rising order."""
        fitted = self.discrete(typed)
        variable, column = fitted.variable, typed.column
        states, order = variable.states, None
        if variable.pooled:
            raise GpubnError(
                f"Column {column.name!r} has {len(typed.seen):,} values, which are too many to be "
                "ordinal. Leave it out of ordinal=, or name it in bins= too."
            )
        if variable.cuts is not None and (words := _words(typed)):
            raise GpubnError(
                f"Column {column.name!r} cannot be ordinal, since {listing(words)} has no place "
                "among its bins. Add that to na_values."
            )
        is_rising = column.is_ordered or typed.numbers is not None
        if not is_rising and (order := order_by_numbers(states)) is None and len(states) > 2:
            # pandas sorts the categories of a column for which it was given none.
            is_sorted = list(states) == sorted(states, key=str)
            if column.origin is not Origin.DECLARED or is_sorted:
                raise GpubnError(
                    f"Column {column.name!r} is in ordinal, but nothing shows the order of its "
                    f"labels {listing(states)}. List them from lowest to highest in states=."
                )
        if order is not None:
            places = np.argsort(order)
            variable = replace(variable, states=tuple(states[at] for at in order))
            fitted.encoded = _encoded(typed, places)
        fitted.variable = replace(variable, ordered=True)
        text = f"has its states in the order {listing(variable.states)}"
        fitted.notes.append(column_note(column.name, text, "ordinal", Level.INFO))
        return fitted

    def _measured(self, typed: TypedColumn) -> FittedColumn:
        """A measurement that no option bins."""
        name, numbers = typed.column.name, typed.numbers
        assert numbers is not None
        variable = typed.labels.notation.variable(name, ()).as_continuous()
        variable = replace(variable, binnable=self.options.is_left_open(name))
        if words := [*numbers[np.abs(numbers) > MAX_MAGNITUDE].tolist(), *_words(typed)]:
            return self._with_words(typed, replace(variable, has_words=True), words)
        fitted = _kept_as_numbers(variable, typed.labels.row_numbers(typed.column))
        doubts = (note for note in column_notes(typed) if note.kind != "codes")
        fitted.notes += filter(partial(self._is_shown, variable), doubts)
        return fitted

    def _with_words(
        self, typed: TypedColumn, variable: Variable, words: list[Name]
    ) -> FittedColumn:
        numbers = encode_column(variable, typed.column, None).numbers
        assert numbers is not None
        is_filled, weights = ~typed.missing(), self.weights
        is_lost = np.isnan(numbers) & is_filled
        share = np.average(is_lost, weights=weights) / np.average(is_filled, weights=weights)
        # Many different words are remarks, which can point to single rows.
        held = listing(words) if len(words) <= FEW_VALUES else f"{len(words):,} words"
        if share > _MAX_WORD_SHARE or (share and self.options.missing in ("drop", "error")):
            fitted = self.discrete(typed)
            fitted.notes = [note for note in fitted.notes if note.kind != "words_among_numbers"]
            text = (
                f"was cut into bins, since {share:.1%} of its cells are no numbers ({held}); "
                "to keep its numbers, list those in na_values="
            )
        else:
            fitted = _kept_as_numbers(variable, numbers)
            fitted.notes += (x for x in column_notes(typed) if x.kind == "last_row")
            is_limit = np.isnan(typed.labels.row_numbers(typed.column)) & ~np.isnan(numbers)
            n_rows = np.ones(len(numbers)) if self.repeats is None else self.repeats
            counts = {
                "the limit itself": round(float(n_rows @ is_limit)),
                "missing": round(float(n_rows @ is_lost)),
            }
            fates = (f"as {x} in {n:,} row{'s' * (n > 1)}" for x, n in counts.items() if n)
            text = (
                f"has {held} among its numbers, read {' and '.join(fates)}; "
                "to give each word a state instead, name the column in bins="
            )
        fitted.notes.append(column_note(variable.name, text, "words_among_numbers", Level.DOUBT))
        return fitted

    def discrete(self, typed: TypedColumn) -> FittedColumn:
        name, options = typed.column.name, self.options
        if typed.numbers is None and options.asks_bins_for(name):
            raise _cannot_bin(typed)
        fitted = self._binned(typed) if typed.is_measurement else self._labelled(typed)
        fitted.notes += filter(partial(self._is_shown, fitted.variable), column_notes(typed))
        return fitted

    def _is_shown(self, variable: Variable, note: Note) -> bool:
        if note.kind == "identifier":
            return not self.options.names_column(variable.name)
        if variable.pooled and note.kind not in _QUOTING_NO_LABEL:
            return False
        return name_key(variable.name) not in self.options.as_text

    def _labelled(self, typed: TypedColumn) -> FittedColumn:
        notation, labels = typed.labels.notation, typed.listed()
        if not labels:
            notation = replace(notation, kind=None)
        elif notation.kind in NUMERAL_KINDS and isinstance(labels[0], str):
            notation = replace(notation, kind="text", decimal=None)
        variable = notation.variable(typed.column.name, tuple(labels))
        needs_room = self.options.missing == "state" and len(labels) >= MAX_STATES
        max_states = MAX_STATES - (needs_room and _has_missing(typed))
        is_personal = self._personal_labels(typed, variable, len(labels) > max_states)
        if len(labels) > max_states or is_personal.any():
            return _pooled(typed, variable, is_personal, max_states)
        variable = replace(variable, ordered=self.options.finds_order and _ascends(typed, labels))
        return FittedColumn(variable, _encoded(typed, np.arange(len(labels))))

    def _personal_labels(self, typed: TypedColumn, variable: Variable, is_pooled: bool) -> Flags:
        """Those that point to single rows, where they are many: free text, or some names.

        They teach a network nothing, and would give the rows away in its file.
        """
        none = np.zeros(variable.arity, np.bool_)
        if variable.arity <= FEW_VALUES or self._keeps_labels(typed):
            return none
        counts = self._observations(typed)
        if variable.kind != "text":
            return counts <= 1 if is_pooled else none
        is_rare = counts <= (2 if variable.arity > _MANY_LABELS else 1)
        n_rare = np.count_nonzero(is_rare & (counts > 0))
        return is_rare if is_pooled or n_rare > max(FEW_VALUES, variable.arity / 2) else none

    def _keeps_labels(self, typed: TypedColumn) -> bool:
        """Whether the user asked for the labels themselves, or for a column of mere names."""
        if name_key(typed.column.name) in self.options.as_text:
            return True
        return self.options.names_column(typed.column.name) and bool(self._identifier_note(typed))

    def _identifier_note(self, typed: TypedColumn) -> Note | None:
        options = self.options
        weights = (self.weights, options.weight_column, options.weight_values)
        has_weights = any(each is not None for each in weights)
        return identifier_note(typed, has_weights, keeps_numbers=not options.rebins_all)

    def _binned(self, typed: TypedColumn) -> FittedColumn:
        name, numbers, notation = typed.column.name, typed.numbers, typed.labels.notation
        assert numbers is not None
        weights, observations = typed.counts()[: len(numbers)], self._observations(typed)
        # Remarks that were typed in place of numbers can point to single rows too.
        is_personal = observations[len(numbers) :] <= 1
        is_personal &= is_personal.sum() > FEW_VALUES and not self._keeps_labels(typed)
        words = [*compress(_words(typed), ~is_personal), *[OTHER] * bool(is_personal.any())]
        binning, cuts = self._binning(name, notation)
        if binning:
            # Where other columns have a say, quantiles stand in until those are loaded.
            n_bins = DEFAULT_BINS if binning.method in INFORMED_METHODS else binning.n_bins
            cuts = find_cuts(numbers, weights, notation.kind, binning.method, n_bins)
        if len(cuts) + 1 + len(words) >= MAX_STATES:
            raise GpubnError(
                f"Column {name!r} would get {len(cuts) + 1 + len(words)} states. Ask for fewer "
                "bins, or add the words among its numbers to na_values."
            )
        variable = with_cuts(notation.variable(name, ()), cuts)
        means = find_bin_means(numbers, weights, observations[: len(numbers)], cuts)
        states, is_pooled = (*variable.states, *words), bool(is_personal.any())
        variable = replace(variable, states=states, bin_means=means, pooled=is_pooled)
        values = typed.column.values
        if not isinstance(values, list) and values.dtype.kind == "f":
            numbers = numbers.astype(values.dtype, copy=False)
        of_words = np.where(is_personal, len(words), (~is_personal).cumsum()) - 1 + variable.n_bins
        codes = np.append(bins_of(variable, numbers), of_words)
        is_draft = binning is not None and binning.method in INFORMED_METHODS
        notes = [] if is_draft else [self.note_on_bins(variable, binning)]
        if is_pooled:
            text = f"has {is_personal.sum():,} remarks among its numbers, pooled as {OTHER!r}"
            notes.append(column_note(name, text, "pooled", Level.DOUBT))
        return FittedColumn(variable, _encoded(typed, codes), notes, binning)

    def _binning(self, name: Name, notation: Notation) -> tuple[Binning | None, tuple[float, ...]]:
        """How to find the cut points, or else those that the user gave."""
        options, is_time = self.options, notation.kind in TIME_KINDS
        bins, method = options.bins.of(name), options.method_for(name)
        if isinstance(bins, tuple):
            if isinstance(bins, TimeCuts) == is_time:
                return None, tuple(bins)
            if name_key(name) in options.bins.own:
                wanted = "dates or times, such as '2024-01-31' or '12:00'" if is_time else "numbers"
                raise GpubnError(f"The cut points for column {name!r} must be {wanted}.")
        if method == "mdl" and not (
            options.asked_bins_for_all or name_key(name) in options.bins.own
        ):
            bins = MAX_STATES
        n_bins = bins if isinstance(bins, int) else DEFAULT_BINS
        return Binning(method, n_bins, options.bin_target), ()

    def note_on_bins(self, variable: Variable, binning: Binning | None) -> Note:
        cuts, notation, options = variable.cuts or (), Notation.of(variable), self.options
        is_numeral = notation.kind in NUMERAL_KINDS
        ends = [tidy(cut) if is_numeral else quantity_label(cut, notation) for cut in cuts]
        method = "given" if binning is None else binning.method.replace("width", "equal-width")
        text = f"was cut into {variable.n_bins} {method} bins" + f" at {listing(ends)}" * bool(cuts)
        is_asked = options.asks_bins_for(variable.name) or options.rebins_all
        return column_note(variable.name, text, "binned", Level.INFO if is_asked else Level.ROUTINE)

    def _named_continuous(self, column: RawColumn) -> FittedColumn:
        """Whole numbers and numeric categories will do, since the user has named the column."""
        if column.origin is Origin.DECLARED:
            pairs = zip(column.values, column.used().tolist(), strict=True)
            cells = [cell if is_used else "" for cell, is_used in pairs]
            column = replace(column, dictionary=cells, origin=Origin.FRAME)
        labels = find_labels(column, self.options.notation(column.name), allow_words=True)
        typed = TypedColumn(column, labels)
        n_numbers = 0 if typed.numbers is None else len(typed.numbers)
        if n_numbers and name_key(column.name) in self.options.scale.own:
            # Asking for a scale must not refuse the words that pass without it.
            if (fitted := self._measured(typed)).variable.continuous:
                return fitted
        elif n_numbers == len(typed.seen) > 0:
            return _continuous(typed)
        if words := [label for label in typed.listed() if not is_quantity(str(label))]:
            why = f"{words[0]!r} is not a number. If it marks a missing value, add it to na_values."
        else:
            why = f"it {labels.doubt or ('holds labels' if len(typed.seen) else 'is empty')}."
        raise GpubnError(f"Column {column.name!r} cannot be continuous: {why}")

    def _observations(self, typed: TypedColumn) -> Floats:
        """How many observations hold each label."""
        if self.weights is None or not self.has_frequencies or not typed.rows.any():
            return typed.rows
        counts = typed.counts()
        return np.asarray(counts * (self.weights[~typed.missing()].sum() / counts.sum())).round(6)


def _encoded(typed: TypedColumn, states: NDArray[Any]) -> Encoded:
    return Encoded(typed.column.translate(typed.codes(states)))


def _pooled(
    typed: TypedColumn, variable: Variable, is_personal: Flags, max_states: int
) -> FittedColumn:
    labels = variable.states
    counts = np.where(is_personal | [label == OTHER for label in labels], -1, typed.counts())
    # A stable sort breaks ties by the order of the labels, which does not depend on the rows.
    commonest = np.argsort(-counts, kind="stable")[: max_states - 1]
    kept = np.sort(commonest[counts[commonest] >= 0]).tolist()
    state_of = np.full(len(labels), len(kept))
    state_of[kept] = np.arange(len(kept))
    variable = replace(variable, states=(*(labels[at] for at in kept), OTHER), pooled=True)
    n_rare = len(labels) - len(kept)
    text = f"has {len(labels):,} labels, so the {n_rare:,} rarest were pooled as {OTHER!r}"
    note = column_note(variable.name, text, "pooled", Level.DOUBT)
    return FittedColumn(variable, _encoded(typed, state_of), [note])


def _words(typed: TypedColumn) -> list[Name]:
    return typed.listed(0 if typed.numbers is None else len(typed.numbers))


def _ascends(typed: TypedColumn, labels: list[Name]) -> bool:
    """Whether the labels are in an order that needs no option to be believed."""
    if typed.column.origin is Origin.DECLARED or typed.numbers is not None:
        return typed.column.is_ordered or typed.numbers is not None
    # Such as 0, 1, 2 and 3+. With letters or leading zeros they could be codes.
    are_counts = all(_COUNT.fullmatch(str(label)) for label in labels)
    return are_counts and order_by_numbers(labels) == list(range(len(labels)))


def _has_missing(typed: TypedColumn) -> bool:
    is_declared = typed.column.origin is Origin.DECLARED and MISSING_STATE in typed.column.values
    return is_declared or bool(typed.rows.sum() < len(typed.column.indices))


def _continuous(typed: TypedColumn) -> FittedColumn:
    variable = typed.labels.notation.variable(typed.column.name, ()).as_continuous()
    return _kept_as_numbers(variable, typed.labels.row_numbers(typed.column))


def _kept_as_numbers(variable: Variable, numbers: Floats) -> FittedColumn:
    unit = _UNITS.get(variable.kind or "", "")
    note = column_note(variable.name, f"is kept as a number{unit}", "continuous", Level.INFO)
    return FittedColumn(variable, Encoded.of_numbers(variable, numbers), [note])


def _cannot_bin(typed: TypedColumn) -> GpubnError:
    text = next((text for text in map(str, typed.listed()) if not is_quantity(text)), None)
    if typed.labels.doubt:
        why = f"it {typed.labels.doubt}."
    elif text is None:
        why = "it is categorical. Convert it to numbers."
    else:
        why = f"{text!r} is not a number. If it marks a missing value, add it to na_values."
    return GpubnError(f"Cannot bin column {typed.column.name!r}: {why}")


# Two short cuts for the columns of which most large tables consist. Under the default options,
# each gives what `ColumnFitter.fit` would.


def starts_as_measurement(floats: NDArray[Any]) -> bool:
    """Whether the first rows hold so many different fractions that no others can make it states."""
    return any(
        len(set(first[np.isfinite(first) & (first != np.rint(first))].tolist())) > FEW_VALUES
        for first in (floats[: 4 * FEW_VALUES], floats[:FIRST_ROWS])
    )


def fit_plain_floats(name: Name, floats: NDArray[Any], binnable: bool) -> FittedColumn | None:
    """Floats that are plainly a measurement, as a continuous variable. They need no sorting."""
    if str(name).startswith(UNNAMED) or not starts_as_measurement(floats):
        return None
    numbers = floats.astype(np.float64, copy=False)
    ends = np.fmin.reduce(numbers).item(), np.fmax.reduce(numbers).item()
    if max(map(abs, ends)) > MAX_MAGNITUDE or has_doubtful_ends(numbers, *ends):
        return None
    variable = Variable(name, (), kind="number", continuous=True, binnable=binnable)
    return _kept_as_numbers(variable, numbers)


def fit_plain_codes(column: RawColumn, finds_order: bool) -> FittedColumn | None:
    """A small categorical or a few small integers, with no missing value: its indices are codes."""
    values, name = column.dictionary, column.name
    if callable(values) or column.indices.dtype != np.int8 or str(name).startswith(UNNAMED):
        return None
    if not 0 < len(values) <= FEW_VALUES or (
        isinstance(values, list) and column.origin is not Origin.DECLARED
    ):
        return None
    # The index -1, as a byte, is MISSING_CODE.
    if MISSING_CODE in (cells := column.indices.tobytes()):
        return None
    if isinstance(values, list):
        states = tuple(values)
        kind = _kind_if_plain(*values)
    else:
        states = tuple(values.tolist())
        is_small = values.dtype.kind in "iu" and max(-states[0], states[-1]) < _FIRST_NINES
        is_small &= 2 * len(states) <= max(FEW_VALUES, len(cells))  # Or they may be a measurement.
        kind = "integer" if is_small and all(at in cells for at in range(len(states))) else None
    if kind is None:
        return None
    encoded = Encoded(column.indices.view(np.uint8))
    is_ordered = finds_order and (column.is_ordered or not isinstance(values, list))
    variable = Variable(name, states, kind=kind, ordered=is_ordered)
    return FittedColumn(variable, encoded, is_complete=True)


@lru_cache(maxsize=1024, typed=True)
def _kind_if_plain(*labels: Name) -> str | None:
    """None unless each label is already what it would be as a state."""
    texts = set(map(str, labels))
    if len(texts) < len(labels) or texts & ALWAYS_NA:
        return None
    unchanged = all(type(label) in (str, int) and plain(label) == label for label in labels)
    return declared_kind(labels) if unchanged else None
