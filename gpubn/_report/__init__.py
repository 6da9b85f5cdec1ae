"""A whole study as one self-contained page."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

import gpubn
from gpubn._analysis.entropy import entropy, entropy_change
from gpubn._analysis.rarity import rarity
from gpubn._errors import GpubnError, check_whole
from gpubn._files import PathLike, check_writable, replacing
from gpubn._graphs import cpdag
from gpubn._learning.fit import fit
from gpubn._learning.learn import learn
from gpubn._names import Name
from gpubn._network import Network
from gpubn._plotting import notebook_svg, require_matplotlib
from gpubn._resampling import Bootstrap, bootstrap
from gpubn._result import Result
from gpubn._scoring.definitions import as_score
from gpubn._table import Data, Table, as_table

_MOST_EDGES, _MOST_TABLES, _MOST_TABLE_ROWS, _RARE_ROWS = 300, 200, 40, 15
_MOST_GROUPS_COMPARED = 6


def report(
    data: Data,
    path: PathLike,
    *,
    title: str | None = None,
    by: Name | None = None,
    n_resamples: int = 100,
    n_jobs: int | None = None,
    **learn_options: Any,
) -> Result:
    """Write an HTML page: preparation, network, edge strengths, tables, entropy and rare rows.

    The page holds no script and loads nothing. It needs the `plot` extra.

    Args:
        data: As for `learn`, which gets `learn_options`. Its `Result` is returned.
        path: Ends in `.html`.
        title: By default, the data file's name.
        by: The groups for the entropies. By default, the table's `group`.
        n_resamples: For the edge strengths, with `n_jobs` as in `bootstrap`; 0 leaves them out.
    """
    check_report(path)
    check_whole("n_resamples", n_resamples)
    if title is None:
        title = Path(data).name if isinstance(data, str | os.PathLike) else "Bayesian network"
    table, backend = as_table(data), learn_options.get("backend", "auto")
    if by is None and table._group is not None:
        by = table._group[0].name
    entropies = entropy(table, by=by, backend=backend)
    compared = by is not None and 2 <= entropies.shape[1] - 1 <= _MOST_GROUPS_COMPARED
    result = learn(table, **learn_options)
    strengths = None
    if n_resamples and result.stop_reason != "interrupted":
        strengths = bootstrap(table, n_resamples, n_jobs=n_jobs, **learn_options)
    rare = rarity(table, graph=result, backend=backend, seed=learn_options.get("seed", 0))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("page.html").render(
        title=title,
        version=gpubn.__version__,
        table=table,
        summary=table._summary(),
        result=result,
        score=as_score(learn_options.get("score", "bic")),
        strengths=strengths,
        edges=_edges(result, strengths),
        most_edges=_MOST_EDGES,
        tables=list(_tables(fit(result, table, backend=backend))),
        by=by,
        entropies=entropies,
        changes=entropy_change(table, by=by, backend=backend) if compared else None,
        rare=rare,
        rarest=list(_rarest(table, rare)),
        svg=notebook_svg,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return result


def check_report(path: PathLike) -> None:
    """Refuse what would only fail at the end."""
    require_matplotlib()
    check_writable(path)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise GpubnError(f"Cannot write a report to {path}. End its name in .html.")


def _edges(result: Result, strengths: Bootstrap | None) -> list[dict[str, Any]]:
    """The graph's edges, and those that the resamples add, strongest first."""
    essential, found = cpdag(result), strengths._rows if strengths else []
    least = strengths.threshold if strengths else 0
    votes = {(a, b): (strength, direction) for a, b, strength, direction in found}
    votes |= {(b, a): (strength, 1 - direction) for a, b, strength, direction in found}
    others = [
        (a, b)
        for a, b, strength, _ in found
        if strength >= least and not (essential.has_edge(a, b) or essential.has_edge(b, a))
    ]
    edges = [
        {
            "parent": a,
            "child": b,
            "in_graph": result.graph.has_edge(a, b),
            "decided": not essential.has_edge(b, a),
            "strength": votes.get((a, b), (0, None))[0],
            "direction": votes.get((a, b), (0, None))[1],
        }
        for a, b in [*result.graph.edges, *others]
    ]
    return sorted(edges, key=lambda edge: -edge["strength"])


def _tables(network: Network) -> Iterator[dict[str, Any]]:
    for variable, parents in zip(
        network._variables[:_MOST_TABLES], network._model.parents, strict=False
    ):
        whole = network.cpt(variable.name, counts=True)
        fullest = (-whole.iloc[:, -1].to_numpy()).argsort(kind="stable")[:_MOST_TABLE_ROWS]
        rows = whole.iloc[sorted(fullest)]
        yield {
            "name": variable.name,
            "parents": [network._variables[parent].name for parent in parents],
            "states": variable.states,
            "n_rows": len(whole),
            "rows": [
                ((given if len(parents) > 1 else (given,))[: len(parents)], chances, count)
                for given, *chances, count in rows.itertuples(name=None)
            ],
        }


def _rarest(table: Table, rare: pd.DataFrame) -> Iterator[dict[str, Any]]:
    encoded = table._encoded
    for row in rare["rank"].to_numpy().argsort(kind="stable")[:_RARE_ROWS].tolist():
        blamed = [encoded.index.position(name) for name in rare["blame"].iloc[row]]
        cells = [
            (encoded.names[at], encoded.variables[at].states[encoded.codes[at, row]])
            for at in blamed
        ]
        yield {"name": rare.index[row], "cells": cells, **rare.iloc[row].to_dict()}
