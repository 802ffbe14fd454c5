import csv
import re

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from jaxreg.cli import choices
from jaxreg.cli.app import app
from tests.references import LINE_FIT, K, L, Y

pytestmark = pytest.mark.slow  # most of these compile a program of their own


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def optimum(output):
    return float(re.search(r"the optimum, ([-+.\de]+),", output)[1])


def test_main_job(cancer, tmp_path):
    output = run("compare", "--out", tmp_path).stdout
    X, y = cancer
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    z = peer.decision_function(X)
    minimum = np.sum(np.logaddexp(0, z) - y * z) + 0.5 * np.sum(peer.coef_**2)
    assert optimum(output) == pytest.approx(minimum, rel=1e-11)
    assert output.count(" converged ") == 3
    assert "derivatives agree with finite differences" in output
    assert (tmp_path / "convergence.png").exists()


def test_a_file_with_a_numeric_target(tmp_path):
    np.savetxt(tmp_path / "line.txt", np.column_stack([np.ones(8), K, L]))
    output = run("compare", tmp_path / "line.txt", "--out", tmp_path).stdout
    assert "Loss: squared" in output
    assert "Left out as constant: column 1" in output
    assert optimum(output) == pytest.approx(0.5 * np.sum((np.polyval(LINE_FIT, K[:, 0]) - L) ** 2))
    assert (tmp_path / "fit.png").exists()


def test_a_file_with_two_labels(tmp_path):
    np.savetxt(tmp_path / "classes.txt", np.column_stack([K, Y + 1]))
    output = run("compare", tmp_path / "classes.txt", "--out", tmp_path).stdout
    assert "Loss: logistic, as there are two labels (1 and 2)" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["notes"], "cannot be read as Parquet"),
        (["notes", "--out", "notes"], "inside the input folder"),
        (["notes", "--out", "notes/new/deeper"], "inside the input folder"),
        (["--out", "notes/first.txt/report"], "first.txt is not a folder"),
        (["--l2", "-1"], "l2 must"),
        (["--problem", "beal"], "Unknown problem"),
        (["--problem", "beale", "--x0", "1"], "--x0 must have 2"),
        (["--loss", "absent.py:f"], "absent.py: no such file"),
        (["--problem", "wood", "--optimizer", "magic"], "Unknown optimizer"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(arguments, cause, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/first.txt").write_text("no table")
    result = run("compare", *arguments)
    assert [path.name for path in (tmp_path / "notes").iterdir()] == ["first.txt"]
    assert result.exit_code == 1
    assert cause in result.stderr


def test_users_loss_and_optimizer_from_a_file(tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(
        "import jaxreg\ndef twice(z, y): return (z - y) ** 2\nslow = jaxreg.GradientDescent(1e-9)"
    )
    np.savetxt(tmp_path / "line.txt", np.column_stack([K, L]))
    options = [
        "--loss",
        f"{code}:twice",
        "--optimizer",
        f"{code}:slow,scipy:BFGS",
        "--max-steps",
        50,
    ]
    output = run("compare", tmp_path / "line.txt", "--out", tmp_path, *options).stdout
    assert optimum(output) == pytest.approx(np.sum((np.polyval(LINE_FIT, K[:, 0]) - L) ** 2))
    assert re.search(r":slow +max steps +50 ", output)
    assert "scipy:BFGS" in output


def test_a_loss_with_wrong_derivatives_is_reported(tmp_path):
    code = tmp_path / "mine.py"
    code.write_text("import jax\ndef half(z, y): return (z - y) * jax.lax.stop_gradient(z - y)")
    np.savetxt(tmp_path / "line.txt", np.column_stack([K, L]))
    # The unknown optimizer ends the command before it compiles any.
    result = run("compare", tmp_path / "line.txt", "--loss", f"{code}:half", "--optimizer", "none")
    assert "a constant factor: 1/2 times" in result.stdout


def test_a_test_problem_gets_its_paths_drawn(tmp_path):
    output = run(
        "compare", "--problem", "beale", "--optimizer", "newton", "--x0", "2,0", "--out", tmp_path
    ).stdout
    assert optimum(output) < 1e-20
    assert (tmp_path / "paths.png").exists()


def test_every_named_optimizer_can_be_built():
    built = [choices.optimizer(name, lambda: 0.1) for name in choices.OPTIMIZERS]
    assert len(set(map(repr, built))) == len(built)


def test_the_report_is_not_written_over_the_table(tmp_path):
    np.savetxt(tmp_path / "runs.csv", np.column_stack([K, L]))
    assert "also an input" in run("compare", tmp_path / "runs.csv", "--out", tmp_path).stderr


def test_a_budget_tuning_and_held_out_rows(tmp_path):
    x = np.arange(20.0)
    np.savetxt(tmp_path / "line.txt", np.column_stack([x, 3 * x + 1]))
    options = "--optimizer", "fixed-step", "--tune", "--max-passes", 30, "--holdout", 0.25
    output = run("compare", tmp_path / "line.txt", "--out", tmp_path, *options).stdout
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
    assert "5 rows are held out" in output
    # On 15 standardised rows the Hessian is 15 times the identity, so this step is exact.
    assert float(row["tuned"]) == pytest.approx(1 / 15)
    assert float(row["passes"]) <= 30
    assert float(row["metric:held-out loss"]) == pytest.approx(0, abs=1e-20)
