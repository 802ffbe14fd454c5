"""Threads for NumPy's, SciPy's and XLA's work, all of which release Python's lock."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import threadpoolctl

from jaxreg.runtime.precision import full_precision

# BLAS starts no threads for a matrix smaller than the first, and gains by them from the second.
_NEVER_THREADED, _WORTH_THREADS = 64, 1500
_available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
#: With more threads, Python's share of each block would keep them waiting for its lock.
CORES = min(_available or 1, 8)
_workers = ThreadPoolExecutor(CORES)
_pools = functools.cache(threadpoolctl.ThreadpoolController)


def in_shares(work: Callable[[int, int], Any], count: int, most_shares: int = CORES) -> list[Any]:
    """`work(first, end)` for equal shares of `range(count)`, each on a core."""
    shares = min(most_shares, count, CORES)
    if shares <= 1:
        return [work(0, count)]
    first, *others = itertools.pairwise(count * share // shares for share in range(shares + 1))
    device = jax.config.jax_default_device

    def in_worker(share: tuple[int, int]) -> Any:
        with jax.default_device(device), full_precision():  # neither passes between threads
            return work(*share)

    with one_blas_thread:
        pending = [_workers.submit(in_worker, share) for share in others]
        return [work(*first), *(future.result() for future in pending)]


class _OneBlasThread:
    """The limit is the whole process's, so it is lifted only when its last user leaves."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _pools().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


@contextlib.contextmanager
def threads_for(size: int, rows: int = 0) -> Iterator[None]:
    """Keep BLAS to one thread, unless the work is on square matrices of a large `size`.

    NumPy and SciPy each bring a BLAS, whose idle threads spin and starve the other's. Alternating
    small calls between the two has been ten times slower than using no threads.
    """
    is_tiny = size * max(size, rows // 8) < _NEVER_THREADED**2
    with contextlib.nullcontext() if is_tiny or size >= _WORTH_THREADS else one_blas_thread:
        yield
