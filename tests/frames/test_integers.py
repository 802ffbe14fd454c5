"""Whole numbers in a formula are exact, or refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxreg.frames.encoding import encode

IDS = [2**60 + step for step in range(4)]


def computed(expression, values, dtype=None):
    frame = pd.DataFrame({"n": np.array(values, dtype), "y": 0.0})
    return encode(frame, None, formula=f"y ~ I({expression})").X[:, 0].tolist()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n % 2", [0, 1, 0, 1]),
        ("n // 2 % 2", [0, 0, 1, 1]),
        ("n - 2**60", [0, 1, 2, 3]),
        (f"n == {IDS[1]}", [0, 1, 0, 0]),
        ("n > 2**60 + 1", [0, 0, 1, 1]),
        ("n / 2**60", [1, 1, 1, 1]),
    ],
)
def test_large_integers_keep_their_digits(expression, expected, dtype):
    assert computed(expression, IDS, dtype) == expected


@given(st.lists(st.integers(-(2**31), 2**31), min_size=1, max_size=5), st.integers(2, 99))
def test_products_agree_with_pythons_integers(values, divisor):
    assert computed(f"(n * n + n) % {divisor}", values) == [(n * n + n) % divisor for n in values]


@pytest.mark.parametrize(("expression", "dtype"), [("n % 2", float), ("n * n % 2", int)])
def test_a_remainder_of_lost_digits_is_refused(expression, dtype):
    with pytest.raises(ValueError, match="digits that floating point lacks"):
        computed(expression, IDS, dtype)


@pytest.mark.parametrize("expression", ["n & 4", "n | 2", "~n", "(n > 0) & n"])
def test_bits_are_refused_with_a_way_to_get_them(expression):
    with pytest.raises(ValueError, match="flags // 4 % 2"):
        computed(expression, [0, 1, 4, 5])
    assert computed("n // 4 % 2", [0, 1, 4, 5]) == [0, 0, 1, 1]
    assert computed("~(n > 0) | (n == 5)", [0, 1, 4, 5]) == [1, 0, 0, 1]
