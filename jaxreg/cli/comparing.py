"""`jaxreg compare`: optimizers on a regression, a test problem or the whole suite."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxreg
from jaxreg.cli import choices
from jaxreg.cli.console import counted, in_command_terms, say
from jaxreg.cli.dense_data import DenseData
from jaxreg.comparison.plots import draw_fit
from jaxreg.comparison.results import Comparison
from jaxreg.figures import new_figure
from jaxreg.losses.facts import RowLoss
from jaxreg.objectives.problem import Problem
from jaxreg.reading.table import listed
from jaxreg.suite import Case

_CHECKED_ROWS, _CHECKED_COLUMNS = 1000, 6
_SWEPT_MULTIPLES = np.geomspace(0.01, 100, 33)


class Bench(NamedTuple):
    """The command's options that apply to every kind of problem."""

    out: Path
    optimizers: list[str]
    sweep: bool
    tune: bool
    holdout: float | None
    options: dict[str, Any]

    def on_data(self, data: DenseData, l2: float | None, l1: float) -> None:
        loss, y, classes, _ = data.target
        held = _held_out(y, bool(classes), self.holdout)
        # Held-out rows have no say in the units either.
        mean, deviation = data.X[~held].mean(axis=0), data.X[~held].std(axis=0)
        deviation += deviation == 0
        l2 = float(bool(classes)) if l2 is None else l2
        X = (data.X - mean) / deviation
        with in_command_terms(data.place):
            problem, metrics = Problem(loss, X, y, l2=l2, l1=l1), {}
        if held.any():
            metrics["held-out loss"] = problem.varied(weights=held / held.sum(), l2=0, l1=0).value
            problem = Problem(loss, X[~held], y[~held], l2=l2, l1=l1)
        say(_describe(data, l2, l1))
        if held.any():
            say(f"{counted(int(held.sum()), 'row')} are held out; their mean loss is scored.")
        say(_derivative_line(loss, X, y, l2))
        usual = ["fista", "proximal-newton"] if l1 else ["fixed-step", "exact-search", "newton"]
        runs, figures = self._compare(Case(data.source, problem), usual, metrics), {}
        if data.X.shape[1] <= 2 and problem.data.outputs is None and not loss.classes:
            coef, intercept = problem.unravel(runs.reference.params)[:2]
            # A bare loss declares no mean; with two classes, take its z as the log-odds.
            to_mean = loss.mean or (
                jax.nn.sigmoid if classes and not loss.quadratic else np.asarray
            )

            def predict(X: np.ndarray) -> np.ndarray:
                return np.asarray(to_mean((X - mean) / deviation @ coef + intercept))

            figures["fit"], axes = new_figure()
            draw_fit(axes, data.X, y, predict, data.names, classes)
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

    def _compare(self, case: Case, usual: list[str], metrics: Any = None) -> Comparison:
        safe_step = functools.cache(lambda: choices.safe_step(case.f, case.x0, case.args))
        options = {"x0": case.x0, "args": case.args, "metrics": metrics, **self.options}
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
        make = choices.tuned if self.tune else choices.optimizer
        entrants = {name: make(name, safe_step) for name in self.optimizers or usual}
        self.out.mkdir(parents=True, exist_ok=True)  # before the work, in case it fails
        return entrants

    def _announce(self, written: list[Path]) -> None:
        print(f"Wrote to {self.out}: {', '.join(path.name for path in written)}")


def _held_out(y: np.ndarray, has_classes: bool, share: float | None) -> np.ndarray:
    """A mask of seeded random rows. One row of each class stays."""
    order = np.random.default_rng(0).permutation(len(y))
    if has_classes:
        order = np.delete(order, np.unique(y[order], return_index=True)[1])
    held = np.isin(np.arange(len(y)), order[: round((share or 0) * len(y))])
    if share and (held.all() or not held.any()):
        raise ValueError(f"--holdout {share:g} leaves no rows to fit, or none to score.")
    return held


def _describe(data: DenseData, l2: float, l1: float) -> str:
    rows, features = data.X.shape
    size = f"Data: {data.source}, {rows:,} rows, {counted(features, 'feature')} (standardised)."
    if data.constant:
        size += f" Left out as constant: {listed(data.constant)}."
    loss = f"{data.target.describe()}; l2 = {l2:g}" + (f", l1 = {l1:g}." if l1 else ".")
    return "\n".join(filter(None, [data.description, size, loss]))


def _derivative_line(loss: RowLoss, X: np.ndarray, y: np.ndarray, l2: float) -> str:
    """The check of the smooth part, on a part of the data: a loss is the same on all of it."""
    rows = slice(None, None, -(-len(X) // _CHECKED_ROWS))
    problem = Problem(loss, X[rows, :_CHECKED_COLUMNS], y[rows], l2=l2)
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
