import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxreg.matrices.blas import along_rows, over_rows


@given(
    rows=st.sampled_from([1, 255, 514, 768, 1031]),
    columns=st.sampled_from([0, 1, 7, 600]),
    vectors=st.sampled_from([(), (1,), (2,), (20,), (40,)]),
    order=st.sampled_from("CF"),
)
def test_products_in_pieces_are_those_of_whole_numbers(rows, columns, vectors, order):
    random = np.random.default_rng(0)
    X, weights, per_row = (
        random.integers(-9, 9, shape)
        for shape in ((rows + 3, columns), (columns, *vectors), (rows, *vectors))
    )
    block = X.astype(float, order=order)[3:]
    assert_array_equal(along_rows(block, 1.0 * weights), X[3:] @ weights)
    assert_array_equal(over_rows(1.0 * per_row, block), per_row.T @ X[3:])
