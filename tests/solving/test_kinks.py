"""Losses with kinks, against linear programs, other solvers and answers derived by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

import jaxreg
from jaxreg import losses

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
Y = X @ [1, -2, 0, 0.5] + 1 + RANDOM.standard_t(3, len(X))
LABELS = (Y > 1).astype(int)


def absolute(z, y):
    return jnp.abs(y - z)


def pinball(z, y):
    return jnp.maximum(0.9 * (y - z), -0.1 * (y - z))


def pinball_lines(y, q=0.9):
    return [(-q, q * y), (1 - q, (q - 1) * y)]


def linear_program(X, lines, weights=None, l1=0, bounds=(None, None)):
    """The parameters and value, if each row's loss is the highest of the lines a·z + b."""
    (rows, columns), eye = X.shape, scipy.sparse.eye
    A = scipy.sparse.csr_array(np.column_stack([X, np.ones(rows)]))
    blocks = [[A * np.resize(a, (rows, 1)), -eye(rows), None] for a, _ in lines]
    blocks += [[sign * eye(columns, columns + 1), None, -eye(columns)] for sign in (1, -1)]
    limits = [*(-np.resize(b, rows) for _, b in lines), np.zeros(2 * columns)]
    costs = [np.zeros(columns + 1), np.ones(rows) if weights is None else weights]
    found = scipy.optimize.linprog(
        np.concatenate([*costs, np.resize(l1, columns)]),
        scipy.sparse.block_array(blocks),
        np.concatenate(limits),
        bounds=[bounds] * (columns + 1) + [(None, None)] * (rows + columns),
    )
    return found.x[: columns + 1], found.fun


def assert_reaches(fit, params, value):
    assert fit.converged
    np.testing.assert_allclose(fit.params, params, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(fit.value, value, rtol=1e-9)


TUBE = [(0, 0), (1, -Y - 0.5), (-1, Y - 0.5)]
WAYS_TO_WRITE = {
    "abs": (absolute, [(1, -Y), (-1, Y)]),
    "maximum": (pinball, pinball_lines(Y)),
    "where": (lambda z, y: jnp.where(y < z, 0.1 * (z - y), 0.9 * (y - z)), pinball_lines(Y)),
    "indicator": (lambda z, y: (y - z) * (0.9 - (y < z)), pinball_lines(Y)),
    "built in": (losses.quantile(0.9), pinball_lines(Y)),
    "two kinks": (lambda z, y: jax.nn.relu(jnp.abs(y - z) - 0.5), TUBE),
    "max of an array": (lambda z, y: jnp.max(jnp.array([0, z - y - 0.5, y - z - 0.5])), TUBE),
    "place by a function": (
        lambda z, y: jnp.abs(z - jnp.arcsinh(y)),
        [(1, -np.arcsinh(Y)), (-1, np.arcsinh(Y))],
    ),
}


@pytest.mark.parametrize(("loss", "lines"), WAYS_TO_WRITE.values(), ids=WAYS_TO_WRITE)
def test_however_it_is_written_it_agrees_with_a_linear_program(loss, lines):
    assert_reaches(jaxreg.fit(loss, X, Y), *linear_program(X, lines))


def test_weights_offsets_and_uneven_l1():
    weights, offset, factors = np.arange(len(X)) % 4 * 0.7, X[:, 1] ** 2, np.array([0, 1, 3, 0.5])
    fit = jaxreg.fit(pinball, X, Y, weights=weights, offset=offset, l1=8, penalty_weights=factors)
    assert_reaches(fit, *linear_program(X, pinball_lines(Y - offset), weights, 8 * factors))
    assert fit.coef[2] == 0


@pytest.mark.parametrize("bounds", [(-1, 0.7), (0, None), (0.25, 0.25)])
def test_bounds_are_met_exactly(bounds):
    fit = jaxreg.fit(pinball, X, Y, l1=1, bounds=bounds)
    assert_reaches(fit, *linear_program(X, pinball_lines(Y), l1=1, bounds=bounds))
    assert fit.coef[1] == bounds[0]


def test_kinks_that_only_a_few_rows_have():
    def censored(z, y):
        return jnp.where(y["exact"] == 1, 50 * jnp.abs(y["value"] - z), (y["value"] - z) ** 2 / 2)

    exact = np.isin(np.arange(len(X)), [5, 6])
    fit = jaxreg.fit(censored, X, {"value": Y / 100, "exact": exact})
    # So steep a kink holds its rows exactly: least squares under two constraints.
    A = np.column_stack([X, np.ones(len(X))])
    system = np.block([[A.T @ A, A[exact].T], [A[exact], np.zeros((2, 2))]])
    assert fit.converged
    np.testing.assert_allclose(
        fit.params, np.linalg.solve(system, np.r_[Y @ A, Y[exact]])[:5] / 100
    )


@pytest.mark.parametrize("loss", [losses.hinge, lambda z, y: jax.nn.relu(1 - (2 * y - 1) * z)])
def test_a_support_vector_machine(loss):
    peer, fit = (
        SVC(kernel="linear", C=0.5, tol=1e-10).fit(X, LABELS),
        jaxreg.fit(loss, X, LABELS, l2=2),
    )
    assert fit.converged
    np.testing.assert_allclose(fit.params, np.append(peer.coef_, peer.intercept_), atol=1e-5)


CURVED = {
    "|r| + r²": (lambda z, y: jnp.abs(z - y) + (z - y) ** 2, lambda r: r + r**2),
    "exp |r|": (lambda z, y: jnp.exp(jnp.abs(z - y)), np.exp),
    "max(r², 1)": (lambda z, y: jnp.maximum((z - y) ** 2, 1), lambda r: np.maximum(r**2, 1)),
}


@pytest.mark.parametrize(("loss", "of_distance"), CURVED.values(), ids=CURVED)
def test_a_kink_with_a_curved_part(loss, of_distance):
    """With an indicator for each group, the minimum is that of each group's own level."""
    groups = np.arange(len(Y)) % 40
    fit = jaxreg.fit(loss, np.eye(40)[groups], Y, intercept=False)

    def least(y):
        candidates = np.concatenate([y, y - 1, y + 1, [searched(y)]])
        return min(of_distance(abs(z - y)).sum() for z in candidates)

    def searched(y):
        return scipy.optimize.golden(lambda z: of_distance(abs(z - y)).sum(), tol=1e-12)

    assert fit.converged
    np.testing.assert_allclose(fit.value, sum(least(Y[groups == g]) for g in range(40)), rtol=1e-11)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([2, 9, 60]),
    unit=st.sampled_from([1e-30, 1, 1e30]),
    l1=st.sampled_from([0, 1]),
)
def test_ties_and_dependent_columns_in_any_units(seed, rows, unit, l1):
    random = np.random.default_rng(seed)
    X = random.integers(0, 2, (rows, 3)).astype(float)
    X, y = np.column_stack([X, X[:, 0] + X[:, 1]]), random.integers(1, 5, rows)
    fit = jaxreg.fit(absolute, X * 1e6, y * unit, l1=1e6 * l1)
    assert fit.converged
    assert abs(fit.value / unit - linear_program(X, [(1, -y), (-1, y)], l1=l1)[1]) < 1e-9


