"""What may be a slip is pointed out, and ordinary columns get no note."""

import pytest

import gpubn
from tests.table.columns import column, column_file, says


def test_numbers_with_a_unit_are_pointed_out_and_codes_are_not():
    assert says(column([f"{x} kg" for x in range(30)] * 2), "'0 kg'", "plain numbers")
    for form in ("{}B", "V{}", "#{}"):
        assert column([form.format(x) for x in range(30)] * 2).notes == []


def test_a_lone_negative_nine_is_pointed_out():
    assert says(column([-9, 1, 2, 3] * 5), "-9", "na_values")
    assert column([-9, -3, 2, 3] * 5).notes == []


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Total,90", "one row that says 'Total'"),
        ("Source: the 2021 census,", "looks like a footnote"),
        (",mg", "because of 'mg'"),
        ("NULL,1", "'NULL'"),
    ],
)
def test_a_row_that_may_not_be_data_is_pointed_out(read, row, cause):
    clean = "town,dose\n" + "a,1\nb,2\n" * 30
    assert read(clean).notes == read(clean + "a,3+\nb,3+").notes == []
    with pytest.warns(gpubn.GpubnWarning, match=cause):
        read(clean + row)


@pytest.mark.parametrize("labels", [["None", "Mild"], ["*", "**", "***"], ["-", "+"], [1, 50, 99]])
def test_ordinary_labels_get_no_note(read, labels):
    assert read(column_file(labels * 10)).notes == []


@pytest.mark.parametrize(
    "labels", [["1", "2", "missing"], ["a", "b", "NULL"], ["a", "\\N"], [1, 5, 3, -999]]
)
def test_what_may_mark_a_missing_value_is_pointed_out(read, labels):
    with pytest.warns(gpubn.GpubnWarning, match="na_values"):
        read(column_file(labels * 10))
    assert read(column_file(labels * 10), na_values=labels[-1]).to_frame()["v"].isna().sum() == 10


@pytest.mark.parametrize("other", ["Yes", "yes.", "\uff59es"])
def test_labels_that_nearly_agree_are_pointed_out(other):
    assert says(column(["yes", other, "no"] * 5), "kept apart", other)
