"""The standard errors of a regression's coefficients, from the curvature of its log-likelihood.

They are those of the inverse information, or under survey weights those of the sandwich. A
coefficient that the rows do not determine has NaN.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpubn._arrays import Floats
from gpubn._blocks import Blocks
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._regression.elimination import DAMPING

# A parameter whose variance the others inflate by more than this is collinear with them.
_MAX_INFLATION = 1e9
# A ridge that has this share of the rows' information shapes the estimate.
_MAX_RIDGE_SHARE = 0.25
# Under separation, a Newton step without the ridge adds 1 to a log-odds however far that has gone,
# and 1/z to a probit of z. Elsewhere it hardly moves.
LOGIT_STEP, PROBIT_STEP = 0.75, 0.17


class Curvature(NamedTuple):
    """Of a block's log-likelihood, in standardised parameters. Each sum takes row weights."""

    # Minus the Hessian, and the sum of the outer products of the rows' gradients.
    information: Callable[[Floats], Floats]
    products: Callable[[Floats], Floats]


class Parameters(NamedTuple):
    """The standardised ones, at the fit."""

    # [coefficient, parameter]: how the coefficients that users see move with the parameters.
    units: Floats
    values: Floats
    # What the fit charged for each parameter, and the step that shows separation.
    ridges: Floats | float = 0.0
    max_step: float = PROBIT_STEP


class Curved(NamedTuple):
    """A block of rows."""

    curvature: Curvature
    # [column, row], with a first column of ones.
    lines: Floats
    weights: Floats
    # Those of survey weights.
    squares: Floats | None


class Errors(NamedTuple):
    # [regression, coefficient], in the order of the regression's frame.
    standard: Floats
    # [regression]: the degrees of freedom of Student's t, or NaN for the normal distribution.
    dof: Floats
    # [regression, coefficient, direction]: a square root of the covariance of the coefficients.
    # Only a number's regression has one, and only the file of a dynamic network keeps it.
    root: Floats | None = None

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.full(shape, np.nan), np.full(shape[0], np.nan))

    @classmethod
    def from_json(cls, saved: Any, shape: tuple[int, ...], child: Name) -> Self:
        try:
            standard, dof = (np.array(saved[key], np.float64) for key in ("standard", "dof"))
            found = cls(standard.reshape(shape), dof.reshape(shape[0]))
            if not any((x <= 0).any() or np.isinf(x).any() for x in (standard, dof)):
                return found
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise GpubnError(
            f'"errors" of {child!r} must have "standard" for each coefficient and "dof" for each '
            "regression, as numbers above 0 or null."
        )

    def to_json(self) -> dict[str, Any]:
        saved = {"standard": self.standard, "dof": self.dof}
        return {key: np.ma.masked_invalid(x).tolist() for key, x in saved.items()}


def standard_errors(
    parameters: Parameters, blocks: Blocks[Curved], *, with_root: bool
) -> tuple[Floats, Floats | None]:
    """And the `root` of one regression, in which an undetermined parameter does not vary."""
    information, products = blocks.summed(_information)
    covariance, inflation = _inverse(information)
    steps = covariance @ (parameters.ridges * parameters.values)
    is_open = (inflation > _MAX_INFLATION) | (np.abs(steps) > parameters.max_step)
    is_open |= parameters.ridges * covariance.diagonal() > _MAX_RIDGE_SHARE
    if products is not None:
        middle = blocks.summed(partial(_middle_of_sandwich, _inverse(products)[0]))
        covariance = covariance @ middle @ covariance
    # Shares of the largest, so that no square overflows or vanishes.
    sizes = np.abs(parameters.units).max(axis=1)
    units = parameters.units / sizes[:, None]
    variances = (units @ covariance * units).sum(axis=1)
    is_known = (variances > 0) & ~(units[:, is_open] != 0).any(axis=1)
    standard = np.sqrt(np.where(is_known, variances, np.nan)) * sizes
    if not with_root:
        return standard, None
    n = len(units)
    values, vectors = np.linalg.eigh(np.where(is_open | is_open[:, None], 0.0, covariance)[:n, :n])
    return standard, parameters.units[:, :n] @ (vectors * np.sqrt(values.clip(0))) @ vectors.T


def _information(block: Curved) -> tuple[Floats, Floats | None]:
    """Under survey weights, also the sums of the columns' products."""
    curvature, lines, weights, squares = block
    return curvature.information(weights), None if squares is None else (lines * weights) @ lines.T


def _middle_of_sandwich(inverse_products: Floats, block: Curved) -> Floats:
    """A fit absorbs a row's residual by its leverage, and all of it if it is alone in its state.

    The model's own variance makes up that share.
    """
    curvature, lines, weights, squares = block
    assert squares is not None
    leverages = np.clip((inverse_products @ lines * lines).sum(axis=0) * squares / weights, 0, 1)
    return curvature.products(squares) + curvature.information(squares * leverages)


def _inverse(information: Floats) -> tuple[Floats, Floats]:
    """The inverse, which is huge and finite where there is none, and the variance inflations."""
    roots = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(information / roots / roots[:, None])
    inverse = vectors / np.maximum(values, DAMPING) @ vectors.T
    return inverse / roots / roots[:, None], inverse.diagonal()
