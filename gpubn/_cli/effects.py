"""The command that estimates the effect of a treatment on an outcome."""

from typing import Annotated, Any

from typer import Argument, Option

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import GraphFile, Json, Outputs, command
from gpubn._cli.output import check_outputs, say, say_json
from gpubn._cli.sources import Source, open_graph
from gpubn._errors import GpubnError

Treatment = Annotated[str | None, Option(help="The column whose effect is estimated.")]
Outcome = Annotated[str | None, Option(help="The column on which it acts.")]
Values = Annotated[
    list[str] | None,
    Option("--values", help="The treatment's two settings to compare: REFERENCE,TREATED."),
]


@command
def effect(
    graph: GraphFile,
    source: Source,
    treatment: Treatment = None,
    outcome: Outcome = None,
    names: Annotated[
        list[str] | None, Argument(metavar="[TREATMENT OUTCOME]", help="In place of the two flags.")
    ] = None,
    values: Values = None,
    n_resamples: Annotated[
        int, Option("--n-resamples", "-n", help="For the interval; 0 leaves it out.")
    ] = 200,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Estimate the effect of a treatment on an outcome; -o writes its table."""
    from gpubn._table import write_frame

    outputs = check_outputs(output, [source.data, graph], "table")
    flagged = [name for name in (treatment, outcome) if name is not None]
    if (names and flagged) or len(pair := names or flagged) != 2:
        raise GpubnError("Name the two columns, as in: --treatment smoke --outcome lung")
    options: Any = {"values": settings(values), "n_resamples": n_resamples, "seed": source.seed}
    found = gpubn.effect(open_graph(graph), source.raw(), *pair, **source.preparation() | options)
    for path in outputs:
        listed = {x: found.table[x].map(_listed) for x in ("parents", "adjustment")}
        write_frame(found.table.assign(**listed), path)
    say_json(as_record(found)) if as_json else say(str(found))


def settings(values: list[str] | None) -> list[str] | None:
    """The flag is given twice, or once with a comma."""
    return values if not values or len(values) == 2 else arguments.items(values)


def as_record(found: "gpubn.Effect") -> dict[str, Any]:
    table = found.table.astype(object).where(found.table.notna(), None)
    fields = {name: value for name, value in vars(found).items() if not name.startswith("_")}
    return fields | {"table": table.to_dict("records")}


def _listed(names: tuple[object, ...]) -> str:
    return ", ".join(map(str, names))
