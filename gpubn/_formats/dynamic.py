"""A dynamic network as JSON: its two networks, and how the steps were counted."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from gpubn._errors import GpubnError
from gpubn._files import PathLike
from gpubn._formats import native
from gpubn._formats.records import from_json, read_schema, to_json, write_schema
from gpubn._formats.source import suffix_of, write_text
from gpubn._graphs.lags import node_text, step_text
from gpubn._names import Name, NameIndex
from gpubn._network.conditionals import Conditional, LinearGaussian
from gpubn._network.conditionals.regression import finite_array
from gpubn._network.dynamic.inputs import Input
from gpubn._network.dynamic.memory import Memory
from gpubn._network.dynamic.process import Process, with_text_names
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
        "inputs": [to_json(own) for own in process.inputs],
        "memories": [to_json(own) for own in process.memories],
        "covariance_roots": [_root(x) for x in process.transition.conditionals[_now(process)]],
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
    # Version 2 had none of these.
    inputs = from_json(document.get("inputs", []), tuple[Input, ...], '"inputs"')
    memories = from_json(document.get("memories", []), tuple[Memory, ...], '"memories"')
    if not all(own.is_sound for own in inputs):
        raise FormatError('one of the "inputs" describes no trend or season.')
    initial = _with_nodes(initial, names, range(lags), step_text, inputs)
    transition = _with_nodes(transition, names, range(lags, -1, -1), node_text, inputs)
    n, end = len(names), len(names) * (lags + 1)
    if len(transition.variables) != end + len(inputs):
        raise FormatError('the transitions lack the "inputs".')
    now = transition.variables[end - n : end]
    variables = tuple(replace(x, name=name) for x, name in zip(now, names, strict=True))
    _check_slices(variables, lags, initial, transition)
    clock = from_json(document.get("clock"), Clock, '"clock"')
    if not clock.is_sound():
        raise FormatError('"clock" needs a "step" above 0, and a known "scale" and "form".')
    static = from_json(document.get("static", []), tuple[Name, ...], '"static"')
    index = NameIndex(names, "variable")
    process = Process(
        variables,
        initial,
        transition,
        clock,
        read_schema(document.get("preparation", {})),
        tuple(index.position(name, '"static"') for name in static),
        from_json(document.get("score"), float | None, '"score"'),
        from_json(document.get("notes", []), tuple[str, ...], '"notes"'),
        inputs,
        memories,
    )
    roots, conditionals = document.get("covariance_roots", [None] * n), [*transition.conditionals]
    if not isinstance(roots, list) or len(roots) != n:
        raise FormatError('"covariance_roots" needs an entry for each of "names".')
    pairs = zip(memories, conditionals[_now(process)], strict=False)
    if len(memories) not in (0, n) or not all(
        x.is_sound and (not x or _is_plain(y)) for x, y in pairs
    ):
        raise FormatError('"memories" must fade, and belong to regressions of numbers.')
    conditionals[_now(process)] = map(_with_root, conditionals[_now(process)], roots)
    return replace(process, transition=replace(transition, conditionals=tuple(conditionals)))


def _now(process: Process) -> slice:
    return slice(process.n * process.lags, process.n * (process.lags + 1))


def _is_plain(own: Conditional) -> bool:
    is_additive = isinstance(own, LinearGaussian) and not own.is_conditional
    return is_additive and not (cast(Any, own).censoring or cast(Any, own).calibration)


def _root(own: Conditional) -> Any:
    return None if own.errors is None or own.errors.root is None else own.errors.root.tolist()


def _with_root(own: Conditional, saved: Any) -> Conditional:
    if saved is None or not isinstance(own, LinearGaussian) or own.errors is None:
        return own
    shape = (*own.coefficients.shape, own.coefficients.shape[1])
    return own.with_errors(
        own.errors._replace(root=finite_array(saved, shape, "A covariance root"))
    )


def _with_nodes(
    model: Model,
    names: tuple[Name, ...],
    numbers: range,
    text: Callable[[Name], str],
    inputs: tuple[Input, ...],
) -> Model:
    """With (name, number) for each text. The network for the first steps may lack the inputs."""
    nodes = [(name, x) for x in numbers[: len(model.variables) + 1] for name in names]
    inputs = inputs * (len(model.variables) > len(nodes))
    nodes += [(own.name, 0) for own in inputs]
    if not (names and numbers) or model.index.names != tuple(map(text, nodes)):
        raise FormatError('the two networks do not hold each of "names" at each of the "lags".')
    if any(x.arity != arity for x, arity in zip(inputs[::-1], model.arities[::-1], strict=False)):
        raise FormatError('one of the "inputs" has other states than its variable.')
    first = len(nodes) - len(inputs)
    if any(own != tuple(sorted(own, key=lambda x: x >= first)) for own in model.parents):
        raise FormatError('the "inputs" must be the last parents of a variable.')
    pairs = zip(model.variables, nodes, strict=True)
    return replace(model, variables=tuple(replace(x, name=node) for x, node in pairs))


def _check_slices(
    variables: tuple[Variable, ...], lags: int, initial: Model, transition: Model
) -> None:
    n = len(variables)
    for model, n_slices in ((initial, lags), (transition, lags + 1)):
        for at, variable in enumerate(model.variables[: n * n_slices]):
            now = variables[at % n]
            if any(getattr(variable, x) != getattr(now, x) for x in ("states", "scale", "ordinal")):
                raise FormatError(
                    f"{variable.name!r} has other states or another scale than at the other steps."
                )
    for at, parents in enumerate(initial.parents[: n * lags]):
        if any(at // n < parent // n < lags for parent in parents):
            raise FormatError(f"{initial.variables[at].name!r} has a parent at a later step.")
