"""Threads for NumPy's and SciPy's work, which releases Python's lock."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import threadpoolctl

_WORTH_THREADS = 1500
_CORES = min(os.cpu_count() or 1, 8)
_workers = ThreadPoolExecutor(_CORES)
_pools = functools.cache(threadpoolctl.ThreadpoolController)
# The limit is the whole process's, so two callers must not restore it out of turn.
_turn = threading.RLock()


def in_shares(work: Callable[[int, int], Any], count: int, most_shares: int) -> list[Any]:
    """`work(first, end)` for equal shares of `range(count)`, each on a core."""
    shares = max(min(most_shares, count, _CORES), 1)
    first, *others = itertools.pairwise(count * share // shares for share in range(shares + 1))
    pending = [_workers.submit(work, *share) for share in others]
    return [work(*first), *(future.result() for future in pending)]


@contextlib.contextmanager
def threads_for(size: int) -> Iterator[None]:
    """Keep BLAS to one thread, unless the work is on matrices of a large `size`.

    NumPy and SciPy each bring a BLAS, whose idle threads spin and starve the other's. Alternating
    small calls between the two has been ten times slower than using no threads.
    """
    if size >= _WORTH_THREADS:
        yield
        return
    with _turn, _pools().limit(limits=1, user_api="blas"):
        yield
