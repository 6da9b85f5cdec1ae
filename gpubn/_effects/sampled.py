"""What to adjust for under a posterior or a bootstrap: each strategy, with its share of the graphs.

Each graph counts as a learned one whose directions are those that were drawn.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.sparse import csr_array

from gpubn._arrays import Flags, Floats, Integers
from gpubn._draws import Draws
from gpubn._effects.adjustment import Adjustment, among
from gpubn._effects.identification import Strategy, in_order
from gpubn._errors import GpubnError
from gpubn._graphs import Graph
from gpubn._graphs.pdag import Pdag
from gpubn._names import Name, NameIndex
from gpubn._notes import Level, Note

# Each set costs an estimate. Each graph with unmeasured variables is identified by itself.
_MAX_SETS, _MAX_IDENTIFIED, _MAX_FAMILIES = 20, 200, 1 << 20
# A column that so many graphs make independent of both ends is too faintly tied to bias anything.
_FAINT = 0.1
# Among many sets, one below this share is not worth an estimate of its own.
_RARE = 0.01
# A smaller share of the graphs cannot move a limit of the interval to its side.
NOTABLE = 0.025
REVERSED = Strategy(is_reversed=True)


@runtime_checkable
class Sample(Protocol):
    """A `Posterior` or a `Bootstrap`."""

    _draws: Draws
    _index: NameIndex
    # [descendant, ancestor]
    _ancestors: Floats


class SampledAdjustment(Adjustment):
    """`orientations` holds only the likeliest strategy, from which the alternatives depart."""

    _chooser = "The likeliest graphs"

    def _choose(self, graph: Graph, pdag: Pdag[Name], seed: int) -> Pdag[Name]:
        assert isinstance(graph, Sample)
        self._index, draws = graph._index, graph._draws
        if not all(name in self._index for name in self._ends):
            return super()._choose(graph, pdag, seed)
        self._at = [*map(self._index.position, self._ends)]
        back, there = graph._ancestors[self._at, self._at[::-1]].tolist()
        self.no_path, self.decided = 1 - there, True

        random = np.random.default_rng(seed)
        most = _MAX_IDENTIFIED if self._unmeasured else _MAX_FAMILIES // len(self._index.names)
        if len(draws) > most:
            draws = replace(draws, rows=random.choice(draws.rows, most, replace=False))
        kinds, strategies = self._identified(draws, pdag) if self._unmeasured else self._safe(draws)
        counts = np.bincount(kinds[kinds >= 0], minlength=len(strategies)).astype(float)
        # An exact posterior knows the share of reversed graphs better than its draws do.
        if self._cluster not in self._index and kinds.min() == 0 and kinds.any():
            counts = np.append(back, counts[1:] * (1 - back) / counts[1:].sum())
        if self._is_too_late:
            # The answer is then 0 or a mere association, and their average would be neither.
            counts[slice(1, None) if 2 * counts[0] >= counts.sum() else 0] = 0
        counts[1:] = _thinned(counts[1:], _MAX_SETS, random.random())
        for kind in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
            self.shares[strategies[kind]] = float(counts[kind] / counts.sum())
            families = draws.rows[kinds == kind, self._at[0]].tolist()
            parents = draws.sets[Counter(families).most_common(1)[0][0]]
            self.parents[strategies[kind]] = in_order(
                self._index.names[x] for x in parents if x >= 0
            )
        likeliest = next((x for x in self.shares if not x.is_reversed), REVERSED)
        self.orientations = {self.parents[likeliest]: likeliest}
        if not getattr(graph, "converged", True):
            text = (
                "The posterior has not converged, so the shares of its graphs may be wrong, and "
                "the average with them."
            )
            if len(draws) == 1:
                text = (
                    "The posterior was stopped before its first draw, so this rests on one graph."
                )
            self.notes.append(Note(text, "not_converged", Level.DOUBT))
        return pdag

    def _safe(self, draws: Draws) -> tuple[Integers, list[Strategy]]:
        """Each graph's place among the strategies, where everything is measured. 0 is reversed."""
        names, (treatment, outcome) = self._index.names, self._at
        arcs = _side_by_side(draws, [name == self._cluster for name in names])
        of_treatment, of_outcome = np.zeros((2, *draws.rows.shape), dtype=bool)
        of_treatment[:, treatment] = of_outcome[:, outcome] = True
        are_tied = _reached(arcs, _reached(arcs.T.tocsr(), of_treatment | of_outcome))
        of_outcome = _reached(arcs, of_outcome)
        if not (forward := ~of_outcome[:, treatment]).any():
            return forward.astype(np.int64), [REVERSED]
        consequences = (_reached(arcs, of_treatment) | of_outcome)[forward]
        consequences &= [name in self._usable and name not in self._earlier for name in names]
        consequences &= are_tied.mean(axis=0) > 1 - _FAINT
        if self.by is not None and self.by in self._index:
            at = self._index.position(self.by)
            self._check_subgroups(1.0 if self.by in self._later else consequences[:, at].mean())
            consequences[:, at] = False
        # Sorted by the most disputed columns first, so that neighbours in the tail are alike.
        shares = consequences.mean(axis=0)
        order = np.argsort(np.abs(shares - 0.5), kind="stable")
        keys = np.packbits(consequences[:, order], axis=1)
        _, firsts, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        kinds = np.zeros(len(draws), dtype=np.int64)
        kinds[forward] = places.ravel() + 1
        sets = (
            self._usable - {names[at] for at in np.flatnonzero(consequences[x])} for x in firsts
        )
        return kinds, [REVERSED, *(Strategy(in_order(own)) for own in sets)]

    def _identified(self, draws: Draws, like: Pdag[Name]) -> tuple[Integers, list[Strategy]]:
        """As `_safe`, but a graph may have a front door, or allow no estimate and get -1."""
        names, found, kinds, errors = self._index.names, {REVERSED: 0}, [], []
        for dag in map(draws.dag, range(len(draws))):
            edges = tuple((names[x], names[y]) for y, own in enumerate(dag) for x in own)
            try:
                strategy = self._of(among(Pdag((), edges, ()), list(like.nodes)))
                kinds.append(found.setdefault(replace(strategy, has_path=True), len(found)))
            except GpubnError as error:
                kinds.append(-1)
                errors.append(error)
        if (share := len(errors) / len(draws)) >= 0.5:
            raise errors[0]
        if errors:
            text = f"The average leaves out {percent(share)} of the graphs. In one: {errors[0]}"
            self.notes.append(Note(text, "unidentified", Level.DOUBT))
        return np.array(kinds), list(found)

    def _check_subgroups(self, share: float) -> None:
        if share >= NOTABLE:
            text = self._against_subgroups(f"{percent(share)} of the graphs")
            if share >= 0.5:
                raise GpubnError(text)
            self.notes.append(Note(text, "direction", Level.DOUBT, [self.by]))


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 1e-9 < min(share, 1 - share) < 0.005:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:z.0%}"


