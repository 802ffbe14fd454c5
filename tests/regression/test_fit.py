import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import jaxreg
from jaxreg import ConvergenceWarning, Status
from jaxreg.losses import logistic, squared
from tests.references import LINE_FIT, LOGISTIC_FIT, K, L, Y, users_logistic


def test_l2_is_the_inverse_of_scikit_learns_c(raw_cancer):
    X, y = raw_cancer
    fit = jaxreg.fit(logistic, X, y, l2=4)
    peer = LogisticRegression(C=0.25, solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(fit.params, np.append(peer.coef_, peer.intercept_), rtol=1e-6)
    np.testing.assert_allclose(fit.predict(X), peer.predict_proba(X)[:, 1], atol=1e-6)
    np.testing.assert_array_equal(fit.predict_class(X), peer.predict(X))


def test_z_is_the_log_odds():
    fit = jaxreg.fit(logistic, K, Y)
    chance = fit.predict(K)
    np.testing.assert_allclose(np.log(chance / (1 - chance)), fit.linear_predictor(K), rtol=1e-12)


def test_a_bare_loss_predicts_z_and_the_class_with_the_smaller_loss():
    fit = jaxreg.fit(users_logistic, K, Y)
    np.testing.assert_allclose(
        fit.predict(K), K[:, 0] * LOGISTIC_FIT[0] + LOGISTIC_FIT[1], rtol=1e-6
    )
    assert fit.predict_class(K).tolist() == [0] * 4 + [1] * 4
    with pytest.raises(TypeError, match="fitted to classes"):
        jaxreg.fit(squared, K, L).predict_class(K)


def test_a_fit_can_be_sent_to_another_process():
    fit = jaxreg.fit(logistic, K, Y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(K), fit.predict(K))


def test_offset():
    offset = 0.5 * K[:, 0]
    fit = jaxreg.fit(logistic, K, Y, offset=offset)
    np.testing.assert_allclose(fit.params + np.array([0.5, 0]), LOGISTIC_FIT, rtol=1e-6)
    assert fit.predict([[2]], offset=[1]) == pytest.approx(expit(LOGISTIC_FIT @ [2, 1]), rel=1e-6)


def test_no_intercept():
    fit = jaxreg.fit(squared, K, L, intercept=False)
    assert (fit.coef, fit.intercept) == (pytest.approx(L @ K / (K.T @ K)[0]), 0)


def test_float32_on_request():
    fit = jaxreg.fit(logistic, K, Y, dtype=np.float32)
    assert fit.coef.dtype == np.float32
    np.testing.assert_allclose(fit.params, LOGISTIC_FIT, rtol=1e-3)


def test_integers():
    fit = jaxreg.fit(squared, (30 * K).astype(np.uint8), L.astype(np.uint8), x0=[1, 1])
    np.testing.assert_allclose(fit.params, [0.06825397, 5 / 6], rtol=1e-7)


FORMS = {
    "read-only": (np.broadcast_to(K, K.shape), Y),
    "fortran": (np.asfortranarray(K), Y),
    "strided": (np.repeat(K, 3, axis=1)[::-1, 1:2], Y[::-1]),
    "lists": (K.tolist(), Y.tolist()),
    "jax": (jnp.asarray(K), jnp.asarray(Y)),
    "float32": (K.astype(np.float32), Y),
    "boolean labels": (K, Y.astype(bool)),
    "column-shaped target": (K, Y[:, None]),
    "frame": (pd.DataFrame({"k": K[:, 0]}, dtype="Int64"), pd.Series(Y)),
}


@pytest.mark.parametrize(("X", "y"), FORMS.values(), ids=FORMS)
def test_forms_of_input(X, y):
    np.testing.assert_allclose(jaxreg.fit(logistic, X, y).params, LOGISTIC_FIT, rtol=1e-6)


def test_column_shaped_target_in_least_squares():
    np.testing.assert_allclose(jaxreg.fit(squared, K, L[:, None]).params, LINE_FIT)


def test_frames_are_matched_by_name():
    frame = pd.DataFrame({"a": K[:, 0], "b": Y})
    fit = jaxreg.fit(squared, frame, L)
    np.testing.assert_array_equal(fit.predict(frame[["b", "a"]]), fit.predict(frame))
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        fit.predict(frame.rename(columns={"b": "c"}))
    with pytest.raises(ValueError, match="row 0, column 'a'"):
        fit.predict(frame.assign(a=np.nan))
    with pytest.raises(ValueError, match="X has 1 columns"):
        fit.predict(K)


TIES = np.array([[0, 1], [1, 0], [1, 0], [0, 1], [2, 1], [0, 3], [-1, 0], [2, -4]])
RUNAWAYS = {
    "separation": (K, K[:, 0] > 3, "column 0 separates.*l2"),
    "quasi-separation": (
        [[0], [0], [0], [0], [1], [1]],
        [0, 1, 0, 1, 1, 1],
        "column 0 separates.*l2",
    ),
    "one of two columns": (pd.DataFrame({"noise": Y, "k": K[:, 0]}), K[:, 0] > 3, "column 'k' sep"),
    "two columns together, with ties": (TIES, [0, 0, 1, 1, 1, 1, 0, 0], "columns 0, 1 separate"),
    "one class": (K, np.ones(8), "one class"),
}


@pytest.mark.parametrize("loss", [logistic, users_logistic], ids=["built-in", "user's"])
@pytest.mark.parametrize(("X", "y", "cause"), RUNAWAYS.values(), ids=RUNAWAYS)
def test_no_finite_minimum(X, y, cause, loss):
    with pytest.warns(ConvergenceWarning, match=cause):
        fit = jaxreg.fit(loss, X, y)
    assert fit.status == Status.NO_FINITE_MINIMUM
    assert np.isfinite(fit.params).all()


def test_breast_cancer_is_separated_jointly_but_by_no_one_column(raw_cancer):
    X, y = raw_cancer
    with pytest.warns(ConvergenceWarning, match="columns .* separate"):
        fit = jaxreg.fit(logistic, X, y)
    np.testing.assert_array_equal(fit.predict_class(X), y)
    lows, highs = (
        np.array([f(X[y == label], axis=0) for label in (0, 1)]) for f in (np.min, np.max)
    )
    assert np.all(lows.max(axis=0) < highs.min(axis=0))


def test_an_outlier_is_not_separation():
    X = K.copy()
    X[7] = 1e9
    base = jaxreg.fit(logistic, K, Y, weights=[1] * 7 + [0])
    np.testing.assert_allclose(jaxreg.fit(logistic, X, Y).params, base.params, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X": K[:, 0]}, r"X must have shape \(rows, columns\).*reshape"),
        ({"X": np.empty((0, 1)), "y": []}, "X is empty"),
        ({"X": [[1, 2], [3]]}, "X must be a rectangular array"),
        ({"X": K * 1j}, "X must hold real numbers"),
        ({"X": np.where(K == 5, np.inf, K)}, "X has infinity at row 5, column 0"),
        ({"y": Y[:5]}, "y must have one value for each of the 8 rows"),
        ({"y": np.where(L == 4, np.nan, L), "loss": squared}, "y has NaN at row 2"),
        ({"y": 2 * Y - 1}, "y must be 0 or 1.*row 0 has -1"),
        ({"y": Y + 1}, "y must be 0 or 1.*row 2 has 2"),
        ({"loss": squared, "y": np.where(Y, "yes", "no")}, "y must hold real numbers.*'no'"),
        ({"weights": [1, 1, -1, 1, 1, 1, 1, 1]}, "weights must not be negative.*row 2"),
        ({"weights": np.zeros(8)}, "weights are all zero"),
        ({"offset": [1, 2]}, "offset must have one value"),
        ({"l2": -1}, "l2 must be at least 0"),
        ({"l2": np.nan}, "l2 must be"),
        ({"x0": [0]}, "x0 must be a vector of 2"),
        ({"dtype": int}, "dtype must be"),
        ({"loss": "logistic"}, "loss must be a function"),
        ({"loss": lambda z, y: np.log(1 + np.exp(z))}, "jnp.log for np.log"),
        ({"loss": lambda z, y: max(z, y)}, "jnp.where"),
        ({"loss": lambda z, y: jnp.stack([z, y])}, r"must return a scalar.*\(2,\)"),
        ({"loss": lambda z, y: None}, "must return one number"),
        ({"loss": lambda z, y: z > y}, "floating-point"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jaxreg.fit(**{"loss": logistic, "X": K, "y": Y, **arguments})
