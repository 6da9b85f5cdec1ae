"""The command that cross-validates."""

import math
from dataclasses import replace
from typing import Annotated

import gpubn
from gpubn._cli.app import Json, Outputs, command
from gpubn._cli.networks import Prior, PriorWeight, chosen_prior
from gpubn._cli.output import check_outputs, note, say, say_json, show_frame
from gpubn._cli.parameters import Option
from gpubn._cli.searching import Search
from gpubn._cli.sources import Source


@command
def cross_validate(
    source: Source,
    search: Search,
    folds: Annotated[int, Option(help="How many folds.")] = 5,
    cluster: Annotated[str | None, Option(help="A column of subjects, kept whole.")] = None,
    prior: Prior = "bdeu",
    prior_ess: PriorWeight = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """How well a network fits rows that it has not seen; with --target, how well it predicts.

    With a discrete --target, --method select chooses the most accurate classifier in each fold.
    """
    outputs = check_outputs(output, [source.data], "table")
    options, untargeted = source.preparation(), replace(search, target=None)
    if search.method == "select":
        options |= untargeted.options(stand_in="naive") | {"method": "select"}
    else:
        options |= untargeted.options()
    options |= {"folds": folds, "target": search.target, "cluster": cluster}
    options["prior"] = chosen_prior(prior, prior_ess, "--prior-ess")
    found = gpubn.cross_validate(source.raw(), **options)
    means = found.mean()
    if not found.attrs["exact"]:
        note(
            f"{found.attrs['sampled_rows']:,} answers for rows were sampled, each with a standard "
            f"error of at most {found.attrs['standard_error']:.2g}."
        )
    if outputs or not as_json:
        show_frame(found, outputs, False)
    if as_json:
        # JSON has no NaN and no infinity.
        *by_fold, mean = (
            {name: value if math.isfinite(value) else None for name, value in record.items()}
            for record in [*found.to_dict("records"), means.to_dict()]
        )
        accuracy = {str(key): value for key, value in found.attrs.items()}
        say_json({"folds": by_fold, "mean": mean, **accuracy})
    else:
        say("Mean: " + ", ".join(f"{name} {value:.6g}" for name, value in means.items()))
