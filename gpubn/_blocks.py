"""A long table's rows in blocks, to which the work goes, and from which only sums come back.

The blocks may be in memory, on disk, or on the workers of a cluster (`_cluster.py`). Work that
goes to them is pickled there, so it must hold only what it needs, and never the blocks themselves.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress, count, islice
from typing import Any, Generic, TypeVar

from gpubn._progress import report_progress
from gpubn._spill import Spill
from gpubn._threads import in_order

Block = TypeVar("Block")
Answer = TypeVar("Answer")


def added(one: Any, other: Any) -> Any:
    """Numbers and arrays add up, tuples and lists place by place, and dicts are joined."""
    if isinstance(one, dict):
        return one | other
    if isinstance(one, tuple | list):
        return getattr(one, "_make", type(one))(map(added, one, other))
    return None if one is None else one + other


def as_it_is(block: Block) -> Block:
    return block


class Blocks(ABC, Generic[Block]):
    """There is at least one. Where a call takes `each`, every block gets its own item of them."""

    @abstractmethod
    def summed(
        self,
        work: Callable[..., Answer],
        *each: Iterable[Any],
        add: Callable[[Answer, Answer], Answer] = added,
    ) -> Answer:
        """`work(block)` over all blocks, in one pass. `add` may meet the answers in any order."""

    @abstractmethod
    def mapped(self, change: Callable[..., Answer], *each: Iterable[Any]) -> Blocks[Answer]:
        """`change(block)` of each, made now and kept where these blocks keep things."""

    @abstractmethod
    def viewed(self, change: Callable[[Block], Answer]) -> Blocks[Answer]:
        """`change(block)` of each, made again in every pass and never kept."""

    @abstractmethod
    def only(self, are_kept: Sequence[bool]) -> Blocks[Block]:
        """Those with a flag that is True. Later blocks than the last flag's are not read."""

    def cached(self, change: Callable[[Block], Answer]) -> Blocks[Answer]:
        """`mapped` if the blocks are in this process's memory, and otherwise `viewed`."""
        return self.viewed(change)

    def on_threads(self, threads: int) -> Blocks[Block]:
        """The same blocks, of which this process works on up to so many at once."""
        return self

    def listed(self, work: Callable[..., Answer], *each: Iterable[Any]) -> list[Answer]:
        """Every block's own answer, in the order of the blocks."""
        found = self.summed(partial(_numbered, work), count(), *each)
        return [found[number] for number in sorted(found)]


@dataclass(frozen=True)
class LocalBlocks(Blocks[Block]):
    """In this process. Answers are added in the order of the blocks, so threads change no sum."""

    # Gives what `view` makes the blocks of, anew for each pass.
    items: Callable[[], Iterable[Any]]
    view: Callable[[Any], Block] = as_it_is
    on_disk: bool = False
    threads: int = 1
    # So many blocks fit in memory at once.
    max_threads: int = 1 << 16

    def summed(
        self,
        work: Callable[..., Answer],
        *each: Iterable[Any],
        add: Callable[[Answer, Answer], Answer] = added,
    ) -> Answer:
        return reduce(add, self._answers(work, each))

    def mapped(self, change: Callable[..., Answer], *each: Iterable[Any]) -> Blocks[Answer]:
        if not self.on_disk:
            return self._of(list(self._answers(change, each)).copy, as_it_is)
        spill = Spill()
        handles = list(self._answers(then(change, spill.put), each))
        return self._of(handles.copy, spill.get)

    def viewed(self, change: Callable[[Block], Answer]) -> Blocks[Answer]:
        return self._of(self.items, then(self.view, change))

    def cached(self, change: Callable[[Block], Answer]) -> Blocks[Answer]:
        return self.viewed(change) if self.on_disk else self.mapped(change)

    def only(self, are_kept: Sequence[bool]) -> Blocks[Block]:
        return replace(self, items=lambda: compress(islice(self.items(), len(are_kept)), are_kept))

    def on_threads(self, threads: int) -> Blocks[Block]:
        return replace(self, threads=threads)

    def _of(
        self, items: Callable[[], Iterable[Any]], view: Callable[[Any], Answer]
    ) -> Blocks[Answer]:
        return LocalBlocks(items, view, self.on_disk, self.threads, self.max_threads)

    def _answers(
        self, work: Callable[..., Answer], each: tuple[Iterable[Any], ...]
    ) -> Iterator[Answer]:
        def answer(call: tuple[Any, ...]) -> Answer:
            return work(self.view(call[0]), *call[1:])

        calls, threads = zip(self.items(), *each, strict=False), min(self.threads, self.max_threads)
        with closing(in_order(answer, calls, threads)) as answers:
            for found in answers:
                yield found
                report_progress()


def one_block(block: Block) -> Blocks[Block]:
    return LocalBlocks([block].copy)


def then(first: Callable[..., Any], second: Callable[[Any], Answer]) -> Callable[..., Answer]:
    return partial(_in_turn, first, second)


def _in_turn(first: Callable[..., Any], second: Callable[[Any], Answer], *given: Any) -> Answer:
    return second(first(*given))


def _numbered(work: Callable[..., Answer], block: Any, number: int, *own: Any) -> dict[int, Answer]:
    return {number: work(block, *own)}
