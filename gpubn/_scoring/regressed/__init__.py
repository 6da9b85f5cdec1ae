"""Scores for tables with continuous columns, and for discrete ones in the additive form.

- `flexible`, `costs`: BIC and its relatives, with each family in the form that scores best.
- `likelihood`: the same on straight lines, in the one form that is named.
- `bge`: the Bayesian score of a Gaussian network.
- `rounded`: what they share, from floating point to the whole numbers that searches compare.
"""
