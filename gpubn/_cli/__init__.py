"""The `gpubn` command. Each command imports what it needs when it runs, to start quickly."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence

from gpubn._cli import learning, models, studies  # noqa: F401  They register the commands.
from gpubn._cli.app import app
from gpubn._cli.output import note
from gpubn._compiling import announcing_compilation
from gpubn._errors import GpubnError, GpubnWarning

_COMPILING = "Compiling for this CPU. That takes some seconds, and happens only once."


def main() -> None:
    # Imports make many objects that never die; sweeping them, also at exit, slows a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    run(sys.argv[1:])


def run(arguments: Sequence[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), announcing_compilation(lambda: note(_COMPILING)):
        warnings.simplefilter("default", GpubnWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        try:
            app(arguments, prog_name="gpubn")
        except GpubnError as error:
            note(f"Error: {error}")
            sys.exit(2)
        except MemoryError:
            note("Error: The memory ran out. Use fewer rows or columns, or lower --max-parents.")
            sys.exit(2)
