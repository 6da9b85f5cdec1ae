"""The sums of products behind a covariance. Only raw numbers go up, and only the sums come down.

The regressions that follow are too small to repay a launch, and stay on the host.
"""

from contextlib import suppress

import cupy
import numpy as np

from gpubn._arrays import Floats
from gpubn._backends.cuda.device import (
    STAGING_BYTES,
    DeviceArray,
    Link,
    blocks,
    current_link,
    launch,
    launch_threads,
    parts,
)
from gpubn._backends.cuda.sources import constant
from gpubn._regression import design as host
from gpubn._regression.design import Design
from gpubn._regression.splines import Splines

_SQUARE, _SLICE = constant("SQUARE"), constant("SLICE")
# So many bytes of columns are made at once.
_BLOCK_BYTES = 1 << 27
# For one multiplication in double precision on a T4, which is among the slowest at it.
_SECONDS_A_PRODUCT = 1e-11


def sum_products(
    design: Design, codes: DeviceArray, numbers: DeviceArray, weights: Floats | None
) -> Floats:
    """As on the host. The codes and numbers are both NumPy's, or both on the current device."""
    link = current_link()
    with link.held():
        with suppress(MemoryError):
            return _on_device(link, design, codes, numbers, weights)
        codes, numbers = (
            x if isinstance(x, np.ndarray) else link.fetch(x) for x in (codes, numbers)
        )
        return host.sum_products(design, codes, numbers, weights)


def _on_device(
    link: Link, design: Design, codes: DeviceArray, numbers: DeviceArray, weights: Floats | None
) -> Floats:
    size, n_rows, room = design.n_columns, codes.shape[1], link.budget() // 4
    if max(size, _SLICE) * size * 8 > room:
        raise MemoryError
    step = min(room, _BLOCK_BYTES) // (8 * size)
    if is_on_host := isinstance(codes, np.ndarray):
        step = min(step, STAGING_BYTES // (10 * design.n + 8))
    else:
        codes, numbers = cupy.ascontiguousarray(codes), cupy.ascontiguousarray(numbers)
    step = _SLICE * max(min(step // _SLICE, blocks(n_rows, _SLICE)), 1)
    n_squares = blocks(size, _SQUARE)
    n_parts = parts(n_squares * (n_squares + 1) / 2, min(step // 256, room // (8 * size**2)))

    variables = design.arities.astype(np.int32), design.starts.astype(np.int32)
    arities, starts, shapes = link.send(*variables, _shapes(design))
    columns = cupy.empty(size * step, dtype=np.float64)
    products = cupy.zeros(n_parts * size * size, dtype=np.float64)
    for start in range(0, n_rows, step):
        rows, n_own = slice(start, start + step), min(step, n_rows - start)
        link.pace(n_own * size**2 / 2 * _SECONDS_A_PRODUCT)
        own_weights = np.zeros(0) if weights is None else np.asarray(weights[rows], np.float64)
        if is_on_host:
            *table, sent_weights = link.send(codes[:, rows], numbers[:, rows], own_weights)
            table += n_own, 0
        else:
            table, (sent_weights,) = [codes, numbers, n_rows, start], link.send(own_weights)
        pitch = _SLICE * blocks(n_own, _SLICE)
        launch_threads(
            "make_design",
            (design.n + 1) * pitch,
            *(*table, sent_weights, weights is not None, n_own, arities, starts, design.n, shapes),
            *(design.first_bend, size, pitch, columns),
        )
        launch("count_products", (n_squares, n_squares, n_parts), columns, size, pitch, products)
    launch_threads("join_products", size * size, size, n_parts, products)
    return link.fetch(products[: size * size]).reshape(size, size)


def _shapes(design: Design) -> Floats:
    """The kernels' `Shape` for each number."""
    n, curves = design.n_continuous, design.splines or Splines([()] * design.n_continuous)
    fields = design.centres, design.scales, curves.origins, curves.spans, curves.places
    return np.hstack([x.reshape(n, x.size // (n or 1)) for x in (*fields, curves.weights)])
