import jax
import numpy as np
import pytest

from jaxreg.matrices.dense import BlockedMatrix, dense_matrix
from jaxreg.runtime.precision import full_precision


@jax.jit
def products(matrix, vector, per_row):
    return matrix.scan(lambda block, r: (block.transposed_times(r), block.times(vector)), per_row)


take = jax.jit(lambda matrix, picks: matrix.take(picks))


def placed(values, bytes_past_boundary, order):
    memory = np.empty(values.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + bytes_past_boundary
    X = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape, order=order)
    X[...] = values
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [
        ((40_001, 31), np.float64, "C"),
        ((40_001, 31), np.float64, "F"),
        ((40_001, 31), np.float32, "C"),
        ((40_001, 31), np.uint8, "F"),
        ((1_100_003, 1), np.float64, "C"),
    ],
)
def test_every_alignment_gives_the_plain_products_without_a_copy(shape, dtype, order, compilations):
    rng = np.random.default_rng(0)
    values = (100 * rng.random(shape)).astype(dtype)
    centre, vector, per_row = rng.random(shape[1]), rng.random(shape[1] + 1), rng.random(shape[0])
    plain = np.column_stack([values - centre, np.ones(shape[0])])
    with full_precision(), jax.default_device(jax.devices("cpu")[0]), compilations() as compiled:
        for shift in 0, 8, 16, 56:
            X = placed(values, shift, order)
            matrix = dense_matrix(X, centre, intercept=True)
            by_column, by_row = products(matrix, vector, per_row)
            np.testing.assert_allclose(by_row, plain @ vector, rtol=1e-12, atol=1e-12)
            np.testing.assert_allclose(by_column, per_row @ plain, rtol=1e-12)
            picks = np.array([0, 7, 8, 70, 20_000, shape[0] - 70, shape[0] - 1])
            np.testing.assert_array_equal(take(matrix, picks), values[picks])
            assert isinstance(matrix, BlockedMatrix)
            assert 0 <= matrix.shared.unsafe_buffer_pointer() - X.ctypes.data < 64
    assert compiled.count("jit(products)") == 1
