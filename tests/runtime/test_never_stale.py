"""Whatever a function reads, a compiled program follows it; and none keeps its data alive."""

import argparse
import dataclasses
import gc
import multiprocessing
import types
import warnings
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.references import K, L

TARGET = 1.0


@dataclasses.dataclass(slots=True)
class Slots:
    q: float


def attribute(holder):
    return lambda: holder.q, lambda q: setattr(holder, "q", q)


def item(holder, key):
    return lambda: holder[key], lambda q: holder.__setitem__(key, q)


def in_another_module():
    module = types.ModuleType("settings")
    module.table = {"q": 1.0}
    return lambda: module.table["q"], lambda q: module.table.update(q=q)


def on_a_function():
    def holder():
        return holder.q

    holder.q = 1.0
    return holder, lambda q: setattr(holder, "q", q)


def whole_array():
    array = np.ones(3)
    return lambda: jnp.mean(array), lambda q: array.fill(q)


SETTINGS = {
    "namespace": lambda: attribute(argparse.Namespace(q=1.0)),
    "slots": lambda: attribute(Slots(1.0)),
    "class": lambda: attribute(type("Config", (), {"q": 1.0})),
    "series": lambda: item(pd.Series({"q": 1.0}), "q"),
    "another module": in_another_module,
    "function attribute": on_a_function,
    "array": whole_array,
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_loss_follows_its_settings(setting):
    read, write = SETTINGS[setting]()

    def loss(z, y):
        return (z - read() * y) ** 2

    problem = jaxreg.Problem(loss, K, 2 * K[:, 0])
    assert jaxreg.fit(loss, K, 2 * K[:, 0]).coef[0] == pytest.approx(2)
    write(3.0)
    assert jaxreg.fit(loss, K, 2 * K[:, 0]).coef[0] == pytest.approx(6)
    assert jaxreg.minimize(problem).params[0] == pytest.approx(6)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jitted"])
def test_a_function_follows_a_global(monkeypatch, wrap):
    f = wrap(lambda x: (x - TARGET) ** 2)
    assert jaxreg.minimize(f, 0).params == pytest.approx(1)
    monkeypatch.setitem(globals(), "TARGET", 2.0)
    assert jaxreg.minimize(f, 0).params == pytest.approx(2)


def test_a_function_follows_a_setting_among_its_arguments():
    config, f = Slots(1.0), lambda x, config: (x - config.q) ** 2
    for config.q in 1.0, 2.0:
        assert jaxreg.minimize(f, 0, args=(config,)).params == pytest.approx(config.q)


def test_a_model_and_its_predictions_follow_their_settings():
    config = Slots(1.0)

    def model(slope, x):
        return config.q * slope * x

    for config.q in 1.0, 2.0:
        fit = jaxreg.fit(jaxreg.losses.squared, K[:, 0], 6 * K[:, 0], model=model, init=1.0)
        assert fit.params == pytest.approx(6 / config.q)
        assert_allclose(fit.predict([1.0]), 6)


def test_a_custom_rule_follows_its_settings():
    config = Slots(1.0)
    identity = jax.custom_jvp(lambda z: z)
    identity.defjvp(lambda primals, tangents: (primals[0], config.q * tangents[0]))
    problem = jaxreg.Problem(lambda z, y: identity(z) * y, K, L)
    for config.q in 1.0, 2.0:
        assert_allclose(problem.grad([1, 1]), config.q * np.array([K[:, 0] @ L, L.sum()]))


def own_class(config):
    class Own(jaxreg.Optimizer):
        def step(self, objective, point, state):
            return objective.at(point.params - config.q * point.grad), state

    return Own()


@pytest.mark.parametrize(
    "build",
    [
        own_class,
        lambda config: jaxreg.GradientDescent(lambda step: config.q),
        lambda config: jaxreg.Optax(optax.sgd(lambda step: config.q)),
    ],
    ids=["class", "schedule", "optax"],
)
def test_an_optimizer_follows_its_settings(build, compilations):
    config = Slots(0.25)
    optimizer = build(config)

    def after_one_step():
        return jaxreg.minimize(lambda x: x**2 / 2, 1.0, optimizer=optimizer, max_steps=1).params

    for config.q in 0.25, 0.5:
        assert after_one_step() == pytest.approx(1 - config.q)
    with compilations() as compiled:
        after_one_step()
    assert compiled == []


def test_captured_data_shares_one_program_and_is_not_kept(compilations):
    def mean_of(seed):
        data = np.random.default_rng(seed).normal(size=1000)
        found = jaxreg.minimize(lambda x: jnp.sum((x - data) ** 2), 0.0, optimizer=jaxreg.Newton())
        assert found.params == pytest.approx(data.mean())
        return weakref.ref(data)

    first = mean_of(0)
    with compilations() as compiled:
        second = mean_of(1)
    gc.collect()
    assert (compiled, first(), second()) == ([], None, None)


def test_a_loss_with_a_side_effect_compiles_once(compilations):
    calls = []

    def loss(z, y):
        calls.append(1)
        return jnp.logaddexp(0, z) - y * z

    jaxreg.fit(loss, K, L / 20)
    with compilations() as compiled:
        jaxreg.fit(loss, -K, L / 30)
    assert compiled == []


def fit_in_a_child(answers):
    try:
        jaxreg.fit(jaxreg.losses.squared, K, L)
    except RuntimeError as error:
        answers.put(str(error))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_is_told_to_spawn():
    jaxreg.fit(jaxreg.losses.squared, K, L)
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=fit_in_a_child, args=(answers,), daemon=True)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    assert "spawn" in answers.get(timeout=30)


def test_a_rule_given_by_defjvps_follows_its_variables():
    settings = {"slope": 1.0}
    scaled = jax.custom_jvp(lambda z: z)
    scaled.defjvps(lambda change, result, z: settings["slope"] * change)
    for settings["slope"] in 1.0, 3.0:
        problem = jaxreg.Problem(lambda z, y: scaled(z), [[1.0]], [0.0], intercept=False)
        assert problem.grad([0.5]) == [settings["slope"]]


@pytest.mark.parametrize("wrap", [float, np.array])
def test_a_fit_does_not_predict_with_a_changed_function(wrap):
    X, y, k = np.arange(6.0)[:, None], np.array([0, 1, 0, 0, 1, 1]), wrap(1.0)

    def logistic(z, y):
        return jnp.logaddexp(0, k * z) - y * k * z

    scaled = jaxreg.loss(mean=lambda z: k * z)(lambda z, y: (k * z - y) ** 2)
    curve = {"model": lambda p, x: k * p * x[0], "init": 1.0}
    predictions = [
        jaxreg.fit(logistic, X, y).predict_proba,
        jaxreg.fit(scaled, X, y).predict,
        jaxreg.fit(jaxreg.losses.squared, X, y, **curve).predict,
    ]
    before, k = [predict(X) for predict in predictions], wrap(3.0)
    for predict in predictions:
        with pytest.raises(ValueError, match="has changed since the fit"):
            predict(X)
    k = wrap(1.0)
    for predict, expected in zip(predictions, before, strict=True):
        np.testing.assert_array_equal(predict(X), expected)
