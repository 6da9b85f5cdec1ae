"""From a file or a frame to the rows that the layers above count.

A cell passes through these, in order:

| `readers/` | Each kind of source becomes a raw table (`raw.py`) |
| `types/` | A column's type is inferred from its cells |
| `fitting.py` | The type and the options (`options.py`) decide its `Variable` and first codes |
| `schema.py` | The variables and the roles make the `Schema`, by which later rows are read too |
| `encoding.py` | A variable that is already decided turns later cells into codes or numbers |
| `dataset.py` | They make a `Dataset`, of which folds, scales and other bins are views |
| `scaling.py` | The default model's view gives it scales (`scales.py`) and ordinal columns |

`loading.py` opens the data. `transform.py` takes it through these steps, with `selection.py` for
the rows and columns that stay and `building.py` for the loop over columns. `streaming.py` takes the
same steps block by block. `write_back.py` goes the other way, and puts the answers of `impute`
among the cells as they were written.
"""

from gpubn._table.bin_means import as_quantities, drawn_numbers, mean_of_bins, rounded_like
from gpubn._table.binning import Binning
from gpubn._table.clock import Clock
from gpubn._table.counters import without_counters
from gpubn._table.dataset import Dataset
from gpubn._table.encoding import MAX_MAGNITUDE, encode_row, encode_value, level_at
from gpubn._table.file_options import Reading
from gpubn._table.loading import Data, OpenTable, load, load_rows, open_table
from gpubn._table.model_bins import cut_as_asked
from gpubn._table.neighbours import Neighbours
from gpubn._table.options import Options, Preparation, several, with_bin_target
from gpubn._table.ordinal import ordered_among, speak_against_order
from gpubn._table.raw import Origin, RawTable
from gpubn._table.readers import TableFile
from gpubn._table.repeats import find_repeats, n_rows_if_pooled, row_hashes
from gpubn._table.sampling import MAX_SAMPLE
from gpubn._table.scale_choice import has_long_tail
from gpubn._table.scales import SCALE_KINDS, Mass, Scale, Tally, decimals_of
from gpubn._table.scaling import notes_on_scales, without_wild_cells
from gpubn._table.schema import NO_SCHEMA, Schema
from gpubn._table.table import Table, read_table
from gpubn._table.timeline import (
    Timeline,
    checked_step,
    fit_timeline,
    read_timeline,
)
from gpubn._table.types.dates import DAY
from gpubn._table.types.infer import FEW_VALUES
from gpubn._table.types.notation import plain
from gpubn._table.variable import (
    DEFAULT_BINS,
    KINDS,
    MAX_STATES,
    MISSING_CODE,
    MISSING_STATE,
    OTHER,
    TIME_KINDS,
    Variable,
)
from gpubn._table.wild_cells import wild_rows
from gpubn._table.writing import SUFFIXES, check_table_path, frame_to_csv, unescape, write_frame

__all__ = [
    "DAY",
    "DEFAULT_BINS",
    "FEW_VALUES",
    "KINDS",
    "MAX_MAGNITUDE",
    "MAX_SAMPLE",
    "MAX_STATES",
    "MISSING_CODE",
    "MISSING_STATE",
    "NO_SCHEMA",
    "OTHER",
    "SCALE_KINDS",
    "SUFFIXES",
    "TIME_KINDS",
    "Binning",
    "Clock",
    "Data",
    "Dataset",
    "Mass",
    "Neighbours",
    "OpenTable",
    "Options",
    "Origin",
    "Preparation",
    "RawTable",
    "Reading",
    "Scale",
    "Schema",
    "Table",
    "TableFile",
    "Tally",
    "Timeline",
    "Variable",
    "as_quantities",
    "check_table_path",
    "checked_step",
    "cut_as_asked",
    "decimals_of",
    "drawn_numbers",
    "encode_row",
    "encode_value",
    "find_repeats",
    "fit_timeline",
    "frame_to_csv",
    "has_long_tail",
    "level_at",
    "load",
    "load_rows",
    "mean_of_bins",
    "n_rows_if_pooled",
    "notes_on_scales",
    "open_table",
    "ordered_among",
    "plain",
    "read_table",
    "read_timeline",
    "rounded_like",
    "row_hashes",
    "several",
    "speak_against_order",
    "unescape",
    "wild_rows",
    "with_bin_target",
    "without_counters",
    "without_wild_cells",
    "write_frame",
]
