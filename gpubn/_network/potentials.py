"""The tables of a network, multiplied into potentials on the cliques of its moral graph."""

import math

import networkx as nx
import numpy as np

from gpubn._arrays import Floats
from gpubn._memory import require_memory
from gpubn._network.elimination import log_product, observed_factors
from gpubn._network.model import Model
from gpubn._network.triangulation import neighbours


def clique_potentials(model: Model) -> dict[tuple[int, ...], Floats]:
    """Each maximal clique, flattened. A table goes to the first clique that holds its family."""
    moral = nx.from_dict_of_lists({x: list(near) for x, near in neighbours(model.families).items()})
    cliques = sorted(tuple(sorted(clique)) for clique in nx.find_cliques(moral))
    sizes = {clique: math.prod(model.arities[at] for at in clique) for clique in cliques}
    crowded = model.variables[max(sizes, key=sizes.__getitem__)[0]].name
    work = f"The potential around {crowded!r}"
    require_memory(64 * min(sum(sizes.values()), 10**200), work, "Learn with fewer parents.")
    potentials, unplaced = {}, set(range(len(model.variables)))
    for clique in cliques:
        children = [at for at in clique if at in unplaced and set(model.parents[at]) <= set(clique)]
        unplaced.difference_update(children)
        scope = [at for at in clique if model.arities[at] > 1]
        factors = [
            factor.sorted_by(scope.index) for factor in observed_factors(model, children, {})
        ]
        logs = log_product(model, factors, scope) + np.zeros([model.arities[at] for at in scope])
        potentials[clique] = np.exp(logs).ravel()
    return potentials
