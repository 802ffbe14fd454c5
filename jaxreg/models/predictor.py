"""The part of a fit that predicts."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.frames.alignment import require_same_order
from jaxreg.frames.encoding import Encoding, is_frame
from jaxreg.losses import Loss
from jaxreg.matrices.features import as_file, feature_array, require_finite_rows
from jaxreg.matrices.placing import located, over_rows
from jaxreg.models.drift import Fingerprints, Use
from jaxreg.models.named import column_of, labels_of
from jaxreg.objectives.data import checked_offset
from jaxreg.objectives.model import RowModel
from jaxreg.runtime.flat import flatten
from jaxreg.runtime.kernels import each_value, in_blocks
from jaxreg.runtime.precision import full_precision
from jaxreg.runtime.tracing import Traced, shaped, trace, unjitted
from jaxreg.wording import words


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
    fingerprints: Fingerprints = dataclasses.field(repr=False, default_factory=Fingerprints)

    def note_functions(self) -> None:
        """From now on, refuse to predict with a function whose variables have changed."""
        self.fingerprints.take(self._uses())

    def linear_predictor(self, X: Any, offset: Any = None) -> np.ndarray:
        """z: Xw + b or the model's output, plus the offset.

        Args:
            X: new rows. A frame's columns go by name.
            offset: an array, a column's name, or one number for all the rows, such as 0 for rates.
                By default, an offset that was named by column or formula is read from X.

        Returns:
            One for each row, with a column for each output if there are several.

        Example:
            >>> fit = jaxreg.fit(jaxreg.losses.logistic, [[0], [1], [2], [3]], [0, 1, 0, 1])
            >>> fit.linear_predictor([[0], [3]]).round(2)
            array([-1.36,  1.36])
        """
        return self.features_and_z(X, offset)[1]

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The target's mean, such as a probability for the logistic loss.

        If the loss declares no mean, this is z or, for a loss over classes, `predict_proba`.

        Args:
            X: new rows, as for `linear_predictor`, as is `offset`.

        Returns:
            One for each row, with a column for each output or class if there are several.

        Example:
            >>> fit = jaxreg.fit(jaxreg.losses.logistic, [[0], [1], [2], [3]], [0, 1, 0, 1])
            >>> fit.predict([[0], [3]]).round(2)
            array([0.2, 0.8])
        """
        if self.loss.mean is None and self.loss.classes:
            return self.predict_proba(X, offset)
        z = self.linear_predictor(X, offset)
        return z if self.loss.mean is None else in_blocks(self._unchanged("loss's mean"), z)

    def predict_class(self, X: Any, offset: Any = None) -> np.ndarray:
        """The most probable class.

        Args:
            X: new rows, as for `linear_predictor`, as is `offset`.

        Returns:
            Each row's label.

        Example:
            >>> fit = jaxreg.fit(jaxreg.losses.logistic, [[0], [1], [2], [3]], [0, 1, 0, 1])
            >>> fit.predict_class([[0], [3]])
            array([0, 1])
        """
        if self.loss.classify is None:
            found = self.class_losses(X, offset).argmin(axis=1)
            assert self.classes is not None
            return self.classes[found]
        found = in_blocks(self._unchanged("loss's classify"), self.linear_predictor(X, offset))
        if self.classes is None or self.codes is None or np.array_equal(self.classes, self.codes):
            return found
        return self.classes[found]

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each class's probability, taking the loss as a likelihood.

        Args:
            X: new rows, as for `linear_predictor`, as is `offset`.

        Returns:
            A column for each of `classes`.

        Example:
            >>> fit = jaxreg.fit(jaxreg.losses.logistic, [[0], [1], [2], [3]], [0, 1, 0, 1])
            >>> fit.predict_proba([[3]]).round(2)
            array([[0.2, 0.8]])
        """
        losses = self.class_losses(X, offset)
        odds = np.exp(losses.min(axis=1, keepdims=True) - losses)
        return odds / odds.sum(axis=1, keepdims=True)

    def class_losses(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's loss, if it belonged to each class.

        Args:
            X: new rows, as for `linear_predictor`, as is `offset`.

        Returns:
            A column for each of `classes`.

        Example:
            >>> fit = jaxreg.fit(jaxreg.losses.logistic, [[0], [1], [2], [3]], [0, 1, 0, 1])
            >>> fit.class_losses([[3]]).round(2)
            array([[1.59, 0.23]])
        """
        if self.codes is None:
            raise TypeError(
                "Classes can be predicted only by a model fitted to classes (0 and 1, −1 and 1, or "
                "one for each output), or with a loss that declares them in @jaxreg.loss."
            )
        z = self.linear_predictor(X, offset)
        table, given = self._unchanged("loss"), self._codes_and_extra(z.dtype)
        with full_precision():
            return each_value(trace(table, given, shaped(z.shape[1:], z.dtype)).given(given), z)

    def features_and_z(self, X: Any, offset: Any) -> tuple[Any, np.ndarray]:
        """The model's matrix for new rows, and `linear_predictor`."""
        require_same_order({"X": X, "offset": offset})
        X = located(X)
        offset = self._offset(X, offset)
        features = self._features(X)
        z = self._without_offset(features)
        if offset is None:
            return features, z
        if np.ndim(offset) == 0:
            return features, z + checked_offset([offset], 1, None)[0]
        return features, z + checked_offset(offset, len(z), z.shape[1] if z.ndim == 2 else None)

    def row_mean(self, of_classes: bool = False) -> Callable[[jax.Array], jax.Array]:
        """`predict` or else `predict_proba`, as a vector, from one row's z followed by `extra`."""
        of_classes = of_classes or bool(self.loss.mean is None and self.loss.classes)
        name = "loss" if of_classes else self.loss.mean and "loss's mean"
        function, outputs = name and self._unchanged(name), math.prod(self.row_shape)
        layout = flatten("extra", self.extra, np.dtype(float), empty=True)[1]

        def mean(predictor: jax.Array) -> jax.Array:
            z = predictor[:outputs].reshape(self.row_shape)
            if not function:
                return z.reshape(-1)
            if not of_classes:
                return function(z[None]).reshape(-1).astype(z.dtype)
            extra = () if self.extra is None else (layout.unflatten(predictor[outputs:]),)
            return jax.nn.softmax(-function((self._codes_and_extra(z.dtype)[0], extra), z))

        return mean

    def traced_model(self, dtype: np.dtype) -> Traced:
        """A nonlinear model, as a function of the flat parameters and one row."""
        assert self.model is not None
        self._unchanged("model")
        return self.model.traced(dtype, self.features)

    def _codes_and_extra(self, dtype: np.dtype) -> Any:
        assert self.codes is not None
        extra = () if self.extra is None else (self.extra,)
        codes = self.codes.astype(int if self.row_shape or extra else dtype)
        return jax.tree.map(np.asarray, (codes, extra))

    @property
    def row_shape(self) -> tuple[int, ...]:
        """That of one row's z."""
        if self.model is None:
            return self.coef.shape[:-1]
        return () if self.model.outputs is None else (self.model.outputs,)

    def _uses(self) -> dict[str, Use]:
        """The functions that predictions call."""
        uses: dict[str, Use] = {}
        z = np.zeros((1, *self.row_shape))
        for name in "mean", "classify":
            if function := getattr(self.loss, name):
                uses[f"loss's {name}"] = function, lambda: (z,)
        if self.codes is not None:
            table = functools.partial(_class_losses, unjitted(self.loss.function))
            uses["loss"] = table, lambda: (self._codes_and_extra(z.dtype), z[0])
        if self.model is not None:
            uses["model"] = self.model.of_row, lambda: (self.coef, np.zeros(self.features))
        return uses

    def _unchanged(self, name: str) -> Callable[..., Any]:
        self.fingerprints.require_same(name, use := self._uses()[name])
        return use[0]

    def _without_offset(self, features: Any) -> np.ndarray:
        if self.model is None:
            return linear_predictor(features, self.coef, self.intercept, self.columns)
        require_finite_rows("X", features, self.columns)
        with full_precision():
            of_row, dtype = self.traced_model(self.coef.dtype).given(self.coef), self.coef.dtype
            return over_rows(features, lambda rows: each_value(of_row, rows.astype(dtype)))

    def _offset(self, X: Any, given: Any) -> Any:
        if isinstance(given, str):
            return column_of(X, "offset", given).narrowed()
        if given is not None or not self.has_offset:
            return given
        encoding, rates = self.encoding, words().option("offset", 0)
        advice = f"pass {words().keyword('offset')}, or {rates} to predict rates"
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
        if encoding is not None and as_file(X) and X.column_names:
            X = X.named(encoding.matrix_inputs)
        features = feature_array(X, self.model is not None and self.model.scalar_rows)
        if features.shape[1] != self.features:
            raise ValueError(
                f"X has {features.shape[1]} columns, but the model was fitted to {self.features}."
            )
        return features


def _class_losses(loss: Callable[..., Any], given: Any, z: jax.Array) -> jax.Array:
    codes, extra = given
    return jax.vmap(lambda code: loss(z, code, *extra))(codes)


def linear_predictor(X: Any, coef: np.ndarray, intercept: Any, columns: Any = None) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        z = over_rows(X, lambda rows: rows @ coef.T + np.array(intercept))
    if not np.isfinite(z).all():  # which is cheaper than looking through X
        require_finite_rows("X", X, columns)
    return z
