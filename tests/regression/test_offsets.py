"""An offset is part of the model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm

import jaxreg
from jaxreg import losses
from tests.references import K, L, with_ones

TIME = np.array([10, 20, 10, 30, 20, 10, 40, 20])
COLUMNS = {"k": K[:, 0], "le": np.log(TIME), "L": L}
FRAME = pd.DataFrame(COLUMNS)
EXPECTED = sm.GLM(L, with_ones(K), sm.families.Poisson(), exposure=TIME).fit(tol=1e-12).fittedvalues


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "options",
    [
        {"y": "L", "offset": "le"},
        {"formula": "L ~ k", "offset": "le"},
        {"formula": "L ~ . + offset(le)"},
        {"formula": "L ~ offset(log(exp(`le`)) / 4) + k + offset(0.75 * le)"},
    ],
)
def test_a_named_offset_is_read_when_predicting(make, options, tmp_path):
    frame, fitted = make(COLUMNS), jaxreg.fit(losses.poisson, make(COLUMNS), **options)
    fitted.save(tmp_path / "model")
    for fit in fitted, jaxreg.load(tmp_path / "model"):
        assert (fit.columns, set(fit.encoding.inputs)) == (("k",), {"k", "le"})
        assert fit.predict(frame).sum() == pytest.approx(64)
        for offset in None, "le", np.log(TIME):
            np.testing.assert_allclose(fit.predict(frame, offset), EXPECTED, rtol=1e-7)
        for features in FRAME[["k"]], K:
            np.testing.assert_allclose(fit.predict(features, offset=0), EXPECTED / TIME, rtol=1e-7)
            with pytest.raises(ValueError, match=r"lacks the columns \['le'\].*offset="):
                fit.predict(features)


def test_an_offset_from_an_array_must_be_given_again(tmp_path):
    fitted = jaxreg.fit(losses.logistic, K, L % 2, offset=np.log(TIME))
    fitted.save(tmp_path / "model")
    for fit in fitted, jaxreg.load(tmp_path / "model"):
        for method in fit.predict, fit.predict_class, fit.predict_proba, fit.linear_predictor:
            with pytest.raises(ValueError, match="fitted with an offset"):
                method(K)
        assert fit.predict(K, np.log(TIME)).sum() == pytest.approx(np.sum(L % 2))


def test_a_streamed_file_gives_its_offset(tmp_path):
    FRAME.to_parquet(file := tmp_path / "claims.parquet")
    streamed = jaxreg.fit(losses.poisson, file, "L", offset="le")
    for fit in streamed, jaxreg.fit(losses.poisson, FRAME, formula="L ~ k + offset(1 * le)"):
        for X in file, jaxreg.stream(file, ["k"]), FRAME:
            np.testing.assert_allclose(fit.predict(X), EXPECTED, rtol=1e-7)


def test_an_offset_remembers_the_training_rows_and_reaches_cross_validation():
    formula = "L ~ k + offset(center(le))"
    fit = jaxreg.cross_validate(losses.poisson, FRAME, formula=formula, l2=0, cv=2).fit
    np.testing.assert_allclose(fit.predict(FRAME[:2]), EXPECTED[:2], rtol=1e-7)
    with pytest.raises(ValueError, match="missing value at row 0, column 'le'"):
        fit.predict(FRAME.assign(le=np.nan))


def test_an_offset_alone_gives_the_overall_rate():
    fit = jaxreg.fit(losses.poisson, FRAME, formula="L ~ offset(le)")
    np.testing.assert_allclose(fit.predict(FRAME), TIME * 64 / 160)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "L ~ k * offset(le)"}, "outside any interaction"),
        ({"formula": "L ~ k - offset(le)"}, "must be added once"),
        ({"formula": "offset(L) ~ k"}, "right side"),
        ({"formula": "L ~ I(offset(le))"}, "around the whole"),
        ({"formula": "L ~ offset(le, k)"}, "one argument"),
        ({"formula": "L ~ offset(poly(le, 2))"}, "one number for each row"),
        ({"formula": "L ~ offset(le)", "offset": "k"}, "given twice"),
    ],
)
def test_misplaced_offsets(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(losses.poisson, FRAME, **options)
