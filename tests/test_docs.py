"""The examples in the README, the docs and the docstrings run as written."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from typer.testing import CliRunner

import jaxreg
from jaxreg.cli import choices
from jaxreg.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
MODULES = jaxreg.losses, jaxreg.estimators, jaxreg.suite, jaxreg.testing
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (jaxreg, *MODULES)
    for name in module.__all__
    if getattr(module, name) not in MODULES
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def marked(page):
    """These pages compile many optimizers."""
    return pytest.param(page, marks=[pytest.mark.slow] * (page in ("comparing.md", "minimize.md")))


@pytest.mark.parametrize("page", [marked(page) for page in sorted(PAGES) if blocks(page, "python")])
def test_python_examples(page, tmp_path, monkeypatch, capsys):
    """A `text` block is the exact output. One with timings or rounding in it is a `console` one."""
    monkeypatch.chdir(tmp_path)
    names, pattern = {"__name__": "__main__"}, r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    for code, shown in re.findall(pattern, PAGES[page], re.MULTILINE | re.DOTALL):
        exec(compile(code, page, "exec"), names)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


@pytest.mark.slow
def test_command_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("homes.csv").write_text(*blocks("command.md", "csv"))
    outputs = []
    for line in "".join(blocks("command.md", "sh")).splitlines():
        result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        outputs.append(result.stdout)
    assert outputs[0].split() == blocks("command.md", "text")[0].split()
    assert all(Path(name).exists() for name in ("predictions.csv", "plots", "report"))
    assert all(f"`{name}`" in PAGES["command.md"] for name in choices.OPTIMIZERS | choices.LOSSES)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing = PUBLIC[name]
    assert ">>>" in thing.__doc__
    members = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
    own = [each for _, each in members if each.__module__.startswith("jaxreg.")]
    for each in thing, *own:
        names = {"jaxreg": jaxreg, "np": np, "jnp": jnp, "__name__": "__main__"}
        example = doctest.DocTestParser().get_doctest(each.__doc__ or "", names, name, None, 0)
        assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed
