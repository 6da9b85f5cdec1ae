"""Structural EM (Friedman 1997): fill the gaps from a network, search, refit, and go round again.

The expected counts of every family that a search might try cannot be tabulated. So each row with
gaps stands in as several copies, drawn from its posterior, that share its weight.
"""

import math
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from gpubn._arrays import Codes
from gpubn._learning.parameters import Tally, counted_model, em_steps, tally
from gpubn._learning.plan import Listener, Plan, conclude, search
from gpubn._network.model import Model
from gpubn._network.sampling import fill_gaps
from gpubn._result import Result
from gpubn._scoring.counter import Counter
from gpubn._scoring.scorer import Dag, Scorer, padded
from gpubn._table.encoded import GAP
from gpubn.scores import BDeu, LogLikelihood, Score
from gpubn.search._method import Method
from gpubn.search._run import OutOfTime, Run

_MOST_COPIES = 8
_MOST_CELLS = 1 << 23  # A larger table gets fewer copies of each row.
_MOST_ROUNDS, _PATIENCE = 25, 2
_MOST_EM_STEPS, _LEAST_GAIN = 50, 0.1

_FINISHED = (
    "The score is structural EM's: that of the observed cells, with the gaps summed out. "
    "It differs from gpubn.score, which uses each family's complete rows."
)
_UNFINISHED = (
    "Structural EM was stopped in its first round. The graph is that of a table filled at random, "
    "and the score uses each family's complete rows."
)


def structural_em(
    plan: Plan, counter: Counter, progress: Listener | None = None, began: float | None = None
) -> Result:
    """Run `plan` on a table with gaps, as `run_plan` does on one without."""
    scorer = Scorer(counter, plan.score)
    run = Run(scorer, plan.rules, time_limit=plan.time_limit, progress=progress, began=began)
    dag, stop_reason = search(_Rounds(plan), run)
    run.notes.append(_FINISHED if run.history else _UNFINISHED)
    score = run.history[-1][1] if run.history else _score(counter, plan.score, dag)
    return conclude(run, dag, score, stop_reason, counter.encoded, counter)


@dataclass(frozen=True)
class _Rounds(Method):
    plan: Plan

    def _search(self, run: Run) -> Dag:
        from gpubn._network.gaps import GappedRows

        counter, score = run.scorer.counter, self.plan.score
        rows = tally(counter.encoded)
        copies = _copies(rows)
        model = counted_model(counter, [()] * run.n, BDeu())
        codes = fill_gaps(model, copies.codes.copy(), np.random.default_rng(self.plan.seed))
        idle, hurried = 0, False
        while True:
            filled = _counter_of(counter, copies, codes)
            dag, was_cut = self._best_graph(filled, run)
            hurried |= was_cut
            model, log_likelihood = _refitted(rows, counted_model(filled, dag, BDeu()), run)
            # For BIC and AIC this adds the penalty; for K2 and BDeu it is Cheeseman and Stutz's.
            value = (
                log_likelihood + _score(filled, score, dag) - _score(filled, LogLikelihood(), dag)
            )
            gained = not run.history or value > run.history[-1][1] + 1
            run.offer(dag, round(value * run.scale))
            run.iterations += 1
            idle = 0 if gained else idle + 1
            if idle == _PATIENCE or run.iterations == _MOST_ROUNDS:
                break
            rng = np.random.default_rng(self.plan.seed)
            codes = GappedRows(model, copies.codes, copies.intervened).completed(rng)
        if hurried:
            raise OutOfTime
        return run.best[0] if run.best else dag

    def _best_graph(self, filled: Counter, run: Run) -> tuple[Dag, bool]:
        """One search, with half the time that is left so that later rounds get some."""
        inner = Run(
            Scorer(filled, self.plan.score),
            run.rules,
            seed=self.plan.seed,
            time_limit=run.seconds_left / 2,
            progress=lambda _: run.report(_stage(run)),
        )
        dag, stop_reason = search(self.plan.method, inner)
        run.start = dag  # What a stop in the first round returns.
        if stop_reason == "interrupted":
            raise KeyboardInterrupt
        return dag, stop_reason == "time_limit"


def _stage(run: Run) -> str:
    return f"structural EM, round {run.iterations + 1}"


def _copies(rows: Tally) -> Tally:
    """Rows repeated in proportion to their weight, so that no one draw counts for many rows."""
    gapped = (rows.codes == GAP).any(axis=0)
    room = max(_MOST_CELLS // len(rows.codes), 4 * len(gapped))
    rate = 2.0 ** math.floor(
        math.log2(min(_MOST_COPIES, room / max(rows.weights[gapped].sum(), 1)))
    )
    times = np.where(gapped, np.ceil(rate * rows.weights), 1).astype(np.int64)
    intervened = None if rows.intervened is None else rows.intervened.repeat(times)
    return Tally(rows.codes.repeat(times, axis=1), intervened, (rows.weights / times).repeat(times))


def _counter_of(counter: Counter, copies: Tally, codes: Codes) -> Counter:
    encoded = replace(
        counter.encoded,
        codes=codes,
        weights=copies.weights,
        intervened=copies.intervened,
        has_gaps=False,
    )
    return Counter(encoded, counter.backend_name, counter.threads)


def _refitted(rows: Tally, start: Model, run: Run) -> tuple[Model, float]:
    """The tables of greatest likelihood, nearly, and that likelihood."""
    run.tick(_stage(run))
    for before, step in pairwise(islice(em_steps(rows, start, LogLikelihood()), _MOST_EM_STEPS)):
        if step.log_likelihood - before.log_likelihood < _LEAST_GAIN:
            break
        run.tick(_stage(run))
    return step.model, step.log_likelihood


def _score(counter: Counter, score: Score, dag: Dag) -> float:
    children = np.arange(len(dag), dtype=np.int32)
    return math.fsum(Scorer(counter, score).precise(children, padded(dag)))
