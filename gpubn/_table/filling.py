"""Filling missing values from the other rows of a group, whatever the order of rows and columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpubn._arrays import Codes, Floats, Integers, distinct_rows
from gpubn._errors import GpubnError
from gpubn._notes import Level, Note
from gpubn._table.encoding import encode_row
from gpubn._table.variable import MISSING_CODE

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

_PAIRS_AT_ONCE = 1 << 19
MAX_COMPARISONS = 10**12


def fill_in_place(dataset: Dataset) -> list[Note]:
    """Fill the codes and the numbers by the schema's policy, `marginal` or `nearest`."""
    schema = dataset.schema
    groups = np.zeros(dataset.n_rows, np.uint8) if dataset.group is None else dataset.group.codes
    if dataset.continuous:
        return _fill_through_bins(dataset, groups)
    if schema.missing == "nearest":
        given = {name: state for name, state in schema.reference if name in dataset.index}
        reference = encode_row(dataset.variables, given, "reference")
        for group in np.unique(groups):
            _copy_nearest(dataset, np.flatnonzero(groups == group), reference)
    incomplete = np.flatnonzero(dataset.codes.max(axis=0) == MISSING_CODE)
    if not len(incomplete):
        return []
    _draw(dataset, _by_content(dataset, groups, incomplete), groups, schema.seed)
    text = (
        f"Missing values were drawn as under 'marginal' in {len(incomplete):,} rows with no "
        "complete row to copy from."
    )
    return [Note(text, "missing", Level.DOUBT)] if schema.missing == "nearest" else []


def _fill_through_bins(dataset: Dataset, groups: Codes) -> list[Note]:
    """Fill a copy with bins for numbers, then draw each number from those of its bin and group."""
    rows = _by_content(dataset, groups, np.arange(dataset.n_rows))
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    binned, random = dataset.in_octiles(), np.random.default_rng(dataset.schema.seed)
    notes = fill_in_place(binned)
    dataset.codes[:] = binned.codes
    for at in dataset.continuous:
        numbers, bins = dataset.numbers_of(at), dataset.codes[at]
        takers, donors = rows[np.isnan(numbers[rows])], rows[~np.isnan(numbers[rows])]
        for group, code in np.unique([groups[takers], bins[takers]], axis=1).T:
            alike = donors[bins[donors] == code]
            alike = own if len(own := alike[groups[alike] == group]) else alike
            chosen = takers[(groups[takers] == group) & (bins[takers] == code)]
            shares = weights[alike] / weights[alike].sum()
            numbers[chosen] = random.choice(numbers[alike], len(chosen), p=shares)
        bins[:] = 0
    return notes


def _by_content(dataset: Dataset, groups: Codes, rows: Integers) -> Integers:
    """`rows` in an order that depends only on what they hold."""
    extras = [key[rows] for key in (groups, dataset.weights, dataset.intervened) if key is not None]
    extras += [] if dataset.numbers is None else list(dataset.numbers[:, rows])
    return rows[np.lexsort([*extras, *(column[rows] for column in dataset.codes)])]


def _draw(dataset: Dataset, rows: Integers, groups: Codes, seed: int) -> None:
    random = np.random.default_rng(seed)
    for variable, codes in zip(dataset.variables, dataset.codes, strict=True):
        lacking = rows[codes[rows] == MISSING_CODE]
        if not len(lacking):
            continue
        cells = groups.astype(np.int32) * 256 + codes
        counts = np.bincount(cells, dataset.weights, 256 * (int(groups.max()) + 1))
        counts = counts.reshape(-1, 256)[:, : variable.arity]
        if not counts.any():
            raise GpubnError(
                f"Column {variable.name!r} has no value to fill its missing ones from. "
                "Leave it out with drop= or max_missing_share=."
            )
        for group in np.unique(groups[lacking]):
            own = counts[group] if counts[group].any() else counts.sum(axis=0)
            chosen = lacking[groups[lacking] == group]
            codes[chosen] = random.choice(variable.arity, len(chosen), p=own / own.sum())


def _distinct(codes: Codes) -> tuple[Codes, Integers]:
    """The distinct rows of a (variables, rows) array, sorted, and which of them each row is."""
    firsts, which = distinct_rows(codes)
    return codes.take(firsts, axis=1), which


def _copy_nearest(dataset: Dataset, rows: Integers, reference: Codes) -> None:
    is_incomplete = dataset.codes[:, rows].max(axis=0) == MISSING_CODE
    complete, incomplete = rows[~is_incomplete], rows[is_incomplete]
    if not len(complete) or not len(incomplete):
        return
    donors, which = _distinct(dataset.codes[:, complete])
    weights: Floats | None = None if dataset.weights is None else dataset.weights[complete]
    # Of equally near rows the commonest wins. Rounding hides the order in which floats were added.
    donors = donors.take(np.argsort(-np.bincount(which, weights).round(6), kind="stable"), axis=1)
    takers, which = _distinct(dataset.codes[:, incomplete])
    if takers.shape[1] * donors.size > MAX_COMPARISONS:
        raise GpubnError(
            f"missing='nearest' would compare {takers.shape[1]:,} rows with {donors.shape[1]:,} "
            "others each. Split them with group=, or choose missing='marginal' or 'em'."
        )
    step = max(1, _PAIRS_AT_ONCE // donors.shape[1])
    for start in range(0, takers.shape[1], step):
        block = takers[:, start : start + step]
        np.copyto(block, donors[:, _nearest(block, donors, reference)], where=block == MISSING_CODE)
    dataset.codes[:, incomplete] = takers[:, which]


def _nearest(takers: Codes, donors: Codes, reference: Codes) -> Integers:
    """For each taker, the first of the nearest donors over the cells that the taker has."""
    matches = np.zeros((takers.shape[1], donors.shape[1]), np.min_scalar_type(len(takers)))
    for own, theirs in zip(takers, donors, strict=True):
        matches += (own[:, None] == theirs).view(np.uint8)
    if (reference == MISSING_CODE).all():
        return np.asarray(matches.argmax(axis=1))
    compared = (takers != MISSING_CODE) & (reference != MISSING_CODE)[:, None]
    own = (compared & (takers != reference[:, None])).sum(axis=0)
    theirs = compared.T.astype(np.float32) @ (donors != reference[:, None]).astype(np.float32)
    return np.asarray((np.abs(theirs - own[:, None]) * (len(takers) + 1) - matches).argmin(axis=1))
