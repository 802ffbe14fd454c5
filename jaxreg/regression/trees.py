"""Pytrees of parameters as JSON, for model files."""

import collections
from typing import Any

import numpy as np


def tree_to_json(tree: Any) -> Any:
    if tree is None:
        return None
    if type(tree) is dict and all(isinstance(key, str | int) for key in tree):
        return {"dict": [[key, tree_to_json(item)] for key, item in tree.items()]}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return {"fields": list(tree._fields), "tuple": [tree_to_json(item) for item in tree]}
    if type(tree) in (list, tuple):
        return {type(tree).__name__: [tree_to_json(item) for item in tree]}
    if isinstance(tree, float | np.ndarray | np.floating):
        return {"shape": np.shape(tree), "values": np.ravel(tree).tolist()}
    raise TypeError(
        f"Parameters held in a {type(tree).__name__} cannot be saved; "
        "use dicts, lists, tuples and named tuples of arrays."
    )


def tree_from_json(node: Any, dtype: np.dtype) -> Any:
    """A scalar comes back as a float, as in a result."""
    if node is None:
        return None
    if "dict" in node:
        return {key: tree_from_json(item, dtype) for key, item in node["dict"]}
    if "shape" in node:
        array = np.array(node["values"], dtype).reshape(node["shape"])
        return array if array.ndim else array.item()
    items = [tree_from_json(item, dtype) for item in node["list" if "list" in node else "tuple"]]
    if "fields" in node:
        return collections.namedtuple("Parameters", node["fields"])(*items)
    return items if "list" in node else tuple(items)
