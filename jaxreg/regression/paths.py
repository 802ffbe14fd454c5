"""Fits along a sequence of penalties, each starting from the last."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxreg.losses.facts import RowLoss
from jaxreg.models.inputs import Inputs
from jaxreg.objectives.problem import Problem
from jaxreg.regression.stiffness import stiffness
from jaxreg.runtime.checks import real_array, require_number
from jaxreg.runtime.options import checking_options
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.batch import solve_each, suits_batches
from jaxreg.solving.bisection import by_halving
from jaxreg.solving.kinks.locating import has_kinks
from jaxreg.solving.linear.wide import is_wide
from jaxreg.solving.methods import Solver, solve_problem
from jaxreg.solving.quadratic_path import from_moments
from jaxreg.solving.request import Request
from jaxreg.solving.result import ConvergenceWarning, Outcomes, Solved, Status
from jaxreg.solving.task import Task
from jaxreg.wording import words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AUTOMATIC_VALUES = 20
_FOLDS_AT_ONCE = 16
_MOST_VALUES = 10_000
_LONG_PATH = 16
# The fit with no penalised column is found only to within `tol`, and its error must free none.
_MARGIN = 1e-6
# A thousandfold: more than the rows on kinks can have hidden of a column's pull.
_MOST_DOUBLINGS = 10
# An l1 beyond any column's pull, whose square is still finite in float32.
_CRUSHING = 1e18


class Penalties(NamedTuple):
    """Pairs of penalties, in the user's order."""

    l2: np.ndarray
    l1: np.ndarray

    @classmethod
    def of(cls, problem: Problem, l2: Any, l1: Any) -> "Penalties":
        """Each of `l2` and `l1` is a number, a sequence or "auto"."""
        l2, l1 = (_values(problem, *item) for item in (("l2", l2), ("l1", l1)))
        if len(l2) != len(l1) and min(len(l2), len(l1)) > 1:
            raise ValueError(f"l2 and l1 go in pairs, but have {len(l2)} and {len(l1)} values.")
        return cls(*np.broadcast_arrays(l2, l1))

    def varied(self) -> tuple[str, np.ndarray]:
        """The penalty to show on an axis."""
        return ("l1", self.l1) if np.ptp(self.l1) > 0 else ("l2", self.l2)

    def strongest_first(self) -> np.ndarray:
        return np.lexsort((-self.l2, -self.l1))


@dataclasses.dataclass(frozen=True, eq=False)
class Path:
    """What `path` returns. Each array has an entry for each pair of penalties.

    Example:
        >>> found = jaxreg.path(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5], l2=[2, 0])
        >>> found.intercept.round(6), found.converged
        (array([2., 1.]), array([ True,  True]))
    """

    l2: np.ndarray
    l1: np.ndarray
    #: The flat parameters, and the same as a `Fit` has them.
    params: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    converged: np.ndarray
    columns: tuple[Any, ...] | None

    def plot(self) -> "Figure":
        """The coefficients against the penalty.

        Returns:
            A matplotlib figure.

        Example:
            >>> X, y = np.arange(6).reshape(-1, 1), [1, 2, 2, 5, 4, 6]
            >>> figure = jaxreg.path(jaxreg.losses.squared, X, y, l2="auto").plot()
            >>> len(figure.axes)
            1
        """
        from jaxreg.regression.plots import path_figure  # matplotlib is slow to import

        return path_figure(*Penalties(self.l2, self.l1).varied(), self.coef, self.columns)


