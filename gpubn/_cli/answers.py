"""Commands that ask a network or a graph a question."""

from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import GraphFile, Json, Outputs, Seed, command
from gpubn._cli.asking import Encoding, Inference, Situation
from gpubn._cli.output import check_outputs, draw, note, say, say_json, show_frame, show_rows
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.sources import open_dynamic, open_graph
from gpubn._errors import GpubnError, check_whole

if TYPE_CHECKING:
    import pandas as pd

Target = Annotated[str, Argument(help="The variable that you want to know about.")]
Top = Annotated[int, Option(help="How many rows to print. A file and --json get them all.")]
_DAY = timedelta(1).total_seconds()


@command
def query(
    situation: Situation,
    inference: Inference,
    variables: Annotated[list[str] | None, Argument(help="Several give a joint table.")] = None,
    most_probable: Annotated[
        bool, Option("--most-probable", help="The likeliest whole row instead.")
    ] = False,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Ask a network for a posterior; -o draws it as bars."""
    outputs = check_outputs(output, [], "picture")
    network, evidence = situation.opened()
    if bool(variables) == most_probable or (most_probable and outputs):
        raise GpubnError("Name the variables to ask about, or give --most-probable alone.")
    if not variables:
        row = {str(name): _cell(state) for name, state in network.most_probable(evidence).items()}
        say_json(row) if as_json else say(*(f"{name} = {state}" for name, state in row.items()))
        return
    posterior = network.query(variables, evidence, **inference.keywords())
    names = [posterior.name] if _is_summary(posterior) else list(posterior.index.names)
    if as_json:
        say_json({"variables": names} | _listed(posterior) | _facts(posterior))
    else:
        frame = (
            posterior.map(_cell).to_frame().T if _is_summary(posterior) else posterior.reset_index()
        )
        say(frame.to_string(index=_is_summary(posterior), float_format="{:.6g}".format))
        _note_sampling(posterior)
    for path in outputs:
        draw(posterior, path)


@command
def marginals(
    situation: Situation, inference: Inference, output: Outputs = None, as_json: Json = False
) -> None:
    """Give every variable's posterior at once."""
    import pandas as pd

    outputs = check_outputs(output, [situation.network], "table")
    network, evidence = situation.opened()
    posteriors = network.marginals(evidence, **inference.keywords())
    # The least accurate speaks for all. Errors of probabilities come before those of means.
    first = max(
        posteriors.values(),
        key=lambda x: (not x.attrs["exact"], not _is_summary(x), x.attrs.get("standard_error", 0)),
    )
    last = "value" if network.continuous else "probability"
    rows = [(name, x, _cell(y)) for name, own in posteriors.items() for x, y in own.items()]
    frame = pd.DataFrame(rows, columns=["variable", "state", last], dtype=object)
    if outputs or not as_json:
        show_frame(frame.assign(**{last: frame[last].infer_objects()}), outputs, False, index=False)
        _note_sampling(first)
    if as_json:
        listed = {str(name): _listed(posterior) for name, posterior in posteriors.items()}
        say_json({"marginals": listed} | _facts(first))


@command
def information(
    situation: Situation,
    target: Target,
    top: Top = 20,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Rank what to observe next, by its mutual information with the target."""
    outputs = check_outputs(output, [situation.network], "table")
    network, evidence = situation.opened()
    _show_top(network.information(target, evidence).reset_index(), top, outputs, as_json)


@command
def sensitivity(
    situation: Situation,
    target: Target,
    state: Annotated[str, Argument(help="The state whose probability is the answer.")],
    top: Top = 20,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Rank the probabilities in the tables by how much they move an answer."""
    outputs = check_outputs(output, [situation.network], "table")
    network, evidence = situation.opened()
    frame = network.sensitivity(target, state, evidence)
    if outputs or not as_json:
        given = [", ".join(f"{a}={b}" for a, b in row.items()) for row in frame["given"]]
        _show_top(frame.assign(given=given), top, outputs, False)
    if as_json:
        _show_top(frame, top, {}, True)


@command
def sample(
    situation: Situation,
    n: Annotated[int, Option("-n", "--n", "--rows", help="How many rows or subjects.")] = 1000,
    steps: Annotated[int | None, Option(help="Over time: the steps of each subject.")] = None,
    numbers: Annotated[
        bool, Option("--numbers", help="Rounded numbers, and no bins. Not anonymous.")
    ] = False,
    seed: Seed = 0,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Draw rows from a network."""
    outputs = check_outputs(output, [], "table")
    if steps is None:
        network, evidence = situation.opened()
        rows = network.sample(n, evidence=evidence, numbers=numbers, seed=seed)
    elif situation.evidence or situation.do:
        raise GpubnError("--steps takes no evidence or intervention. Use gpubn unroll first.")
    else:
        dynamic = open_dynamic(situation.network, situation.encoding)
        rows = dynamic.sample(n, steps, numbers=numbers, seed=seed)
    show_rows(rows, outputs, as_json)


@command
def d_separated(
    graph: GraphFile,
    x: Annotated[str, Argument(help="A variable, or several: a,b.")],
    y: Annotated[str, Argument(help="Likewise.")],
    given: Annotated[list[str] | None, Option(help="The variables that are known: a,b.")] = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Say whether a graph makes X and Y independent, given other variables."""
    ones, others, known = arguments.items([x]), arguments.items([y]), arguments.items(given)
    separated = gpubn.d_separated(open_graph(graph, encoding), ones, others, known)
    if as_json:
        say_json({"x": ones, "y": others, "given": known, "d_separated": separated})
    else:
        verdict = "d-separated" if separated else "not d-separated"
        say(f"{x} and {y} are {verdict}{' given ' if known else ''}{', '.join(known)}.")


def _is_summary(posterior: "pd.Series[float]") -> bool:
    return bool(posterior.attrs["gpubn"] == "summary")


def _listed(posterior: "pd.Series[float]") -> dict[str, Any]:
    error = {key: x for key, x in posterior.attrs.items() if key == "standard_error"}
    if _is_summary(posterior):
        return {str(key): _cell(value) for key, value in posterior.items()} | error
    return {"states": list(posterior.index), "probabilities": posterior.tolist()} | error


def _facts(posterior: "pd.Series[float]") -> dict[str, Any]:
    return {str(key): value for key, value in posterior.attrs.items() if key != "gpubn"}


def _note_sampling(posterior: "pd.Series[float]") -> None:
    if "samples" not in (facts := posterior.attrs):
        return
    error = f"{facts['standard_error']:.2g}"
    if _is_summary(posterior):
        is_dated = not isinstance(posterior["mean"], float)
        error = f"{facts['standard_error'] / _DAY:.2g} days" if is_dated else error
        error += " in the mean"
    note(
        f"Estimated from {facts['samples']:,.0f} samples, with a standard error of {error}. "
        f"The {facts['error']} error of a probability is "
        f"{'at most' if facts['error_is'] == 'bound' else 'estimated to be within'} "
        f"{facts['epsilon']:.2g}, with confidence {1 - facts['delta']:g}."
    )


def _cell(value: object) -> object:
    """A date, or the spread of one, without the time of day that it does not have."""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, date | timedelta) else value


def _show_top(frame: "pd.DataFrame", top: int, outputs: dict[str, str], as_json: bool) -> None:
    shown = frame.head(check_whole("top", top))
    show_frame(frame if outputs or as_json else shown, outputs, as_json, index=False)
