"""Options that several commands share, declared once as dataclasses."""

import csv
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option


@dataclasses.dataclass(frozen=True)
class FileOptions:
    header: Annotated[
        bool | None, Option(help="Whether the first row names the columns, if unclear.")
    ] = None
    names: Annotated[str | None, Option(help="Names for all the columns, such as a,b,y.")] = None
    skip_lines: Annotated[int, Option(min=0, help="How many lines to skip at the top.")] = 0
    separator: Annotated[str | None, Option(help="A character, tab or space, if unclear.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ',', if unclear.")] = None
    encoding: Annotated[str | None, Option(help="If not Unicode or cp1252, such as cp1251.")] = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or number.")] = None


@dataclasses.dataclass(frozen=True)
class ColumnOptions:
    target: Annotated[
        str | None, Option(help="The column to predict, by name or number. By default the last.")
    ] = None
    ignore: Annotated[list[str] | None, Option(help="Columns to leave out, such as a,b.")] = None
    category: Annotated[
        list[str] | None, Option(help="Columns to take as categories, exactly as typed.")
    ] = None
    order: Annotated[
        str | None, Option(help="The target's labels from lowest to highest, such as low,mid,high.")
    ] = None
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out the rows that lack a value.")
    ] = False


@dataclasses.dataclass(frozen=True)
class RowOptions:
    """The columns that go with each row, and are no features."""

    weights: Annotated[str | None, Option(help="The column of each row's weight.")] = None
    offset: Annotated[
        str | None, Option(help="A column to add to z, such as the logarithm of an exposure.")
    ] = None
    clusters: Annotated[
        str | None, Option(help="The column that groups rows which are not independent.")
    ] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each parameter that is a dataclass as that class's fields."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in dataclasses.fields(group)))
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    vars(regrouped)["__signature__"] = inspect.Signature(keywords)
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return regrouped


def split_names(given: list[str] | None) -> list[str]:
    """The names in an option that may be repeated, and may list several with commas between."""
    return [name.strip() for listed in given or () for name in listed.split(",")]


def split_labels(option: str, text: str) -> list[str]:
    """As in CSV, a label that holds a comma is put in double quotes."""
    labels = [label.strip() for label in next(csv.reader([text], skipinitialspace=True))]
    if len(set(labels) - {""}) < max(len(labels), 2):
        raise ValueError(f"{option} must list each label once, with commas between, not {text!r}.")
    return labels


def split_numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} must be numbers with commas between, not {text!r}.") from None
