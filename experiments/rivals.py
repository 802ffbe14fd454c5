"""optax and optimistix, used as their documentation shows: one compiled loop for a whole solve."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax


def optax_lbfgs(f: Callable, max_steps: int) -> Callable:
    """A compiled `solve(x0, args, tol)` for `f(x, *args)`. Returns the point and its cost."""

    @jax.jit
    def solve(x0, args, tol):
        def value_fn(x):
            return f(x, *args)

        solver, evaluate = optax.lbfgs(), optax.value_and_grad_from_state(value_fn)

        def step(carry):
            x, state, evaluations = carry
            value, grad = evaluate(x, state=state)
            move, state = solver.update(grad, state, x, value=value, grad=grad, value_fn=value_fn)
            return x + move, state, evaluations + optax.tree.get(state, "num_linesearch_steps")

        def unfinished(carry):
            count, grad = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < max_steps) & (jnp.abs(grad).max() > tol))

        x, _, evaluations = jax.lax.while_loop(unfinished, step, (x0, solver.init(x0), 1))
        return x, evaluations

    return solve


def optimistix_minimiser(f: Callable, method: str, max_steps: int) -> Callable:
    """The same for an optimistix method. Then come its claim of success, and its kept steps."""
    import optimistix

    @jax.jit
    def solve(x0, args, tol):
        solver = getattr(optimistix, method)(rtol=tol, atol=tol)
        solution = optimistix.minimise(
            lambda x, args: f(x, *args), solver, x0, args, max_steps=max_steps, throw=False
        )
        succeeded = solution.result == optimistix.RESULTS.successful
        kept = solution.state.num_accepted_steps
        return solution.value, solution.stats["num_steps"], succeeded, kept

    return solve


def optax_steps(f: Callable, rule: optax.GradientTransformation, steps: int) -> Callable:
    """A bare loop of a fixed number of updates, which checks nothing."""

    @jax.jit
    def solve(x0, args, _):
        def step(_, carry):
            move, state = rule.update(jax.grad(f)(carry[0], *args), carry[1])
            return carry[0] + move, state

        return jax.lax.fori_loop(0, steps, step, (x0, rule.init(x0)))[0]

    return solve
