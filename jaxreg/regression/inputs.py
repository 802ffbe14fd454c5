"""From what users hold, such as frames, formulas and text labels, to a `Problem`."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.frames.columns import Column
from jaxreg.frames.design import Design
from jaxreg.frames.encoding import Encoded, Encoding, encode, is_frame
from jaxreg.frames.rows import complete_rows
from jaxreg.losses.facts import Loss, RowLoss, as_loss
from jaxreg.matrices.placing import located
from jaxreg.matrices.sharded import Sharded, beside
from jaxreg.matrices.streamed import Streamed
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import require_finite
from jaxreg.runtime.precision import under_transformation


class Inputs(NamedTuple):
    problem: Problem
    encoding: Encoding | None = None
    #: The user's labels for the classes 0, 1, …, if they had to be numbered.
    classes: np.ndarray | None = None
    #: Each row's cluster or group, as given.
    groups: Any = None
    #: Which of the user's rows are in the problem; None if all are.
    kept: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        loss: RowLoss,
        X: Any,
        y: Any,
        *,
        formula: str | None = None,
        missing: str = "error",
        groups: Any = None,
        **options: Any,
    ) -> "Inputs":
        """`options` are those of `Problem`."""
        if under_transformation():
            raise TypeError(
                "fit returns NumPy results; under jit, vmap or grad, use minimize(Problem(...))."
            )
        if missing not in ("error", "drop"):
            raise ValueError(f"missing must be 'error' or 'drop', not {missing!r}.")
        if y is None and formula is None:
            raise TypeError("y is needed: the targets, or for a data frame their column's name.")
        declared = as_loss(loss)
        per_row = {
            "weights": options.get("weights"),
            "offset": options.get("offset"),
            "clusters": groups,
        }
        per_row = {name: values for name, values in per_row.items() if values is not None}
        X, intercept = located(X), options.get("intercept", True)
        if isinstance(X, Streamed) and formula is None and missing == "error":
            encoded = _encoded(X, y, per_row, intercept)
        elif is_frame(X):
            encoded = encode(
                X, y, formula=formula, intercept=intercept, missing=missing, per_row=per_row
            )
        elif missing == "drop":
            raise TypeError("missing='drop' needs X to be a data frame.")
        elif formula is not None or isinstance(y, str):
            raise TypeError("A formula or a column's name needs X to be a data frame.")
        else:
            encoded = Encoded(X, y, per_row, intercept, None, None, _declared_order(y))
        X, y, per_row, options["intercept"], encoding, kept, order = encoded
        y, per_row = beside(X, "y", y), {name: beside(X, name, a) for name, a in per_row.items()}
        groups = per_row.pop("clusters", None)
        y, classes = _numbered(declared, y, order, per_row.get("weights"), options.get("outputs"))
        if isinstance(X, Sharded) and classes is not None:
            y = Sharded(X.padded_alike(y), X.partition)
        problem = Problem(declared, X, y, **(options | per_row))
        if encoding is not None:
            problem.data = problem.data._replace(columns=encoding.names)
        return cls(problem, encoding, classes, groups, kept)

    def varied(self, **changes: Any) -> "Inputs":
        return self._replace(problem=self.problem.varied(**changes))


def _encoded(X: Streamed, y: Any, per_row: dict[str, Any], intercept: bool) -> Encoded:
    """Read the columns that are given by name or number; the others are the features."""
    given = {"y": y, **per_row}
    places = {name: X.place_of(a) for name, a in given.items() if isinstance(a, str | int)}
    read = {name: Column.of(X.source.column(place)) for name, place in places.items()}
    complete_rows(len(X), {}, read, "fill it, or leave the row out of the file")
    given |= {name: column.narrowed() for name, column in read.items()}
    order = read["y"].declared and read["y"].levels() if "y" in read else _declared_order(y)
    if places:
        X = X[:, ~np.isin(X.places, list(places.values()))]
    names, target = X.column_names, y if isinstance(y, str) else None
    encoding = Encoding(names, None, target, Design.of_numbers(names)) if names else None
    return Encoded(X, given.pop("y"), given, intercept, encoding, None, order or None)


def _declared_order(y: Any) -> tuple[Any, ...] | None:
    categories = getattr(getattr(y, "dtype", None), "categories", None)
    return None if categories is None else tuple(categories)


def _numbered(
    loss: Loss, y: Any, order: tuple[Any, ...] | None, weights: Any, outputs: int | None
) -> tuple[Any, np.ndarray | None]:
    """The targets with labels as numbers, if the loss is for classes; and those labels."""
    if loss.classes is None and loss.classify is None:
        return y, None
    if isinstance(y, Sharded) and not (loss.classes and outputs is None):
        return y, None
    labels = np.asarray(y)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.dtype == object:
        labels = _of_one_type(labels)
    is_text = labels.dtype.kind in "US"
    if labels.ndim != 1 or not (is_text or (loss.classes and outputs is None)):
        return labels, None
    if not is_text:
        require_finite("y", labels)
        if np.any(labels % 1):
            raise ValueError(
                f"y must hold classes, but row {np.argmax(labels % 1 != 0)} is not a whole number."
            )
    if is_text and loss.classes == "ordered" and order is None:
        raise ValueError(
            "y holds text labels with no known order; give it as an ordered Categorical or Enum, "
            "or as numbers."
        )
    found, codes = np.unique(labels, return_inverse=True)
    counts = np.shape(weights) == labels.shape and loss.classes
    present = set(labels[np.asarray(weights) != 0] if counts else found) or set(found)
    classes = [label for label in order or found if label in present]
    if len(classes) == 1 or (len(classes) > 2 and not loss.classes):
        shown = ", ".join(repr(str(label)) for label in classes[:5]) + ", …" * (len(classes) > 5)
        hint = "; for more than two, use losses.multinomial" * (len(classes) > 2)
        count = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise ValueError(f"y has {count} ({shown}){hint}.")
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(label, 0) for label in found], int)[codes], np.array(classes)


def _of_one_type(labels: np.ndarray) -> np.ndarray:
    is_text = np.array([isinstance(label, str) for label in labels.flat])
    if is_text.any() and not is_text.all():
        row = np.argmin(is_text)
        raise ValueError(f"y holds text labels, but row {row} has {labels.flat[row]!r}.")
    return labels.astype(str if is_text.any() else float)
