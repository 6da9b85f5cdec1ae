import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from gpubn._regression.splines import bends, knots_of

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("knots", [(0, 1, 3), (-2, -1.99, 0, 0.5, 7), (1e9, 2e9, 4e9, 5e9)])
def test_a_bend_is_the_natural_spline_through_one_knot_and_goes_on_straight(knots):
    span = knots[-1] - knots[0]
    x = np.linspace(knots[0] - span, knots[-1] + span, 200)
    inside = np.clip(x, knots[0], knots[-1])
    splines = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")
    expected = splines(inside) + splines(inside, 1) * (x - inside)[:, None]
    np.testing.assert_allclose(bends(x, knots), expected.T, atol=1e-8)


@pytest.mark.parametrize(
    ("n_rows", "shares"),
    [(401, [0.05, 0.275, 0.5, 0.725, 0.95]), (1001, [0.005, 0.1, 0.35, 0.65, 0.9, 0.995])],
)
def test_knots_are_rounded_quantiles(n_rows, shares):
    values = RANDOM.normal(50, 10, n_rows)
    knots = knots_of(values)
    assert knots == pytest.approx(np.quantile(values, shares), abs=0.2)
    assert knots == tuple(round(knot, 1) for knot in knots)


def test_a_weight_counts_as_so_many_rows():
    values, weights = RANDOM.normal(size=60), RANDOM.integers(0, 5, 60)
    assert knots_of(values, weights * 1.0) == knots_of(values.repeat(weights))


def test_few_values_are_their_own_knots_unless_they_are_rare():
    assert knots_of(np.repeat([1.0, 2, 4, 8, 16], [40, 40, 40, 40, 2])) == (1, 2, 4, 8)


@pytest.mark.parametrize(
    "values",
    [np.arange(40.0), np.arange(500.0) % 2, np.append(np.zeros(990), np.arange(10.0)), np.empty(0)],
)
def test_too_few_rows_or_values_have_no_knots(values):
    assert knots_of(values) == ()
