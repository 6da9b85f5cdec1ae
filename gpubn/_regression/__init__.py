"""Linear and logistic regression on plain arrays, with NumPy or CuPy.

- `design`: the design matrix. Every regression takes its columns from there.
- `linear`, `grouped`, `logistic`: the three kinds of regression, for many families at once.
- `splines`, `additive`, `reversal`: curves, choosing them from the covariance, and false ones.
- `censored`: regressions of numbers with point masses, and of ordinal variables.
- `samples`: the regressions on the rows that count for a family, as scores and tests ask for them.
- `families`: how many columns and coefficients a family has.
- `elimination`, `arrays`: the linear algebra, and arrays that may live on a device.
"""
