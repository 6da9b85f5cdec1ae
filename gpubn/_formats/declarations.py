"""The variables and tables that a network file declares, and the checks that make them a model."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, warn
from gpubn._memory import require_memory
from gpubn._names import NameIndex, listing
from gpubn._network.building import FamilyError, checked_model
from gpubn._network.model import Model
from gpubn._parsing import FormatError
from gpubn._table import Variable

_MAX_AXES = 64  # NumPy's limit.
_OVERRIDING = ("default", "table", "row")


@dataclass(frozen=True)
class Node:
    """A variable as the file spells it."""

    name: str
    states: tuple[str, ...]
    line: int | None
    cuts: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Family:
    child: str
    parents: tuple[str, ...]
    line: int | None
    # Given the parents' nodes and then the child's, makes the table with one axis for each.
    # A row that the file leaves undefined is NaN.
    make_table: Callable[[Sequence[Node]], Floats]


class Entry(NamedTuple):
    """A part of a table, as BIF and XMLBIF 0.2 allow: the whole, one row, or a default row."""

    kind: Literal["default", "table", "row"]
    # For a row, the state of each parent.
    labels: tuple[str, ...]
    # A whole table is listed with the child's state varying slowest.
    numbers: str
    line: int | None


def shape_of(nodes: Sequence[Node]) -> tuple[int, ...]:
    return tuple(len(node.states) for node in nodes)


def unsupported(name: str, kind: str, line: int | None) -> FormatError:
    return FormatError(
        f"{name!r} is a node of kind {kind!r}, and gpubn reads only discrete chance nodes. "
        "Remove it, or turn it into one with a plain table.",
        line,
    )


def numbers(text: str, count: int, what: str, line: int | None) -> list[float]:
    """The `count` numbers that `text` holds between blanks or commas."""
    words = text.replace(",", " ").split()
    try:
        values = [float(word) for word in words]
    except ValueError as error:
        word = str(error).partition(": ")[2][:40]
        raise FormatError(f"{what} holds {word}, which is not a number.", line) from None
    if len(values) != count:
        raise FormatError(f"{what} needs {count} numbers, but has {len(values)}.", line)
    return values


def flat_table(text: str, line: int | None, nodes: Sequence[Node]) -> Floats:
    """A table listed with the child's state varying fastest."""
    shape = shape_of(nodes)
    what = f"the table of {nodes[-1].name!r}"
    return np.reshape(numbers(text, math.prod(shape), what, line), shape)


def table_of(entries: Sequence[Entry], line: int | None, nodes: Sequence[Node]) -> Floats:
    """A row overrides a whole table, and that overrides the default, wherever each stands."""
    *parents, child = nodes
    shape = shape_of(nodes)
    table, is_set = np.zeros(shape), np.zeros(shape[:-1], dtype=np.bool_)
    codes = [{state: code for code, state in enumerate(node.states)} for node in parents]
    seen = set()
    for entry in sorted(entries, key=lambda entry: _OVERRIDING.index(entry.kind)):
        part = f"row ({', '.join(entry.labels)})" if entry.kind == "row" else f"the {entry.kind}"
        what = f"{part} of {child.name!r}"
        if (entry.kind, entry.labels) in seen:
            raise FormatError(f"{what} is given twice.", entry.line)
        seen.add((entry.kind, entry.labels))
        place = _row(entry, what, parents, codes) if entry.kind == "row" else ()
        if entry.kind == "table":
            values = numbers(entry.numbers, math.prod(shape), what, entry.line)
            table[...] = np.moveaxis(np.reshape(values, (shape[-1], *shape[:-1])), 0, -1)
        else:
            table[place] = numbers(entry.numbers, shape[-1], what, entry.line)
        is_set[place] = True
    if not is_set.all():
        row = np.unravel_index(is_set.argmin(), is_set.shape)
        labels = ", ".join(node.states[code] for node, code in zip(parents, row, strict=True))
        lack = f"row for ({labels})" if parents else "probabilities"
        raise FormatError(f"the table of {child.name!r} has no {lack}.", line)
    return table


