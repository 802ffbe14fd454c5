"""Points that look like minima and are not, and minima that look like something else."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_iris

import jaxreg
from jaxreg import Status, losses
from tests.references import K, L, Y, with_ones

pytestmark = pytest.mark.slow  # most of these compile a program of their own

GROUPS = np.repeat(np.eye(3)[:, 1:], 4, axis=0)
QUARTERS = np.array([1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0.0])


def identity_gamma(z, y):
    return y / z + jnp.log(z)


@pytest.mark.parametrize("optimizer", [None, jaxreg.Newton()])
def test_a_pole_at_the_start(optimizer):
    fit = jaxreg.fit(identity_gamma, K, L, optimizer=optimizer)
    assert_allclose(fit.params, [1.9850357, 0.9869427], rtol=1e-6)


def test_a_pole_is_no_minimum_even_if_it_is_given():
    result = jaxreg.minimize(jaxreg.Problem(identity_gamma, K, L), [0, 1e-100], max_steps=0)
    assert not result.converged


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("loss", "family", "y"),
    [
        (lambda z, y: z - y * jnp.log(z), sm.families.Poisson(sm.families.links.Identity()), L),
        (
            lambda z, y: -y * z - (1 - y) * jnp.log1p(-jnp.exp(z)),
            sm.families.Binomial(sm.families.links.Log()),
            L / 40,
        ),
    ],
    ids=["identity Poisson", "log-binomial"],
)
def test_a_loss_that_is_not_finite_at_zero_finds_its_start(loss, family, y, intercept):
    expected = sm.GLM(y, with_ones(K), family).fit(tol=1e-14).params
    fit = jaxreg.fit(loss, K if intercept else with_ones(K), y, intercept=intercept)
    assert_allclose(fit.params, expected, rtol=1e-6)


@pytest.mark.parametrize("rows", [8, 30_000])
@pytest.mark.parametrize("power", [3, 5])
def test_an_inflection_on_either_side_of_sampling(rows, power):
    problem = jaxreg.Problem(lambda z, y: -((z - y) ** power), np.zeros((rows, 0)), np.ones(rows))
    assert not jaxreg.minimize(problem).converged


@pytest.mark.parametrize("start", [1 - 1e-9, 1 - 1e-14, 1 - 2e-16])
def test_an_inflection_within_rounding(start):
    assert not jaxreg.minimize(lambda x: 1 - (x - 1) ** 3, start, max_steps=0).converged


@pytest.mark.parametrize("rows", [8, 30_000])
def test_an_inflection_beside_a_bowl(rows):
    def loss(z, y):
        return jnp.where(y == 1, -((z - y) ** 3), (z - y) ** 2)

    group = np.arange(rows) % 2
    y = np.where(group, 1, 3 + np.sin(np.arange(rows)))
    assert not jaxreg.minimize(jaxreg.Problem(loss, np.eye(2)[group], y, intercept=False)).converged


@pytest.mark.parametrize("weight", [1e6, 1e9, 1e12, 1e16, 1e20])
def test_a_dominant_group_leaves_the_others_their_digits(weight):
    weights = np.where(GROUPS[:, 0], weight, 1)
    fit = jaxreg.fit(losses.logistic, GROUPS, QUARTERS, weights=weights)
    assert_allclose(fit.params, np.log(3) * np.array([1, 2, -1]), rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, jaxreg.Newton(), jaxreg.LBFGS()])
@pytest.mark.parametrize("factor", [1e9, 1e12, 1e15, 1e30, 1e40])
def test_a_dominant_group_is_right_or_not_converged(optimizer, factor):
    y = (QUARTERS + 1) * np.where(GROUPS[:, 0], factor, 1)
    result = jaxreg.minimize(jaxreg.Problem(losses.poisson, GROUPS, y), optimizer=optimizer)
    expected = np.log([1.5 * factor / 1.25, 1.75 / 1.25, 1.25])
    assert not result.converged or np.allclose(result.params, expected, rtol=1e-6, atol=0)
    assert result.converged or optimizer or factor > 1e12


@pytest.mark.parametrize(("copies", "unit"), [(1, 1e20), (3000, 1e12), (1, 1e100), (1, 1e-60)])
def test_the_targets_units(copies, unit):
    fit = jaxreg.fit(losses.gamma, np.tile(K, (copies, 1)), unit * np.tile(L, copies))
    assert fit.coef[0] == pytest.approx(0.339762, rel=2e-6)


@pytest.mark.parametrize("loss", [losses.gamma, losses.poisson])
@pytest.mark.parametrize("unit", [1e-40, 1e20, 1e100])
def test_a_run_cut_short_does_not_blame_the_targets_units(loss, unit):
    result = jaxreg.minimize(jaxreg.Problem(loss, K, unit * L), max_steps=1)
    assert result.status == Status.MAX_STEPS


def test_a_false_declaration():
    declared = jaxreg.loss(lambda z, y: jnp.exp(z) - y * z, quadratic=True)
    expected = sm.GLM(L, with_ones(K), sm.families.Poisson()).fit(tol=1e-14).params
    assert_allclose(jaxreg.fit(declared, K, L).params, expected, rtol=1e-6)
    found, honest = (
        jaxreg.cross_validate(loss, K, L, l2=[1, 2], cv="loo").loss
        for loss in (declared, declared.function)
    )
    assert_allclose(found, honest)


def test_a_bare_squared_loss_is_solved_directly():
    fit = jaxreg.fit(lambda z, y: jnp.square(y - z) / 2, K, L)
    assert fit.steps == 1
    assert_allclose(fit.params, [43 / 21, 5 / 6], rtol=1e-15)


def peano(p):
    return (p[1] - p[0] ** 2) * (p[1] - 2 * p[0] ** 2)


def monkey(p):
    return p[0] * p[1] * (p[0] - p[1]) + p[0] ** 4 + p[1] ** 4


def turned_peano(p):
    return peano([p[0] + p[1] - 3, p[0] - p[1] + 1])


def product_of_three(p):
    return p.prod() + jnp.sum(p**4)


@pytest.mark.parametrize("optimizer", [None, jaxreg.Newton()])
@pytest.mark.parametrize(
    ("f", "start", "saddle"),
    [
        (peano, [0, 1], [0, 0]),
        (peano, [0, -1e-20], [0, 0]),
        (monkey, [0, 0], [0, 0]),
        (turned_peano, [1, 2], [1, 2]),
        (product_of_three, [0, 0, 0], [0, 0, 0]),
    ],
)
def test_degenerate_saddles(f, start, saddle, optimizer):
    result = jaxreg.minimize(f, start, optimizer=optimizer)
    assert not (result.converged and np.allclose(result.params, saddle, atol=1e-3))


def test_a_degenerate_saddle_under_jit():
    with jax.enable_x64(True):
        assert not jax.jit(lambda x: jaxreg.minimize(monkey, x).converged)(jnp.zeros(2))


@pytest.mark.parametrize(
    ("f", "start"), [(peano, [0.1, 1]), (lambda p: p[0] ** 2 - p[1] ** 2, [1, 0.1])]
)
def test_unbounded_below(f, start):
    assert jaxreg.minimize(f, start).status == Status.DIVERGED


def newton_in_long_double(derivatives, X, y, weights, params):
    A, params = np.longdouble(with_ones(X)), np.longdouble(params)
    scale = np.abs(A).max(axis=0)
    for _ in range(8):
        slopes, curvatures = derivatives(A @ params, np.longdouble(y))
        hessian = ((A / scale).T * (weights * curvatures)) @ (A / scale)
        grad = (weights * slopes) @ (A / scale)
        unit = hessian.max()
        params -= np.linalg.solve(np.float64(hessian / unit), np.float64(grad / unit)) / scale
    return params


FAMILIES = {
    "logistic": lambda z, y: (1 / (1 + np.exp(-z)) - y, 1 / (2 + 2 * np.cosh(z))),
    "poisson": lambda z, y: (np.exp(z) - y, np.exp(z)),
    "gamma": lambda z, y: (1 - y * np.exp(-z), y * np.exp(-z)),
    "squared": lambda z, y: (z - y, z * 0 + 1),
}


@settings(max_examples=120)
@given(
    st.sampled_from(sorted(FAMILIES)),
    st.sampled_from([200, 19_999, 20_000]),
    st.lists(st.integers(-30, 30), min_size=5, max_size=5),
    st.sampled_from([0, 30, 1e4]),
    st.integers(0, 10**6),
)
def test_converged_fits_agree_with_newton_in_long_double(family, rows, powers, shift, seed):
    generator, (*of_X, of_y, of_weights) = np.random.default_rng(seed), 10.0 ** np.array(powers)
    X = generator.normal(size=(rows, 3)) + generator.normal(size=(rows, 1))
    z = X @ [0.5, -0.3, 0.2] + 0.5
    y = {
        "logistic": 1.0 * (generator.logistic(size=rows) < z),
        "poisson": of_y * generator.poisson(np.exp(z)),
        "gamma": of_y * generator.gamma(2, np.exp(z)),
        "squared": of_y * generator.normal(z),
    }[family]
    X, weights = (X + shift) * of_X, of_weights * generator.lognormal(size=rows)
    fit = jaxreg.fit(getattr(losses, family), X, y, weights=weights)
    expected = newton_in_long_double(FAMILIES[family], X, y, weights, fit.params)
    assert_allclose(fit.params, np.float64(expected), rtol=1e-6)


@pytest.mark.parametrize("options", [{"x0": [0, 0, 30, 0]}, {"dtype": np.float32}])
def test_a_column_that_separates_two_rows_never_converges(options):
    for seed in range(60):
        random = np.random.default_rng(seed)
        X = random.normal(size=(24, 3))
        X[:, 2] = np.arange(24) < 2
        y = (X[:, 0] + random.logistic(size=24) > 0) | (X[:, 2] == 1)
        options = {"dtype": None} | options
        problem = jaxreg.Problem(losses.logistic, X, y, dtype=options["dtype"])
        assert not jaxreg.minimize(problem, options.get("x0")).converged


def test_columns_far_from_zero_change_no_lasso():
    for seed in range(25):
        random = np.random.default_rng(seed)
        X = np.round(4 * random.normal(size=(400, 300)))
        y = X[:, :30] @ random.normal(size=30) / 4 + random.normal(size=400) > 0
        near, far = (jaxreg.fit(losses.logistic, X + shift, y, l1=20) for shift in (0, 1e8))
        assert_allclose(far.coef, near.coef, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("level", [1e9, 1.7e12, 1.7e15])
@pytest.mark.parametrize("rows", [2000, 25_000])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_target_far_from_zero_changes_no_slope(level, rows, store):
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (rows, 4)) * 1.0
    y = random.poisson(3 + X[:, 0]) * 1.0  # whole numbers, so the shift is exact
    fit = jaxreg.fit(losses.squared, store(X), y + level)
    assert fit.converged
    assert_allclose(fit.coef, sm.OLS(y, with_ones(X)).fit().params[:4], rtol=1e-6)


@pytest.mark.parametrize("duration", [60, 3, 0.3])
def test_timestamps_of_a_start_and_an_end(duration):
    for seed in range(4):
        random, rows = np.random.default_rng(seed), 21_000
        start = 1.7e9 + random.integers(0, 3 * 10**7, rows)
        end, y = start + random.exponential(duration, rows), random.poisson(3, rows)
        plain = with_ones(np.column_stack([(start - 1.7e9) / 1e7, end - start]))
        for loss, model in (losses.squared, sm.OLS), (losses.poisson, sm.Poisson):
            fit = jaxreg.fit(loss, np.column_stack([start, end]), y)
            assert fit.converged
            assert_allclose(fit.coef[1], model(y, plain).fit(disp=0).params[1], rtol=1e-6)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(("loss", "y"), [(losses.squared, L), (losses.logistic, Y)])
def test_a_path_may_end_at_no_penalty_with_dependent_columns(penalty, loss, y):
    path = jaxreg.path(loss, np.hstack([K, 2 * K]), y, **{penalty: [1, 0]})
    assert path.converged.all()
    slope = jaxreg.fit(loss, K, y).coef[0]
    assert_allclose(path.coef[1], slope * np.array([1, 2]) / 5, rtol=1e-6)  # the smallest


def test_a_long_path_with_successes_and_trials():
    def binomial(z, y):
        return y[1] * jnp.logaddexp(0, z) - y[0] * z

    penalties, successes = np.geomspace(10, 0.1, 20), 3 * Y + 1
    path = jaxreg.path(binomial, K, np.column_stack([successes, 0 * Y + 5]), l2=penalties)
    shares = jaxreg.fit(losses.logistic, K, successes / 5, weights=0 * Y + 5, l2=0.1)
    assert_allclose(path.params[-1], shares.params, rtol=1e-6)


def test_the_strongest_automatic_l1_leaves_no_coefficient():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    first, second = jaxreg.path(losses.squared, X, y, l1="auto").coef[:2]
    assert not first.any()
    assert second.any()


def test_a_lasso_on_a_repeated_column_converges():
    generator = np.random.default_rng(7)
    X = generator.normal(size=(17_000, 5)) + 30 * generator.normal(size=(17_000, 1))
    y = X @ [1, 1, -1, 0, 1] + generator.normal(size=len(X))
    once = jaxreg.fit(losses.squared, X, y, l1=5)
    twice = jaxreg.fit(losses.squared, np.column_stack([X, X[:, 0]]), y, l1=5, max_steps=20)
    assert twice.converged
    assert_allclose(twice.coef[0] + twice.coef[-1], once.coef[0], rtol=1e-6)


@pytest.mark.parametrize(("light", "shift"), [(1e-6, None), (1e-8, None), (1e-2, 1e12)])
def test_a_shift_of_all_the_classes_hides_no_error(light, shift):
    """With a column for each group of rows, the probabilities are the classes' shares."""
    classes, random = 34, np.random.default_rng(0)
    y, groups = np.tile(np.arange(classes), 3), np.repeat(np.eye(3), classes, axis=0)
    weights = random.uniform(1, 3, len(y)) * np.where(y == 0, light, 1)
    start = shift and np.full(3 * classes, shift)
    fit = jaxreg.fit(jaxreg.losses.multinomial, groups[:, 1:], y, weights=weights, x0=start)
    shares = weights.reshape(3, -1) / weights.reshape(3, -1).sum(axis=1, keepdims=True)
    assert fit.converged
    np.testing.assert_allclose(fit.predict(np.eye(3)[:, 1:]), shares, rtol=1e-6)


