"""The target as a loss needs it, and the loss that suits a target."""

from typing import NamedTuple

import numpy as np
import polars as pl

from jaxreg.cli import choices
from jaxreg.losses.facts import Loss, as_loss
from jaxreg.objectives.data import MAX_OUTPUTS
from jaxreg.reading.table import listed


class Target(NamedTuple):
    loss: Loss
    y: np.ndarray
    #: The labels that y = 0, 1, … stand for, if y numbers classes.
    classes: list[str] | None
    #: Why this loss, if the user named none.
    reason: str | None

    @classmethod
    def of(
        cls,
        column: pl.Series,
        source: str,
        loss_name: str | None,
        ordered_by: str | None = None,
        number_pairs: bool = False,
    ) -> "Target":
        """With `number_pairs`, any two values become 0 and 1, whatever the loss."""
        is_text, count = column.dtype == pl.Enum, column.n_unique()
        subject = f"{source}: the target, {column.name!r},"
        if count == 1:
            raise ValueError(f"{subject} holds only one value, {column[0]}, so nothing can be fit.")
        usual, reason = _usual_loss(count, is_text, ordered_by == "option")
        loss = as_loss(choices.loss(loss_name or usual))
        reason_given = None if loss_name else reason
        is_pair = count == 2 and (number_pairs or loss.classify is not None)
        if not (is_text or is_pair or loss.classes):
            return cls(loss, column.to_numpy(), None, reason_given)
        if count > MAX_OUTPUTS:
            raise ValueError(f"{subject} has more than the limit of {MAX_OUTPUTS:,} classes.")
        levels = column.unique().sort()
        classes = [str(level).removesuffix("" if is_text else ".0") for level in levels]
        if count > 2 and not loss.classes:
            raise ValueError(
                f"{subject} has {count} labels ({listed(classes)}), but the {loss!r} loss takes "
                "numbers or two labels; use --loss multinomial."
            )
        has_order = ordered_by or not is_text or _are_numbers(levels)
        if count > 2 and loss.classes == "ordered" and not has_order:
            raise ValueError(
                f"{subject} has labels with no known order ({listed(classes)}); list them from "
                "lowest to highest with --order."
            )
        y = np.searchsorted(levels.to_physical().to_numpy(), column.to_physical().to_numpy())
        return cls(loss, y, classes, reason_given)

    def describe(self) -> str:
        text = f"Loss: {self.loss!r}" + (f", as {self.reason}" if self.reason else "")
        if self.classes is None:
            return text
        if self.loss.classes:
            return f"{text} ({listed(self.classes)})"
        low, high = self.classes
        return text + (
            f" ({low} and {high})" if self.reason else f", with {low} as 0 and {high} as 1"
        )


def _usual_loss(count: int, is_text: bool, is_given_order: bool) -> tuple[str, str]:
    if count == 2:
        return "logistic", "there are two labels"
    if is_given_order:
        return "ordinal", "the labels have an --order"
    if is_text:
        return "multinomial", f"there are {count} text labels"
    return "squared", "the target has more than two values"


def _are_numbers(levels: pl.Series) -> bool:
    return not levels.cast(pl.String).cast(pl.Float64, strict=False).null_count()
