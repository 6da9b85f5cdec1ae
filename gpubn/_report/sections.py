"""The values of a report's sections. Each has a template of its own in `templates/`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._analysis.entropy import entropy, entropy_change
from gpubn._analysis.rarity import rarity
from gpubn._graphs import cpdag, tiers_of
from gpubn._graphs.constraints import Constraints
from gpubn._learning.plan import edge_gains
from gpubn._names import Edge, Name
from gpubn._network.coefficients import reading_of_errors
from gpubn._network.model import Model
from gpubn._plotting.graphs import directed_diagram, strength_diagram, with_gains, with_signs
from gpubn._report.study import LEARN_DEFAULTS, Study, options_for
from gpubn._resampling import GraphSample, Posterior
from gpubn._scoring.definitions import modelled
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset
from gpubn.search._method import METHODS, Method, as_method

_MAX_TABLES, _MAX_TABLE_ROWS, _RARE_ROWS, _MAX_GROUPS_COMPARED = 200, 40, 15, 6
_RARE_TAIL = 0.01


@dataclass(frozen=True)
class EdgeRow:
    parent: Name
    child: Name
    decided: bool = False
    # What the score would lose without this edge.
    gain: float | None = None
    # As in `GraphSample.edges`.
    strength: float = 0.0
    direction: float | None = None


def edge_section(study: Study) -> dict[str, Any]:
    """The graph's edges, strongest first, and those that only the sample of graphs holds."""
    graph, classes, strengths = study.result.graph, cpdag(study.result), study.strengths
    found = strengths._rows if strengths else []
    votes = {(a, b): (strength, direction) for a, b, strength, direction in found}
    votes |= {(b, a): (strength, 1 - direction) for a, b, strength, direction in found}
    gains = _gains(study)
    edges = [
        EdgeRow(a, b, not classes.has_edge(b, a), gains.get((a, b)), *votes.get((a, b), ()))
        for a, b in graph.edges
    ]
    edges.sort(key=lambda edge: (-edge.strength, -(edge.gain or 0)))
    lacking = [
        EdgeRow(a, b, strength=strength, direction=direction)
        for a, b, strength, direction in found
        if strengths and strength >= strengths.threshold
        if not (graph.has_edge(a, b) or graph.has_edge(b, a))
    ]
    widths = {edge: strength for edge, (strength, _) in votes.items()}
    diagram = directed_diagram(classes)
    if strengths:
        diagram = strength_diagram(classes, widths, strengths._caption())
    diagram = with_gains(diagram, study.result._gains, widths=not strengths)
    return {
        "edges": edges,
        "lacking": lacking,
        "cluster": study.cluster,
        "is_posterior": isinstance(strengths, Posterior),
        "imputations": [x for x in getattr(strengths, "notes", ()) if x.kind == "imputations"],
        "obstacle": study.obstacle,
        "alone": list(nx.isolates(graph)),
        "diagram": replace(with_signs(diagram, study.network), tiers=tiers_of(study.result)),
    }


def _gains(study: Study) -> dict[Edge, float]:
    result = study.result
    assert result.criterion is not None
    dataset, _ = modelled(study.dataset, result.criterion, result._local)
    backend, threads = (study.options.get(x, LEARN_DEFAULTS[x]) for x in ("backend", "threads"))
    return edge_gains(result, PackedTable(dataset, backend, threads))


def method_section(study: Study) -> dict[str, Any]:
    """Every option that can change the graph, given or not, so that the study can be repeated."""
    options = {**LEARN_DEFAULTS, **study.options}
    method = options.pop("method")
    if options["local"] == "auto" and not study.network._model.has_regressions:
        del options["local"]
    constraints = options.pop("constraints") or Constraints()
    priors = options.pop("edge_priors", None) or {}
    for left_out in ("score", "backend", "threads", "progress"):
        del options[left_out]
    limits = {
        "Required edges": _arrows(constraints.required),
        "Forbidden edges": _arrows(constraints.forbidden),
        "Allowed edges": ""
        if constraints.allowed is None
        else _arrows(constraints.allowed) or "none",
        "Tiers, earliest first": "; ".join(", ".join(map(str, tier)) for tier in constraints.tiers),
        "Edge priors": ", ".join(f"{a} → {b}: {p:g}" for (a, b), p in priors.items()),
    }
    settings = {
        "Method": _method_name(method),
        "Score": str(study.result.criterion),
        **{key.replace("_", " ").capitalize(): value for key, value in options.items()},
        **({key: text for key, text in limits.items() if text} or {"Constraints": "none"}),
        "Missing values": study.dataset.schema.missing or "em",
        **_about_strengths(study.strengths),
        **({} if study.cluster is None else {"Cluster": study.cluster}),
    }
    return {"settings": settings, "score": settings["Score"]}


