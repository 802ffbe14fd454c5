"""A fit's predicted mean, and how it changes with the parameters and with X.

JAX differentiates the mean in one row's predictor. For a linear model BLAS does the rest, so that
nothing compiled knows the shape of X.
"""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.naming import has_intercept
from jaxreg.matrices.remote import Remote
from jaxreg.runtime.checks import is_sparse
from jaxreg.runtime.kernels import each_row
from jaxreg.runtime.tracing import Traced, shaped, trace

# A block, and all that is derived from it, stays in the cache.
_BLOCK_ENTRIES, _MOST_BLOCK_ROWS = 2**19, 2**14
_FLOAT = np.dtype(float)


class Response:
    """Make and use this in full precision.

    A predictor is z followed by the extra parameters. `slopes` are derivatives in its entries,
    with an axis for the rows first and one for those entries last.
    """

    def __init__(self, fit: Fitted, of_classes: bool = False) -> None:
        self.fit, self.params = fit, fit.inference.params.astype(float)
        self.outputs = (fit.row_shape or (1,))[0]
        own = fit.coef.size + self.outputs * has_intercept(fit)
        self.extra = self.params[own:]
        self.width = self.outputs + len(self.extra)
        try:
            self._mean = trace(fit.row_mean(of_classes), shaped((self.width,), _FLOAT))
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
            raise TypeError(
                "This differentiates the loss's mean, so write that with jax.numpy."
            ) from None
        #: How many means a row has.
        self.size = self._mean.program.closed.out_avals[0].size

    @staticmethod
    def of(fit: Fitted) -> "Response":
        return LinearResponse(fit) if fit.model is None else ModelResponse(fit)

    def means(self, predictors: np.ndarray, curved: bool = False) -> tuple[np.ndarray, ...]:
        """Each row's means and their slopes; and if `curved`, their curvatures."""
        derive, entries = (_curved, self.width**2) if curved else (_sloped, self.width)
        return each_row(derive, self._mean, predictors, entries=3 * self.size * entries)

    def predictors(self, z: np.ndarray) -> np.ndarray:
        extra = np.broadcast_to(self.extra, (len(z), len(self.extra)))
        return np.hstack([z.reshape(len(z), self.outputs), extra])

    def blocks(self, X: Any, entries: int) -> Iterator[tuple[slice, Any]]:
        """A few rows of X at a time, for work that takes `entries` numbers for each."""
        count = X.shape[0]
        length = min(max(_BLOCK_ENTRIES // max(entries, 1), 16), _MOST_BLOCK_ROWS)
        X = X.tocsr() if is_sparse(X) else X
        for start in range(0, count, length):
            rows = slice(start, min(start + length, count))
            block = X[np.arange(start, rows.stop) if isinstance(X, Remote) else rows]
            yield rows, block if is_sparse(block) else np.asarray(block, float)

    def z(self, X: Any) -> np.ndarray:
        """Without any offset, and with a column for each output."""
        raise NotImplementedError

    def gradients(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        """For each row, the gradients in the parameters of figures with these slopes."""
        raise NotImplementedError

    def summed_gradients(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        return self.gradients(X, slopes).sum(axis=0)

    def along(self, X: Any, change: Any, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rate of z as X moves by `change`; and the gradients of Σ `slopes` times that rate."""
        raise NotImplementedError


class LinearResponse(Response):
    def __init__(self, fit: Fitted) -> None:
        super().__init__(fit)
        self.coef = self.params[: fit.coef.size].reshape(self.outputs, fit.features)
        self._has_intercept = has_intercept(fit)

    def z(self, X: Any) -> np.ndarray:
        return X @ self.coef.T + self.fit.intercept

    def gradients(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        return self._joined(slopes[..., : self.outputs, None] * dense(X)[:, None, None], slopes)

    def summed_gradients(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        return self._joined(self._products(X, slopes), slopes.sum(axis=0))

    def along(self, X: Any, change: Any, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nothing = np.zeros(slopes.shape[1:])
        return change @ self.coef.T, self._joined(self._products(change, slopes), nothing)

    def _products(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        of_z = slopes[..., : self.outputs]
        return (of_z.reshape(len(of_z), -1).T @ X).reshape(*of_z.shape[1:], X.shape[1])

    def _joined(self, of_coef: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """An intercept moves z, and an extra parameter itself, at a rate of 1."""
        rest = slopes if self._has_intercept else slopes[..., self.outputs :]
        return np.concatenate([of_coef.reshape(*rest.shape[:-1], self.fit.coef.size), rest], -1)


class ModelResponse(Response):
    def __init__(self, fit: Fitted) -> None:
        super().__init__(fit)
        self._model = fit.traced_model(_FLOAT).given(self.params[: fit.coef.size])

    def z(self, X: Any) -> np.ndarray:
        return self._terms(X, X)[0]

    def gradients(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        of_model = slopes[..., : self.outputs] @ self._terms(X, X)[1]
        return np.concatenate([of_model, slopes[..., self.outputs :]], axis=-1)

    def along(self, X: Any, change: Any, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rates, jacobians = self._terms(X, change)[2:]
        of_model = (slopes[..., : self.outputs] @ jacobians).sum(axis=0)
        return rates, np.pad(of_model, ((0, 0), (0, len(self.extra))))

    def _terms(self, X: Any, change: Any) -> tuple[np.ndarray, ...]:
        entries = 2 * (X.shape[1] + self.outputs * len(self.params))
        return each_row(_model_terms, self._model, dense(X), dense(change), entries=entries)


def dense(X: Any) -> np.ndarray:
    return X.toarray().astype(float) if is_sparse(X) else X


def _sloped(mean: Traced, predictor: jax.Array) -> tuple[jax.Array, ...]:
    return mean(predictor), jax.jacfwd(mean)(predictor)


def _curved(mean: Traced, predictor: jax.Array) -> tuple[jax.Array, ...]:
    return *_sloped(mean, predictor), jax.jacfwd(jax.jacfwd(mean))(predictor)


def _model_terms(fitted: Traced, x: jax.Array, change: jax.Array) -> tuple[jax.Array, ...]:
    """z and its Jacobian in the parameters; then the rates of both as x moves by `change`."""
    model, params = fitted.replace(captured=fitted.captured[:-1]), fitted.captured[-1]

    def linearised(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        jacobian = jax.jacrev(lambda params: model(params, x).reshape(-1))(params)
        return model(params, x).reshape(-1), jacobian

    values, rates = jax.jvp(linearised, (x,), (change,))
    return *values, *rates
