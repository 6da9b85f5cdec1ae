"""Registering commands. Click has no shared groups of options, so a dataclass stands for one."""

import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import cache, cached_property
from typing import Annotated, Any

import click
from click.core import ParameterSource

from gpubn import __version__
from gpubn._cli.output import checked_output, note
from gpubn._cli.parameters import Argument, Option, for_click
from gpubn._cli.wording import COMMANDS, KEYWORDS
from gpubn._files import interrupted
from gpubn._notes import heard_notes, routine_line


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of their subjects, and not of the alphabet."""
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="gpubn %(version)s", help="Print the version.")
def app() -> None:
    """Learn Bayesian networks from tables, on CUDA or the CPU."""


Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Backend = Annotated[str, Option(help="auto, cuda, cpu or numpy.")]
Threads = Annotated[int | None, Option(help="All cores by default.")]
Local = Annotated[str, Option(help="The form of the families: auto, conditional or additive.")]
Seed = Annotated[int, Option(help="Fixes every random choice.")]
Outputs = Annotated[
    list[str] | None, Option("--output", "-o", help="A file; its suffix picks the format.")
]
GraphFile = Annotated[
    str,
    Argument(
        help="A network or a saved sample; a .dot, .dagitty, .graphml or .csv graph; or '[A][B|A]'."
    ),
]
NetworkFile = Annotated[str, Argument(help="A network file, or 'asia' for the example.")]


class _Command(click.Command):
    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function.__name__.replace("_", "-"), help=function.__doc__)
        del self.params
        self._function, self._own = function, _parameters(function)
        self.flat: dict[str, inspect.Parameter] = {}
        for name, each in self._own.items():
            is_group = is_dataclass(each.annotation)
            self.flat |= _parameters(each.annotation) if is_group else {name: each}

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        """Making those of all the commands would slow each of them."""
        return [for_click(each) for each in self.flat.values()]

    def invoke(self, ctx: click.Context) -> None:
        def value(each: inspect.Parameter) -> Any:
            if is_dataclass(group := each.annotation) and isinstance(group, type):
                return group(**{name: value(self.flat[name]) for name in _parameters(group)})
            if ctx.get_parameter_source(each.name) is ParameterSource.DEFAULT:
                return self.flat[each.name].default
            return list(given) if isinstance(given := ctx.params[each.name], tuple) else given

        arguments = {name: value(each) for name, each in self._own.items()}
        # Click would pass over a closed pipe and Ctrl-C in silence.
        try:
            with checked_output(), _ending_after_ctrl_c(), heard_notes() as heard:
                self._function(**arguments)
            if line := routine_line(heard):
                note(line)
        except KeyboardInterrupt:
            note("Interrupted.")
            ctx.exit(128 + signal.SIGINT)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter that is a dataclass becomes its fields; groups may share a field."""
    app.add_command(made := _Command(function))
    COMMANDS.add(function.__name__)
    KEYWORDS.update(made.flat)
    return function


@cache
def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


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
