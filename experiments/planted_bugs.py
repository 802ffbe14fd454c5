"""Bugs planted in derivatives written by hand, and which checkers find them.

python -m experiments.planted_bugs [--million]
"""

import argparse
import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads
from scipy import optimize, special
from sklearn.datasets import load_diabetes

import jaxreg
from experiments.report import describe_setup, markdown_table

L2 = 0.5
#: `check_grad` gives a number and no verdict. This share of the gradient's norm, or of 1, fails.
SCIPY_THRESHOLD = 1e-4


class Loss(NamedTuple):
    """A row's loss in JAX, its two derivatives by hand, and its target from disease progression."""

    value: Callable
    slope: Callable
    curvature: Callable
    target: Callable


def _mills(m: np.ndarray) -> np.ndarray:
    return (2 / np.pi) ** 0.5 / special.erfcx(-m / 2**0.5)


LOSSES = {
    "least squares": Loss(
        lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y, lambda z, y: z * 0 + 1, lambda t: t
    ),
    "logistic": Loss(
        lambda z, y: jnp.logaddexp(0, z) - y * z,
        lambda z, y: special.expit(z) - y,
        lambda z, y: special.expit(z) * special.expit(-z),
        lambda t: t > 140,
    ),
    "Poisson": Loss(
        lambda z, y: jnp.exp(z) - y * z,
        lambda z, y: np.exp(z) - y,
        lambda z, y: np.exp(z),
        lambda t: t // 30,
    ),
    "probit": Loss(
        lambda z, y: -jnp.log(jax.scipy.special.erfc(-y * z / 2**0.5) / 2),
        lambda z, y: -y * _mills(y * z),
        lambda z, y: _mills(y * z) * (_mills(y * z) + y * z),
        lambda t: np.where(t > 140, 1, -1),
    ),
    "gamma": Loss(
        lambda z, y: z + y * jnp.exp(-z),
        lambda z, y: 1 - y * np.exp(-z),
        lambda z, y: y * np.exp(-z),
        lambda t: t / 100,
    ),
    "Cauchy": Loss(
        lambda z, y: jnp.log1p((z - y) ** 2),
        lambda z, y: 2 * (z - y) / (1 + (z - y) ** 2),
        lambda z, y: 2 * (1 - (z - y) ** 2) / (1 + (z - y) ** 2) ** 2,
        lambda t: t / 100,
    ),
}


class Model(NamedTuple):
    """A ridge regression. Its derivatives by hand work in the type of its data."""

    loss: Loss
    X: np.ndarray
    y: np.ndarray

    def f(self, w: Any) -> Any:
        return self.misfit(w) + L2 / 2 * w @ w

    def misfit(self, w: Any) -> Any:
        return jnp.sum(self.loss.value(jnp.array(self.X) @ w, jnp.array(self.y)))

    def grad(self, w: np.ndarray) -> np.ndarray:
        w = np.asarray(w, self.X.dtype)
        return self.loss.slope(self.X @ w, self.y) @ self.X + L2 * w

    def hessian(self, w: np.ndarray) -> np.ndarray:
        curvature = self.loss.curvature(self.X @ np.asarray(w, self.X.dtype), self.y)
        return self.X.T * curvature @ self.X + L2 * np.eye(len(w), dtype=self.X.dtype)

    def without_last_row(self) -> "Model":
        return Model(self.loss, self.X[:-1], self.y[:-1])


def _scaled(index: Any, factor: float, array: np.ndarray) -> np.ndarray:
    array[index] *= factor
    return array


def _with_gradient(f: Callable, grad: Callable) -> Callable:
    """`f` with a `custom_jvp` that uses `grad`."""
    custom = jax.custom_jvp(lambda w: f(w))
    custom.defjvp(lambda primals, tangents: (f(*primals), grad(*primals) @ tangents[0]))
    return custom


def _leaky(w: Any) -> Any:
    return jnp.where(w[0] > 1e9, jnp.sqrt(w[0] - 1e9), 0)


