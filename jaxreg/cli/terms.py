"""Which column plays which part, from `--target`, `--formula`, `--weights` and the like."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxreg.cli.arguments import RowOptions
from jaxreg.cli.console import in_command_terms
from jaxreg.frames.columns import Column
from jaxreg.frames.factors import FactorSource
from jaxreg.frames.formulas import Formula, columns_in
from jaxreg.frames.rows import Sample
from jaxreg.frames.targets import computed_target
from jaxreg.reading.columns import Content
from jaxreg.reading.table import Table, listed


class Roles(NamedTuple):
    #: A column, or the expression on a formula's left side.
    source: FactorSource
    features: list[str]
    #: Under the table's own names.
    per_row: RowOptions
    #: The right side alone.
    formula: str | None = None
    #: The columns that the formula takes as categories, with C().
    grouping: frozenset[str] = frozenset()
    #: The formula's offset(...) terms.
    offsets: tuple[FactorSource, ...] = ()

    @classmethod
    def of(
        cls,
        table: Table,
        target: str | None,
        formula: str | None,
        given: RowOptions,
        ignored: Collection[str],
    ) -> "Roles":
        roles = {role: table.find(name, f"--{role}") for role, name in vars(given).items() if name}
        per_row = RowOptions(**roles)
        free = [name for name in table.names if name not in (*roles.values(), *ignored)]
        left, _, right = (formula or "").rpartition("~")
        if left.strip() and target:
            raise ValueError("The target is given twice: by --target, and in --formula.")
        if not left.strip():
            stored = [name for name in free if name not in table.key_names]
            target = table.find(target, "--target") if target else (stored or table.names)[-1]
            free = [name for name in free if name != target]
        for role, name in roles.items():
            if name in (target, left.strip()):
                raise ValueError(f"--{role} must name a column other than the target.")
        if not formula:
            return cls(FactorSource(target), free, per_row)
        for name in columns_in(formula):
            if name not in table.names:
                raise table.lacks(name, "--formula")
        parsed = Formula.parse(formula, table.names, free)
        if len(parsed.targets) > 1:
            raise ValueError("--formula must have one target on its left side.")
        sources = {source for term in parsed.terms for source in term}
        used = {name for source in sources for name in source.columns()}
        grouping = frozenset(name for s in sources if s.category() for name in s.columns())
        source = parsed.targets[0] if parsed.targets else FactorSource(target)
        if parsed.offsets and per_row.offset:
            raise ValueError("The offset is given twice: by --offset, and in --formula.")
        if source.name in used.union(*map(FactorSource.columns, parsed.offsets)):
            raise ValueError("--formula has the target on its right side too.")
        features = [name for name in table.names if name in used]
        return cls(source, features, per_row, f"~ {right.strip()}", grouping, parsed.offsets)

    @property
    def target(self) -> str:
        return str(self.source.name)

    @property
    def amounts(self) -> list[str]:
        """The columns of weights and offsets, which must hold numbers."""
        return list(filter(None, [self.per_row.weights, self.per_row.offset]))

    @property
    def right_side(self) -> set[str]:
        """The columns that the model reads, other than the target's."""
        return {*self.features, *self.amounts}.union(*map(FactorSource.columns, self.offsets))

    def columns(self, table: Table) -> list[str]:
        """Clusters are not among them, as they are read in their own way."""
        used = {*self.right_side, *self.source.columns()}
        return [name for name in table.names if name in used]

    def without(self, unusable: dict[str, Content], table: Table) -> "Roles":
        """Leave out such features, unless the user asked for them by name."""
        named = {*self.source.columns(), *self._mentioned()}
        for name, kind in unusable.items():
            if name in named:
                remedy = "choose another column with --target" if name == self.target else "omit it"
                raise ValueError(
                    f"{table.source}: column {name!r} has {kind}; {remedy}, or pass it to "
                    "--category if it holds labels."
                )
        features = [name for name in self.features if name not in unusable]
        if not features and not self.formula and table.sparse is None:
            causes = listed(f"{name} has {kind}" for name, kind in unusable.items())
            raise ValueError(
                f"{table.source} has no column to predict {self.target!r} from: "
                f"{causes or 'is the --separator right?'}"
            )
        return self._replace(features=features)

    def with_target(self, table: Table) -> Table:
        """Add the target as a column, if it is an expression."""
        if not self.source.is_expression:
            return table
        parts: dict[Hashable, Column] = {
            name: Column.of(table.frame[name]) for name in self.source.columns()
        }
        with in_command_terms(table.place):
            sample = Sample.of(parts, np.ones(table.frame.height, bool))
            values = computed_target([self.source], sample).values
        if values.ndim > 1 or values.dtype.kind not in "biuf":
            raise ValueError("The left side of --formula must be a column, or one number a row.")
        return table.with_frame(
            table.frame.with_columns(pl.Series(self.target, values, pl.Float64))
        )

    def model_frame(self, frame: pl.DataFrame, y: np.ndarray) -> pl.DataFrame:
        """Just what the formula's `.` should stand for, with the target, weights and offset."""
        kept = self.right_side
        # As in `. - id`, a formula may name a column that it does not use.
        removed = [name for name in self._mentioned() if name not in kept]
        unused = (pl.lit(0.0).alias(name) for name in removed if name != self.target)
        used = (column for column in frame if column.name in kept)
        return pl.DataFrame([*used, pl.Series(self.target, y)]).with_columns(unused)

    def _mentioned(self) -> list[str]:
        return columns_in(self.formula) if self.formula else []
