"""A loss together with the facts about it that no derivative can reveal."""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp

from jaxreg.runtime.options import passing_options_to
from jaxreg.runtime.precision import (
    as_floats,
    full_precision,
    to_host,
    under_transformation,
    working_dtype,
)

RowLoss = Callable[..., Any]
_is_target = re.compile(r"(?i)y|(y_?)?(true|obs|observed)|targets?|labels?|actual|truth").fullmatch
_is_prediction = re.compile(r"(?i)z|eta|mu|(y_?)?(pred\w*|hat|score)|logits?|outputs?").fullmatch


@dataclasses.dataclass(frozen=True, eq=False)
class Loss:
    """A row loss and its facts. All are optional: a bare function is a loss too.

    Example:
        >>> absolute = jaxreg.losses.Loss(lambda z, y: jnp.abs(z - y))
        >>> absolute(np.array([1.0, 5.0]), 2)
        array([1., 3.])
    """

    function: RowLoss
    #: Maps z to the target's mean, for `Fit.predict`. Without it, the prediction is z.
    mean: Callable[[Any], Any] | None = None
    #: Maps an array of targets to whether each is valid.
    domain: Callable[[Any], Any] | None = None
    #: The valid targets in words, for the error message.
    targets: str = "in its domain"
    #: Maps z to the predicted class, for `Fit.predict_class`.
    classify: Callable[[Any], Any] | None = None
    #: y numbers the classes from 0, and `fit` takes any labels for them.
    classes: Literal["unordered", "ordered"] | None = None
    #: The loss is a negative log-likelihood, up to a term free of the parameters.
    likelihood: bool = False
    #: That term, as a function of y and the dispersion. Without it, there is no AIC.
    constant: Callable[[Any, Any], Any] | None = None
    #: The same for a y that is the mean over some trials or exposure, as a function of y and that
    #: weight. Without it, the term is multiplied by the weight, or the dispersion divided by it.
    pooled_constant: Callable[[Any, Any], Any] | None = None
    #: The likelihood divides the loss by an unknown dispersion, such as a variance.
    dispersion: bool = False
    #: The loss is quadratic in z, so one factorisation solves the problem.
    quadratic: bool = False
    #: The defaults for `Problem`'s options of the same names, or functions of y that give them.
    outputs: Any = None
    extra: Any = None
    #: For a loss with settings, the call that made it, as a `functools.partial`.
    recipe: Any = None

    def __post_init__(self) -> None:
        if self.classes not in (None, "unordered", "ordered"):
            raise ValueError(f"classes must be 'unordered' or 'ordered', not {self.classes!r}.")
        _require_z_first(self.function)
        vars(self).update(
            __doc__=self.function.__doc__,
            __module__=getattr(self.function, "__module__", None),
            __name__=self.name,
        )

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __repr__(self) -> str:
        if self.recipe is None:
            return self.name
        settings = ", ".join(f"{name}={value!r}" for name, value in self.recipe.keywords.items())
        return f"{self.name}({settings})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.recipe is not None:
            return self.recipe, ()
        # A decorated function has lost its name to this object, so pickle goes by that name.
        if getattr(sys.modules.get(self.__module__), self.name, None) is self:
            return self.name
        return super().__reduce_ex__(protocol)

    def __call__(self, z: Any, y: Any, *extra: Any) -> Any:
        if under_transformation():
            return self.function(z, y, *extra)

        def widened(value: Any) -> jax.Array:
            return jnp.asarray(as_floats(value, working_dtype()))

        with full_precision():
            return to_host(self.function(widened(z), widened(y), *jax.tree.map(widened, extra)))


@passing_options_to(Loss)
def loss(function: RowLoss | None = None, **facts: Any) -> Any:
    """Declare facts about a row loss, as in `@loss(mean=jnp.exp)`. `Loss` lists them.

    Args:
        function: One row's loss, as a function of z and y. Without it, this returns a decorator.
        **facts: Any of the fields of `Loss`.

    Returns:
        The `Loss`.

    Example:
        >>> @jaxreg.loss(mean=jnp.exp)
        ... def poisson(z, y):
        ...     return jnp.exp(z) - y * z
        >>> jaxreg.fit(poisson, [[0], [0], [1], [1]], [1, 3, 5, 7]).predict([[1]]).round(4)
        array([6.])
    """
    return functools.partial(loss, **facts) if function is None else Loss(function, **facts)


def with_settings(make: Callable[..., Loss]) -> Callable[..., Loss]:
    """Lets the losses that `make` returns be printed, pickled and saved by their settings."""

    @functools.wraps(make)
    def remembering(*args: Any, **kwargs: Any) -> Loss:
        made = make(*args, **kwargs)
        call = inspect.signature(make).bind(*args, **kwargs)
        call.apply_defaults()
        settings = {name: float(value) for name, value in call.arguments.items()}
        return dataclasses.replace(made, recipe=functools.partial(remembering, **settings))

    vars(remembering)["needs_settings"] = True
    return remembering


def _require_z_first(function: RowLoss) -> None:
    """scikit-learn's metrics take the target first. So written, a loss would fit another model."""
    code = getattr(function, "__code__", None)
    names = list(code.co_varnames[: code.co_argcount] if code else ())
    if len(names) > 1 and _is_target(names[0]) and _is_prediction(names[1]):
        raise TypeError(
            f"The loss takes ({names[0]}, {names[1]}), but it is called with the prediction first "
            "and then the target, as loss(z, y); swap its arguments."
        )


def as_loss(function: Any) -> Loss:
    if isinstance(function, Loss):
        return function
    if getattr(function, "needs_settings", False):
        raise TypeError(f"This loss has settings, so call it first: losses.{function.__name__}().")
    if not callable(function):
        raise TypeError(
            f"loss must be a function loss(z, y), such as jaxreg.losses.logistic, not {function!r}."
        )
    return Loss(function)
