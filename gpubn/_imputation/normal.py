"""One normal distribution for all columns, fitted by EM. It is the network with every edge.

Its regressions are shrunk, each slope by how little its column says of the others. So weak
predictors stay, useless ones fade, and a table may have more columns than rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Flags, Floats, Integers
from gpubn._progress import report_progress

# EM ends when nothing moves by more than this share of a standard error.
_SETTLED, _MAX_STEPS = 0.1, 50
_LEAST_PENALTY, _MAX_PENALTY, _PENALTY_STEPS, _MAX_LEVERAGE = 1e-7, 100.0, 3, 0.5
# A penalty starts as if from so many regressions, and a curve's so many times higher.
_LEANING, _CURVES_LEANING, _CURVES, _CAUTION = 3.0, 0.3, 5.0, 6.0
_CELLS_AT_ONCE = 1 << 17


class Belief(NamedTuple):
    """About one variable's columns: their means [row, column], and covariances in each row."""

    means: Floats
    covariances: Floats


class _Block(NamedTuple):
    rows: Integers
    # [row, place]: the columns that a row lacks, in order, and then places beyond the last column.
    lacking: Integers
    # [row, column], less the mean. A missing cell has its expected value.
    cells: Floats
    # [row, place, place]
    covariances: Floats


class Normal(NamedTuple):
    """`cells[row, column]` are standardised. Those of one variable are missing together."""

    # The columns of each variable.
    spans: list[slice]
    # Whether each column is a score or a contrast of labels, and no part of a curve.
    is_line: Flags
    mean: Floats
    covariance: Floats
    precision: Floats
    # What is added to each column's variance, as in ridge regression.
    penalties: Floats
    # The share of a row's residual that the fit to that same row takes away, on average.
    leverage: float = 0.0

    @classmethod
    def of(cls, spans: list[slice], is_line: Flags, cells: Floats, weights: Floats) -> Normal:
        """The lines are fitted first, or a curve would learn the poor guesses of EM's start."""
        size = len(is_line)
        mean, covariance, penalties = np.zeros(size), np.eye(size), np.full(size, 0.1)
        if not is_line.all():
            ends = np.append(0, np.cumsum(is_line)).tolist()
            narrow = [slice(ends[span.start], ends[span.stop]) for span in spans]
            lines = cls.of(narrow, is_line[is_line], cells[:, is_line], weights)
            mean[is_line], penalties[is_line] = lines.mean, lines.penalties
            covariance[np.ix_(is_line, is_line)] = lines.covariance
        precision = np.asarray(np.linalg.inv(covariance), np.float64)
        return cls(spans, is_line, mean, covariance, precision, penalties).fit(cells, weights)

    def fit(self, cells: Floats, weights: Floats, *, tunes: bool = True) -> Normal:
        """EM from this start, which also `tunes` the penalties."""
        normal, total = self, weights.sum()
        missing_shares = weights @ np.isnan(cells) / total
        for _ in range(_MAX_STEPS):
            last, (mean, scatter) = normal, normal._moments(cells, weights / total)
            # The missing cells brought the last penalties with them.
            penalties, carried = last.penalties, last.penalties * missing_shares
            scatter -= np.diag(carried)
            for _ in range(_PENALTY_STEPS * tunes):
                penalties = np.maximum(self._tuned(penalties, scatter, total), carried)
            covariance = scatter + np.diag(penalties)
            precision = np.asarray(np.linalg.inv(covariance), np.float64)
            leverage = min((1 - penalties * precision.diagonal()).sum() / total, _MAX_LEVERAGE)
            normal = Normal(*self[:2], mean, covariance, precision, penalties, leverage)
            moves = np.append(mean - last.mean, np.triu(covariance - last.covariance, 1))
            if np.abs(moves).max(initial=0) < _SETTLED / np.sqrt(total):
                break
        return normal

    def marginal(self, at: int) -> Belief:
        span = self.spans[at]
        return Belief(self.mean[None, span], self.covariance[None, span, span])

    def expected(self, cells: Floats) -> Floats:
        filled = np.empty_like(cells)
        for block in self._blocks(cells):
            filled[block.rows] = self.mean + block.cells
        return filled

    def relevances(self) -> Floats:
        """[variable, other]: their squared correlations, plain and partial, each averaging 1."""
        owners = np.array([np.arange(len(self.mean)) >= x.start for x in self.spans], np.float64)
        owners = (owners - np.pad(owners[1:], ((0, 1), (0, 0)))) * self.is_line
        found = np.diag(np.full(len(owners), np.nan))
        for matrix in (self.covariance, self.precision):
            squares = owners @ _squared_correlations(matrix) @ owners.T
            np.fill_diagonal(squares, 0)
            found += squares / (squares.mean(axis=1, keepdims=True) + 1e-12)
        return found

    def beliefs(self, cells: Floats, wanted: Mapping[int, Flags]) -> dict[int, Belief]:
        """What the other variables say of each wanted one in these rows, which may have it too."""
        found, numbers = {}, {at: np.cumsum(rows) - 1 for at, rows in wanted.items()}
        for at, is_wanted in wanted.items():
            shape = np.count_nonzero(is_wanted), len(self.mean[self.spans[at]])
            found[at] = Belief(np.empty(shape), np.empty((*shape, shape[1])))
        for rows, lacking, filled, covariances in self._blocks(cells):
            pulls, is_real = filled @ self.precision, lacking[..., None] < len(self.mean)
            links = self.precision.take(lacking, 0, mode="clip") * is_real
            moves = covariances @ links
            for at, is_wanted in wanted.items():
                span, kept = self.spans[at], np.flatnonzero(is_wanted[rows])
                own, places = _places(lacking[kept], span)
                means = self.mean[span] + filled[kept, span]
                # The row's missing columns take their share out of the precision.
                explained = links[kept, :, span].mT @ moves[kept, :, span]
                explained[own] = 0
                spreads = np.linalg.inv(self.precision[span, span] - explained)
                means -= (spreads @ pulls[kept, span, None])[..., 0]
                spreads[own] = covariances[
                    kept[own, None, None], places[..., None], places[:, None]
                ]
                for whole, part in zip(found[at], (means, spreads), strict=True):
                    whole[numbers[at][rows[kept]]] = part
        return found

    def draw(self, cells: Floats, choose: Callable[[int, Integers, Belief], Floats]) -> None:
        """Each row's missing variables in turn, given those before. `choose` gives their cells."""
        for rows, lacking, filled, covariances in self._blocks(cells):
            roots, noise = np.linalg.cholesky(covariances), np.zeros(lacking.shape)
            for at, span in enumerate(self.spans):
                own, places = _places(lacking, span)
                if places.size:
                    lines = roots[own[:, None], places]
                    root = np.take_along_axis(lines, places[:, None], axis=2)
                    means = self.mean[span] + filled[own, span]
                    means += (lines @ noise[own, :, None])[..., 0]
                    left = choose(at, rows[own], Belief(means, root @ root.mT)) - means
                    noise[own[:, None], places] = np.linalg.solve(root, left[..., None])[..., 0]

    def _moments(self, cells: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """The expected mean and covariance."""
        size = cells.shape[1]
        shift, products = np.zeros(size), np.zeros((size, size))
        for rows, lacking, filled, covariances in self._blocks(cells):
            shift += shares[rows] @ filled
            products += (filled.T * shares[rows]) @ filled
            covariances *= (shares[rows, None] * (lacking < size))[..., None]
            places = np.minimum(lacking, size - 1)
            pairs = places[..., None] * size + places[:, None]
            np.add.at(products.reshape(-1), pairs.ravel(), covariances.ravel())
        return self.mean + shift, products - np.outer(shift, shift)

    def _tuned(self, penalties: Floats, scatter: Floats, n_rows: float) -> Floats:
        """A step of MacKay's (1992) rule for a ridge penalty, over all regressions on a column.

        A penalty is in proportion to what other variables leave of the column, so a close relation
        is hardly shrunk.
        """
        precision, is_line = np.linalg.inv(scatter + np.diag(penalties)), self.is_line
        used, squares = 1 - penalties * precision.diagonal(), _squared_correlations(precision)
        found = np.empty((3, len(scatter)))
        left, gains, counts = found
        for span in (x for x in self.spans if x.stop > x.start):
            squares[span, span] = 0
            left[span] = np.linalg.inv(precision[span, span]).diagonal() - penalties[span]
            gains[span] = squares[span] @ is_line
            counts[span] = used[span] * (is_line.sum() - is_line[span].sum())
            if is_line[span].all():  # The contrasts of a label are shrunk alike.
                found[:, span] = found[:, span].mean(axis=1, keepdims=True)
        # Each penalty, in rows, leans towards that of all lines. A curve must show more.
        common = (counts[is_line].sum() + 1) / (gains[is_line].sum() + 0.2)
        of_lines = (counts + _LEANING) / (gains + _LEANING / common)
        of_curves = (counts + _CURVES_LEANING) / (gains + _CURVES_LEANING / (_CURVES * common))
        rows = np.where(is_line, of_lines, _CAUTION * of_curves)
        return np.asarray(np.clip(rows * left / n_rows, _LEAST_PENALTY, _MAX_PENALTY))

    def _blocks(self, cells: Floats) -> Iterator[_Block]:
        """Rows that lack about equally many columns, each given what it has."""
        size, is_missing = cells.shape[1], np.isnan(cells)
        counts = is_missing.sum(axis=1)
        order = np.argsort(counts, kind="stable")
        most, costs = (
            counts.max(initial=0),
            (counts[order] + 1) * (counts[order] + size // 8) + size,
        )
        precision = np.eye(size + most)
        precision[:size, :size] = self.precision
        ends = np.flatnonzero(np.diff(np.cumsum(costs) // _CELLS_AT_ONCE)) + 1
        for rows in np.split(order, ends):
            report_progress()
            places = np.arange(counts[rows].max(initial=0))
            lacking = np.argsort(~is_missing[rows], axis=1, kind="stable")[:, places]
            lacking = np.where(places < counts[rows, None], lacking, size + places)
            covariances = np.linalg.inv(precision[lacking[..., None], lacking[:, None]])
            filled = np.zeros((len(rows), size + most))
            filled[:, :size] = np.where(is_missing[rows], 0, cells[rows] - self.mean)
            pulls = np.take_along_axis(filled @ precision, lacking, axis=1)
            np.put_along_axis(filled, lacking, -(covariances @ pulls[..., None])[..., 0], axis=1)
            yield _Block(rows, lacking, filled[:, :size], np.asarray(covariances, np.float64))


def _places(lacking: Integers, span: slice) -> tuple[Integers, Integers]:
    """The rows that lack a variable, and [row, column] its places in them."""
    rows, firsts = np.nonzero(lacking == span.start)
    return rows, firsts[:, None] + np.arange(span.stop - span.start)


def _squared_correlations(matrix: NDArray[np.floating]) -> Floats:
    return np.asarray(matrix**2 / np.outer(matrix.diagonal(), matrix.diagonal()))
