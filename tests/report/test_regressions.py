"""The report on a table with continuous columns."""

import gpubn


def test_the_report_shows_regressions(clinic, tmp_path):
    path = tmp_path / "report.html"
    gpubn.report(clinic, path, continuous="auto", method="hc", n_resamples=2, by="sex")
    page = path.read_text(encoding="utf-8")
    assert "A linear regression" in page
    assert "A logistic regression" in page