@checking_options
def path(
    loss: RowLoss,
    X: Any,
    y: Any = None,
    *,
    l2: Any = 0.0,
    l1: Any = 0.0,
    penalty_weights: Any = None,
    standardize: bool = False,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    outputs: int | None = None,
    extra: Any = None,
    model: Callable[[Any, Any], Any] | None = None,
    init: Any = None,
    dtype: Any = None,
    formula: str | None = None,
    missing: str = "error",
    weight_kind: str | None = None,
    clusters: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
) -> Path:
    """Fit at many penalties. The options that are not listed here are those of `fit`.

    Args:
        loss: `loss(z, y)` for one row.
        X: the features, as for `fit`.
        y: the targets, as for `fit`.
        l2: a number, a sequence or "auto".
        l1: likewise. Two sequences go in pairs.

    Returns:
        A `Path`, in the order of the penalties. It warns if any fit fails.

    Example:
        >>> found = jaxreg.path(jaxreg.losses.squared, [[0], [1], [2]], [1, 3, 5], l1=[5, 2, 0])
        >>> found.coef.round(6).tolist()
        [[0.0], [1.0], [2.0]]
    """
    problem = Inputs.of(
        loss,
        X,
        y,
        clusters=clusters,
        penalty_weights=penalty_weights,
        standardize=standardize,
        weights=weights,
        offset=offset,
        intercept=intercept,
        outputs=outputs,
        extra=extra,
        model=model,
        init=init,
        dtype=dtype,
        formula=formula,
        missing=missing,
        weight_kind=weight_kind,
    ).problem
    penalties = Penalties.of(problem, l2, l1)
    found = follow(problem, penalties, Request(tol=tol, max_steps=max_steps))
    warn_of_failures(found)
    coef, intercepts = map(
        np.array, zip(*map(problem.coef_and_intercept, found.params), strict=True)
    )
    return Path(*penalties, found.params, coef, intercepts, found.converged, problem.data.columns)


def follow(problem: Problem, penalties: Penalties, request: Request) -> Outcomes:
    """An outcome for each pair of penalties."""
    strongest, is_long = problem.varied(l1=penalties.l1.max()), len(penalties.l2) >= _LONG_PATH
    # A nonlinear model needs the last solution to stay near one minimum.
    if is_long and suits_batches(strongest) and not problem.model:
        return solve_each(problem, {"l2": penalties.l2}, request)
    return _sharing_passes(problem, None, penalties, request)


def _sharing_passes(
    problem: Problem, folds: list[np.ndarray] | None, penalties: Penalties, request: Request
) -> Outcomes:
    """What cannot be solved side by side is solved in turn."""
    order = penalties.strongest_first()
    weights = None if folds is None else np.array(folds)
    found = by_halving(problem, weights, penalties.l2[order], penalties.l1[order], request)
    paths = []
    for number, fold in enumerate([None] if weights is None else weights):
        variant = problem.varied(weights=fold)
        if found is None:
            paths.append(_in_turn(variant, penalties, request))
            continue
        paths.append(Outcomes(*(part[number * len(order) + np.argsort(order)] for part in found)))
        if (left := ~paths[-1].converged).any():
            rest = _in_turn(variant, Penalties(*(each[left] for each in penalties)), request)
            for entries, solved in zip(paths[-1], rest, strict=True):
                entries[left] = solved
    return Outcomes.joined(paths)


def _in_turn(problem: Problem, penalties: Penalties, request: Request) -> Outcomes:
    results: dict[int, Outcomes] = {}
    solved: list[tuple[float, np.ndarray]] = []
    solver = Solver()
    with full_precision():
        left = list(penalties.strongest_first())
        while left:
            l2, l1 = penalties.l2[index := left.pop(0)], penalties.l1[index]
            variant = problem.varied(l2=l2, l1=l1)
            start = _foreseen(solved[-1:] if problem.model else solved, l2 + l1, l1 > 0)
            if l1 == 0 and not problem.model and is_wide(problem):
                start = None  # solving among the rows gains more than a start does
            result = solver.flat(variant, request, start, None).result
            if result.status == Status.NOT_FINITE and solved:  # the line left the loss's domain
                result = solver.flat(variant, request, solved[-1][1], None).result
            results[index] = Outcomes.of([Solved(result)])
            if solver.moments and len(results) == 1 and left and problem.row_loss.is_scalar:
                rest = penalties.l2[left], penalties.l1[left]
                found = from_moments(problem, solver.moments, *rest, request)
                for place in np.flatnonzero(found.converged):
                    results[left[place]] = Outcomes(*(part[place : place + 1] for part in found))
                left = [index for index in left if index not in results]
            solved = [*solved[-1:], (l2 + l1, result.params)] if result.converged else []
    return Outcomes.joined([results[index] for index in range(len(results))])


