"""Chow and Liu's (1968) tree: the most likely graph with one parent a variable."""

from dataclasses import dataclass

import numpy as np

from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._scoring.scorer import Dag
from gpubn.search._branching import heaviest_branching
from gpubn.search._estimators import information
from gpubn.search._method import Method
from gpubn.search._run import Run


@dataclass(frozen=True)
class ChowLiu(Method):
    """The spanning tree of most mutual information, or a forest if constraints allow no tree.

    Attributes:
        root: The column with no parent. By default it is the one that shares most information
            with the rest, unless constraints or interventions favour another.
    """

    root: Name | None = None

    def _search(self, run: Run) -> Dag:
        rules = run.rules
        root = None if self.root is None else rules.index.position(self.root, "root")
        for child, parents in enumerate(rules.required):
            if len(parents) > (child != root):
                raise GpubnError(
                    f"The required edge {rules.edge_name(parents[-1], child)} does not fit a tree, "
                    "where the root has no parent and the rest have one. Use another method."
                )
        shared = information(run.scorer.counter)
        if root is None and not rules.constrained and not run.scorer.counter.set_variables:
            root = int(shared.sum(axis=1).argmax())
        weights = np.where(rules.allowed & (rules.most_parents > 0), shared, -np.inf)
        if root is not None:
            weights[root] = -np.inf
        # One more root costs more than any choice of edges gains.
        np.fill_diagonal(weights, -2.0 * shared.max(axis=1).sum(dtype=np.float64) - 1)
        for child, parents in enumerate(rules.required):
            if parents:
                weights[child] = np.where(np.arange(run.n) == parents[0], 0, -np.inf)
        dag = [() if parent < 0 else (parent,) for parent in heaviest_branching(weights)]
        run.iterations += 1
        run.offer(dag, int(run.scorer.dag(dag).sum()))
        return dag
