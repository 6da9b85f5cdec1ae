"""A schema, its variables and other frozen dataclasses as the values that JSON holds.

Both directions follow the fields and their annotations. Every field is written, so what a file
means never depends on a default in the code.
"""

import math
from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from gpubn._errors import GpubnError
from gpubn._parsing import FormatError
from gpubn._table import KINDS, OTHER, Options, Reading, Schema, Variable

Record = TypeVar("Record")

_JSON_TYPES: dict[object, tuple[tuple[type, ...], str]] = {
    Hashable: ((str, int, float, bool), "text or a number"),
    str: ((str,), "text"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    bool: ((bool,), "true or false"),
}
# What an entry means that a file leaves out. Versions 1 and 2 left out all of these values, so they
# must never change. A new field gets the value that describes the files from before it.
OMITTED: dict[str, dict[str, Any]] = {
    "Variable": {
        "cuts": None,
        "na_values": [],
        "pooled": False,
        "bin_means": None,
        "kind": None,
        "decimal": None,
        "day_first": None,
        "currency": None,
        "keep_default_na": True,
        "continuous": False,
    },
    "BinMeans": {"decimals": None},
    "Schema": {
        "variables": [],
        "reading": {},
        "left_out": [],
        "missing": "state",
        "max_missing_per_row": None,
        "reference": [],
        "seed": 0,
        "weights": None,
        "weight_kind": None,
        "intervention": None,
        "numbered": [],
        "group": None,
        "role_columns": [],
    },
    "Reading": {
        "sep": None,
        "header": True,
        "encoding": "utf-8",
        "sheet": None,
        "skip_rows": None,
        "comment": None,
    },
    "Clock": {
        "unit": None,
        "scale": "numbers",
        "step": 1.0,
        "labels": [],
        "decimal": None,
        "day_first": None,
    },
    "Constraints": {"required": [], "forbidden": [], "allowed": None, "tiers": []},
}
_annotations = cache(get_type_hints)


def to_json(value: Any, kind: Any = None) -> Any:
    """`kind` is the value's annotation."""
    if value is None and NoneType in get_args(kind):
        return None
    if is_dataclass(value):
        kinds = _annotations(type(value))  # type: ignore[arg-type]
        return {
            field.name: to_json(getattr(value, field.name), kinds[field.name])
            for field in fields(value)
        }
    if isinstance(value, tuple) and get_origin(kind := _chosen(kind, True)) is tuple:
        return [to_json(*pair) for pair in zip(value, _members(kind, len(value)), strict=True)]
    # Names match by their text, so that stands in for a tuple, a date or an infinity.
    is_infinite = isinstance(value, float) and not math.isfinite(value)
    return value if isinstance(value, str | int | float) and not is_infinite else str(value)


def from_json(saved: Any, kind: Any, where: str) -> Any:
    """The inverse of `to_json`. `where` names the value in an error."""
    if saved is None and NoneType in get_args(kind):
        return None
    kind = _chosen(kind, isinstance(saved, list))
    if isinstance(kind, type) and is_dataclass(kind):
        return _record(saved, kind, where)
    if get_origin(kind) is tuple:
        if not isinstance(saved, list) or len(members := _members(kind, len(saved))) != len(saved):
            raise FormatError(f"{where} must be a list{' of two' * (... not in get_args(kind))}.")
        inner = where if where.startswith("each of") else f"each of {where}"
        return tuple(from_json(*pair, inner) for pair in zip(saved, members, strict=True))
    types, wanted = _JSON_TYPES[kind]
    if type(saved) not in types:
        raise FormatError(f"{where} must be {wanted}.")
    return saved


def read_variable(saved: dict[str, Any]) -> Variable:
    return _checked(_record(saved, Variable, repr(saved.get("name"))))


def write_schema(schema: Schema) -> dict[str, Any]:
    """All but the variables, each of which a network's file holds beside its distribution."""
    saved = to_json(schema.with_variables(()))
    return {key: value for key, value in saved.items() if key != "variables"}


def read_schema(saved: Any) -> Schema:
    schema = _record(saved, Schema, '"preparation"')
    try:
        Options(schema.keywords())
        Reading.checked(**vars(schema.reading))
    except GpubnError as error:
        raise FormatError(f'"preparation" is damaged. {error}') from None
    for variable in schema.role_columns:
        _checked(variable)
    return schema


def _record(saved: Any, kind: type[Record], where: str) -> Record:
    """Entries that are no fields, such as a remark that the user added, are passed over."""
    if not isinstance(saved, dict):
        raise FormatError(f"{where} must be an object.")
    saved = OMITTED.get(kind.__name__, {}) | (_upgraded(saved) if kind is Variable else saved)
    kinds, given = _annotations(kind), {}  # type: ignore[arg-type]
    for key in (field.name for field in fields(kind)):  # type: ignore[arg-type]
        if key not in saved:
            raise FormatError(f'{where} lacks "{key}".')
        given[key] = from_json(saved[key], kinds[key], f'"{key}" of {where}')
    return kind(**given)


def _upgraded(variable: dict[str, Any]) -> dict[str, Any]:
    """Up to version 2, pooled labels were listed, and the bin means had another name."""
    pooled = variable.get("pooled")
    listed = {"pooled": bool(pooled)} if isinstance(pooled, list) else {}
    return {"bin_means": variable.get("spread")} | variable | listed


def _checked(variable: Variable) -> Variable:
    name, cuts = variable.name, variable.cuts
    if cuts and (len(cuts) >= variable.arity or list(cuts) != sorted(set(cuts))):
        raise FormatError(f'"cuts" of {name!r} must ascend, and be fewer than its states.')
    if variable.bin_means and len(variable.bin_means.means) != variable.n_bins:
        raise FormatError(f'"bin_means" of {name!r} must have a list of "means" for each bin.')
    if variable.pooled and OTHER not in variable.states:
        raise FormatError(f'{name!r} has "pooled" labels, but not their state {OTHER!r}.')
    for key, choices in (("kind", KINDS), ("decimal", (".", ","))):
        if getattr(variable, key) not in (None, *choices):
            raise FormatError(
                f'"{key}" of {name!r} must be one of {", ".join(map(repr, choices))}.'
            )
    return variable


def _chosen(kind: Any, is_list: bool) -> Any:
    """The member of a union that a list has, or that a single value has."""
    if get_origin(kind) not in (Union, UnionType):
        return kind
    members = [member for member in get_args(kind) if member is not NoneType]
    return next((x for x in members if (get_origin(x) is tuple) == is_list), members[0])


def _members(kind: Any, length: int) -> tuple[Any, ...]:
    """The annotation of each item of a tuple."""
    members = get_args(kind)
    return members[:1] * length if ... in members else members
