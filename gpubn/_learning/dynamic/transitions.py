"""The rules of the search for the families of the present, from what the user knows."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from gpubn._errors import GpubnError
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.lags import Node
from gpubn._learning.dynamic.panel import Panel
from gpubn._learning.plan import make_plan
from gpubn._learning.review import review_tiers
from gpubn._names import Edge, Name, listing
from gpubn._network.dynamic.process import as_node


class Transitions:
    """A search over `panel.table`.

    Attributes:
        constraints: The user's, with each variable as (name, lag).
        permitted: [child, parent], the edges that those constraints allow.
        static: The variables that are left out of the search, to be copied from step to step.
    """

    def __init__(
        self,
        panel: Panel,
        constraints: Constraints | None,
        edge_priors: Mapping[Edge, float] | None,
        **options: Any,
    ) -> None:
        """`options` are the other keywords of `make_plan`."""
        if not isinstance(constraints, Constraints | None):
            raise GpubnError(f"constraints must be a gpubn.Constraints, not {constraints!r}.")
        review_tiers(constraints)
        self._panel = panel
        self.constraints = self._lagged(constraints or Constraints())
        if isinstance(edge_priors, Mapping):
            edges = self._present_edges(Constraints(forbidden=list(edge_priors)).forbidden)
            edge_priors = dict(zip(edges, edge_priors.values(), strict=True))
        self.plan = make_plan(
            panel.table, constraints=self.constraints, edge_priors=edge_priors, **options
        )
        self.permitted = self.plan.rules.allowed.copy()
        asked = [*self.constraints.required, *(edge_priors or ())]
        self.static = [name for name in panel.unchanging() if self._may_copy(name, asked)]
        self._leave_out_the_past()

    def present(self, edges: Iterable[Edge]) -> list[Edge]:
        """Those of the edges that end now."""
        return [edge for edge in edges if not cast(Node, edge[1])[1]]

    @property
    def copies(self) -> list[Edge]:
        return [((name, 1), (name, 0)) for name in self.static]

    @property
    def notes(self) -> list[str]:
        if not self.static:
            return []
        return [
            f"The value of {listing(self.static)} never changes within a subject, "
            "so each step copies it from the step before."
        ]

    def _leave_out_the_past(self) -> None:
        """Only the present needs parents, and a static variable stands there once for all lags."""
        table, rules = self._panel.table, self.plan.rules
        nodes = cast(tuple[Node, ...], table.names)
        is_past = np.array([lag > 0 for _, lag in nodes])
        is_static = np.array([name in self.static for name, _ in nodes])
        # EM infers a missing parent better if it knows how the past hangs together.
        rules.allowed[is_past] = is_past & table.has_missing
        np.fill_diagonal(rules.allowed, False)
        if table.recipe.local == "conditional":
            rules.lead_with(table.arities > 0)
        rules.lead_with(is_past)
        rules.allowed[is_static] = rules.allowed[:, is_static & is_past] = False

    def _node(self, given: Name, where: str) -> tuple[Name, int | None]:
        return as_node(given, self._panel.dataset.index, self._panel.lags, where)

    def _lagged(self, given: Constraints) -> Constraints:
        nodes = cast(tuple[Node, ...], self._panel.table.columns)
        tiers = [
            [(name, 0) for name, lag in (self._node(x, "tiers") for x in tier) if not lag]
            for tier in given.tiers
        ]
        return Constraints(
            self._present_edges(given.required),
            self._at_any_lag(given.forbidden, "forbidden"),
            None if given.allowed is None else self._at_any_lag(given.allowed, "allowed"),
            [[x for x in nodes if x[1]], *(tiers or [[x for x in nodes if not x[1]]])],
        )

    def _present_edges(self, edges: Iterable[Edge]) -> list[Edge]:
        """A name without a lag is the variable now."""
        found: list[Edge] = []
        for one, other in edges:
            where = f"the edge {one!r} → {other!r}"
            (parent, lag), (child, child_lag) = self._node(one, where), self._node(other, where)
            if child_lag:
                raise GpubnError(
                    f"The edge {one!r} → {other!r} ends in the past. "
                    "Every edge ends at lag 0, which is now."
                )
            found.append(((parent, lag or 0), (child, 0)))
        return found

    def _at_any_lag(self, edges: Iterable[Edge], where: str) -> list[Edge]:
        """A parent without a lag is the variable at each of them."""
        found: list[Edge] = []
        for edge in edges:
            (parent, lag), (child, child_lag) = (self._node(end, where) for end in edge)
            lags = range(self._panel.lags + 1) if lag is None else [lag]
            found += [((parent, each), (child, 0)) for each in lags if not child_lag]
        return found

    def _may_copy(self, name: Name, asked: Iterable[Edge]) -> bool:
        """Not if the user rules that edge out, or asks for one that a static variable lacks."""
        rules = self.plan.rules
        before, now = rules.index.position((name, 1)), rules.index.position((name, 0))
        past = [(name, lag) for lag in range(1, self._panel.lags + 1)]
        is_named = any(parent in past or child == (name, 0) for parent, child in asked)
        return bool(rules.allowed[now, before] and rules.parent_limit and not is_named)
