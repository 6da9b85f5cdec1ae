"""Whatever stands round the header gives the clean table, or a word about the way out."""

import io

import pandas as pd
import pytest
from click.testing import CliRunner

import gpubn
from gpubn import GpubnError, GpubnWarning
from gpubn._cli.app import app
from tests.table.columns import cells, says

PAIRS = "m,yes\nf,no\nm,no\n" * 20
HEADER = "sex,age,dose\n"
ROWS = "".join(f"{'mf'[at % 2]},{20 + at % 7},{at % 3}.5\n" for at in range(30))
LABELS = "".join(f"{'mf'[at % 2]},{'yn'[at % 3 > 0]},{'ab'[at % 5 > 1]}\n" for at in range(40))
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{at}""}}"' for at in range(3)) + "\n"
ONE_READING = {
    "title with commas": "Survey, wave 2, 2024\n" + HEADER + ROWS,
    "longer title": "Survey, wave 2, spring, 2024\n" + HEADER + ROWS,
    "padded title and empty row": "Clinic report,,\n,,\n" + HEADER + ROWS,
    "padded title of two cells": "Clinic report,2024,\n,,\n" + HEADER + ROWS,
    "title in the middle": ",,\n,Clinic report,\n" + HEADER + ROWS,
    "block of remarks": "Report,,\nSite:,Oslo,\nDate:,2024-01-05,\n,,\n" + HEADER + ROWS,
    "group names": "Person,,Drug\n" + HEADER + ROWS,
    "comments": "# Trial 7\n# site, ward, bed\n" + HEADER + ROWS,
    "many comments": "# a; b\n" * 150 + HEADER + ROWS,
    "units": HEADER + ",years,mg\n" + ROWS,
    "questions": HEADER + "Your sex?,How old are you?,How much?\n" + ROWS,
    "qualtrics": HEADER + '"Your\nsex?",Age?,Dose?\n' + IMPORT_IDS + ROWS,
    "joined files": HEADER + ROWS[: 9 * 12] + "\ufeff" + HEADER + ROWS[9 * 12 :],
}


def frame(table):
    return table.to_frame().astype(object)


@pytest.mark.parametrize(
    ("later", "note"), [("v,w\np,1\n,\nq,2\n", "empty"), ("v,w\nq,x\n" + "p,1\n" * 20, "Skipped")]
)
def test_no_row_goes_without_a_prediction_in_silence(put, later, note):
    network = gpubn.fit([("v", "y")], put("v,y\np,a\nq,b\n", "first.csv"))
    with pytest.warns(gpubn.GpubnWarning, match=note):
        network.predict(put(later), "y")


@pytest.mark.parametrize("top", ["// made, today\nsex,smoker\n", "sex,smoker\n---,------\n"])
def test_comments_and_rules_give_the_clean_table(read, top):
    assert read(top + PAIRS).to_frame().equals(read("sex,smoker\n" + PAIRS).to_frame())


@pytest.mark.parametrize("again", ["smoker,sex", "SEX,SMOKER"])
def test_a_header_that_returns_in_another_form_is_pointed_out(read, again):
    assert says(read(f"sex,smoker\n{PAIRS * 3}{again}\n{PAIRS}"), "row 181", "header again")


def test_labels_that_spell_the_column_names_are_data(read):
    table = read("A,B\n" + "a,a\nb,b\nb,a\n" * 20 + "a,b\n")
    assert (table.n_rows, table.notes) == (61, [])


def test_odd_rows_are_pointed_out(read):
    assert says(read(f"sex,smoker\n{PAIRS}#m,no\n{PAIRS}"), "'#m'", "comment=")
    assert says(read("A B\n2 3\n" + "0 0\n1 1\n0 2\n" * 20), "skip_rows=[1]")
    assert says(read("".join(f"P{x},N{x},{x / 7:.2f}\n" for x in range(60))), "header=False")


