"""The options that set up a search: score, constraints and method."""

import tomllib
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import Backend, Local, Seed, Threads
from gpubn._cli.output import show_progress
from gpubn._cli.parameters import Option
from gpubn._cli.sources import open_graph
from gpubn._errors import GpubnError

Texts = list[str] | None
TESTS_HELP = "auto, g2, chi2, fisher_z or likelihood_ratio."
ADJUST_HELP = "only states that occur add degrees of freedom."
_LISTS = ("required", "forbidden", "allowed", "tiers")
# The score that each parameter belongs to.
_OWNERS = {"ess": "bdeu", "penalty": "bic", "gamma": "ebic"}


@dataclass
class Scoring:
    score: Annotated[
        str | None,
        Option(help="auto (default), bic, mdl, ebic, eaic, qnml, aic, k2, bdeu, bge or loglik."),
    ] = None
    ess: Annotated[float | None, Option(help="bdeu: the equivalent sample size.")] = None
    penalty: Annotated[float | None, Option(help="bic: a factor on its penalty.")] = None
    gamma: Annotated[float | None, Option(help="ebic, eaic, bdeu, qnml: the cost of an edge.")] = (
        None
    )

    def chosen(self, default: str = "auto") -> "gpubn.scores.Score":
        from gpubn._scoring.definitions import as_score

        given = {key: value for key in _OWNERS if (value := getattr(self, key)) is not None}
        score = as_score(self.score or next((_OWNERS[key] for key in given), default))
        for key in given:
            if not hasattr(score, key):
                raise GpubnError(f"--{key} belongs to --score {_OWNERS[key]}. Leave it out.")
        return replace(score, **given)


@dataclass
class Limits(Scoring):
    max_parents: Annotated[int | None, Option(help="The most parents of a variable.")] = None
    required: Annotated[Texts, Option("--required", "--require", help="'a->b' or a:b.")] = None
    forbidden: Annotated[Texts, Option("--forbidden", "--forbid", help="An edge.")] = None
    allowed: Annotated[Texts, Option("--allowed", "--allow", help="Only these edges.")] = None
    tiers: Annotated[Texts, Option("--tiers", "--tier", help="a,b; once a tier, in order.")] = None
    constraints: Annotated[str | None, Option(help="A TOML file with those keys.")] = None
    edge_prior: Annotated[Texts, Option(help="'a->b=0.9': how likely the edge is.")] = None
    threads: Threads = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False
    backend: Backend = "auto"

    def options(self) -> dict[str, Any]:
        """The keywords that `learn` and `candidates` share."""
        given = _read_constraints(self.constraints) if self.constraints else {}
        for key in _LISTS[:3]:
            if texts := getattr(self, key):
                given[key] = [*given.get(key, ()), *arguments.edges(texts, f"--{key}")]
        if self.tiers and "tiers" in given:
            raise GpubnError(f"Both --tier and {self.constraints} give tiers. Keep one.")
        if self.tiers:
            given["tiers"] = [arguments.items([tier]) for tier in self.tiers]
        in_file = given.pop("max_parents", None)
        return {
            "score": self.chosen(),
            "max_parents": in_file if self.max_parents is None else self.max_parents,
            "constraints": gpubn.Constraints(**given),
            "edge_priors": _edge_priors(self.edge_prior) if self.edge_prior else None,
            "backend": self.backend,
            "threads": self.threads,
            "progress": None if self.quiet else show_progress(),
        }


