"""Scores for tables with continuous columns, and for discrete ones in the additive form.

- `likelihood`: BIC and its relatives, over the four kinds of family.
- `bge`: the Bayesian score of a Gaussian network.
- `rounded`: what both share, from floating point to the whole numbers that searches compare.
"""
