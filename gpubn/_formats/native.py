"""gpubn's own JSON, which keeps how the table was prepared, row counts and undecided edges.

One reader serves every version. `records.py` says what the older ones left out.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpubn._formats.records import from_json, read_schema, read_variable, to_json, write_schema
from gpubn._formats.source import decode
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.pdag import Pdag
from gpubn._names import Edge, Name, NameIndex
from gpubn._network.building import assembled
from gpubn._network.conditionals import FORMS, Conditional
from gpubn._network.conditionals.errors import Errors
from gpubn._network.conditionals.regression import Regression
from gpubn._network.model import Model
from gpubn._parsing import FormatError
from gpubn._result import LOCAL_CHOICES
from gpubn._table import Variable

_FORMAT, DYNAMIC_FORMAT, VERSION = "gpubn-network", "gpubn-dynamic-network", 3
SAMPLE_FORMAT = "gpubn-graph-sample"


def from_document(document: Any) -> Model:
    entries = _entries(document)
    forms = [entry.get("form", "table") for entry in entries]
    for entry, form in zip(entries, forms, strict=True):
        if not isinstance(form, str) or form not in FORMS:
            raise FormatError(f"{entry['name']!r} has the unknown form {form!r}. Upgrade gpubn.")
    variables = [read_variable(entry) for entry in entries]
    index = NameIndex((variable.name for variable in variables), "variable")
    model = assembled(
        variables,
        [_parents(entry, index) for entry in entries],
        lambda at, family: _conditional(forms[at], family, entries[at]),
    )
    pdag = None if document.get("undecided") is None else _pdag(model, document["undecided"])
    schema = read_schema(preparation := document.get("preparation", {}))
    # Up to version 2, these two stood among the table's options.
    given = {"constraints": None, "local": "auto"} | preparation | document
    constraints = from_json(given["constraints"], Constraints | None, '"constraints"')
    if given["local"] not in LOCAL_CHOICES:
        raise FormatError(f'"local" must be one of {", ".join(LOCAL_CHOICES)}.')
    n_rows = from_json(document.get("n_rows"), float | None, '"n_rows"')
    if n_rows is not None and not 0 <= n_rows <= sys.float_info.max:
        raise FormatError('"n_rows" must be finite, and 0 or more.')
    model = replace(model, pdag=pdag, schema=schema, n_rows=n_rows)
    return replace(model, constraints=constraints, local=given["local"])


def write(model: Model) -> str:
    names = [to_json(name) for name in model.index.names]
    head: dict[str, Any] = {"format": _FORMAT, "version": VERSION}
    head["preparation"] = write_schema(model.schema)
    head |= {"constraints": to_json(model.constraints, Constraints | None), "local": model.local}
    undecided = model.pdag and [[names[a], names[b]] for a, b in sorted(model.pdag.undirected)]
    head |= {"n_rows": model.n_rows, "undecided": undecided}
    entries = (
        to_json(variable) | {"parents": [names[x] for x in model.parents[at]]} | _local(model, at)
        for at, variable in enumerate(model.variables)
    )
    listed = ",\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
    return f'{json.dumps(head, ensure_ascii=False)[:-1]}, "variables": [\n{listed}\n]}}\n'


def _conditional(form: str, family: Sequence[Variable], entry: dict[str, Any]) -> Conditional:
    own = FORMS[form].from_json(form, family, entry)
    if not isinstance(own, Regression) or entry.get("errors") is None:
        return own
    return own.with_errors(Errors.from_json(entry["errors"], own.layout_of_errors, entry["name"]))


def _local(model: Model, at: int) -> dict[str, Any]:
    """The entries that hold a variable's local distribution."""
    own = model.conditionals[at]
    return {"form": own.form} | own.to_json()


def parsed(content: bytes) -> Any:
    text = decode(content)
    try:
        return json.loads(text)
    except ValueError as error:
        reason, line = getattr(error, "msg", error), getattr(error, "lineno", None)
        raise FormatError(f"the JSON is broken: {reason}.", line) from None


def check_version(document: dict[str, Any], newest: int = VERSION) -> None:
    if not 1 <= (version := from_json(document.get("version"), int, '"version"')) <= newest:
        raise FormatError(
            f"the file has format version {version!r}, and this gpubn reads up to version "
            f"{newest}. Upgrade gpubn."
        )


def _entries(document: Any) -> list[Any]:
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise FormatError(f'this JSON is not a saved network: it lacks "format": "{_FORMAT}".')
    check_version(document)
    entries = document.get("variables")
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("name"), str | int | float)
        for entry in entries
    ):
        raise FormatError('"variables" must be a list of objects, each with a "name".')
    return entries


def _parents(entry: dict[str, Any], index: NameIndex) -> list[int]:
    name = entry["name"]
    listed = from_json(entry.get("parents", []), tuple[Name, ...], f'"parents" of {name!r}')
    return [index.position(parent, f"the parents of {name!r}") for parent in listed]


def _pdag(model: Model, saved: Any) -> Pdag[int]:
    pairs = from_json(saved, tuple[Edge, ...], '"undecided"')
    undecided = {frozenset(model.index.position(x, '"undecided"') for x in pair) for pair in pairs}
    edges = [(parent, child) for child, own in enumerate(model.parents) for parent in own]
    if not undecided <= set(map(frozenset, edges)):
        raise FormatError('"undecided" lists a pair of variables that no edge joins.')
    return Pdag.with_undecided(range(len(model.variables)), edges, undecided)
