"""What the user is told: plain text, in the command's own terms, with no traceback."""

import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

#: The library's messages name Python's arguments, where the command has options.
_REWORDINGS = {
    r"\b(l[12])=(\d)": r"--\1 \2",
    r"^(l[12]) must": r"--\1 must",
    r"\bmax_steps\b": "--max-steps",
    r"\bweight_kind=['\"]?(\w+)['\"]?": r"--weight-kind \1",
    r"\bkind=['\"](\w+)['\"]": r"--errors \1",
    r"\bpass offset=": "pass --offset",
    r"to_frame\(\)": "--json",
    r"load\(path, loss=(\w+)\)": r"--loss file.py:\1",
    r"leave out loss=": "leave out --loss",
    r"ProximalNewton\(\), FISTA\(\)": "--optimizer proximal-newton, --optimizer fista",
    r"optimizer=None": "--optimizer default",
    r", and hvp in place of hessian": "",
    r"; choose another x0": "",
    r"\blosses\.(\w+)": r"--loss \1",
    r"give it a categorical type": "pass it to --category",
    r"(^|(?<=loss, ))y (?=must|has)": "the target ",
    r"\bX (?=has rank|would)": "The model's matrix ",
}
_ROW = re.compile(r"\brow (\d+)(?:(, column .+?)? \(counting from 0\))?")


def say(text: object, err: bool = False) -> None:
    """Print, with any control codes from a user's file spelled out."""
    shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    typer.echo("".join(shown), err=err)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def reworded(text: object) -> str:
    result = str(text)
    for pattern, wording in _REWORDINGS.items():
        result = re.sub(pattern, wording, result)
    return result


@contextmanager
def in_command_terms(place: Callable[[int], str]) -> Iterator[None]:
    """Reword the library's errors and warnings. `place` says where a row is in the file."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", module="jaxreg")
        try:
            yield
        except (TypeError, ValueError) as error:
            message = _ROW.sub(
                lambda match: place(int(match[1])) + (match[2] or ""), reworded(error)
            )
            raise ValueError(message) from None
        finally:
            for warning in caught:
                say(f"Warning: {reworded(warning.message)}", err=True)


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
