"""Inferring the type of a column from its cells. `infer.py` is the place to begin."""
