"""Telling rows apart: to count each repeated row once, and to sample without regard to order."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubn._arrays import Codes, Integers, Positions, Words
from gpubn._progress import report_progress

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# Weights cost something, so a table is left alone if it is short or if its rows mostly differ.
_MIN_ROWS, _MAX_DISTINCT = 16_000, 0.6
# The search for repeats is given up if the first part of the table shows next to none.
_FIRST_PART, _MIN_EARLY_REPEATS = 16, 0.05
_ROWS_AT_ONCE = 1 << 16
_STIRRING = np.uint64(0x9E3779B97F4A7C15)


class Repeats(NamedTuple):
    # One row of each kind. The commonest come first, which keeps a weight's high bits together.
    examples: Integers
    # For each row: the place of its kind among those.
    kinds: Positions

    def pooled(self, weights: Integers | None) -> Integers:
        """The weight behind each example. Sums stay below 2^53, so floats hold them exactly."""
        return np.bincount(self.kinds, weights).astype(np.int64)


def row_hashes(dataset: Dataset) -> Words:
    """Equal for rows that have the same states and numbers, and the same variable set."""
    numbers = () if dataset.numbers is None else dataset.numbers.view(np.uint64)
    return _hashes([*_words(dataset, dataset.n_rows), *numbers])


def n_rows_if_pooled(hashes: Words) -> int:
    """How many rows would be counted if `find_repeats` never gave up early."""
    if len(hashes) < _MIN_ROWS:
        return len(hashes)
    in_order = np.sort(hashes)
    n_distinct = int(np.count_nonzero(in_order[1:] != in_order[:-1])) + 1
    return len(hashes) if n_distinct > _MAX_DISTINCT * len(hashes) else n_distinct


def find_repeats(dataset: Dataset) -> Repeats | None:
    """The distinct rows, if it pays to count those alone and the first rows show as much."""
    n_rows = dataset.n_rows
    if n_rows < _MIN_ROWS:
        return None
    early = np.sort(_hashes(_words(dataset, n_rows // _FIRST_PART)))
    if np.mean(early[1:] == early[:-1]) < _MIN_EARLY_REPEATS:
        return None
    words = _words(dataset, n_rows)
    rows = _by_hash(_hashes(words))
    # Only rows that are equal in every word are pooled, so a collision of hashes does no harm.
    is_new = np.zeros(n_rows, dtype=np.bool_)
    is_new[0] = True
    for word in words:
        in_order = word.take(rows)
        is_new[1:] |= in_order[1:] != in_order[:-1]
    starts = np.flatnonzero(is_new)
    if len(starts) > _MAX_DISTINCT * n_rows:
        return None
    sizes = np.diff(starts, append=n_rows)
    order = np.argsort(-np.frexp(sizes)[1].astype(np.int8), kind="stable")
    places, kinds = np.empty(len(order), dtype=np.int32), np.empty(n_rows, dtype=np.int32)
    places[order] = np.arange(len(order))
    kinds[rows] = places.repeat(sizes)
    return Repeats(rows[starts[order]], kinds)


def _by_hash(hashes: Words) -> Integers:
    """Rows in the order of their hashes' high bits. Sorting them packed is quicker than argsort."""
    row_mask = np.uint64((1 << len(hashes).bit_length()) - 1)
    packed = hashes & ~row_mask | np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    return (packed & row_mask).view(np.int64)


def sample_rows(dataset: Dataset, hashes: Words, n_rows: int) -> Dataset:
    """Rows at even steps of weight, in the order of their `row_hashes`. They weigh 1 each.

    So the sample depends on the table alone, and neither on its order nor on a back end.
    """
    steps = (np.arange(n_rows) + 0.5) / n_rows
    if dataset.weights is None:
        rows = np.argsort(hashes)[(steps * len(hashes)).astype(np.int64)]
    else:
        rows = np.lexsort((dataset.weights, hashes))
        ends = np.cumsum(dataset.weights[rows])
        rows = rows[np.searchsorted(ends, steps * ends[-1])]
    rows.sort()
    intervened = None if dataset.intervened is None else dataset.intervened[rows]
    codes = dataset.codes.take(rows, axis=1)
    numbers = None if dataset.numbers is None else dataset.numbers.take(rows, axis=1)
    return replace(dataset, codes=codes, numbers=numbers, weights=None, intervened=intervened)


def _words(dataset: Dataset, n_rows: int) -> list[Words]:
    """A few numbers for each of the first rows, which are all equal only if the rows are."""
    codes, arities = dataset.codes[:, :n_rows], np.maximum(dataset.arities, 1)
    if dataset.has_missing:
        codes, arities = np.minimum(codes, arities[:, None].astype(np.uint8)), arities + 1
    words = list(_as_digits(codes, arities))
    if dataset.intervened is None:
        return words
    return [*words, dataset.intervened[:n_rows].astype(np.uint64)]


def _as_digits(codes: Codes, arities: Positions) -> Words:
    """[word, row]: each row's states as the digits of a few numbers."""
    byte_groups: list[list[int]] = [[]]
    capacity = 1
    for variable, arity in enumerate(arities.tolist()):
        if capacity * arity > 256:
            byte_groups.append([])
            capacity = 1
        byte_groups[-1].append(variable)
        capacity *= arity
    n_rows = codes.shape[1]
    words = np.zeros((-(-len(byte_groups) // 8), n_rows, 8), dtype=np.uint8)
    for start in range(0, n_rows, _ROWS_AT_ONCE):
        report_progress()
        rows = slice(start, start + _ROWS_AT_ONCE)
        for place, (first, *others) in enumerate(byte_groups):
            digits = codes[first, rows].copy()
            for variable in others:
                digits *= np.uint8(arities[variable] & 255)
                digits += codes[variable, rows]
            words[place // 8, rows, place % 8] = digits
    return words.view("<u8")[:, :, 0]


def _hashes(words: list[Words]) -> Words:
    hashes = np.zeros(len(words[0]), dtype=np.uint64)
    for word in words:
        hashes ^= word
        hashes *= _STIRRING
        hashes ^= hashes >> np.uint64(29)
    hashes *= _STIRRING
    return hashes
