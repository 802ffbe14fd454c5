"""What the layers above need to know of a user's X, or of values beside it, however stored."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.matrices.placing import located
from jaxreg.matrices.remote import Remote
from jaxreg.matrices.sharded import Sharded
from jaxreg.matrices.streamed import Streamed
from jaxreg.runtime.checks import is_sparse, not_finite, real_array, require_finite


def feature_array(X: Any, scalar_rows: bool = False, whole_rows: bool = False) -> Any:
    """X as a dense, CSR or remote matrix. With `scalar_rows`, a vector counts as one column."""
    features = located(X)
    if isinstance(features, Streamed):
        features.require_numbers()
    elif is_sparse(X) and whole_rows:
        raise TypeError("A nonlinear model reads whole rows, so X must be dense, not sparse.")
    elif not isinstance(features, Remote):
        features = _canonical_csr(X) if is_sparse(X) else real_array("X", X)
    if scalar_rows and features.ndim == 1:
        return features.reshape(-1, 1)
    if features.ndim != 2:
        hint = "; for one feature, pass X.reshape(-1, 1)" if features.ndim == 1 else ""
        raise ValueError(f"X must have shape (rows, columns), not {features.shape}{hint}.")
    return features


def row_values(name: str, values: Any) -> Any:
    """An array of real numbers, left on its devices if it is spread over some."""
    return values if isinstance(values, Sharded) else real_array(name, values)


def require_finite_rows(name: str, array: Any, columns: tuple[Any, ...] | None = None) -> None:
    """`require_finite`, for sparse and remote arrays too."""
    if isinstance(array, Remote):
        if (row := array.first_non_finite_row()) is not None:
            values = array[row].astype(float)
            within = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
            raise not_finite(name, values[within], (row, *within), columns)
    elif not is_sparse(array):
        require_finite(name, array, columns)
    elif not (finite := np.isfinite(array.data)).all():
        index = tuple(axis[np.argmin(finite)] for axis in array.tocoo().coords)
        raise not_finite(name, array[index], index, columns)


def holds_for_all(condition: Callable[[Any], Any], values: Any) -> bool:
    """`condition` is written with JAX, or with operators alone."""
    if isinstance(values, Sharded):
        return values.reduced(lambda array: condition(array).all())
    return bool(np.all(condition(np.asarray(values).view())))


def in_memory(values: Any) -> Any:
    """Values for the rows, of every process, in NumPy's memory unless they are traced."""
    return np.asarray(values) if isinstance(values, Remote) else values


def is_at_hand(X: Any, dense: bool = False) -> bool:
    """Whether X is in this process's memory, where any part of it is cheap to read."""
    return isinstance(X, np.ndarray) or (is_sparse(X) and not dense)


def dense_part(X: Any, rows: slice, columns: slice) -> np.ndarray:
    """Of an X that `is_at_hand`."""
    return X[rows, columns].toarray() if is_sparse(X) else X[rows, columns]


def as_file(X: Any) -> Streamed | None:
    """X, if it is read from a file, whose other columns may then be asked for."""
    return X if isinstance(X, Streamed) else None


def is_on_devices(values: Any) -> bool:
    return isinstance(values, Sharded)


def placed_beside(X: Any, values: np.ndarray) -> Any:
    """Values for every process's rows, spread over devices if X is."""
    return Sharded(X.padded_alike(values), X.partition) if isinstance(X, Sharded) else values


def _canonical_csr(X: Any) -> Any:
    from scipy.sparse import csr_array  # slow to import, but already loaded if X is sparse

    real_array("X", np.zeros(1, X.dtype))
    matrix = csr_array(X, dtype=X.dtype if X.dtype.kind == "f" else float)
    if matrix.ndim == 2 and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
