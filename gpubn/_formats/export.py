"""A network as other programs can read it, with comments from which gpubn restores it.

A name that the format cannot hold is respelled, and has the comment `gpubn:NAME:ORIGINAL` or
`gpubn:NAME:STATE:ORIGINAL`. A variable with one state may be padded with a second that never
occurs, and has `gpubn-padded:NAME`. Each part is percent-encoded. A comment applies only while the
file still agrees with it, so later edits are safe.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from gpubn._arrays import Floats
from gpubn._memory import require_memory
from gpubn._network.model import Model
from gpubn._table import Variable

_RESPELLED = re.compile(rb"^[ \t]*(?://|%|<!--) gpubn:([\w.~%:]+)", re.MULTILINE)
_PADDED = re.compile(rb"^[ \t]*(?://|%|<!--) gpubn-padded:([\w.~%]+)", re.MULTILINE)
_SIGNS = {"<=": "le", "≤": "le", ">=": "ge", "≥": "ge", "<": "lt", ">": "gt", "+": "plus"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)) + r"|(?<!\w)-(?=\w)")


@dataclass(frozen=True)
class Dialect:
    """What a format allows, narrowed to what the other programs that read it accept."""

    # Regular expressions. Both must match any ASCII word that starts with "x".
    name: str
    state: str
    # A template for a one-line comment.
    comment: str
    # pyAgrum refuses a variable with one state in BIF and NET, and bnlearn drops it.
    needs_two_states: bool = False


class Exported(NamedTuple):
    """A variable as the writers list it."""

    name: str
    states: tuple[str, ...]
    parents: list[str]
    table: Floats

    def rows(self, separator: str = " ") -> list[str]:
        """A text for each parent combination, last parent fastest, that reads back exactly."""
        rows = self.table.reshape(-1, len(self.states)).tolist()
        return [separator.join(map(repr, row)) for row in rows]


class Export:
    def __init__(self, model: Model, dialect: Dialect) -> None:
        self._dialect = dialect
        self.variables: list[Exported] = []
        # `(name, original)` and `(name, state, original)`.
        self._respelled: list[tuple[str, ...]] = []
        self._padded: list[str] = []
        names = _allowed([str(variable.name) for variable in model.variables], dialect.name)
        for at, (name, variable) in enumerate(zip(names, model.variables, strict=True)):
            labels = [str(state) for state in variable.states]
            states, table = _allowed(labels, dialect.state), model.table(at)
            spellings = [(name, *pair) for pair in zip(states, labels, strict=True)]
            self._respelled += [
                x for x in [(name, str(variable.name)), *spellings] if x[-2] != x[-1]
            ]
            if dialect.needs_two_states:
                table = _padded(table, name)
                if len(states) == 1:
                    states = (*states, f"not_{_identifier(states[0], dialect.state)}")
                    self._padded.append(name)
            parents = [names[parent] for parent in model.parents[at]]
            self.variables.append(Exported(name, states, parents, table))

    def comments(self) -> str:
        lines = [f"gpubn:{':'.join(map(_encoded, parts))}" for parts in self._respelled]
        lines += [f"gpubn-padded:{_encoded(name)}" for name in self._padded]
        return "".join(self._dialect.comment.format(line) + "\n" for line in lines)

    def changes(self) -> list[str]:
        """What other programs will see that the network does not hold."""
        found = []
        if self._respelled:
            *_, spelling, original = self._respelled[0]
            found.append(
                f"{len(self._respelled):,} of the names and states respelled, "
                f"such as {original!r} as {spelling!r}"
            )
        if self._padded:
            found.append(
                f"a second state, of probability 0, in each variable that has only one, "
                f"such as {self._padded[0]!r}"
            )
        return found


def restored(model: Model, content: bytes) -> Model:
    """Undo an `Export`, as far as the comments in the file's `content` tell."""
    if b" gpubn" not in content:
        return model
    lines = ([unquote(part) for part in line.split(b":")] for line in _RESPELLED.findall(content))
    originals = {tuple(parts[:-1]): parts[-1] for parts in lines}
    padded = set(map(unquote, _PADDED.findall(content)))
    if not originals and not padded:
        return model

    def restore(texts: Sequence[object], *owner: str) -> tuple[str, ...]:
        labels = tuple(originals.get((*owner, str(text)), str(text)) for text in texts)
        # An edit may have given the original spelling to something else.
        return labels if len(set(labels)) == len(labels) else tuple(map(str, texts))

    kept = [
        slice(1 if variable.name in padded and not table[..., 1:].any() else None)
        for variable, table in zip(model.variables, model.tables, strict=True)
    ]
    names = restore([variable.name for variable in model.variables])
    variables = [
        Variable(name, restore(variable.states[own], str(variable.name)))
        for name, variable, own in zip(names, model.variables, kept, strict=True)
    ]
    tables = [
        np.ascontiguousarray(table[tuple(kept[at] for at in family)])
        for table, family in zip(model.tables, model.families, strict=True)
    ]
    return Model.of_tables(variables, model.parents, tables)


def _padded(table: Floats, name: str) -> Floats:
    """The table with two states for each member that has one. The child's second never occurs."""
    shape = [max(size, 2) for size in table.shape]
    require_memory(100.0 * math.prod(shape), f"The table of {name!r}", "Save it as .json.")
    return np.broadcast_to(table * [1, 0] if table.shape[-1] == 1 else table, shape)


def _encoded(text: str) -> str:
    # An XML comment may not hold two hyphens in a row.
    return quote(text, safe="").replace("-", "%2D")


def _allowed(texts: Sequence[str], pattern: str) -> tuple[str, ...]:
    taken = set(texts)
    repeats: dict[str, int] = {}
    spellings = []
    for text in texts:
        if not re.fullmatch(pattern, text):
            text = stem = _identifier(text, pattern)
            while text in taken:
                repeats[stem] = repeats.get(stem, 1) + 1
                text = f"{stem}_{repeats[stem]}"
            taken.add(text)
        spellings.append(text)
    return tuple(spellings)


def _identifier(text: str, pattern: str) -> str:
    """`Größe <= -5` becomes `Grosse_le_minus_5`."""
    worded = _SIGN.sub(lambda sign: f" {_SIGNS.get(sign[0], 'minus')} ", text.replace("ß", "ss"))
    letters = unicodedata.normalize("NFKD", worded)
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", unaccented))
    return stem if stem[:1].isalpha() and re.fullmatch(pattern, stem) else f"x{stem}"
