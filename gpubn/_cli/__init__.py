"""The `gpubn` command. Each command imports what it needs when it runs, to start quickly."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence

# These register the commands.
from gpubn._cli import (  # noqa: F401
    analysis,
    answers,
    editing,
    effects,
    imputing,
    info,
    learning,
    networks,
    preparing,
    resampling,
    sharing,
    time,
    validating,
)
from gpubn._cli.app import app
from gpubn._cli.output import checked_output, note
from gpubn._errors import GpubnError, GpubnWarning


def main() -> None:
    # Imports make many objects that never die; sweeping them, also at exit, slows a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    run(sys.argv[1:])


def run(arguments: Sequence[str]) -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # It was closed, or the program is windowed.
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", GpubnWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        try:
            with checked_output():
                app(arguments, prog_name="gpubn")
        except GpubnError as error:
            note(f"Error: {error}")
            sys.exit(2)
        except MemoryError:
            note("Error: The memory ran out. Use fewer rows or columns, or lower --max-parents.")
            sys.exit(2)