def _about_strengths(sample: GraphSample | None) -> dict[str, object]:
    if not isinstance(sample, Posterior):
        return {"Resamples": sample and sample.n_resamples}
    state = "converged" if sample.converged else "did not converge"
    return {"Posterior": "exact" if sample.exact else f"{sample.n_resamples:,} graphs; {state}"}


def _method_name(method: str | Method) -> str:
    """The name that `learn` takes, followed by the options if any was changed."""
    method = as_method(method)
    name = next((name for name, kind in METHODS.items() if type(method) is kind), None)
    if name is None:
        return str(method)
    is_plain = all(getattr(method, each.name) == each.default for each in fields(method))
    return name if is_plain else f"{name}: {method}"


def _arrows(edges: Iterable[Edge]) -> str:
    return ", ".join(f"{parent} → {child}" for parent, child in edges)


def table_section(study: Study) -> dict[str, Any]:
    model = study.network._model
    return {"tables": [_parameters(model, at) for at in range(len(model.variables))[:_MAX_TABLES]]}


def _parameters(model: Model, at: int) -> dict[str, Any]:
    """One variable's frame. Where it counts its rows, in its last column, the fullest are shown."""
    frame, own = model.frame(at), model.conditionals[at]
    family = [model.variables[member] for member in model.families[at]]
    is_counted = own.is_table and own.support is not None
    order = np.arange(len(frame))
    if is_counted:
        order = (-frame.iloc[:, -1].to_numpy()).argsort(kind="stable")
    shown, caption = frame.iloc[np.sort(order[:_MAX_TABLE_ROWS])], own.caption(family)
    if own.errors:
        caption += " Standard errors are in brackets." + reading_of_errors(model, at)
    keys = [key for key in frame.index.names if key is not None]
    return {
        "name": family[-1].name,
        "parents": [parent.name for parent in family[:-1]],
        "caption": caption,
        "errors": own.errors and model.standard_errors(at)[:_MAX_TABLE_ROWS].tolist(),
        "is_counted": is_counted,
        "given": keys,
        "columns": list(frame.columns)[: -1 if is_counted else None],
        "n_lines": len(frame),
        "lines": [
            ((states if len(keys) > 1 else (states,))[: len(keys)], values)
            for states, *values in shown.itertuples(name=None)
        ],
    }


def entropy_section(
    dataset: Dataset, by: Name | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    if by is None and dataset.group is not None:
        by = dataset.group.variable.name
    options, changes = options_for(entropy, options), None
    entropies = entropy(dataset, by=by, **options)
    if by is not None and 2 <= entropies.shape[1] - 1 <= _MAX_GROUPS_COMPARED:
        changes = entropy_change(dataset, by=by, **options)
    return {"by": by, "entropies": entropies, "changes": changes}


def rare_section(study: Study, show_rows: bool) -> dict[str, Any]:
    """Without `show_rows`, the template gets nothing of any single row."""
    rare = rarity(study.dataset, graph=study.result, **options_for(rarity, study.options))
    is_rare = rare["tail_probability"].to_numpy() < _RARE_TAIL
    return {
        "rare_tail": _RARE_TAIL,
        "rare_share": np.average(is_rare, weights=study.dataset.row_weights),
        "rare": rare if show_rows else None,
        "rarest": list(_rarest(study.dataset, rare)) if show_rows else [],
    }


def _rarest(dataset: Dataset, rare: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for row in rare["rank"].to_numpy().argsort(kind="stable")[:_RARE_ROWS].tolist():
        blamed = [dataset.index.position(name) for name in rare["blame"].iloc[row]]
        cells = [(dataset.names[at], _cell(dataset, at, row)) for at in blamed]
        yield {"name": rare.index[row], "cells": cells, **rare.iloc[row].to_dict()}


def _cell(dataset: Dataset, at: int, row: int) -> Name:
    variable = dataset.variables[at]
    if variable.continuous:
        return f"{dataset.numbers_of(at)[row]:.6g}"
    return variable.states[int(dataset.codes[at, row])]
