"""The same network in tables: each row is P(child's bin | parents' bins) under the original.

That is the mean of the child's exact chances over typical rows whose parents lie in those bins.
A combination that few typical rows reach leans on rows whose parents are drawn, each apart, from
their own bins. Bins blur how the parents go together, so each state's column is then scaled a
little, until the child has its old marginal again.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._names import listing
from gpubn._network.conditionals import Conditional, ProbabilityTable
from gpubn._network.conditionals.base import Values
from gpubn._network.conditionals.table import cell_numbers
from gpubn._network.inference import units
from gpubn._network.inference.triangulation import triangulate
from gpubn._network.model import Model
from gpubn._network.typical_rows import edge_strengths, typical_lines
from gpubn._notes import Level, Note, announce
from gpubn._table import DEFAULT_BINS, Options, Variable, cut_as_asked, rounded_like

Bins = int | Sequence[object] | Mapping[object, int | Sequence[object]]
_Edge = tuple[int, int]

# The cells of one table, and of all where exact inference is to follow.
MAX_CELLS, _MAX_CELLS_IN_ALL = 1 << 18, 500_000
# Those of a junction tree that answers in about a second.
QUICK_TREE_CELLS = 1 << 24
# The typical rows hold about so many values, within these numbers of rows.
_VALUES, _ROWS = 1 << 23, (1 << 13, 1 << 16)
# A table's rows of parents that are drawn apart give about so many chances, within these numbers
# for each combination. Together they weigh as much as one typical row.
_CHANCES_APART, _ROWS_APART = 1 << 18, (4, 256)
# No bin is impossible, so that no evidence is.
_LEAST_CHANCE = 1e-12
# A marginal is mended in at most so many steps, where it misses by more than chance would.
_SCALINGS, _NEAR_ENOUGH = 20, 0.004
# So many edges that were given up get a second chance, one by one.
_RETRIES = 50
_EDGES_SHOWN = 3


class Tabulated(NamedTuple):
    model: Model
    # The variables that got bins, and the edges for which there was no room, strongest first.
    binned: list[int]
    lost: list[_Edge]

    def loss(self) -> str:
        """A sentence on the edges that were given up, if any were."""
        names, n_lost = self.model.index.names, len(self.lost)
        shown = [f"{names[a]!r} for {names[b]!r}" for a, b in self.lost[:_EDGES_SHOWN]]
        return (
            f"To keep the tables small enough, {n_lost:,} of "
            f"{n_lost + sum(map(len, self.model.parents)):,} edges were given up, the weakest "
            f"first. Those parents are averaged out: {', '.join(shown)}"
            f"{' and weaker ones' * (n_lost > _EDGES_SHOWN)}."
        ) * bool(n_lost)

    def changes(self) -> str:
        """What someone who did not ask for tables must know."""
        names = [self.model.index.names[at] for at in self.binned]
        bins = f"Bins stand for {listing(names)}; Network.discretise can choose others."
        return f"{bins * bool(names)} {self.loss()}".strip()

    def noted(self, why: str) -> dict[Hashable, str]:
        """Announce the changes, as a doubt if edges were lost, and give an answer's `attrs`."""
        if not (changes := self.changes()):
            return {}
        names = [self.model.index.names[at] for at in self.binned]
        level = Level.DOUBT if self.lost else Level.ROUTINE
        announce([Note(text := f"{why} {changes}", "discretised", level, names)])
        return {"note": text}


_KNOWN: WeakKeyDictionary[Model, dict[float, Tabulated]] = WeakKeyDictionary()


def tabulated(model: Model, tree_cells: float = math.inf) -> Tabulated:
    """`discretised` with the default bins. It is kept, since one question follows another."""
    # A network of tables stays as it is, unless it is a default one, which is never refused.
    may_shrink = model.has_scales and tree_cells < math.inf
    if not (may_shrink or model.has_regressions):
        return Tabulated(model, [], [])
    known = _KNOWN.setdefault(model, {})
    if tree_cells not in known:
        known[tree_cells] = discretised(model, DEFAULT_BINS, tree_cells)
    return known[tree_cells]


def with_table_for(model: Model, child: int) -> Tabulated:
    """A model in which `table(child)` has an answer, and what that changes in this family."""
    shape = model.conditionals[child].shape
    if model.conditionals[child].is_table or 0 < math.prod(shape) <= MAX_CELLS:
        return Tabulated(model, [], [])
    found = tabulated(model)
    binned = [at for at in found.binned if at in model.families[child]]
    return Tabulated(found.model, binned, [edge for edge in found.lost if edge[1] == child])


