"""The options that name a network and say what is known of it."""

from dataclasses import dataclass
from typing import Annotated, Any

import gpubn
from gpubn._cli.app import NetworkFile, Seed
from gpubn._cli.evidence import evidence as read_evidence
from gpubn._cli.parameters import Option
from gpubn._cli.sources import open_network

Evidence = Annotated[
    list[str] | None,
    Option(
        "--evidence",
        "-e",
        help="NAME=VALUE; a set, NAME=a,b; likelihoods, NAME=a:0.8,b:0.2; a range, NAME=40..60.",
    ),
]
Do = Annotated[
    list[str] | None,
    Option("--do", "--intervene", help="Set from outside: NAME=STATE, or NAME=a:0.8,b:0.2."),
]
Encoding = Annotated[str, Option(help="Of the network's file, such as cp1252.")]
Unknown = Annotated[str, Option(help="An unknown label: error, or missing.")]


@dataclass
class Situation:
    network: NetworkFile
    evidence: Evidence = None
    do: Do = None
    encoding: Encoding = "utf-8"

    def opened(self) -> "tuple[gpubn.Network, dict[str, object]]":
        """The network after the interventions, and the evidence."""
        network = intervened(open_network(self.network, self.encoding), self.do)
        return network, read_evidence(self.evidence, "--evidence", all_states(network))


@dataclass
class Inference:
    method: Annotated[str, Option(help="exact, rejection or weighting.")] = "exact"
    epsilon: Annotated[float, Option(help="The error allowed in sampling.")] = 0.015
    delta: Annotated[float, Option(help="The chance of a larger error.")] = 0.015
    error: Annotated[str, Option(help="absolute or relative.")] = "absolute"
    seed: Seed = 0

    def keywords(self) -> dict[str, Any]:
        return vars(self)


def intervened(network: "gpubn.Network", do: list[str] | None) -> "gpubn.Network":
    return network.intervene(read_evidence(do, "--do", all_states(network))) if do else network


def all_states(network: "gpubn.Network") -> dict[Any, Any]:
    """Every variable, so that a continuous one's name is recognised too."""
    return {variable.name: variable.states for variable in network._variables}