def _side_by_side(draws: Draws, is_cut: list[bool]) -> csr_array[np.bool_]:
    """[child, parent] for all the graphs as one, with no arc into a variable that is cut."""
    parents, (n_graphs, n) = draws.sets[draws.rows.ravel()], draws.rows.shape
    children, places = np.nonzero((parents >= 0) & ~np.tile(is_cut, n_graphs)[:, None])
    ends = children, children - children % n + parents[children, places]
    return csr_array((np.ones(len(children), dtype=bool), ends), shape=(n_graphs * n,) * 2)


def _reached(arcs: csr_array[np.bool_], starts: Flags) -> Flags:
    """[graph, variable]: the starts and their descendants."""
    reached = starts.ravel()
    while (new := (arcs @ reached) & ~reached).any():
        reached = reached | new
    return reached.reshape(starts.shape)


def _thinned(weights: Floats, most: int, offset: float) -> Floats:
    """At most so many stay, and each keeps its weight on average (Fearnhead and Clifford 2003).

    The heavy ones stay as they are. A systematic sample stands for the others.
    """
    if np.count_nonzero(weights) <= most:
        return weights
    is_heavy, step = np.zeros(len(weights), dtype=bool), weights.sum() / most
    least = _RARE * weights.sum()
    while (new := (weights > max(step, least)) & ~is_heavy).any():
        is_heavy |= new
        tail = weights[~is_heavy].sum()
        step = tail / min(most - is_heavy.sum(), np.ceil(tail / least))
    hits = np.diff(np.floor(np.cumsum(weights * ~is_heavy) / step + offset), prepend=0)
    return np.where(is_heavy, weights, hits * step)
