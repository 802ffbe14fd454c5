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
    """Fit models written as loss functions, compare optimizers and check derivatives."""


@app.command()
def compare(
    file: Annotated[
        Path | None,
        typer.Argument(help="A numeric table, label last. By default, the breast-cancer data."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = Path("jaxreg-report"),
    optimizer: Annotated[
        list[str] | None,
        typer.Option(
            help="Names such as lbfgs,newton, or scipy:METHOD, or file.py:name. May be repeated."
        ),
    ] = None,
    problem: Annotated[
        str | None,
        typer.Option(help="In place of data: rosenbrock or the like, suite, or file.py:function."),
    ] = None,
    x0: Annotated[str | None, typer.Option(help="The start for --problem, such as 1,2.")] = None,
    loss: Annotated[str | None, typer.Option(help="logistic, squared or file.py:function.")] = None,
    l2: Annotated[
        float | None, typer.Option(help="The ridge penalty: by default 1 for two labels, else 0.")
    ] = None,
    l1: Annotated[float, typer.Option(help="The lasso penalty.")] = 0.0,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Compare step sizes of gradient descent.")
    ] = False,
    max_steps: Annotated[int | None, typer.Option(help="Each optimizer's budget.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="How often to time each run.")] = 1,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds for stochastic methods.")] = 1,
    header: Annotated[
        bool | None, typer.Option(help="Whether the first row names the columns, if unclear.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark, '.' or ',', if unclear.")
    ] = None,
) -> None:
    """Compare optimizers: by default fixed-step descent, exact search and Newton."""
    with _errors_as_messages():
        if problem and (file or loss or l1 or l2 is not None):
            raise ValueError("--problem is a whole problem; it takes no FILE, --loss or penalty.")
        if x0 and problem in (None, "suite"):
            raise ValueError("--x0 goes with a single --problem.")
        from jaxreg.cli import choices, comparing, datasets, tables

        names = [name.strip() for listed in optimizer or () for name in listed.split(",")]
        options = {
            "max_steps": max_steps,
            "repeats": repeats,
            "seeds": range(seeds) if seeds > 1 else None,
        }
        bench = comparing.Bench(out, names, sweep, options)
        if problem == "suite":
            bench.on_suite()
        elif problem:
            bench.on_case(choices.case(problem, _numbers("--x0", x0) if x0 else None))
        elif file:
            bench.on_data(
                datasets.from_table(tables.read_table(file, header, decimal)), loss, l2, l1
            )
        else:
            bench.on_data(datasets.breast_cancer(), loss, l2, l1)


@app.command()
def check(
    function: Annotated[str, typer.Argument(help="The function or Problem, as file.py:name.")],
    x: Annotated[
        str | None,
        typer.Option(help="The point: numbers such as 1,2, or file.py:name. A Problem needs none."),
    ] = None,
    grad: Annotated[str | None, typer.Option(help="Your gradient, as file.py:function.")] = None,
    hessian: Annotated[str | None, typer.Option(help="Your Hessian, likewise.")] = None,
    hvp: Annotated[str | None, typer.Option(help="Your Hessian-vector product, likewise.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A file for the figure, such as c.png.")] = None,
) -> None:
    """Check your derivatives, or else JAX's. The exit status is 0 only if they pass."""
    with _errors_as_messages():
        from jaxreg.cli import checking, choices

        point = _numbers("--x", x) if x and not choices.names_a_file(x) else x
        report = checking.check(function, point, grad=grad, hessian=hessian, hvp=hvp)
        print(report)
        if plot:
            report.plot(plot)
            print(f"Wrote to {plot}")
    raise typer.Exit(0 if report.ok else 1)


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} must be numbers with commas between, not {text!r}.") from None


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        names_a_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if names_a_file else error  # type: ignore[union-attr]
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1) from None