def test_many_separated_classes_are_found_out_promptly():
    with pytest.warns(jaxreg.ConvergenceWarning, match="No finite minimum"):
        fit = jaxreg.fit(jaxreg.losses.multinomial, np.eye(34), np.arange(34))
    assert fit.passes < 1000


@pytest.mark.parametrize("penalty", [{"l1": 0.1}, {"l2": 1e-25}])
def test_nor_does_a_shifted_start_under_a_penalty(penalty):
    """Free intercepts make each class's probabilities add up to its five rows."""
    X, y = np.random.default_rng(0).normal(size=(170, 3)), np.arange(170) % 34
    start = np.r_[np.full(3 * 34, 1e12 * ("l2" in penalty)), np.full(34, 1e12)]
    fit = jaxreg.fit(jaxreg.losses.multinomial, X, y, x0=start, **penalty)
    assert fit.converged
    np.testing.assert_allclose(fit.predict(X).sum(axis=0), 5, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"l2": 1e-30, "optimizer": jaxreg.LBFGS()},
        {"l1": 0.3, "optimizer": jaxreg.FISTA()},
        {"l2": 1, "bounds": (-1e14, 1e14)},
    ],
)
def test_nor_does_a_shift_that_the_method_keeps(options):
    X, y = np.random.default_rng(0).normal(size=(170, 3)), np.arange(170) % 34
    start = np.r_[np.full(3 * 34, 1e12 * (options.get("l2") == 1e-30)), np.full(34, 1e12)]
    fit = jaxreg.fit(jaxreg.losses.multinomial, X, y, x0=start, max_steps=100, **options)
    assert fit.converged == np.allclose(fit.predict(X).sum(axis=0), 5, rtol=1e-6)


