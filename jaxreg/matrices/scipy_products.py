"""SciPy's sparse products, on all the cores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxreg.runtime.threads import in_shares

# A smaller share would take less time than handing it to a thread.
_LEAST_SHARE = 200_000


class HostRows(NamedTuple):
    """The arrays of a CSR matrix, in memory that is not ours."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    width: int

    def times(self, columns: np.ndarray) -> np.ndarray:
        return np.concatenate(self._shared(lambda X, _: X @ columns))

    def transposed_times(self, per_row: np.ndarray) -> Any:
        return sum(self._shared(lambda X, rows: X.T @ per_row[rows]))

    def gram(self, per_row: np.ndarray) -> np.ndarray:
        parts = self._shared(lambda X, rows: X.T @ (scipy.sparse.diags_array(per_row[rows]) @ X))
        return sum(parts[1:], parts[0]).toarray()

    def _shared(self, work: Callable[[Any, slice], Any]) -> list[Any]:
        def on_rows(first: int, last: int) -> Any:
            starts = self.starts[first : last + 1]
            # The constructor copies what it sees as a view of a much larger array.
            values, columns = (np.asarray(a[starts[0] : starts[-1]].data) for a in self[:2])
            X = scipy.sparse.csr_array(
                (values, columns, starts - starts[0]), (last - first, self.width)
            )
            return work(X, slice(first, last))

        return in_shares(on_rows, len(self.starts) - 1, int(self.starts[-1]) // _LEAST_SHARE)