def test_dependent_columns_share_their_coefficient():
    fit, (params, _) = (
        jaxreg.fit(pinball, X[:, [0, 1, 2, 3, 3]], Y),
        linear_program(X, pinball_lines(Y)),
    )
    assert fit.rank == 4
    np.testing.assert_allclose(fit.coef, np.r_[params[:3], params[3] / 2, params[3] / 2])


def test_a_gross_outlier_and_a_far_origin_change_nothing():
    params = linear_program(X, pinball_lines(Y))[0]
    highest = np.arange(len(Y)) == np.argmax(Y - X @ params[:4])
    fit = jaxreg.fit(pinball, X + 1e6, np.where(highest, 1e25, Y + 1e6))
    assert fit.converged
    np.testing.assert_allclose(fit.coef, params[:4], atol=1e-7)


def test_every_storage_gives_the_same_minimum(tmp_path):
    np.save(tmp_path / "X.npy", X)
    expected = linear_program(X, pinball_lines(Y))
    for stored in scipy.sparse.csr_array(X), jaxreg.stream(tmp_path / "X.npy"), jaxreg.shard(X):
        assert_reaches(jaxreg.fit(pinball, stored, Y), *expected)
    coarse = jaxreg.fit(pinball, X, Y, dtype=np.float32)
    assert coarse.converged
    np.testing.assert_allclose(coarse.params, expected[0], atol=1e-5)


@pytest.mark.parametrize("rare", [False, True])
def test_many_rows(rare):
    """The solution of the dual program is quick to find, and its multipliers are the parameters."""
    random = np.random.default_rng(1)
    X = random.normal(size=(21_000, 3))
    X[:, 2] = np.arange(len(X)) < 7 if rare else X[:, 2]
    y = X.sum(axis=1) + np.exp(X[:, 0] / 2) * random.normal(size=len(X))
    A = np.column_stack([X, np.ones(len(X))])
    dual = scipy.optimize.linprog(
        -y, A_eq=A.T, b_eq=np.zeros(4), bounds=(-0.1, 0.9), method="highs-ipm"
    )
    assert_reaches(jaxreg.fit(pinball, X, y), -dual.eqlin.marginals, -dual.fun)


