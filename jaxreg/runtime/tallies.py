"""Counting what a JAX function does as it runs, inside its loops and branches too.

Tracing meets a loop's body once, however often it runs. So a `Counter` evaluates the function's
jaxpr with a count carried through each loop.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import batching

Values = Sequence[Any]
Counted = tuple[Values, Any]

_tally = core.Primitive("tally")
_tally.multiple_results = True
_tally.def_abstract_eval(lambda *_: [])


def tally(amounts: Any, *inputs: Any) -> None:
    """Add `amounts` to the count: once, or once for each lane of a `vmap` over any of `inputs`."""
    _tally.bind(amounts, *lax.stop_gradient(inputs))


def _batched(arguments: Values, axes: Values) -> tuple[Values, Values]:
    (amounts, *inputs), axis = arguments, axes[0]
    lanes = next(a.shape[at] for a, at in zip(arguments, axes, strict=True) if at is not None)
    tally(amounts * lanes if axis is None else amounts.sum(axis), *inputs)
    return [], []


batching.primitive_batchers[_tally] = _batched


class Counter:
    """Sums what `tally` marks. The results cannot be differentiated: custom rules are dropped."""

    #: The primitive to look for. Parts of a program without it run as they are.
    sought = "tally"

    def run(self, program: Any, arguments: Values, count: Any) -> Counted:
        """The outputs of a jaxpr, open or closed, and `count` plus what was counted on the way."""
        jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variables: Values) -> Values:
            return [v.val if isinstance(v, core.Literal) else known[v] for v in variables]

        for equation in jaxpr.eqns:
            outputs, count = self._equation(equation, read(equation.invars), count)
            known.update(zip(equation.outvars, outputs, strict=True))
        return read(jaxpr.outvars), count

    def finds(self, equations: Values) -> bool:
        return any(
            equation.primitive.name == self.sought
            or any(self.finds(inner.eqns) for inner in core.jaxprs_in_params(equation.params))
            for equation in equations
        )

    def before_iteration(self, goes_on: Any, count: Any) -> tuple[Any, Any]:
        """Whether a `while_loop` whose test gave `goes_on` is to go on, and the count."""
        return goes_on, count

    def _equation(self, equation: Any, inputs: Values, count: Any) -> Counted:
        primitive, settings = equation.primitive, equation.params
        if primitive is _tally:
            return [], count + inputs[0]
        if self.finds([equation]):
            if primitive.name in ("cond", "while", "scan", "custom_linear_solve"):
                return getattr(self, f"_{primitive.name}")(settings, inputs, count)
            called = settings.get("jaxpr", settings.get("call_jaxpr"))
            if called is not None and primitive.name != "shard_map":
                return self.run(called, inputs, count)
        with equation.ctx.manager:
            outputs = primitive.bind(*inputs, **primitive.get_bind_params(settings))
        return outputs if primitive.multiple_results else [outputs], count

    def _cond(self, settings: Any, inputs: Values, count: Any) -> Counted:
        branches = [lambda b=b: self.run(b, inputs[1:], count) for b in settings["branches"]]
        return lax.switch(inputs[0], branches)

    def _while(self, settings: Any, inputs: Values, count: Any) -> Counted:
        middle, end = np.cumsum([settings["cond_nconsts"], settings["body_nconsts"]])
        for_test, for_body, first = inputs[:middle], inputs[middle:end], inputs[end:]

        def tested(carry: Values, count: Any) -> Any:
            (goes_on,), count = self.run(settings["cond_jaxpr"], [*for_test, *carry], count)
            goes_on, count = self.before_iteration(jnp.asarray(goes_on), count)
            return goes_on, carry, count

        def body(loop: Any) -> Any:
            goes_on, carry, count = loop
            after, count = self.run(settings["body_jaxpr"], [*for_body, *carry], count)
            if goes_on.ndim:  # under vmap, the lanes that have ended keep their values
                lanes = range(goes_on.ndim)
                masks = (lax.broadcast_in_dim(goes_on, jnp.shape(old), lanes) for old in carry)
                after = list(map(jnp.where, masks, after, carry))
            return tested(after, count)

        return lax.while_loop(lambda loop: jnp.any(loop[0]), body, tested(first, count))[1:]

    def _scan(self, settings: Any, inputs: Values, count: Any) -> Counted:
        if "ft_in" in settings:
            fixed, carried, _ = map(len, settings["ft_in"].unpack())
        else:  # older releases of JAX
            fixed, carried = settings["num_consts"], settings["num_carry"]

        def body(loop: Any, row: Values) -> Any:
            outputs, count = self.run(settings["jaxpr"], [*inputs[:fixed], *loop[0], *row], loop[1])
            return (outputs[:carried], count), outputs[carried:]

        first, rows = inputs[fixed : fixed + carried], inputs[fixed + carried :]
        order = {name: settings[name] for name in ("length", "reverse", "unroll")}
        (last, count), stacked = lax.scan(body, (first, count), rows, **order)
        return [*last, *stacked], count

    def _custom_linear_solve(self, settings: Any, inputs: Values, count: Any) -> Counted:
        """Such as `jax.scipy.sparse.linalg.cg`. Of its four programs, only the solver runs."""
        _, first, last, side = np.cumsum(settings["const_lengths"])
        return self.run(settings["jaxprs"].solve, [*inputs[first:last], *inputs[side:]], count)
