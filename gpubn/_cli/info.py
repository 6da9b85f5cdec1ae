"""The command that says what this machine can run."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import gpubn
from gpubn._cli.app import Json, command
from gpubn._cli.output import say, say_json
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.sources import Source

# What `auto` is asked about when no table is named.
_TYPICAL_COLUMNS, _TYPICAL_ROWS = 400, 1_000_000


@dataclass
class _OptionalSource(Source):
    data: Annotated[str, Argument(help="A table, to see the choice for it.")] = ""


@command
def info(
    source: _OptionalSource,
    check: Annotated[bool, Option("--check", help="Hold the back end against numpy.")] = False,
    as_json: Json = False,
) -> None:
    """Say which back end the default search uses, and why."""
    from gpubn._backends import build_backend, describe_backends
    from gpubn._backends.selftest import differences
    from gpubn._threads import usable_threads

    threads = usable_threads(source.threads)
    # Describing the back ends imports them, and the choice would then leave out that cost.
    chosen, why = _choice(source, threads)
    statuses = describe_backends()
    wrong = differences(partial(build_backend, chosen, threads=1)) if check else None
    if as_json:
        facts = {"version": gpubn.__version__, "backend": chosen, "reason": why}
        listed = {each.name: {"usable": each.usable, "reason": each.reason} for each in statuses}
        say_json(facts | {"threads": threads, "backends": listed, "differences": wrong})
    else:
        say(f"gpubn {gpubn.__version__}, {threads} threads")
        say(f"Back end: {chosen}, {why}")
        say(*(f"  {x.name}: {'' if x.usable else 'not '}usable. {x.reason}" for x in statuses))
        if wrong is not None:
            verdict = f"differs from numpy in {', '.join(wrong)}" if wrong else "agrees with numpy"
            say(f"Check: {chosen} {verdict}.")
    if wrong or (check and any(status.is_faulty for status in statuses)):
        raise SystemExit(1)


def _choice(source: Source, threads: int) -> tuple[str, str]:
    from gpubn._backends import Work, check_backend, choose_backend
    from gpubn._scoring.packed import sampled_share, work_on
    from gpubn.search._method import as_method

    if (named := check_backend(source.backend)) != "auto":
        return named, "as GPUBN_BACKEND asks" if source.backend == "auto" else "as --backend asks"
    n, n_rows, default = _TYPICAL_COLUMNS, _TYPICAL_ROWS, as_method("auto")
    work = Work(n, n_rows, default._n_tables(n, None, sampled_share(n_rows)), threads)
    if source.data:
        dataset = source.table(in_blocks=True)._dataset
        n, n_rows = len(dataset.variables), dataset.n_rows
        work = work_on(dataset, default._n_tables(n, None, sampled_share(n_rows)), threads)
    distinct = f" ({work.n_rows:,} distinct)" if work.n_rows < n_rows else ""
    why = f"which should finish first on {n_rows:,} rows{distinct} and {n:,} columns"
    return choose_backend("auto", work), why
