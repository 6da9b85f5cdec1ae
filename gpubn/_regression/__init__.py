"""Linear and logistic regression on plain arrays.

- `design`: the design matrix. Every regression takes its columns from there.
- `rows`: its rows under one weighting, at hand or in blocks, from which only sums are taken.
- `linear`, `grouped`, `logistic`: the three kinds of regression, for many families at once.
- `splines`, `additive`, `reversal`: curves, choosing them from the covariance, and false ones.
- `screen`: which curves are worth a pass over a long table.
- `censored`: regressions of numbers with point masses, and of ordinal variables.
- `samples`: the regressions on the rows that count for a family, as scores and tests ask for them.
- `families`: how many columns and coefficients a family has.
- `elimination`, `batches`: the linear algebra, and how much of it is done at once.
"""
