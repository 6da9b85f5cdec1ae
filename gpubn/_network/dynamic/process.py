"""The plain data of a dynamic network: one network for the first steps, and one for the rest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gpubn._errors import GpubnError
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.lags import step_text
from gpubn._graphs.pdag import Pdag
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex
from gpubn._network.conditionals import Conditional
from gpubn._network.conditionals.base import Values
from gpubn._network.dynamic.inputs import Input, When
from gpubn._network.dynamic.memory import Memory, remembering
from gpubn._network.model import Model
from gpubn._table import NO_SCHEMA, Clock, Schema, Variable

_LAGGED = re.compile(r"(.+)\[t(?:\s*[-−]\s*([0-9]{1,9}))?\]", re.DOTALL)
_BYTES_A_NODE = 2000


def with_text_names(model: Model, text: Callable[[Name], str] = step_text) -> Model:
    """The model with names that a file can hold and a command can be given."""
    variables = tuple(replace(x, name=text(x.name)) for x in model.variables)
    known = model.constraints
    tiers = known and Constraints(tiers=[list(map(text, tier)) for tier in known.tiers])
    return replace(model, variables=variables, schema=NO_SCHEMA, constraints=tiers)


def as_node(given: Name, index: NameIndex, lags: int, where: str) -> tuple[Name, int | None]:
    """Read `"a"`, `("a", 1)` or `"a[t-1]"`. A name alone has no lag."""
    name, lag = given, None
    if given not in index and isinstance(given, tuple) and len(given) == 2:
        name, lag = given
    elif given not in index and (found := _LAGGED.fullmatch(str(given))):
        name, lag = found[1], int(found[2] or 0)
    name = index.names[index.position(name, where)]
    if lag is not None and lag not in range(lags + 1):
        raise GpubnError(
            f"The lag of {given!r} in {where} must be from 0 to lags, which is {lags}."
        )
    return name, None if lag is None else int(lag)


def sliced(variables: Sequence[Variable], numbers: Sequence[int]) -> tuple[Variable, ...]:
    """A copy of the variables for each of these lags or steps."""
    return tuple(replace(x, name=(x.name, number)) for number in numbers for x in variables)


class Family(NamedTuple):
    """How one variable is drawn at one step. Variables go by their position in a slice."""

    child: int
    # The position and the lag of each parent but the inputs, which follow them.
    parents: list[tuple[int, int]]
    inputs: list[tuple[Input, int]]
    conditional: Conditional
    memory: Memory

    def input_lines(self, when: When) -> list[Values]:
        lines = (own.at(when.later(-lag)) for own, lag in self.inputs)
        pairs = zip(self.inputs, lines, strict=True)
        return [line.astype(np.uint8) if own.arity else line for (own, _), line in pairs]

    def inputs_at(self, moment: When, n_rows: int) -> list[Values]:
        return [line.repeat(n_rows) for line in self.input_lines(moment)]

    def at(self, moment: When) -> Conditional:
        """The distribution given the `parents` alone."""
        conditional = self.conditional
        for line in self.input_lines(moment):
            conditional = conditional.given(len(self.parents), float(line[0]))
        return conditional


@dataclass(frozen=True, eq=False)
class Process:
    """Both models list their variables slice by slice, earliest first, and then the inputs."""

    variables: tuple[Variable, ...]
    # Over the first `lags` steps, named (name, step). Its inputs are those of the first step.
    initial: Model
    # Over lags + 1 steps, named (name, lag). Only the families of the last slice are used.
    transition: Model
    clock: Clock
    schema: Schema
    # The variables that never change within a subject. Each is a copy of itself a step before.
    static: tuple[int, ...] = ()
    score: float | None = None
    notes: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    # One for each variable, or none at all.
    memories: tuple[Memory, ...] = ()

    @property
    def n(self) -> int:
        return len(self.variables)

    @property
    def lags(self) -> int:
        return (len(self.transition.variables) - len(self.inputs)) // self.n - 1

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex((variable.name for variable in self.variables), "variable")

    def families(self, step: int) -> list[Family]:
        """Those of a step, counted from 0, with parents first."""
        return self._families[min(step, self.lags)]

    @cached_property
    def _families(self) -> list[list[Family]]:
        return [
            [self._family(at) for at in self._model_of(step).order if at // self.n == step]
            for step in range(self.lags + 1)
        ]

    def _family(self, at: int) -> Family:
        n, (step, child) = self.n, divmod(at, self.n)
        model, is_first = self._model_of(step), step < self.lags
        end = n * (self.lags + (not is_first))
        parents = [(x % n, step - x // n) for x in model.parents[at] if x < end]
        inputs = [(self.inputs[x - end], step * is_first) for x in model.parents[at] if x >= end]
        memory = Memory() if is_first or not self.memories else self.memories[child]
        return Family(child, parents, inputs, model.conditionals[at], memory)

    def _model_of(self, step: int) -> Model:
        return self.initial if step < self.lags else self.transition

    def unrolled(self, steps: int, start: When) -> Model:
        """One network over so many steps from the moment `start`, with variables (name, step)."""
        n, work = self.n, f"A network of {steps:,} steps"
        require_memory(_BYTES_A_NODE * n * steps, work, "Ask for fewer steps.")
        parents: list[tuple[int, ...]] = []
        conditionals: list[Conditional] = []
        undecided: set[frozenset[int]] = set()
        for step in range(steps):
            for family in sorted(self.families(step), key=attrgetter("child")):
                parents.append(tuple((step - lag) * n + x for x, lag in family.parents))
                conditionals.append(family.at(start.later(step)))
            model, last = self._model_of(step), min(step, self.lags)
            shift, pairs = (step - last) * n, model.pdag.undirected if model.pdag else ()
            undecided |= {frozenset((a + shift, b + shift)) for a, b in pairs if b // n == last}
        for child, memory in enumerate(self.memories):
            if memory and len(nodes := range(self.lags * n + child, steps * n, n)):
                own = slice(nodes.start, None, n)
                parents[own], conditionals[own] = remembering(memory, nodes, parents, conditionals)
        edges = [(parent, child) for child, members in enumerate(parents) for parent in members]
        variables = sliced(self.variables, range(steps))
        tiers = tuple(tuple((x, step) for x in self.index.names) for step in range(steps))
        return Model(
            variables,
            tuple(parents),
            tuple(conditionals),
            Pdag.with_undecided(range(len(variables)), edges, undecided),
            constraints=Constraints(tiers=tiers),
        )
