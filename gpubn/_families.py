"""Families (a child with its parents) by position: one at a time, and in batches."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions

# Positions of a variable's parents, ascending; those of every variable; and a child with its own.
Parents: TypeAlias = tuple[int, ...]
Dag: TypeAlias = Sequence[Parents]
Family: TypeAlias = tuple[int, Parents]


class Form(NamedTuple):
    """How a child depends on its parents."""

    # One regression with a term for each parent: linear, threshold or logistic, as the child needs.
    # Otherwise a table, or a linear regression for each combination of the nominal parents.
    is_additive: bool = False
    # The parents that enter an additive regression as curves, and not as lines.
    curved: Parents = ()


def with_parent(parents: Parents, parent: int) -> Parents:
    return tuple(sorted((*parents, parent)))


def without_parent(parents: Parents, parent: int) -> Parents:
    place = parents.index(parent)
    return parents[:place] + parents[place + 1 :]


def padded(sets: Sequence[Sequence[int]]) -> Positions:
    """A batch of sets: a row for each, filled up with -1."""
    width = max(map(len, sets), default=0)
    rows = [(*members, *(-1,) * (width - len(members))) for members in sets]
    return np.array(rows, dtype=np.int32).reshape(len(sets), width)


def unpadded(sets: Positions) -> list[Parents]:
    members, ends = tuple(sets[sets >= 0].tolist()), np.cumsum(set_sizes(sets)).tolist()
    return [members[start:end] for start, end in pairwise([0, *ends])]


def set_sizes(sets: Positions) -> Integers:
    # NumPy is slow to reduce along a short last axis.
    return np.asarray(np.greater_equal(sets.T, 0, order="C").sum(axis=0))


def trimmed(sets: Positions) -> Positions:
    """Without the columns that hold only padding."""
    width = sets.shape[1]
    while width and (sets[:, width - 1] < 0).all():
        width -= 1
    return np.ascontiguousarray(sets[:, :width])


def fit_order(children: Positions, parents: Positions, places: Floats | Integers) -> Flags:
    """For each family, whether all its parents have lower `places` than its child."""
    own, places = places.take(children), np.append(places, -1)
    fits = np.ones(len(children), dtype=np.bool_)
    for column in parents.T:
        fits &= places.take(column) < own
    return fits


def ascending(sets: Positions) -> Positions:
    """Each row sorted, with its padding last."""
    return np.sort(sets.astype(np.int32).view(np.uint32), axis=1).view(np.int32)


def less_one_parent(
    parents: Positions, is_kept: Flags | np.bool_ = np.False_
) -> tuple[Integers, Positions]:
    """Each set without each parent that need not be kept, and the row from which that comes."""
    rows, places = np.nonzero((parents >= 0) & ~is_kept)
    smaller = parents[rows]
    smaller[np.arange(len(rows)), places] = -1
    return rows, ascending(smaller)


def with_child_swapped(children: Positions, parents: Positions) -> tuple[Positions, Positions]:
    """Each family with each of its parents as the child instead."""
    rows, places = np.nonzero(parents >= 0)
    swapped = parents[rows]
    swapped[np.arange(len(rows)), places] = children[rows]
    return parents[rows, places], ascending(swapped)


def places_among(children: Positions | Integers) -> Integers:
    """Each family's place among those of its child. The children must be ascending."""
    return np.asarray(np.arange(len(children)) - np.searchsorted(children, children))


def as_batch(families: Sequence[Family]) -> tuple[Positions, Positions]:
    children = np.array([child for child, _ in families], dtype=np.int32)
    return children, padded([parents for _, parents in families])


class Families(NamedTuple):
    """A batch of families with their scores."""

    children: Positions
    parents: Positions
    scores: Integers

    def only(self, rows: Flags | Integers) -> "Families":
        return Families(self.children[rows], self.parents[rows], self.scores[rows])


def stacked_sets(parts: Sequence[Positions]) -> Positions:
    width = max(part.shape[1] for part in parts)
    sets, start = np.full((sum(map(len, parts)), width), -1, dtype=np.int32), 0
    for part in parts:
        sets[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return sets


def stacked(parts: Sequence[Families]) -> Families:
    return Families(
        np.concatenate([part.children for part in parts], dtype=np.int32),
        stacked_sets([part.parents for part in parts]),
        np.concatenate([part.scores for part in parts]),
    )


def distinct_sets(sets: Positions) -> tuple[Positions, Integers]:
    """The distinct rows of a batch, in ascending order, and each row's place among them."""
    keys, span = np.zeros(len(sets), dtype=np.int64), 1
    for column in sets.T:
        base = int(column.max(initial=0)) + 2
        if span * base >= 1 << 63:
            keys, span = np.unique(keys, return_inverse=True)[1], len(sets)
        keys, span = keys * base + (column + 1), span * base
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return sets[firsts], places


def equal_sets(sets: Positions) -> Iterator[tuple[Positions, Integers]]:
    """Each distinct row of a batch, with the places at which it stands."""
    if (sets == sets[:1]).all():  # The usual case, which needs no sorting.
        return ((own, np.arange(len(sets))) for own in sets[:1])
    distinct, places = distinct_sets(sets)
    groups = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places)))
    return zip(distinct, groups, strict=False)
