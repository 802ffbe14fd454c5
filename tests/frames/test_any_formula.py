"""Whatever the text, a formula gives a matrix or a clear error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from jaxreg.frames.encoding import encode

FRAME = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7],
        "x": [1.0, 2, 3, 4, 6, 9],
        "n": [1, 2, 1, 2, 3, 3],
        "g": list("ababab"),
        "it's (kg)": [2.0, 1, 4, 3, 8, 5],
    }
)
PIECES = (
    *("y", "x", "n", "g", "`it's (kg)`", "Q('x')", "Q(", "C(", "factor(", "I(", "log(", "offset("),
    *("poly(", "bs(", "cr(", "scale(", "np.", "levels=", "df=", "contr.sum", "_quoted_ff", "%in%"),
    *"~+-*/:^|&.,()[]{}`'\"\\ \n=<019µ\0\ud800",
    *("**", "==", "1e999", "99999999999999999999", "None", "lambda"),
)
scraps = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
calls = st.recursive(
    st.sampled_from(["x", "n", "g", ".", "1", "0", "2", "'a'", "[1, 2]", "None"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [f"{name}({{}}, {{}})" for name in ("C", "poly", "bs", "cr", "scale", "maximum")]
            + [f"{name}({{}})" for name in ("factor", "I", "log", "offset", "center", "Q", "")]
            + [f"{{}} {sign} {{}}" for sign in ("+", "-", "*", "/", ":", "**", "==", "%in%")]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=300, deadline=10_000, derandomize=True, database=None)
@given(st.sampled_from(["", "y ~ ", "y ~ x + "]), st.text(max_size=30) | scraps | calls)
def test_any_text_gives_a_matrix_or_a_clear_error(start, rest):
    try:
        encoded = encode(FRAME, None, formula=start + rest)
    except ValueError as error:
        # Ours are whole sentences, and none is a library's subclass.
        assert (type(error), str(error)[-1]) == (ValueError, ".")  # noqa: PT017
    else:
        assert np.isfinite(encoded.X).all()
        np.testing.assert_allclose(encoded.encoding.apply(FRAME), encoded.X, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "same"),
    [
        ("y ~ factor(n) + x", "y ~ C(n) + x"),
        ("""Q("y") ~ log(Q("it's (kg)"))""", "y ~ log(`it's (kg)`)"),
        (r"y ~ . - Q('it\'s (kg)') - g", "y ~ x + n"),
    ],
)
def test_the_spellings_of_r_and_patsy(formula, same, tmp_path):
    fit, expected = (jaxreg.fit(jaxreg.losses.squared, FRAME, formula=f) for f in (formula, same))
    fit.save(tmp_path / "model")
    predictions = jaxreg.load(tmp_path / "model").predict(FRAME)
    np.testing.assert_array_equal(predictions, expected.predict(FRAME))
