import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from gpubn._regression.design import Design


def table(arities, n_rows=400, seed=0):
    """Codes, arities and numbers."""
    rng, arities = np.random.default_rng(seed), np.int32(arities)
    codes = rng.integers(np.maximum(arities, 1)[:, None], size=(len(arities), n_rows))
    return codes.astype(np.uint8), arities, rng.normal(50, 7, ((arities == 0).sum(), n_rows))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(100, 4), (140, 7), (199, 7), (200, 10)])
def test_squares_and_then_products_join_as_the_rows_allow(n_rows, n_columns):
    codes, arities, numbers = table([0, 0, 0])
    found = Design(codes, arities, numbers).polynomial([[0], [1], [2]], np.ones(400), n_rows)
    every = PolynomialFeatures(2).fit_transform(StandardScaler().fit_transform(numbers.T)).T
    expected = every[[0, 1, 2, 3, 4, 7, 9, 5, 6, 8][:n_columns]]
    assert found == pytest.approx(expected / np.sqrt((expected**2).mean(axis=1, keepdims=True)))


def test_a_few_discrete_variables_get_a_mean_for_each_combination():
    found = Design(*table([2, 3, 2])).polynomial([[0], [1], [2]], np.ones(400), 400)
    assert len(found) == np.linalg.matrix_rank(found) == 12
