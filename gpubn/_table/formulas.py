"""Forwards."""

from gpubn._table.writing import unescape as unescape  # FORWARD
