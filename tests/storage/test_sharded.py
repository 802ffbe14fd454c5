import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.backend import get_backend
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import jaxreg
from tests.storage.common import ROWS
from tests.studies.exchanges import exchanged_bytes

logistic = jaxreg.losses.logistic


@given(st.integers(1, 40), st.integers(1, 4))
def test_any_number_of_rows_comes_back(cpus, rows, devices):
    X = np.arange(2.0 * rows).reshape(rows, 2) + 1e-9
    spread = jaxreg.shard(X, cpus[:devices])
    assert spread.shape == X.shape
    assert len(spread.array) < rows + devices
    assert_array_equal(np.asarray(spread), X)
    positions = spread.partition.positions(np.arange(rows))
    assert [*map(spread.partition.row_at, positions)] == [*range(rows)]


def test_a_fit_and_its_summary_gather_nothing(data, cpus, fetched):
    X, y = (jaxreg.shard(array, cpus) for array in data)
    assert jaxreg.fit(logistic, X, y).summary("sandwich").aic > 0
    assert [shape for shape in fetched if np.prod(shape) >= ROWS] == []
    np.asarray(y)
    assert fetched[-1][0] >= ROWS, "a real gathering must be noticed"


@pytest.mark.slow
def test_a_step_exchanges_little_more_than_a_hessian(data, cpus):
    problem = jaxreg.Problem(logistic, jaxreg.shard(data[0], cpus), data[1])
    jaxreg.minimize(problem, optimizer=jaxreg.Newton())  # compiles all but the next call's steps
    earlier = get_backend("cpu").live_executables()
    jaxreg.minimize(problem, optimizer=jaxreg.Newton(jaxreg.Exact()))
    new = [program for program in get_backend("cpu").live_executables() if program not in earlier]
    sent = max(exchanged_bytes(program.hlo_modules()[0].to_string()) for program in new)
    assert 8 * 4**2 < sent < 4 * 8 * 4**2


def test_arrays_that_the_user_sharded_stay_in_place(data, cpus):
    X, y = (array[:400] for array in data)
    rows = NamedSharding(jax.make_mesh((4,), ("data",), devices=cpus[::-1]), PartitionSpec("data"))
    with jax.enable_x64(True):
        spread = jax.device_put((X, y), rows)
    with jax.set_mesh(rows.mesh):
        problem = jaxreg.Problem(logistic, *spread)
        grad = problem.grad(np.zeros(4))

    def addresses(array):
        return {shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards}

    assert addresses(problem.data.X.array) == addresses(spread[0])
    expected = np.append(X.T @ (0.5 - y), np.sum(0.5 - y))
    assert_allclose(grad, expected, rtol=1e-12)


@pytest.mark.slow
def test_classes_weights_and_offsets(data, cpus):
    X, generator = data[0][:501], np.random.default_rng(1)
    labels = np.array([3, 5, 9])[np.argmax(X * [1, 0, 3] + generator.gumbel(size=X.shape), axis=1)]
    weights = generator.integers(0, 3, len(X))
    rows = {"y": labels, "weights": weights, "offset": X[:, [0, 0, 0]]}
    rows = {name: jaxreg.shard(values, cpus) for name, values in rows.items()}
    fit = jaxreg.fit(jaxreg.losses.multinomial, jaxreg.shard(X, cpus), l2=1, **rows)
    # An offset that all the classes share changes nothing.
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, labels, weights)
    assert_allclose(fit.coef, expected.coef_, rtol=1e-5)
    assert_array_equal(fit.predict_class(X, offset=0), expected.predict(X))


def test_a_model_may_overflow_on_rows_of_no_weight(cpus):
    x = np.append(np.linspace(0, 1, 10), 1e6)
    options = {"model": lambda rate, x: jnp.exp(rate * x), "init": 1.0, "weights": x < 2}
    y = np.exp(0.5 * np.minimum(x, 2))
    problem = jaxreg.Problem(jaxreg.losses.squared, jaxreg.shard(x, cpus), y, **options)
    assert_allclose(problem.grad(0.5), 0, atol=1e-12)
    assert_allclose(problem.hessian(0.5), np.sum((x * y)[:10] ** 2))


def test_cross_validation_has_the_same_folds(data, cpus):
    (X, y), options = data, {"l2": [1.0, 1e3], "cv": 2}
    expected = jaxreg.cross_validate(logistic, X, y, **options).loss
    spread = jaxreg.shard(X, cpus), jaxreg.shard(y, cpus)
    assert_allclose(jaxreg.cross_validate(logistic, *spread, **options).loss, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", np.nan, "X has NaN at row 15010, column 0"),
        ("y", np.inf, "y has infinity at row 15010"),
        ("y", 2, "but row 15010 has 2"),
        ("weights", -1, "row 15010 has -1"),
    ],
)
def test_a_bad_value_is_named_by_its_row(data, cpus, name, value, message):
    arrays = {"X": data[0].copy(), "y": data[1].copy(), "weights": np.ones(ROWS)}
    arrays[name][15010] = value
    with pytest.raises(ValueError, match=message):
        jaxreg.Problem(logistic, **{key: jaxreg.shard(a, cpus) for key, a in arrays.items()})
