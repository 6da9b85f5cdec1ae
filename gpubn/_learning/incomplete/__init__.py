"""Learning, fitting and scoring on a table with missing values."""
