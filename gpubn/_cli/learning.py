"""Commands that go from a table to a graph, and that judge graphs."""

from functools import cache
from typing import TYPE_CHECKING, Annotated

import gpubn
from gpubn._cli.app import GraphFile, Json, Local, Outputs, command
from gpubn._cli.output import (
    UNDECIDED_KEY,
    check_outputs,
    draw,
    edge_text,
    note,
    say,
    say_json,
    show_frame,
    show_notes,
)
from gpubn._cli.parameters import Option
from gpubn._cli.searching import Limits, Scoring, Search
from gpubn._cli.sources import Source, open_graph
from gpubn._errors import GpubnError, held_warnings
from gpubn._files import check_writable, is_spared

if TYPE_CHECKING:
    import networkx as nx

    from gpubn._names import Name


@command
def learn(source: Source, search: Search, output: Outputs = None, as_json: Json = False) -> None:
    """Learn a graph from a table, or from a .jkl file of scored parent sets.

    A network file (.bif, .net, .xmlbif, .xdsl, .json) gets fitted tables; .dot, .graphml and .csv
    get the graph; .svg, .png and .pdf get a picture. Ctrl-C gives the best graph so far, but
    replaces no file.
    """
    from gpubn._formats import write_graph
    from gpubn._formats.source import suffix_of

    stored = suffix_of(source.data) == ".jkl"
    kinds = ("graph", "picture") if stored else ("network", "graph", "picture")
    outputs, options = check_outputs(output, [source.data], *kinds), search.options()
    table = None if stored else source.table(in_blocks=True)
    with held_warnings() as held:  # Some are notes too, and are to be shown once.
        result = gpubn.learn(table or source.data, **options)
    show_notes(result.notes, held, table)
    # First, so that a file that cannot be written does not cost the graph.
    say_json(_as_object(result)) if as_json else say(*_as_lines(result))

    @cache
    def network() -> "gpubn.Network":
        with held_warnings() as doubts:  # A fit prepares the table again.
            fitted = gpubn.fit(result, table, **source.counting())
        show_notes([], (text for text in doubts if text not in held), table)
        return fitted

    for path, kind in outputs.items():
        if is_spared(path):  # Before a fit, which under EM can take long.
            continue
        if kind == "network":
            network().save(path)
        elif kind == "picture" and table and (table.continuous or search.local == "additive"):
            draw(network(), path)  # A network shows the signs of its coefficients.
        else:
            (draw if kind == "picture" else write_graph)(result, path)


def _as_object(result: "gpubn.Result") -> dict[str, object]:
    essential, edges = gpubn.cpdag(result), list(result.graph.edges)
    fields = "score backend seconds iterations order stop_reason upper_bound optimal notes"
    return {
        "nodes": list(result.graph),
        "edges": edges,
        **{field: getattr(result, field) for field in fields.split()},
        "criterion": result.criterion and str(result.criterion),
        "undecided": [(a, b) for a, b in edges if essential.has_edge(b, a)],
    }


def _as_lines(result: "gpubn.Result") -> list[str]:
    graph, essential = result.graph, gpubn.cpdag(result)
    lines = [edge_text(a, b, essential.has_edge(b, a)) for a, b in graph.edges]
    if essential.number_of_edges() > graph.number_of_edges():
        lines.append(UNDECIDED_KEY)
    has_tiers = result._constraints is not None and result._constraints.tiers
    if not has_tiers and essential.size() < 2 * graph.size():
        lines.append("An arrow fits best, but proves no cause. Say what came first with --tier.")
    if alone := [str(name) for name, degree in graph.degree if not degree]:
        lines.append(f"No edges: {', '.join(alone)}")
    by = "" if result.criterion is None else f" by {result.criterion}"
    lines.append(
        f"Score {result.score:.6f}{by}{', proved optimal' * result.optimal}: "
        f"{len(graph):,} variables, {graph.size():,} edges, "
        f"{result.seconds:.3g} s on {result.backend}"
    )
    if result.upper_bound is not None and not result.optimal:
        gap = result.upper_bound - result.score
        share = gap / (abs(result.score) or 1)
        lines.append(f"Upper bound {result.upper_bound:.6f}: the gap is {gap:.3f} ({share:.3%})")
    return lines


