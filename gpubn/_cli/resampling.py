"""The command that says how sure each edge is."""

from typing import Annotated

from typer import Option

import gpubn
from gpubn._cli.app import Json, Outputs, command
from gpubn._cli.output import check_outputs, draw, say, say_json
from gpubn._cli.searching import Search
from gpubn._cli.sources import Source
from gpubn._cli.time import Timing
from gpubn._errors import GpubnError

Resamples = Annotated[int, Option("--n-resamples", "-n", help="How many resamples.")]
Jobs = Annotated[int | None, Option(help="Resamples at a time; -1 is all cores.")]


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
