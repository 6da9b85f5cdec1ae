"""gpubn's own JSON, which keeps types, cut points, gap codes and row counts."""

import json
import math
from typing import Any

from gpubn._formats.source import FormatError, decode
from gpubn._names import NameIndex
from gpubn._network.checks import checked_model
from gpubn._network.model import Model
from gpubn._table.variable import OTHER, Variable

SPELLING = None  # It holds any name.
_FORMAT, _VERSION = "gpubn-network", 1
_LABEL = (str, int, float)


def read(content: bytes) -> Model:
    entries = _entries(decode(content))
    variables = [_variable(entry) for entry in entries]
    index = NameIndex((variable.name for variable in variables), "variable")
    parents = [
        [
            index.position(parent, f"the parents of {entry['name']!r}")
            for parent in _items(entry, "parents", _LABEL)
        ]
        for entry in entries
    ]
    counted = all("rows" in entry for entry in entries)
    support = [entry["rows"] for entry in entries] if counted else None
    return checked_model(variables, parents, [entry.get("table", []) for entry in entries], support)


def write(model: Model) -> str:
    lines = []
    for at, variable in enumerate(model.variables):
        entry = {
            "name": _label(variable.name),
            "states": [_label(state) for state in variable.states],
            "parents": [_label(model.variables[parent].name) for parent in model.parents[at]],
            "cuts": variable.cuts,
            "na_values": variable.na_values or None,
            "pooled": [_label(label) for label in variable.pooled] or None,
            "table": model.tables[at].tolist(),
            "rows": model.support and model.support[at].tolist(),
        }
        given = {key: value for key, value in entry.items() if value is not None}
        lines.append(json.dumps(given, ensure_ascii=False))
    listed = ",\n".join(lines)
    return f'{{"format": "{_FORMAT}", "version": {_VERSION}, "variables": [\n{listed}\n]}}\n'


def _label(label: object) -> object:
    """Names match by their text, so that stands in for a tuple, a date or an infinity."""
    is_infinite = isinstance(label, float) and not math.isfinite(label)
    return label if isinstance(label, _LABEL) and not is_infinite else str(label)


def _entries(text: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(text)
    except ValueError as error:
        reason, line = getattr(error, "msg", error), getattr(error, "lineno", None)
        raise FormatError(f"the JSON is broken: {reason}.", line) from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise FormatError(f'this JSON is not a saved network: it lacks "format": "{_FORMAT}".')
    if (version := document.get("version")) != _VERSION:
        raise FormatError(
            f"the file has format version {version!r}, and this gpubn reads version {_VERSION}. "
            "Upgrade gpubn."
        )
    entries = document.get("variables")
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("name"), _LABEL) for entry in entries
    ):
        raise FormatError('"variables" must be a list of objects, each with a "name".')
    return entries


def _items(entry: dict[str, Any], key: str, kinds: tuple[type, ...]) -> tuple[Any, ...]:
    items = entry.get(key, [])
    if not isinstance(items, list) or not all(isinstance(item, kinds) for item in items):
        allowed = " or ".join(kind.__name__ for kind in kinds)
        raise FormatError(f'"{key}" of {entry["name"]!r} must be a list of {allowed}.')
    return tuple(items)


def _variable(entry: dict[str, Any]) -> Variable:
    name, states = entry["name"], _items(entry, "states", _LABEL)
    cuts = _items(entry, "cuts", (int, float)) if "cuts" in entry else None
    if cuts and (len(cuts) >= len(states) or list(cuts) != sorted(set(cuts))):
        raise FormatError(f'"cuts" of {name!r} must ascend, and be fewer than its states.')
    pooled = _items(entry, "pooled", _LABEL)
    if pooled and OTHER not in states:
        raise FormatError(f'{name!r} has "pooled" labels, but not their state {OTHER!r}.')
    return Variable(name, states, cuts, _items(entry, "na_values", (str,)), pooled)
