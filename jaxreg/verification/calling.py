"""Users' functions of pytrees, in NumPy or JAX, as functions of flat float64 vectors."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.runtime.checks import real_array, require_finite
from jaxreg.runtime.flat import flatten
from jaxreg.runtime.tracing import use_in_this_precision
from jaxreg.verification.loops import PythonLoops, within_budget

Function = Callable[..., Any]


class WrongShape(Exception):
    """A derivative does not fit x. That is a finding to report, not a misuse of the checker."""


class Space:
    """The given point as a vector, and the way between vectors and pytrees of its shape."""

    def __init__(self, x: Any, root: str = "x") -> None:
        if any(map(np.iscomplexobj, jax.tree.leaves(x))):
            raise ValueError(f"{root} must hold real numbers; split it into its two parts.")
        self.x, self.layout = flatten(root, x, np.dtype(np.float64))
        require_finite(root, self.x)
        self.size, self._root = len(self.x), root
        self.float32 = holds_float32(x)
        self.is_array = self.layout.structure.num_nodes == 1

    def name(self, index: int) -> str:
        """A coordinate as the user would write it, such as x['weights'][2, 0]."""
        positions = self.layout.unflatten(np.arange(self.size), whole=False)
        leaves = jax.tree.leaves_with_path(positions)
        path, leaf = next((path, leaf) for path, leaf in leaves if index in leaf)
        place = ", ".join(map(str, np.argwhere(leaf == index)[0]))
        return f"{self._root}{jax.tree_util.keystr(path)}" + (f"[{place}]" if place else "")

    def vector(self, tree: Any) -> np.ndarray:
        """A gradient or a product, shaped like x or already flat, as a new vector."""
        vector, layout = flatten("A derivative", self._as_given(tree), np.dtype(float))
        other_keys = isinstance(tree, dict) and layout.structure != self.layout.structure
        if other_keys or layout.shapes not in (self.layout.shapes, ((self.size,),)):
            found, wanted = (
                jax.tree.map(np.shape, t) for t in (tree, self.layout.unflatten(self.x))
            )
            raise WrongShape(f"it has shape {found}, but x has shape {wanted}")
        return vector

    def product(self, hessian: Any) -> Function:
        """Multiplication by a dense or sparse matrix, or by blocks as `jax.hessian` gives them."""
        if hasattr(hessian, "dot") and np.shape(hessian) == (self.size, self.size):
            if not hasattr(hessian, "__array__"):
                return hessian.dot
            matrix = np.array(hessian, float)
        else:
            matrix = self._from_blocks(hessian)
        # Leaving out the zeros keeps a NaN in its own column.
        return lambda vector: matrix[:, vector != 0] @ vector[vector != 0]

    def _from_blocks(self, hessian: Any) -> np.ndarray:
        if (matrix := from_blocks(blocks := self._as_given(hessian), self, self)) is None:
            found = ", ".join(str(np.shape(block)) for block in jax.tree.leaves(blocks))
            raise WrongShape(
                f"it has shape {found}, but the Hessian of {self.size} "
                f"parameters has shape {self.size, self.size}"
            )
        return matrix

    def _as_given(self, tree: Any) -> Any:
        """Where x is one array, nested lists and tuples are one too."""
        is_sequence = isinstance(tree, list | tuple) and self.is_array
        return np.array(tree) if is_sequence else tree


def from_blocks(tree: Any, rows: Space, columns: Space) -> np.ndarray | None:
    """The matrix that has a block for each pair of leaves; None if the shapes do not fit."""
    blocks, high, wide = jax.tree.leaves(tree), rows.layout.shapes, columns.layout.shapes
    if [np.shape(block) for block in blocks] != [a + b for a in high for b in wide]:
        return None
    block = iter(blocks)
    parts = [[np.reshape(next(block), (math.prod(a), math.prod(b))) for b in wide] for a in high]
    return np.block(parts) * 1.0


class Caller:
    """Calls a user's function on copies of flat vectors, in the widest type that it accepts."""

    def __init__(self, name: str, function: Function, space: Space, arguments: int = 1) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}.")
        self._function, self._space = function, space
        self._vectors = [space.x] * arguments
        use_in_this_precision(
            function, *[space.layout.unflatten(space.x.astype(float))] * arguments
        )
        errors = []
        for self._dtype in (np.float64, np.float32):
            for library in (np, jnp):
                self._array = library.array
                try:
                    self.at_x = self._call(self._array, self._vectors)
                except Exception as error:
                    errors.append(error)
                else:
                    return
        raise ValueError(f"{name} fails at x: {type(errors[0]).__name__}: {errors[0]}") from errors[
            0
        ]

    def __call__(self, *vectors: np.ndarray) -> Any:
        """The result, or None if the function raises, as it may outside its domain."""
        try:
            return self._ending(*vectors)
        except Exception:
            return None

    @functools.cached_property
    def _ending(self) -> Function:
        """The function, with a budget for its loops."""
        with contextlib.suppress(Exception):  # JAX may be unable to trace it
            if compiled := within_budget(self.traced, *self._vectors):
                return compiled
        return PythonLoops(lambda *vectors: self._call(self._array, vectors), *self._vectors)

    def iterates(self) -> bool:
        """Whether it runs a `while` loop, which may stop at a tolerance short of rounding."""
        return not isinstance(self._ending, PythonLoops) or self._ending.iterates

    def traced(self, *vectors: Any) -> Any:
        return self._call(jnp.asarray, vectors)

    def uses_float32(self) -> bool:
        """Whether its result, or any step or data that JAX can see in it, is in float32."""
        try:
            steps = str(jax.make_jaxpr(self.traced)(*self._vectors))
        except Exception:
            steps = ""
        return "f32[" in steps or self._dtype == np.float32 or holds_float32(self.at_x)

    def _call(self, array: Function, vectors: Any) -> Any:
        trees = (self._space.layout.unflatten(array(vector, self._dtype)) for vector in vectors)
        return self._function(*trees)


def holds_float32(tree: Any) -> bool:
    return any(getattr(leaf, "dtype", None) == np.float32 for leaf in jax.tree.leaves(tree))


def require_finite_scalar(value: Any) -> None:
    shape = real_array("The value of f", value).shape
    if shape:
        raise TypeError(f"f must return a scalar, but returns shape {shape}; sum the entries.")
    if not np.isfinite(float(value)):
        raise ValueError(f"f is {float(value)} at x; choose a point inside its domain.")
