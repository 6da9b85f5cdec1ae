"""What a reader has found in a file, and the checks that turn it into a model."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, warn
from gpubn._memory import require_memory
from gpubn._names import NameIndex, listing
from gpubn._network.building import FamilyError, checked_model
from gpubn._network.model import Model
from gpubn._parsing import FormatError
from gpubn._table.variable import Variable

_MAX_AXES = 64  # NumPy's limit.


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
        word = str(error).partition(": ")[2]
        raise FormatError(f"{what} holds {word}, which is not a number.", line) from None
    if len(values) != count:
        raise FormatError(f"{what} needs {count} numbers, but has {len(values)}.", line)
    return values


def flat_table(text: str, line: int | None, nodes: Sequence[Node]) -> Floats:
    """A table listed with the child's state varying fastest."""
    shape = shape_of(nodes)
    what = f"the table of {nodes[-1].name!r}"
    return np.reshape(numbers(text, math.prod(shape), what, line), shape)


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
