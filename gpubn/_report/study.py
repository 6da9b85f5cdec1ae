"""The searches behind a report, whose results its sections share."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpubn._errors import held_warnings, warn
from gpubn._learning.fit import fit
from gpubn._learning.learn import learn
from gpubn._names import Name
from gpubn._network import Network
from gpubn._notes import Note
from gpubn._resampling import Bootstrap, bootstrap
from gpubn._result import Result
from gpubn._table import Dataset

LEARN_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(learn).parameters.items()
    if parameter.default is not parameter.empty
}


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    # The keywords of `learn` that the user gave.
    options: Mapping[str, Any]
    result: Result
    network: Network
    strengths: Bootstrap | None
    cluster: Name | None


def run_study(
    dataset: Dataset,
    options: Mapping[str, Any],
    n_resamples: int,
    n_jobs: int | None,
    cluster: Name | None,
) -> Study:
    """`learn` and `bootstrap` answer Ctrl-C with what they have, so it is raised again here."""
    result, strengths = learn(dataset, **options), None
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if n_resamples:
        with held_warnings() as held:
            strengths = bootstrap(dataset, n_resamples, cluster=cluster, n_jobs=n_jobs, **options)
        if strengths.n_resamples < n_resamples:
            raise KeyboardInterrupt
        # The consensus raises the search's doubts again, about other edges.
        raised = {note.kind for note in result.notes}
        for doubt in held:
            if not (isinstance(doubt, Note) and doubt.kind in raised):
                warn(doubt)
    network = fit(result, dataset, **options_for(fit, options))
    return Study(dataset, options, result, network, strengths, cluster)


def options_for(function: Callable[..., object], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `learn`'s keywords that `function` shares, such as the back end and the seed."""
    shared = inspect.signature(function).parameters.keys() - {"method"}
    return {name: value for name, value in options.items() if name in shared}