def test_a_path_and_its_folds():
    y, l1 = np.maximum(Y - 2, 0), [300, 10, 1, 0.01]  # most rows start each step on their kink
    path = jaxreg.path(absolute, X, y, l1=l1)
    for coef, intercept, penalty in zip(path.coef, path.intercept, l1, strict=True):
        value = abs(y - X @ coef - intercept).sum() + penalty * abs(coef).sum()
        np.testing.assert_allclose(value, linear_program(X, [(1, -y), (-1, y)], l1=penalty)[1])
    assert jaxreg.cross_validate(losses.hinge, X, LABELS, l2=[10, 0.1], cv=3).fit.converged


def test_separable_classes_have_a_hinge_loss_of_zero():
    fit = jaxreg.fit(losses.hinge, X, X[:, 0] > X[:, 1])
    assert fit.converged
    assert fit.value < 1e-12


def test_the_bootstrap_and_the_default_errors_agree_with_the_median_of_a_normal():
    """Its variance is π/2 times the mean's."""
    random = np.random.default_rng(2)
    X = random.normal(size=(2000, 4))
    fit = jaxreg.fit(absolute, X, X[:, 0] + random.normal(size=len(X)))
    for covariance in fit.covariance(), fit.covariance("bootstrap", draws=100):
        assert np.sqrt(covariance.diagonal().mean()) == pytest.approx(
            np.sqrt(np.pi / 4000), rel=0.15
        )


def test_rounding_at_the_kinks_does_not_move_the_errors():
    fit, moved = jaxreg.fit(pinball, X, Y), jaxreg.fit(pinball, X[::-1], Y[::-1] + 0.1)
    np.testing.assert_allclose(fit.covariance(), moved.covariance(), rtol=1e-4)


@pytest.mark.parametrize("loss", [losses.quantile(0.25), losses.hinge, losses.tweedie(1.2)])
def test_saving_keeps_the_loss_and_its_errors(loss, tmp_path):
    fit = jaxreg.fit(loss, X, LABELS)
    fit.save(tmp_path / "fit.jaxreg")
    loaded = jaxreg.load(tmp_path / "fit.jaxreg")
    assert repr(loaded.loss) == repr(loss)
    np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    np.testing.assert_array_equal(loaded.summary().std_error, fit.summary().std_error)
    assert (fit.summary().std_error > 0).all()


def test_a_spent_budget_is_not_convergence():
    with pytest.warns(jaxreg.ConvergenceWarning):
        fit = jaxreg.fit(pinball, X, Y, max_steps=3)
    assert (fit.status, fit.steps) == (jaxreg.Status.MAX_STEPS, 3)


WITHOUT_A_CERTIFICATE = {
    "falls for ever": lambda z, y: jnp.abs(z - y) + 2 * z,
    "least at infinity": lambda z, y: jnp.maximum(z - y, 0) + jnp.exp(z),
    "concave": lambda z, y: -jnp.abs(z - y),
    "capped": lambda z, y: jnp.minimum(jnp.abs(z - y), 2),
    "steps": lambda z, y: jnp.abs(z - y) + jnp.floor(z - y) / 4,
    "leaps": lambda z, y: jnp.abs(z - y) + (z - y > 1),
    "curves down": lambda z, y: jnp.log1p(jnp.abs(z - y)),
}


@pytest.mark.parametrize("loss", WITHOUT_A_CERTIFICATE.values(), ids=WITHOUT_A_CERTIFICATE)
def test_no_convergence_without_a_minimum_or_convexity(loss):
    with pytest.warns(jaxreg.ConvergenceWarning):
        assert not jaxreg.fit(loss, X, Y, max_steps=40).converged


SMOOTH = {
    "Huber": (losses.huber(), Y),
    "squared hinge": (lambda z, y: jnp.maximum(1 - (2 * y - 1) * z, 0) ** 2, LABELS),
    "logistic": (lambda z, y: jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-abs(z))) - y * z, LABELS),
}


@pytest.mark.parametrize(("loss", "y"), SMOOTH.values(), ids=SMOOTH)
def test_a_seam_with_no_jump_in_slope_keeps_newtons_few_passes(loss, y):
    fit = jaxreg.fit(loss, X, y)
    assert fit.converged
    assert fit.passes < 25  # an interior point takes 6 for each of at least 7 steps