@pytest.mark.parametrize("way", ONE_READING)
def test_one_reading_gives_the_clean_table_and_says_so(read, way):
    with pytest.warns(GpubnWarning, match="skip_rows|repeat the header"):
        table = read(ONE_READING[way])
    assert frame(table).equals(frame(read(HEADER + ROWS)))


@pytest.mark.parametrize("way", ["group names", "units", "questions", "qualtrics", "joined files"])
def test_a_workbook_has_the_same_headers(read, tmp_path, way):
    cells = pd.read_csv(io.StringIO(ONE_READING[way].replace("\ufeff", "")), header=None)
    cells.to_excel(tmp_path / "t.xlsx", header=False, index=False, startrow=1, startcol=1)
    assert frame(gpubn.read_table(tmp_path / "t.xlsx")).equals(frame(read(HEADER + ROWS)))


def test_two_rows_that_could_each_be_the_header_are_not_guessed(read):
    text = "Survey,second wave,final\nsex,smoker,ward\n" + LABELS
    with pytest.warns(GpubnWarning, match=r"skip_rows=1; .*skip_rows=\[1\]"):
        assert read(text).n_rows == 41
    named, dropped = read(text, skip_rows=1), read(text, skip_rows=[1])
    assert (named.columns[0], named.n_rows, named.notes) == ("sex", 40, [])
    assert (dropped.columns[0], dropped.n_rows, dropped.notes) == ("Survey", 40, [])


def test_a_row_taken_for_units_can_be_kept(read):
    assert read(ONE_READING["units"], skip_rows=[]).n_rows == 31


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        LABELS,
        "m,y\nf,n\n" * 20,
        "".join(f"{9 - at / 7:.2f},{at / 3:.2f}\n" for at in range(6)),
        "".join(f"2024-01-{at + 1:02},Name{at}\n" for at in range(20)),
    ],
)
def test_an_absent_header_is_pointed_out_and_no_row_is_dropped(read, rows):
    with pytest.warns(GpubnWarning, match="header=False"):
        assert read(rows).n_rows == rows.count("\n") - 1
    assert "header" not in " ".join(read(rows, header=False).notes)


@pytest.mark.parametrize(
    "header", ["sex,2019,2020", "0,1,2", "sex,1/22/20,1/23/20", "#,age,dose", "# sex,age,dose"]
)
def test_unusual_names_are_still_a_header(read, header):
    table = read(f"{header}\n{ROWS}")
    assert (table.columns, table.notes) == (header.split(","), [])


def test_a_header_read_as_data_is_pointed_out(read):
    with pytest.warns(GpubnWarning, match="leave out header=False"):
        read(HEADER + ROWS, header=False)


def test_a_remark_beside_the_first_row_does_not_make_it_the_header(read):
    rows = ROWS.replace("\n", ",\n").replace("m,20,0.5,\n", "x,99,7,called back\n", 1)
    table = read("Trial 7,,,\n" + HEADER.replace("\n", ",\n") + rows)
    assert (table.columns[:3], table.n_rows) == (["sex", "age", "dose"], 30)


def test_skipped_rows_are_rows_and_not_lines(read):
    text = 'a,b\n"one\ntwo",5"\n\nx,1\ny,2\nTotal\n'
    assert read(text, skip_rows=[1, 5]).states == {"a": ["x", "y"], "b": [1, 2]}
    with pytest.raises(GpubnError, match=r"line 7 .*'Total'.*skip_rows"):
        read(text, skip_rows=[1])


def test_comments_go_wherever_they_stand_but_inside_quotes(read):
    text = '// "Trial\na,b\nx,1\n// café, 2\n"y\n// z",2\n'
    assert read(text, comment="//").states == {"a": ["x", "y\n// z"], "b": [1, 2]}
    with pytest.raises(GpubnError, match="comment='#'"):
        read(HEADER + ROWS + "# batch 2\n" + ROWS)


