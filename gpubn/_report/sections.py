"""The values of the sections on the method, the probability tables, entropy and rare rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from gpubn._analysis.entropy import entropy, entropy_change
from gpubn._analysis.rarity import rarity
from gpubn._graphs.constraints import Constraints
from gpubn._names import Edge, Name
from gpubn._network import Network
from gpubn._network.conditionals import ProbabilityTable
from gpubn._report.study import LEARN_DEFAULTS, Study, options_for
from gpubn._scoring.definitions import as_score
from gpubn._table import Dataset, Table
from gpubn.search._method import METHODS, Method, as_method

_MAX_TABLES, _MAX_TABLE_ROWS, _RARE_ROWS, _MAX_GROUPS_COMPARED = 200, 40, 15, 6


def method_section(study: Study) -> dict[str, Any]:
    """Every option that can change the graph, given or not, so that the study can be repeated."""
    options = {**LEARN_DEFAULTS, **study.options}
    method, score = options.pop("method"), as_score(options.pop("score"))
    if not study.table._dataset.continuous and options["local"] == "auto":
        del options["local"]
    known = options.pop("constraints") or Constraints()
    priors = options.pop("edge_priors", None) or {}
    for no_influence in ("backend", "threads", "progress"):
        del options[no_influence]
    knowledge = {
        "Required edges": _arrows(known.required),
        "Forbidden edges": _arrows(known.forbidden),
        "Allowed edges": "" if known.allowed is None else _arrows(known.allowed) or "none",
        "Tiers, earliest first": "; ".join(", ".join(map(str, tier)) for tier in known.tiers),
        "Edge priors": ", ".join(f"{a} → {b}: {p:g}" for (a, b), p in priors.items()),
    }
    settings = {
        "Method": _method_name(method),
        "Score": str(score),
        **{key.replace("_", " ").capitalize(): value for key, value in options.items()},
        **({key: text for key, text in knowledge.items() if text} or {"Constraints": "none"}),
        "Missing values": study.table._dataset.schema.missing,
        "Resamples": study.strengths and study.strengths.n_resamples,
    }
    return {"settings": settings, "score": settings["Score"]}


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
    return {"tables": list(_tables(study.network))}


def _tables(network: Network) -> Iterator[dict[str, Any]]:
    model = network._model
    for variable, parents, own in zip(
        model.variables[:_MAX_TABLES], model.parents, model.conditionals, strict=False
    ):
        if not isinstance(own, ProbabilityTable):
            yield _regression(network, variable.name, [network._variables[x].name for x in parents])
            continue
        whole = network.cpt(variable.name, counts=True)
        fullest = (-whole.iloc[:, -1].to_numpy()).argsort(kind="stable")[:_MAX_TABLE_ROWS]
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


def _regression(network: Network, name: Name, parents: list[Name]) -> dict[str, Any]:
    whole = network.coefficients(name)
    keys = [key for key in whole.index.names if key is not None]
    return {
        "name": name,
        "parents": parents,
        "keys": keys,
        "terms": list(whole.columns),
        "against": network.states[name][0] if name in network.states else None,
        "n_rows": len(whole),
        "rows": [
            ((given if len(keys) > 1 else (given,))[: len(keys)], values)
            for given, *values in whole.head(_MAX_TABLE_ROWS).itertuples(name=None)
        ],
    }


def entropy_section(table: Table, by: Name | None, options: Mapping[str, Any]) -> dict[str, Any]:
    if by is None and table._dataset.group is not None:
        by = table._dataset.group.variable.name
    options, changes = options_for(entropy, options), None
    entropies = entropy(table, by=by, **options)
    if by is not None and 2 <= entropies.shape[1] - 1 <= _MAX_GROUPS_COMPARED:
        changes = entropy_change(table, by=by, **options)
    return {"by": by, "entropies": entropies, "changes": changes}


def rare_section(study: Study) -> dict[str, Any]:
    rare = rarity(study.table, graph=study.result, **options_for(rarity, study.options))
    return {"rare": rare, "rarest": list(_rarest(study.table, rare))}


def _rarest(table: Table, rare: pd.DataFrame) -> Iterator[dict[str, Any]]:
    dataset = table._dataset
    for row in rare["rank"].to_numpy().argsort(kind="stable")[:_RARE_ROWS].tolist():
        blamed = [dataset.index.position(name) for name in rare["blame"].iloc[row]]
        cells = [(dataset.names[at], _cell(dataset, at, row)) for at in blamed]
        yield {"name": rare.index[row], "cells": cells, **rare.iloc[row].to_dict()}


def _cell(dataset: Dataset, at: int, row: int) -> Name:
    variable = dataset.variables[at]
    if variable.continuous:
        return f"{dataset.numbers_of(at)[row]:.6g}"
    return variable.states[int(dataset.codes[at, row])]