@pytest.mark.parametrize("level", [1e9, 1.7e12])
@pytest.mark.parametrize(("columns", "outputs"), [(3, 40), (1100, None)])
def test_a_far_level_costs_no_digits_without_a_hessian(columns, outputs, level):
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((1500, columns), density=min(10 / columns, 1), rng=random).tocsr()
    shape = (outputs,) if outputs else ()
    y = X @ random.normal(size=(columns, *shape)) + random.normal(size=(1500, *shape)) + level
    fit = jaxreg.fit(losses.squared, X, y, l2=1, outputs=outputs, max_steps=30)
    centred = X.toarray() - X.mean(axis=0)
    exact = np.linalg.solve(centred.T @ centred + np.eye(columns), centred.T @ (y - level))
    assert fit.converged
    assert_allclose(fit.coef, exact.T, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize("optimizer", [None, jaxreg.LBFGS()])
def test_a_huge_start_that_repeated_columns_cancel_is_no_separation(optimizer):
    random = np.random.default_rng(0)
    X, y = random.random((150, 5)), random.random(150) < 0.5
    start = [1e12, 0, 0, 0, 0, -1e12, 0]
    twice = jaxreg.fit(
        losses.logistic, X[:, [0, 1, 2, 3, 4, 0]], y, x0=start, optimizer=optimizer, max_steps=60
    )
    assert twice.status != jaxreg.Status.NO_FINITE_MINIMUM
    if optimizer is None:
        assert twice.converged
        assert_allclose(twice.coef[1:5], jaxreg.fit(losses.logistic, X, y).coef[1:], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e3, 1e5, 1e7])
