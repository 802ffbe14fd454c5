"""The problem that every kind of storage is tried on. Worker processes import this too."""

import numpy as np
from scipy.special import expit

import jaxreg

OPTIMIZERS = {"default": None, "newton": jaxreg.Newton(), "lbfgs": jaxreg.LBFGS()}
ROWS = 20_011  # enough for the default to draw a sample, and no multiple of 2 or 4


def table():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((ROWS, 3)) * [1, 5, 0.2] + [0, 20, 0]
    X[generator.random(ROWS) < 0.7, 2] = 0
    y = generator.random(ROWS) < expit(X @ [1, 0.1, -3] - 2)
    return X, y.astype(float)


def answer(X, y, optimizer):
    fit = jaxreg.fit(jaxreg.losses.logistic, X, y, optimizer=OPTIMIZERS[optimizer])
    errors = {kind: np.sqrt(np.diag(fit.covariance(kind))) for kind in ("model", "sandwich")}
    found = {"params": fit.params, "rows": fit.rows, "aic": fit.summary().aic, **errors}
    return {name: np.asarray(value).tolist() for name, value in found.items()}
