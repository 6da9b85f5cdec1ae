"""A schema decides once, and reads first and later rows alike."""

import numpy as np
import pandas as pd
import pytest

from gpubn import GpubnError
from gpubn._table import Binning, Options, Schema, load, load_rows, open_table
from gpubn._table.raw import RawTable

OPTIONS = [
    {},
    {"bins": 4, "missing": "state"},
    {"continuous": "auto"},
    {"bins": 3, "bin_method": "width", "missing": "em"},
    {"bin_method": "mdl", "bin_target": "arm", "weights": "n"},
    {"bin_method": "hartemink", "missing": "drop", "drop": ["n"]},
    {"missing": "marginal", "group": "arm", "seed": 3, "na_values": {"grade": [99]}},
    {"missing": "nearest", "continuous": ["dose"], "max_missing_per_row": 1},
    {"states": {"arm": ["b", "c", "a"]}, "as_text": ["grade"], "intervention": "set"},
]


def same_rows(one, other):
    assert one.variables == other.variables
    assert one.columns == other.columns
    for name in ("codes", "numbers", "weights", "intervened"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)


@pytest.fixture(params=["frame", "csv", "parquet"])
def source(request, trial, tmp_path):
    if request.param == "frame":
        return trial
    getattr(trial, f"to_{request.param}")(path := tmp_path / f"rows.{request.param}", index=False)
    return path


@pytest.mark.parametrize("options", OPTIONS)
def test_the_first_rows_are_read_again_as_they_were_in_batches_of_any_size(source, options):
    raw = open_table(source).raw
    schema = Schema.fit(raw, Options(options))
    for batch_rows in (37, 1000):
        same_rows(schema.transform(raw, batch_rows=batch_rows), load(source, options))


def test_a_row_means_the_same_whatever_rows_come_with_it(trial):
    whole = load(trial, {"continuous": ["dose"]})
    for row in range(0, len(trial), 20):
        alone = load_rows(trial[row : row + 1], whole.schema)
        np.testing.assert_array_equal(alone.values()[:, 0], whole.values()[:, row])


def test_the_inverse_gives_rows_that_are_read_as_the_same(trial):
    dataset = load(trial, {"continuous": ["dose"], "missing": "em"})
    frame = dataset.schema.inverse_transform(dataset)
    np.testing.assert_array_equal(frame["dose"], trial["dose"])
    assert frame["arm"].dropna().tolist() == trial["arm"].dropna().tolist()
    same_rows(load_rows(frame, dataset.schema), dataset)


def test_a_variable_without_a_column_is_missing_in_every_row(trial):
    schema = load(trial, {"continuous": ["dose"]}).schema
    rows = load_rows(trial[["age", "arm"]], schema, ignore=["arm"])
    assert np.isnan(np.delete(rows.values(), rows.index.position("age"), axis=0)).all()
    with pytest.raises(GpubnError, match="none of the network's variables"):
        load_rows(pd.DataFrame({"other": [1]}), schema)


@pytest.mark.parametrize("options", [{}, {"bin_method": "mdl", "bin_target": "arm"}])
def test_a_fold_reads_no_cell_and_is_cut_as_its_rows_alone_would_be(trial, options):
    raw, reads = open_table(trial).raw, []
    counted = RawTable(raw.names, raw.n_rows, lambda at: reads.append(at) or raw.load(at))
    whole = load(counted, options)
    reads.clear()
    is_held = np.arange(len(trial)) % 3 == 0
    train = whole.take(~is_held).discretise()
    test = whole.take(is_held).discretise(like=train)
    assert not reads
    same_rows(train, load(trial[~is_held], options))
    same_rows(test, load_rows(trial[is_held], train.schema))
    assert (train.variables != whole.variables) == bool(whole.binnings)


def test_bins_are_a_view_of_the_numbers(trial):
    binned = load(trial, {"missing": "em", "bins": 4})
    at = binned.index.position("dose")
    np.testing.assert_array_equal(binned.numbers_of(at), trial["dose"])
    numbers = binned.discretise({at: None})
    same_rows(numbers, load(trial, {"missing": "em", "bins": 4, "continuous": ["dose"]}))
    again = numbers.take(slice(None)).discretise({at: Binning("width", 3)})
    expected = load(trial, {"bins": 3, "bin_method": "width"})
    same_rows(again.select([at]), expected.select([at]))


def test_blocks_and_distinct_rows_hold_what_the_table_does(trial):
    dataset = load(trial, {"weights": "n", "columns": ["arm", "grade"], "missing": "state"})
    blocks = dataset.in_blocks(n_rows=70).listed(lambda block: block)
    assert [block.n_rows for block in blocks] == [70, 70, 70, 30]
    np.testing.assert_array_equal(np.hstack([block.codes for block in blocks]), dataset.codes)
    distinct = dataset.distinct()
    found = distinct.schema.inverse_transform(distinct).astype(str).assign(n=distinct.weights)
    expected = (
        trial.fillna({"arm": "(missing)"})
        .astype({"grade": str})
        .groupby(["arm", "grade"])["n"]
        .sum()
    )
    assert found.set_index(["arm", "grade"])["n"].to_dict() == expected.to_dict()