@dataclass
class Search(Limits):
    method: Annotated[
        str,
        Option(help="auto, anneal, exact, hc, tabu, k2, order, levelwise, tree, pc, naive or tan."),
    ] = "auto"
    time_limit: Annotated[float | None, Option(help="Seconds for a search.")] = None
    order: Annotated[str | None, Option(help="k2, order: an estimator, or a,b,c.")] = None
    parents: Annotated[str | None, Option(help="order: exhaustive or greedy.")] = None
    start: Annotated[str | None, Option(help="hc, tabu: a method or a graph's file.")] = None
    length: Annotated[int | None, Option(help="tabu: the length of its list.")] = None
    root: Annotated[str | None, Option(help="tree, tan: where the tree starts.")] = None
    target: Annotated[str | None, Option(help="The column to predict, as for naive or tan.")] = None
    effort: Annotated[float | None, Option(help="anneal: 1 by default.")] = None
    min_gain: Annotated[str | None, Option(help="levelwise: a share, or 'none'.")] = None
    fidelity: Annotated[bool | None, Option(help="levelwise: extend only the best.")] = None
    patience: Annotated[str | None, Option(help="levelwise: levels, or 'none'.")] = None
    accuracy: Annotated[float | None, Option(help="levelwise: a share of the bound.")] = None
    pick: Annotated[str | None, Option(help="levelwise: auto, exact or anneal.")] = None
    alpha: Annotated[float | None, Option(help="pc: the tests' level, 0.05 by default.")] = None
    test: Annotated[str | None, Option(help=f"pc: {TESTS_HELP}")] = None
    max_depth: Annotated[int | None, Option(help="pc: the most variables given in a test.")] = None
    adjust_dof: Annotated[bool | None, Option("--adjust-dof", help=f"pc: {ADJUST_HELP}")] = None
    local: Local = "auto"
    seed: Seed = 0

    def options(self, stand_in: str | None = None) -> dict[str, Any]:
        """A method that is no search takes the flags of its `stand_in`."""
        own = {"method": self._method(stand_in), "seed": self.seed, "time_limit": self.time_limit}
        return super().options() | own | {"local": self.local}

    def _method(self, stand_in: str | None) -> "gpubn.search.Method":
        from gpubn.search._method import METHODS, as_method

        name = "anneal" if self.method == "auto" and self.effort is not None else self.method
        method, changes = as_method(stand_in or name), dict[str, Any]()
        knobs = "order parents start length root effort min_gain fidelity patience accuracy pick"
        for knob in [*knobs.split(), "target", "alpha", "test", "max_depth", "adjust_dof"]:
            if (value := getattr(self, knob)) is None:
                continue
            flag = f"--{knob.replace('_', '-')}"
            field = "start" if (name, knob) == ("order", "order") else knob
            if field not in {each.name for each in fields(method)}:
                raise GpubnError(f"{flag} does not apply to --method {self.method}. See --help.")
            if knob in ("min_gain", "patience"):
                value = arguments.number(value, flag)
            elif knob == "order" or (name, knob) == ("order", "start"):
                value = arguments.items([value]) if "," in value else value
            elif knob == "start" and value not in METHODS:
                value = open_graph(value)
            changes[field] = value
        return replace(method, **changes)


def _edge_priors(texts: list[str]) -> dict[tuple[str, str], float]:
    priors: dict[tuple[str, str], float] = {}
    for edge, probability in map(_edge_prior, texts):
        if edge in priors:
            raise GpubnError(f"--edge-prior sets {edge[0]!r} → {edge[1]!r} twice. Give it once.")
        priors[edge] = probability
    return priors


def _edge_prior(text: str) -> tuple[tuple[str, str], float]:
    edge, _, chance = text.rpartition("=")
    edges = list(arguments.edges([edge], "--edge-prior")) if edge else []
    if len(edges) != 1 or (probability := arguments.number(chance, "--edge-prior")) is None:
        raise GpubnError(f"--edge-prior takes an edge and a chance, as 'a->b=0.9', not {text!r}.")
    return edges[0], probability


def _read_constraints(path: str) -> dict[str, Any]:
    from gpubn._formats.source import composed, decode, reading

    with reading(path) as content:
        try:
            given = tomllib.loads(composed(decode(content)))
        except tomllib.TOMLDecodeError as error:
            raise GpubnError(f"the TOML is broken: {error}.") from None
        for key, value in given.items():
            if key not in (*_LISTS, "max_parents"):
                raise GpubnError(f"unknown key {key!r}. Use {', '.join(_LISTS)} or max_parents.")
            if key in _LISTS and not isinstance(value, list):
                raise GpubnError(f"{key} must be a list.")
            if key in _LISTS[:3]:
                pairs = (arguments.edges([x], key) if isinstance(x, str) else [x] for x in value)
                given[key] = [edge for some in pairs for edge in some]
    return given