def _row(
    entry: Entry, what: str, parents: Sequence[Node], codes: Sequence[dict[str, int]]
) -> tuple[int, ...]:
    if len(entry.labels) != len(parents):
        raise FormatError(
            f"{what} must name one state for each of its {len(parents)} parents.", entry.line
        )
    for label, parent, known in zip(entry.labels, parents, codes, strict=True):
        if label not in known:
            raise FormatError(
                f"{label!r} is not a state of {parent.name!r}, which has {listing(parent.states)}.",
                entry.line,
            )
    return tuple(known[label] for label, known in zip(entry.labels, codes, strict=True))


def assemble(nodes: Sequence[Node], families: Sequence[Family]) -> Model:
    if not nodes:
        raise FormatError("the file declares no variable.")
    _check_nodes(nodes)
    index = NameIndex((node.name for node in nodes), "variable")
    members = _members(families, index)
    for position, node in enumerate(nodes):
        if position not in members:
            raise FormatError(f"variable {node.name!r} has no table of probabilities.", node.line)
    parents, tables = [], []
    for position in range(len(nodes)):
        family, positions = members[position]
        parents.append(positions)
        tables.append(_table(family, [nodes[member] for member in (*positions, position)]))
    variables = [Variable(node.name, node.states, node.cuts) for node in nodes]
    undefined = [node.name for node, x in zip(nodes, tables, strict=True) if _fill_undefined(x)]
    try:
        model = checked_model(variables, parents, tables)
    except FamilyError as error:
        raise FormatError(str(error), members[error.child][0].line) from None
    if undefined:
        warn(
            f"The file leaves rows undefined, or all zero, in the tables of {listing(undefined)}. "
            "Those rows are taken as uniform. Fill them in if their parents' states can occur."
        )
    return model


def _fill_undefined(table: Floats) -> bool:
    """Make uniform each row that says nothing, as for parents never seen together. True if any."""
    undefined = np.isnan(table).all(axis=-1)
    if table.any():  # A table of nothing but zeros is a fault.
        undefined |= ~table.any(axis=-1)
    table[undefined] = 1 / table.shape[-1]
    return bool(undefined.any())


def _check_nodes(nodes: Sequence[Node]) -> None:
    seen = set()
    for node in nodes:
        if node.name in seen:
            raise FormatError(f"variable {node.name!r} is declared twice.", node.line)
        seen.add(node.name)
        if not node.states:
            raise FormatError(f"variable {node.name!r} has no states.", node.line)
        state, count = Counter(node.states).most_common(1)[0]
        if count > 1:
            raise FormatError(f"variable {node.name!r} lists state {state!r} twice.", node.line)


def _members(
    families: Sequence[Family], index: NameIndex
) -> dict[int, tuple[Family, tuple[int, ...]]]:
    """For each child's position, its family and its parents' positions."""
    members: dict[int, tuple[Family, tuple[int, ...]]] = {}
    for family in families:
        try:
            child = index.position(family.child)
            parents = tuple(index.position(parent) for parent in family.parents)
        except GpubnError as error:
            raise FormatError(str(error), family.line) from None
        if child in members:
            raise FormatError(f"variable {family.child!r} has a second table.", family.line)
        if len({child, *parents}) <= len(parents):
            raise FormatError(f"the table of {family.child!r} names a variable twice.", family.line)
        members[child] = family, parents
    return members


def _table(family: Family, nodes: Sequence[Node]) -> Floats:
    what = f"the table of {family.child!r}"
    try:
        if len(nodes) > _MAX_AXES:
            raise GpubnError(f"{what} has over {_MAX_AXES - 1} parents. Give it fewer.")
        # A `default` row or a noisy-MAX node describes a huge table in a few bytes.
        require_memory(32.0 * math.prod(shape_of(nodes)), what, "Give it fewer parents or states.")
    except GpubnError as error:
        raise FormatError(str(error), family.line) from None
    return family.make_table(nodes)
