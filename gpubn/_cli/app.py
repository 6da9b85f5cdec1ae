"""Registering commands. Typer has no shared groups of options, so a dataclass stands for one."""

import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Annotated, Any

import typer

from gpubn import __version__
from gpubn._cli.output import checked_output, note
from gpubn._cli.wording import COMMANDS, KEYWORDS
from gpubn._files import interrupted
from gpubn._notes import heard_notes, routine_line

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Backend = Annotated[str, typer.Option(help="auto, cuda, cpu or numpy.")]
Threads = Annotated[int | None, typer.Option(help="All cores by default.")]
Local = Annotated[
    str, typer.Option(help="The form of the families: auto, conditional or additive.")
]
Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]
Outputs = Annotated[
    list[str] | None, typer.Option("--output", "-o", help="A file; its suffix picks the format.")
]
GraphFile = Annotated[
    str,
    typer.Argument(
        help="A network or a saved sample; a .dot, .dagitty, .graphml or .csv graph; or '[A][B|A]'."
    ),
]
NetworkFile = Annotated[str, typer.Argument(help="A network file, or 'asia' for the example.")]


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter that is a dataclass becomes its fields; groups may share a field."""
    groups, parameters = {}, dict[str, inspect.Parameter]()
    own = inspect.signature(function).parameters
    for name, parameter in own.items():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group, inspect.signature(group).parameters
        parameters |= groups[name][1] if name in groups else {name: parameter}

    def run(**given: Any) -> None:
        for name, (group, fields) in groups.items():
            given[name] = group(**{field: given[field] for field in fields})
        # Typer would pass over a closed pipe and Ctrl-C in silence.
        try:
            with checked_output(), _ending_after_ctrl_c(), heard_notes() as heard:
                function(**{name: given[name] for name in own})
            if line := routine_line(heard):
                note(line)
        except KeyboardInterrupt:
            note("Interrupted.")
            raise typer.Exit(128 + signal.SIGINT) from None

    COMMANDS.add(function.__name__)
    KEYWORDS.update(parameters)
    flat = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters.values()]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    app.command(function.__name__.replace("_", "-"), help=function.__doc__)(run)
    return function


@contextmanager
def _ending_after_ctrl_c() -> Iterator[None]:
    """A search answers Ctrl-C with its best graph so far. The command shows it, and then fails."""

    def hear(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    # A job that a shell started in the background ignores the signal, and still must.
    listens = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if listens := listens and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, hear)
    try:
        yield
        if interrupted.is_set():
            raise KeyboardInterrupt
    except Exception:
        # A library may turn the signal into an error of its own, as a reader or an import does.
        if interrupted.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        interrupted.clear()
        if listens:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpubn {__version__}")
        raise typer.Exit


@app.callback()
def _gpubn(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn Bayesian networks from tables, on CUDA or the CPU."""
