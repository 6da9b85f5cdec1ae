"""Forwards."""

from typing import Any


def options_again(first: Any, given: Any) -> Any:  # FORWARD
    options = first.schema.options({"drop": []} | given)
    options.continuous |= {str(first.names[at]) for at in first.continuous}
    return options
