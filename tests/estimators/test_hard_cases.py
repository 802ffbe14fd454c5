"""Small inputs that other tools get wrong without a word."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sklearn.exceptions

import jaxreg
from jaxreg import losses
from jaxreg.estimators import Classifier, LinearRegression, LogisticRegression, Regressor
from tests.references import LINE_FIT, LOGISTIC_FIT, K, L, Y

WEIGHTS = [2, 0, 1, 3, 1, 1, 0, 2]
BOTH = pytest.mark.parametrize(
    ("model", "y", "base"),
    [(LinearRegression(), L, LINE_FIT), (LogisticRegression(C=np.inf), Y, LOGISTIC_FIT)],
    ids=["linear", "logistic"],
)


def params(model):
    return np.append(model.coef_, model.intercept_)


@BOTH
def test_units_timestamps_and_storage(model, y, base):
    for unit in 1e-6, 1e8:
        np.testing.assert_allclose(params(model.fit(unit * K, y)) * [unit, 1], base, rtol=1e-7)
    assert model.fit(K + 1.7e9, y).coef_.item() == pytest.approx(base[0], rel=1e-7)
    small = (30 * K).astype(np.uint8)
    np.testing.assert_allclose(params(model.fit(small, y)) * [30, 1], base, rtol=1e-7)
    for X in np.broadcast_to(K, K.shape), np.asfortranarray(K), np.repeat(K, 2, axis=0)[::2]:
        np.testing.assert_allclose(params(model.fit(X, y)), base, rtol=1e-7)


@BOTH
def test_duplicate_columns_share_the_slope(model, y, base):
    np.testing.assert_allclose(
        params(model.fit(np.c_[K, K], y)), base[[0, 0, 1]] / [2, 2, 1], rtol=1e-7
    )
    assert model.fit_.rank == 1


@BOTH
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_column_shaped_target_and_reordered_columns(model, y, base):
    np.testing.assert_allclose(params(model.fit(K, y[:, None])), base, rtol=1e-7)
    frame = pd.DataFrame({"a": K[:, 0], "b": K[:, 0] ** 2})
    with pytest.raises(ValueError, match="same order"):
        model.fit(frame, y).predict(frame[["b", "a"]])


@BOTH
def test_bad_weights_and_nan(model, y, base):
    with pytest.raises(ValueError, match="row 0 has -1"):
        model.fit(K, y, [-1] + [1] * 7)
    with pytest.raises(ValueError, match="all zero"):
        model.fit(K, y, [0] * 8)
    with pytest.raises(ValueError, match="y has NaN at row 2"):
        model.fit(K, np.where(L == 4, np.nan, y))
    with pytest.raises(ValueError, match="X has infinity at row 2"):
        model.fit(np.where(K == 2, np.inf, K), y)


def test_more_columns_than_rows():
    fitted = LinearRegression().fit([[1, 0, 2], [0, 1, 4]], [1, 7])
    np.testing.assert_allclose(params(fitted), [-1, 1, 2, -2])


def test_weights_repeat_rows_and_hide_anything():
    X = np.where(K == 1, 1e18, K)
    np.testing.assert_allclose(params(LinearRegression().fit(X, L, WEIGHTS)), [1.97426471, 1.1875])
    np.testing.assert_allclose(
        params(LogisticRegression().fit(X, Y, WEIGHTS)), [0.55782628, -2.42924992]
    )


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [1, 2], ["no", "yes"]])
def test_labels(labels):
    model = LogisticRegression(penalty=None).fit(K, np.array(labels)[Y])
    np.testing.assert_allclose(params(model), LOGISTIC_FIT, rtol=1e-7)
    assert model.predict([[0], [7]]).tolist() == labels


@pytest.mark.parametrize(
    ("x", "y"), [(K[:, 0], K[:, 0] > 3), ([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 1, 1])]
)
def test_separation_names_the_column(x, y):
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match="'dose' separates.*l2"):
        model = LogisticRegression(alpha=0).fit(pd.DataFrame({"dose": x}), y)
    assert model.fit_.status == jaxreg.Status.NO_FINITE_MINIMUM


def test_one_class():
    with pytest.raises(ValueError, match="only one class"):
        LogisticRegression().fit(K, np.ones(8))


def test_heavy_tails_and_a_kink_at_the_start():
    def kinked(z, y):
        return jnp.maximum(z, 0) - y * z + jnp.log1p(jnp.exp(-jnp.abs(z)))

    robust = Regressor(losses.student_t(4)).fit(K, 1000 * np.array([1, 3, 4, 8, 9, 10, 14, 60]))
    np.testing.assert_allclose(params(robust), [2099.031, 752.927], rtol=1e-6)
    found = params(Classifier(kinked, l2=0).fit(K, [0, 0, 1, 0, 0, 1, 0, 0]))
    np.testing.assert_allclose(found, [0, -np.log(3)], atol=1e-8)


def test_numpy_in_a_loss():
    for model in Regressor, Classifier:
        with pytest.raises(TypeError, match=r"jnp\.log"):
            model(lambda z, y: np.log(1 + np.exp(z)) - y * z).fit(K, Y)
