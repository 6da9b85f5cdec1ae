"""A column of any length in bounded room, from which its variable is decided as from the whole.

A summary has each value with the number and the weight of its rows, so summaries of blocks add up,
and a state or a word in the last row is not missed. Only past `MAX_VALUES` is anything lost:
neighbouring numbers then count as one, and the rarest labels are pooled.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubn._arrays import Floats, Integers, module_of, to_host
from gpubn._names import Name
from gpubn._table.binning import MAX_VALUES, coarse_cells
from gpubn._table.encoding import MAX_MAGNITUDE
from gpubn._table.fitting import FIRST_ROWS, starts_as_measurement
from gpubn._table.raw import Origin, RawColumn, Values, index_type
from gpubn._table.types.infer import FEW_VALUES
from gpubn._table.types.labels import find_labels
from gpubn._table.types.notation import Notation, plain
from gpubn._table.types.notes import has_doubtful_ends
from gpubn._table.variable import OTHER

# The column that stands in for a longer one has about so many rows, and so many for a rare value.
_ROWS, _RARE = 1 << 18, 64
_PLACE_BITS = 32


@dataclass(frozen=True)
class Summary:
    # Its dictionary has the values that occur or are declared. It has no rows.
    column: RawColumn
    notation: Notation
    # [0 for the rows or 1 for their weight, value], and last for the empty cells.
    totals: Floats
    # The values stand in the order of these, in the rows or among a categorical's own.
    ranks: Integers
    # How often a row differs from the one before it in its block.
    n_changes: int
    # The last block's number, and the value in its last row.
    last: tuple[int, Any]
    # So many last bits of the numbers have been given up.
    shift: int = 0
    is_thinned: bool = False

    @classmethod
    def of(
        cls, column: RawColumn, notation: Notation, weights: Floats | None, number: int
    ) -> Summary:
        """For the block of this number. Its indices may be on a GPU."""
        xp, indices, size = module_of(column.indices), column.indices, len(column.values)
        totals = _totals(column, weights)
        places = np.arange(size + 1)
        if size > FEW_VALUES and column.origin is not Origin.DECLARED:
            places = xp.zeros(size + 1, np.int64)
            places[indices] = xp.arange(len(indices))
        ranks = to_host(places)[:-1] + (number << _PLACE_BITS)
        n_changes = int(np.count_nonzero(indices[1:] != indices[:-1]))
        last = int(indices[-1]) if len(indices) else -1
        ending = (number, None if last < 0 else column.values[last])
        empty = replace(column, indices=np.zeros(0, np.int8), as_written=None)
        found = cls(
            replace(empty, dictionary=column.values), notation, totals, ranks, n_changes, ending
        )
        if column.origin is not Origin.DECLARED:
            kept = np.flatnonzero(totals[0, :-1])
            found = found._pooled(kept, np.arange(len(kept)), kept)
        return found

    @classmethod
    def of_measurement(
        cls, name: Name, floats: Any, weights: Floats | None, number: int
    ) -> Summary | None:
        """Floats that can only be continuous need no sorting: a few and the ends stand for all."""
        if not starts_as_measurement(first := to_host(floats[:FIRST_ROWS])):
            return None
        xp, is_empty = module_of(floats), np.isnan(floats)
        ends = float(xp.nanmin(floats)), float(xp.nanmax(floats))
        if max(map(abs, ends)) > MAX_MAGNITUDE or has_doubtful_ends(floats, *ends):
            return None
        fractions = np.unique(first[np.isfinite(first) & (first != np.rint(first))])
        values = np.unique(np.append(fractions[: 2 * FEW_VALUES], ends).astype(first.dtype))
        by_row = RawColumn(name, [False, True], is_empty.view(np.int8), Origin.FRAME)
        totals = _totals(by_row, weights)
        totals = np.hstack([totals[:, :1].repeat(len(values), 1) / len(values), totals[:, 1:2]])
        column = RawColumn(name, values, np.zeros(0, np.int8), Origin.FRAME)
        ranks = np.arange(len(values)) + (number << _PLACE_BITS)
        return cls(column, Notation(), totals, ranks, len(floats), (number, values[1]))

    def joined(self, other: Summary) -> Summary:
        filled = [x.column for x in (self, other) if len(x.column.values)] or [self.column]
        # It is text if any block is, and categorical only if all are.
        column = min(filled, key=lambda x: x.origin.value)
        ours, theirs = _comparable(self.column, other.column, column.origin)
        values: Values
        if isinstance(ours, list):
            # To a dict, True is 1.
            keys = [(isinstance(value, bool), value) for value in (*ours, *theirs)]
            place_of = {key: place for place, key in enumerate(dict.fromkeys(keys))}
            values, places = [value for _, value in place_of], np.array([*map(place_of.get, keys)])
        else:
            values, places = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
        empty = self.totals[:, -1:] + other.totals[:, -1:]
        both = Summary(
            replace(column, dictionary=values, is_ordered=all(x.is_ordered for x in filled)),
            self.notation,
            np.hstack([self.totals[:, :-1], other.totals[:, :-1], empty]),
            np.append(self.ranks, other.ranks),
            self.n_changes + other.n_changes,
            max(self.last, other.last, key=lambda last: last[0]),
            max(self.shift, other.shift),
            self.is_thinned or other.is_thinned,
        )
        return both._pooled(np.arange(len(places)), places.astype(np.int64), np.arange(len(values)))

    def bounded(self) -> Summary:
        """With no more than `MAX_VALUES` values, beside the least and any words among numbers."""
        if (size := len(self.column.values)) <= MAX_VALUES and not self.shift:
            return self
        labels = find_labels(self.column, self.notation, allow_words=True)
        if labels.numbers is None:
            return self._commonest()
        of_label, shift = coarse_cells(labels.numbers, self.shift)
        is_number = (labels.places[:-1] >= 0) & (labels.places[:-1] < len(of_label))
        # Each cell goes by its greatest value. Any other value keeps a place of its own.
        cells = np.arange(size) + len(of_label)
        cells[is_number] = np.append(-1, of_label[1:])[labels.places[:-1][is_number]]
        order = np.lexsort((labels.places[:-1], cells))
        kept = order[np.append(cells[order][1:] != cells[order][:-1], True)]
        places = np.unique(cells, return_inverse=True)[1]
        if not isinstance(self.column.values, list):
            places, kept = np.argsort(np.argsort(kept))[places], np.sort(kept)
        return replace(self._pooled(np.arange(size), places, kept), shift=shift, is_thinned=True)

    def standing_in(self) -> tuple[RawColumn, Floats, Floats]:
        """A column that is typed as the whole would be; and each row's rows and their weight."""
        rows = self.totals[0]
        share = min(_ROWS / max(rows.sum(), 1), 1)
        times = np.maximum(np.rint(rows * share), np.ceil(np.minimum(rows, _RARE))).astype(np.int64)
        column, order = self.column, np.append(np.argsort(self.ranks, kind="stable"), -1)
        values, (_, last) = column.values, self.last
        indices = order.astype(index_type(len(values))).repeat(times[order])
        if self.n_changes >= len(values):
            # Equal values do not stand together, so each comes once before any comes again.
            is_first = np.append(True, indices[1:] != indices[:-1])
            indices = np.append(indices[is_first], indices[~is_first])
            place = next((at for at, x in enumerate(values) if x == last), -1)
            if len(found := np.flatnonzero(indices == place)):
                indices = np.append(np.delete(indices, found[-1]), indices[found[-1]])
        repeats, weights = (self.totals / np.maximum(times, 1))[:, indices]
        if column.origin is Origin.DECLARED:
            values = [values[at] for at in order[:-1].tolist()]
            indices = np.append(np.argsort(order[:-1]), -1).astype(indices.dtype)[indices]
        return replace(column, dictionary=values, indices=indices), repeats, weights

    def _commonest(self) -> Summary:
        """The other labels' rows go to the label under which they would be pooled anyway."""
        values = _listed(self.column.values, self.column.origin)
        weights = np.where([value == OTHER for value in values], -1, self.totals[1, :-1])
        order = np.argsort(-weights, kind="stable")
        kept = np.append(np.sort(order[: MAX_VALUES // 2]), order[-1])
        places = np.full(len(values), len(kept) - 1)
        places[kept] = np.arange(len(kept))
        found = self._pooled(np.arange(len(values)), places, kept)
        column = replace(found.column, dictionary=[*(values[at] for at in kept[:-1]), OTHER])
        return replace(found, column=column, is_thinned=True)

    def _pooled(self, taken: Integers, places: Integers, kept: Integers) -> Summary:
        """The totals at `taken` go to `places` among the values at `kept`."""
        values, size = self.column.values, len(kept)
        values = [values[at] for at in kept.tolist()] if isinstance(values, list) else values[kept]
        totals = [np.append(np.bincount(places, x[taken], size), x[-1]) for x in self.totals]
        ranks = np.full(size, np.iinfo(np.int64).max)
        np.minimum.at(ranks, places, self.ranks[taken])
        column = replace(self.column, dictionary=values)
        return replace(self, column=column, totals=np.array(totals), ranks=ranks)


def _totals(column: RawColumn, weights: Floats | None) -> Floats:
    rows, xp = column.tally(), module_of(column.indices)
    return np.array([rows, rows if weights is None else column.tally(xp.asarray(weights))])


def _comparable(one: RawColumn, other: RawColumn, origin: Origin) -> tuple[Any, Any]:
    """Both dictionaries as arrays of one kind, or else as lists, as when a word turns up."""
    ours, theirs = one.values, other.values
    if not (len(ours) and len(theirs)):
        return (ours, ours[:0]) if len(ours) else (theirs[:0], theirs)
    if not (isinstance(ours, list) or isinstance(theirs, list)):
        kinds = {ours.dtype.kind, theirs.dtype.kind}
        if len(kinds) == 1 or kinds.isdisjoint("mM"):
            return ours, theirs
    return _listed(ours, origin), _listed(theirs, origin)


def _listed(values: Values, origin: Origin) -> list[Any]:
    if isinstance(values, list):
        return values
    return [str(plain(value)) if origin is Origin.FILE else plain(value) for value in values]
