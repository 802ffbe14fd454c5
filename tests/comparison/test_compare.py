import csv

import numpy as np
import pytest

import jaxreg
from tests.references import HeavyBall, K, Y, logistic_by_irls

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
    def fail(figure, path, **options):
        path.write_text("half")
        raise OSError("disk full")

    (tmp_path / "convergence.png").write_text("earlier")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    with pytest.raises(OSError, match="disk full"):
        runs.save(tmp_path)
    assert (tmp_path / "convergence.png").read_text() == "earlier"
    assert not list(tmp_path.glob(".*"))


def test_optimizers_must_be_named():
    with pytest.raises(TypeError, match="map names to optimizers"):
        jaxreg.compare(PROBLEM, [jaxreg.Newton()])
