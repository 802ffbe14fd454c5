"""Float64 for a user's `jax.pure_callback`, although only jaxreg's own thread has it enabled.

XLA calls back from other threads, where JAX would round the arguments and results to float32. So
they travel as bytes.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.runtime.tallies import Counted, Counter, Values
from jaxreg.runtime.tracing import Traced


def calls_back(arguments: Any) -> bool:
    parts = jax.tree.leaves(arguments, is_leaf=lambda part: isinstance(part, Traced))
    return any(isinstance(part, Traced) and part.program.calls_back for part in parts)


def with_wide_callbacks(compute: Callable[[], Any]) -> Any:
    """`compute()`, while JAX is tracing."""
    program, shapes = jax.make_jaxpr(compute, return_shape=True)()
    return jax.tree.unflatten(jax.tree.structure(shapes), _Widener().run(program, [], 0)[0])


class _Widener(Counter):
    sought = "pure_callback"

    def _equation(self, equation: Any, inputs: Values, count: Any) -> Counted:
        if equation.primitive.name != self.sought:
            return super()._equation(equation, inputs, count)
        given, wanted = ([v.aval for v in side] for side in (equation.invars, equation.outvars))
        callback = equation.params["callback"]

        def on_bytes(*parts: Any) -> list[np.ndarray]:
            with jax.enable_x64(True):
                results = callback(*map(_restored, map(np.array, parts), given))
                pairs = zip(results, wanted, strict=True)
                return [_bytes(np.array(result, like.dtype)) for result, like in pairs]

        sizes = [jax.ShapeDtypeStruct((a.size * a.dtype.itemsize,), np.uint8) for a in wanted]
        sent = (_bytes(jnp.asarray(part)) for part in inputs)
        return list(map(_restored, jax.pure_callback(on_bytes, sizes, *sent), wanted)), count


def _bytes(array: Any) -> Any:
    return array.reshape(-1).view(np.uint8)


def _restored(content: Any, like: Any) -> Any:
    return content.view(like.dtype).reshape(like.shape)
