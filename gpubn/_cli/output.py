"""Results for standard output, notes and progress for standard error, and files by suffix."""

from __future__ import annotations

import errno
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpubn
from gpubn._cli.wording import in_shell_words
from gpubn._errors import GpubnError
from gpubn._files import check_writable
from gpubn._notes import Level, Note, announce
from gpubn._plotting import PICTURE_SUFFIXES, require_matplotlib, save_figure
from gpubn._progress import is_terminal, show_status

if TYPE_CHECKING:
    import pandas as pd

    from gpubn._network.model import Model

UNDECIDED_KEY = "An edge without an arrow has a direction that the data cannot decide."

# A name must not be able to drive the terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# The `attrs` by which an answer says that it was sampled.
ACCURACY = ("exact", "standard_error", "sampled_rows")
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1.0, 5.0
_OUTPUT_FAULTS = {
    errno.EPIPE: "the pipe was closed before its end. To keep all of it, write a file with -o.",
    errno.ENOSPC: "no space is left on the disk. Free some, or write to another disk.",
    errno.EDQUOT: "the disk quota is used up. Free some space, or write to another disk.",
    errno.EFBIG: "the file would be larger than the system allows.",
}


@contextmanager
def checked_output() -> Iterator[None]:
    """Turn a full disk or a closed pipe on standard output into a message."""
    try:
        try:
            yield
        finally:
            print(end="", flush=True)
    except OSError as error:
        if error.errno not in _OUTPUT_FAULTS or error.filename is not None:
            raise
        # Python would try to write the rest once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise GpubnError(f"Cannot write the output: {_OUTPUT_FAULTS[error.errno]}") from None


def say(*lines: str) -> None:
    print(_printable("\n".join(lines)))


def note(text: str) -> None:
    show_status(_printable(in_shell_words(text)))


def show_notes(notes: Sequence[str], warned: Iterable[str], table: gpubn.Table | None) -> None:
    """What a search warned of or noted, each once. Its routine notes join the command's line."""
    routine = [x for x in notes if isinstance(x, Note) and x.level is Level.ROUTINE]
    announce(routine)
    left_out = {*routine, *(table.notes if table else ())}
    for text in dict.fromkeys([*warned, *(x for x in notes if x not in left_out)]):
        note(text)


def edge_text(parent: object, child: object, is_undecided: bool) -> str:
    return f"{parent} {'--' if is_undecided else '->'} {child}"


def say_json(value: dict[str, Any]) -> None:
    print(
        json.dumps(value, default=lambda item: item.item() if hasattr(item, "item") else str(item))
    )


def show_progress() -> Callable[[gpubn.Progress], None]:
    """One changing line on a terminal; in a log, a line every few seconds."""
    due = _QUIET_SECONDS

    def show(progress: gpubn.Progress) -> None:
        nonlocal due
        if is_terminal():
            hidden = progress.stage == "done" or progress.seconds < _QUIET_SECONDS
            show_status("" if hidden else str(progress), end="")
        elif progress.seconds >= due and progress.stage != "done":
            due = progress.seconds + _SECONDS_BETWEEN_LINES
            note(str(progress))

    return show


def kind_of(path: str, *kinds: str) -> str:
    """Which of these kinds of file the suffix names. Call it before the work that it is for."""
    from gpubn._formats import GRAPH_FORMATS, NETWORK_FORMATS
    from gpubn._formats.source import suffix_of
    from gpubn._table import SUFFIXES

    known: dict[str, Iterable[str]] = {
        "network": NETWORK_FORMATS,
        "graph": GRAPH_FORMATS,
        "picture": PICTURE_SUFFIXES,
        "table": SUFFIXES,
    }
    check_writable(path)
    for kind in kinds:
        if kind == "picture" and Path(path).suffix.lower() in PICTURE_SUFFIXES:
            require_matplotlib()
            return kind
        if kind != "picture" and suffix_of(path) in known[kind]:
            return kind
    suffixes = dict.fromkeys(x for kind in kinds for x in known[kind] if not x.endswith(".gz"))
    raise GpubnError(f"Cannot write {path}. End its name in one of {', '.join(suffixes)}.")


def check_outputs(
    paths: Iterable[str] | None, inputs: Iterable[str], *kinds: str
) -> dict[str, str]:
    """Each output with its kind. None may take the place of an input."""
    outputs = {path: kind_of(path, *kinds) for path in paths or ()}
    for path in outputs:
        if any(Path(path).expanduser().resolve() == Path(x).expanduser().resolve() for x in inputs):
            raise GpubnError(f"Writing {path} would replace the input. Choose another name.")
    return outputs


def draw(thing: object, path: str, **options: Any) -> None:
    options.setdefault("direction", "auto")
    save_figure(gpubn.plot(thing, **options), path)


def show_frame(
    frame: pd.DataFrame, outputs: dict[str, str], as_json: bool, *, index: bool = True
) -> None:
    """To the files if there are any, as JSON if asked, and otherwise as aligned text."""
    from gpubn._table import write_frame

    for path, kind in outputs.items():
        draw(frame, path) if kind == "picture" else write_frame(frame, path, index=index)
    if as_json:
        cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        listed = {"columns": list(frame.columns), "index": list(frame.index), "data": cells}
        say_json(listed | {key: frame.attrs[key] for key in ACCURACY if key in frame.attrs})
    elif not outputs:
        say(frame.to_string(index=index, float_format="{:.6g}".format))
    note_accuracy(frame)


def note_accuracy(frame: pd.DataFrame) -> None:
    if (error := frame.attrs.get("standard_error")) is not None:
        n_rows = frame.attrs.get("sampled_rows")
        which = "The answers" if n_rows is None else f"The answers for {n_rows:,} of the rows"
        note(f"{which} were sampled. The largest standard error is {error:.2g}.")


def show_rows(frame: pd.DataFrame, outputs: dict[str, str], as_json: bool) -> None:
    """Rows of data are printed as CSV, to be piped on."""
    from gpubn._table import frame_to_csv

    if outputs or as_json:
        show_frame(frame, outputs, as_json, index=False)
    else:
        # Unbuffered output misses a write that was cut short, unless another follows: the newline.
        text = frame_to_csv(frame).removesuffix("\n")
        print(_printable(text) if sys.stdout.isatty() else text)
        note_accuracy(frame)


def show_network(network: gpubn.Network, outputs: dict[str, str], as_json: bool) -> None:
    """To the files if there are any, as JSON if asked, and otherwise as its tables."""
    from gpubn._formats import native

    for path in outputs:
        network.save(path)
    if as_json:
        print(native.write(network._model).removesuffix("\n"))
    elif not outputs:
        say("\n\n".join(_family_text(network._model, at) for at in range(len(network.graph))))


def _family_text(model: Model, at: int) -> str:
    frame = model.frame(at)
    frame = frame.rename_axis(columns=str(frame.columns.name or model.variables[at].name))
    return frame.to_string(float_format="{:.6g}".format)


def _printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)
