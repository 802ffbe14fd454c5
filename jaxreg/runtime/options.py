"""A clear error for a mistyped option."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any


def checking_options[**Arguments, Result](
    function: Callable[Arguments, Result], passed_on: Iterable[str] = ()
) -> Callable[Arguments, Result]:
    """An unknown keyword names `function` and its nearest option. It adds one to `stacklevel`."""
    known = list(dict.fromkeys([*_options_of(function), *passed_on]))
    called = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        for name in options:
            if name not in known:
                nearest = difflib.get_close_matches(name.lower(), known, n=1)
                hint = (
                    f"did you mean {nearest[0]!r}?" if nearest else f"it takes {', '.join(known)}."
                )
                raise TypeError(f"{called}() has no option {name!r}; {hint}")
        return function(*args, **options)

    return checked


def passing_options_to[**Arguments, Result](
    callee: Callable[..., Any],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """`checking_options`, for a function that hands its `**options` to `callee`."""
    return functools.partial(checking_options, passed_on=_options_of(callee))


def _options_of(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [
        each.name for each in parameters if each.name != "self" and each.kind != each.VAR_KEYWORD
    ]