@pytest.mark.parametrize(
    "options", [{"skip_rows": -1}, {"skip_rows": "1"}, {"skip_rows": [0.5]}, {"comment": ""}]
)
def test_bad_options_are_named(read, options):
    with pytest.raises(GpubnError, match=next(iter(options))):
        read(HEADER + ROWS, **options)


@pytest.mark.parametrize("options", [{"columns": ["q1", "q2"]}, {"drop": "Why?"}])
def test_a_repeated_name_matters_only_if_it_is_wanted(read, options):
    text = "q1,Why?,q2,Why?\na,,b,x\nb,y,a,\n"
    rows = pd.DataFrame([list("axbx")], columns=["q1", "Why?", "q2", "Why?"])
    assert read(text, **options).columns == gpubn.Table(rows, **options).columns == ["q1", "q2"]
    with pytest.raises(GpubnError, match="2 columns named"):
        gpubn.Table(rows, columns=["Why?"])


@pytest.mark.parametrize(("skip", "n_rows"), [("1", 30), ("0,2", 29), ("0,", 30)])
def test_the_flags_with_standard_input(skip, n_rows):

    words = ["prepare", "-", "--skip-rows", skip, "--comment", "%", "--as-text", "dose"]
    done = CliRunner().invoke(app, words, input="x,y,z\n" + HEADER + ROWS + "% end\n")
    assert f"{n_rows} rows, 3 columns" in done.output


def test_survey_monkeys_row_of_choices_is_no_data(read):
    rows = "Tea,,young\n,Coffee,old\n" * 20
    table = read("What do you drink?,,Age\nTea,Coffee,Response\n" + rows)
    assert (table.n_rows, table.states["Age"]) == (40, ["old", "young"])
    assert read("arm,outcome\n" + "a,Response\n" + "a,None\nb,Relapse\n" * 20).n_rows == 41


@pytest.mark.parametrize(
    "rows", [LABELS, "".join(f"{at % 2},{at % 3},{at % 5}\n" for at in range(9))]
)
@pytest.mark.parametrize("sep", ",;\t")
def test_a_padded_title_is_skipped_above_any_body(read, sep, rows):
    clean = (HEADER + rows).replace(",", sep)
    assert cells(read(f"Report{sep * 2}\n{sep * 2}\n{clean}")) == cells(read(clean))
    assert read(f"Report{sep}\n{sep}\na{sep}b\nx{sep}1\ny{sep}2\n").columns == ["a", "b"]


def test_a_row_of_captions_is_told_by_its_shape_in_any_language(read):
    assert read("sex,smoker,ward\nAntwort,Antwort,Antwort\n" + LABELS).n_rows == 40
    assert read("Wie gut ist,,Ort\ndas Essen,das Bett,\n" + LABELS).n_rows == 40
    assert read("sex,,ward\nm,y,rare\n" + LABELS).n_rows == 41


@pytest.mark.parametrize("top", ["Ann Lee,,\n" + HEADER, HEADER + "Ann Lee,x,y\n"])
def test_a_note_on_a_skipped_row_does_not_quote_it(read, top):
    (note,) = read(top + ROWS).notes
    assert ("row 2 of the file" in note, "Ann" in note) == (True, False)


@pytest.mark.parametrize(
    ("title", "header"),
    [
        ("Report,,", "sex,2019,2020"),
        ("Report,,", ",2019,2020"),
        ("Report,Oslo,May", "sex,age,dose"),
    ],
)
def test_an_empty_row_sets_a_title_apart(read, title, header):
    assert cells(read(f"{title}\n,,\n{header}\n{ROWS}")) == cells(read(f"{header}\n{ROWS}"))
    assert read(f"Report,,\n,,\n{ROWS}", header=False).n_rows == 30


def test_an_empty_row_below_the_header_makes_it_no_title(read):
    for rows in (ROWS, LABELS, ",years,mg\n" + ROWS):
        assert cells(read(f"{HEADER},,\n{rows}")) == cells(read(HEADER + rows))
