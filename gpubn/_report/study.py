"""The searches behind a report, whose results its sections share."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpubn._errors import GpubnError, held_warnings, warn
from gpubn._learning.fit import fit
from gpubn._learning.learn import learn
from gpubn._names import Name
from gpubn._network import Network
from gpubn._notes import Note
from gpubn._resampling import GraphSample, Posterior, bootstrap
from gpubn._resampling.posterior import has_posterior, posterior
from gpubn._result import Result
from gpubn._table import Dataset
from gpubn.search import Anneal, Exact, HillClimb, Levelwise, OrderSearch, Tabu
from gpubn.search._auto import Auto
from gpubn.search._method import as_method

LEARN_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(learn).parameters.items()
    if parameter.default is not parameter.empty
}
_FREE_SEARCHES = (Anneal, Auto, Exact, HillClimb, Levelwise, OrderSearch, Tabu)
_N_RESAMPLES, _MAX_ERROR = 100, 0.05


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    # The keywords of `learn` that the user gave.
    options: Mapping[str, Any]
    result: Result
    network: Network
    strengths: GraphSample | None
    cluster: Name | None
    # Why the bootstrap stands in for the posterior, if it does.
    obstacle: str | None


def run_study(
    dataset: Dataset,
    options: Mapping[str, Any],
    n_resamples: int | None,
    n_jobs: int | None,
    cluster: Name | None,
) -> Study:
    """The searches answer Ctrl-C with what they have, so it is raised again here."""
    result = learn(dataset, **options)
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    strengths: GraphSample | None = None
    obstacle = _obstacle(result, options, cluster) if n_resamples is None else None
    with held_warnings() as held:
        if n_resamples is None and obstacle is None:
            try:
                strengths = posterior(dataset, **options_for(posterior, options))
            except GpubnError:  # The search took the same options, so they are not at fault.
                obstacle = "the posterior could not be worked out for this table"
        if isinstance(strengths, Posterior) and strengths.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if isinstance(strengths, Posterior) and _is_stuck(strengths):
            obstacle = "this table has so many good graphs that sampling them did not converge"
            held.clear()
        elif isinstance(strengths, Posterior) and math.isnan(strengths.standard_error):
            strengths = None  # The time limit left too few draws to show.
        if n := _N_RESAMPLES if obstacle else n_resamples:
            strengths = bootstrap(dataset, n, cluster=cluster, n_jobs=n_jobs, **options)
            if strengths.n_resamples < n:
                raise KeyboardInterrupt
    # The consensus raises the search's doubts again, about other edges.
    raised = {note.kind for note in result.notes} - {"stopped"}
    for doubt in held:
        if not (isinstance(doubt, Note) and doubt.kind in raised):
            warn(doubt)
    network = fit(result, dataset, **options_for(fit, options))
    return Study(dataset, options, result, network, strengths, cluster, obstacle)


def _is_stuck(found: Posterior) -> bool:
    """A few chains in different modes say less than many resamples do."""
    has_given_up = found.stop_reason == "converged" and not found.converged
    return has_given_up and found.standard_error > _MAX_ERROR


def _obstacle(result: Result, options: Mapping[str, Any], cluster: Name | None) -> str | None:
    if cluster is not None:
        return f"a posterior would take the rows of one {cluster} to be independent"
    if not isinstance(as_method(options.get("method", "auto")), _FREE_SEARCHES):
        return "a posterior weighs every graph by its score, which this method does not do"
    if result.criterion is None or not has_posterior(result.criterion):
        return "this score gives graphs no probability"
    return None


def options_for(function: Callable[..., object], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `learn`'s keywords that `function` shares, such as the back end and the seed."""
    shared = inspect.signature(function).parameters.keys() - {"method"}
    return {name: value for name, value in options.items() if name in shared}