@pytest.mark.parametrize("in_part", [False, True])
def test_separation_by_the_difference_of_two_large_columns(scale, in_part):
    random = np.random.default_rng(1)
    start, _, y = np.round(scale * random.random(300)), random.random(300), random.random(300) < 0.5
    gap = np.arange(300) < 15 if in_part else 2 * y - 1
    with pytest.warns(jaxreg.ConvergenceWarning, match="columns 0, 1 separate"):
        fit = jaxreg.fit(losses.logistic, np.c_[start, start + gap], y | (gap > 0))
    assert fit.status == Status.NO_FINITE_MINIMUM


@pytest.mark.parametrize(
    "options", [{"l2": 1, "bounds": (0.1, 10)}, {"x0": np.ones(15), "optimizer": jaxreg.LBFGS()}]
)
def test_classes_may_share_the_coefficient_of_an_empty_column(options):
    X, y = np.random.default_rng(0).normal(size=(90, 4)) * [1, 1, 1, 0], np.arange(90) % 3
    fit = jaxreg.fit(losses.multinomial, X, y, **options)
    assert fit.converged
    assert_allclose(fit.predict(X).sum(axis=0), 30, rtol=1e-6)


@pytest.mark.parametrize(
    ("seed", "rows", "size", "groups"), [(40, 200, 1e9, 0), (4, 2000, 1e12, 3)]
)
def test_separation_with_two_far_rows(seed, rows, size, groups):
    random = np.random.default_rng(seed)
    random.choice(3)
    X = random.normal(size=(rows, 3))
    y = X @ [1, -1, 0.5] > 0
    X[:2] *= size
    with pytest.warns(jaxreg.ConvergenceWarning, match="No finite minimum"):
        fit = jaxreg.fit(losses.logistic, np.c_[X, np.eye(3, groups)[np.arange(rows) % 3]], y)
    assert fit.value < 1e-6


