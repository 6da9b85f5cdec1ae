"""Random numbers that depend on a key for each row, and not on where the row stands."""

import math
from typing import Any, cast

import numpy as np

from gpubn._arrays import Floats, Integers, Words

_STEP = np.uint64(0x9E3779B97F4A7C15)


class RowRandom:
    """It stands in for a NumPy generator, for one call that asks equally much for each row."""

    def __init__(self, keys: Words, *labels: int) -> None:
        """Other labels give other numbers."""
        stream = np.zeros(1, np.uint64)
        for label in labels:
            stream = mixed(stream + _STEP + np.uint64(label % 2**64))
        self.keys = mixed(keys ^ stream)

    def random(self, size: Any) -> Floats:
        n_each = math.prod(np.atleast_1d(size).tolist()) // max(len(self.keys), 1)
        words = mixed(np.add.outer(self.keys, _STEP * np.arange(n_each, dtype=np.uint64)))
        words >>= np.uint64(12)
        return np.asarray((words.view(np.int64) + 0.5) * 2.0**-52).reshape(size)

    def standard_normal(self, size: Any) -> Floats:
        from scipy.special import ndtri

        return np.asarray(ndtri(self.random(size)))

    def integers(self, high: int, size: Any) -> Integers:
        return (self.random(size) * high).astype(np.int64)


def generator(keys: Words | None, *labels: int) -> np.random.Generator:
    """NumPy's own where the rows have no keys. Each draw must go through `for_rows`."""
    if keys is None:
        return np.random.default_rng(labels)
    return cast(np.random.Generator, RowRandom(keys, *labels))


def for_rows(rng: np.random.Generator, rows: Integers | slice, *labels: int) -> np.random.Generator:
    """For one draw for these of the rows. No two draws from `rng` may have the same labels."""
    own: object = rng
    return generator(own.keys[rows], *labels) if isinstance(own, RowRandom) else rng


def mixed(words: Words) -> Words:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014), in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
