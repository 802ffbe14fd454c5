"""Newton's model plus an `l1` penalty, within bounds, minimised exactly.

Given which parameters rest on a kink or bound, and the signs of the others, the penalty is linear,
so one linear solve finds the best such point. This is the feature-sign search of Lee, Battle, Raina
and Ng (2007), with bounds, and with parameters joining in groups.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.objectives.composite import Nonsmooth
from jaxreg.runtime.arrays import cond, library, select, while_loop
from jaxreg.runtime.linalg import Subsystems
from jaxreg.runtime.precision import epsilon

# More may join at once as more are free. Too many would mostly have to leave again.
_LEAST_JOINING = 8
# Turns a singular system into a long step along its null direction, which drops a column.
_JITTER = 1e-13


class _Search(NamedTuple):
    params: Any
    #: The gradient of the quadratic.
    grad: Any
    free: Any
    goes_on: Any


def definite_system(hessian: np.ndarray) -> Subsystems:
    """On the host, for a Hessian that may be singular."""
    jittered, diagonal = hessian.copy(), abs(hessian.diagonal())
    jittered.flat[:: len(hessian) + 1] += _JITTER * diagonal + (diagonal == 0)
    return Subsystems(jittered)


def minimise_model(system: Subsystems, grad: Any, start: Any, nonsmooth: Nonsmooth) -> Any:
    """The model has the definite Hessian of `system`, and the gradient `grad` at `start`."""
    xp, hessian = library(), system.matrix
    scale = xp.sqrt(hessian.diagonal())

    def leaving(params: Any, grad: Any, rests: Any) -> Any:
        """How strongly each resting parameter is pulled away, if that is more than rounding."""
        pull = abs(nonsmooth.steepest_slope(params, grad))
        return (rests & (pull > 64 * epsilon(pull) * abs(grad))) * pull / scale

    def improve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        params, grad, rests, pulls, rounds = state
        room = xp.minimum(_LEAST_JOINING + xp.count_nonzero(~rests) // 2, len(pulls))
        is_crowded = xp.count_nonzero(pulls) > room
        least = cond(is_crowded, lambda: xp.sort(pulls)[-room], lambda: 0 * pulls[0])
        joins = (pulls >= least) & (pulls > 0)  # copies of one column tie, and join together
        # A parameter at zero takes the sign that its slope sends it toward.
        signs = xp.sign(xp.where(params == 0, -grad, params))
        lower, upper = nonsmooth.piece_around(signs)

        def settle(search: _Search) -> _Search:
            """Head for the best point, leaving at rest each parameter that reaches an edge."""
            params, grad, free, _ = search
            step = -system.solve(free, grad + nonsmooth.l1 * signs)
            target = xp.minimum(xp.maximum(params + step, lower), upper)
            is_cut = (target != params + step).any()

            def shortened() -> _Search:
                edge = xp.where(step > 0, upper, lower)
                room = xp.where(step == 0, np.inf, (edge - params) / step)
                share = room.min()
                stopped = xp.where(room <= share, edge, params + share * step)
                # Cutting off the step at every edge leaves many at once, if it does as well.
                moves = xp.stack([stopped, target]) - params
                changes = moves @ hessian
                rises = xp.vecdot(moves, grad + nonsmooth.l1 * signs + changes / 2)
                return select(
                    xp.isfinite(step).all(),
                    select(
                        rises[1] < rises[0],
                        _Search(target, grad + changes[1], free & (room >= 1), np.True_),
                        _Search(stopped, grad + changes[0], free & (room > share), np.True_),
                    ),
                    search._replace(goes_on=np.False_),
                )

            whole = lambda: _Search(target, grad + hessian @ step, free, np.False_)  # noqa: E731
            return cond(is_cut, shortened, whole)

        first = _Search(params, grad, ~rests | joins, np.True_)
        found = while_loop(lambda search: search.goes_on, settle, first)
        rests = nonsmooth.rests(found.params)
        has_moved = (rounds == 0) | (found.params != params).any()
        return *found[:2], rests, has_moved * leaving(found.params, found.grad, rests), rounds + 1

    def unfinished(state: tuple[Any, ...]) -> Any:
        return (state[4] == 0) | (state[3].any() & (state[4] < 2 * len(start) + 20))

    rests = nonsmooth.rests(start)
    return while_loop(unfinished, improve, (start, grad, rests, leaving(start, grad, rests), 0))[0]
