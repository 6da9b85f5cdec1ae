"""Forwards."""

from gpubn._table.schema import NO_SCHEMA as DEFAULT_RECIPE  # noqa: F401  # FORWARD
from gpubn._table.schema import Knowledge as Knowledge  # FORWARD
from gpubn._table.schema import Schema as Recipe  # noqa: F401  # FORWARD

FORMS = ("auto", "conditional", "additive")  # FORWARD
