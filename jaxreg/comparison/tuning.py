"""An entrant whose setting is chosen by a sweep."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxreg.optimizers.base import Optimizer
from jaxreg.solving.result import Result


@dataclasses.dataclass(frozen=True, init=False)
class Tuned:
    """An entrant for `compare`: the best of `factory(value)` over the `values`.

    Each value runs under the comparison's own budget and seeds. Of those that converge, the one
    with the fewest passes wins. If none does, the one that ends lowest wins. The sweep's own cost
    is not charged. The winner is `comparison.tuned[name]`.

    Args:
        factory: Makes an optimizer from one number, such as a step size.
        values: The numbers to try.

    Example:
        >>> tuned = jaxreg.Tuned(jaxreg.GradientDescent, [0.01, 0.5, 5.0])
        >>> runs = jaxreg.compare(jnp.cosh, {"descent": tuned}, x0=1.0, max_passes=20)
        >>> runs.tuned
        {'descent': 0.5}
    """

    factory: Callable[[float], Optimizer]
    values: tuple[float, ...]

    def __init__(self, factory: Callable[[float], Optimizer], values: Iterable[float]) -> None:
        if not callable(factory):
            raise TypeError(
                "Tuned needs a function from a value to an optimizer, such as GradientDescent, "
                f"not {factory!r}."
            )
        # A whole number stays one, as it may be a size.
        numbers = dict.fromkeys(np.asarray(value).item() for value in values)
        if not numbers:
            raise ValueError("values is empty: there is nothing to try.")
        vars(self).update(factory=factory, values=tuple(numbers))

    def best(self, runs_of: Callable[[Optimizer], Sequence[Result]]) -> float:
        """`runs_of` gives an optimizer's run for each seed."""

        def rank(value: float) -> tuple[float, float]:
            runs = runs_of(self.factory(value))
            passes = [run.passes if run.converged else np.inf for run in runs]
            return float(np.median(passes)), float(np.median([*map(last_value, runs)]))

        return min(self.values, key=rank)


def last_value(run: Result) -> float:
    assert run.history is not None
    return float(np.nan_to_num(run.history.value[-1], nan=np.inf, posinf=np.inf, neginf=np.inf))
