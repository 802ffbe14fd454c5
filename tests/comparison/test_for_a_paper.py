"""Metrics, equal budgets, tuning, and what a paper takes from a comparison."""

import csv
import time

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from sklearn.linear_model import Ridge

import jaxreg

pytestmark = pytest.mark.slow  # most of these compile a program of their own

RNG = np.random.default_rng(0)
X = RNG.normal(size=(64, 3)) * [1, 2, 3]
Y = X @ [1, -1, 0.5] + RNG.normal(size=64)
PROBLEM = jaxreg.Problem(jaxreg.losses.squared, X, Y, l2=1.0, intercept=False)
SOLUTION = Ridge(fit_intercept=False).fit(X, Y).coef_
CURVATURES = np.linalg.eigvalsh(X.T @ X) + 1
NAME = r"50% & $x_1$ \input{a}"


def distance(params):
    return np.linalg.norm(params - SOLUTION)


@pytest.fixture(scope="module")
def runs():
    entrants = {
        NAME: jaxreg.SVRG(2e-4, 8),
        "descent": jaxreg.Tuned(
            jaxreg.GradientDescent, np.array([0.2, 1, 1.7, 3]) / CURVATURES[-1]
        ),
        "scipy": jaxreg.SciPy("CG"),
        "default": None,
    }
    return jaxreg.compare(
        PROBLEM, entrants, seeds=range(3), max_passes=12, metrics={"=d": distance}
    )


def test_every_step_of_every_entrant_is_scored(runs):
    for trials in runs.trials.values():
        for history in (run.history for run in trials):
            np.testing.assert_allclose(history.metrics["=d"], [*map(distance, history.params)])


def test_the_budget_is_used_and_never_exceeded(runs):
    assert [runs[name].passes for name in (NAME, "descent")] == [10, 12]  # 1 + 3 for each epoch
    assert runs["scipy"].passes <= 12
    assert runs[NAME].status == jaxreg.Status.MAX_STEPS


def test_tuning_finds_the_step_that_theory_gives(runs):
    def gap(step):
        errors = np.linalg.eigh(X.T @ X)[1].T @ SOLUTION * (1 - step * CURVATURES) ** 11
        return CURVATURES @ errors**2

    assert runs.tuned == {"descent": min(np.array([0.2, 1, 1.7, 3]) / CURVATURES[-1], key=gap)}
    assert f"{runs.tuned['descent']:.4g}" in str(runs)
    assert "at an end of its values" not in str(runs)


def test_of_those_that_converge_the_cheapest_wins_and_an_edge_is_reported():
    tuned = jaxreg.Tuned(jaxreg.GradientDescent, np.array([0.1, 0.5]) / CURVATURES[-1])
    runs = jaxreg.compare(PROBLEM, {"descent": tuned})
    assert runs.tuned["descent"] == tuned.values[1]
    assert "descent did best at an end of its values" in str(runs)


def test_a_slow_metric_is_off_the_clock():
    metrics = {"slow": lambda params: time.sleep(0.2) or 0}
    entrants = {"descent": jaxreg.GradientDescent(1e-4), "default": None}
    runs = jaxreg.compare(PROBLEM, entrants, max_steps=1, metrics=metrics)
    assert all(run.seconds < 0.2 for run in runs.values())


def test_metrics_get_the_users_pytree_at_any_size():
    entrants, x0 = {"descent": jaxreg.GradientDescent(0.25)}, {"w": np.ones(1500)}
    metrics = {"first": lambda p: p["w"][0]}
    runs = jaxreg.compare(lambda p: p["w"] @ p["w"], entrants, x0=x0, max_steps=3, metrics=metrics)
    assert runs["descent"].history.metrics["first"].tolist() == [1, 0.5, 0.25, 0.125]
    with pytest.raises(TypeError, match="The metric 'all' must return one real number"):
        jaxreg.compare(PROBLEM, entrants, metrics={"all": lambda p: p})


def test_the_plot_has_a_median_a_band_and_distinct_lines(runs):
    _, _, _, by_steps, *_ = runs.plot().axes
    scores = [run.history.metrics["=d"] for run in runs.trials[NAME]]
    np.testing.assert_allclose(by_steps.lines[0].get_ydata(), np.median(scores, axis=0))
    (band,) = by_steps.collections
    assert set(band.get_paths()[0].vertices[:, 1]) == {*np.min(scores, 0), *np.max(scores, 0)}
    assert len({line.get_linestyle() for line in by_steps.lines}) == 4


def test_with_no_minimum_the_axis_says_so():
    runs = jaxreg.compare(jnp.exp, {"descent": jaxreg.GradientDescent(1.0)}, x0=0.0, max_steps=5)
    assert runs.plot().axes[0].get_ylabel() == "gap to the lowest value found"


def test_the_files_for_a_paper(runs, tmp_path):
    runs.save(tmp_path)
    assert (tmp_path / "convergence.pdf").read_bytes().startswith(b"%PDF")
    assert "<image" not in (tmp_path / "convergence.svg").read_text()
    assert (
        r"50\% \& \$x\_1\$ \textbackslash{}input\{a\} &" in (tmp_path / "summary.tex").read_text()
    )
    with (tmp_path / "history.csv").open() as file:
        assert float(next(csv.DictReader(file))["metric:=d"]) == pytest.approx(distance(0))


def test_the_reference_honours_a_projection():
    def f(x):
        return 0.5 * jnp.sum((X @ x - Y) ** 2)

    project = optax.projections.projection_non_negative
    runs = jaxreg.compare(
        f, {"fista": jaxreg.FISTA()}, x0=np.ones(3), projection=project, max_steps=2
    )
    assert runs.reference.converged
    np.testing.assert_allclose(runs.reference.params, scipy.optimize.nnls(X, Y)[0], rtol=1e-10)
