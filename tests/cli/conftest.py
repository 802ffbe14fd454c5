import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxreg.cli.app import app


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """The command reads and writes in the working folder, so each test has one of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """Runs `jaxreg`, and checks the exit status."""

    def run(line, stdin=None, status=0):
        result = CliRunner().invoke(app, line, stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def homes(command):
    """Saved as homes.csv. Models of `area` and `zone` have two columns, so few are compiled."""
    generator = np.random.default_rng(0)
    area, zone = generator.uniform(1, 3, 60), np.resize(["007", "7", "7"], 60)
    price = 2 * area + (zone == "7") + generator.standard_normal(60)
    frame = pd.DataFrame({"id": [f"h{n}" for n in range(60)], "area": area, "zone": zone})
    frame = frame.assign(price=np.exp(price / 4))
    frame.to_csv("homes.csv", index=False)
    return frame


@pytest.fixture
def held_out(command):
    """The rows that these options hold out: given a column to itself, such a row leaves it at 0."""

    def mask(frame, options):
        own = pd.DataFrame(np.eye(len(frame))).add_prefix("row ")
        own.join(frame).to_parquet("marked")
        coef = json.loads(command(f"fit marked {options} --l2 1 --json").stdout)["coef"]
        return np.array([pd.Series(coef[name]).abs().max() < 1e-12 for name in own])

    return mask
