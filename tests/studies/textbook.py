"""The textbook's worked values and pictures."""

from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

import jaxreg
from jaxreg.comparison.plots import draw_fit
from jaxreg.figures import new_figure
from jaxreg.losses import logistic, squared


class Value(NamedTuple):
    name: str
    known: str
    found: float

    def agrees(self) -> bool:
        """To one unit in the last known digit."""
        last_digit = 10.0 ** -len(self.known.partition(".")[2])
        return abs(self.found - float(self.known)) <= last_digit


def labelled(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(path)
    return table[:, :-1], table[:, -1]


def bundled_values() -> list[Value]:
    X, y = load_breast_cancer(return_X_y=True)
    train_X, test_X, train_y, test_y = train_test_split(X, y, test_size=0.2, random_state=666)
    score = r2_score(test_y, jaxreg.fit(squared, train_X, train_y).predict(test_X))
    rate = jaxreg.directional_derivative(lambda p: p[0] * jnp.exp(2 * p[1]), [1, 0], [1, -1])
    return [
        Value("x·exp(2y) at (1, 0) along (1, −1)", "-0.7071067812", rate),
        Value("breast cancer, least squares: test R²", "0.7663914412", score),
        Value(
            "breast cancer, l2=1: minimum",
            "53.794611230483",
            jaxreg.fit(logistic, X, y, l2=1).value,
        ),
    ]


def textbook_values(data: Path) -> list[Value]:
    problem = jaxreg.Problem(logistic, *labelled(data / "mlia/testSet.txt"))
    ascent = jaxreg.minimize(
        problem, np.ones(3), optimizer=jaxreg.GradientDescent(1e-3), max_steps=500
    )
    best = jaxreg.minimize(problem, tol=1e-10)
    line = jaxreg.fit(squared, *labelled(data / "mlia/ex0.txt"), intercept=False)
    results = [
        (
            "testSet, 500 fixed steps",
            ascent,
            ["0.48007329", "-0.61684820", "4.12414349", "18.6222"],
        ),
        ("testSet, minimised", best, ["1.25358296", "-2.00267269", "14.75214744", "9.3157605689"]),
    ]
    return [
        *(
            Value(f"{name}: {part}", known, found)
            for name, result, figures in results
            for part, known, found in zip(
                ("w₁", "w₂", "b", "loss"), figures, (*result.params, result.value), strict=True
            )
        ),
        Value("ex0: intercept", "3.00774324", line.coef[0]),
        Value("ex0: slope", "1.69532264", line.coef[1]),
    ]


def draw_pictures(data: Path, path: Path) -> None:
    figure, (line, boundary, sigmoid, labels) = new_figure(4, width=4.2)
    X, y = labelled(data / "mlia/ex0.txt")
    draw_fit(line, X[:, 1:], y, jaxreg.fit(squared, X[:, 1:], y).predict, ["x", "y"])
    X, y = labelled(data / "mlia/testSet.txt")
    draw_fit(boundary, X, y, jaxreg.fit(logistic, X, y).predict, ["x₁", "x₂", "class"], ["0", "1"])

    z = np.linspace(-8, 8, 200)
    sigmoid.plot(z, logistic.mean(z))
    sigmoid.set(title="The sigmoid", xlabel="z", ylabel="σ(z)")

    X = X[:, 1:]
    draw_fit(labels, X, y, jaxreg.fit(logistic, X, y).predict, ["x₂", "class"], ["0", "1"])
    ends = np.array([X.min(axis=0), X.max(axis=0)])
    labels.plot(ends, jaxreg.fit(squared, X, y).predict(ends), "k--")
    labels.legend(labels.lines, ["logistic", "least squares"])
    labels.set_title("A line and a logistic curve")
    figure.savefig(path)
