"""An array is read as the frame of the same cells is."""

import numpy as np
import pandas as pd
import pytest

import gpubn

RANDOM = np.random.default_rng(0)
WHOLE = np.c_[np.arange(300), RANDOM.integers([0, 0, 18, 0], [3, 30, 90, 5000], (300, 4))]
MIXED = np.c_[RANDOM.normal(size=300), np.where(WHOLE[:, 1], WHOLE[:, 1], np.nan), WHOLE]
ARRAYS = {
    "integers": WHOLE,
    "by columns": np.asfortranarray(WHOLE),
    "bytes": WHOLE.astype(np.uint8),
    "floats": MIXED,
    "single precision": MIXED.astype(np.float32),
    "wide": np.tile(MIXED, 3),
    "flags": WHOLE % 2 == 0,
    "texts": WHOLE.astype(str),
    "objects": MIXED.astype(object),
    "masked": np.ma.masked_equal(WHOLE, 2),
    "records": np.rec.fromarrays(MIXED.T),
}


@pytest.mark.parametrize("options", [{}, {"continuous": "auto"}, {"bins": None}], ids=str)
@pytest.mark.parametrize("kind", ARRAYS)
def test_an_array_gives_its_frames_table(kind, options):
    table, expected = (
        gpubn.Table(x, **options) for x in (ARRAYS[kind], pd.DataFrame(ARRAYS[kind]))
    )
    assert table.to_frame().equals(expected.to_frame())
    assert (table.states, table.notes) == (expected.states, expected.notes)


def test_an_array_needs_two_axes():
    with pytest.raises(gpubn.GpubnError, match="two axes"):
        gpubn.Table(np.arange(5))
