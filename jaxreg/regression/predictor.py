"""The part of a fit that predicts."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.frames.alignment import require_same_order
from jaxreg.frames.encoding import Encoding, is_frame
from jaxreg.losses import Loss
from jaxreg.matrices.placing import located
from jaxreg.matrices.streamed import Streamed
from jaxreg.objectives.data import checked_offset, feature_array
from jaxreg.objectives.model import RowModel
from jaxreg.regression.named import column_of, labels_of
from jaxreg.runtime.checks import require_finite
from jaxreg.runtime.precision import call_on_host
from jaxreg.runtime.remote import Remote


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Predictor:
    #: One for each column, or (outputs, columns). For a nonlinear model, `params` as one vector.
    coef: np.ndarray
    intercept: Any
    #: The loss's own fitted parameters; None if it has none.
    extra: Any
    loss: Loss = dataclasses.field(repr=False)
    model: RowModel | None = dataclasses.field(repr=False)
    features: int = dataclasses.field(repr=False)
    #: The names of the columns of X, if it came from a data frame.
    columns: tuple[Any, ...] | None = dataclasses.field(repr=False)
    #: How a data frame became X.
    encoding: Encoding | None = dataclasses.field(repr=False)
    #: Whether the fit had an offset, which every prediction then needs too.
    has_offset: bool = dataclasses.field(repr=False)
    #: The values of y that stand for classes, if it held any; and the user's labels for them.
    codes: np.ndarray | None = dataclasses.field(repr=False)
    classes: np.ndarray | None = dataclasses.field(repr=False)

    def linear_predictor(self, X: Any, offset: Any = None) -> np.ndarray:
        """z: Xw + b or the model's output, plus the offset. A frame's columns go by name.

        An offset that was named, by column or formula, is read from X. `offset` takes its place:
        an array, a column's name, or one number for all the rows, such as 0 for rates.
        """
        require_same_order({"X": X, "offset": offset})
        X = located(X)
        offset = self._offset(X, offset)
        features = self._features(X)
        if isinstance(features, Remote):
            z = features.each_row(self._on_block)
            if not np.isfinite(z).all():
                require_finite("X", features, self.columns)
        elif self.model is not None:
            features = features.astype(self.coef.dtype)
            z = call_on_host(jax.vmap(self.model, (None, 0)), self.coef, features)
            require_finite("X", features, self.columns)
        else:
            z = linear_predictor(features, self.coef, self.intercept, self.columns)
        if offset is None:
            return z
        if np.ndim(offset) == 0:
            return z + checked_offset([offset], 1, None)[0]
        return z + checked_offset(offset, len(z), z.shape[1] if z.ndim == 2 else None)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The target's mean, such as a probability for the logistic loss.

        If the loss declares no mean, this is z or, for a loss over classes, `predict_proba`.
        """
        if self.loss.mean is None and self.loss.classes:
            return self.predict_proba(X, offset)
        z = self.linear_predictor(X, offset)
        return z if self.loss.mean is None else call_on_host(self.loss.mean, z)

    def predict_class(self, X: Any, offset: Any = None) -> np.ndarray:
        """The most probable class."""
        if self.loss.classify is None:
            found = self.class_losses(X, offset).argmin(axis=1)
            assert self.classes is not None
            return self.classes[found]
        found = call_on_host(self.loss.classify, self.linear_predictor(X, offset))
        if self.classes is None or self.codes is None or np.array_equal(self.classes, self.codes):
            return found
        return self.classes[found]

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """A column for each of `classes`: its probability, taking the loss as a likelihood."""
        losses = self.class_losses(X, offset)
        odds = np.exp(losses.min(axis=1, keepdims=True) - losses)
        return odds / odds.sum(axis=1, keepdims=True)

    def class_losses(self, X: Any, offset: Any = None) -> np.ndarray:
        """A column for each of `classes`: the loss if the row belonged to it."""
        if self.codes is None:
            raise TypeError(
                "Classes can be predicted only by a model fitted to classes (0 and 1, −1 and 1, or "
                "one for each output), or with a loss that declares them in @jaxreg.loss."
            )
        z = self.linear_predictor(X, offset)
        extra = () if self.extra is None else (self.extra,)
        is_scalar = z.ndim == 1 and not extra

        def table(z: jax.Array, codes: jax.Array, *extra: Any) -> jax.Array:
            def for_class(code: jax.Array) -> jax.Array:
                return jax.vmap(lambda row: self.loss.function(row, code, *extra))(z)

            return jnp.asarray(jax.vmap(for_class, out_axes=1)(codes))

        return call_on_host(table, z, self.codes.astype(z.dtype if is_scalar else int), *extra)

    def _on_block(self, rows: jax.Array) -> jax.Array:
        rows = rows.astype(self.coef.dtype)
        if self.model is None:
            return rows @ self.coef.T + np.array(self.intercept)
        return jax.vmap(self.model, (None, 0))(jnp.asarray(self.coef.copy()), rows)

    def _offset(self, X: Any, given: Any) -> Any:
        if isinstance(given, str):
            return column_of(X, "offset", given).narrowed()
        if given is not None or not self.has_offset:
            return given
        encoding, advice = self.encoding, "pass offset=, which may be 0 to predict rates"
        if encoding is None or not encoding.offset_inputs:
            raise ValueError(f"The model was fitted with an offset; {advice}.")
        if absent := [label for label in encoding.offset_inputs if label not in labels_of(X)]:
            raise ValueError(f"X lacks the columns {absent} of the model's offset; {advice}.")
        return encoding.offset(lambda label: column_of(X, "offset", label), len(X))

    def _features(self, X: Any) -> Any:
        encoding = self.encoding
        if encoding is not None and is_frame(X):
            return encoding.apply(X)
        if encoding is not None and encoding.names != encoding.matrix_inputs:
            raise TypeError(f"X must be a data frame with the columns {list(encoding.inputs)}.")
        if encoding is not None and isinstance(X, Streamed) and X.column_names:
            X = X.named(encoding.matrix_inputs)
        features = feature_array(X, self.model is not None and self.model.scalar_rows)
        if features.shape[1] != self.features:
            raise ValueError(
                f"X has {features.shape[1]} columns, but the model was fitted to {self.features}."
            )
        return features


def linear_predictor(X: Any, coef: np.ndarray, intercept: Any, columns: Any = None) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        z = X @ coef.T + intercept
    if not np.isfinite(z).all():  # which is cheaper than looking through X
        require_finite("X", X, columns)
    return z
