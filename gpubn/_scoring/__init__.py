"""Local scores and independence tests.

A score comes from counts, from regressions, from a user's function or from a stored list.
`definitions.py` chooses among them, and is the place to begin.
"""
