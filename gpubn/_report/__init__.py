"""A whole study as one self-contained page.

Each section of the page is a template, which `templates/page.html` lists, and a function that gives
that template its values from the `Study`.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

import gpubn
from gpubn._errors import GpubnError, check_whole, held_warnings, warn
from gpubn._files import PathLike, check_writable, replacing
from gpubn._names import Name
from gpubn._notes import Level, condensed, doubts, heard_notes
from gpubn._plotting import notebook_svg, require_matplotlib
from gpubn._report.effect import check_question, effect_section
from gpubn._report.study import LEARN_DEFAULTS, run_study
from gpubn._result import Result
from gpubn._table import Data, Table, load


def report(
    data: Data,
    path: PathLike,
    *,
    title: str | None = None,
    by: Name | None = None,
    treatment: Name | None = None,
    outcome: Name | None = None,
    values: Iterable[Name] | None = None,
    estimand: str = "auto",
    contrast: str = "difference",
    subgroups: Name | None = None,
    cluster: Name | None = None,
    n_resamples: int | None = None,
    n_jobs: int | None = None,
    show_rows: bool = False,
    **learn_options: Any,
) -> Result:
    """Write an HTML page with the findings, the network, and how they were reached.

    The page also has each edge's strength, the tables or regressions, and the entropies. It holds
    no script and loads nothing. It needs the `plot` extra. Ctrl-C ends the work, and no page is
    written.

    Args:
        data: As for `learn`, which gets `learn_options`. Its `Result` is returned.
        path: Ends in `.html`.
        title: By default, the data file's name.
        by: The groups for the entropies. By default, the table's `group`.
        treatment, outcome: Add the `effect` that the learned graph gives.
        values, estimand, contrast: As for `effect`.
        subgroups: A column whose subgroups each get an effect, as with `effect`'s `by`.
        cluster: A column that says which rows belong together, for the effect's interval and the
            resamples. It is no variable of the network.
        n_resamples: By default the edge strengths come from the `posterior`, or from 100 resamples
            where that would not fit the study. A number asks for the `bootstrap`, with its
            `n_jobs`, and 0 leaves the strengths out.
        show_rows: Whether to list the rarest rows, by their index and with some of their cells.
            Otherwise the page shows no single row.
    """
    check_report(path)
    from gpubn._report import sections  # It imports Matplotlib.

    if n_resamples is not None:
        check_whole("n_resamples", n_resamples)
    if not isinstance(show_rows, bool):
        raise GpubnError(f"show_rows must be True or False, not {show_rows!r}.")
    has_options = values is not None or subgroups is not None
    has_options |= (estimand, contrast) != ("auto", "difference")
    if (treatment is None) != (outcome is None) or (treatment is None and has_options):
        raise GpubnError("An effect needs both a treatment and an outcome. Name the two.")
    question: dict[str, Any] = {"treatment": treatment, "outcome": outcome, "values": values}
    question |= {"estimand": estimand, "contrast": contrast, "by": subgroups, "cluster": cluster}
    preparation = {key: x for key, x in learn_options.items() if key not in LEARN_DEFAULTS}
    options = {key: x for key, x in learn_options.items() if key in LEARN_DEFAULTS}
    dataset = load(data, preparation, seed=options.get("seed", 0), keys={"cluster": cluster})
    if title is None:
        title = Path(data).name if isinstance(data, str | os.PathLike) else "Bayesian network"
    if treatment is not None:
        check_question(dataset, question)
    with held_warnings() as held:
        with heard_notes():  # Its bins are no part of the network, and the section says so.
            shown = sections.entropy_section(dataset, by, options)
        study = run_study(dataset, options, n_resamples, n_jobs, cluster)
        shown |= sections.edge_section(study) | effect_section(study, question)
        shown |= sections.table_section(study) | sections.rare_section(study, show_rows)
        table = Table.of(dataset)
        summary = table._summary()
    raised = list(dict.fromkeys(held))
    page = _rendered(
        title=title,
        version=gpubn.__version__,
        table=table,
        notes=[
            x for x in condensed(dataset.notes) if x.level is not Level.INFO or len(x.columns) != 1
        ],
        summary=summary,
        result=study.result,
        strengths=study.strengths,
        doubts=list(dict.fromkeys([*raised, *doubts(dataset.notes)])),
        **shown,
        **sections.method_section(study),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    for doubt in raised:
        warn(doubt)
    return study.result


def check_report(path: PathLike) -> None:
    """Refuse what would only fail at the end."""
    require_matplotlib()
    check_writable(path)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise GpubnError(f"Cannot write a report to {path}. End its name in .html.")


def _rendered(**values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals["svg"] = notebook_svg
    return environment.get_template("page.html").render(**values)
