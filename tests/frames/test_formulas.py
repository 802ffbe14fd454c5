import json
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxreg.frames.encoding import Encoding, encode

RNG = np.random.default_rng(0)
COLUMNS = {
    "y": RNG.uniform(1, 2, 120),
    "x": RNG.uniform(1, 2, 120),
    "z": RNG.normal(size=120),
    "a": list("pqr") * 40,
    "b": list("uuuvvv") * 20,
    "k": np.repeat([1, 2, 5, 7], 30),
}
FRAME = pd.DataFrame(COLUMNS)
RIGHT_SIDES = [
    "a * x + np.log(x):z",
    "0 + a + b",
    "a:b + a / x",
    "(a + b + z) ** 2",
    "C(k) + C(a, contr.sum) + C(b, contr.treatment('v'))",
    "C(k, contr.poly) + C(a, contr.helmert) + C(b, contr.diff)",
    "C(a, levels=['r', 'p', 'q'])",
    "center(x) + scale(z) + scale(x, center=False) + I(center(z) ** 2 / scale(x))",
    "poly(x, 3) + poly(z, 2):b",
    "bs(x, df=5) + bs(z, knots=[-0.5, 0], degree=2)",
    "cr(x, df=4) + cr(z, df=3, constraints='center') + cc(x, df=3)",
    "I((x > 1.5) & (a == 'q')) + {k % 2 - x} + np.maximum(z, 0)",
]


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_matrices_match_formulaic(make, right):
    expected = model_matrix(right, FRAME)
    encoded = encode(make(COLUMNS), None, formula=f"y ~ {right}")
    assert encoded.intercept == ("Intercept" in expected)
    expected = expected.drop(columns="Intercept", errors="ignore")
    assert encoded.encoding.names == tuple(name.replace("[T.", "[") for name in expected)
    assert_allclose(encoded.X, expected.to_numpy(dtype=float), atol=1e-13)


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_fitted_state_is_reused_and_saved(right):
    encoded = encode(FRAME, "y", formula=right)
    loaded = Encoding.from_json(json.loads(json.dumps(encoded.encoding.to_json(), allow_nan=False)))
    assert loaded == encoded.encoding == pickle.loads(pickle.dumps(loaded))
    assert loaded.apply(FRAME).tobytes() == encoded.X.tobytes()
    assert_allclose(loaded.apply(FRAME[77:78]), encoded.X[77:78], atol=1e-13)


TERMS = st.lists(st.sampled_from(["a", "b", "C(k)", "x"]), min_size=1, unique=True).map(":".join)


@given(st.sampled_from("01"), st.lists(TERMS, min_size=1, max_size=4))
def test_interactions_span_what_patsy_does_with_no_redundant_column(constant, terms):
    right = " + ".join([constant, *terms])
    encoded = encode(FRAME, "y", formula=right)
    ours = np.column_stack([np.ones((120, int(encoded.intercept))), encoded.X])
    theirs = patsy.dmatrix(right, FRAME)
    ranks = {np.linalg.matrix_rank(m) for m in (ours, theirs, np.hstack([ours, theirs]))}
    assert ranks == {ours.shape[1]}


ODD = {"my y": [1.0, 4.0], "a b": [2, 3], "x": [0, 0], "p.q": [5, 6], "C": [7, 8], "w": [1, 1]}
SPELLINGS = {
    "sqrt(`my y`) ~ .": ("a b", "x", "p.q", "C"),
    "sqrt(`my y`) ~ . - `a b` - p.q - 1": ("x", "C"),
    "sqrt(`my y`) ~ exp(`x`) + log(C):`a b`": ("exp(x)", "log(C):a b"),
    "sqrt(`my y`) ~ I(`a b` * `p.q`)": ("I(`a b` * `p.q`)",),
    "sqrt(`my y`) ~ 1": (),
}


@pytest.mark.parametrize(("formula", "names"), SPELLINGS.items())
def test_dot_and_backquotes(make, formula, names):
    encoded = encode(make(ODD), None, formula=formula, per_row={"weights": "w"})
    assert encoded.encoding.names == names
    assert encoded.encoding.target == "sqrt(`my y`)"
    assert_array_equal(encoded.y, [1, 2])


def test_names_beyond_ascii_are_kept_as_spelled():
    frame = pd.DataFrame({"µg": [4, 9], "é": ["à", "b"]})
    assert_array_equal(encode(frame, [0, 1], formula="sqrt(µg) + I(é == 'à')").X, [[2, 1], [3, 0]])


def test_raw_polynomials_are_named_by_degree():
    encoding = encode(FRAME, None, formula="y ~ poly(k, 2, raw=True)").encoding
    assert [name[-3:] for name in encoding.names] == ["[1]", "[2]"]
    loaded = Encoding.from_json(encoding.to_json())
    assert_array_equal(loaded.apply(pd.DataFrame({"k": [3]})), [[3, 9]])


def test_targets_and_levels():
    encoded = encode(FRAME.assign(unused=np.nan), None, formula="y + z ~ C(k, Treatment(5))")
    assert_array_equal(encoded.y, FRAME[["y", "z"]])
    assert (encoded.encoding.inputs, encoded.encoding.levels) == (("k",), {"k": (5, 1, 2, 7)})
    with pytest.raises(ValueError, match="unseen category 3"):
        encoded.encoding.apply(pd.DataFrame({"k": [3]}))
    assert encode(FRAME, None, formula="a ~ x").y.tolist() == COLUMNS["a"]


@pytest.mark.parametrize("formula", ["y ~ log(x)", "y ~ center(log(x))", "log(x) ~ y"])
def test_a_transform_never_drops_a_row(formula):
    frame = pd.DataFrame({"x": [1, None, 2, -1], "y": [1, 2, 3, 4]})
    with pytest.raises(ValueError, match=r"log\(x\).* NaN at row 3"):
        encode(frame, None, formula=formula, missing="drop")


MISTAKES = {
    "y ~ RNG": r"lacks the columns \['RNG'\]",
    "y ~ . - typo": r"lacks the columns \['typo'\]",
    "y ~ (x": "Cannot read",
    "y ~ x | z": "Cannot read",
    "x + z": "no target",
    ". ~ x": "right side",
    "y ~ 2:x": r"write I\(2",
    "y ~ log(a)": "needs numbers",
    "y ~ I(a == 1)": "compares text with a number",
    "y ~ I(poly(x, 2) * z)": "outermost",
    "y ~ C(a, Treatment('s'))": "no level 's'",
    "y ~ C(a, levels=['p', 'q'])": "unseen category 'r'",
    "y ~ (x + z) ** 1000000000": "power of terms",
    "y ~ ((x + z + a + b) ** 8) ** 8": "more than 100,000 terms",
    "y ~ C(x, contr.poly)": "limit for poly contrasts is 25",
    "y ~ I(x * 1e200):I(z * 1e200)": "has infinity at row 0",
    "y ~ poly(k, 4)": "less than the number of distinct values",
    "y ~ scale(x, center=[1, 2])": "cannot be a list",
    "y ~ C(x):C(z):C(y)": "too large",
}


@pytest.mark.parametrize(("formula", "message"), MISTAKES.items())
def test_mistakes(formula, message):
    with pytest.raises(ValueError, match=message):
        encode(FRAME, None, formula=formula)