@command
def candidates(
    source: Source,
    limits: Limits,
    output: Annotated[str | None, Option("--output", "-o", help="A .jkl file.")] = None,
    numbered: Annotated[bool, Option("--numbered", help="Write 0, 1, … for names.")] = False,
    as_json: Json = False,
) -> None:
    """Write the parent sets that can be in a best graph; --max-parents is 3 by default."""
    from gpubn._learning.candidates import check_jkl_path

    if output:
        check_writable(check_jkl_path(output))
    options = {name: value for name, value in limits.options().items() if value is not None}
    stored = gpubn.candidates(source.table(), **options)
    if output:
        stored.save(output, numbered=numbered)
        note(f"Wrote {len(stored):,} parent sets.")
    if as_json:
        show_frame(stored.to_frame(), {}, as_json)
    elif not output:
        say(stored._text(numbered).rstrip())


@command
def order(
    source: Source,
    scoring: Scoring,
    method: Annotated[str, Option(help="oe1, oe2, oe3, oe1r, oe2r, oe3r, auto or random.")] = "oe1",
    as_json: Json = False,
) -> None:
    """Estimate an order of the columns, parents first. The score is k2 by default."""
    options = {"score": scoring.chosen("k2"), **source.counting(), "seed": source.seed}
    ordering = gpubn.estimate_order(source.table(), method, **options)
    weights = dict(ordering.weights.items())
    if as_json:
        say_json({"order": ordering.order, "weights": {str(x): weights[x] for x in ordering.order}})
    else:
        say(*(f"{name}\t{weights[name]:.6g}" for name in ordering.order))


@command
def mi(
    source: Source,
    scoring: Scoring,
    gains: Annotated[bool, Option("--gains", help="Each row's gain as the only parent.")] = False,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """The mutual information of every pair of columns, as text, a table or a picture."""
    outputs = check_outputs(output, [source.data], "table", "picture")
    if gains:
        frame = gpubn.score_gains(source.table(), scoring.chosen(), **source.counting())
    elif scoring != Scoring():
        raise GpubnError("Mutual information has no score. Add --gains, or leave it out.")
    else:
        frame = gpubn.mutual_information(source.table(), **source.counting())
    show_frame(frame, outputs, as_json)


@command
def score(
    graph: GraphFile,
    source: Source,
    scoring: Scoring,
    by_node: Annotated[bool, Option("--by-node", help="Each variable's share too.")] = False,
    local: Local = "auto",
    as_json: Json = False,
) -> None:
    """Score a graph on a table."""
    given, chosen = open_graph(graph), scoring.chosen()
    shares = gpubn.score(
        given,
        source.raw(),
        chosen,
        by_node=True,
        local=local,
        **source.counting(),
        **source.preparation(),
    )
    listed = {str(name): share for name, share in shares.items()} if by_node else {}
    if as_json:
        say_json({"score": shares.sum()} | ({"by_node": listed} if by_node else {}))
    else:
        say(*(f"{name}\t{share:.6f}" for name, share in listed.items()), f"{shares.sum():.6f}")


@command
def compare(
    graph: GraphFile, truth: GraphFile, output: Outputs = None, as_json: Json = False
) -> None:
    """Compare a graph with the true one; -o draws the differences."""
    outputs = check_outputs(output, [], "picture")
    found = gpubn.compare(open_graph(graph), open_graph(truth))
    if as_json:
        kinds = ("missing", "extra", "reversed", "undecided")
        fields = ("shd", "arc_distance", "precision", "recall", *kinds, "equivalent")
        say_json({field: getattr(found, field) for field in fields})
    else:
        say(
            *_differences(found),
            f"SHD {found.shd}, precision {found.precision:.3f}, recall {found.recall:.3f}, "
            f"arc distance {found.arc_distance}",
        )
    for path in outputs:
        draw(found, path)


def _differences(found: "gpubn.Comparison") -> list[str]:
    """A line for each pair that SHD counts, with the edge as its own class has it."""
    ours, theirs = gpubn.cpdag(found._graph), gpubn.cpdag(found._truth)

    def text(essential: "nx.DiGraph[Name]", a: "Name", b: "Name") -> str:
        return edge_text(a, b, essential.has_edge(b, a))

    turned = [edge for edge in found.reversed if edge not in found.equivalent]
    return [
        *(f"missing: {text(theirs, a, b)}" for a, b in found.missing),
        *(f"extra: {text(ours, a, b)}" for a, b in found.extra),
        *(f"reversed: {text(ours, a, b)}, in truth {text(theirs, b, a)}" for a, b in turned),
        *(f"undecided: {text(ours, *x)}, in truth {text(theirs, *x)}" for x in found.undecided),
    ]
