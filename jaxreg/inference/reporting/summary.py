"""A table of estimates and tests, for a terminal, a notebook or a data frame."""

import dataclasses
import html
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.inference.uncertainty import critical_values
from jaxreg.inference.wald import shown_p
from jaxreg.wording import words

_SHOWN_ROWS = 200
COLUMNS = "estimate", "std_error", "statistic", "p_value", "lower", "upper"
_STYLES = "{:#.6g}".format, "{:#.4g}".format, "{:.2f}".format, shown_p, *["{:#.5g}".format] * 2


class FoldedTerm(NamedTuple):
    """Rows that print as one line."""

    name: str
    places: Sequence[int]
    text: str


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Estimates with their errors, tests and intervals. Print it, or read its arrays.

    Each array has an entry for each of `names`, with NaN where a figure would mislead.

    Example:
        >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
        >>> summary = jaxreg.fit(jaxreg.losses.poisson, x, y).summary()
        >>> summary.names, summary.std_error.round(3)
        (['x0', 'intercept'], array([0.061, 0.322]))
    """

    names: list[str]
    estimate: np.ndarray
    std_error: np.ndarray
    #: Wald's test that the estimate is zero. The loss's extra parameters have none.
    statistic: np.ndarray
    p_value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float
    #: The degrees of freedom of a t-test; None for a z-test. `notes` lists any with fewer.
    freedom: float | None = None
    #: Figures of the whole fit, each None where it does not apply.
    log_likelihood: float | None = None
    aic: float | None = None
    dispersion: float | None = None
    deviance: float | None = None
    r_squared: float | None = None
    #: For ordered classes, the values of Xw at which each gives way to the next.
    thresholds: "Summary | None" = None
    heading: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    _folded: Sequence[FoldedTerm] = ()
    #: How many of the last rows are extra parameters.
    _extras: int = 0

    def exponentiated(self) -> Self:
        """The same on the scale of ratios, such as odds ratios for a logistic loss.

        Returns:
            A summary with exp of each estimate and of its interval's ends. The tests are the same,
            and are now of a ratio of 1. The loss's extra parameters stay as they are.

        Example:
            >>> x, y = np.arange(8.0)[:, None], [1, 3, 4, 8, 9, 10, 14, 15]
            >>> ratios = jaxreg.fit(jaxreg.losses.poisson, x, y).summary().exponentiated()
            >>> print(f"{ratios.estimate[0]:.2f}: {ratios.lower[0]:.2f} to {ratios.upper[0]:.2f}")
            1.32: 1.17 to 1.49
        """
        is_kept = np.arange(len(self.names))[::-1] < self._extras
        with np.errstate(over="ignore"):
            changes: dict[str, Any] = {
                name: np.where(is_kept, values := getattr(self, name), np.exp(values))
                for name in ("estimate", "lower", "upper")
            }
        changes["std_error"] = self.std_error * np.where(is_kept, 1, changes["estimate"])
        but = ", but for the extra parameters" * bool(self._extras or self.thresholds)
        heading = [*self.heading, f"Estimates and intervals are exponentiated{but}."]
        return dataclasses.replace(self, heading=heading, **changes)

    def to_frame(self) -> Any:
        """The whole table.

        Returns:
            A pandas frame, indexed by name.

        Example:
            >>> fit = jaxreg.fit(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 2])
            >>> print(fit.summary().to_frame().loc["x0", "estimate"].round(3))
            0.5
        """
        import pandas as pd  # slow to import

        return pd.DataFrame({name: getattr(self, name) for name in COLUMNS}, index=self.names)

    def __repr__(self) -> str:
        rows, notes = self._shown()
        first, *widths = (
            max(len(row[j]) for row in rows if not j or len(row) == len(rows[0]))
            for j in range(len(rows[0]))
        )
        table = [
            "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]).rstrip()
            for name, *figures in rows
        ]
        return "\n\n".join("\n".join(part) for part in (self.heading, table, notes) if part)

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: list[str], span: int = 1) -> str:
            start = f"<{tag}>" if span == 1 else f'<{tag} colspan="{span}">'
            return "".join(f"{start}{html.escape(text)}</{tag}>" for text in texts)

        (titles, *rows), notes = self._shown()
        body = "".join(
            f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:], 1 + len(titles) - len(row))}</tr>"
            for row in rows
        )
        table = (
            f"<table><thead><tr>{tagged('th', titles)}</tr></thead><tbody>{body}</tbody></table>"
        )
        return tagged("div", self.heading) + table + tagged("div", notes)

    def _shown(self) -> tuple[list[list[str]], list[str]]:
        """The titles and each line's cells; and the notes."""
        letter, tail = "z" if self.freedom is None else "t", 50 * (1 - self.level)
        titles = ["", "estimate", "std. error", letter, "p", f"{tail:.3g}%", f"{100 - tail:.4g}%"]
        width = len(titles) if np.isfinite(self.std_error).any() else 2
        hidden = {place for term in self._folded for place in term.places[1:]}
        places = [place for place in range(len(self.names)) if place not in hidden]
        folded = {term.places[0]: [term.name, term.text] for term in self._folded}
        rows = [folded.get(place) or self._cells(place) for place in places[:_SHOWN_ROWS]]
        if self.thresholds:
            rows += map(self.thresholds._cells, range(len(self.thresholds.names)))
        rows = [[name if name.isprintable() else repr(name), *cells] for name, *cells in rows]
        notes = self.notes.copy()
        if len(places) > _SHOWN_ROWS:
            whole = words().whole_table
            notes.append(f"The first {_SHOWN_ROWS} of {len(places):,} rows; {whole} gives all.")
        elif folded:
            notes.append(f"A term of many levels is one line; {words().whole_table} gives all.")
        return [row[:width] for row in (titles, *rows)], notes

    def _cells(self, place: int) -> list[str]:
        figures = zip(_STYLES, (getattr(self, name)[place] for name in COLUMNS), strict=True)
        return [self.names[place], *("" if np.isnan(x) else show(x) for show, x in figures)]


def wald_summary(
    names: list[str],
    estimate: np.ndarray,
    std_error: np.ndarray,
    freedoms: np.ndarray,
    level: float,
    untested: int = 0,
    **fields: Any,
) -> Summary:
    """The last `untested` rows get an interval alone."""
    from scipy.special import stdtr  # slow to import

    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(np.arange(len(names))[::-1] < untested, np.nan, estimate / std_error)
    p_value = 2 * stdtr(freedoms, -np.abs(statistic))
    margin = critical_values(freedoms, level) * std_error
    table = estimate, std_error, statistic, p_value, estimate - margin, estimate + margin
    return Summary(names, *table, level, _extras=untested, **fields)
