import pickle

import jax
import mpmath as mp
import numpy as np
import pytest

import jaxreg
from jaxreg import losses
from tests.references import K, L


def negative_binomial(z, log_alpha, y):
    r, mean = mp.exp(-log_alpha), mp.exp(z)
    choices = mp.loggamma(y + r) - mp.loggamma(r)
    return -(choices + r * mp.log(r / (r + mean)) + y * mp.log(mean / (r + mean)))


def ordinal(z, log_gap, y):
    below = [0, 1 / (1 + mp.exp(z)), 1 / (1 + mp.exp(z - mp.exp(log_gap))), 1]
    return -mp.log(below[y + 1] - below[y])


def student_t(z, log_scale, y):
    return log_scale + 2 * mp.log(1 + ((y - z) / mp.exp(log_scale)) ** 2 / 3)


def multinomial(a, b, y):
    return mp.log(mp.exp(a) + mp.exp(b) + 1) - (a, b, 0)[y]


TAILS = [-300, -40, -15.5, -14.5, -3, 0, 1e-9, 2, 9, 30, 300]
# For each loss: its call with two free numbers, the textbook's formula, and points to try.
CASES = {
    "squared": (None, lambda z, _, y: (z - y) ** 2 / 2, TAILS, [0], [1]),
    "poisson": (None, lambda z, _, y: mp.exp(z) - y * z, TAILS, [0], [0, 7]),
    "gamma": (None, lambda z, _, y: z + y * mp.exp(-z), TAILS, [0], [0.5]),
    "probit": (None, lambda z, _, y: -mp.log(mp.ncdf((2 * y - 1) * z)), TAILS[1:-1], [0], [0, 1]),
    "multinomial": (
        lambda z, b, y: losses.multinomial(jax.numpy.array([z, b, 0]), y),
        multinomial,
        TAILS,
        [0, -50],
        [0, 1],
    ),
    "negative_binomial": (
        lambda z, e, y: losses.negative_binomial(z, y, {"log_alpha": e}),
        negative_binomial,
        [-300, -40, 0, 2, 9],
        [-9, 0, 4],
        [0, 7],
    ),
    "ordinal": (
        lambda z, e, y: losses.ordinal(z, y, {"log_gaps": e[None]}),
        ordinal,
        TAILS,
        [-5, 1],
        [0, 1, 2],
    ),
    "student_t": (
        lambda z, e, y: losses.student_t(3)(z, y, {"log_scale": e}),
        student_t,
        [-1e100, *TAILS],
        [-3, 2],
        [0, 1],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_value_slope_and_curvature_keep_their_digits_in_the_tails(name):
    call, formula, *grids = CASES[name]
    call = call or (lambda z, _, y: getattr(losses, name)(z, y))
    points = np.stack(np.meshgrid(*grids), -1).reshape(-1, 3).astype(float)
    derivatives = call, jax.grad(call), jax.grad(jax.grad(call))
    with jax.enable_x64(True):
        found = np.array(jax.jit(jax.vmap(lambda *a: [d(*a) for d in derivatives]))(*points.T)).T
    with mp.workdps(330):
        exact = [
            list(mp.diffs(lambda z: formula(z, mp.mpf(e), y if y % 1 else int(y)), mp.mpf(z), 2))  # noqa: B023
            for z, e, y in points
        ]
    np.testing.assert_allclose(found, np.array(exact, float), rtol=2e-10, atol=1e-300)


def test_probit_is_accurate_far_beyond_where_its_probability_underflows():
    with jax.enable_x64(True):
        slope, curvature = jax.value_and_grad(jax.grad(losses.probit))(-1e6, 1.0)
    # Mills' ratio: the slope is z + 1/z − …, and so the curvature is 1 − 1/z² + ….
    np.testing.assert_allclose([slope, curvature], [-1e6 - 1e-6, 1 - 1e-12], rtol=1e-15)


def test_negative_binomial_becomes_poisson():
    nearly = losses.negative_binomial(1.5, 4, {"log_alpha": -35})
    assert nearly == pytest.approx(np.exp(1.5) - 6, rel=1e-13)


def test_huber_has_no_half_curvature_at_its_seams():
    huber, z = losses.huber(2), np.array([-1e300, -3, -2, 0, 2, 3])
    with jax.enable_x64(True):
        found = np.array(
            [jax.vmap(d, (0, None))(z, 0.0) for d in (huber, jax.grad(huber), jax.hessian(huber))]
        )
    expected = [[2e300, 4, 2, 0, 2, 4], [-2, -2, -2, 0, 2, 2], [0, 0, 1, 1, 1, 0]]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("poisson", -1),
        ("negative_binomial", -1),
        ("gamma", 0),
        ("probit", 1.5),
        ("multinomial", 0.5),
        ("ordinal", -1),
    ],
)
def test_targets_outside_the_domain_are_refused(name, bad):
    with pytest.raises(ValueError, match=f"{name} loss.*row 3 has {bad}"):
        jaxreg.Problem(getattr(losses, name), K, np.where(K[:, 0] == 3, bad, 1))


def test_a_loss_with_settings_must_be_called_and_then_pickles():
    with pytest.raises(TypeError, match=r"losses\.huber\(\)"):
        jaxreg.fit(losses.huber, K, L)
    with pytest.raises(ValueError, match="df must be positive"):
        losses.student_t(0)
    copied = pickle.loads(pickle.dumps(losses.huber(2)))
    assert (repr(copied), copied(5, 0)) == ("huber(delta=2.0)", 8)


@pytest.mark.slow
@pytest.mark.parametrize("name", losses.BUILT_IN)
def test_the_derivative_checker_passes_it(name):
    found = losses.BUILT_IN[name]
    loss = found if isinstance(found, losses.Loss) else found()
    y = np.array([0, 1, 0, 2, 1, 0, 2, 2])
    problem = jaxreg.Problem(loss, K, y % 2 if loss.classify else y + (name == "gamma"), l2=1)
    jaxreg.testing.assert_derivatives(problem, np.linspace(0.03, 0.2, problem.size))
