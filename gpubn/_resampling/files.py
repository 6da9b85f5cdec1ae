"""A whole sample of graphs as JSON."""

import base64
import json
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubn._arrays import Floats
from gpubn._draws import Draws
from gpubn._families import padded, unpadded
from gpubn._formats.native import SAMPLE_FORMAT, check_version
from gpubn._formats.records import from_json, read_schema, read_variable, to_json, write_schema
from gpubn._graphs.constraints import Constraints
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex, name_key
from gpubn._notes import Level, Note
from gpubn._parsing import FormatError
from gpubn._resampling.kinds import Bootstrap, Posterior
from gpubn._resampling.sample import GraphSample, Origin
from gpubn._result import LOCAL_CHOICES
from gpubn._scoring.definitions import SCORES
from gpubn.search._posterior.estimate import Estimate

_VERSION = 1
_SCORE_KINDS = {type(score).__name__: type(score) for score in SCORES.values()}
_STOP_REASONS: Any = ("converged", "time_limit", "interrupted")


@dataclass(frozen=True)
class _Head:
    # A graph over time has a name and a lag for each variable.
    names: tuple[Name | tuple[Name, ...], ...]
    constraints: Constraints | None
    local: str
    fixed: tuple[tuple[int, int], ...]
    threshold: float
    n_graphs: int
    sets: tuple[tuple[int, ...], ...]
    graphs: str


@dataclass(frozen=True)
class _Resampling:
    order: tuple[int, ...]
    seed: int


@dataclass(frozen=True)
class _Run:
    converged: bool
    standard_error: float | None
    unsettled: tuple[tuple[int, int], ...]
    stop_reason: str
    seconds: float
    backend: str
    # Text, kind, level and columns.
    notes: tuple[tuple[str, str, int, tuple[Name, ...]], ...]
    arcs: tuple[tuple[float, ...], ...] | None
    ancestors: tuple[tuple[float, ...], ...] | None


def write(sample: GraphSample) -> str:
    origin, at = sample._origin, sample._index.position
    document: dict[str, Any] = {"format": SAMPLE_FORMAT, "version": _VERSION}
    if isinstance(sample, Bootstrap):
        draws = sample._classes
        document["bootstrap"] = to_json(_Resampling(sample._order, sample._seed))
    else:
        assert isinstance(sample, Posterior)
        draws, document["posterior"] = sample._draws, _of_run(sample)
    document["preparation"] = write_schema(origin.schema)
    document["variables"] = [to_json(variable) for variable in origin.schema.variables]
    fixed = tuple(sorted((at(a), at(b)) for a, b in origin.fixed))
    graphs = base64.b64encode(zlib.compress(draws.rows.T.astype("<i4").tobytes())).decode()
    sizes = (float(sample.threshold), len(draws), tuple(unpadded(draws.sets)), graphs)
    document |= to_json(_Head(origin.names, origin.constraints, origin.local, fixed, *sizes))
    entries = (f'"{key}": {json.dumps(x, ensure_ascii=False)}' for key, x in document.items())
    return "{" + ",\n".join(entries) + "}\n"


def _of_run(sample: Posterior) -> dict[str, Any]:
    """The table's own notes stay out, since they may quote a cell."""
    found, kind = sample._estimate, type(sample.criterion)
    arcs, ancestors = (
        None if x is None else tuple(map(tuple, x.T.clip(0, 1).tolist()))
        for x in (found.arcs, found.ancestors)
    )
    run = _Run(
        sample.converged,
        None if math.isnan(sample.standard_error) else sample.standard_error,
        tuple((int(x), int(y)) for x, y in found.unsettled),
        sample.stop_reason,
        sample.seconds,
        sample.backend,
        tuple((str(x), x.kind, int(x.level), x.columns) for x in found.notes),
        arcs,
        ancestors,
    )
    is_ours = kind in _SCORE_KINDS.values()
    criterion = {"name": kind.__name__, **to_json(sample.criterion)} if is_ours else None
    return {**to_json(run), "criterion": criterion}


