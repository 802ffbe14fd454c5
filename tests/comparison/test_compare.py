import csv
import json
import warnings

import jax
import numpy as np
import pytest
import scipy.optimize

import jaxreg
from tests.references import HeavyBall, K, Y, logistic_by_irls, rosenbrock

PROBLEM = jaxreg.Problem(jaxreg.losses.logistic, K / 4, Y, l2=1)


@pytest.fixture(scope="module")
def runs():
    optimizers = {
        "heavy ball": HeavyBall(0.1, 0.5),
        "=crawl $": jaxreg.GradientDescent(1e-6),
        "_newton": jaxreg.Newton(),
    }
    return jaxreg.compare(PROBLEM, optimizers, max_steps=500)


def test_an_outside_optimizer_runs_and_is_counted(runs):
    run = runs["heavy ball"]
    assert run.converged
    assert run.passes == run.steps + 1
    assert "heavy ball  converged" in str(runs)


def test_gaps_are_to_the_true_optimum_even_if_no_entrant_reaches_it():
    runs = jaxreg.compare(PROBLEM, {"crawl": jaxreg.GradientDescent(1e-6)}, max_steps=5)
    np.testing.assert_allclose(runs.reference.params, logistic_by_irls(K / 4, Y, 1), rtol=1e-11)
    assert runs.rows()[0]["gap"] == pytest.approx(8 * np.log(2) - runs.reference.value, rel=1e-4)


def test_saved_files(runs, tmp_path):
    runs.save(tmp_path / "new")
    with (tmp_path / "new/summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["optimizer"] for row in rows] == ["heavy ball", "'=crawl $", "_newton"]
    assert rows[1]["status"] == "max steps"
    assert (tmp_path / "new/convergence.png").read_bytes().startswith(b"\x89PNG")
    assert len(runs.plot().legends[0].get_texts()) == 3


def test_a_failed_save_keeps_the_earlier_file(runs, tmp_path, monkeypatch):
    def fail(path, content):
        path.write_text("half")
        raise OSError("disk full")

    (tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr("pathlib.Path.write_bytes", fail)
    with pytest.raises(OSError, match="disk full"):
        runs.save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "earlier"
    assert not list(tmp_path.glob(".*"))


def test_optimizers_must_be_named():
    with pytest.raises(TypeError, match="map names to optimizers"):
        jaxreg.compare(PROBLEM, [jaxreg.Newton()])


def test_json_and_page_record_the_setup_and_keep_names_as_text(tmp_path):
    optimizers = {"<b>sgd</b>": jaxreg.SGD(0.05, batch_size=2), "wild": jaxreg.GradientDescent(9.0)}
    runs = jaxreg.compare(PROBLEM, optimizers, max_steps=500, seeds=[3, 4], repeats=2)
    assert [run.optimizer.seed for run in runs.trials["<b>sgd</b>"]] == [3, 4, 3, 4]
    assert runs.rows()[0]["run_seconds"] == np.median(
        [r.seconds for r in runs.trials["<b>sgd</b>"]]
    )
    assert runs.plot().legends[0].get_texts()[1].get_text() == "wild (diverged)"
    runs.save(tmp_path)

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    saved = json.loads((tmp_path / "runs.json").read_text(), parse_constant=refuse)
    assert saved["setup"]["jax"] == jax.__version__
    assert [run["seed"] for run in saved["runs"]] == [3, 4, 3, 4, None, None]
    assert (
        saved["runs"][0]["history"]["value"] == runs.trials["<b>sgd</b>"][0].history.value.tolist()
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;sgd" in page
    assert "<b>" not in page
    assert page.count('src="data:image/png') == page.count("src=") == 2


def test_cost_to_each_accuracy():
    """The value is 4⁻ᵏ/2, and 4⁻⁵ is the first power below a thousandth."""
    runs = jaxreg.compare(lambda x: 0.5 * x**2, {"halving": jaxreg.GradientDescent(0.5)}, x0=1)
    assert runs.cost_to(1e-3, "steps") == {"halving": 5}
    assert runs.cost_to(1e-3, "passes") == {"halving": 6}


@pytest.mark.parametrize("method", ["BFGS", "trust-exact", "Newton-CG", "Nelder-Mead"])
def test_scipy_entrants_take_scipys_own_steps(method):
    run = jaxreg.compare(rosenbrock, {method: jaxreg.SciPy(method)}, x0=[-1.2, 1])[method]
    derivatives = {"jac": scipy.optimize.rosen_der, "hess": scipy.optimize.rosen_hess}
    with warnings.catch_warnings(action="ignore"):  # not every method uses them
        peer = scipy.optimize.minimize(
            scipy.optimize.rosen, [-1.2, 1], method=method, **derivatives
        )
    np.testing.assert_allclose(run.params, peer.x, rtol=1e-4)
    assert run.steps == pytest.approx(peer.nit, abs=2)
    assert not run.converged or np.abs(run.params - 1).max() < 1e-6


def test_a_sweep_compiles_once_and_finds_the_stability_limit(compilations):
    def f(x):
        return 5 * x**2 + 2

    with compilations() as compiled:
        runs = jaxreg.sweep(f, jaxreg.GradientDescent, [0.01, 0.1, 0.19, 0.21, 1], x0=1)
    assert compiled.count("jit(advance)") == 1
    assert [run.status.label for run in runs.values()] == ["converged"] * 3 + ["diverged"] * 2
    assert runs.plot().axes[0].get_xlabel() == "step size"
