"""Inferring a column's type from its cells alone. Its name plays no part.

`labels.py` parses the distinct values. This module counts them, and decides whether the column is a
measurement or has a state for each label.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._names import Name
from gpubn._table.raw import Origin, RawColumn
from gpubn._table.types.labels import Labels, find_labels
from gpubn._table.types.notation import Notation
from gpubn._table.variable import DEFAULT_BINS, MAX_STATES, NUMERAL_KINDS

# With more values than this a column of quantities is a measurement.
FEW_VALUES = 20
# Such as 01234, V45.1, S72.001A or 12A. Numbers beside these are codes too.
_CODE = re.compile(r"(0|[A-Za-z]+[-._]?)[0-9][\w.-]*|[0-9]+[A-Z]")


@dataclass(frozen=True)
class TypedColumn:
    """A column with its labels. Counts are worked out only if a decision needs them."""

    column: RawColumn
    labels: Labels
    weights: Floats | None = None
    # As for `infer_type`.
    bins: int | Sequence[float] | None = DEFAULT_BINS
    force_bins: bool = False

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
        """How many rows hold each seen label."""
        return self._by_label(self.column.tally())

    @cached_property
    def numbers(self) -> Floats | None:
        """The numbers behind the seen labels. Those that are words come after them."""
        numbers = self.labels.numbers
        return None if numbers is None else numbers[self.seen[self.seen < len(numbers)]]

    @cached_property
    def is_measurement(self) -> bool:
        """Whether the column is binned or kept as numbers, and has no state for each value."""
        numbers, labels, kind = self.numbers, self.labels, self.labels.notation.kind
        if self.bins is None or numbers is None or not len(numbers):
            return False
        if self.force_bins or (len(self.seen) > FEW_VALUES and self.mostly_differs()):
            return True
        if len(numbers) > FEW_VALUES:
            has_codes = any(_CODE.fullmatch(str(word)) for word in labels.words)
            return not has_codes and not self.is_label_encoded()
        # Bins for no more values than there are bins would only rename them.
        n_bins = self.bins if isinstance(self.bins, int) else DEFAULT_BINS
        if kind == "integer" or len(numbers) <= n_bins:
            return False
        if kind not in NUMERAL_KINDS:
            return self.mostly_differs()
        # A few numerals are labels if they are kept as text, or spell one number in two ways.
        if labels.merged or isinstance(labels.values[0], str):
            return False
        return bool((numbers != np.rint(numbers)).any()) and self.mostly_differs()

    def is_varied(self) -> bool:
        """Whether numbers are too many for the rows, so that most states would have one.

        The rows of the commonest number, such as the zeros of a rare cost, do not count.
        """
        labels, kind = self.labels, self.labels.notation.kind
        n_few = FEW_VALUES // 2 if kind == "integer" else DEFAULT_BINS + 1
        if kind not in NUMERAL_KINDS or self.numbers is None or len(self.seen) <= n_few:
            return False
        if labels.merged or isinstance(labels.values[0], str):
            return False
        counts = self.rows if self.weights is None else self.column.tally(self.weights)[:-1]
        return bool(2 * len(self.seen) > self._n_filled() - counts.max() + 1)

    def is_label_encoded(self) -> bool:
        """Whether the values run from 0 or 1 without a break, in an order that means nothing."""
        numbers = self.numbers
        if self.labels.notation.kind != "integer" or numbers is None:
            return False
        if not (0 < len(numbers) <= MAX_STATES and numbers[0] in (0, 1)):
            return False
        if not are_consecutive(numbers):
            return False
        counts = self.counts()
        return not _is_smooth(counts[: len(numbers)] * (self._n_filled() / counts.sum()))

    def mostly_differs(self) -> bool:
        return 2 * len(self.seen) > self._n_filled()

    def listed(self, start: int = 0) -> list[Name]:
        return self.labels.listed(self.seen[start:].tolist())

    def missing(self) -> Flags:
        """Which rows hold a missing value."""
        return self.column.translate((self.labels.places < 0).view(np.uint8)).view(np.bool_)

    def counts(self) -> Floats:
        """The weight behind each seen label, up to a factor."""
        if self.weights is None:
            return self.rows.copy()
        # Sums of whole numbers are exact, and so do not depend on the order of the rows.
        scale = 2.0 ** np.floor(52 - np.log2(len(self.weights) * self.weights.max()))
        return self._by_label(self.column.tally(np.ceil(self.weights * scale)))

    def codes(self, state_of_seen: Integers) -> Codes:
        """The table for `RawColumn.translate`. A missing value gets the code past every state's."""
        by_label = np.full(len(self.labels.values) + 1, MAX_STATES, np.uint8)
        by_label[self.seen] = state_of_seen
        return by_label[self.labels.places]

    def _n_filled(self) -> float:
        """A row with the weight 3 counts as three equal rows."""
        filled = self.rows if self.weights is None else self.column.tally(self.weights)[:-1]
        return round(float(filled.sum()), 6)

    def _by_label(self, raw: Floats) -> Floats:
        shifted = np.add(self.labels.places, 1, dtype=np.intp)
        totals = np.bincount(shifted, raw, len(self.labels.values) + 1)[1:]
        return totals.astype(np.float64, copy=False)[self.seen]


def infer_type(
    column: RawColumn,
    notation: Notation,
    *,
    bins: int | Sequence[float] | None = DEFAULT_BINS,
    force_bins: bool = False,
    weights: Floats | None = None,
) -> TypedColumn:
    """Type a column. Only a measurement may hold words, or merge two of a frame's texts.

    Args:
        notation: What the user said of how the cells are written.
        bins: The bins that a measurement would get. Under None no column is one.
        force_bins: Whether any quantities make a measurement, however few.
    """
    labels = find_labels(column, notation, allow_words=True)
    typed = TypedColumn(column, labels, weights, bins, force_bins)
    if not (labels.words or labels.merged) or typed.is_measurement:
        return typed
    if labels.words or isinstance(labels.values[0], str):
        return replace(typed, labels=find_labels(column, replace(notation, kind="text")))
    return typed


def may_be_states(numbers: Floats) -> bool:
    """Whether these rising numbers could fail `TypedColumn.is_measurement`."""
    return len(numbers) <= FEW_VALUES or (len(numbers) <= MAX_STATES and numbers[0] in (0, 1))


def are_consecutive(numbers: Floats) -> bool:
    return bool(numbers[-1] - numbers[0] == len(numbers) - 1 and (numbers % 1 == 0).all())


def _is_smooth(counts: Floats) -> bool:
    """Whether neighbouring values are about equally common, as ages are and codes are not.

    In an arbitrary order, the autocorrelation of k counts has a standard error of 1/√k.
    """
    roots = np.sqrt(counts)
    roots -= roots.mean()
    # Chance alone gives the root of a count a variance of 1/4, and less than that shows nothing.
    spread = max(roots @ roots, len(roots) / 4)
    return bool(roots[1:] @ roots[:-1] > 3 / np.sqrt(len(roots)) * spread)