def separated(kind, seed):
    """Data on which the logistic loss falls for ever, within a narrow wedge of directions."""
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(200, 3)), random.random(200) < 0.5
    if kind == "far rows":
        y = X @ random.normal(size=3) > 0
        X[:2] *= 1e9
    elif kind == "far columns":
        y = X @ random.normal(size=3) > 0
        X = (X + 1e3) * [1e-4, 1, 1e4]
    else:
        signs = (2 * y - 1) * (np.arange(200) < (15 if "part" in kind else 200))
        X[:, 0] = np.round(1e3 * random.random(200))
        X[:, 1] = signs + X[:, 0] * ("difference" in kind)
    return X, y * 1.0


def logistic_function(w, X, y):
    z = X @ w[:-1] + w[-1]
    return jnp.logaddexp(0, jnp.where(y > 0, -z, z)).sum()


def minimized_function(optimizer):
    def minimized(X, y):
        options = {"args": (X, y), "optimizer": optimizer, "max_steps": 1200}
        return jaxreg.minimize(logistic_function, np.zeros(4), **options)

    return minimized


@pytest.mark.parametrize(
    "solve",
    [
        minimized_function(None),
        minimized_function(jaxreg.Newton(jaxreg.Exact())),
        minimized_function(jaxreg.LBFGS()),
        lambda X, y: jaxreg.minimize(jaxreg.Problem(losses.logistic, X, y)),
    ],
    ids=["default", "Newton", "L-BFGS", "Problem"],
)
def test_an_endless_fall_that_underflows_is_no_minimum_without_a_look_at_the_data(solve):
    kinds = "far rows", "far columns", "difference", "difference, in part", "column, in part"
    with jax.enable_x64():
        compiled = jax.jit(solve)
        cases = [(kind, seed) for kind in kinds for seed in range(4)]
        assert [case for case in cases if compiled(*separated(*case)).converged] == []


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(("coupling", "is_minimum"), [(0.9, True), (3, False)])
def test_a_saddle_across_outputs_that_each_curve_upward(coupling, is_minimum):
    def coupled(z, y):
        return z @ z / 2 + coupling * z[0] * z[1] + (z**4).sum()

    X = scipy.sparse.random_array((900, 600), density=0.02, rng=0).tocsr()
    fit = jaxreg.fit(coupled, X, np.zeros(900), outputs=2, l2=1, x0=np.zeros(1202), max_steps=3)
    assert (fit.converged and not fit.coef.any()) == is_minimum


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(("dtype", "stiffness"), [(np.float32, 1e4), (np.float64, 1e13)])
def test_a_stiff_output_does_not_excuse_a_concave_one(dtype, stiffness):
    def loss(z, y):
        return stiffness * z[0] ** 2 / 2 + (z[1] ** 2 - 1) ** 2 / 4

    X = scipy.sparse.random_array((900, 600), density=0.02, rng=0).tocsr()
    options = {"outputs": 2, "l2": 1, "x0": np.zeros(1202), "max_steps": 3, "dtype": dtype}
    fit = jaxreg.fit(loss, X, np.zeros(900), **options)
    assert not (fit.converged and fit.value >= 900 / 4)


