"""Commands for a study of a raw table."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import gpubn
from gpubn._cli import words
from gpubn._cli.app import Json, Outputs, command
from gpubn._cli.effects import Outcome, Treatment, Values, settings
from gpubn._cli.output import check_holds, check_outputs, draw, note, say, say_json, show_frame
from gpubn._cli.searching import Search
from gpubn._cli.sources import Source, open_graph
from gpubn._cli.time import Timing
from gpubn._errors import GpubnError, GpubnWarning, check_choice, check_whole

if TYPE_CHECKING:
    import pandas as pd

By = Annotated[str | None, Option(help="The column that gives the groups; --group by default.")]
Resamples = Annotated[int, Option("--n-resamples", "-n", help="How many resamples.")]
Jobs = Annotated[int | None, Option(help="Resamples at a time; -1 is all cores.")]


@command
def prepare(source: Source, output: Outputs = None, as_json: Json = False) -> None:
    """Show what is done to each column; -o writes the prepared table."""
    import warnings

    from gpubn._table import write_frame

    outputs = check_outputs(output, [source.data], "table")
    with warnings.catch_warnings(action="ignore", category=GpubnWarning):
        table = source.table()
    for path in outputs:
        write_frame(_with_roles(table), path)
    if outputs and table._dataset.has_missing:
        note("The missing values are written as empty cells. To fill them, use gpubn impute.")
    if as_json:
        states = {str(name): labels for name, labels in table.states.items()}
        say_json(
            {
                "n_rows": table.n_rows,
                "columns": table.columns,
                "states": states,
                "continuous": table.continuous,
                "notes": table.notes,
            }
        )
        return
    for name, n_states, labels, done in table._summary().itertuples():
        say(f"{name}: {done}", *[f"    {n_states} states: {labels}"] * (n_states > 0))
    remarks = [remark for remark in table._dataset.notes if not remark.columns]
    say(*remarks, f"{table.n_rows:,} rows, {len(table.columns):,} columns")


def _with_roles(table: "gpubn.Table") -> "pd.DataFrame":
    """The variables, and the columns without which they would be read differently."""
    frame, dataset = table.to_frame(), table._dataset
    if dataset.weights is not None:
        # Weights that an ARFF file held have no column of their own.
        frame[dataset.schema.weights or "(weight)"] = dataset.weights
    if dataset.intervened is not None:
        names = (*dataset.names, None)
        frame[dataset.schema.intervention] = [names[at] for at in dataset.intervened]
    return frame


@command
def entropy(
    source: Source,
    by: By = None,
    change: Annotated[bool, Option("--change", help="Its change between groups.")] = False,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Each column's entropy, as text, a table or a picture."""
    outputs, by = check_outputs(output, [source.data], "table", "picture"), by or source.group
    if change and by is None:
        raise GpubnError("--change needs groups. Name their column with --by.")
    measure = gpubn.entropy_change if change else gpubn.entropy
    show_frame(measure(source.table(), by=by, **source.counting()), outputs, as_json)


