"""The command that estimates the effect of a treatment on an outcome."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import GraphFile, Json, Outputs, command
from gpubn._cli.output import check_outputs, draw, say, say_json
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.sources import Source, open_graph
from gpubn._cli.wording import in_shell_words
from gpubn._errors import GpubnError, check_choice

if TYPE_CHECKING:
    import pandas as pd

Treatment = Annotated[str | None, Option(help="The column whose effect is estimated.")]
Outcome = Annotated[str | None, Option(help="The column on which it acts.")]
Values = Annotated[
    list[str] | None,
    Option("--values", help="The treatment's two settings to compare: REFERENCE,TREATED."),
]
Estimand = Annotated[
    str, Option(help="Whom the effect is averaged over: auto, ate, att, atc or overlap.")
]
Contrast = Annotated[str, Option(help="difference, ratio or odds_ratio.")]
Subgroups = Annotated[str | None, Option(help="A column whose subgroups each get an effect.")]
Cluster = Annotated[str | None, Option(help="A column that says which rows belong together.")]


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
    estimand: Estimand = "auto",
    contrast: Contrast = "difference",
    by: Subgroups = None,
    cluster: Cluster = None,
    n_resamples: Annotated[
        int | None,
        Option(
            "--n-resamples",
            "-n",
            help="Imputations of missing confounders; up to 20 by default. 0 gives no interval.",
        ),
    ] = None,
    kind: Annotated[
        str, Option(help="What to show, and -o to write: estimate, balance, overlap or curve.")
    ] = "estimate",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Estimate the effect of a treatment on an outcome; -o writes a table or a picture."""
    from gpubn._plotting.effect_tables import EFFECT_KINDS, table_of
    from gpubn._table import write_frame

    outputs = check_outputs(output, [source.data, graph], "table", "picture")
    check_choice("--kind", kind, EFFECT_KINDS)
    flagged = [name for name in (treatment, outcome) if name is not None]
    if (names and flagged) or len(pair := names or flagged) != 2:
        raise GpubnError("Name the two columns, as in: --treatment smoke --outcome lung")
    options: Any = {"values": settings(values), "n_resamples": n_resamples, "seed": source.seed}
    options |= {"estimand": estimand, "contrast": contrast, "by": by, "cluster": cluster}
    found = gpubn.effect(open_graph(graph), source.raw(), *pair, **source.preparation() | options)
    found = replace(
        found,
        notes=[_with_flags(note) for note in found.notes],
        _statement=tuple(map(_with_flags, found._statement)),
    )
    say_json(_as_json(_fields(found))) if as_json else say(str(found))

    if kind == "estimate":
        listed = {x: found.table[x].map(_listed) for x in ("parents", "adjustment")}
        table = found.table.assign(**listed)
    else:
        table = _with_names(table_of(found, kind))
        if not (outputs or as_json):
            style = "{:z.3f}" if kind == "balance" else "{:.6g}"
            say("", table.to_string(index=False, float_format=style.format))
    for path, written in outputs.items():
        draw(found, path, kind=kind) if written == "picture" else write_frame(table, path)


def settings(values: list[str] | None) -> list[str] | None:
    """The flag is given twice, or once with a comma."""
    return values if not values or len(values) == 2 else arguments.items(values)


def _with_flags(text: str) -> Any:
    """Names stand unquoted in these sentences, so only a word with an equals sign is a keyword."""
    return " ".join(in_shell_words(word) if "=" in word else word for word in text.split(" "))


def _with_names(table: "pd.DataFrame") -> "pd.DataFrame":
    """The balance table has the adjusted columns as its index."""
    return table.reset_index(names="column") if "before" in table else table


def _fields(found: "gpubn.Effect") -> dict[str, Any]:
    fields = {name: value for name, value in vars(found).items() if not name.startswith("_")}
    return fields | {"statement": found._statement}


def _as_json(value: Any) -> Any:
    """JSON has no NaN and no infinity, so both become null."""
    if hasattr(value, "columns"):
        value = _with_names(value).to_dict("records")
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _listed(names: tuple[object, ...]) -> str:
    return ", ".join(map(str, names))
