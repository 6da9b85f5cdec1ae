"""A command's messages name flags and commands, where the library's name keywords and calls."""

import pytest

from gpubn._cli import run
from gpubn._cli.wording import in_shell_words


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("Leave it out with drop=.", "Leave it out with --drop."),
        ("add it to na_values; then", "add it to --na-values; then"),
        ("pass unknown='missing' to", "pass --unknown missing to"),
        ('Use Network.cpt, or local="additive".', "Use gpubn cpt, or --local additive."),
        ("pass header=False.", "pass --no-header."),
        ("day_first=True or day_first=False", "--day-first or --month-first"),
        (
            "skip_rows=2; skip_rows=[2]. skip_rows=[]",
            "--skip-rows 2; --skip-rows 2,. --skip-rows ''",
        ),
        ("decimal='.' or decimal=','", "--decimal '.' or --decimal ','"),
        ("the column's scale, with scale=. It's so", "the column's scale, with --scale. It's so"),
    ],
)
def test_keywords_become_flags(python, shell):
    assert in_shell_words(python) == shell


@pytest.mark.parametrize(
    "text",
    [
        "Column 'na_values' holds 'a drop= b' and \"it's time= now\".",
        "Cannot read data/time=3/max_parents.csv or max_parents.csv.",
        "Use --max-parents 3, or -e age=40.",
        "Its weight and its dose_level differ.",
    ],
)
def test_other_text_stays(text):
    assert in_shell_words(text) == text


def test_a_warning_in_a_command(tmp_path, capsys):
    (path := tmp_path / "rows.csv").write_text(
        "\n".join(["name,ill", *(f"person{'x' * at},{at % 2}" for at in range(30))])
    )
    with pytest.raises(SystemExit):
        run(["learn", str(path)])
    assert "list it in --columns" in capsys.readouterr().err
