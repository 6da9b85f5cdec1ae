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
from gpubn._notes import doubts as doubts_in
from gpubn._plotting import notebook_svg, require_matplotlib
from gpubn._report import sections
from gpubn._report.effect import Asked, effect_section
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
    n_resamples: int = 100,
    n_jobs: int | None = None,
    **learn_options: Any,
) -> Result:
    """Write an HTML page with the findings, the network, and how they were reached.

    The page also has each edge's strength, the probability tables, the entropies and the rarest
    rows. It holds no script and loads nothing. It needs the `plot` extra. Ctrl-C ends the work,
    and no page is written.

    Args:
        data: As for `learn`, which gets `learn_options`. Its `Result` is returned.
        path: Ends in `.html`.
        title: By default, the data file's name.
        by: The groups for the entropies. By default, the table's `group`.
        treatment, outcome, values: Add the `effect` that the learned graph gives.
        n_resamples: For the edge strengths, with `n_jobs` as in `bootstrap`; 0 leaves them out.
    """
    check_report(path)
    from gpubn._report.edges import edge_section  # It imports Matplotlib.

    check_whole("n_resamples", n_resamples)
    preparation = {key: x for key, x in learn_options.items() if key not in LEARN_DEFAULTS}
    options = {key: x for key, x in learn_options.items() if key in LEARN_DEFAULTS}
    table = Table.of(load(data, preparation, seed=options.get("seed", 0)))
    if title is None:
        title = Path(data).name if isinstance(data, str | os.PathLike) else "Bayesian network"
    with held_warnings() as held:
        # First, so that a wrong name is refused before the search.
        (asked := Asked(treatment, outcome, values)).check(table)
        shown = sections.entropy_section(table, by, options)
        study = run_study(table, options, n_resamples, n_jobs)
        shown |= effect_section(study, asked)
        shown |= edge_section(study) | sections.table_section(study) | sections.rare_section(study)
    # The search and the resamples raise the same doubts, with other edges after the colon.
    firsts: dict[str, str] = {}
    for doubt in held:
        firsts.setdefault(doubt.partition(":")[0], doubt)
    doubts = list(firsts.values())
    page = _rendered(
        title=title,
        version=gpubn.__version__,
        table=table,
        summary=table._summary(),
        result=study.result,
        strengths=study.strengths,
        doubts=[*doubts, *doubts_in(table._dataset.notes)],
        **shown,
        **sections.method_section(study),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    for doubt in doubts:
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