@command
def rarity(
    source: Source,
    method: Annotated[
        str, Option(help="network, reference, centre, frequency or projection.")
    ] = "network",
    graph: Annotated[str | None, Option(help="For network: a graph's file.")] = None,
    top: Annotated[int, Option(help="How many rows to print; a file gets all.")] = 20,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """The rarest rows, numbered from 0, as text, a table or a picture."""
    from gpubn._analysis.rarity import METHODS

    outputs = check_outputs(output, [source.data], "table", "picture")
    check_whole("--top", top, 1)
    reference = None
    if check_choice("method", method, METHODS) == "reference":
        reference = words.settings(source.reference, "--reference") or None
        source = source if source.missing == "nearest" else replace(source, reference=None)
    given = None if graph is None else open_graph(graph)
    options: Any = {"reference": reference, **source.counting(), "seed": source.seed}
    if graph is None or source.reference:
        # The keyword `reference` is rarity's own, so the rows are filled from it beforehand.
        frame = gpubn.rarity(source.table(), method, graph=given, **options)
    else:
        # The raw rows, which a saved network reads by its record.
        frame = gpubn.rarity(source.raw(), method, graph=given, **source.preparation() | options)
    frame = frame.rename_axis("row")
    if outputs:
        show_frame(frame, outputs, False)
    rarest = frame.sort_values("rank", kind="stable").head(top)
    if "blame" in rarest and not as_json:
        rarest["blame"] = [", ".join(map(str, names)) for names in rarest["blame"]]
    if as_json or not outputs:
        show_frame(rarest, {}, as_json)


@command
def bootstrap(
    source: Source,
    search: Search,
    timing: Timing,
    n_resamples: Resamples = 200,
    cluster: Annotated[str | None, Option(help="A column of subjects, drawn whole.")] = None,
    n_jobs: Jobs = None,
    threshold: Annotated[float | None, Option(help="For the consensus; else estimated.")] = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """How sure each edge is.

    A table file gets the strengths. A picture, .dot, .graphml or network file gets the consensus.
    """
    from gpubn._formats import write_graph
    from gpubn._graphs.lags import node_text
    from gpubn._table import write_frame

    outputs = check_outputs(output, [source.data], "table", "picture", "graph", "network")
    if threshold is not None and not 0 <= threshold <= 1:
        raise GpubnError(f"--threshold must be a share from 0 to 1, not {threshold}.")
    if timing.time is not None and "network" in outputs.values():
        raise GpubnError("With --time, -o takes a table, a graph or a picture, but no network.")
    options = search.options() | timing.keywords()
    table = source.table(cluster=cluster, time=timing.time, unit=timing.unit)
    check_holds(table, outputs)
    found = gpubn.bootstrap(table, n_resamples, cluster=cluster, n_jobs=n_jobs, **options)
    if threshold is not None:
        found.threshold = threshold
    least, consensus = found.threshold, found.consensus()
    edges = found.edges
    if timing.time is not None:
        edges = edges.assign(parent=edges.parent.map(node_text), child=edges.child.map(node_text))
    if as_json:
        counted = {"n_resamples": found.n_resamples, "edges": found.edges.to_dict("records")}
        say_json(counted | {"threshold": least, "consensus": list(consensus.edges)})
    else:
        say(edges.to_string(index=False) if len(edges) else "No resample has an edge.")
        say(f"Threshold {least:.3g}: the consensus has {consensus.number_of_edges():,} edges")
    for path, kind in outputs.items():
        if kind == "table":
            write_frame(edges, path)
        elif kind == "picture":
            draw(found, path, threshold=threshold)
        elif kind == "graph":
            write_graph(found, path)
        else:
            gpubn.fit(found, table, local=search.local, **source.counting()).save(path)


@command
def report(
    source: Source,
    search: Search,
    output: Annotated[str, Option("--output", "-o", help="An .html file.")] = "report.html",
    title: Annotated[str | None, Option(help="The file's name by default.")] = None,
    by: By = None,
    treatment: Treatment = None,
    outcome: Outcome = None,
    values: Values = None,
    n_resamples: Resamples = 100,
    n_jobs: Jobs = None,
    show_rows: Annotated[bool, Option("--show-rows", help="List the rarest rows.")] = False,
    as_json: Json = False,
) -> None:
    """Write one page: findings, network, edges, method, tables and entropy."""
    from gpubn._report import check_report

    check_report(output)
    options, title = search.options(), title or Path(source.data).name
    options |= {"title": title, "by": by, "n_resamples": n_resamples, "n_jobs": n_jobs}
    options |= {"treatment": treatment, "outcome": outcome, "values": settings(values)}
    result = gpubn.report(source.table(), output, show_rows=show_rows, **options)
    say_json({"report": output, "score": result.score}) if as_json else note(f"Wrote {output}.")
