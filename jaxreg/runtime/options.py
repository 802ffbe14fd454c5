"""A clear error for a mistyped option."""

import difflib
import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def checking_options(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """An unknown keyword names `function` and its nearest option. It adds one to `stacklevel`."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]
    called = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for name in options:
            if name not in known:
                nearest = difflib.get_close_matches(name, known, n=1)
                hint = (
                    f"did you mean {nearest[0]!r}?" if nearest else f"it takes {', '.join(known)}."
                )
                raise TypeError(f"{called}() has no option {name!r}; {hint}")
        return function(*args, **options)

    return checked
