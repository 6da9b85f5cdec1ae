"""The factors over hidden states that are left when the hidden numbers are integrated out.

Families that hidden numbers join form a piece, which becomes one factor over all its hidden states
(Lerner 2002). Every other family is a factor by itself. Each row has factors of its own.
No case may be tilted, except by logistic families where the greatest density is asked for.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, numbered
from gpubn._network.inference.cases import Cases, n_combinations
from gpubn._network.inference.junction_tree import Scope
from gpubn._network.inference.normal import Normals
from gpubn._network.inference.propagation import ImpossibleError, Product
from gpubn._network.inference.values import CELLS_AT_ONCE, as_member, batches, log_densities
from gpubn._network.model import MAX_TABLE_CELLS, Model
from gpubn._progress import report_progress

# What a piece's factor holds: the integral over its numbers, or their greatest density.
Reduction = Literal["integral", "maximum"]


class Limits(NamedTuple):
    """How many cells a case may have in a factor, and in all its messages.

    A larger factor is left out.
    """

    family: int
    piece: int
    messages: int


QUERY_LIMITS = Limits(MAX_TABLE_CELLS, 1 << 14, 1 << 20)


def query_limits(model: Model) -> Limits:
    """A network with scales turns to sampling as soon as that is quicker."""
    return Limits(1 << 16, 1 << 12, 1 << 22) if model.has_scales else QUERY_LIMITS


def row_limits(model: Model) -> Limits:
    return (
        Limits(1 << 11, 1 << 9, 1 << 14) if model.has_scales else Limits(1 << 14, 1 << 12, 1 << 20)
    )


class Moments(NamedTuple):
    """Of a target, in each cell of the factors that hold its family. A state is its own mean."""

    cells: Integers
    means: Floats
    sds: Floats


class _Group(NamedTuple):
    # For each factor: its row, its cells, and the variables in its scope.
    rows: Integers
    sizes: Integers
    widths: Integers
    # For each of those variables in turn, the first varying fastest.
    members: Integers
    strides: Integers
    # For each cell.
    logs: Floats


class Factors:
    """Unless `split`, each row is a single piece, which is quicker if it has few combinations."""

    def __init__(
        self,
        cases: Cases,
        limits: Limits,
        reduction: Reduction,
        targets: Sequence[int] = (),
        *,
        split: bool,
    ) -> None:
        self.cases, self.is_split = cases, split
        self._limits, self._reduction = limits, reduction
        # For each row: the logarithm of its families with nothing hidden.
        self.constants = np.zeros(len(cases))
        # The rows from which a factor was left out.
        self.is_partial = np.zeros(len(cases), np.bool_)
        none, self._n_cells = np.zeros(0, np.int64), 0
        self._groups = [_Group(none, none, none, none, none, np.zeros(0))]
        self._moments = {at: [Moments(none, *np.zeros((2, 0)))] for at in targets}
        if split:
            pieces, sources, others = cases.pieces()
            self._add_pieces(pieces, sources)
            self._add_families(others)
        else:
            self._add_pieces(cases, np.arange(len(cases)))
        merged = _Group(*map(np.concatenate, zip(*self._groups, strict=True)))
        self.rows, self.sizes, self.widths, self.members, self.strides, self.logs = merged
        self.starts = np.cumsum(self.sizes) - self.sizes

    def moments(self, target: int) -> Moments:
        return Moments(*map(np.concatenate, zip(*self._moments[target], strict=True)))

    def product(self, kept: Scope = ()) -> Product:
        """Those of a single case, on their junction tree. A factor of one cell is left out."""
        model, listed, end = self.cases.model, self.members.tolist(), 0
        if self.constants[0] + self.logs[self.starts[self.widths == 0]].sum() == -np.inf:
            raise ImpossibleError
        scopes, logs = [], []
        for start, size, width in zip(self.starts, self.sizes, self.widths.tolist(), strict=True):
            if width:
                scopes.append(scope := tuple(listed[end : end + width][::-1]))
                logs.append(
                    self.logs[start : start + size].reshape([model.arities[x] for x in scope])
                )
                end += width
        return Product.of_logs(model.junction_tree(tuple(scopes), kept), logs)

    def _add_families(self, counted: Flags) -> None:
        cases, model = self.cases, self.cases.model
        is_constant = cases.complete.copy()
        is_constant[list(self._moments)] = False  # A target needs cells, even if it has one value.
        for child in np.flatnonzero(counted.any(axis=1)).tolist():
            if len(rows := np.flatnonzero(counted[child] & ~is_constant[child])):
                self._add_family(child, rows)
        self.constants += log_densities(model, cases.values, is_constant)

    def _add_family(self, child: int, rows: Integers) -> None:
        cases, model = self.cases, self.cases.model
        family = model.families[child]
        hidden = cases.hidden[np.array(family)[:, None], rows]
        sizes = n_combinations([model.arities[at] for at in family], hidden)
        fits = sizes <= self._limits.family
        self.is_partial[rows[~fits]] = True
        rows, hidden = rows[fits], hidden[:, fits]
        (owners, digits), lines = numbered(sizes[fits]), []
        digits = digits.astype(np.int32)
        for at, is_hidden in zip(family, hidden, strict=True):
            line = cases.values[at, rows]
            if arity := model.arities[at]:
                line = as_member(model, at, np.where(is_hidden, 0, line))
            line = line.take(owners)
            if is_hidden.any():
                bases = np.where(is_hidden, arity, 1).astype(np.int32).take(owners)
                digits, codes = np.divmod(digits, bases)
                line += codes.astype(np.uint8)
            lines.append(line)
        logs = model.conditionals[child].log_density(lines)
        if child in cases.evidence.likelihoods:
            logs += cases.evidence.log_likelihoods[child][lines[-1]]
        if child in self._moments:
            cells, zeros = self._n_cells + np.arange(len(logs)), np.zeros(len(logs))
            self._moments[child].append(Moments(cells, lines[-1] + zeros, zeros))
        self._add(rows, family, hidden, logs)

    def _add_pieces(self, pieces: Cases, sources: Integers) -> None:
        sizes, counts = pieces.n_numbers, pieces.n_combinations
        costs = counts * (len(pieces.values) + sizes**2)
        fits = (counts == 1) | ((costs <= 4 * CELLS_AT_ONCE) & (counts <= self._limits.piece))
        self.is_partial[sources[~fits]] = True
        kept = np.flatnonzero(fits)
        for part in batches(sizes[kept], costs[kept], CELLS_AT_ONCE):
            report_progress()
            batch = pieces if len(part) == len(pieces) else pieces.take(kept[part])
            logs, states = self._reduced(batch.with_every_state()[0]), batch.hidden_states
            self._add(sources[kept[part]], states, batch.hidden[states], logs)

    def _reduced(self, listed: Cases) -> Floats:
        """Each case's cell. The targets' moments are noted on the way."""
        normals = Normals(listed)
        if self._reduction == "maximum":
            return normals.modes()[1]
        for at, found in self._moments.items():
            if len(own := np.flatnonzero(listed.active[at])):
                found.append(
                    Moments(self._n_cells + own, normals.means[at, own], normals.sd(at)[own])
                )
        return normals.log_weights

    def _add(self, rows: Integers, members: Sequence[int], hidden: Flags, logs: Floats) -> None:
        """A factor for each row, over the members that `hidden[member, row]` marks."""
        arities = np.array([self.cases.model.arities[at] for at in members], np.int64)
        bases = np.where(hidden.T, arities, 1)
        strides = (np.cumprod(bases, axis=1) // bases)[hidden.T]
        scopes = np.array(members, np.int64)[np.nonzero(hidden.T)[1]]
        widths = np.count_nonzero(hidden, axis=0)
        self._groups.append(_Group(rows, bases.prod(axis=1), widths, scopes, strides, logs))
        self._n_cells += len(logs)
