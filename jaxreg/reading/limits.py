"""The sizes past which a file is refused."""

MAX_BYTES = 8 * 2**30
MAX_LINE_LENGTH = 2**24
MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 5_000_000
MAX_CELLS = 10**9
#: Tables shrink some tenfold when compressed, and a file of one repeated byte a thousandfold.
MAX_EXPANSION = 250
ALWAYS_EXPANDED_BYTES = 2**27


def require_within(limit: int, count: int, things: str, source: str) -> None:
    if count > limit:
        raise ValueError(f"{source} has more than the limit of {limit:,} {things}.")


def require_shape(rows: int, columns: int, source: str) -> None:
    require_within(MAX_COLUMNS, columns, "columns", source)
    require_within(MAX_CELLS, rows * columns, "cells", source)


def require_expansion(packed: int, expanded: int, source: str) -> None:
    limit = min(MAX_BYTES, max(ALWAYS_EXPANDED_BYTES, MAX_EXPANSION * packed))
    require_within(limit, expanded, "bytes when expanded, for a file of its size", source)