def _foreseen(solved: list[tuple[float, np.ndarray]], strength: float, has_l1: bool) -> Any:
    """A start: the line through the last two solutions, or else the last one."""
    if len(solved) < 2 or not solved[0][0] > solved[1][0] >= strength:
        return solved[-1][1] if solved else None
    (before, earlier), (last, params) = solved
    ahead = params + float(min((last - strength) / (before - last), 1)) * (params - earlier)
    return np.where(ahead * params > 0, ahead, 0) if has_l1 else ahead


def follow_each(
    problem: Problem, weights: list[np.ndarray], penalties: Penalties, request: Request
) -> Outcomes:
    """`follow`, for each vector of weights in turn."""
    is_small, parts = suits_batches(problem.varied(l1=penalties.l1.max())), []
    for first in range(0, len(weights), _FOLDS_AT_ONCE):
        folds = weights[first : first + _FOLDS_AT_ONCE]
        if is_small:
            repeated = np.repeat(folds, len(penalties.l2), axis=0)
            changes = {"weights": repeated, "l2": np.tile(penalties.l2, len(folds))}
            parts.append(solve_each(problem, changes, request))
        else:
            parts.append(_sharing_passes(problem, folds, penalties, request))
    return Outcomes.joined(parts)


def warn_of_failures(outcomes: Outcomes) -> None:
    if len(failed := outcomes.message[~outcomes.converged]):
        message = f"{len(failed)} of {len(outcomes.value)} fits failed. The first: {failed[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _values(problem: Problem, name: str, given: Any) -> np.ndarray:
    if isinstance(given, str) and given == "auto":
        return _automatic(problem, name)
    values = np.atleast_1d(real_array(name, given)).astype(float)
    if values.ndim > 1 or not 0 < len(values) <= _MOST_VALUES:
        raise ValueError(f"{name} must be a number, 'auto', or 1 to {_MOST_VALUES:,} numbers.")
    for value in values:
        require_number(words().option(name), value)
    return values


def _automatic(problem: Problem, name: str) -> np.ndarray:
    """From a penalty that leaves little of the coefficients, to one that is hardly felt."""
    if problem.model is not None:
        raise ValueError(f"{name}='auto' is for linear models; give a sequence of values.")
    arrangement, factors = problem.arrangement, getattr(problem.penalty_factors, name)
    with full_precision():
        params, free = problem.default_start(), np.flatnonzero(factors == 0)
        params[: arrangement.coefficients] = 0
        if len(free) or arrangement.intercept:
            baseline = problem.on_columns(free)
            params[arrangement.places(free)] = solve_problem(baseline, Request())[0].params
        elif arrangement.extras:  # a problem needs a column, so one is kept and held at zero
            first = np.arange(1)
            baseline = problem.on_columns(first).varied(l1=_CRUSHING)
            params[arrangement.places(first)] = solve_problem(baseline, Request())[0].params

        def per_unit(of_parameters: np.ndarray) -> np.ndarray:
            table = arrangement.table(of_parameters)[:, : arrangement.features]
            return table[:, factors > 0] / factors[factors > 0]

        if name == "l1":
            task = Task.of(problem.varied(l2=0.0), params, (), None).centred()
            pulls = per_unit(task.smooth.at(task.start).grad)
            high = np.abs(pulls).max(initial=0) * (1 + _MARGIN)
            # Rows that lie on a kink have no one slope, so there only a fit can tell.
            for _ in range(_MOST_DOUBLINGS * has_kinks(task.smooth)):
                found = solve_problem(problem.varied(l2=0.0, l1=high), Request())[0]
                if not per_unit(found.params).any():
                    break
                high *= 2
            low = high * (1e-2 if problem.data.rows < arrangement.features else 1e-4)
        else:
            curvatures = per_unit(stiffness(problem, params))
            curvatures = curvatures[curvatures > 0]
            high, low = 10 * curvatures.max(initial=0), 1e-5 * curvatures.min(initial=np.inf)
    return np.geomspace(high, low, _AUTOMATIC_VALUES) if 0 < high < np.inf else np.ones(1)
