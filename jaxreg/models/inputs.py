"""From what users hold, such as frames, formulas and text labels, to a `Problem`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.frames.alignment import require_same_order, shared_index
from jaxreg.frames.columns import Column
from jaxreg.frames.design import Design
from jaxreg.frames.encoding import Encoded, Encoding, encode, is_frame
from jaxreg.frames.rows import complete_rows
from jaxreg.frames.tables import Frame
from jaxreg.frames.targets import joined_target, target_parts
from jaxreg.losses.facts import Loss, RowLoss, as_loss
from jaxreg.matrices.features import as_file, is_on_devices, placed_beside
from jaxreg.matrices.placing import located
from jaxreg.matrices.remote import Remote
from jaxreg.matrices.sharded import beside
from jaxreg.matrices.streamed import Streamed
from jaxreg.models.named import named_columns
from jaxreg.models.weighting import require_weight_kind
from jaxreg.objectives.penalties import is_by_name, weights_by_name
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import require_finite
from jaxreg.runtime.precision import under_transformation
from jaxreg.wording import words


class Inputs(NamedTuple):
    problem: Problem
    encoding: Encoding | None = None
    #: The user's labels for the classes 0, 1, …, if they had to be numbered.
    classes: np.ndarray | None = None
    #: Each row's group for the folds, and its cluster. Either stands in for the other.
    groups: Any = None
    clusters: Any = None
    #: Which of the user's rows are in the problem; None if all are.
    kept: np.ndarray | None = None
    #: None if it is not stated, or there are no weights.
    weight_kind: str | None = None
    #: The user's frame or stream, and the pandas index of its rows, for clusters given later.
    table: Any = None
    row_labels: Any = None

    @classmethod
    def of(
        cls,
        loss: RowLoss,
        X: Any,
        y: Any,
        *,
        formula: str | None = None,
        missing: str = "error",
        weight_kind: str | None = None,
        groups: Any = None,
        clusters: Any = None,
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
        require_weight_kind(weight_kind)
        declared = as_loss(loss)
        per_row = {
            "weights": options.get("weights"),
            "offset": options.get("offset"),
            "clusters": clusters,
            "groups": groups,
        }
        per_row = {name: values for name, values in per_row.items() if values is not None}
        given = {"X": X, "y": y, **per_row}
        require_same_order(given)
        X, intercept = located(X), options.get("intercept", True)
        table = named_columns(X)
        if not is_frame(X):  # beside a frame, a masked entry is a missing value
            for name, values in given.items():
                require_unmasked(name, values)
        if as_file(X) and formula is None and missing == "error":
            encoded = _encoded(X, y, per_row, intercept)
        elif is_frame(X):
            encoded = encode(
                X, y, formula=formula, intercept=intercept, missing=missing, per_row=per_row
            )
        elif missing == "drop":
            raise TypeError("missing='drop' needs X to be a data frame.")
        elif formula is not None or any(isinstance(a, str) for a in target_parts(y).values()):
            raise TypeError("A formula or a column's name needs X to be a data frame.")
        else:
            y, *levels = _with_levels(y)
            encoded = Encoded(X, y, per_row, intercept, None, None, *levels)
        X, y, per_row, options["intercept"], encoding, kept, order, is_ordered = encoded
        y = y if isinstance(y, Mapping) else beside(X, "y", y)
        per_row = {name: beside(X, name, a) for name, a in per_row.items()}
        groups, clusters = per_row.pop("groups", None), per_row.pop("clusters", None)
        order = order if is_ordered or declared.classes != "ordered" else None
        y, classes = _numbered(declared, y, order, per_row.get("weights"), options.get("outputs"))
        if classes is not None:
            y = placed_beside(X, y)
        named: Any = options.get("penalty_weights")
        if encoding and is_by_name(named) and not options.get("model"):
            options["penalty_weights"] = weights_by_name(named, X.shape[1], encoding.places_of)
        problem = Problem(declared, X, y, **(options | per_row))
        if encoding is not None:
            problem.data = problem.data._replace(columns=encoding.names)
        weight_kind = weight_kind if "weights" in per_row else None
        origin = table, shared_index(given)
        return cls(problem, encoding, classes, groups, clusters, kept, weight_kind, *origin)

    def varied(self, **changes: Any) -> "Inputs":
        return self._replace(problem=self.problem.varied(**changes))


def require_unmasked(name: str, values: Any) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or drop them.")


def _encoded(X: Streamed, y: Any, per_row: dict[str, Any], intercept: bool) -> Encoded:
    """Read the columns that are given by name or number; the others are the features."""
    given = target_parts(y) | per_row
    places = {name: X.place_of(a) for name, a in given.items() if isinstance(a, str | int)}
    read = {name: Column.of(X.source.column(place)) for name, place in places.items()}
    complete_rows(len(X), {}, read, "fill it, or leave the row out of the file")
    given |= {name: column.narrowed() for name, column in read.items()}
    y_read = joined_target(y, given) if isinstance(y, Mapping) else y
    targets, *levels = _levels(read["y"]) if "y" in read else _with_levels(y_read)
    if places:
        X = X[:, ~np.isin(X.places, list(places.values()))]
    names, target, encoding = X.column_names, y if isinstance(y, str) else None, None
    if names is not None:
        design = Design.of_numbers(names)
        if "offset" in places:
            design = design.with_offset_column(per_row["offset"])
        encoding = Encoding(names, None, target, design)
    return Encoded(
        X, targets, {name: given[name] for name in per_row}, intercept, encoding, None, *levels
    )


def _with_levels(y: Any) -> tuple[Any, Any, Any]:
    """The targets; the levels that their type lists, if it does; and whether they are ordered."""
    if is_frame(y) and len((table := Frame(y)).labels) == 1:
        column = table.column(table.labels[0])
    elif is_frame(y) or isinstance(y, np.ndarray | jax.Array | Remote | Mapping | list | tuple):
        return y, None, False
    else:
        column = Column.of(y)
    if column.declared is None:
        return y, None, False
    complete_rows(len(column.values), {}, {"y": column}, "fill it, or leave out the row")
    return _levels(column)


def _levels(column: Column) -> tuple[Any, Any, Any]:
    return column.narrowed(), column.levels() if column.declared else None, column.is_ordered


def _numbered(
    loss: Loss, y: Any, order: tuple[Any, ...] | None, weights: Any, outputs: int | None
) -> tuple[Any, np.ndarray | None]:
    """The targets with labels as numbers, if the loss is for classes; and those labels."""
    if isinstance(y, Mapping) or (loss.classes is None and loss.classify is None):
        return y, None
    if is_on_devices(y) and not (loss.classes and outputs is None):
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
            row = words().row(int(np.argmax(labels % 1 != 0)))
            raise ValueError(
                f"{words().target} must hold classes, but {row} is not a whole number."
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
        hint = f"; for more than two, use {words().loss('multinomial')}" * (len(classes) > 2)
        count = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise ValueError(f"{words().target} has {count} ({shown}){hint}.")
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(label, 0) for label in found], int)[codes], np.array(classes)


def _of_one_type(labels: np.ndarray) -> np.ndarray:
    is_text = np.array([isinstance(label, str) for label in labels.flat])
    if is_text.any() and not is_text.all():
        row = np.argmin(is_text)
        raise ValueError(
            f"y holds text labels, but {words().row(int(row))} has {labels.flat[row]!r}."
        )
    return labels.astype(str if is_text.any() else float)
