"""Which design matrix suits a dense X, given where it is and where the work runs."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.matrices.base import DesignMatrix
from jaxreg.matrices.blocked import rows_per_block
from jaxreg.matrices.dense import dense_matrix
from jaxreg.matrices.remote import Remote
from jaxreg.matrices.resident import ResidentMatrix
from jaxreg.matrices.sharded import Sharded, shard, where_it_is
from jaxreg.matrices.streamed import Streamed, stream, streamed_matrix
from jaxreg.runtime.devices import block_entries, default_device, free_bytes, on_cpu
from jaxreg.runtime.precision import is_traced

# A smaller file stays in the system's cache, and is read faster in place.
_LEAST_STREAMED_BYTES = 2**30
# The rest of an accelerator's memory is for the rows' targets, and for work.
_MOST_OF_FREE_MEMORY = 0.7


def located(X: Any) -> Any:
    """A user's X as a `Remote` array, if it is better left in its file or on its devices."""
    is_large_map = isinstance(X, np.memmap) and X.ndim == 2 and X.nbytes >= _LEAST_STREAMED_BYTES
    if is_large_map or isinstance(X, str | os.PathLike):
        return stream(X)
    return where_it_is(X) if isinstance(X, jax.Array) and not is_traced(X) else X


def over_rows(X: Any, function: Callable[[Any], Any]) -> np.ndarray:
    """`function` of all of X's rows, in as many parts as its storage needs."""
    return X.each_row(function) if isinstance(X, Remote) else function(X)


def within_reach(X: Any) -> Any:
    """For an accelerator, a large array is copied to it if it fits, and otherwise streamed."""
    if on_cpu() or not isinstance(X, np.ndarray) or X.size <= block_entries() // 64:
        return X
    fits = X.nbytes <= _MOST_OF_FREE_MEMORY * free_bytes(default_device())
    return shard(X, [default_device()]) if fits else stream(X)


def design_matrix(X: Any, centre: Any, intercept: bool, row_work: int) -> DesignMatrix:
    """The arguments are those of `dense_matrix`."""
    if isinstance(X, Streamed) and X.shape[1]:
        return streamed_matrix(X, centre, intercept, row_work)
    if isinstance(X, Sharded):
        device = X.array.addressable_shards[0].device
        block_rows = rows_per_block(max(X.shape[1], row_work), device)
        return ResidentMatrix(centre, intercept, X.array, X.partition, block_rows)
    return dense_matrix(X if X.shape[1] else np.empty(X.shape), centre, intercept, row_work)
