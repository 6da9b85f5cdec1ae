"""The commands that cross-validate, and that learn a network to predict one column."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import gpubn
from gpubn._cli.app import Json, Local, Outputs, command
from gpubn._cli.networks import Prior, PriorWeight, chosen_prior
from gpubn._cli.output import (
    ACCURACY,
    check_outputs,
    note_accuracy,
    say,
    say_json,
    show_frame,
    show_network,
)
from gpubn._cli.parameters import Option
from gpubn._cli.searching import Search
from gpubn._cli.sources import Source
from gpubn._errors import GpubnError


@dataclass
class Subjects:
    cluster: Annotated[str | None, Option(help="A column of subjects, kept whole.")] = None
    no_cluster: Annotated[bool, Option("--no-cluster", help="Look for no such column.")] = False

    def options(self) -> dict[str, Any]:
        if self.no_cluster and self.cluster is not None:
            raise GpubnError("Both --cluster and --no-cluster were given. Keep one.")
        return {"cluster": False if self.no_cluster else self.cluster}


@command
def cross_validate(
    source: Source,
    search: Search,
    subjects: Subjects,
    folds: Annotated[int, Option(help="How many folds.")] = 5,
    prior: Prior = "bdeu",
    prior_ess: PriorWeight = None,
    predictions: Annotated[
        str | None, Option(help="A file for each row's out-of-fold answer.")
    ] = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """How well a network fits rows that it has not seen; with --target, how well it predicts.

    A target is judged beside a plain regression, and -o can then draw its calibration. The network
    is that of learn-predictor, unless --method, --score, --prior or a constraint asks for a search.
    """
    kinds = ["table", *["picture"] * (search.target is not None)]
    outputs = check_outputs(output, [source.data], *kinds)
    if predictions is not None and search.target is None:
        raise GpubnError("--predictions needs the column to predict, as --target.")
    for_rows = check_outputs([predictions] if predictions else [], [source.data], "table")
    options, untargeted = source.preparation() | subjects.options(), replace(search, target=None)
    if search.method == "select":
        options |= untargeted.options(stand_in="naive") | {"method": "select"}
    else:
        options |= untargeted.options()
    options["prior"] = chosen_prior(prior, prior_ess, "--prior-ess")
    found = gpubn.cross_validate(source.raw(), folds=folds, target=search.target, **options)
    means = found.mean()
    if outputs or not as_json:
        show_frame(found, outputs, False)
    else:
        note_accuracy(found)
    if for_rows:
        show_frame(found.attrs["predictions"].rename_axis("row"), for_rows, False)
    if as_json:
        # JSON has no NaN and no infinity.
        *by_fold, mean = (
            {name: value if math.isfinite(value) else None for name, value in record.items()}
            for record in [*found.to_dict("records"), means.to_dict()]
        )
        accuracy = {key: found.attrs[key] for key in ACCURACY if key in found.attrs}
        say_json({"folds": by_fold, "mean": mean, **accuracy})
    else:
        say("Mean: " + ", ".join(f"{name} {value:.6g}" for name, value in means.items()))


@command
def learn_predictor(
    source: Source,
    subjects: Subjects,
    target: Annotated[str, Option("--target", "-t", help="The column to predict.")],
    local: Local = "auto",
    time_limit: Annotated[float | None, Option(help="Seconds for choosing the network.")] = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Learn the network that best predicts one column, and print it or save it."""
    outputs = check_outputs(output, [source.data], "network")
    options = source.preparation() | source.counting() | subjects.options()
    options |= {"target": target, "local": local, "time_limit": time_limit}
    show_network(gpubn.learn_predictor(source.raw(), **options), outputs, as_json)
