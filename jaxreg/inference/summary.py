"""A fit's table of estimates and tests, for a terminal, a notebook or a data frame."""

import dataclasses
import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxreg.inference.inference import Inference
from jaxreg.models.weighting import UNSTATED
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.flat import flatten
from jaxreg.wording import words

if TYPE_CHECKING:
    from jaxreg.regression.fit import Fit

_SHOWN_ROWS = 200
_STUDENT_KINDS = "HC1", "HC3", "smoothed"
_COLUMNS = "estimate", "std_error", "statistic", "p_value", "lower", "upper"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Arrays are in the order of the flat parameters, with NaN where a figure would mislead."""

    names: list[str]
    estimate: np.ndarray
    std_error: np.ndarray
    #: Wald's test that the parameter is zero. The loss's extra parameters have none.
    statistic: np.ndarray
    p_value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float
    #: The degrees of freedom of a t-test; None for a z-test. `notes` lists any with fewer.
    freedom: float | None
    log_likelihood: float | None
    aic: float | None
    dispersion: float | None
    heading: list[str]
    notes: list[str]

    def to_frame(self) -> Any:
        """A pandas frame, indexed by name."""
        import pandas as pd  # slow to import

        return pd.DataFrame({name: getattr(self, name) for name in _COLUMNS}, index=self.names)

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        table = [
            "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]).rstrip()
            for name, *figures in cells
        ]
        return "\n\n".join("\n".join(part) for part in (self.heading, table, self.notes) if part)

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        titles, *rows = self._cells()
        body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows)
        table = (
            f"<table><thead><tr>{tagged('th', titles)}</tr></thead><tbody>{body}</tbody></table>"
        )
        return tagged("div", self.heading) + table + tagged("div", self.notes)

    def _cells(self) -> list[list[str]]:
        letter, tail = "z" if self.freedom is None else "t", 50 * (1 - self.level)
        titles = ["estimate", "std. error", letter, "p", f"{tail:.3g}%", f"{100 - tail:.4g}%"]
        styles = "#.6g", "#.4g", ".2f", ".2g", "#.5g", "#.5g"
        shown = len(titles) if np.isfinite(self.std_error).any() else 1
        columns = [
            [
                title,
                *(
                    "" if np.isnan(x) else format(x, style)
                    for x in getattr(self, name)[:_SHOWN_ROWS]
                ),
            ]
            for name, title, style in list(zip(_COLUMNS, titles, styles, strict=True))[:shown]
        ]
        names = [
            "",
            *(name if name.isprintable() else repr(name) for name in self.names[:_SHOWN_ROWS]),
        ]
        return [list(row) for row in zip(names, *columns, strict=True)]


class _Errors(NamedTuple):
    std_error: np.ndarray
    freedom: float | None = None
    #: The parameters that have fewer degrees of freedom, with those.
    dominated: Sequence[tuple[int, float]] = ()
    #: The log-likelihood, AIC and dispersion.
    figures: tuple[Any, Any, Any] = None, None, None
    heading: Sequence[str] = ()
    notes: Sequence[str] = ()


def summarise(fit: "Fit", kind: str | None, level: float, options: dict[str, Any]) -> Summary:
    from scipy.special import stdtr, stdtrit  # slow to import

    require_number("level", level, positive=True, below=1)
    inference, (names, tested) = fit.inference, _names(fit)
    if inference.obstacle:
        reason = f"No standard errors: {inference.obstacle}."
        errors = _Errors(np.full(len(names), np.nan), notes=[reason])
    else:
        errors = _errors(inference, names, kind, options)
    heading, notes = [*_heading(fit), *errors.heading], [*errors.notes]
    if fit.l2 and not inference.obstacle:
        notes.append("l2 shrinks the estimates toward 0, and the intervals do not allow for it.")
    if len(names) > _SHOWN_ROWS:
        notes.append(
            f"The first {_SHOWN_ROWS} of {len(names):,} rows; {words().whole_table} gives all."
        )

    estimate, std_error = inference.params.astype(float), errors.std_error
    freedoms = np.full(len(names), errors.freedom or np.inf, float)
    for index, freedom in errors.dominated:
        freedoms[index] = freedom
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(np.arange(len(names)) < tested, estimate / std_error, np.nan)
    p_value = 2 * stdtr(freedoms, -np.abs(statistic))
    margin = stdtrit(freedoms, (1 + level) / 2) * std_error
    table = estimate, std_error, statistic, p_value, estimate - margin, estimate + margin
    return Summary(names, *table, level, errors.freedom, *errors.figures, heading, notes)


def _errors(
    inference: Inference, names: list[str], asked: str | None, options: dict[str, Any]
) -> _Errors:
    (kind, clusters), covariance = inference.covariance(asked, **options)
    spare_rows, dispersion, log_likelihood, aic, *_ = inference.statistics()
    std_error, freedom = np.sqrt(np.abs(np.diagonal(covariance))), None
    if clusters or kind in _STUDENT_KINDS or (kind == "model" and dispersion is not None):
        freedom = clusters - 1 if clusters else spare_rows or None
    figures = {"log-likelihood": log_likelihood, "AIC": aic, "dispersion": dispersion}
    heading = [
        f"Standard errors: {kind}"
        + (f", with {clusters:,} clusters" if clusters else "")
        + "".join(f"; {name} {x:.6g}" for name, x in figures.items() if x is not None and x == x)
        + "."
    ]
    if inference.weight_kind:
        heading.append(_weights(inference.weight_kind, kind, log_likelihood is not None))

    notes = _blanks(inference, names, std_error, "cluster" if clusters else "row")
    dominated = inference.dominated() if asked is None and not clusters else []
    counts = {j: f"{names[j]} ({count:.1f})" for j, count in dominated if std_error[j] >= 0}
    notes += _listed("A few rows dominate, so t has fewer degrees of freedom", counts, [*counts])
    if inference.needs_smoothing():
        notes.append(
            "Few rows have curvature, so it is averaged over the uncertainty in each row's z."
            if kind == "smoothed"
            else "Few rows have curvature, which only the default errors allow for."
        )
    return _Errors(std_error, freedom, dominated, (log_likelihood, aic, dispersion), heading, notes)


def _blanks(inference: Inference, names: list[str], std_error: np.ndarray, unit: str) -> list[str]:
    """Why some parameters have no standard error."""
    statistics, blank = inference.statistics(), set(np.flatnonzero(np.isnan(std_error)).tolist())
    undetermined = sorted(blank.intersection(statistics.unidentified))
    notes = _listed("Not determined by the data, so not tested", names, undetermined)
    notes += _listed("On a bound, so not tested", names, statistics.held)
    if statistics.residual_freedom:
        reason = f"Determined by a {unit} of leverage 1, whose error no residual shows"
        return notes + _listed(
            reason, names, sorted(blank.difference(undetermined, statistics.held))
        )
    if inference.weight_kind == "counts":
        return [*notes, "The weights, which count rows, sum to no more than the parameters."]
    return [*notes, "There are no more rows than parameters."]


def _weights(weight_kind: str, kind: str, has_likelihood: bool) -> str:
    if weight_kind != UNSTATED:
        return f"Weights: {weight_kind}."
    taken = "precision" if kind == "model" else "sampling"
    also = ", and as precision for the likelihood" * (has_likelihood and kind != "model")
    return f"Weights: their kind is not stated, so they are taken as {taken}{also}."


def _heading(fit: "Fit") -> list[str]:
    target = f" of {fit.encoding.target}" if fit.encoding and fit.encoding.target else ""
    dropped = f" ({fit.dropped:,} dropped for missing values)" if fit.dropped else ""
    penalties = "".join(f", {name} = {x:g}" for name, x in (("l2", fit.l2), ("l1", fit.l1)) if x)
    lines = [
        f"Model{target}: {fit.loss!r} loss, {fit.rows:,} rows{dropped}{penalties}.",
        fit.message,
    ]
    if fit.classes is not None and fit.coef.ndim == 1 and fit.classes.dtype.kind in "US":
        lines.insert(
            1, f"Classes, from low z to high: {', '.join(map(repr, fit.classes.tolist()))}."
        )
    return lines


def _names(fit: "Fit") -> tuple[list[str], int]:
    """The parameters' names, and how many come before the extra ones."""
    extras = flatten("extra", fit.extra, np.dtype(float), empty=True)[1].names("extra")
    if fit.model is not None:
        return fit.model.layout.names("params") + extras, len(fit.coef)
    columns = [str(name) for name in fit.columns or (f"x{j}" for j in range(fit.features))]
    prefixes = [""]
    if fit.coef.ndim == 2:
        named = fit.classes is not None and len(fit.classes) == len(fit.coef)
        labels = fit.classes if named else [f"y{output}" for output in range(len(fit.coef))]
        prefixes = [f"{label}: " for label in labels]  # type: ignore[union-attr]
    names = [prefix + name for prefix in prefixes for name in columns]
    if len(fit.inference.params) > len(names) + len(extras):
        names += [f"{prefix}intercept" for prefix in prefixes]
    return names + extras, len(names)


def _listed(what: str, names: list[str] | dict[int, str], indices: list[int]) -> list[str]:
    more = f" and {len(indices) - 10:,} more" if len(indices) > 10 else ""
    return [f"{what}: {', '.join(names[j] for j in indices[:10])}{more}."] if indices else []
