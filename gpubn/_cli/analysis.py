"""Commands that measure a table: entropy, rare rows and tests of independence."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import GraphFile, Json, Outputs, command
from gpubn._cli.output import check_outputs, note, say, say_json, show_frame
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.searching import ADJUST_HELP, TESTS_HELP, Scoring
from gpubn._cli.sources import Source, open_graph
from gpubn._errors import GpubnError, check_choice, check_whole

By = Annotated[str | None, Option(help="The column that gives the groups; --group by default.")]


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
        reference = arguments.settings(source.reference, "--reference") or None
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


@dataclass
class Testing:
    test: Annotated[str, Option(help=TESTS_HELP)] = "auto"
    adjust_dof: Annotated[bool, Option("--adjust-dof", help=f"g2, chi2: {ADJUST_HELP}")] = False

    def options(self, source: Source) -> dict[str, Any]:
        return {**asdict(self), **source.counting(), **source.preparation()}


@command
def independence_test(
    source: Source,
    x: Annotated[str, Argument(help="A column.")],
    y: Annotated[str, Argument(help="Another column.")],
    testing: Testing,
    given: Annotated[list[str] | None, Option(help="The columns that are known: a,b.")] = None,
    as_json: Json = False,
) -> None:
    """Test whether X and Y are independent, given other columns."""
    known = arguments.items(given)
    found = gpubn.independence_test(source.raw(), x, y, known, **testing.options(source))
    if as_json:
        say_json({"x": x, "y": y, "given": known, **asdict(found)})
    else:
        say(
            f"{x} and {y}{' given ' if known else ''}{', '.join(known)}: p = {found.p_value:.4g} "
            f"({found.test} {found.statistic:.6g}, dof {found.dof:,}, {found.n_rows:,.0f} rows)"
        )


@command
def edge_tests(
    graph: GraphFile,
    source: Source,
    testing: Testing,
    scoring: Scoring,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Give each edge of a graph a p-value, and say what it adds to the score."""
    outputs = check_outputs(output, [source.data, graph], "table")
    options: Any = testing.options(source) | {"score": scoring.chosen()}
    frame = gpubn.edge_tests(open_graph(graph), source.raw(), **options)
    show_frame(frame, outputs, as_json, index=False)
    note("If the graph was learned from these rows, the p-values are optimistic.")
