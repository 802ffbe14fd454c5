"""One error for a damaged file, in place of each library's own many."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def read_as(form: str, name: str) -> Iterator[None]:
    try:
        yield
    except (GeneratorExit, KeyboardInterrupt, MemoryError, SystemExit):
        raise
    except BaseException as error:  # a panic in polars is no Exception
        if isinstance(error, ValueError) and str(error).startswith(name):
            raise
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ValueError(f"{name} cannot be read as {form}: {reason}.") from None
