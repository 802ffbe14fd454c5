import copy
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jaxreg.frames.encoding import Encoding, encode

FRAME = pd.DataFrame({"y": [1, 2, 3], "x": [1, 3, 5], "a": ["p", "q", "p"]})
# The released format. Never edit this: files like it must always load.
SAVED = {
    "formula": "y ~ a / scale(x)",
    "target": "y",
    "names": ["a[q]", "a[p]:scale(x)", "a[q]:scale(x)"],
    "inputs": [{"column": "x", "kind": "numbers"}, {"column": "a", "kind": "text"}],
    "factors": [
        {"column": "a", "levels": ["p", "q"], "states": []},
        {"expression": "scale(x)", "levels": None, "states": [{"center": 3.0, "scale": 2.0}]},
    ],
    "terms": [
        [{"factor": 0, "all_levels": False}],
        [{"factor": 0, "all_levels": True}, {"factor": 1, "all_levels": False}],
    ],
}


def test_the_released_format():
    assert encode(FRAME, None, formula=SAVED["formula"]).encoding.to_json() == SAVED | {
        "offsets": []
    }
    new = pd.DataFrame({"a": ["q", "p"], "x": [7, 2]})
    assert_array_equal(Encoding.from_json(SAVED).apply(new), [[1, 0, 2], [0, -0.5, 0]])


def test_labels_that_are_not_text():
    frame = pd.DataFrame({0: [1, 2], ("a", 1): ["p", "q"], 2.5: pd.Categorical([4, 6])})
    saved = json.dumps(encode(frame, [0, 1]).encoding.to_json())
    assert_array_equal(Encoding.from_json(json.loads(saved)).apply(frame), [[1, 0, 0], [2, 1, 1]])
    with pytest.raises(ValueError, match="Cannot save the column label"):
        encode(pd.DataFrame({pd.Timestamp(0): [1]}), [1]).encoding.to_json()


FORBIDDEN = [
    "print(x)",
    "I(__import__('math').pi * x)",
    "I(x.__class__)",
    "np.load(x)",
    "np.log(x, x)",
    "I([v for v in x])",
    "I((lambda: x)())",
    "I(x[0])",
    "scale(x, _state=1)",
    "scale(x, center=print(1))",
    "C(a, print)",
    "I(x + 9**9**9)",
    "poly(x, 10**9)",
    "bs(x, df=1000000000)",
    "I(a == 'a' * 10**10)",
    "I(" + "-" * 5000 + "x)",
]


@pytest.mark.parametrize("expression", FORBIDDEN, ids=lambda text: text[:30])
def test_one_rule_for_fitting_and_loading(expression, capsys):
    for formula in f"y ~ {expression}", f"{expression} ~ .":
        with pytest.raises(ValueError, match="A formula cannot use"):
            encode(FRAME, None, formula=formula)
        with pytest.raises(ValueError, match="A formula cannot use"):
            Encoding.from_json(SAVED | {"formula": formula})
    factor = {"expression": expression, "levels": None, "states": []}
    with pytest.raises(ValueError, match="A formula cannot use"):
        Encoding.from_json(SAVED | {"factors": [SAVED["factors"][0], factor]})
    assert not capsys.readouterr().out


def places(data, path=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield (*path, key)
            yield from places(data[key], (*path, key))


@pytest.mark.parametrize("damage", ["delete", {"a": 1}, np.nan, [[None]]], ids=str)
def test_damage_anywhere_is_a_value_error(damage):
    for *path, last in places(SAVED):
        data = parent = copy.deepcopy(SAVED)
        for key in path:
            parent = parent[key]
        if damage == "delete":
            del parent[last]
        else:
            parent[last] = damage
        with pytest.raises(ValueError, match="damaged"):
            Encoding.from_json(data)