SWAP = np.array([1, 0, 2, 3, 4, 5])
#: For each bug, the argument that it spoils, as a function of the model and then the parameters.
BUGS: dict[str, tuple[str, Callable]] = {
    "flipped sign": ("grad", lambda m, w: -m.grad(w)),
    "factor of 2": ("grad", lambda m, w: 2 * m.grad(w)),
    "mean for sum": ("grad", lambda m, w: m.grad(w) / len(m.y)),
    "missing ridge": ("grad", lambda m, w: m.grad(w) - L2 * w),
    "doubled ridge": ("grad", lambda m, w: m.grad(w) + L2 * w),
    "swapped coordinates": ("grad", lambda m, w: m.grad(w)[SWAP]),
    "one entry 0.1% off": ("grad", lambda m, w: _scaled(1, 1.001, m.grad(w))),
    "last row left out": ("grad", lambda m, w: m.without_last_row().grad(w)),
    "a column for a vector": ("grad", lambda m, w: m.grad(w)[:, None]),
    "Hessian: missing identity": ("hessian", lambda m, w: m.hessian(w) - L2 * np.eye(len(w))),
    "Hessian: halved": ("hessian", lambda m, w: m.hessian(w) / 2),
    "Hessian: upper triangle only": ("hessian", lambda m, w: np.triu(m.hessian(w))),
    "Hessian: one entry 0.1% off": ("hessian", lambda m, w: _scaled((1, 1), 1.001, m.hessian(w))),
    "product: diagonal only": ("hvp", lambda m, w, v: np.diag(m.hessian(w)) * v),
    "stop_gradient": ("f", lambda m, w: m.misfit(w) + L2 / 2 * jax.lax.stop_gradient(w) @ w),
    "wrong custom_jvp": ("f", lambda m, w: _with_gradient(m.f, jax.grad(m.misfit))(w)),
    "NaN through where": ("f", lambda m, w: m.f(w) + _leaky(w)),
}


def settings(dtype: type) -> Iterator[tuple[str, Model, np.ndarray]]:
    """Every model, on raw and standardised data, at zero, the optimum and elsewhere."""
    features, progression = load_diabetes(return_X_y=True, scaled=False)
    raw = features[:, :5]
    tables = {"raw": raw, "standardised": (raw - raw.mean(axis=0)) / raw.std(axis=0)}
    for (name, loss), (kind, table) in itertools.product(LOSSES.items(), tables.items()):
        X, y = np.column_stack([table, np.ones(len(table))]), loss.target(progression) * 1.0
        zero = np.zeros(X.shape[1])
        points = {
            "zero": zero,
            "optimum": jaxreg.minimize(Model(loss, X, y).f, zero).params,
            "elsewhere": np.random.default_rng(0).normal(size=len(zero)) / np.abs(X).max(axis=0),
        }
        model = Model(loss, X.astype(dtype), y.astype(dtype))
        for place, w in points.items():
            yield f"{name}, {kind}, {place}", model, w.astype(dtype)


def jaxreg_passes(f: Callable, w: np.ndarray, given: dict[str, Callable]) -> bool:
    report = jaxreg.check_derivatives(f, w, **given)
    if report.verdict.name not in ("RIGHT", "WRONG"):  # not passing is less than catching
        print(report)
    return report.ok


@functools.lru_cache(maxsize=1)
def _compiled(f: Callable) -> tuple[Callable, Callable]:
    return jax.jit(f), jax.jit(jax.grad(f))


def _pairs(f: Callable, given: dict[str, Callable]) -> Iterator[tuple[Callable, Callable]]:
    """For the peers, each function with its claimed derivative. A Hessian is the gradient's."""
    f, autodiff = _compiled(f)
    if "grad" in given or not given:
        yield f, given.get("grad", autodiff)
    if "hessian" in given:
        yield autodiff, given["hessian"]
    if "hvp" in given:
        yield autodiff, lambda w: np.array([given["hvp"](w, v) for v in np.eye(len(w))]).T


