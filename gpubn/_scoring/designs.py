"""From a table of any length to the design and the rows of its regressions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gpubn._arrays import Floats, module_of
from gpubn._backends import backend_status, products_on
from gpubn._regression.design import Design, sum_products
from gpubn._regression.rows import Block, Rows, RowsInBlocks
from gpubn._regression.samples import LongSample, Sample, Samples
from gpubn._regression.splines import knots_of
from gpubn._table import Dataset, Variable
from gpubn._threads import in_order

# Curves make the covariance 16 times as large, so a table of more numbers has only lines.
MAX_WITH_CURVES = 1_000
# A long table's sample standardises it, unless that leaves a variance off by this factor.
_MAX_MISFIT = 2.0


def design_of(
    dataset: Dataset, backend: str = "numpy", threads: int = 1, *, curves: bool = False
) -> Design:
    """With `curves` the numbers have bends, and an ordinal variable is the number of its levels."""
    numbers, knots = _block(curves, dataset).numbers, []
    arities = np.where([curves and x.ordinal for x in dataset.variables], 0, dataset.arities)
    if curves and len(numbers) <= MAX_WITH_CURVES:
        of_line = partial(knots_of, weights=dataset.weights, rounded=False)
        scales = (x.scale for x in dataset.variables if x.ordinal or x.continuous)
        pairs = zip(scales, in_order(of_line, numbers, threads), strict=True)
        knots = [() if scale and scale.is_straight else own for scale, own in pairs]
    products = _products_on_device if backend == "cuda" else None
    return Design(dataset.codes, arities, numbers, knots=knots, products=products)


def samples_of(dataset: Dataset, design: Design, were_set: list[int]) -> Samples:
    """For a short table, all of whose rows the design has."""
    rows = _rows_for(dataset.representative(), design)
    return Samples({x: Sample(rows(x)) for x in (None, *were_set)})


def long_samples_of(
    dataset: Dataset, totals: Mapping[int | None, float], backend: str, threads: int, curves: bool
) -> Samples:
    """`totals` has the weight of all rows, and of those left for each variable that was set."""
    few = dataset.representative()
    design = design_of(few, backend, threads, curves=curves)
    stays = dataset.is_on_device and backend == "cuda"
    datasets = dataset.in_blocks(1 if stays else threads, on_device=stays)
    # Numbers that a scale changes are kept, since that takes longer than most passes do.
    is_kept = any(_has_levels(curves, x) or _has_scale(x) for x in dataset.variables)
    is_kept &= stays or not dataset.is_on_device
    blocks = (datasets.mapped if is_kept else datasets.viewed)(partial(_block, curves))

    def samples(design: Design) -> Samples:
        rows = _rows_for(few, design)
        return Samples(
            {x: LongSample(RowsInBlocks(rows(x), blocks, x, n, threads)) for x, n in totals.items()}
        )

    first = samples(design)
    if not design.n_continuous:
        return first
    _, means, covariance = first.distinct[0].moments
    means, variances = means[: design.n_continuous], covariance.diagonal()[: design.n_continuous]
    variances = np.where(variances > 0, variances, 1.0)
    if (np.abs(np.log(variances)) < np.log(_MAX_MISFIT)).all():
        return first
    design = design.on(design.codes, design.numbers)
    design.centres = design.centres + means * design.scales
    design.scales = design.scales * np.sqrt(variances)
    return samples(design)


def log_slopes_of(dataset: Dataset, threads: int) -> Floats:
    """What turns each variable's log-likelihood on its scale into that in its own units."""
    if bent := [at for at, x in enumerate(dataset.variables) if _has_scale(x)]:
        return dataset.in_blocks(threads).summed(partial(_log_slopes, bent))
    return np.zeros(len(dataset.variables))


def _log_slopes(positions: list[int], block: Dataset) -> Floats:
    found = np.zeros(len(block.variables))
    for at in positions:
        scale, weights = block.variables[at].scale, block.row_weights * block.counts_for(at)
        assert scale
        found[at] = (scale.log_slope(block.numbers_of(at)) * weights).sum()
    return found


def _rows_for(dataset: Dataset, design: Design) -> Callable[[int | None], Rows]:
    block = Block(design.codes, design.numbers, dataset.weights, dataset.intervened)
    return lambda child: Rows(design, block.weights_for(child))


def _block(curves: bool, dataset: Dataset) -> Block:
    xp, numbers = module_of(dataset.codes), dataset.scaled_numbers
    numbers = xp.empty((0, dataset.n_rows)) if numbers is None else numbers
    if any(_has_levels(curves, x) for x in dataset.variables):
        pairs, continuous = zip(dataset.variables, dataset.codes, strict=True), iter(numbers)
        numeric = ((x, codes) for x, codes in pairs if x.ordinal or x.continuous)
        numbers = xp.stack(
            [xp.asarray(x.levels)[own] if x.ordinal else next(continuous) for x, own in numeric]
        )
    return Block(dataset.codes, numbers, dataset.weights, dataset.intervened)


def _has_levels(curves: bool, variable: Variable) -> bool:
    return curves and variable.ordinal


def _has_scale(variable: Variable) -> bool:
    return bool(variable.continuous and variable.scale and variable.scale.kind != "linear")


def _products_on_device(*rows: Any) -> Floats:
    """On the GPU of the process that holds the rows. A cluster's client need not have one."""
    products = products_on("cuda") if backend_status("cuda").usable else None
    return (products or sum_products)(*rows)
