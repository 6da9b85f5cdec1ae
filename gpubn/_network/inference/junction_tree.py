"""The junction tree: the plan by which a product of factors is summed. It holds no probabilities.

Variables are eliminated one by one. A factor goes to the clique that eliminates the first of its
variables, and so does the message that is left when a clique's own variables are summed out.
A clique's axes follow the order of elimination, so a message never needs transposing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.inference.triangulation import MAX_CELLS, order_towards, triangulate
from gpubn._table import Variable

Scope: TypeAlias = tuple[int, ...]
# What a clique multiplies: its source, and the shape that lines it up with the clique's axes.
# Of n factors, source i < n is factor i, and source n + c is the message of clique c.
Input: TypeAlias = tuple[int, list[int]]

# Up to this size, a NumPy call costs more than its cells do, so neighbouring cliques are merged.
_MERGED_CELLS = 256
# For each cell of the tree, and for each of the largest clique, which also has temporaries.
_CLIQUE_BYTES, _MESSAGE_BYTES, _WORKING_BYTES = 8, 4, 32


class NoExactAnswer(GpubnError):
    """Exact inference has no formula, or does not fit in memory. Sampling may still answer."""


class Clique(NamedTuple):
    # The `n_own` variables that are summed out here, then those of the message: the separator.
    variables: list[int]
    n_own: int
    shape: list[int]
    # Smallest first.
    inputs: list[Input]


# An input while the tree is built: its cells, its source, and its variables' ranks in the order.
_Waiting: TypeAlias = tuple[int, int, list[int]]


class _Draft(NamedTuple):
    """A clique that may yet be merged into its parent. Its variables go by rank."""

    own: list[int]
    separator: list[int]
    inputs: list[_Waiting]


class JunctionTree:
    """The cliques, children before parents. The last one's message is over the `kept` variables.

    Each kept variable must be in some scope, and no scope may be empty.
    """

    def __init__(self, variables: Sequence[Variable], scopes: Sequence[Scope], kept: Scope) -> None:
        arities = {at: variables[at].arity for at in set().union(*scopes)}
        found = triangulate([*scopes, kept], arities, one_pass=bool(kept))
        self.n_cells, self._max_cells = found.n_cells, found.max_cells
        self._widest = variables[found.widest].name
        self.cliques: list[Clique] = []
        # For each factor, its axes in the order of elimination.
        self.axes: list[list[int]] = []
        if found.n_cells < MAX_CELLS:
            self._order = [*order_towards(found.bags, kept), *kept]
            self._arities = [arities[at] for at in self._order]
            self._build(scopes, len(self._order) - len(kept))

    def require_memory(self, advice: str, *, keep_cliques: bool) -> None:
        """Raise a `NoExactAnswer` that ends in `advice`, unless propagation fits in memory."""
        kept_bytes = _MESSAGE_BYTES + _CLIQUE_BYTES * keep_cliques
        n_bytes = kept_bytes * self.n_cells + _WORKING_BYTES * self._max_cells
        work = f"Exact inference, which is hardest around {self._widest!r},"
        try:
            require_memory(min(n_bytes, 10**200), work, advice)
        except GpubnError as error:
            raise NoExactAnswer(str(error)) from None

    def _build(self, scopes: Sequence[Scope], n_eliminated: int) -> None:
        rank = {at: step for step, at in enumerate(self._order)}
        # What waits for each variable's elimination. The last place is for the root.
        factors: list[list[_Waiting]] = [[] for _ in range(n_eliminated + 1)]
        children: list[list[_Draft]] = [[] for _ in range(n_eliminated + 1)]
        for source, scope in enumerate(scopes):
            ranks = [rank[at] for at in scope]
            ordered = sorted(ranks)
            self.axes.append([ranks.index(step) for step in ordered])
            factors[min(ordered[0], n_eliminated)].append((self._cells(ranks), source, ordered))
        for step in range(n_eliminated):
            members = sorted(
                set().union(
                    *[ranks for _, _, ranks in factors[step]],
                    *[child.separator for child in children[step]],
                )
            )
            draft = self._merged(_Draft([step], members[1:], factors[step]), children[step])
            parent = min(members[1], n_eliminated) if draft.separator else n_eliminated
            children[parent].append(draft)
        kept = list(range(n_eliminated, len(self._order)))
        self._finish(self._merged(_Draft([], kept, factors[-1]), children[-1]))

    def _merged(self, draft: _Draft, children: Sequence[_Draft]) -> _Draft:
        """Take in the children that leave `draft` small. The others send it their messages."""
        n_cells = self._cells(draft.own + draft.separator) if children else 0
        for child in children:
            if (together := n_cells * self._cells(child.own)) <= _MERGED_CELLS:
                n_cells = together
                draft.own.extend(child.own)
                draft.inputs.extend(child.inputs)
            else:
                message = self._cells(child.separator), self._finish(child), child.separator
                draft.inputs.append(message)
        return draft

    def _finish(self, draft: _Draft) -> int:
        """Add the clique to the tree, and return the source number of its message."""
        ranks = sorted(draft.own) + draft.separator
        axis_of = {step: axis for axis, step in enumerate(ranks)}
        inputs = []
        for _, source, members in sorted(draft.inputs):
            shape = [1] * len(ranks)
            for step in members:
                shape[axis_of[step]] = self._arities[step]
            inputs.append((source, shape))
        variables = [self._order[step] for step in ranks]
        shape = [self._arities[step] for step in ranks]
        self.cliques.append(Clique(variables, len(draft.own), shape, inputs))
        return len(self.axes) + len(self.cliques) - 1

    def _cells(self, ranks: Sequence[int]) -> int:
        return math.prod(map(self._arities.__getitem__, ranks))
