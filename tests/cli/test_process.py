"""What shows only in a process of its own: its imports, and JAX's cache."""

import os
import subprocess
import sys

import pytest

from jaxreg.cli import cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The cache's folder, in an environment that has none of JAX's settings."""
    environment = {name: value for name, value in os.environ.items() if "JAX_" not in name}
    monkeypatch.setattr(os, "environ", environment | {"XDG_CACHE_HOME": str(tmp_path)})
    return tmp_path / "jaxreg"


def imported_by(*arguments, stdin=""):
    line = [sys.executable, "-X", "importtime", "-m", "jaxreg", *arguments]
    run = subprocess.run(line, input=stdin, env=os.environ, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-1000:]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--version"], ["fit", "--help"]])
def test_help_imports_nothing_heavy(arguments, folder):
    assert imported_by(*arguments) & {"typer", "jax", "numpy", "polars"} == {"typer"}


def test_a_fit_fills_a_private_cache_and_imports_no_more_than_it_needs(folder):
    imported = imported_by("fit", "-", stdin="0,0\n1,1\n2,0\n3,1\n")
    assert not imported & {"pandas", "sklearn", "matplotlib", "openpyxl"}
    assert list(folder.glob("*-cache"))
    assert folder.stat().st_mode & 0o777 == 0o700


def test_the_users_own_settings_win(folder):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = "mine"
    cache.keep_compiled_programs()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == "mine"


@pytest.mark.parametrize(
    "spoil", [lambda path: path.touch(), lambda path: path.mkdir() or path.chmod(0o777)]
)
def test_an_unusable_or_shared_folder_means_no_cache(spoil, folder):
    spoil(folder)
    cache.keep_compiled_programs()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
