"""One chain's graph, in which a variable's children are as quick to find as its parents."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Integers, Positions
from gpubn.search._posterior.weights import Weights


class State(NamedTuple):
    # For each variable, the row of the lists that holds its parents.
    rows: Positions
    # Each variable's children are a linked list of slots, which -1 ends. Child y has a slot for
    # each of its parents, from y << `shift` on.
    firsts: Integers
    nexts: Integers
    shift: int
    # For `is_acyclic` to work in.
    n_waiting: Integers
    ready: Integers


def new_state(weights: Weights, rows: Positions) -> State:
    """`link_all` must follow. Moves change `rows` in place."""
    n, shift = len(rows), weights.parents.shape[1].bit_length()
    firsts, n_waiting, ready = np.empty((3, n), dtype=np.int64)
    return State(rows, firsts, np.empty(n << shift, dtype=np.int64), shift, n_waiting, ready)


def link_all(weights: Weights, state: State) -> None:
    for x in range(len(state.rows)):
        state.firsts[x] = -1
    for x in range(len(state.rows)):
        _link(weights, state, x)


def set_parents(weights: Weights, state: State, child: int, row: int) -> None:
    for place in range(weights.widths[child]):
        parent, slot = weights.parents[state.rows[child], place], (child << state.shift) + place
        if parent == len(state.rows):
            break
        before = state.firsts[parent]
        if before == slot:
            state.firsts[parent] = state.nexts[slot]
            continue
        while state.nexts[before] != slot:
            before = state.nexts[before]
        state.nexts[before] = state.nexts[slot]
    state.rows[child] = row
    _link(weights, state, child)


def _link(weights: Weights, state: State, child: int) -> None:
    for place in range(weights.widths[child]):
        parent, slot = weights.parents[state.rows[child], place], (child << state.shift) + place
        if parent == len(state.rows):
            break
        state.nexts[slot], state.firsts[parent] = state.firsts[parent], slot


def is_acyclic(weights: Weights, state: State) -> bool:
    """By Kahn's algorithm."""
    n, n_done, n_ready = len(state.rows), 0, 0
    for x in range(n):
        state.n_waiting[x] = 0
        for place in range(weights.widths[x]):
            state.n_waiting[x] += weights.parents[state.rows[x], place] < n
        if not state.n_waiting[x]:
            state.ready[n_ready], n_ready = x, n_ready + 1
    while n_done < n_ready:
        slot, n_done = state.firsts[state.ready[n_done]], n_done + 1
        while slot >= 0:
            child, slot = slot >> state.shift, state.nexts[slot]
            state.n_waiting[child] -= 1
            if not state.n_waiting[child]:
                state.ready[n_ready], n_ready = child, n_ready + 1
    return n_done == n
