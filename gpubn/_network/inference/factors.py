"""The factors over hidden states that are left when the hidden numbers are integrated out.

Families that hidden numbers join form a piece, which becomes one factor over all its hidden states
(Lerner 2002). Every other family is a factor by itself. Each row has factors of its own.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._network.inference.cases import Cases, n_combinations, numbered
from gpubn._network.inference.junction_tree import Scope
from gpubn._network.inference.normal import WIDE_EVERY, Normals
from gpubn._network.inference.propagation import ImpossibleError, Product
from gpubn._network.inference.values import batches, log_densities
from gpubn._network.model import MAX_TABLE_CELLS
from gpubn._progress import report_progress

# What a piece's factor holds: the integral over its numbers, by quadrature if it is tilted;
# Laplace's approximation of that; or the greatest density.
Reduction = Literal["integral", "laplace", "maximum"]

CELLS_AT_ONCE = 1 << 21
# The cases of a tilted piece share so many points, but each has at least so many.
_POINTS, _LEAST_POINTS = 128, 16


class Limits(NamedTuple):
    """How many cells a case may have in a factor, and in all its messages.

    A larger factor is left out.
    """

    family: int
    piece: int
    messages: int


QUERY_LIMITS = Limits(MAX_TABLE_CELLS, 1 << 14, 1 << 20)
ROW_LIMITS = Limits(1 << 14, 1 << 12, 1 << 20)
NO_FACTORS = Limits(0, 0, 0)


class Moments(NamedTuple):
    """Of a target, in each cell of the factors that hold its family. A state is its own mean."""

    cells: Integers
    means: Floats
    sds: Floats
    # The standard error of each mean.
    errors: Floats


class _Group(NamedTuple):
    # For each factor: its row, its cells, and the variables in its scope.
    rows: Integers
    sizes: Integers
    widths: Integers
    # For each of those variables in turn, the first varying fastest.
    members: Integers
    strides: Integers
    # For each cell: its logarithm, and the standard error of that.
    logs: Floats
    errors: Floats


class Factors:
    """Unless `split`, each row is a single piece, which is quicker if it has few combinations.

    Where a piece or a family was left out, `stand_ins[variable][row, state]` are further factors.
    Quadrature takes `fineness` times its usual points.
    """

    def __init__(
        self,
        cases: Cases,
        limits: Limits,
        reduction: Reduction,
        targets: Sequence[int] = (),
        *,
        split: bool,
        stand_ins: Mapping[int, Floats] | None = None,
        fineness: int = 1,
    ) -> None:
        self.cases, self.is_split = cases, split
        self._limits, self._reduction, self._fineness = limits, reduction, fineness
        # For each row: the logarithm of its families with nothing hidden.
        self.constants = np.zeros(len(cases))
        # The rows from which a factor was left out.
        self.is_partial = np.zeros(len(cases), np.bool_)
        self._is_left_out = np.zeros_like(cases.active)
        none, self._n_cells = np.zeros(0, np.int64), 0
        self._groups = [_Group(none, none, none, none, none, np.zeros(0), np.zeros(0))]
        self._moments = {at: [Moments(none, *np.zeros((3, 0)))] for at in targets}
        if split:
            pieces, sources, others = cases.pieces()
            self._add_pieces(pieces, sources)
            self._add_families(others)
        else:
            self._add_pieces(cases, np.arange(len(cases)))
        for at, logs in (stand_ins or {}).items():
            # A variable whose own family was left out is better drawn from that, afterwards.
            rows = np.flatnonzero(cases.hidden[at] & self.is_partial & ~self._is_left_out[at])
            own = logs[rows].ravel()
            self._add(rows, [at], cases.hidden[[at]][:, rows], own, np.zeros(len(own)))
        merged = _Group(*map(np.concatenate, zip(*self._groups, strict=True)))
        self.rows, self.sizes, self.widths, self.members, self.strides = merged[:5]
        self.logs, self.errors = merged.logs, merged.errors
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
        self.is_partial[rows[~fits]] = self._is_left_out[child, rows[~fits]] = True
        rows, hidden = rows[fits], hidden[:, fits]
        (owners, digits), lines = numbered(sizes[fits]), []
        digits = digits.astype(np.int32)
        for at, is_hidden in zip(family, hidden, strict=True):
            line = cases.values[at, rows]
            if arity := model.arities[at]:
                line = np.where(is_hidden, 0, line).astype(np.uint8)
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
            self._moments[child].append(Moments(cells, lines[-1] + zeros, zeros, zeros))
        self._add(rows, family, hidden, logs, np.zeros(len(logs)))

    def _add_pieces(self, pieces: Cases, sources: Integers) -> None:
        sizes, counts = pieces.n_numbers, pieces.n_combinations
        n_points = np.ones_like(sizes)
        if self._reduction == "integral":
            shared = _POINTS >> np.minimum(np.frexp(counts - 1)[1], 30)
            least = np.maximum(_LEAST_POINTS, WIDE_EVERY * (sizes + 1))
            n_points = np.where(pieces.is_tilted, self._fineness * np.maximum(shared, least), 1)
        costs = counts * (len(pieces.values) * n_points + sizes**2)
        fits = (counts == 1) | (costs <= 4 * CELLS_AT_ONCE)
        fits &= counts * np.maximum(n_points // 4, 1) <= np.maximum(self._limits.piece, n_points)
        self.is_partial[sources[~fits]] = True
        kept = np.flatnonzero(fits)
        kinds = sizes * (n_points.max(initial=0) + 1) + n_points
        for part in batches(kinds[kept], costs[kept], CELLS_AT_ONCE):
            report_progress()
            batch = pieces if len(part) == len(pieces) else pieces.take(kept[part])
            logs, errors = self._reduced(batch.with_every_state()[0], int(n_points[kept[part[0]]]))
            states = batch.hidden_states
            self._add(sources[kept[part]], states, batch.hidden[states], logs, errors)

    def _reduced(self, listed: Cases, n_points: int) -> tuple[Floats, Floats]:
        """Each case's cell and its standard error. The targets' moments are noted on the way."""
        exact = np.zeros(len(listed))
        if self._reduction == "maximum":
            return Normals(listed, tolerance=1e-12).modes()[1], exact
        normals = Normals(listed)
        held = {at: x for at in self._moments if len(x := np.flatnonzero(listed.active[at]))}
        if n_points == 1:
            for at, own in held.items():
                means, sds = normals.means[at, own], normals.sd(at)[own]
                self._moments[at].append(Moments(self._n_cells + own, means, sds, exact[own]))
            return normals.laplace_weights(), exact
        values, logs = normals.quadrature(n_points)
        tops = logs.max(axis=1)
        with np.errstate(invalid="ignore"):
            shares = np.where(tops[:, None] > -np.inf, np.exp(logs - tops[:, None]), 1.0)
        totals = shares.sum(axis=1)
        shares /= totals[:, None]
        # The points integrate a quadratic exactly, so the error comes from uneven weights, and
        # from the tail beyond the last point, in which a steep tilt can hide.
        strata = np.split(shares, [n_points // WIDE_EVERY], axis=1)
        uneven = np.hstack([own - own.mean(axis=1, keepdims=True) for own in strata]) ** 2
        for at, own in held.items():
            numbers, weights = values[at].reshape(logs.shape)[own], shares[own]
            means = numbers[:, 0] + (weights * (numbers - numbers[:, :1])).sum(axis=1)
            squares = (numbers - means[:, None]) ** 2
            sds, errors = np.sqrt([(x * squares).sum(axis=1) for x in (weights, uneven[own])])
            errors = np.maximum(errors, sds / n_points)
            self._moments[at].append(Moments(self._n_cells + own, means, sds, errors))
        errors = np.maximum(np.sqrt(uneven.sum(axis=1)), 0.5 / n_points)
        return tops + np.log(totals / n_points), errors

    def _add(
        self, rows: Integers, members: Sequence[int], hidden: Flags, logs: Floats, errors: Floats
    ) -> None:
        """A factor for each row, over the members that `hidden[member, row]` marks."""
        arities = np.array([self.cases.model.arities[at] for at in members], np.int64)
        bases = np.where(hidden.T, arities, 1)
        strides = (np.cumprod(bases, axis=1) // bases)[hidden.T]
        scopes = np.array(members, np.int64)[np.nonzero(hidden.T)[1]]
        widths = np.count_nonzero(hidden, axis=0)
        self._groups.append(_Group(rows, bases.prod(axis=1), widths, scopes, strides, logs, errors))
        self._n_cells += len(logs)
