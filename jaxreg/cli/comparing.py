"""The main job: optimizers compared on one regression."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from jaxreg import losses
from jaxreg.cli.datasets import Dataset
from jaxreg.comparison.compare import compare
from jaxreg.comparison.plots import draw_fit, new_figure
from jaxreg.objectives.problem import Problem
from jaxreg.optimizers.bracketing import Exact
from jaxreg.optimizers.descent import GradientDescent, Newton
from jaxreg.runtime.files import replacing

_CHECKED_DIRECTIONS = 10


def run_comparison(dataset: Dataset, out: Path, l2: float | None, max_steps: int | None) -> None:
    mean, deviation = dataset.X.mean(axis=0), dataset.X.std(axis=0)
    loss = losses.logistic if dataset.classes else losses.squared
    l2 = float(bool(dataset.classes)) if l2 is None else l2
    problem = Problem(loss, (dataset.X - mean) / deviation, dataset.y, l2=l2)
    out.mkdir(parents=True, exist_ok=True)  # before the work, in case it fails
    print(_describe(dataset, l2))
    print(_derivative_line(problem), flush=True)

    # Both losses curve most at the start, so this step is safe everywhere.
    safe_step = 1 / np.linalg.eigvalsh(problem.hessian(problem.default_start()))[-1]
    optimizers = {
        f"fixed step {safe_step:.2g}": GradientDescent(step=safe_step),
        "exact line search": GradientDescent(step=Exact()),
        "newton": Newton(),
    }
    runs = compare(problem, optimizers, max_steps=max_steps)
    print(f"\n{runs}\n")
    written = runs.save(out)
    if dataset.X.shape[1] <= 2:
        coef, intercept = problem.unravel(runs.reference.params)

        def predict(X: np.ndarray) -> np.ndarray:
            z = (X - mean) / deviation @ coef + intercept
            return expit(z) if dataset.classes else z

        figure, axes = new_figure()
        draw_fit(axes, dataset.X, dataset.y, predict, dataset.names, dataset.classes)
        written.append(out / "fit.png")
        with replacing(written[-1]) as scratch:
            figure.savefig(scratch)
    print(f"Wrote {', '.join(path.name for path in written)} to {out}")


def _describe(dataset: Dataset, l2: float) -> str:
    rows, features = dataset.X.shape
    noun = "feature" if features == 1 else "features"
    data = f"Data: {dataset.source}, {rows:,} rows, {features:,} {noun} (standardised)."
    if dataset.constant:
        data += f" Left out as constant: {', '.join(dataset.constant)}."
    if dataset.classes:
        why = "logistic, as there are two labels ({} and {})".format(*dataset.classes)
    else:
        why = "squared, as the target has more than two values"
    return f"{data}\nLoss: {why}; l2 = {l2:g}."


def _derivative_line(problem: Problem) -> str:
    """Central differences along seeded directions, at a seeded point."""
    rng, step = np.random.default_rng(0), 1e-5
    point, *directions = rng.standard_normal((1 + _CHECKED_DIRECTIONS, problem.size))
    point, directions = point / np.sqrt(problem.size), directions / np.sqrt(problem.size)
    errors = []
    for function, derivative in (problem.value, problem.grad), (problem.grad, problem.hessian):
        changes = [function(point + step * v) - function(point - step * v) for v in directions]
        exact = directions @ derivative(point)
        errors.append(np.abs(np.array(changes) / (2 * step) - exact).max() / np.abs(exact).max())
    return (
        "JAX's derivatives match finite differences to a relative "
        "{:.0e} (gradient) and {:.0e} (Hessian).".format(*errors)
    )
