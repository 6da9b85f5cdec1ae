"""Telling rows apart: by a hash of each, and to count each repeated row once."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from gpubn._arrays import Codes, Floats, Integers, Positions, Words, module_of
from gpubn._progress import report_progress
from gpubn._table.raw import row_slices

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# Weights cost something, so a table is left alone if it is short or if its rows mostly differ.
_MIN_ROWS, _MAX_DISTINCT = 16_000, 0.6
# The search for repeats is given up if the first part of the table shows next to none.
_FIRST_PART, _MIN_EARLY_REPEATS = 16, 0.05
_ROWS_AT_ONCE, _ROWS_ON_DEVICE = 1 << 16, 1 << 24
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
    xp = module_of(dataset.codes)
    hashes: Words = xp.empty(dataset.n_rows, np.uint64)
    for rows in row_slices(dataset.n_rows, _ROWS_AT_ONCE if xp is np else _ROWS_ON_DEVICE):
        report_progress()
        numbers = () if dataset.numbers is None else dataset.numbers[:, rows]
        bits = (_bits(line, dataset.has_missing) for line in numbers)
        hashes[rows] = _hashes(chain(_words(dataset, rows), bits))
    return hashes


def _bits(numbers: Floats, has_missing: bool) -> Words:
    """Readers differ in whether they keep the sign of a zero, and in which NaN they give."""
    numbers = np.where(np.isnan(numbers), np.nan, numbers) if has_missing else numbers
    return (numbers + 0.0).view(np.uint64)


def n_rows_if_pooled(dataset: Dataset, threads: int) -> int:
    """About how many rows would be counted if `find_repeats` never gave up early."""
    n_rows = dataset.n_rows
    n_distinct = n_rows if n_rows < _MIN_ROWS else round(dataset.n_distinct(threads))
    return n_rows if n_distinct > _MAX_DISTINCT * n_rows else n_distinct


def find_repeats(dataset: Dataset) -> Repeats | None:
    """The distinct rows, if it pays to count those alone and the first rows show as much."""
    n_rows = dataset.n_rows
    if n_rows < _MIN_ROWS:
        return None
    early = np.sort(_hashes(_words(dataset, slice(n_rows // _FIRST_PART))))
    if np.mean(early[1:] == early[:-1]) < _MIN_EARLY_REPEATS:
        return None
    words = _words(dataset, slice(None))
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


def _words(dataset: Dataset, rows: slice) -> list[Words]:
    """A few numbers for each of these rows, which are all equal only if the rows are."""
    codes, arities = dataset.codes[:, rows], np.maximum(dataset.arities, 1)
    if dataset.has_missing:
        missing = module_of(codes).asarray(arities[:, None].astype(np.uint8))
        codes, arities = np.minimum(codes, missing), arities + 1
    words = list(_as_digits(codes, arities))
    if dataset.intervened is None:
        return words
    return [*words, dataset.intervened[rows].astype(np.uint64)]


def _as_digits(codes: Codes, arities: Positions) -> Words:
    """[word, row]: each row's states as the digits of a few numbers."""
    byte_groups: list[list[int]] = [[]]
    capacity = 1
    for variable, arity in enumerate(arities.tolist()):
        # After the first, a variable with one state, as a number has here, would add nothing.
        if arity == 1 and byte_groups[-1]:
            continue
        if capacity * arity > 256:
            byte_groups.append([])
            capacity = 1
        byte_groups[-1].append(variable)
        capacity *= arity
    xp, n_rows = module_of(codes), codes.shape[1]
    words: Codes = xp.zeros((-(-len(byte_groups) // 8), n_rows, 8), dtype=np.uint8)
    for rows in row_slices(n_rows, _ROWS_AT_ONCE if xp is np else _ROWS_ON_DEVICE):
        report_progress()
        for place, (first, *others) in enumerate(byte_groups):
            digits = codes[first, rows].copy()
            for variable in others:
                digits *= np.uint8(arities[variable] & 255)
                digits += codes[variable, rows]
            words[place // 8, rows, place % 8] = digits
    return words.view(np.uint64)[:, :, 0]


def _hashes(words: Iterable[Words]) -> Words:
    hashes: Any = 0
    for word in words:
        hashes ^= word
        hashes *= _STIRRING
        hashes ^= hashes >> np.uint64(29)
    return cast(Words, hashes * _STIRRING)
