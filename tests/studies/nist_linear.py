"""NIST's linear regressions, beside what exact arithmetic makes of their float64 inputs."""

import re
from pathlib import Path
from typing import NamedTuple

import mpmath
import numpy as np

import jaxreg

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NAMES += [f"Wampler{number}" for number in range(1, 6)]


class Digits(NamedTuple):
    """Correct digits of the worst entry."""

    coefficients: float
    limit: float
    #: Where the certified ones are 0, these are counted against the size of the coefficients.
    standard_errors: float


def digits(data: Path, name: str) -> Digits:
    text = (data / "nist/linear" / f"{name}.dat").read_text()
    certified, errors = np.loadtxt(re.findall(r"^\s+B\d+ (.*)$", text, re.MULTILINE), ndmin=2).T
    table = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
    X, y, intercept = table[:, 1:], table[:, 0], not name.startswith("NoInt")
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified) + 1 - intercept)
    certified, errors = np.roll(certified, -1), np.roll(errors, -1)  # NIST's intercept is first
    with mpmath.workdps(100):
        A = mpmath.matrix(np.column_stack([X, np.ones((len(X), int(intercept)))]))
        exact = np.array(list(mpmath.lu_solve(A.T * A, A.T * mpmath.matrix(y))), float)

    def correct(found: np.ndarray, expected: np.ndarray) -> float:
        size = np.where(expected == 0, certified, expected)
        return -np.log10(max(np.abs((found - expected) / size).max(), 1e-15))

    fit = jaxreg.fit(jaxreg.losses.squared, X, y, intercept=intercept)
    found_errors = fit.summary().std_error
    return Digits(
        correct(fit.params, certified), correct(exact, certified), correct(found_errors, errors)
    )
