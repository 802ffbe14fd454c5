"""Simulated rows, and losses written as a user would write them."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln

import jaxreg


@jaxreg.loss(likelihood=True, mean=jax.nn.sigmoid)
def bernoulli(z, y):
    return jnp.logaddexp(0, z) - y * z


@jaxreg.loss(likelihood=True, mean=jnp.exp, constant=lambda y, _: gammaln(y + 1))
def counts(z, y):
    return jnp.exp(z) - y * z


@jaxreg.loss(likelihood=True, dispersion=True)
def normal(z, y):
    return (z - y) ** 2 / 2


@jaxreg.loss(likelihood=True, dispersion=True, mean=jnp.exp)
def skewed(z, y):
    return z + y * jnp.exp(-z)


@jaxreg.loss(likelihood=True, classes="unordered", outputs=3, mean=jax.nn.softmax)
def choice(z, y):
    return jax.nn.logsumexp(z) - z[y]


@jaxreg.loss(likelihood=True, classes="ordered", extra={"gap": 0.0})
def grade(z, y, extra):
    """An ordered probit of three classes."""
    below = jax.scipy.special.ndtr(jnp.array([0, jnp.exp(extra["gap"])]) - z)
    return -jnp.log(jnp.array([below[0], below[1] - below[0], 1 - below[1]])[y])


@pytest.fixture(scope="session")
def own():
    return SimpleNamespace(
        bernoulli=bernoulli, counts=counts, normal=normal, skewed=skewed, choice=choice, grade=grade
    )


@pytest.fixture(scope="session")
def rows():
    random, n = np.random.default_rng(0), 240
    a, b, g = random.normal(size=n), random.uniform(0.2, 3, n), random.choice(list("pqr"), n)
    z, time = 0.5 * a - 0.4 * np.log(b) + 0.5 * (g == "q"), random.uniform(1, 3, n)
    return pd.DataFrame(
        {"a": a, "b": b, "g": g, "time": time, "site": np.arange(n) % 20}
        | {"w": random.integers(1, 4, n), "event": (z + random.logistic(size=n) > 0) * 1}
        | {"count": random.poisson(time * np.exp(z)), "size": z + random.normal(size=n)}
        | {
            "cost": random.gamma(3, np.exp(z)),
            "kind": np.digitize(z + random.normal(size=n), [0, 1]),
        }
    )


@pytest.fixture(scope="session")
def pair(own, rows):
    """Makes our fit and statsmodels' of a target, given the terms and any weights."""
    sm = pytest.importorskip("statsmodels.api")
    families = {
        "event": (own.bernoulli, sm.families.Binomial()),
        "count": (own.counts, sm.families.Poisson()),
        "size": (own.normal, sm.families.Gaussian()),
        "cost": (own.skewed, sm.families.Gamma(sm.families.links.Log())),
    }

    def make(target, terms="a + b + g", weight_kind=None, frame=rows):
        (loss, family), formula = families[target], f"{target} ~ {terms}"
        ours, theirs = {}, {}
        if weight_kind:
            ours = {"weights": "w", "weight_kind": weight_kind}
            theirs = {"freq_weights" if weight_kind == "counts" else "var_weights": frame["w"]}
        if target == "count":
            theirs["exposure"] = frame["time"]
        peer = sm.GLM.from_formula(formula, frame, family=family, **theirs)
        formula += " + offset(log(time))" * (target == "count")
        start = peer.fit(tol=1e-13).params
        # Newton's method reports the observed information, as jaxreg does.
        peer = peer.fit(start, method="newton", max_start_irls=0, use_t=loss.dispersion)
        return jaxreg.fit(loss, frame, formula=formula, **ours), peer

    return make
