"""Time gpubn and its peers in one run. docs/benchmarks.md describes the method."""

import argparse
import json
import warnings
from pathlib import Path

from benchmarks import (
    answers,
    classifiers,
    counting,
    dynamics,
    effects,
    forecasting,
    gpu,
    imputation,
    independence,
    large,
    ledger,
    loading,
    measurements,
    models,
    posterior,
    processes,
    release,
    scores,
    searches,
    studies,
    truth,
)
from benchmarks.setup import Setup, machine, show

import gpubn
from gpubn._backends import check_backend

ON_CPU = [
    *(truth.truth, truth.truth_of_peers, truth.truth_of_counts, truth.noise, truth.skipped_pages),
    *(truth.default_on_lines, truth.real_tables, truth.questionnaire),
    *(searches.speed, searches.climbing, searches.quality, searches.optima, searches.dense),
    *(searches.long_samples, searches.orders),
    *(independence.pc, independence.pc_missing),
    *(classifiers.clinical, classifiers.classifiers),
    scores.scores,
    *(measurements.gaussian, measurements.wide, measurements.mixed, measurements.published),
    *(counting.information, counting.kernels, counting.scaling),
    *(models.models, studies.bootstrap, studies.missing, studies.rarity),
    *(posterior.posterior_exact, posterior.posterior_speed),
    *(posterior.posterior_modes, posterior.posterior_calibration),
    *(answers.posteriors, answers.page, effects.effects, effects.coverage),
    *(effects.effects_of_peers, effects.long_studies, effects.sachs),
    *(imputation.imputation, imputation.imputation_speed, imputation.pooling),
    *(imputation.spread_of_draws, dynamics.transitions, dynamics.forecasts),
    *(forecasting.clocks, forecasting.backtests),
    *(release.release, release.first_run, processes.memory, loading.loading, ledger.ledger),
    *(large.past_memory, large.cluster),
]
ON_CUDA = [gpu.gpu, large.resident, gpu.product]


def main():
    parts = {part.__name__: part for part in ON_CPU + ON_CUDA}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--data", type=Path, help="a folder with networks/ and tables/")
    parser.add_argument("--backend", default="cpu", choices=["cpu", "cuda", "numpy"])
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--peer-limit", type=float, default=120, help="seconds for one peer")
    parser.add_argument("--earlier", type=Path, help="a checkout of a version to compare with")
    parser.add_argument("--json", type=Path, help="write the records here too")
    parser.add_argument("--plot", type=Path, help="where posterior_calibration draws its curve")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(parts)}")
    if given.plot and not given.plot.parent.is_dir():
        parser.error(f"there is no folder {given.plot.parent}")
    try:
        backend = check_backend(given.backend)
    except gpubn.GpubnError as error:
        parser.error(str(error))

    setup = Setup(given.data, given.quick, backend, given.peer_limit, given.earlier, given.plot)
    warnings.simplefilter("ignore")
    show(records := {"backend": setup.backend} | machine())
    for part in [parts[x] for x in given.parts] or (ON_CUDA if setup.backend == "cuda" else ON_CPU):
        print(f"\n# {part.__name__}")
        for record in part(setup):
            show(record)
            if "case" in record:
                records.setdefault(part.__name__, {})[record["case"]] = record
            else:
                records.setdefault(part.__name__, []).append(record)
        if given.json:
            given.json.write_text(json.dumps(records, indent=1, default=lambda x: x.item()))


if __name__ == "__main__":
    main()
