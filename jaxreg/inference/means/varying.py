"""How X and the offset change when one of a frame's columns does."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from jaxreg.frames.columns import ValueKind
from jaxreg.frames.encoding import Encoding
from jaxreg.frames.rows import Sample
from jaxreg.inference.means.response import dense
from jaxreg.inference.naming import term_places
from jaxreg.models.inputs import Inputs
from jaxreg.models.named import column_of
from jaxreg.runtime.checks import is_sparse

# A formula's transforms are NumPy's, so they are differenced. A step of this share of the value
# loses about 1e-10 to rounding, and 1e-7 to curvature at the ends of the range.
_STEP = 1e-6
# Halving the step doubles the quotient at a jump, and hardly changes it elsewhere.
_JUMP = 0.25


def plain_columns(encoding: Encoding) -> dict[Hashable, int]:
    """The inputs that are one column of X as they are, and have no other part in the model."""
    design, plain, others = encoding.design, {}, set(map(str, encoding.offset_inputs))
    for term, places in zip(design.terms, term_places(encoding), strict=True):
        factors = [design.factors[part.factor] for part in term]
        if len(term) == 1 and not factors[0].source.is_expression and factors[0].levels is None:
            plain[factors[0].source.name] = places[0]
        else:
            others.update(name for factor in factors for name in factor.source.columns())
    return {label: place for label, place in plain.items() if str(label) not in others}


class VariedInput:
    """One column of the training frame, and the part of the design that reads it."""

    def __init__(self, inputs: Inputs, label: Hashable) -> None:
        encoding = inputs.encoding
        assert encoding is not None
        design, self._label = encoding.design, label
        reads = [str(label) in factor.source.columns() for factor in design.factors]
        own = [j for j, term in enumerate(design.terms) if any(reads[p.factor] for p in term)]
        terms = tuple(design.terms[j] for j in own)
        offsets = tuple(f for f in design.offsets if str(label) in f.source.columns())
        factors = [design.factors[part.factor] for term in terms for part in term]
        kinds = {name: design.kinds[name] for name in design.columns_of([*factors, *offsets])}
        self._design = design._replace(kinds=kinds, terms=terms, offsets=offsets)
        places = term_places(encoding)
        self._places = np.array([place for j in own for place in places[j]], int)
        kept = np.ones(inputs.problem.data.rows, bool) if inputs.kept is None else inputs.kept
        self._sample = Sample.of({name: column_of(inputs.table, "X", name) for name in kinds}, kept)

        column = self._sample.columns[label]
        #: None for numbers.
        self.levels = encoding.levels.get(label)
        if self.levels is None and kinds[label] is not ValueKind.NUMBERS:
            self.levels = column.levels()
        if self.levels is None:
            x = column.values.astype(float)
            self._range = x.min(), x.max()
            self._sizes = np.abs(x[x != 0]).min(initial=x.std()), x.std()

    def to_each_level(self, rows: slice, like: Any) -> Iterator[tuple[Any, np.ndarray]]:
        """What X and the offset gain if every row has each level in turn."""
        X, offset = self._built(rows, self._sample.columns[self._label].values[rows])
        for level in self.levels or ():
            values = np.full(len(offset), level, object if isinstance(level, str) else None)
            new_X, new_offset = self._built(rows, values)
            yield self._widened(new_X - X, like), new_offset - offset

    def rates(self, rows: slice, like: Any) -> tuple[Any, np.ndarray]:
        """The derivatives of X and of the offset. A step, such as x > 3, has none."""
        x = self._sample.columns[self._label].values[rows].astype(float)
        step = np.maximum(_STEP * np.abs(x).clip(*self._sizes), 64 * np.spacing(np.abs(x)))
        coarse, fine = (self._quotients(rows, x, share * step) for share in (1, 0.5))
        rates = np.where(np.abs(fine - coarse) <= _JUMP * np.abs(coarse), fine, 0)
        return self._widened(rates[:, :-1], like), rates[:, -1]

    def _quotients(self, rows: slice, x: np.ndarray, step: np.ndarray) -> np.ndarray:
        # A spline or a logarithm may end where the data does.
        low, high = (x - step).clip(*self._range), (x + step).clip(*self._range)
        (low_X, low_offset), (high_X, high_offset) = self._built(rows, low), self._built(rows, high)
        change = np.column_stack([dense(high_X - low_X), high_offset - low_offset])
        return change / (high - low)[:, None]

    def _built(self, rows: slice, values: np.ndarray) -> tuple[Any, np.ndarray]:
        columns = {
            name: column._replace(values=values if name == self._label else column.values[rows])
            for name, column in self._sample.columns.items()
        }
        sample = Sample(columns, self._sample.rows[rows])
        return self._design.build(sample)[0], self._design.offset(sample)

    def _widened(self, part: Any, like: Any) -> Any:
        """With all of X's columns, and stored as `like` is."""
        if is_sparse(like):
            part = type(like)(part)
            return type(like)((part.data, self._places[part.indices], part.indptr), like.shape)
        whole = np.zeros(like.shape)
        whole[:, self._places] = dense(part)
        return whole
