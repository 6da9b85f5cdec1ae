"""`posterior`: the probability of every graph, given the table."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice, check_positive
from gpubn._graphs.constraints import Constraints
from gpubn._learning.candidates import are_candidates
from gpubn._learning.plan import as_listener, make_plan
from gpubn._learning.review import raised, review_graph
from gpubn._names import Edge
from gpubn._notes import doubts
from gpubn._resampling.kinds import Posterior
from gpubn._result import LOCAL_CHOICES
from gpubn._scoring.definitions import SCORES, as_score, modelled
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, load
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import AIC, BIC, Custom, LogLikelihood, Score
from gpubn.search._enumeration import n_subsets
from gpubn.search._monitor import Listener, Monitor
from gpubn.search._posterior import estimate_posterior, is_summed
from gpubn.search._posterior.estimate import USUAL_PRECISION, Goal
from gpubn.search._posterior.sampler import require_draws

_FAMILIES_A_PAIR = 60.0
_FINEST, _COARSEST = 0.001, 0.25


@obeying_threads
def posterior(
    data: Data,
    *,
    score: str | Score = "auto",
    local: str = "auto",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    edge_priors: Mapping[Edge, float] | None = None,
    precision: float = USUAL_PRECISION,
    exact: bool | None = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    backend: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    progress: Listener | bool | None = None,
    **preparation: Any,
) -> Posterior:
    """The probability of every arc, adjacency and ancestor relation, and a sample of graphs.

    A graph's probability is in proportion to exp(score). Up to 15 variables, all graphs are summed
    exactly, unless their regressions are too slow. Otherwise they are sampled until the chains
    agree. Without a time limit, one seed gives one answer at any number of threads.

    Args:
        score: As for `learn`, but not `"loglik"` or `"aic"`, which estimate no probability.
        precision: The largest standard error that sampling may leave in any arc's probability.
        exact: True or False to choose between summing and sampling yourself.
        effort: Multiplies the work after which it gives up, and says that it has not converged.
        time_limit: Seconds after which it returns what it has, as it does on Ctrl-C. The other
            arguments are those of `learn`.

    Raises:
        GpubnError: An option or the table is wrong, or the parent sets would not fit in memory.

    >>> import gpubn
    >>> found = posterior(gpubn.example().sample(2000))
    >>> found.exact, bool(found.arcs.loc["lung", "either"] > 0.9)
    (True, True)
    """
    began = perf_counter()
    # Before a large file is read.
    score, listener = as_score(score), as_listener(progress)
    backend, threads = check_backend(backend), usable_threads(threads)
    _check(data, score, precision, exact)
    check_choice("local", local, LOCAL_CHOICES)
    goal = Goal(float(precision), exact, check_positive("effort", effort))
    dataset, score = modelled(load(data, preparation, seed=seed), score, local)
    plan = make_plan(
        dataset,
        score=score,
        local=local,
        max_parents=max_parents,
        constraints=constraints,
        edge_priors=edge_priors,
        seed=seed,
        time_limit=time_limit,
    )
    monitor = Monitor(plan.time_limit, listener, began)
    rules = plan.rules
    require_draws(rules.n, goal)
    if not isinstance(score, Custom):
        # It would have edges at whatever odds the score gives an edge that explains nothing.
        rules.isolate(
            [x for note in dataset.notes if note.kind == "constant" for x in note.columns]
        )
    n_families = n_subsets(rules.n, max_parents) if is_summed(rules.n, exact) else 0
    table = PackedTable(dataset, backend, threads, max(n_families, _FAMILIES_A_PAIR * rules.n**2))
    if dataset.has_missing:
        from gpubn._resampling.imputations import posterior_of_incomplete

        found = posterior_of_incomplete(plan, table, monitor, goal)
    else:
        found = estimate_posterior(plan.problem(table), monitor, goal)
    monitor.report("done")
    raised(*doubts(found.notes))
    answer = Posterior(dataset, plan, found, seconds=monitor.seconds, backend=table.backend_name)
    answer.notes += review_graph(answer.graph.edges, dataset)
    return answer


def has_posterior(score: str | Score) -> bool:
    """Whether more rows make a false edge less likely, as under any marginal likelihood."""
    score = as_score(score)
    is_free = isinstance(score, BIC) and not score.penalty
    return not (isinstance(score, LogLikelihood | AIC) or is_free)


def _check(data: object, score: Score, precision: float, exact: bool | None) -> None:
    if not has_posterior(score):
        choices = ", ".join(f'"{name}"' for name in SCORES if has_posterior(name))
        raise GpubnError(
            f"{score} estimates no marginal likelihood, so it gives graphs no probabilities. "
            f"Choose from: {choices}. The bootstrap takes any score."
        )
    if are_candidates(data):
        raise GpubnError(
            "Scored parent sets are pruned for the best graph, and lack sets that a posterior "
            "needs. Give the table itself."
        )
    if not _FINEST <= check_positive("precision", precision) <= _COARSEST:
        raise GpubnError(
            f"precision must lie between {_FINEST} and {_COARSEST}, not {precision!r}."
        )
    if not isinstance(exact, bool | None):
        raise GpubnError(f"exact must be True, False or None, not {exact!r}.")
