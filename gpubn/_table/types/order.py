"""The order of text labels, where the labels themselves show one."""

import re
from collections.abc import Sequence

from gpubn._names import Name

_NUMBER = re.compile(r"(?<![\w.])-[0-9]+(?:\.[0-9]+)?|[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?")
_WORD = re.compile(r"[^\W\d_]+")


def order_by_numbers(labels: Sequence[Name]) -> list[int] | None:
    """The places of labels such as <18, 18-64 and 65+, or grade 2 and grade 10, in rising order.

    None unless they differ only in their numbers and signs, since 2 days are less than 1 week.
    """
    texts = list(map(str, labels))
    numbers = [[float(x.replace(",", "")) for x in _NUMBER.findall(text)] for text in texts]
    if not all(numbers) or len({frozenset(_WORD.findall(text)) for text in texts}) > 1:
        return None
    sides = [bool(re.search(r"[>≥]|\+$", text)) - bool(re.search("[<≤]", text)) for text in texts]
    keys = [(own[0], side, *own[1:]) for own, side in zip(numbers, sides, strict=True)]
    return sorted(range(len(keys)), key=keys.__getitem__) if len(set(keys)) == len(keys) else None
