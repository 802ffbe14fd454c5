"""The examples in the README and the docs run as written."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from jaxreg.cli import choices
from jaxreg.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})


def test_command_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("homes.csv").write_text(*blocks("command.md", "csv"))
    for line in "".join(blocks("command.md", "sh")).splitlines():
        result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert all(Path(name).exists() for name in ("predictions.csv", "plots", "report"))
    assert all(f"`{name}`" in PAGES["command.md"] for name in choices.OPTIMIZERS | choices.LOSSES)
