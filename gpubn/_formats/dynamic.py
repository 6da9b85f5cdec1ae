"""A dynamic network as JSON: its two networks, and how the steps were counted."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpubn._errors import GpubnError
from gpubn._files import PathLike
from gpubn._formats import native
from gpubn._formats.records import from_json, read_schema, to_json, write_schema
from gpubn._formats.source import suffix_of, write_text
from gpubn._graphs.lags import node_text, step_text
from gpubn._names import Name, NameIndex
from gpubn._network.dynamic.process import Process, sliced, with_text_names
from gpubn._network.model import Model
from gpubn._parsing import FormatError
from gpubn._table import Clock, Variable


def check_path(path: PathLike) -> None:
    if suffix_of(path) != ".json":
        raise GpubnError(
            f"Cannot write {path}: only .json holds a network over time. For another format, "
            "unroll it first."
        )


def save(process: Process, path: PathLike) -> None:
    check_path(path)
    names = process.index.names
    head = {
        "format": native.DYNAMIC_FORMAT,
        "version": native.VERSION,
        "names": [to_json(name) for name in names],
        "lags": process.lags,
        "clock": to_json(process.clock),
        "preparation": write_schema(process.schema),
        "static": [to_json(names[at]) for at in process.static],
        "score": process.score,
        "notes": process.notes,
    }
    initial = native.write(with_text_names(process.initial)).rstrip()
    transition = native.write(with_text_names(process.transition, node_text)).rstrip()
    start = json.dumps(head, ensure_ascii=False)[:-1]
    write_text(f'{start},\n"initial": {initial},\n"transition": {transition}}}\n', path)


def read(document: dict[str, Any]) -> Process:
    native.check_version(document)
    names = from_json(document.get("names"), tuple[Name, ...], '"names"')
    lags = from_json(document.get("lags"), int, '"lags"')
    initial, transition = (native.from_document(document.get(x)) for x in ("initial", "transition"))
    n = len(names)
    if not _holds(initial, names, range(lags), step_text) or not _holds(
        transition, names, range(lags, -1, -1), node_text
    ):
        raise FormatError('the two networks do not hold each of "names" at each of the "lags".')
    variables = tuple(
        replace(x, name=name) for x, name in zip(transition.variables[-n:], names, strict=True)
    )
    _check_slices(variables, initial, transition)
    clock = from_json(document.get("clock"), Clock, '"clock"')
    if not clock.is_sound():
        raise FormatError('"clock" needs a "step" above 0, and a known "scale" and "form".')
    static = from_json(document.get("static", []), tuple[Name, ...], '"static"')
    return Process(
        variables,
        replace(initial, variables=sliced(variables, range(lags))),
        replace(transition, variables=sliced(variables, range(lags, -1, -1))),
        clock,
        read_schema(document.get("preparation", {})),
        tuple(NameIndex(names, "variable").position(name, '"static"') for name in static),
        from_json(document.get("score"), float | None, '"score"'),
        from_json(document.get("notes", []), tuple[str, ...], '"notes"'),
    )


def _holds(
    model: Model, names: tuple[Name, ...], numbers: range, text: Callable[[Name], str]
) -> bool:
    if not 0 < len(names) * len(numbers[: len(model.variables) + 1]) == len(model.variables):
        return False
    return model.index.names == tuple(text((name, x)) for x in numbers for name in names)


def _check_slices(variables: tuple[Variable, ...], initial: Model, transition: Model) -> None:
    n = len(variables)
    for model in (initial, transition):
        for at, variable in enumerate(model.variables):
            now = variables[at % n]
            if any(getattr(variable, x) != getattr(now, x) for x in ("states", "scale", "ordinal")):
                raise FormatError(
                    f"{variable.name!r} has other states or another scale than at the other steps."
                )
    for at, parents in enumerate(initial.parents):
        if any(parent // n > at // n for parent in parents):
            raise FormatError(f"{initial.variables[at].name!r} has a parent at a later step.")
