"""Tests of conditional independence, in batches. `tester` is the place to begin."""

from gpubn._independence import TestChoice, Tester
from gpubn._scoring.packed import PackedTable


def table_tester(table: PackedTable, local: str, choice: TestChoice) -> Tester:
    """A search that tests nothing is spared importing SciPy."""
    from gpubn._scoring.independence.tester import TableTester

    return TableTester(table, choice, local)
