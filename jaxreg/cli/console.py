"""What the user is told: plain text, in the command's own terms, with no traceback."""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import SupportsIndex

import typer

from jaxreg.wording import Wording, worded_by


class CommandWording(Wording):
    """The command's options and the file's lines, in place of Python's arguments and rows."""

    target, matrix = "the target", "The model's matrix"
    whole_table = "--json"
    make_category = "pass it to --category"

    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place

    def option(self, name: str, value: object = None) -> str:
        flag = "--errors" if name == "kind" else f"--{name.replace('_', '-')}"
        return flag if value is None else f"{flag} {value}"

    def keyword(self, name: str) -> str:
        return self.option(name)

    def loss(self, name: str) -> str:
        return self.option("loss", name.replace("_", "-"))

    def optimizer(self, name: str | None) -> str:
        names = {None: "default", "ProximalNewton": "proximal-newton"}
        return self.option("optimizer", names.get(name) or str(name).lower())

    def own_function(self, argument: str, name: str) -> str:
        return self.option(argument, f"file.py:{name}")

    def row(self, number: SupportsIndex, column: str = "", explained: bool = False) -> str:
        return self._place(int(number)) + column


def say(text: object, err: bool = False) -> None:
    """Print, with any control codes from a user's file spelled out."""
    shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    typer.echo("".join(shown), err=err)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextmanager
def in_command_terms(place: Callable[[int], str]) -> Iterator[None]:
    """Has the library word its messages for the command. `place` finds a row in the file."""
    with warnings.catch_warnings(record=True) as caught, worded_by(CommandWording(place)):
        warnings.filterwarnings("always", module="jaxreg")
        try:
            yield
        finally:
            for warning in caught:
                say(f"Warning: {warning.message}", err=True)


@contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # as after `| head`; typer ends quietly
    except Exception as error:
        message = _users_mistake(error)
        if message is None:
            raise
        say(f"Error: {message}", err=True)
        raise typer.Exit(1) from None


def _users_mistake(error: Exception) -> str | None:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "there is not enough memory."
    if isinstance(error, OSError | TypeError | ValueError):
        return str(error)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").startswith("user_"):  # see `choices.from_file`
            return f"{frame.f_code.co_filename}, line {line}: {type(error).__name__}: {error}"
    return None
