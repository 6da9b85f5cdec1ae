"""Sampling, prediction and queries, beside pyAgrum and pgmpy on the same saved network."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers

_SLICE = 300


def models(setup):
    if not (peers.installed("pyagrum") and peers.installed("pgmpy")):
        yield {"skipped": "pyagrum and pgmpy are needed"}
        return
    import pyagrum
    from pgmpy.readwrite import BIFReader

    for name in setup.some(["alarm", "andes", "pigs"]):
        with tempfile.TemporaryDirectory() as folder:
            network = setup.network(name)
            network.save(path := str(Path(folder, "network.bif")))
            three = network, pyagrum.loadBN(path), BIFReader(path).get_model()
        for work in (_sampling, _prediction, _query) if name == "alarm" else (_query,):
            for task, (ours, agrum, pgmpy) in work(setup, *three):
                times = {
                    "seconds": ours,
                    "times pyagrum": agrum / ours,
                    "times pgmpy": pgmpy / ours,
                }
                yield {"network": setup.label(name), "task": task} | times


def _sampling(setup, network, agrum, pgmpy):
    """The peers draw a tenth of the rows, and their time is scaled."""
    from pgmpy.sampling import BayesianModelSampling
    from pyagrum import BNDatabaseGenerator

    n = setup.scaled(1_000_000)
    works = (
        lambda: BNDatabaseGenerator(agrum).drawSamples(n // 10),
        lambda: BayesianModelSampling(pgmpy).forward_sample(n // 10, show_progress=False),
    )
    ours = setup.timed(lambda: network.sample(n))[0]
    yield f"sample {n:,}", [ours, *(10 * setup.timed(work)[0] for work in works)]


def _prediction(setup, network, agrum, pgmpy):
    """One inference object serves all of a peer's rows; its time on a slice is scaled."""
    from pgmpy.inference import VariableElimination
    from pyagrum import LazyPropagation

    target = max(network.graph, key=network.graph.degree)
    whole = network.sample(setup.scaled(100_000)).drop(columns=target)
    for share in (0, 0.1):
        frame = whole.mask(np.random.default_rng(0).random(whole.shape) < share)
        rows = [row.dropna().to_dict() for _, row in frame[: setup.scaled(_SLICE)].iterrows()]

        def by_agrum(rows=rows):
            engine, answers = LazyPropagation(agrum), []
            engine.addTarget(target)
            for row in rows:
                engine.setEvidence(row)
                answers.append(engine.posterior(target).toarray())
            return answers

        def by_pgmpy(rows=rows):
            engine = VariableElimination(pgmpy)
            return [engine.query([target], row, show_progress=False).values for row in rows]

        seconds, ours = setup.timed(lambda frame=frame: network.predict_proba(frame, target))
        theirs = [setup.timed(work) for work in (by_agrum, by_pgmpy)]
        for _, answers in theirs:
            np.testing.assert_allclose(ours[: len(rows)], answers, atol=1e-5)
        scaled = [their * len(frame) / len(rows) for their, _ in theirs]
        yield f"predict {len(frame):,}, {share:.0%} missing", [seconds, *scaled]


def _query(setup, network, agrum, pgmpy):
    """The mean of ten queries, each of one variable given five others."""
    from pgmpy.inference import VariableElimination
    from pyagrum import getPosterior

    random, questions = np.random.default_rng(0), []
    for _, row in network.sample(10).iterrows():
        target, *observed = random.permutation(row.index)[:6].tolist()
        questions.append((target, row[observed].to_dict()))
    engine = VariableElimination(pgmpy)
    works = (
        lambda: [network.query(x, given).to_numpy() for x, given in questions],
        lambda: [getPosterior(agrum, target=x, evs=given).toarray() for x, given in questions],
        lambda: [engine.query([x], given, show_progress=False).values for x, given in questions],
    )
    timings = [setup.timed(work) for work in works]
    for _, answers in timings[1:]:
        np.testing.assert_allclose(np.hstack(timings[0][1]), np.hstack(answers), atol=1e-5)
    yield "one query", [seconds / len(questions) for seconds, _ in timings]