def naive_logistic(z, y):
    return jnp.logaddexp(0, z) - y * z


def separated_irises():
    X, kinds = load_iris(return_X_y=True)
    rare = (kinds == 1) & (np.arange(150) % 5 == 0)
    tie = np.c_[[-2.0, -1, 0, 0, 1, 2]], np.arange(6) > 2
    return [(X, kinds == 0), (np.c_[X[:, 1], rare], kinds == 1), tie]


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(("X", "y"), separated_irises())
def test_nor_is_one_whose_slope_rounds_to_zero(X, y):
    def function(w):
        return naive_logistic(with_ones(X) @ w, y).sum()

    def traced(X):
        return jaxreg.minimize(jaxreg.Problem(naive_logistic, X, y * 1.0))

    assert not jaxreg.minimize(function, np.zeros(X.shape[1] + 1), max_steps=200).converged
    assert jaxreg.fit(naive_logistic, X, y).status == Status.NO_FINITE_MINIMUM
    assert not jaxreg.fit_each(naive_logistic, X, np.stack([y, y])).converged.any()
    with jax.enable_x64():
        assert not jax.jit(traced)(X).converged


@pytest.mark.parametrize("start", [10.0, 30.0, 38.0, 60.0])
def test_nor_when_the_run_starts_far_out(start):
    def function(w, x, y):
        return naive_logistic(x @ w, y).sum()

    data = np.c_[[-2.0, -1, 1, 2]], np.array([0.0, 0, 1, 1])
    assert not jaxreg.minimize(function, np.array([start]), data, max_steps=100).converged
