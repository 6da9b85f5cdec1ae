"""A folder of Parquet files is one table, however its parts differ."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpubn
from gpubn import GpubnError
from tests.table.columns import cells


def test_a_parquet_folder_with_partitions_and_parts_that_differ(tmp_path):
    for folder, name, part in [
        ("year=2020", "part.10.parquet", {"x": [1.5], "late": ["a"]}),
        ("year=2020", "part.2.parquet", {"x": [1]}),
        ("year=2021", "00000", {"x": [2]}),
        ("_temporary", "part.0.parquet", {"x": [9]}),
    ]:
        (tmp_path / folder).mkdir(exist_ok=True)
        pq.write_table(pa.table(part), tmp_path / folder / name)
    (tmp_path / "_SUCCESS").touch()
    assert cells(gpubn.read_table(tmp_path)) == {
        "x": [1, 1.5, 2],
        "year": [2020, 2020, 2021],
        "late": [None, "a", None],
    }
    (tmp_path / "empty").mkdir()
    with pytest.raises(GpubnError, match="folder with no Parquet"):
        gpubn.read_table(tmp_path / "empty")


def write_parts(folder, parts):
    for at, part in enumerate(parts):
        pq.write_table(part, folder / f"{at}.parquet")
    return folder


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("source", ["folder", "row groups", "chunks"])
@pytest.mark.parametrize("sizes", [(100, 100), (100, 180)])
def test_parts_with_their_own_categories(tmp_path, source, sizes, ordered):
    labels = [[f"v{70 * at + x}" for x in range(size)] * 10 for at, size in enumerate(sizes)]
    parts = [pa.table(pd.DataFrame({"v": pd.Categorical(x, ordered=ordered)})) for x in labels]
    if source == "folder":
        data = write_parts(tmp_path, parts)
    else:
        data = pa.concat_tables(part.cast(parts[1].schema) for part in parts)
    if source == "row groups":
        pq.write_table(data, data := tmp_path / "t.parquet", row_group_size=1000)
    assert cells(gpubn.Table(data)) == {"v": labels[0] + labels[1]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string())),
        (pa.array([1], pa.int8()), pa.array([300])),
        (pa.array([None], pa.float64()), pa.array(["b"])),
        (pa.array([3]).cast(pa.decimal128(25, 1)), pa.array([0.5])),
    ],
)
def test_parts_whose_column_differs_in_type(tmp_path, first, second):
    table = gpubn.Table(write_parts(tmp_path, [pa.table({"v": x}) for x in (first, second)]))
    assert cells(table) == {"v": [first[0].as_py(), second[0].as_py()]}


def test_a_partition_is_read_as_the_text_of_a_file_is(tmp_path):
    for name in ("007", "7", "New%20York", "__HIVE_DEFAULT_PARTITION__"):
        (folder := tmp_path / f"code={name}").mkdir()
        write_parts(folder, [pa.table({"x": [1]})])
    assert set(cells(gpubn.Table(tmp_path))["code"]) == {"007", "7", "New York", None}
