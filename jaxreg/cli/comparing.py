"""`jaxreg compare`: optimizers on a regression, a test problem or the whole suite."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxreg
from jaxreg.cli import choices
from jaxreg.cli.datasets import Dataset
from jaxreg.comparison.plots import draw_fit
from jaxreg.comparison.results import Comparison
from jaxreg.figures import new_figure
from jaxreg.losses import RowLoss
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.task import Task
from jaxreg.suite import Case

_CHECKED_ROWS = 1000
_SWEPT_MULTIPLES = np.geomspace(0.01, 100, 33)


class Bench(NamedTuple):
    """The command's options that apply to every kind of problem."""

    out: Path
    optimizers: list[str]
    sweep: bool
    options: dict[str, Any]

    def on_data(self, dataset: Dataset, loss_name: str | None, l2: float | None, l1: float) -> None:
        mean, deviation = dataset.X.mean(axis=0), dataset.X.std(axis=0)
        chosen = loss_name or ("logistic" if dataset.classes else "squared")
        l2 = float(bool(dataset.classes)) if l2 is None else l2
        X = (dataset.X - mean) / deviation
        problem = Problem(choices.loss(chosen), X, dataset.y, l2=l2, l1=l1)
        print(_describe(dataset, loss_name, l2, l1))
        print(_derivative_line(problem.loss, X, dataset.y, l2), flush=True)
        usual = ["fista", "proximal-newton"] if l1 else ["fixed-step", "exact-search", "newton"]
        runs, figures = self._compare(Case(dataset.source, problem), usual), {}
        if dataset.X.shape[1] <= 2:
            coef, intercept = problem.unravel(runs.reference.params)
            # A bare loss declares no mean; with two classes, take its z as the log-odds.
            log_odds = dataset.classes and chosen != "squared"
            to_mean = problem.loss.mean or (jax.nn.sigmoid if log_odds else np.asarray)

            def predict(X: np.ndarray) -> np.ndarray:
                return np.asarray(to_mean((X - mean) / deviation @ coef + intercept))

            figures["fit"], axes = new_figure()
            draw_fit(axes, dataset.X, dataset.y, predict, dataset.names, dataset.classes)
        self._announce(runs.save(self.out, figures))

    def on_case(self, case: Case) -> None:
        print(f"Problem: {case.name}.", flush=True)
        self._announce(self._compare(case, ["exact-search", "lbfgs", "newton"]).save(self.out))

    def on_suite(self) -> None:
        def no_step() -> float:
            raise ValueError(
                "No one step size suits the whole suite; choose optimizers that search."
            )

        if self.sweep:
            no_step()
        optimizers = self._entrants(["lbfgs", "newton"], no_step)
        cases = jaxreg.suite.standard()
        print(f"Suite: {len(cases)} problems. Compiling for each takes some seconds.", flush=True)
        runs = jaxreg.compare_suite(cases, optimizers, **self.options)
        print(f"\n{runs}\n")
        self._announce(runs.save(self.out))

    def _compare(self, case: Case, usual: list[str]) -> Comparison:
        safe_step = functools.cache(lambda: _safe_step(case))
        options = {"x0": case.x0, "args": case.args, **self.options}
        runs: Comparison
        if self.sweep:
            if self.optimizers:
                raise ValueError(
                    "--sweep varies gradient descent's step, so it takes no --optimizer."
                )
            steps = safe_step() * _SWEPT_MULTIPLES
            runs = jaxreg.sweep(case.f, jaxreg.GradientDescent, steps, **options)
        else:
            runs = jaxreg.compare(case.f, self._entrants(usual, safe_step), **options)
        print(f"\n{runs}\n")
        return runs

    def _entrants(self, usual: list[str], safe_step: Callable[[], float]) -> dict[str, Any]:
        entrants = {name: choices.optimizer(name, safe_step) for name in self.optimizers or usual}
        self.out.mkdir(parents=True, exist_ok=True)  # before the work, in case it fails
        return entrants

    def _announce(self, written: list[Path]) -> None:
        print(f"Wrote to {self.out}: {', '.join(path.name for path in written)}")


def _safe_step(case: Case) -> float:
    """One over the largest curvature at the start, where the built-in losses curve most."""
    if isinstance(case.f, Problem):
        hessian = case.f.hessian(case.f.default_start() if case.x0 is None else case.x0)
    else:
        with full_precision():
            task = Task.of(case.f, case.x0, case.args, None)
            hessian = np.asarray(jax.jit(task.smooth.hessian)(task.start))
    largest = np.abs(np.linalg.eigvalsh(hessian)).max() if np.isfinite(hessian).all() else 0
    if not largest:
        raise ValueError(
            "No curvature at the start to set a fixed step by; choose optimizers that search."
        )
    return float(1 / largest)


def _describe(dataset: Dataset, loss_name: str | None, l2: float, l1: float) -> str:
    rows, features = dataset.X.shape
    noun = "feature" if features == 1 else "features"
    data = f"Data: {dataset.source}, {rows:,} rows, {features:,} {noun} (standardised)."
    if dataset.constant:
        data += f" Left out as constant: {', '.join(dataset.constant)}."
    if loss_name:
        coding = ", with {} as 0 and {} as 1".format(*dataset.classes) if dataset.classes else ""
        loss = loss_name + coding
    elif dataset.classes:
        loss = "logistic, as there are two labels ({} and {})".format(*dataset.classes)
    else:
        loss = "squared, as the target has more than two values"
    return f"{data}\nLoss: {loss}; l2 = {l2:g}" + (f", l1 = {l1:g}." if l1 else ".")


def _derivative_line(loss: RowLoss, X: np.ndarray, y: np.ndarray, l2: float) -> str:
    """The check of the smooth part, on rows spread through the data: a loss is the same on all."""
    rows = slice(None, None, -(-len(X) // _CHECKED_ROWS))
    problem = Problem(loss, X[rows], y[rows], l2=l2)
    # Not at zero, where the fits never start and many sound formulas have a tie.
    point = np.random.default_rng(0).standard_normal(problem.size) / problem.size
    if not np.isfinite(problem.value(point)):
        return "JAX's derivatives were not checked: the loss is not finite near zero."
    report = jaxreg.check_derivatives(problem, point)
    if not report.ok:
        return f"Derivative check: {report}"
    return (
        "JAX's derivatives agree with finite differences within a relative "
        "{:.0e} (gradient) and {:.0e} (Hessian)."
    ).format(*(finding.resolution for finding in report.findings.values()))
