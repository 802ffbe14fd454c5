"""NumPy and SciPy each bring a BLAS, whose idle threads spin and starve the other's.

Alternating small calls between the two has been ten times slower than using no threads.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

import threadpoolctl

_WORTH_THREADS = 1500
_pools = functools.cache(threadpoolctl.ThreadpoolController)
# The limit is the whole process's, so two callers must not restore it out of turn.
_turn = threading.RLock()


@contextlib.contextmanager
def threads_for(size: int) -> Iterator[None]:
    """Keep BLAS to one thread, unless the work is on matrices of a large `size`."""
    if size >= _WORTH_THREADS:
        yield
        return
    with _turn, _pools().limit(limits=1, user_api="blas"):
        yield