def read(document: dict[str, Any]) -> Bootstrap | Posterior:
    check_version(document, _VERSION)
    head = from_json(document, _Head, "the sample")
    origin, draws = _origin(head, document), _draws(head)
    sample: Bootstrap | Posterior
    if "posterior" in document:
        sample = _posterior(origin, draws, document["posterior"])
    else:
        own = from_json(document.get("bootstrap"), _Resampling, '"bootstrap"')
        is_order = sorted(own.order) == list(range(len(head.names)))
        _require(is_order and own.seed >= 0, "bootstrap")
        classes = map(draws.dag, range(len(draws)))
        arrows = [[tuple(x for x in g[y] if y not in g[x]) for y in range(len(g))] for g in classes]
        Draws.of(arrows).ancestors()  # It refuses a cycle.
        sample = Bootstrap.__new__(Bootstrap)
        sample._hold(origin, draws, own.order, own.seed)
    _require(0 <= head.threshold <= 1, "threshold")
    sample.threshold = head.threshold
    return sample


def _origin(head: _Head, document: dict[str, Any]) -> Origin:
    names, entries = head.names, document.get("variables")
    _require(isinstance(entries, list) and all(isinstance(x, dict) for x in entries), "variables")
    variables = [*map(read_variable, document["variables"])]
    schema = read_schema(document.get("preparation")).with_variables(variables)
    index = NameIndex(names, "variable")
    shown = [index.position(variable.name, '"variables"') for variable in variables]
    _require(0 < len({*map(name_key, names)}) == len(names) == len({*shown}) == len(shown), "names")
    _require(head.local in LOCAL_CHOICES, "local")
    _require(all(0 <= x < len(names) for pair in head.fixed for x in pair), "fixed")
    required = head.constraints.required if head.constraints else ()
    _require(all(name in index for edge in required for name in edge), "constraints")
    fixed = frozenset((names[x], names[y]) for x, y in head.fixed)
    columns = tuple(names[x] for x in shown)
    return Origin(names, columns, schema, head.constraints, head.local, fixed)


def _draws(head: _Head) -> Draws:
    n, size = len(head.names), 4 * len(head.names) * head.n_graphs
    _require(0 < size < 2**62, "n_graphs")
    require_memory(10.0 * size, "This sample of graphs", "Use a machine with more memory.")
    unpacker = zlib.decompressobj()
    try:
        content = unpacker.decompress(base64.b64decode(head.graphs, validate=True), size + 1)
    except (ValueError, zlib.error):
        content = b""
    _require(unpacker.eof and len(content) == size, "graphs")
    rows = np.frombuffer(content, "<i4").reshape(n, -1).T.astype(np.int32, order="C")
    _require(rows.min() >= 0 and rows.max() < len(head.sets), "sets")
    children = np.full(len(head.sets), -1)
    children[rows] = np.arange(n)
    _require((children[rows] == np.arange(n)).all(), "graphs")
    for child, own in zip(children.tolist(), head.sets, strict=True):
        _require(list(own) == sorted({x for x in own if 0 <= x < n and x != child}), "sets")
    return Draws(padded(head.sets), rows)


def _posterior(origin: Origin, draws: Draws, saved: Any) -> Posterior:
    run, n = from_json(saved, _Run, '"posterior"'), len(origin.names)
    _require(all(0 <= x < n for pair in run.unsettled for x in pair), "unsettled")
    _require(run.stop_reason in _STOP_REASONS, "stop_reason")
    _require(all(note[2] in tuple(Level) for note in run.notes), "notes")
    counted = draws.ancestors()  # It refuses a cycle.
    found = Estimate(
        draws,
        converged=run.converged,
        standard_error=math.nan if run.standard_error is None else run.standard_error,
        arcs=None if run.arcs is None else _shares(run.arcs, n, "arcs"),
        ancestors=None if run.ancestors is None else _shares(run.ancestors, n, "ancestors"),
        unsettled=run.unsettled,
        stop_reason=run.stop_reason,
        notes=tuple(Note(text, kind, Level(x), about) for text, kind, x, about in run.notes),
    )
    if (score := saved.get("criterion")) is not None:
        _require(isinstance(score, dict) and score.get("name") in [*_SCORE_KINDS], "criterion")
        score = from_json(score, _SCORE_KINDS[score["name"]], '"criterion"')
    sample = Posterior.__new__(Posterior)
    sample._ancestors = counted
    sample._hold(origin, found, score, run.seconds, run.backend)
    return sample


def _shares(rows: tuple[tuple[float, ...], ...], n: int, key: str) -> Floats:
    is_square = len(rows) == n and all(len(row) == n for row in rows)
    _require(is_square and all(0 <= x <= 1 for row in rows for x in row), key)
    return np.array(rows, dtype=np.float64).T


def _require(is_sound: object, key: str) -> None:
    if not is_sound:
        raise FormatError(f'"{key}" is damaged, or does not fit the rest. Save the sample again.')
