"""Tables in blocks on disk, whatever their length, which fail a test if their rows are gathered."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import gpubn
from gpubn._table import load
from gpubn._table.stored import StoredDataset, StoredRows


def stored(dataset, n_rows=1000):
    blocks = replace(dataset.in_blocks(n_rows=n_rows), on_disk=True)
    return StoredDataset.of(StoredRows.of(blocks.mapped(lambda x: x.take(slice(None)))), dataset)


def in_blocks(data, n_rows=1000, **options):
    return gpubn.Table.of(stored(load(data, options), n_rows))


@contextmanager
def never_gathered():
    with patch("gpubn._table.stored.check_gathering", side_effect=AssertionError("gathered")):
        yield
