"""The command line. Work is imported only when a command runs, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import jaxreg

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jaxreg {jaxreg.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Fit models written as loss functions, and compare optimizers on them."""


@app.command()
def compare(
    file: Annotated[
        Path | None,
        typer.Argument(help="A numeric table, label last. By default, the breast-cancer data."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = Path("jaxreg-report"),
    l2: Annotated[
        float | None, typer.Option(help="The penalty: by default 1 if logistic, 0 if squared.")
    ] = None,
    max_steps: Annotated[int | None, typer.Option(help="Each optimizer's budget.")] = None,
    header: Annotated[
        bool | None, typer.Option(help="Whether the first row names the columns, if unclear.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark, '.' or ',', if unclear.")
    ] = None,
) -> None:
    """Compare fixed-step descent, line-search descent and Newton on a regression."""
    with _errors_as_messages():
        from jaxreg.cli.comparing import run_comparison
        from jaxreg.cli.datasets import breast_cancer, from_table
        from jaxreg.cli.tables import read_table

        dataset = breast_cancer() if file is None else from_table(read_table(file, header, decimal))
        run_comparison(dataset, out, l2, max_steps)


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        names_a_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if names_a_file else error  # type: ignore[union-attr]
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1) from None
