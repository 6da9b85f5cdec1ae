"""Additive regressions of a batch of families, from one covariance matrix and no rows."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._regression.batches import batches
from gpubn._regression.design import Design
from gpubn._regression.elimination import eliminate, submatrices


class Determinants(NamedTuple):
    """Logarithms. The family's determinant is the product of the two."""

    # Of the parents' covariance.
    parents: Floats
    # Of the child's covariance given the parents: for a continuous child, its residual variance.
    residual: Floats


class Regressions:
    def __init__(self, design: Design, covariance: Floats, floors: Floats) -> None:
        """`floors` holds the least variance of each column of the design."""
        self._design, self._covariance = design, covariance
        self._floors = floors

    def families(self, children: Positions, parents: Positions) -> Determinants:
        design = self._design
        given, own = design.columns_of(parents), design.columns_of(children[:, None])
        found = Determinants(np.empty(len(children)), np.empty(len(children)))
        for part in batches(len(children), (given.shape[1] + own.shape[1]) ** 2):
            left, pivots = self._left(own[part], given[part])
            found.parents[part] = np.log(pivots).sum(axis=-1)
            found.residual[part] = self._log_determinant(left, own[part])
        return found

    def residuals(self, variables: Positions, given: Positions) -> Floats:
        """[b, i, j]: the covariance of the columns of `variables[b]`, given those of `given[b]`."""
        design = self._design
        given, own = design.columns_of(given), design.columns_of(variables)
        found = np.empty((*own.shape, own.shape[1]))
        for part in batches(len(own), (given.shape[1] + own.shape[1]) ** 2):
            found[part] = self._left(own[part], given[part])[0]
        return found

    def additions(self, children: Positions, parents: Positions) -> Determinants:
        """[b, y] is for family b with y too. It means nothing where y is a member or constant."""
        design = self._design
        given, own = design.columns_of(parents), design.columns_of(children[:, None])
        shape = len(children), design.n
        found = Determinants(np.zeros(shape), np.zeros(shape))
        cells = design.n_columns * (given.shape[1] + own.shape[1] + int(design.widths.max()))
        for part in batches(len(children), cells):
            columns, child = given[part], own[part]
            factor, pivots = self._eliminate(columns, self._covariance[columns])
            of_child = np.take_along_axis(factor, child[:, None, :], axis=2)
            # What the parents leave of the child's covariance with every column, and with itself.
            with_child = self._covariance[child] - np.swapaxes(of_child, 1, 2) @ factor
            left = np.take_along_axis(with_child, child[:, None, :], axis=2)
            before = np.log(pivots).sum(axis=-1)[:, None]
            for variables, added in design.by_width:
                of_added = np.moveaxis(factor[:, :, added], 2, 1)
                square = submatrices(self._covariance, added, added) - _gram(of_added)
                crossed = np.moveaxis(with_child[:, :, added], 1, 3)
                more = eliminate(crossed, square, self._floors[added])
                residual = left[:, None] - _gram(more.factor)
                found.parents[part, variables] = before + np.log(more.pivots).sum(axis=-1)
                found.residual[part, variables] = self._log_determinant(residual, child[:, None])
        return found

    def _left(self, own: Positions, given: Positions) -> tuple[Floats, Floats]:
        """What the given columns leave of the others' covariance, and their own pivots."""
        factor, pivots = self._eliminate(given, submatrices(self._covariance, given, own))
        return submatrices(self._covariance, own, own) - _gram(factor), pivots

    def _eliminate(self, columns: Positions, rows: Floats) -> tuple[Floats, Floats]:
        square = submatrices(self._covariance, columns, columns)
        return eliminate(rows, square, self._floors[columns])

    def _log_determinant(self, square: Floats, columns: Positions) -> Floats:
        """With each pivot at least its floor. Padding counts for nothing."""
        floors = self._floors[columns]
        total = np.zeros(square.shape[:-2])
        for step in range(square.shape[-1]):
            pivot = np.maximum(square[..., 0, 0], floors[..., step])
            total += np.log(pivot) * (columns[..., step] != self._design.padding)
            slopes = square[..., 1:, :1] / pivot[..., None, None]
            square = square[..., 1:, 1:] - slopes * square[..., :1, 1:]
        return total


def _gram(factor: Floats) -> Floats:
    """Fᵀ F for each matrix of a stack."""
    if factor.shape[-1] == 1:  # A matrix product is slow on so many tiny matrices.
        return np.asarray((factor * factor).sum(axis=-2, keepdims=True))
    return np.swapaxes(factor, -1, -2) @ factor
