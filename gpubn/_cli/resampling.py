"""The commands that say how sure each edge is."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpubn
from gpubn._cli.app import Json, Local, Outputs, command
from gpubn._cli.output import check_outputs, draw, say, say_json, show_notes
from gpubn._cli.parameters import Option
from gpubn._cli.searching import Limits, Search
from gpubn._cli.sources import Source
from gpubn._cli.time import Timing
from gpubn._errors import GpubnError, held_warnings
from gpubn._files import is_spared

if TYPE_CHECKING:
    from gpubn._resampling import GraphSample

Jobs = Annotated[int | None, Option(help="Resamples at a time; -1 is all cores.")]
Threshold = Annotated[
    float | None, Option(help="The least strength in the consensus; else above one half.")
]
# A posterior gives hundreds of pairs some probability.
_LEAST_PRINTED = 0.05


@dataclass
class Showing:
    """What becomes of a sample of graphs."""

    threshold: Threshold = None
    save: Annotated[
        str | None, Option(help="A .json file for the whole sample, which serves as a graph.")
    ] = None
    output: Outputs = None
    as_json: Json = False

    def outputs(self, source: Source) -> dict[str, str]:
        """Each file with its kind. Call it before the work."""
        from gpubn._formats.source import suffix_of

        outputs = check_outputs(self.output, [source.data], "table", "picture", "graph", "network")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise GpubnError(f"--threshold must be a share from 0 to 1, not {self.threshold}.")
        if self.save is None:
            return outputs
        if suffix_of(self.save) != ".json":
            raise GpubnError(f"--save writes a .json file, not {self.save}. For others, use -o.")
        if Path(self.save).resolve() in {Path(path).resolve() for path in outputs}:
            raise GpubnError(f"Both --save and -o name {self.save}. Give each a file of its own.")
        return dict.fromkeys(check_outputs([self.save], [source.data], "network"), "all") | outputs

    def show(self, found: "GraphSample", facts: dict[str, Any], least: float = 0.0) -> None:
        """`facts` join the JSON. The text leaves out the edges below `least`."""
        if self.threshold is not None:
            found.threshold = self.threshold
        edges, consensus = found._listed_edges(), list(found.consensus().edges)
        if self.as_json:
            counted = {"n_resamples": found.n_resamples, "edges": found.edges.to_dict("records")}
            say_json(counted | {"threshold": found.threshold, "consensus": consensus} | facts)
            return
        least = min(least, found.threshold)
        if len(shown := edges[edges["strength"] >= least]):
            say(shown.to_string(index=False, float_format="{:.3f}".format if least else None))
        elif edges.empty:
            say(f"No {'resample' if isinstance(found, gpubn.Bootstrap) else 'graph'} has an edge.")
        if n_weak := len(edges) - len(shown):
            say(f"Pairs below {least:.3g}, which -o FILE.csv lists too: {n_weak:,}")
        say(f"Threshold {found.threshold:.3g}: the consensus has {len(consensus):,} edges")


def _write(
    found: "GraphSample", outputs: dict[str, str], source: Source, table: "gpubn.Table"
) -> None:
    for path, kind in outputs.items():
        if is_spared(path):  # Before a fit, which under EM can take long.
            continue
        if kind == "picture":
            draw(found, path)
        elif kind == "network":
            gpubn.fit(found, table, **source.counting()).save(path)
        else:
            found.save(path)


@command
def bootstrap(
    source: Source,
    search: Search,
    timing: Timing,
    showing: Showing,
    n_resamples: Annotated[int, Option("--n-resamples", "-n", help="How many resamples.")] = 200,
    cluster: Annotated[str | None, Option(help="A column of subjects, drawn whole.")] = None,
    n_jobs: Jobs = None,
) -> None:
    """How sure each edge is, by learning from resamples of the rows.

    A table file gets the strengths. A picture, .dot, .graphml or network file gets the consensus.
    """
    outputs = showing.outputs(source)
    if timing.time is not None and "network" in outputs.values():
        raise GpubnError("With --time, -o takes a table, a graph or a picture, but no network.")
    options = search.options() | timing.keywords()
    table = source.table(cluster=cluster, time=timing.time, unit=timing.unit)
    found = gpubn.bootstrap(table, n_resamples, cluster=cluster, n_jobs=n_jobs, **options)
    showing.show(found, {})
    _write(found, outputs, source, table)


@command
def posterior(
    source: Source,
    limits: Limits,
    showing: Showing,
    precision: Annotated[float, Option(help="The largest standard error of any arc.")] = 0.0125,
    exact: Annotated[
        bool | None, Option(help="Sum over all graphs, or sample; by default small tables sum.")
    ] = None,
    effort: Annotated[float, Option(help="A factor on the work after which it gives up.")] = 1.0,
    time_limit: Annotated[float | None, Option(help="Seconds.")] = None,
    local: Local = "auto",
) -> None:
    """The probability of each edge, over all the graphs that fit the table.

    A table file gets the probabilities. A picture, .dot, .graphml or network file gets the
    consensus. Ctrl-C gives what there is so far, but replaces no file.
    """
    outputs, options = showing.outputs(source), limits.options()
    options |= {"precision": precision, "exact": exact, "effort": effort, "local": local}
    table = source.table()
    with held_warnings() as held:  # Some are notes too, and are to be shown once.
        found = gpubn.posterior(table, time_limit=time_limit, seed=source.seed, **options)
    show_notes(found.notes, held, table)
    error = found.standard_error if math.isfinite(found.standard_error) else None
    fields = "converged exact unsettled stop_reason notes seconds backend"
    facts = {field: getattr(found, field) for field in fields.split()}
    facts |= {"standard_error": error, "criterion": str(found.criterion)}
    showing.show(found, facts, _LEAST_PRINTED)
    if not showing.as_json:
        state = "Converged" if found.converged else "NOT converged"
        state = "Exact" if found.exact else f"{state}, with {found.n_resamples:,} graphs"
        if error is not None and not found.exact:
            state += f" and a standard error of up to {error:.2g}"
        say(f"{state}: by {found.criterion}, {found.seconds:.3g} s on {found.backend}")
    _write(found, outputs, source, table)
