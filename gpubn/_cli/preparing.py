"""The command that shows how a table is read."""

from typing import TYPE_CHECKING

import gpubn
from gpubn._cli.app import Json, Outputs, command
from gpubn._cli.output import check_outputs, say, say_json
from gpubn._cli.sources import Source
from gpubn._cli.wording import in_shell_words
from gpubn._errors import GpubnWarning

if TYPE_CHECKING:
    import pandas as pd


@command
def prepare(source: Source, output: Outputs = None, as_json: Json = False) -> None:
    """Show what is done to each column; -o writes the prepared table."""
    import warnings

    from gpubn._table import write_frame

    outputs = check_outputs(output, [source.data], "table")
    with warnings.catch_warnings(action="ignore", category=GpubnWarning):
        table = source.table(in_blocks=not outputs)
    for path in outputs:
        write_frame(_with_roles(table), path)
    if as_json:
        states = {str(name): labels for name, labels in table.states.items()}
        say_json(
            {
                "n_rows": table.n_rows,
                "columns": table.columns,
                "states": states,
                "continuous": table.continuous,
                "scales": {str(name): kind for name, kind in table.scales.items()},
                "ordinal": table.ordinal,
                "notes": table.notes,
            }
        )
        return
    for name, n_states, labels, done in table._summary().itertuples():
        listed = f"    {n_states} state{'s' * (n_states > 1)}: {labels}"
        say(f"{name}: {in_shell_words(done)}", *[listed] * (n_states > 0))
    remarks = [in_shell_words(x) for x in table._dataset.notes if not x.columns]
    say(*remarks, f"{table.n_rows:,} rows, {len(table.columns):,} columns")


def _with_roles(table: "gpubn.Table") -> "pd.DataFrame":
    """The variables, and the columns without which they would be read differently."""
    frame, dataset = table.to_frame(), table._dataset
    if dataset.weights is not None:
        # Weights that an ARFF file held have no column of their own.
        frame[dataset.schema.weights or "(weight)"] = dataset.weights
    if dataset.intervened is not None:
        names = (*dataset.names, None)
        frame[dataset.schema.intervention] = [names[at] for at in dataset.intervened]
    return frame
