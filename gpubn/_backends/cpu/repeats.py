"""Finding rows that repeat, so that each is counted once and with a weight."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Integers
from gpubn._backends.cpu.layout import Packed, Rows
from gpubn._jit import at, kernel, signed

# Weights cost something, so a table is left alone if it is short or if its rows mostly differ.
_FEWEST_ROWS, _MOST_DISTINCT = 16_000, 0.6
# The search is given up if the first part of the table shows next to no repeats.
_FIRST_PART, _FEWEST_EARLY_REPEATS = 16, 0.02
_STIRRING = 0x1E3779B97F4A7C15


class Repeats(NamedTuple):
    # A row of each kind. The commonest come first, which keeps a weight's high bits together.
    examples: Rows
    # The number of each row's kind, and the number of each example's.
    kinds: Rows
    order: Integers

    def pooled(self, weights: Integers | None) -> Integers:
        """The weight behind each example. Sums stay below 2^53, so floats hold them exactly."""
        return np.bincount(self.kinds, weights)[self.order].astype(np.int64)


def find_repeats(packed: Packed) -> Repeats | None:
    n_rows = packed.codes.shape[1]
    if n_rows < _FEWEST_ROWS or not packed.rows.size:
        return None
    slots = np.zeros(1 << n_rows.bit_length(), dtype=np.uint32)
    kinds, examples = np.empty((2, n_rows), dtype=np.uint32)
    early = n_rows // _FIRST_PART
    n_kinds = 0
    for first, last, share in (
        (0, early, 1 - _FEWEST_EARLY_REPEATS),
        (early, n_rows, _MOST_DISTINCT),
    ):
        most = int(share * last)
        n_kinds = _number_rows(packed.rows, first, last, most, slots, kinds, examples, n_kinds)
        if n_kinds > most:
            return None
    lengths = np.frexp(np.bincount(kinds))[1].astype(np.int8)
    order = np.argsort(-lengths, kind="stable")
    return Repeats(examples[order], kinds.copy(), order)


@kernel
def _number_rows(
    rows: Integers,
    first: int,
    last: int,
    most: int,
    slots: Rows,
    kinds: Rows,
    examples: Rows,
    n_kinds: int,
) -> int:
    """Go on filling a hash table of bit rows, until it holds more than `most` kinds."""
    for row in range(at(first), at(last)):
        stirred = 0
        for chunk in range(rows.shape[0]):
            for word in range(rows.shape[2]):
                stirred = (stirred ^ rows[chunk, row, word]) * _STIRRING
                stirred = (stirred ^ stirred >> 32 & 0xFFFFFFFF) * _STIRRING
        slot = stirred >> 31
        while True:
            slot = slot + 1 & len(slots) - 1
            # A slot holds a kind's number plus one, or 0.
            kind = signed(slots[at(slot)]) - 1
            if kind < 0:
                kind, examples[at(n_kinds)] = n_kinds, row
                slots[at(slot)] = n_kinds = n_kinds + 1
                break
            example, differences = examples[at(kind)], 0
            for chunk in range(rows.shape[0]):
                for word in range(rows.shape[2]):
                    differences |= rows[chunk, row, word] ^ rows[chunk, example, word]
            if not differences:
                break
        kinds[row] = kind
        if n_kinds > most:
            break
    return n_kinds
