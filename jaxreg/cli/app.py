"""The command line. Work is imported only when a command runs, so that `--help` is quick."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

import jaxreg
from jaxreg.cli import cache, model_commands
from jaxreg.cli.arguments import (
    ColumnOptions,
    FileOptions,
    RowOptions,
    split_names,
    split_numbers,
    with_option_groups,
)
from jaxreg.cli.console import errors_as_messages
from jaxreg.cli.device import DeviceOption, use_device
from jaxreg.cli.outputs import REPORT_FILES, require_writable, require_writable_folder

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


app.command()(model_commands.fit)
app.command()(model_commands.predict)


@app.command()
@with_option_groups
def compare(
    *,
    file: Annotated[
        Path | None,
        typer.Argument(help="A table, as for `fit`. By default, the breast-cancer data."),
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
    loss: Annotated[str | None, typer.Option(help="A name, or file.py:function.")] = None,
    l2: Annotated[
        float | None, typer.Option(help="The ridge penalty: by default 1 for classes, else 0.")
    ] = None,
    l1: Annotated[float, typer.Option(help="The lasso penalty.")] = 0.0,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Compare step sizes of gradient descent.")
    ] = False,
    max_steps: Annotated[int | None, typer.Option(help="Each optimizer's budget.")] = None,
    max_passes: Annotated[
        float | None, typer.Option(help="An equal budget of passes over the data.")
    ] = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="Give each fixed step size the best of a sweep.")
    ] = False,
    holdout: Annotated[
        float | None, typer.Option(help="A share of rows to keep out, and score each step on.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="How often to time each run.")] = 1,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds for stochastic methods.")] = 1,
    columns: ColumnOptions,
    reading: FileOptions,
    device: DeviceOption = None,
) -> None:
    """Compare optimizers: by default fixed-step descent, exact search and Newton."""
    with errors_as_messages():
        if problem and (file or loss or l1 or l2 is not None):
            raise ValueError("--problem is a whole problem; it takes no FILE, --loss or penalty.")
        if holdout is not None and (problem or not 0 < holdout < 1):
            raise ValueError("--holdout must be a share between 0 and 1, and takes no --problem.")
        if tune and sweep:
            raise ValueError("--sweep shows every step size, so it takes no --tune.")
        if x0 and problem in (None, "suite"):
            raise ValueError("--x0 goes with a single --problem.")
        require_writable_folder(out, REPORT_FILES, *filter(None, [file]))
        use_device(device)
        from jaxreg.cli import choices, comparing
        from jaxreg.cli.datasets import read_dataset
        from jaxreg.cli.dense_data import DenseData

        options = {
            "max_steps": max_steps,
            "max_passes": max_passes,
            "repeats": repeats,
            "seeds": range(seeds) if seeds > 1 else None,
        }
        bench = comparing.Bench(out, split_names(optimizer), sweep, tune, holdout, options)
        if problem == "suite":
            bench.on_suite()
        elif problem:
            bench.on_case(choices.case(problem, split_numbers("--x0", x0) if x0 else None))
        elif file:
            dataset = read_dataset(file, reading, columns, RowOptions())
            bench.on_data(DenseData.of(dataset, loss), l2, l1)
        else:
            bench.on_data(DenseData.breast_cancer(loss), l2, l1)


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
    jacobian: Annotated[str | None, typer.Option(help="Your Jacobian, likewise.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A file for the figure, such as c.png.")] = None,
) -> None:
    """Check your derivatives, or else JAX's. The exit status is 0 only if they pass."""
    with errors_as_messages():
        require_writable(plot)
        from jaxreg.cli import checking, choices

        point = split_numbers("--x", x) if x and not choices.names_a_file(x) else x
        report = checking.check(
            function, point, grad=grad, hessian=hessian, hvp=hvp, jacobian=jacobian
        )
        print(report)
        if plot:
            report.plot(plot)
            print(f"Wrote to {plot}")
    raise typer.Exit(0 if report.ok else 1)


def run() -> None:
    """The command as a process of its own, which may so change what is global."""
    cache.keep_compiled_programs()
    gc.set_threshold(1_000_000)  # importing and tracing make many objects, and free few
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="jaxreg")
    finally:
        gc.freeze()  # spares the exit a search for cycles among JAX's many objects
