"""The commands on a table with continuous columns."""

import json

import numpy as np
import pytest

from gpubn._cli import run


def test_the_command_goes_from_a_file_to_answers(
    clinic, clinic_network, clinic_edges, tmp_path, capsys
):
    data, saved = tmp_path / "rows.csv", tmp_path / "network.json"
    clinic.to_csv(data, index=False)

    def status(*arguments):
        with pytest.raises(SystemExit) as ended:
            run(list(map(str, arguments)))
        return ended.value.code

    def answer(*arguments):
        assert status(*arguments, "--json") == 0
        return json.loads(capsys.readouterr().out)

    learned = answer("learn", data, "--continuous", "auto", "--local", "additive", "-o", saved)
    assert answer("score", saved, data)["score"] == pytest.approx(learned["score"])
    answer("fit", clinic_edges, data, "--continuous", "age,dose,level", "-o", saved)
    found = answer("query", saved, "level", "-e", "age=61.5,sex=m", "--do", "dose=2")
    expected = clinic_network.intervene({"dose": 2}).query("level", {"age": 61.5, "sex": "m"})
    assert (found["mean"], found["exact"]) == (pytest.approx(expected["mean"]), True)
    assert answer("coefficients", saved, "dose")["columns"] == ["sex", "intercept", "age", "sd"]
    listed = answer("coefficients", saved, "dose", "--errors")
    assert listed["columns"][:4] == ["sex", "term", "estimate", "standard_error"]
    errors = clinic_network.coefficients("dose", errors=True)["standard_error"]
    assert [row[3] for row in listed["data"]] == pytest.approx(errors.tolist())
    predicted = np.ravel(answer("predict", saved, data, "-t", "dose")["data"])
    assert predicted == pytest.approx(clinic_network.predict(clinic, "dose").to_numpy())
    assert set(answer("marginals", saved, "-e", "age=40..60")["marginals"]) == set(clinic)
    for arguments in (["marginals", saved], ["query", saved, "age"], ["fit", saved, data]):
        assert status(*arguments) == 0
        assert "sd" in capsys.readouterr().out
    assert status("learn", data, "--continuous", "auto", "-o", tmp_path / "n.bif") == 0
    assert capsys.readouterr().err.count("holds only tables") == 1
