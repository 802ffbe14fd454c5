import json
import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import losses
from tests.references import K, L, Y, users_logistic

COLUMNS = {"k": K[:, 0], "town": ["Ås", "Ely", "Ely", "Ås", "Ely", "Ås", "Ås", "Ely"], "size": L}
FRAME = pd.DataFrame(COLUMNS)
VERSION_1 = Path(__file__).with_name("version_1.jaxreg")
VERSION_2 = Path(__file__).with_name("version_2.jaxreg")


def reloaded(fit, folder, **functions):
    fit.save(folder / "model")
    return jaxreg.load(folder / "model", **functions)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_names_and_categories(make, tmp_path):
    fit = jaxreg.fit(losses.squared, make(COLUMNS), "size")
    A = np.c_[K, FRAME["town"] == "Ås", np.ones(8)]
    np.testing.assert_allclose(fit.params, np.linalg.lstsq(A, L)[0])
    loaded = reloaded(fit, tmp_path)
    assert loaded.summary().names == ["k", "town[Ås]", "intercept"]
    assert str(loaded.summary("sandwich")) == str(fit.summary("sandwich"))
    np.testing.assert_array_equal(loaded.predict(FRAME[["town", "k"]]), fit.predict(make(COLUMNS)))
    with pytest.raises(ValueError, match="Rye"):
        loaded.predict(FRAME.assign(town="Rye"))
    with pytest.raises(TypeError, match="must be a data frame"):
        loaded.predict(A[:, :2])


def test_missing_values_are_dropped_only_on_request_and_counted(tmp_path):
    holed = FRAME.assign(k=np.where(L == 4, np.nan, K[:, 0]), count=2)
    with pytest.raises(ValueError, match="'k'"):
        jaxreg.fit(losses.squared, holed, formula="size ~ k")
    fit = jaxreg.fit(losses.squared, holed, formula="size ~ k", missing="drop", weights="count")
    np.testing.assert_allclose(fit.params, np.polyfit(K[L != 4, 0], L[L != 4], 1))
    assert fit.covariance(clusters=holed["town"]).shape == (2, 2)
    assert "7 rows (1 dropped" in str(reloaded(fit, tmp_path).summary())


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (losses.student_t(4), L),
        (losses.multinomial, list("abacbacc")),
        (losses.logistic, COLUMNS["town"]),
    ],
)
def test_built_in_losses_come_back_whole(loss, y, tmp_path):
    fit = jaxreg.fit(loss, K, y)
    loaded = reloaded(fit, tmp_path)
    np.testing.assert_array_equal(loaded.predict(K), fit.predict(K))
    np.testing.assert_array_equal(loaded.covariance(), fit.covariance())
    np.testing.assert_array_equal(loaded.classes, fit.classes)
    assert (loaded.extra, loaded.status, repr(loaded.loss)) == (fit.extra, fit.status, repr(loss))
    with pytest.raises(ValueError, match="leave out loss="):
        jaxreg.load(tmp_path / "model", loss=losses.poisson)


def test_a_users_loss_is_needed_only_for_what_uses_it(tmp_path):
    declared = jaxreg.loss(mean=jnp.tanh)(users_logistic)
    fit = jaxreg.fit(declared, K, Y)
    bare = reloaded(fit, tmp_path)
    np.testing.assert_array_equal(bare.linear_predictor(K), fit.linear_predictor(K))
    for needs_loss in bare.predict, bare.predict_class:
        with pytest.raises(ValueError, match="loss=users_logistic"):
            needs_loss(K)
    np.testing.assert_array_equal(reloaded(fit, tmp_path, loss=declared).predict(K), fit.predict(K))


def test_a_nonlinear_model_is_passed_again(tmp_path):
    def curve(params, x):
        return params["a"][0] * jnp.exp(params["b"] * x)

    fit = jaxreg.fit(losses.squared, K[:, 0], L, model=curve, init={"a": np.ones(1), "b": 0.1})
    with pytest.raises(ValueError, match="model=model"):
        reloaded(fit, tmp_path).predict(K)
    np.testing.assert_array_equal(reloaded(fit, tmp_path, model=curve).predict(K), fit.predict(K))


