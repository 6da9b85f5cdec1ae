"""A schema, its variables and other frozen dataclasses as the values that JSON holds.

Both directions follow the fields and their annotations. Every field is written, so what a file
means never depends on a default in the code.
"""

import math
import sys
from collections.abc import Hashable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from gpubn._errors import GpubnError
from gpubn._parsing import FormatError
from gpubn._table import KINDS, OTHER, SCALE_KINDS, Options, Reading, Scale, Schema, Variable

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
        "binnable": False,
        "has_words": False,
        "ordered": False,
        "ordinal": False,
        "scale": None,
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
        "origin": None,
        "days": None,
        "form": None,
        "cycles": [],
    },
    "Constraints": {"required": [], "forbidden": [], "allowed": None, "tiers": []},
}


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """The annotation of each field of a dataclass or a named tuple. Other types have none."""
    names = [x.name for x in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", ())
    annotations = get_type_hints(kind) if names else {}
    return {name: annotations[name] for name in names}


def to_json(value: Any, kind: Any = None) -> Any:
    """`kind` is the value's annotation."""
    if value is None and NoneType in get_args(kind):
        return None
    if kinds := _fields(value.__class__):
        return {name: to_json(getattr(value, name), own) for name, own in kinds.items()}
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
    if _fields(kind):
        return _record(saved, kind, where)
    if get_origin(kind) is tuple:
        if not isinstance(saved, list) or len(members := _members(kind, len(saved))) != len(saved):
            raise FormatError(f"{where} must be a list{' of two' * (... not in get_args(kind))}.")
        inner = where if where.startswith("each of") else f"each of {where}"
        return tuple(from_json(*pair, inner) for pair in zip(saved, members, strict=True))
    if kind is float and saved in ("inf", "-inf"):
        return float(saved)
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
    given = {}
    for key, own in _fields(kind).items():  # type: ignore[arg-type]
        if key not in saved:
            raise FormatError(f'{where} lacks "{key}".')
        given[key] = from_json(saved[key], own, f'"{key}" of {where}')
    return kind(**given)


def _upgraded(variable: dict[str, Any]) -> dict[str, Any]:
    """Up to version 2, pooled labels were listed, and the bin means had another name."""
    pooled = variable.get("pooled")
    listed = {"pooled": bool(pooled)} if isinstance(pooled, list) else {}
    return {"bin_means": variable.get("spread")} | variable | listed


def _checked(variable: Variable) -> Variable:
    name, cuts = variable.name, variable.cuts
    if cuts and (len(cuts) >= variable.arity or not _ascend(cuts)):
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
    kinds = {
        "binnable": variable.continuous,
        "has_words": variable.continuous,
        "ordered": not variable.continuous,
        "ordinal": not variable.continuous and not variable.has_missing_state,
        "scale": variable.continuous or variable.ordinal or variable.ordered,
    }
    if unfit := [key for key, fits in kinds.items() if getattr(variable, key) and not fits]:
        raise FormatError(f'"{unfit[0]}" of {name!r} does not suit this kind of variable.')
    if variable.scale:
        check_scale(variable.scale, f'"scale" of {name!r}')
    return variable


def check_scale(scale: Scale, where: str) -> None:
    if scale.kind not in SCALE_KINDS:
        raise FormatError(f'"kind" of {where} must be one of {", ".join(map(repr, SCALE_KINDS))}.')
    numbers, scores = scale.numbers, scale.scores
    has_points, wanted = {
        "linear": (not numbers, "no"),
        "log": (len(numbers) == 1 and numbers[0] > 0, "one positive number in"),
        "rank": (len(numbers) == len(scores) > 1, 'two or more ascending "scores", and as many'),
    }[scale.kind]
    if not (has_points and _ascend(numbers) and _ascend(scores)):
        raise FormatError(f'{where} must have {wanted} "numbers".')
    stretches = [scale.limits, scale.span, *((mass.low, mass.high) for mass in scale.masses)]
    if not all(low <= high for low, high in stretches):
        raise FormatError(f"{where} has a range whose lower end lies above its upper one.")
    if not 0 <= (scale.decimals or 0) <= sys.float_info.dig:
        raise FormatError(f'"decimals" of {where} must be from 0 to {sys.float_info.dig}.')
    if not _ascend([mass.number for mass in scale.masses]):
        raise FormatError(f'"masses" of {where} must ascend.')


def _ascend(numbers: Sequence[float]) -> bool:
    return all(map(math.isfinite, numbers)) and all(a < b for a, b in pairwise(numbers))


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
