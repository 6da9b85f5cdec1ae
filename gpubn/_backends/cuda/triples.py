"""The screen of every three columns, on the device. Only their bits go up."""

from itertools import pairwise

import cupy
import numpy as np

from gpubn._arrays import Flags
from gpubn._backends.cuda.device import MAX_QUEUED_SECONDS, THREADS, launch_threads
from gpubn._backends.cuda.storage import DeviceTable
from gpubn._backends.triples import N_SUSPECTS, Suspects, as_words, popcounts

# On a slow device.
_SECONDS_A_POPCOUNT = 2e-11
# The kernels' `Triple` is a strength and two columns.
_TRIPLE = np.dtype([("strength", np.float64), ("others", np.int32, 2)])


def find_suspects(table: DeviceTable, one_hot: Flags, n_rows: int, threshold: float) -> Suspects:
    m, link, bits = len(one_hot), table.link, as_words(one_hot)
    if m * (8 * m + _TRIPLE.itemsize * N_SUSPECTS * THREADS) > table.count_bytes:
        raise MemoryError
    means = np.bitwise_count(bits).sum(axis=0) / n_rows
    sent, *moments = link.send(bits.view(np.int64), means, 1 / (means - means**2))
    columns = sent, len(bits), m, n_rows, *moments, cupy.empty(m * m, dtype=np.float64)
    launch_threads("pair_covariances", m * m, *columns)
    of_lanes = cupy.empty(2 * m * N_SUSPECTS * THREADS, dtype=np.float64)
    ends = np.append(0, np.cumsum(popcounts(one_hot))) * _SECONDS_A_POPCOUNT
    cuts = np.flatnonzero(np.diff(ends // MAX_QUEUED_SECONDS)).tolist()
    for first, last in pairwise([0, *cuts, m]):
        link.pace(ends[last] - ends[first])
        launch_threads(
            "screen_triples", (last - first) * THREADS, *columns, first, threshold, of_lanes
        )
    best = cupy.empty(2 * m * N_SUSPECTS, dtype=np.float64)
    launch_threads("join_suspects", m, of_lanes, m, threshold, best)
    found = link.fetch(best).view(_TRIPLE).reshape(m, N_SUSPECTS)
    return Suspects(found["strength"], found["others"])