def test_version_1_opens():
    """The file is Poisson regression of `size ~ center(k) + town`; the figures are statsmodels'."""
    import statsmodels.api as sm

    A = np.c_[K - 3.5, FRAME["town"] == "Ås", np.ones(8)]
    fit, expected = jaxreg.load(VERSION_1), sm.Poisson(L, A).fit(disp=0)
    np.testing.assert_allclose(fit.predict(FRAME[2:3]), expected.predict()[2:3], rtol=1e-7)
    np.testing.assert_allclose(fit.summary().std_error, expected.bse, rtol=1e-6)
    assert fit.columns == ("center(k)", "town[Ås]")


def test_version_2_opens():
    """The file is Poisson regression of `size ~ town + offset(log(k + 1))`, weighted by k + 1."""
    import statsmodels.api as sm

    A, weights = np.c_[FRAME["town"] == "Ås", np.ones(8)], K[:, 0] + 1
    peer = sm.GLM(L, A, sm.families.Poisson(), exposure=weights, var_weights=weights)
    fit, expected = jaxreg.load(VERSION_2), peer.fit(tol=1e-12)
    np.testing.assert_allclose(fit.predict(FRAME), expected.fittedvalues, rtol=1e-7)
    np.testing.assert_allclose(fit.summary().std_error, expected.bse, rtol=1e-6)
    assert "Weights: precision" in str(fit.summary("HC3"))


@pytest.mark.parametrize("name", ["formula", "weighted", "classes", "nonlinear"])
def test_released_models_open_whole(name, reference_data, tmp_path):
    folder = reference_data / "released"
    _, options, rows = runpy.run_path(str(folder / "cases.py"))["MODELS"][name]
    expected = json.loads((folder / "expected.json").read_text())[name]
    released = jaxreg.load(folder / f"{name}.jaxreg", **options)
    for fit in released, reloaded(released, tmp_path, **options):
        np.testing.assert_allclose(fit.predict(rows), expected["predict"], rtol=1e-12)
        np.testing.assert_array_equal(fit.covariance(), expected["covariance"])
        np.testing.assert_allclose(fit.summary().std_error ** 2, np.diagonal(fit.covariance()))


@pytest.mark.parametrize("clusters", [None, K[:, 0] // 2])
def test_every_closed_form_covariance_is_saved(clusters, tmp_path):
    fit = jaxreg.fit(losses.squared, K, L, weights=L, clusters=clusters)
    loaded = reloaded(fit, tmp_path)
    for kind in None, "model", "sandwich", "HC1", "HC3":
        assert str(loaded.summary(kind)) == str(fit.summary(kind))


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_is_reported_or_harmless(tmp_path_factory, place, cut):
    whole, path = VERSION_1.read_bytes(), tmp_path_factory.getbasetemp() / "damaged"
    at = int(place * len(whole))
    path.write_bytes(whole[:at] if cut else whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
    try:
        outcome = str(jaxreg.load(path).summary())
    except ValueError as error:
        outcome = str(error)
    assert "is damaged" in outcome or outcome == str(jaxreg.load(VERSION_1).summary())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "version 3.*upgrade"),
        ("center(k)", "open(k)", "damaged.*open"),
        ('"name": "poisson"', '"name": "loss"', "damaged"),
    ],
)
def test_edited_files(tmp_path, old, new, message):
    with np.load(VERSION_1) as archive:
        arrays = dict(archive)
    text = json.dumps(json.loads(arrays["description"].tobytes())).replace(old, new)
    np.savez(
        tmp_path / "edited.npz", **arrays | {"description": np.frombuffer(text.encode(), np.uint8)}
    )
    with pytest.raises(ValueError, match=message):
        jaxreg.load(tmp_path / "edited.npz")
