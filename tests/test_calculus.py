import math

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxreg import directional_derivative, taylor


def tilted(p):
    return p[0] * jnp.exp(2 * p[1])


def bowl(p):
    return 0.5 * jnp.sum(p**2)


def test_direction_is_normalised():
    for length in 1, 7, 1e200:
        rate = directional_derivative(tilted, [1, 0], [length, -length])
        assert rate == pytest.approx(-math.sqrt(2) / 2, rel=1e-14)


@pytest.mark.parametrize(
    ("direction", "rate"), [((1, 1), 2**0.5), ((-1, -1), -(2**0.5)), ((1, -1), 0)]
)
def test_steepest_directions(direction, rate):
    assert directional_derivative(bowl, np.ones(2), direction) == pytest.approx(rate, abs=1e-15)


@given(st.floats(0, 2 * math.pi))
def test_no_direction_is_steeper_than_the_gradient(angle):
    rate = directional_derivative(tilted, [1, 0], [math.cos(angle), math.sin(angle)])
    assert rate == pytest.approx(math.cos(angle) + 2 * math.sin(angle), abs=1e-14)
    assert abs(rate) <= math.sqrt(5) + 1e-14


def test_pytrees():
    rate = directional_derivative(lambda p: p["a"] * p["b"], {"a": 2, "b": 3}, {"a": 3, "b": 4})
    assert rate == pytest.approx(3 * 0.6 + 2 * 0.8)


@pytest.mark.parametrize(("direction", "cause"), [([0, 0], "not zero"), ([1, 2, 3], "3 entries")])
def test_bad_direction(direction, cause):
    with pytest.raises(ValueError, match=cause):
        directional_derivative(bowl, [1, 1], direction)


@pytest.mark.parametrize("order", range(6))
def test_taylor_in_one_variable(order):
    expected = sum(math.e * 0.5**k / math.factorial(k) for k in range(order + 1))
    assert taylor(jnp.exp, 1, order)(1.5) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("order", range(4))
def test_taylor_remainder_has_the_next_order(order):
    centre, heading = np.array([1.0, 0.0]), np.array([0.6, 0.8])
    polynomial = taylor(tilted, centre, order)
    points = [centre + h * heading for h in (1e-2, 5e-3)]
    far, near = (abs(x * math.exp(2 * y) - polynomial([x, y])) for x, y in points)
    assert math.log2(far / near) == pytest.approx(order + 1, abs=0.02)


def test_bad_order():
    with pytest.raises(ValueError, match="order"):
        taylor(jnp.exp, 0, 1.5)
