"""Names that a format cannot hold: respelled for other programs, and restored from comments.

A comment is `gpubn:NAME:ORIGINAL` or `gpubn:NAME:STATE:ORIGINAL`, each part percent-encoded.
It applies only while the file still uses that spelling, so later edits are safe.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from gpubn._network.model import Model
from gpubn._table.variable import Variable

_COMMENT = re.compile(rb"^(?://|%|<!--) gpubn:([\w.~%:]+)", re.MULTILINE)
_SIGNS = {"<=": "le", "≤": "le", ">=": "ge", "≥": "ge", "<": "lt", ">": "gt", "+": "plus"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)) + r"|(?<!\w)-(?=\w)")


@dataclass(frozen=True)
class Spelling:
    """What a format allows, narrowed to what the other programs that read it accept."""

    # Regular expressions. Both must match any ASCII word that starts with "x".
    name: str
    state: str
    # A template for a one-line comment.
    comment: str


def respelled(model: Model, spelling: Spelling) -> Model:
    """The same model, with names and states that are text and that the format allows."""
    names = _allowed([str(variable.name) for variable in model.variables], spelling.name)
    variables = tuple(
        Variable(name, _allowed([str(state) for state in variable.states], spelling.state))
        for name, variable in zip(names, model.variables, strict=True)
    )
    return replace(model, variables=variables)


def changes(model: Model, written: Model) -> list[tuple[str, ...]]:
    """`(name, original)` and `(name, state, original)` for all that `respelled` changed."""
    found: list[tuple[str, ...]] = []
    for old, new in zip(model.variables, written.variables, strict=True):
        found.append((str(new.name), str(old.name)))
        pairs = zip(new.states, old.states, strict=True)
        found.extend((str(new.name), str(state), str(original)) for state, original in pairs)
    return [change for change in found if change[-2] != change[-1]]


def comments(found: Sequence[tuple[str, ...]], spelling: Spelling) -> str:
    # An XML comment may not hold two hyphens in a row.
    lines = (":".join(quote(part, safe="") for part in change) for change in found)
    return "".join(
        spelling.comment.format("gpubn:" + line.replace("-", "%2D")) + "\n" for line in lines
    )


def restored(model: Model, content: bytes) -> Model:
    """Undo `respelled`, as far as the comments in the file's `content` tell."""
    lines = ([unquote(part) for part in line.split(b":")] for line in _COMMENT.findall(content))
    originals = {tuple(parts[:-1]): parts[-1] for parts in lines}

    def restore(texts: Sequence[object], *owner: str) -> tuple[str, ...]:
        labels = tuple(originals.get((*owner, str(text)), str(text)) for text in texts)
        # An edit may have given the original spelling to something else.
        return labels if len(set(labels)) == len(labels) else tuple(map(str, texts))

    names = restore([variable.name for variable in model.variables])
    variables = tuple(
        Variable(name, restore(variable.states, str(variable.name)))
        for name, variable in zip(names, model.variables, strict=True)
    )
    return replace(model, variables=variables)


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
