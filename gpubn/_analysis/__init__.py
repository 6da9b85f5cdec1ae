"""Analyses of a table: entropies, tests of independence, and how rare each row is."""
