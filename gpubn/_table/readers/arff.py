"""Weka's ARFF files, dense or sparse."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from gpubn._errors import GpubnError
from gpubn._table.file_options import Request
from gpubn._table.raw import Origin, RawColumn, RawTable, check_distinct, index_type
from gpubn._table.readers.collector import Collector, pieces_of
from gpubn._table.readers.layout import SAMPLE_ROWS, Layout
from gpubn._table.readers.text import Text
from gpubn._table.types.numerals import parse_number

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*" """.rstrip()
_UNCOMMENTED = re.compile(rf"(?:{_QUOTED}|[^%])*")
_CELL = re.compile(rf"(?:^|[,\t])\s*((?:[0-9]+ +)?(?:{_QUOTED})(?=\s*(?:[,\t]|$))|[^,\t]*)")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"[\s,}]\{([^{}'\"]*)\}$")
_MAX_INDEX_DIGITS = 9
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_OPEN_TYPES = ("numeric", "real", "integer", "string", "date")
_CELLS_AT_ONCE = 1 << 20


def is_arff(text: Text, name: str) -> bool:
    first = next((line for line in text.peek(SAMPLE_ROWS) if line.strip()[:1] not in "%"), "")
    return name.lower().endswith(".arff") or first.lower().startswith("@relation")


def read_arff(text: Text, request: Request) -> RawTable:
    """A nominal attribute's values are its states, in their order, seen or not."""
    lines = _statements(text)
    names, declared = _header(lines, text)
    collector = Collector(request, Layout(names, decimal="."))
    weights = array("d")

    def rows() -> Iterator[list[str]]:
        for line in lines:
            cells, weight = _weighed(line, text)
            row = _row(cells, names, declared, text)
            weights.append(weight)
            # A row of empty cells would be left out, and its weight would pass to the next.
            yield row if any(map(str.strip, row)) else ["?"] * len(row)

    unread = rows()
    while block := list(islice(unread, 1 + _CELLS_AT_ONCE // len(names))):
        collector.add(pieces_of(block))

    def declare(at: int, column: RawColumn) -> RawColumn:
        states = declared[at]
        if states is None:
            return column
        places = np.array(
            [states.get(value, -1) for value in column.values], index_type(len(states))
        )
        return RawColumn(column.name, list(states), places[column.indices], Origin.DECLARED)

    is_weighted = weights.count(1) < len(weights)
    return replace(
        collector.table().mapped(declare), weights=np.array(weights) if is_weighted else None
    )


def _statements(text: Text) -> Iterator[str]:
    for line in text:
        if "%" in line and (match := _UNCOMMENTED.match(line)):
            line = match[0]
        if line := line.strip():
            yield line


def _fault(text: Text, what: str) -> GpubnError:
    return GpubnError(f"Line {text.line:,} of {text.source} {what}.")


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1])


def _header(lines: Iterator[str], text: Text) -> tuple[list[str], list[dict[str, int] | None]]:
    names: list[str] = []
    declared: list[dict[str, int] | None] = []
    for line in lines:
        if line.lower() == "@data" and names:
            check_distinct(names, text.source)
            return names, declared
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise _fault(text, "should read '@attribute NAME TYPE', or '@data' after the last one")
        name, kind = _unquoted(match[1]), match[2]
        if kind.startswith("{") and kind.endswith("}"):
            listed = _CELL.findall(kind[1:-1].strip())
            states = dict.fromkeys(
                map(_unquoted, listed if len(listed) > 1 else _WORD.findall(kind[1:-1]) or listed)
            )
            declared.append({state: place for place, state in enumerate(states)})
        elif kind.lower().startswith(_OPEN_TYPES):
            declared.append(None)
        else:
            types = ", ".join(_OPEN_TYPES)
            raise _fault(text, f"gives {name!r} the type {kind!r}. Use {types} or {{a, b, …}}")
        names.append(name)
    raise GpubnError(f"{text.source} is empty or cut short: an ARFF file needs a line '@data'.")


def _weighed(line: str, text: Text) -> tuple[str, float]:
    """A row without the weight that may follow it in braces, and that weight."""
    if not line.endswith("}") or not (match := _WEIGHT.search(line)):
        return line, 1
    weight = parse_number(match[1].strip())
    if weight is None or not 0 <= weight < 1e300:
        raise _fault(text, f"has the weight {match[1][:20]!r}. Weights must be numbers, 0 or more")
    return line[: match.start() + 1].rstrip(" \t,"), weight


def _row(
    line: str, names: list[str], declared: list[dict[str, int] | None], text: Text
) -> list[str]:
    if line.startswith("{") and line.endswith("}"):
        # What a sparse row leaves out is 0, or the first state.
        row = ["0" if states is None else next(iter(states)) for states in declared]
        for entry in filter(None, _CELL.findall(line[1:-1].strip())):
            at, _, cell = entry.partition(" ")
            if not at.isdecimal() or len(at) > _MAX_INDEX_DIGITS or int(at) >= len(row):
                belongs = f"an attribute's number, from 0 to {len(row) - 1}, and its value belong"
                raise _fault(text, f"has {entry[:40]!r} where {belongs}")
            row[int(at)] = _unquoted(cell)
    else:
        row = [_unquoted(cell) for cell in _CELL.findall(line)]
        # Weka also separates values by spaces, but hand-written labels often hold one.
        if len(row) != len(names) and len(words := _WORD.findall(line)) == len(names):
            row = [_unquoted(word) for word in words]
    if len(row) != len(names):
        raise _fault(text, f"has {len(row)} values, but there are {len(names)} attributes")
    for name, cell, states in zip(names, row, declared, strict=True):
        if states is not None and cell not in states and cell != "?":
            raise _fault(text, f"gives {name!r} the value {cell!r}. Add it to that @attribute")
    return row
