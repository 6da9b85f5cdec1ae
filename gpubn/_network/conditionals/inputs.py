"""The rows of a regression as standardised columns, block by block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Floats
from gpubn._blocks import Blocks, then
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import Rows
from gpubn._network.conditionals.table import cell_counts
from gpubn._network.conditionals.terms import Term, Values


class Lines(NamedTuple):
    """One block."""

    # [column, row]
    matrix: Floats
    values: list[Values]
    weights: Floats

    @property
    def with_ones(self) -> Floats:
        return np.vstack([np.ones(len(self.weights)), self.matrix])


class Standard(NamedTuple):
    """How the columns were standardised. Those of states were left as they are."""

    centres: Floats
    scales: Floats

    def lines(self, terms: Sequence[Term], rows: Blocks[Rows]) -> Blocks[Lines]:
        """The columns of other rows."""
        return rows.cached(then(partial(_lines, terms), partial(_standardised, self)))

    def in_units(self, slopes: Floats, intercepts: Floats) -> Floats:
        """[regression, coefficient], from those of the first standardised columns."""
        n_columns = slopes.shape[1]
        raw = slopes / self.scales[:n_columns]
        return np.column_stack([intercepts - raw @ self.centres[:n_columns], raw])

    def standardised(self, coefficients: Floats) -> Floats:
        """The inverse of `in_units`, with the intercepts first."""
        intercepts, raw = coefficients[:, 0], coefficients[:, 1:]
        return np.column_stack([intercepts + raw @ self.centres, raw * self.scales])

    @property
    def units(self) -> Floats:
        """[coefficient, standardised coefficient]: `in_units` as a matrix."""
        identity = np.eye(len(self.scales) + 1)
        return self.in_units(identity[:, 1:], identity[:, 0]).T


class Summary(NamedTuple):
    """Of some rows."""

    n_rows: int
    total: float
    # Of each column.
    means: Floats
    sds: Floats
    # The weight of each of the child's states, if it has any.
    counts: Floats


class Inputs(NamedTuple):
    blocks: Blocks[Lines]
    standard: Standard
    summary: Summary

    @classmethod
    def of(cls, terms: Sequence[Term], rows: Blocks[Rows], n_states: int = 0) -> Self:
        """The terms are for the first of the rows' values. The last, the child, has `n_states`."""
        raw = rows.cached(partial(_lines, terms))
        summary = raw.summed(partial(_summary, n_states), add=_merged)
        is_number = np.array([not x.is_nominal for x in terms for _ in range(x.width)], np.bool_)
        scales = np.where(is_number & (summary.sds > 0), summary.sds, 1.0)
        standard = Standard(summary.means * is_number, scales)
        return cls(raw.cached(partial(_standardised, standard)), standard, summary)

    def blanked(self, n_columns: int) -> Self:
        """With zeros in so many of the first columns."""
        return self._replace(blocks=self.blocks.cached(partial(_blanked, n_columns)))


def _lines(terms: Sequence[Term], rows: Rows) -> Lines:
    n_columns, n_rows = sum(term.width for term in terms), len(rows.weights)
    work = f"A regression on {n_columns:,} columns of {n_rows:,} rows"
    require_memory(32.0 * n_columns * n_rows, work, "Use fewer rows, parents or states.")
    parts = [term.columns(own) for term, own in zip(terms, rows.values, strict=False)]
    return Lines(np.concatenate([np.empty((0, n_rows)), *parts]), *rows)


def _summary(n_states: int, lines: Lines) -> Summary:
    matrix, values, weights = lines
    counts = cell_counts(values[-1:], [n_states], weights) if n_states else np.zeros(0)
    if not (total := float(weights.sum())):
        return Summary(0, 0.0, np.zeros(len(matrix)), np.zeros(len(matrix)), counts)
    shares, moved = weights / total, matrix - matrix[:, :1]
    # Shares of the range, so that no square overflows or vanishes.
    spans = np.maximum(moved.max(axis=1), -moved.min(axis=1))
    spans[spans == 0] = 1.0
    moved /= spans[:, None]
    moved -= (means := moved @ shares)[:, None]
    sds = np.sqrt(np.square(moved, out=moved) @ shares) * spans
    return Summary(len(weights), total, matrix[:, 0] + means * spans, sds, counts)


def _merged(one: Summary, other: Summary) -> Summary:
    if not (one.total and other.total):
        return one if one.total else other
    total, gaps = one.total + other.total, other.means - one.means
    a, b = np.sqrt([one.total / total, other.total / total])
    sds = np.hypot(np.hypot(a * one.sds, b * other.sds), a * b * gaps)
    means = one.means + gaps * (other.total / total)
    return Summary(one.n_rows + other.n_rows, total, means, sds, one.counts + other.counts)


def _standardised(standard: Standard, lines: Lines) -> Lines:
    """In place, since nothing else has these columns."""
    lines.matrix[:] -= standard.centres[:, None]
    lines.matrix[:] /= standard.scales[:, None]
    return lines


def _blanked(n_columns: int, lines: Lines) -> Lines:
    lines.matrix[:n_columns] = 0
    return lines
