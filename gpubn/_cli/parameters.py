"""From a command's annotated parameters to Click's options and arguments."""

from inspect import Parameter
from typing import NamedTuple, get_args, get_origin

import click


class Option:
    """Without flags it is `--its-name`, and a boolean also has `--no-its-name`."""

    def __init__(self, *flags: str, help: str) -> None:
        self.flags, self.help = flags, help


class Argument(NamedTuple):
    help: str
    metavar: str | None = None


def for_click(parameter: Parameter) -> click.Parameter:
    """Its type is `Annotated[T, Option(...)]`, where T may be a list, and may allow None."""
    kind, declared = get_args(parameter.annotation)
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if is_list := get_origin(kind) is list:
        kind = get_args(kind)[0]
    name, help, required = parameter.name, declared.help, parameter.default is Parameter.empty
    if isinstance(declared, Argument):
        count = -1 if is_list else 1
        return click.Argument([name], required, help, nargs=count, metavar=declared.metavar)
    dashed = name.replace("_", "-")
    flags = declared.flags or [f"--{dashed}/--no-{dashed}" if kind is bool else f"--{dashed}"]
    has_default = not required and parameter.default is not None
    return click.Option(
        [name, *flags],
        type=kind,
        is_flag=kind is bool or None,
        multiple=is_list,
        required=required,
        help=help,
        show_default=has_default,
        **({"default": parameter.default} if has_default else {}),
    )
