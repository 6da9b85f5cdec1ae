"""Scores of families, on top of a back end."""
