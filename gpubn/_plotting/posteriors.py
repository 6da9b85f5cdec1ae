"""Every variable's posterior, as the lines that stand inside its box."""

from __future__ import annotations

import math
from dataclasses import replace

import pandas as pd

from gpubn._network import Network
from gpubn._network.evidence import Settings
from gpubn._network.inference.junction_tree import NoExactAnswer
from gpubn._network.labels import readable_states
from gpubn._plotting.bars import figure, percent, stated
from gpubn._plotting.boxes import Bar, Posterior
from gpubn._plotting.canvas import label
from gpubn._plotting.diagram import Diagram
from gpubn._table import Variable

_MAX_BARS = 8


def with_posteriors(diagram: Diagram, network: Network, evidence: Settings) -> Diagram:
    try:
        found = network.marginals(evidence)
    except NoExactAnswer:
        found = network.marginals(evidence, method="weighting")
    # In a mixed network only some answers may be sampled.
    facts = min((x.attrs for x in found.values()), key=lambda x: x.get("samples", math.inf))
    posteriors = {
        variable.name: Posterior(
            _bars(variable, found[variable.name]), variable.name in facts["evidence"]
        )
        for variable in network._variables
    }
    captions = [
        diagram.caption,
        f"Given {label(stated(facts['evidence']), 90)}." * bool(facts["evidence"]),
    ]
    if "samples" in facts:
        captions.append(f"Estimated from {facts['samples']:,.0f} samples.")
    return replace(diagram, posteriors=posteriors, caption=" ".join(filter(None, captions)))


def _bars(variable: Variable, posterior: pd.Series[float]) -> list[Bar]:
    """In the states' own order. Of very many, the least likely share one bar."""
    if variable.continuous:
        shown = ["mean"] if posterior["sd"] == 0 else ["mean", "sd", "2.5%", "97.5%"]
        return [Bar(key, figure(posterior[key], posterior["sd"])) for key in shown]
    shares = posterior.tolist()
    rows = list(zip(readable_states(variable), shares, strict=True))
    if len(rows) > _MAX_BARS:
        ranked = sorted(range(len(rows)), key=lambda at: -shares[at])
        others = ranked[_MAX_BARS - 1 :]
        rows = [rows[at] for at in sorted(ranked[: _MAX_BARS - 1])]
        rows.append((f"the other {len(others)}", min(sum(shares[at] for at in others), 1)))
    return [Bar(state, percent(share), share) for state, share in rows]
