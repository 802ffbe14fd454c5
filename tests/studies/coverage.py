"""Data with a known slope, and how often intervals hold it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import expit, stdtrit

import jaxreg
from jaxreg import losses

SLOPE = 0.5
HUBER, MEDIAN, UPPER_DECILE = losses.huber(), losses.quantile(0.5), losses.quantile(0.9)


def bare_squared(z, y):
    return (z - y) ** 2


def bare_logistic(z, y):
    return jnp.logaddexp(0, z) - y * z


def log_cosh(z, y):
    return jnp.logaddexp(z - y, y - z)


def kinked_square(z, y):
    return jnp.abs(z - y) + (z - y) ** 2 / 400


def skewed(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """Lognormal x, and noise of variance x."""
    x = random.lognormal(size=rows)
    return {"X": x[:, None], "y": SLOPE * x + np.sqrt(x) * random.normal(size=rows)}


def clustered(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """Clusters of 20 rows, which share half the variance of x and of the noise."""
    clusters = np.arange(rows) // 20
    x, noise = random.normal(size=(2, rows // 20))[:, clusters] + random.normal(size=(2, rows))
    return {"X": x[:, None], "y": SLOPE * x + noise, "clusters": clusters}


def survey(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """Ones are sampled four times as often as zeros, and each row stands for thousands."""
    x = random.normal(size=20 * rows)
    y = random.random(len(x)) < expit(SLOPE * x - 1)
    chances = np.where(y, 4, 1) * random.lognormal(sigma=0.5, size=len(x))
    picks = random.choice(len(x), rows, replace=False, p=chances / chances.sum())
    return {"X": x[picks, None], "y": y[picks], "weights": 1e4 / chances[picks]}


def trials(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """Each row is the share of successes in 5 to 50 trials."""
    x, counts = random.normal(size=rows), random.integers(5, 51, rows)
    shares = random.binomial(counts, expit(SLOPE * x)) / counts
    return {"X": x[:, None], "y": shares, "weights": counts}


def noisy(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """Three columns, and noise 100 times as wide as the loss's curved part."""
    X = random.normal(size=(rows, 3))
    return {"X": X, "y": SLOPE * X[:, 0] + 100 * random.normal(size=rows)}


def one_noisy_group(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """The slope is that of a quarter of the rows, which alone have such noise."""
    x = np.arange(rows) % 4 == 0
    return {"X": x[:, None], "y": SLOPE * x + np.where(x, 100, 1) * random.normal(size=rows)}


def fanning(random: np.random.Generator, rows: int) -> dict[str, Any]:
    """Heavy-tailed noise that grows with x, and has its upper decile at zero."""
    x, noise = random.uniform(0, 2, rows), random.standard_t(3, rows) - stdtrit(3, 0.9)
    return {"X": x[:, None], "y": SLOPE * x + (0.5 + x) * noise}


class Case(NamedTuple):
    loss: Any
    draw: Callable[[np.random.Generator, int], dict[str, Any]]
    few_rows: int
    #: A loss with kinks has no plain sandwich.
    is_smooth: bool = True


CASES = {
    "Skewed and heteroscedastic, a bare squared loss": Case(bare_squared, skewed, 20),
    "Clusters of 20 rows, `squared`": Case(losses.squared, clustered, 200),
    "Survey weights, `logistic`": Case(losses.logistic, survey, 100),
    "Grouped trials, a bare logistic loss": Case(bare_logistic, trials, 12),
    "Residuals of 100, `huber()`": Case(HUBER, noisy, 50),
    "Residuals of 100, a bare log cosh": Case(log_cosh, noisy, 50),
    "Residuals of 100 in one group, `huber()`": Case(HUBER, one_noisy_group, 60),
    "Residuals of 100, the median": Case(MEDIAN, noisy, 50, False),
    "Skewed and heteroscedastic, the median": Case(MEDIAN, skewed, 50, False),
    "Clusters of 20 rows, the median": Case(MEDIAN, clustered, 400, False),
    "Fanning out, the upper decile": Case(UPPER_DECILE, fanning, 100, False),
    "Residuals of 100, a bare kink plus a square": Case(kinked_square, noisy, 50, False),
}


def coverage(case: Case, rows: int, repeats: int) -> np.ndarray:
    """The shares of default and any sandwich intervals that cover. A blank interval does not."""
    random, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        fit = jaxreg.fit(case.loss, **case.draw(random, rows))
        summaries = map(fit.summary, [None, "sandwich"][: 1 + case.is_smooth])
        covered.append([summary.lower[0] <= SLOPE <= summary.upper[0] for summary in summaries])
    return np.mean(covered, axis=0)
