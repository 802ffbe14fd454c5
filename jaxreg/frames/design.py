"""How columns become a matrix: factors, and the terms that multiply them."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.frames.blocks import MAX_COLUMNS, ColumnGroup, side_by_side
from jaxreg.frames.columns import ValueKind
from jaxreg.frames.factors import Factor, FactorSource
from jaxreg.frames.rows import Sample, require_finite
from jaxreg.wording import words


class Part(NamedTuple):
    """A factor as one term uses it."""

    factor: int
    all_levels: bool = False


Term = tuple[Part, ...]


class Design(NamedTuple):
    #: What each column that is needed held.
    kinds: dict[Hashable, ValueKind]
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    #: Their sum is added to z.
    offsets: tuple[Factor, ...] = ()

    @classmethod
    def of_numbers(cls, labels: Sequence[Hashable]) -> "Design":
        factors = tuple(Factor(FactorSource(label)) for label in labels)
        terms = tuple((Part(index),) for index in range(len(labels)))
        return cls(dict.fromkeys(labels, ValueKind.NUMBERS), factors, terms)

    @classmethod
    def learn(
        cls, terms: Sequence[Sequence[FactorSource]], intercept: bool, sample: Sample
    ) -> "Design":
        index = {source: i for i, source in enumerate(dict.fromkeys(itertools.chain(*terms)))}
        factors = tuple(Factor.learn(source, sample) for source in index)
        used = {name for source in index for name in source.columns()}
        kinds = {label: c.kind for label, c in sample.columns.items() if str(label) in used}
        products = [[index[source] for source in term] for term in terms]
        return cls(kinds, factors, tuple(_without_redundancy(products, factors, intercept)))

    def with_offsets(self, sources: Sequence[FactorSource], sample: Sample) -> "Design":
        offsets = tuple(Factor(source, None, source.read(sample)[1]) for source in sources)
        used = {name for source in sources for name in source.columns()}
        kinds = {label: c.kind for label, c in sample.columns.items() if str(label) in used}
        return self._replace(kinds=self.kinds | kinds, offsets=offsets)

    def with_offset_column(self, label: Hashable) -> "Design":
        kinds = self.kinds | {label: self.kinds.get(label, ValueKind.NUMBERS)}
        return self._replace(kinds=kinds, offsets=(Factor(FactorSource(label)),))

    def columns_of(self, factors: Sequence[Factor]) -> tuple[Hashable, ...]:
        used = {name for factor in factors for name in factor.source.columns()}
        return tuple(label for label in self.kinds if str(label) in used)

    def offset(self, sample: Sample) -> np.ndarray:
        total = np.zeros(len(sample.rows))
        for source, _, states in self.offsets:
            column = source.read(sample, states)[0]
            if column.kind is ValueKind.TEXT or column.values.ndim > 1:
                raise ValueError(f"{source} must hold one number for each row, to be an offset.")
            total += column.values
        return total

    def build(self, sample: Sample) -> tuple[Any, tuple[Hashable, ...]]:
        """The matrix, and the names of its columns."""
        blocks = self.blocks(sample)
        names = tuple(name for block in blocks for name in block.names)
        return side_by_side(blocks, len(sample.rows)), names

    def blocks(self, sample: Sample) -> list[ColumnGroup]:
        """The columns of each term."""
        self._require_same_kinds(sample)

        @functools.cache
        def block(part: Part) -> ColumnGroup:
            return self.factors[part.factor].block(sample, part.all_levels)

        blocks: list[ColumnGroup] = []
        width = 0
        for term in self.terms:
            product = functools.reduce(ColumnGroup.times, map(block, term))
            if len(term) > 1:  # A product of finite factors can overflow.
                name = ":".join(str(self.factors[part.factor].source.name) for part in term)
                require_finite(f"The term {name}", product.values, sample.rows)
            blocks.append(product)
            width += len(product.names)
            if width > MAX_COLUMNS:
                raise ValueError(
                    f"{words().matrix} would have more than the limit of {MAX_COLUMNS:,} columns."
                )
        return blocks

    def _require_same_kinds(self, sample: Sample) -> None:
        for label in self.columns_of(self.factors):
            fitted, found = self.kinds[label], sample.columns[label].kind
            # Most files cannot say that numbers are categories.
            if found is not fitted and (fitted, found) != (
                ValueKind.NUMBERED_CATEGORIES,
                ValueKind.NUMBERS,
            ):
                raise ValueError(
                    f"Column {label!r} holds {found}, but held {fitted} when the model was fitted."
                )


def _without_redundancy(
    products: list[list[int]], factors: Sequence[Factor], intercept: bool
) -> Iterator[Term]:
    """Code each category so that no term repeats what earlier ones span, as patsy does.

    All of a category's levels span its contrasts and a constant. So a product spans one piece for
    each subset of its categories, and contributes the pieces that are new.
    """
    spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
    for product in products:
        categories = [index for index in product if factors[index].levels is not None]
        pieces: list[dict[int, Part]] = []
        for size in range(len(categories) + 1):
            for subset in itertools.combinations(categories, size):
                piece = {i: Part(i) for i in product if i in subset or i not in categories}
                if frozenset(piece) not in spanned:
                    spanned.add(frozenset(piece))
                    _merge(piece, pieces)
        yield from (tuple(piece.values()) for piece in pieces)


def _merge(piece: dict[int, Part], pieces: list[dict[int, Part]]) -> None:
    """Add a piece. By using all of a category's levels, it absorbs one that lacks only that."""
    for smaller in pieces:
        extra = [part for part in piece.values() if part not in smaller.values()]
        if len(piece) == len(smaller) + 1 and len(extra) == 1 and not extra[0].all_levels:
            pieces.remove(smaller)
            _merge(piece | {extra[0].factor: extra[0]._replace(all_levels=True)}, pieces)
            return
    pieces.append(piece)
