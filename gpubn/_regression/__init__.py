"""Linear and logistic regression on plain arrays, with NumPy or CuPy.

- `design`: the design matrix. Every regression takes its columns from there.
- `linear`, `grouped`, `logistic`: the three kinds of regression, for many families at once.
- `samples`: all three on the rows that count for a family, as scores and tests ask for them.
- `families`: one family's coefficients in its variables' own units, as a network holds them.
- `elimination`, `arrays`: the linear algebra, and arrays that may live on a device.
"""
