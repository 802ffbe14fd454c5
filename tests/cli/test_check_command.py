import pytest
from typer.testing import CliRunner

from jaxreg.cli.app import app

CODE = """
import numpy as np
import jaxreg

centre = np.random.default_rng().normal(size=2)  # differs each time that the file is run
start = np.zeros(2)
problem = jaxreg.Problem(jaxreg.losses.squared, [[1.0], [2.0]], [1.0, 3.0])

def f(x): return np.sum((np.asarray(x) - centre) ** 2)
def grad(x): return 2 * (x - centre)
def hessian(x): return np.eye(2)
"""


@pytest.fixture
def check(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    return lambda line: CliRunner().invoke(app, ["check", *line.split()], catch_exceptions=False)


@pytest.mark.parametrize("line", ["mine.py:f --x -1,2 --grad mine.py:grad", "mine.py:problem"])
def test_right_derivatives(check, line):
    result = check(line)
    assert result.stdout.startswith("PASSED")
    assert result.exit_code == 0


def test_a_wrong_hessian(check, tmp_path):
    result = check("mine.py:f --x mine.py:start --hessian mine.py:hessian --plot check.png")
    assert "a constant factor: 1/2 times" in result.stdout
    assert result.exit_code == 1
    assert (tmp_path / "check.png").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mine.py:f", "needs a point"),
        ("mine.py --x 1", "FUNCTION must have the form file.py:name"),
        ("mine.py:f --x one", "--x must be numbers"),
        ("mine.py:f --x 1,2 --grad mine.py:slope", "defines no 'slope'"),
        ("mine.py:f --x 1,2,3", "f fails at x"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(check, line, cause):
    result = check(line)
    assert result.exit_code == 1
    assert cause in result.stderr
