"""What one column holds: its labels, how often each occurs, and whether it is a measurement."""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._names import Name
from gpubn._table.column import Column, Origin
from gpubn._table.dataset import MAX_STATES, MISSING_CODE
from gpubn._table.labels import Labels, find_labels, without_needless_zeros
from gpubn._table.options import DEFAULT_BINS, Options
from gpubn._table.variable import NUMERAL_KINDS

# With more values than this a column of quantities is a measurement.
FEW_VALUES = 20
# Such as 01234, V45.1 or 12A. Numbers beside these are codes too.
_CODE = re.compile(r"0[0-9][0-9.]*|[A-Za-z]{1,3}[-.]?[0-9][0-9.]*|[0-9]+[A-Z]")
# Under such a name, whole numbers that run from 0 or 1 without a break are no codes.
_MEASURED = re.compile(
    r"(?i)(.*[\W_])?(age|(year|month|week|day|hour|minute)s?|count|score|percent|pct|duration|tenure)"
)


class Census:
    """Counts are worked out only if a decision needs them."""

    def __init__(self, column: Column, labels: Labels, weights: Floats | None = None) -> None:
        self.column, self.labels = column, labels
        self._weights = weights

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

    def listed(self, start: int = 0) -> list[Name]:
        return self.labels.listed(self.seen[start:].tolist())

    def gaps(self) -> Flags:
        return self.column.translate((self.labels.places < 0).view(np.uint8)).view(np.bool_)

    def counts(self) -> Floats:
        """The weight behind each seen label, up to a factor."""
        if self._weights is None:
            return self.rows.copy()
        # Sums of whole numbers are exact, and so do not depend on the order of the rows.
        scale = 2.0 ** np.floor(52 - np.log2(len(self._weights) * self._weights.max()))
        return self._by_label(self.column.tally(np.ceil(self._weights * scale)))

    def mostly_differs(self) -> bool:
        """A row with the weight 3 counts as three equal rows."""
        filled = self.rows if self._weights is None else self.column.tally(self._weights)[:-1]
        return bool(2 * len(self.seen) > round(filled.sum(), 6))

    def codes(self, state_of_seen: Integers) -> Codes:
        by_label = np.full(len(self.labels.values) + 1, MISSING_CODE, np.uint8)
        by_label[self.seen] = state_of_seen
        return by_label[self.labels.places]

    def _by_label(self, raw: Floats) -> Floats:
        shifted = np.add(self.labels.places, 1, dtype=np.intp)
        totals = np.bincount(shifted, raw, len(self.labels.values) + 1)[1:]
        return totals.astype(np.float64, copy=False)[self.seen]


def take_census(column: Column, options: Options, weights: Floats | None = None) -> Census:
    """Type a column. Quantities that would lose something unless they were binned stay text."""
    notation = options.notation(column.name)
    census = Census(column, find_labels(column, notation, allow_words=True), weights)
    labels = census.labels
    if labels.numbers is None or not (labels.words or labels.merged) or needs_bins(census, options):
        return census
    if labels.words:
        return Census(column, find_labels(column, notation), weights)
    whole = all(
        without_needless_zeros(one) == without_needless_zeros(two) for one, two in labels.merged
    )
    if whole or not isinstance(labels.values[0], str):
        return census
    return Census(column, find_labels(column, replace(notation, kind="text")), weights)


def needs_bins(census: Census, options: Options) -> bool:
    name, numbers, labels = census.column.name, census.numbers, census.labels
    bins = options.bins.of(name)
    if bins is None or numbers is None or not len(numbers):
        return False
    if options.asks_bins_for(name):
        return True
    if census.column.origin is Origin.ARRAY:
        return False
    kind = labels.notation.kind
    if len(numbers) > FEW_VALUES:
        if any(_CODE.fullmatch(str(word)) for word in labels.words):
            return census.mostly_differs()
        counts_up = kind == "integer" and numbers[0] in (0, 1) and are_consecutive(numbers)
        are_codes = counts_up and len(numbers) <= MAX_STATES and not _MEASURED.fullmatch(str(name))
        return not are_codes
    # Bins for no more values than there are bins would only rename them.
    if kind == "integer" or len(numbers) <= (bins if isinstance(bins, int) else DEFAULT_BINS):
        return False
    if kind not in NUMERAL_KINDS:
        return census.mostly_differs()
    # A few numerals are labels if the user keeps them as text, or spells one number in two ways.
    if labels.merged or isinstance(labels.values[0], str):
        return False
    return bool((numbers != np.rint(numbers)).any()) and census.mostly_differs()


def are_consecutive(numbers: Floats) -> bool:
    return bool(numbers[-1] - numbers[0] == len(numbers) - 1 and (numbers % 1 == 0).all())
