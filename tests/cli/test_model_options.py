"""Offsets, weights, clusters, kinds of error and orders, against statsmodels."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from statsmodels.miscmodels.ordinal_model import OrderedModel

import jaxreg
from tests.references import K, L

k, EXPOSURE = K[:, 0], np.array([10, 20, 10, 30, 20, 10, 40, 20])
DESIGN = sm.add_constant(k, prepend=False)
POISSON = sm.GLM(L, DESIGN, sm.families.Poisson(), exposure=EXPOSURE).fit(tol=1e-13)
WAYS = pytest.mark.parametrize("way", ["--stream", "--no-stream"])


@pytest.fixture
def fitted(command):
    """Fits the columns, which are saved as `table`."""

    def fit(options, **columns):
        pd.DataFrame(columns).to_parquet("table")
        return json.loads(command(f"fit table {options} --json").stdout)

    return fit


@pytest.fixture
def predicted(command):
    def predict(options, stdin=None):
        return pd.read_csv(io.StringIO(command(f"predict model {options}", stdin).stdout))

    return predict


def assert_same_errors(fit, peer):
    figures = {
        "std_error": peer.bse,
        "p_value": peer.pvalues,
        "lower": peer.conf_int()[:, 0],
        "upper": peer.conf_int()[:, 1],
    }
    for name, expected in figures.items():
        assert_allclose([fit[name]["k"], fit[name]["intercept"]], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ("--offset e --stream", np.log(EXPOSURE)),
        ("--offset E", np.log(EXPOSURE)),
        ("--offset e --formula 'y ~ .'", np.log(EXPOSURE)),
        ("--formula 'y ~ . + offset(np.log(e))'", EXPOSURE),
    ],
)
def test_an_offset_goes_from_fit_to_prediction(options, column, fitted, predicted, command):
    fit = fitted(f"--loss poisson {options} --out model", k=k, y=L, e=column)
    assert (list(fit["coef"]), fit["offset"], fit["errors"]) == (["k"], ["e"], "model")
    assert_same_errors(fit, POISSON)
    assert predicted("table").prediction.sum() == pytest.approx(64)
    new = f"e,k\n{column[3]},0\n"
    assert predicted("-", new).prediction[0] == pytest.approx(30 * np.exp(POISSON.params[1]))
    rate = np.exp(POISSON.params @ [2, 1])
    assert predicted("- --offset 0", "k\n2\n").prediction[0] == pytest.approx(rate)
    assert predicted("- --offset o", "o,k\n1,2\n").prediction[0] == pytest.approx(np.e * rate)
    assert "lacks e, for the offset" in command("predict model -", "k\n2\n", status=1).stderr
    assert "--names" in command("predict model -", "1.5,2\n", status=1).stderr


def test_an_offset_in_files_with_no_header(command, predicted):
    rows = np.column_stack([np.log(EXPOSURE), k, L])
    np.savetxt("whole", rows), np.savetxt("new", rows[:, :2])
    command("fit whole --offset 1 --loss poisson --out model")
    for name in "whole", "new":
        assert_allclose(predicted(name).prediction, POISSON.mu, rtol=1e-6)


def test_an_offset_that_was_an_array_must_be_given_again(command, predicted):
    jaxreg.fit(jaxreg.losses.poisson, pd.DataFrame({"k": k}), L, offset=np.log(EXPOSURE)).save(
        "model"
    )
    pd.DataFrame({"k": k, "e": np.log(EXPOSURE)}).to_csv("new.csv", index=False)
    assert "pass --offset" in command("predict model new.csv", status=1).stderr
    assert_allclose(predicted("new.csv --offset e").prediction, POISSON.mu, rtol=1e-6)


@WAYS
@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_kinds_of_error(kind, way, fitted):
    fit = fitted(f"--errors {kind.lower()} {way}", k=k, y=L)
    assert (fit["errors"], fit["freedom"], fit["level"]) == (kind, 6, 0.95)
    assert_same_errors(fit, sm.OLS(L, DESIGN).fit(cov_type=kind, use_t=True))


def test_the_bootstrap_follows_the_seed(fitted):
    fit = fitted("--errors bootstrap --seed 3", k=k, y=L)
    expected = jaxreg.fit(jaxreg.losses.squared, K, L).summary("bootstrap", seed=3)
    assert_allclose(list(fit["std_error"].values()), expected.std_error)


@WAYS
def test_kinds_of_weight(way, fitted):
    w = np.array([3, 1, 2, 5, 1, 1, 4, 2])
    peers = {
        "--weight-kind counts": sm.OLS(L.repeat(w), DESIGN.repeat(w, axis=0)).fit(),
        "--weight-kind precision": sm.WLS(L, DESIGN, w).fit(),
        "--weight-kind sampling": sm.WLS(L, DESIGN, w).fit(cov_type="HC3", use_t=True),
    }
    for option, peer in (peers | {"": peers["--weight-kind sampling"]}).items():
        assert_same_errors(fitted(f"--weights w {option} {way}", k=k, y=L, w=w), peer)


@WAYS
@pytest.mark.parametrize(
    "labels",
    [
        [0.5, 1, 2, 3],
        ["a", "A", "007", "7"],
        2**60 + np.arange(4),
        pd.date_range("2024", periods=4),
    ],
    ids=["numbers", "text", "long identifiers", "dates"],
)
def test_clusters(labels, way, fitted):
    fit = fitted(f"--clusters firm {way}", k=k, y=L, firm=np.repeat(labels, 2))
    assert (list(fit["coef"]), fit["clusters"], fit["errors"]) == (["k"], 4, "HC1")
    assert fit["std_error"]["k"] == pytest.approx(0.0774072, rel=1e-6)
    groups = {"groups": np.arange(8) // 2}
    assert_same_errors(fit, sm.OLS(L, DESIGN).fit(cov_type="cluster", cov_kwds=groups, use_t=True))


def test_long_identifiers_in_text_stay_apart_and_gaps_are_dropped(command):
    firms = [str(2**60 + n // 2) for n in range(8)]
    rows = [f"{firm},{x},{y}\n" for firm, x, y in zip(firms, k, L, strict=True)]
    text = "firm,k,y\nNA,9,99\n" + "".join(rows)
    fit = json.loads(command("fit - --clusters firm --drop-missing --json", text).stdout)
    assert (fit["dropped"], fit["std_error"]["k"]) == (1, pytest.approx(0.0774072, rel=1e-6))


@pytest.fixture
def panel():
    random, firm = np.random.default_rng(1), np.arange(60) // 5
    x, e = random.normal(size=12)[firm] + random.normal(size=60) / 9, random.normal(size=60)
    return {"firm": firm, "k": x, "e": e, "y": x / 2 + e + random.normal(size=12)[firm]}


def test_holdout_takes_whole_clusters_and_scores_with_the_offset(fitted, panel, held_out):
    test = held_out(pd.DataFrame(panel), "--clusters firm --holdout 0.25")
    fit = fitted("--clusters firm --offset e --holdout 0.25", **panel)
    firm, x, e, y = panel.values()
    assert (fit["clusters"], len(set(firm[test])), test.sum()) == (9, 3, 15)
    line = np.polyfit(x[~test], (y - e)[~test], 1)
    errors = (y - e - np.polyval(line, x))[test]
    assert fit["holdout"]["r2"] == pytest.approx(1 - np.mean(errors**2) / np.var(y[test]))


@WAYS
def test_folds_take_whole_clusters(way, command, panel):
    pd.DataFrame(panel).to_parquet("table")
    output = command(f"fit table --clusters firm --offset e --l2 0.1,30,300 --cv 4 {way}").stdout
    firm, x, e, y = panel.values()
    folds, grid = GroupKFold(4, shuffle=True, random_state=0), {"alpha": [0.1, 30, 300]}
    peer = GridSearchCV(Ridge(), grid, cv=folds, scoring="neg_mean_squared_error")
    peer.fit(x[:, None], y - e, groups=firm)
    assert f"chose l2 = {peer.best_params_['alpha']:g} " in output
    assert f"mean loss is {-peer.best_score_ / 2:.6g}." in output
    assert "with 12 clusters" in output


def test_json_says_why_there_are_no_errors(fitted):
    fit = fitted("--l1 1", k=k, y=L)
    assert (fit["errors"], fit["std_error"]) == (None, None)
    assert "l1 chose the coefficients" in fit["notes"][0]


def test_a_column_named_intercept_keeps_its_error(fitted):
    errors = fitted("", intercept=k, y=L)["std_error"]
    assert_allclose([errors["intercept"], errors["intercept'"]], sm.OLS(L, DESIGN).fit().bse)


@pytest.mark.parametrize(
    ("labels", "is_ordered", "options"),
    [
        (["low", "mid", "high"], True, "--loss ordinal"),
        (["low", "mid", "high"], True, "--loss ordinal --stream"),
        (["low", "mid", "high"], False, "--order low,mid,high --stream"),
        (["none", "1,000", "more"], False, """--order 'none, "1,000", more'"""),
        ([3, 2, 1], False, "--loss ordinal --order 3,2,1"),
    ],
)
def test_an_ordinal_targets_order(labels, is_ordered, options, fitted, predicted, panel):
    x, codes = panel["k"], pd.qcut(panel["y"], 3).codes
    grade = pd.Categorical.from_codes(codes, labels, ordered=is_ordered)
    fit = fitted(f"{options} --out model", k=x, grade=grade)
    peer = OrderedModel(codes, x[:, None], distr="logit").fit(method="newton", disp=False)
    assert fit["classes"] == list(map(str, labels))
    assert fit["coef"]["k"] == pytest.approx(peer.params[0], rel=1e-4)
    assert_allclose(predicted("table").iloc[:, :3], peer.predict(x[:, None]), atol=1e-4)


def test_an_unordered_category_is_no_ordinal_target(command):
    grade = pd.Categorical(np.resize(["low", "mid", "high"], 8))
    pd.DataFrame({"k": k, "grade": grade}).to_parquet("table")
    for way in "--stream", "--no-stream":
        assert "--order" in command(f"fit table --loss ordinal {way} --out m", status=1).stderr
    assert not Path("m").exists()
