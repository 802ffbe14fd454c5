"""What every optimizer must do."""

import dataclasses

import jax
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import LBFGS, Armijo, Exact, GradientDescent, Newton, Status, Wolfe
from tests.references import HeavyBall, K, Y, logistic_by_irls

OPTIMIZERS = {
    "default": None,
    "fixed step": GradientDescent(0.1),
    "schedule": GradientDescent(lambda k: 0.1 + 0.1 / (1 + k)),
    "exact": GradientDescent(Exact()),
    "armijo": GradientDescent(Armijo()),
    "wolfe": GradientDescent(Wolfe()),
    "newton": Newton(),
    "undamped newton": Newton(1.0),
    "lbfgs": LBFGS(),
    "bfgs": jaxreg.BFGS(),
    "conjugate gradient": jaxreg.ConjugateGradient(),
    "barzilai-borwein": jaxreg.BarzilaiBorwein(),
    "heavy ball": jaxreg.HeavyBall(0.1, 0.5),
    "nesterov": jaxreg.Nesterov(),
    "fista": jaxreg.FISTA(0.1),
    "newton-cg": jaxreg.NewtonCG(),
    "trust region": jaxreg.TrustRegion(),
    "steihaug": jaxreg.TrustRegion(exact=False),
    "gauss-newton": jaxreg.GaussNewton(),
    "levenberg-marquardt": jaxreg.LevenbergMarquardt(),
    "proximal newton": jaxreg.ProximalNewton(),
    "sgd on all rows": jaxreg.SGD(0.1, batch_size=8),
    "svrg": jaxreg.SVRG(0.05, batch_size=2),
    "optax": jaxreg.Optax(optax.sgd, learning_rate=0.1, momentum=0.5),
    "written outside": HeavyBall(0.1, 0.5),
}
X = K / 4


def test_every_exported_optimizer_is_listed():
    exported = {getattr(jaxreg, name) for name in jaxreg.__all__}
    classes = {c for c in exported if isinstance(c, type) and issubclass(c, jaxreg.Optimizer)}
    assert classes - {type(o) for o in OPTIMIZERS.values()} == {jaxreg.Optimizer, jaxreg.Descent}


@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_contract(optimizer, compilations):
    def solve(l2=1, **options):
        problem = jaxreg.Problem(jaxreg.losses.logistic, X, Y, l2=l2)
        return jaxreg.minimize(problem, optimizer=optimizer, history=True, **options)

    result = solve()
    assert result.converged
    np.testing.assert_allclose(result.params, logistic_by_irls(X, Y, 1), rtol=1e-6)
    assert (type(result.params), type(result.value), type(result.steps)) == (np.ndarray, float, int)

    history = result.history
    assert {len(column) for column in jax.tree.leaves(history)} == {result.steps + 1}
    np.testing.assert_array_equal(history.params[-1], result.params)
    assert np.all(np.diff(history.passes) > 0)
    assert history.passes[-1] == result.passes
    if optimizer and optimizer.searches() and not isinstance(optimizer, jaxreg.BarzilaiBorwein):
        assert np.all(np.diff(history.value) <= 0)

    with compilations() as compiled:
        assert solve(x0=logistic_by_irls(X, Y, 1)).steps == 0
        cut_short = solve(max_steps=1)
        assert (cut_short.status, cut_short.steps) == (Status.MAX_STEPS, 1)
        np.testing.assert_allclose(solve(l2=2).params, logistic_by_irls(X, Y, 2), rtol=1e-6)
        np.testing.assert_array_equal(solve().params, result.params)
    assert compiled == []

    if optimizer is not None and dataclasses.fields(optimizer):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(optimizer, dataclasses.fields(optimizer)[0].name, 1)
