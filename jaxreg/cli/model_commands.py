"""The command lines of `fit` and `predict`. Their work is imported only when they run."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jaxreg.cli.arguments import ColumnOptions, FileOptions, RowOptions, with_option_groups
from jaxreg.cli.console import errors_as_messages
from jaxreg.cli.device import DeviceOption, use_device
from jaxreg.cli.model_options import ModelOptions, PredictionOptions, ReportOptions
from jaxreg.cli.outputs import PLOT_FILES, require_writable, require_writable_folder

TableFile = Annotated[
    Path,
    Argument(
        help="Delimited text, Parquet, xlsx, LIBSVM, npy or a Parquet folder; - is standard input."
    ),
]


@with_option_groups
def fit(
    file: TableFile,
    columns: ColumnOptions,
    per_row: RowOptions,
    model: ModelOptions,
    report: ReportOptions,
    reading: FileOptions,
    out: Annotated[Path | None, Option(help="A file for the model, for `predict`.")] = None,
    plots: Annotated[Path | None, Option(help="A folder for plots.")] = None,
    device: DeviceOption = None,
) -> None:
    """Fit a model to a table. The exit status is 0 only if the fit converged."""
    with errors_as_messages():
        if model.holdout is not None and not 0 < model.holdout < 1:
            raise ValueError("--holdout must be a share between 0 and 1, such as 0.2.")
        _require_level(report.level)
        model.folds(), model.weights_by_name()  # so that a mistake is reported before the wait
        if model.weight_kind and not per_row.weights:
            raise ValueError("--weight-kind says what --weights mean; name their column too.")
        use_device(device)
        if out and model.checkpoint and out.resolve() == model.checkpoint.resolve():
            raise ValueError("--out and --checkpoint must be different files.")
        require_writable_folder(plots, PLOT_FILES, file)
        if plots:  # now, as the other outputs may be inside it
            plots.mkdir(parents=True, exist_ok=True)
        for path in out, model.checkpoint:
            require_writable(path, file)
        from jaxreg.cli.datasets import read_dataset
        from jaxreg.cli.streaming import streamed_dataset

        # A mistake in the file is reported before the wait for JAX.
        dataset = streamed_dataset(file, reading, columns, per_row, model) or read_dataset(
            file, reading, columns, per_row, model.formula
        )
        from jaxreg.cli import fitting

        converged = fitting.run(dataset, model, report, out, plots)
    raise typer.Exit(0 if converged else 1)


@with_option_groups
def predict(
    model: Annotated[Path, Argument(help="A file from `fit --out`.")],
    file: TableFile,
    reading: FileOptions,
    options: PredictionOptions,
    out: Annotated[Path | None, Option(help="A file for the CSV, in place of printing.")] = None,
    device: DeviceOption = None,
) -> None:
    """Print a prediction for each row of a table, as CSV."""
    with errors_as_messages():
        _require_level(options.level)
        require_writable(out, file, model)
        use_device(device)
        from jaxreg.cli import predicting

        predicting.run(model, file, reading, out, options)


def _require_level(level: float | None) -> None:
    if level is not None and not 0 < level < 1:
        raise ValueError("--level must be a share between 0 and 1, such as 0.95.")