def discretised(model: Model, bins: Bins, tree_cells: float = math.inf) -> Tabulated:
    """`tree_cells` limits the junction tree over all the tables."""
    options = _checked(model, bins)
    lines = typical_lines(model, int(np.clip(_VALUES // len(model.variables), *_ROWS)))
    columns = [_Column(own, lines[at], options) for at, own in enumerate(model.variables)]
    parents, lost = _parents_that_fit(model, [x.variable.arity for x in columns], tree_cells)
    # The same number of rows from the new network, as far as it is built.
    tables, drawn, rng = list(model.conditionals), list(lines), np.random.default_rng(0)
    for child in model.order:
        given = [drawn[at] for at in parents[child]]
        tables[child] = _table(model, child, parents[child], columns, given)
        drawn[child] = np.empty(len(lines[child]), np.uint8)
        tables[child].sampler(0).draw(given, drawn[child], rng)
    pdag = model.pdag
    if pdag and lost:
        gone = set(map(frozenset, lost))
        directed, undirected = (
            tuple(edge for edge in edges if frozenset(edge) not in gone)
            for edges in (pdag.directed, pdag.undirected)
        )
        pdag = replace(pdag, directed=directed, undirected=undirected)
    variables = tuple(column.variable for column in columns)
    new = replace(
        model, variables=variables, parents=tuple(parents), conditionals=tuple(tables), pdag=pdag
    )
    return Tabulated(new, model.continuous, lost)


def _checked(model: Model, bins: Bins) -> Options:
    options = Options({"bins": bins})
    if None in (options.bins.common, *options.bins.own.values()):
        raise GpubnError("bins must be a number of bins or cut points, not None.")
    for name in options.bins.own:
        if model.arities[model.index.position(name, "bins")]:
            raise GpubnError(f"Variable {name!r} has states already. Leave it out of bins.")
    return options


class _Column:
    """A variable as the tables have it, and its values and new codes in the typical rows."""

    def __init__(self, variable: Variable, values: Values, options: Options) -> None:
        self.variable, self.values = variable, values
        self.codes: Codes = values
        self._was_discrete = not variable.continuous
        if self._was_discrete:
            return
        centre = np.median(values)

        def cells(scores: Floats) -> Floats:
            drawn = units.raw_cells(variable, scores, centre)
            return rounded_like(variable, drawn) if variable.kind == "date" else drawn

        numbers = cells(values)
        self.variable = cut_as_asked(variable, numbers, options)
        cuts = np.array(self.variable.cuts)
        self.codes = np.searchsorted(cuts, numbers).astype(np.uint8)
        # The scores at which the bins end. Masses, limits and rounding all move them.
        reach = 10 * (np.ptp(values) or 1)
        low, high = (np.full(len(cuts), x) for x in (values.min() - reach, values.max() + reach))
        for _ in range(np.finfo(float).nmant):
            is_below = cells(middle := (low + high) / 2) <= cuts
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        self.ends = low

    def within(self, codes: Integers, shares: Floats) -> Values:
        """For each code, the value so far through its bin. An empty bin has its inner end."""
        if self._was_discrete:
            return codes.astype(np.uint8)
        sizes = np.bincount(self.codes, minlength=self.variable.arity)
        places = (sizes.cumsum() - sizes)[codes] + (shares * sizes[codes]).astype(np.int64)
        found = np.sort(self.values).take(places, mode="clip")
        ends = np.array([-np.inf, *self.ends, np.inf])
        inside = np.clip(found, ends[codes], ends[codes + 1])
        return np.asarray(np.where(sizes[codes], found, inside))

    def chances(self, own: Conditional, parents: Sequence[Values], n_rows: int) -> Floats:
        """[state, row], as the child of these parents."""
        from scipy.special import ndtr

        if self._was_discrete:
            family = [*parents, np.zeros(n_rows, np.uint8)]
            return np.exp(own.log_density_by_state(family, len(parents)))
        if own.fixed_number is not None:
            return np.eye(self.variable.arity)[self.codes[:1]].T.repeat(n_rows, axis=1)
        below = [ndtr(own.to_noise(parents, np.full(n_rows, end))) for end in self.ends]
        chances = np.diff([np.zeros(n_rows), *below, np.ones(n_rows)], axis=0)
        return np.asarray(np.maximum(chances, _LEAST_CHANCE))


def _table(
    model: Model, child: int, kept: Sequence[int], columns: list[_Column], drawn: list[Values]
) -> Conditional:
    """`drawn` holds the `kept` parents in rows of the new network."""
    own, column, parents = model.conditionals[child], columns[child], model.parents[child]
    if own.is_table and len(kept) == len(parents):
        return own
    shape = [columns[at].variable.arity for at in kept]
    n_typical, n_combinations = len(column.codes), math.prod(shape)
    combinations = cell_numbers([columns[at].codes for at in kept], shape, n_typical)
    counts = np.bincount(combinations, minlength=n_combinations)
    shares = counts.reshape(shape) / n_typical
    support = None if model.n_rows is None else np.asarray(model.n_rows * shares)
    if all(own.shape) and len(kept) == len(parents):
        return ProbabilityTable(model.table(child), support)

    typical = column.chances(own, [columns[at].values for at in parents], n_typical)
    sums = np.array([np.bincount(combinations, x, n_combinations) for x in typical])
    n_each = int(np.clip(_CHANCES_APART // sums.size, *_ROWS_APART))
    codes = np.indices(shape).reshape(len(shape), n_combinations).repeat(n_each, axis=1)
    rng, apart = np.random.default_rng(0), []
    for at in parents:
        # Every combination has the same even spread, so that neighbouring rows differ smoothly.
        spread = np.tile((rng.permutation(n_each) + 0.5) / n_each, n_combinations)
        if at in kept:
            apart.append(columns[at].within(codes[kept.index(at)], spread))
        else:
            apart.append(np.sort(columns[at].values)[(spread * n_typical).astype(np.int64)])
    chances = column.chances(own, apart, n_combinations * n_each)
    sums += chances.reshape(*sums.shape, n_each).mean(axis=2)
    new_counts = np.bincount(cell_numbers(drawn, shape, n_typical), minlength=n_combinations)
    table = _with_marginal(
        (sums / sums.sum(axis=0)).T, new_counts / n_typical, typical.mean(axis=1)
    )
    return ProbabilityTable(table.reshape(*shape, len(sums)), support)


def _with_marginal(table: Floats, shares: Floats, wanted: Floats) -> Floats:
    """Iterative proportional fitting of `table[combination, state]`, unless it is near enough."""
    for _ in range(_SCALINGS):
        if np.abs((found := shares @ table) - wanted).max() <= _NEAR_ENOUGH:
            break
        table = table * (wanted + _NEAR_ENOUGH) / (found + _NEAR_ENOUGH)
        table /= table.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(table)


def _parents_that_fit(
    model: Model, arities: Sequence[int], tree_cells: float
) -> tuple[list[tuple[int, ...]], list[_Edge]]:
    """Each variable's parents, without the weak edges for which there is no room; and those."""

    def families(edges: Iterable[_Edge]) -> list[tuple[int, ...]]:
        kept = set(edges)
        return [
            (*(at for at in own if (at, child) in kept), child)
            for child, own in enumerate(model.parents)
        ]

    def size(family: Iterable[int]) -> int:
        return math.prod(arities[at] for at in family)

    def is_small(edges: Iterable[_Edge]) -> bool:
        if tree_cells == math.inf:
            return True
        scopes = families(edges)
        if sum(map(size, scopes)) > _MAX_CELLS_IN_ALL:
            return False
        return triangulate(scopes, dict(enumerate(arities)), one_pass=False).n_cells <= tree_cells

    edges = [(parent, child) for child, own in enumerate(model.parents) for parent in own]
    room = [math.inf if own.is_table else MAX_CELLS for own in model.conditionals]
    if all(size(x) <= room[x[-1]] for x in model.families) and is_small(edges):
        return list(model.parents), []
    edges.sort(key=edge_strengths(model).__getitem__, reverse=True)
    sizes, kept = list(arities), []
    for parent, child in edges:
        if sizes[child] * arities[parent] <= room[child]:
            sizes[child] *= arities[parent]
            kept.append((parent, child))
    n_first = bisect_left(range(len(kept)), True, key=lambda n: not is_small(kept[: n + 1]))
    kept, later = kept[:n_first], kept[n_first + 1 :]
    for edge in later[:_RETRIES]:
        kept += [edge] * is_small([*kept, edge])
    spared = set(kept)
    return [x[:-1] for x in families(kept)], [edge for edge in edges if edge not in spared]
