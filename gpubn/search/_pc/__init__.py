"""PC-stable (Colombo and Maathuis 2014): a graph from tests of independence, with no score.

- `skeleton`: removes each edge whose ends some set of neighbours separates.
- `colliders`: the majority rule.
- `batches`: lists the tests of both stages.
- `conclusion`: directs the skeleton, and chooses one DAG within the rules.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real

from gpubn._errors import GpubnError, check_whole
from gpubn._independence import TestChoice, Tester
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._pc.colliders import by_majority
from gpubn.search._pc.conclusion import Scorer, conclusion, early_conclusion
from gpubn.search._pc.skeleton import Skeleton
from gpubn.search._rules import Rules


@dataclass(frozen=True)
class PC(Method, name="pc"):
    """Join every pair, remove the edges that tests find unneeded, and direct what is left.

    `Result.graph` is one DAG of the class that it finds, and `cpdag(result)` is that class.

    Attributes:
        alpha: An edge goes once a test of its two ends has a p-value above this.
        test: `"auto"`, `"g2"`, `"chi2"`, `"fisher_z"` or `"likelihood_ratio"`, as for
            `independence_test`. Under `"auto"`, two copies cannot each remove the other's edge.
        max_depth: The most variables that a test may be given. `max_parents` limits that too.
        adjust_dof: For `g2` and `chi2`, count only the states that occur with each combination of
            the given variables.
    """

    alpha: float = 0.05
    test: str = "auto"
    max_depth: int | None = None
    adjust_dof: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, Real) or not 0 < self.alpha < 1:
            raise GpubnError(f"alpha must be a number between 0 and 1, not {self.alpha!r}.")
        if self.max_depth is not None:
            check_whole("max_depth", self.max_depth)
        TestChoice(self.test, self.adjust_dof)

    @property
    def _choice(self) -> TestChoice:
        return TestChoice(self.test, self.adjust_dof)

    def _from_tests(
        self, tests: Callable[[TestChoice], Tester], rules: Rules, scores: Scorer, monitor: Monitor
    ) -> Outcome:
        """`scores` only keeps out of the graph the families that a result could not report."""
        # Two variables that are not adjacent are separated by the parents of one of them.
        max_depth = rules.parent_limit
        if self.max_depth is not None:
            max_depth = min(self.max_depth, max_depth)
        choice, log_alpha = self._choice, math.log(self.alpha)
        skeleton = Skeleton(rules, tests(choice), log_alpha, is_textbook=choice.is_textbook)
        monitor.if_stopped = partial(early_conclusion, skeleton, scores)
        skeleton.thin(max_depth, monitor)
        triples = by_majority(skeleton, max_depth, monitor)
        outcome = conclusion(skeleton, triples, scores, rules.parent_limit)
        monitor.if_stopped = None
        return outcome

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        """As the start of a score search, such as `HillClimb(start=PC())`."""
        if problem.tests is None:
            raise GpubnError(
                "PC decides by tests on a table's rows, so it cannot use stored parent sets. Give "
                "it the table, or use another method."
            )
        return self._from_tests(problem.tests, problem.rules, problem.score.precise, monitor)

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return 8.0 * n * n
