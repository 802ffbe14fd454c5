"""The names of a fit's parameters, and the parameters that a name stands for."""

import difflib
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from jaxreg.frames.encoding import Encoding, no_rows
from jaxreg.inference.fitted import Fitted
from jaxreg.runtime.flat import flatten

_LISTED = 10


def parameter_names(fit: Fitted) -> list[str]:
    """In the order of the flat parameters."""
    if fit.model is not None:
        return _distinct(fit.model.layout.names("params") + extra_names(fit))
    prefixes = output_prefixes(fit, len(fit.coef)) if fit.coef.ndim == 2 else [""]
    names = [prefix + name for prefix in prefixes for name in column_names(fit)]
    if has_intercept(fit):
        names += [f"{prefix}intercept" for prefix in prefixes]
    return _distinct(names + extra_names(fit))


def column_names(fit: Fitted) -> list[str]:
    return [str(name) for name in fit.columns or (f"x{j}" for j in range(fit.features))]


def extra_names(fit: Fitted) -> list[str]:
    return flatten("extra", fit.extra, np.dtype(float), empty=True)[1].names("extra")


def has_intercept(fit: Fitted) -> bool:
    return len(fit.inference.params) > fit.coef.size + len(extra_names(fit))


def output_prefixes(fit: Fitted, count: int) -> list[str]:
    classes = () if fit.classes is None else fit.classes
    labels = classes if len(classes) == count else [f"y{output}" for output in range(count)]
    return [f"{label}: " for label in labels]


def parameters_of(fit: Fitted, columns: Sequence[int]) -> list[int]:
    """Every output's coefficients of these columns of a linear model's X."""
    outputs = range(len(fit.coef) if fit.coef.ndim == 2 else 1)
    return [output * fit.features + column for output in outputs for column in columns]


def term_places(encoding: Encoding) -> list[range]:
    """The columns of X that each term has."""
    widths = [len(group.names) for group in encoding.design.blocks(no_rows(encoding.design))]
    return list(itertools.starmap(range, itertools.pairwise(np.cumsum([0, *widths]))))


def named_parameters(fit: Fitted, wanted: Iterable[Hashable]) -> list[int]:
    """A column's or a term's name stands for all its coefficients."""
    names = parameter_names(fit)
    places = {name: [place] for place, name in enumerate(names)}
    if fit.model is None:
        places |= {name: parameters_of(fit, [j]) for j, name in enumerate(column_names(fit))}

    def find(name: Any) -> list[int]:
        columns = fit.encoding.places_of(name) if fit.encoding and not fit.model else []
        entries = [place for place, own in enumerate(names) if own.startswith(f"{name}[")]
        found = parameters_of(fit, columns) or places.get(str(name)) or (fit.model and entries)
        if not found:
            raise no_such_parameter(name, names)
        return found

    return sorted({place for name in wanted for place in find(name)})


def no_such_parameter(name: Any, names: list[str]) -> ValueError:
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"it has {joined(names)}."
    return ValueError(f"The model has no parameter {name!r}; {hint}")


def joined(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
    return ", ".join(names[:_LISTED]) + more


def _distinct(names: list[str]) -> list[str]:
    """A column may be called "intercept" too. It keeps its name, and the later one gets a '."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "'"
        found[name] = None
    return list(found)