def check_grads_passes(f: Callable, w: np.ndarray, given: dict[str, Callable]) -> bool:
    for function, derivative in _pairs(f, given):
        custom = _with_gradient(function, lambda w, d=derivative: jnp.asarray(d(np.array(w))))
        try:
            check_grads(custom, (jnp.array(w),), order=1, modes=["fwd"])
        except (AssertionError, TypeError):
            return False
    return True


def check_grad_passes(f: Callable, w: np.ndarray, given: dict[str, Callable]) -> bool:
    step = np.finfo(w.dtype).eps ** 0.5
    return all(
        optimize.check_grad(function, derivative, w, epsilon=step)
        <= SCIPY_THRESHOLD * max(np.linalg.norm(derivative(w)), 1)
        for function, derivative in _pairs(f, given)
    )


CHECKERS = {
    "jaxreg": jaxreg_passes,
    "check_grads": check_grads_passes,
    "check_grad": check_grad_passes,
}


def variants(model: Model) -> Iterator[tuple[str, bool, Callable, dict[str, Callable]]]:
    """Each variant's name, whether it is right, its function and its derivatives by hand."""
    yield "right gradient", True, model.f, {"grad": model.grad}
    yield "right Hessian", True, model.f, {"hessian": model.hessian}
    yield "JAX's own", True, model.f, {}
    for name, (argument, bug) in BUGS.items() if model.X.dtype == np.float64 else ():
        spoilt = functools.partial(bug, model)
        yield (
            (name, False, spoilt, {})
            if argument == "f"
            else (name, False, model.f, {argument: spoilt})
        )


def time_a_million() -> None:
    """One coordinate in a million is spoilt, in each of three ways."""
    x = np.random.default_rng(0).normal(size=10**6)
    spoilt = np.arange(len(x)) == 123_456
    factors = 1 + 0.01 * spoilt

    def f(x: Any) -> Any:
        return jnp.sum(jnp.log1p(x**2))

    faults: dict[str, tuple[Callable, dict[str, Callable]]] = {
        "grad": (f, {"grad": lambda x: factors * 2 * x / (1 + x**2)}),
        "hvp": (f, {"hvp": lambda x, v: factors * 2 * (1 - x**2) / (1 + x**2) ** 2 * v}),
        "JAX's gradient": (lambda x: f(jnp.where(spoilt, jax.lax.stop_gradient(x), x)), {}),
    }
    rows = []
    for name, (function, given) in faults.items():
        start = time.perf_counter()
        worst = jaxreg.check_derivatives(function, x, **given).findings[name].worst
        rows.append([name, worst[0].name, f"{time.perf_counter() - start:.1f}"])
    print(markdown_table(["spoilt", "blamed", "seconds"], rows))


def score() -> None:
    for dtype in (np.float64, np.float32):
        cases: Counter[tuple[str, bool]] = Counter()
        alarms: Counter[tuple[str, str]] = Counter()
        for setting, model, w in settings(dtype):
            for name, is_right, f, given in variants(model):
                cases[name, is_right] += 1
                for checker, passes in CHECKERS.items():
                    with jax.enable_x64(dtype == np.float64), np.errstate(all="ignore"):
                        passed = passes(f, w, given)
                    alarms[name, checker] += not passed
                    if checker == "jaxreg" and passed != is_right:
                        print(f"jaxreg errs on {name}: {setting}", flush=True)
            jax.clear_caches()
        for title, right in [("false alarms", True), ("bugs caught", False)]:
            rows = [
                [name, count, *(alarms[name, checker] for checker in CHECKERS)]
                for (name, is_right), count in cases.items()
                if is_right == right
            ]
            if rows:
                header = [f"{title}, {dtype.__name__}", "cases", *CHECKERS]
                print(f"\n{markdown_table(header, rows)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true", help="time a million parameters instead")
    run = time_a_million if parser.parse_args().million else score
    print(describe_setup("scipy"))
    run()


if __name__ == "__main__":
    main()
