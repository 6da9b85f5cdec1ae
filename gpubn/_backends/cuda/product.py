"""The product of masks and bit columns, and the choice of a kernel for it."""

from functools import cache
from time import perf_counter
from typing import NamedTuple

import cupy
import numpy as np

from gpubn._backends.cuda.device import DeviceArray, Link, blocks, launch, parts
from gpubn._backends.cuda.sources import constant

TILE, _DEPTH = constant("TILE"), constant("DEPTH")
# The lines and words of the operand on which the kernels are compared.
_CHECKED = TILE + 7, 3 * _DEPTH
# They are timed on a larger and larger one, until the clock can tell them apart.
_TIMED = (TILE, _DEPTH), (8 * TILE, 16 * _DEPTH), (32 * TILE, 128 * _DEPTH)
_MIN_TIMED_SECONDS = 2e-3


class Kernel(NamedTuple):
    name: str
    # How many times as fast as the plain kernel it ran.
    speed: float = 1.0


PLAIN = Kernel("count_masks")


class CellMasks(NamedTuple):
    """The kernels' `Mask` and `list_masks` describe the second and third."""

    bits: DeviceArray
    listed: DeviceArray
    reaches: DeviceArray
    n_masks: int


def multiply(
    kernel: Kernel,
    masks: CellMasks,
    columns: DeviceArray,
    span: range,
    n_words: int,
    counts: tuple[DeviceArray, bool],
) -> None:
    """Add to `counts` the rows that each mask shares with each column in `span`, and its own."""
    tiles = blocks(masks.n_masks, TILE), blocks(len(span) + 1, TILE)
    stages = n_words // _DEPTH
    words_a_part = _DEPTH * blocks(stages, parts(tiles[0] * tiles[1], blocks(stages, 2)))
    launch(
        kernel.name,
        (*tiles, blocks(n_words, words_a_part)),
        *(masks.bits, columns, masks.listed, masks.reaches, masks.n_masks),
        *(span.start, span.stop, n_words, words_a_part, *counts),
    )


def tensor_kernel(link: Link) -> Kernel | None:
    """The kernel for this device's one-bit tensor cores. Cards after 9.0 only emulate them."""
    capability = int(link.device.compute_capability)
    if capability == 75:
        return Kernel("count_masks_xor")
    return Kernel("count_masks_and") if 80 <= capability <= 90 else None


@cache
def fastest_kernel(link: Link) -> Kernel:
    """The tensor kernel if it agrees with the plain one and is faster. It is tried once."""
    if (tensor := tensor_kernel(link)) is None:
        return PLAIN
    bits = np.random.default_rng(0).integers(1 << 32, size=_CHECKED, dtype=np.uint32)
    (sent,) = link.send(bits)
    expected, found = (link.fetch(_square(link, x, sent, _CHECKED[0])) for x in (PLAIN, tensor))
    if not np.array_equal(expected, found):
        return PLAIN
    for shape in _TIMED:
        plain_seconds, tensor_seconds = (_seconds(link, x, *shape) for x in (PLAIN, tensor))
        if plain_seconds > _MIN_TIMED_SECONDS:
            break
    speed = plain_seconds / tensor_seconds
    return tensor._replace(speed=speed) if speed > 1 else PLAIN


def _seconds(link: Link, kernel: Kernel, n_lines: int, n_words: int) -> float:
    """The better of two runs, since the first also allocates and wakes the device."""
    bits, seconds = cupy.zeros(n_lines * n_words, dtype=np.uint32), []
    for _ in range(2):
        began = perf_counter()
        _square(link, kernel, bits, n_lines)
        link.wait()
        seconds.append(perf_counter() - began)
    return min(seconds)


def _square(link: Link, kernel: Kernel, bits: DeviceArray, n_lines: int) -> DeviceArray:
    """The product of `bits` with itself."""
    listed = np.zeros((n_lines, 4), dtype=np.int32)
    listed[:, -1] = np.arange(n_lines)
    reaches = np.full(blocks(n_lines, TILE), n_lines, dtype=np.int32)
    sent_listed, sent_reaches = link.send(listed, reaches)
    masks = CellMasks(bits, sent_listed, sent_reaches, n_lines)
    counts = cupy.zeros(n_lines * n_lines, dtype=np.uint32)
    multiply(kernel, masks, bits, range(n_lines - 1), len(bits) // n_lines, (counts, False))
    return counts
