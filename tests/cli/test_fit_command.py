import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold

from tests.references import LINE_FIT, LOGISTIC_FIT, K, L, Y

FIT = "fit homes.csv --category zone"


def matrix(homes):
    return np.column_stack([homes.area, homes.zone == "7"])


def fitted(command, line, stdin=None):
    return json.loads(command(f"{line} --json", stdin).stdout)


def params(fit):
    return [*fit["coef"].values(), fit["intercept"]]


def on_k(y):
    return "".join(f"{k},{value}\n" for k, value in zip(K[:, 0], y, strict=True))


def test_it_says_what_it_read_and_chose(command, homes):
    output = command(f"{FIT} --plots plots").stdout
    for line in (
        "Read homes.csv: 60 rows.",
        "Numbers: area",
        "Categories: zone (2 levels)",
        "Left out: id (identifiers or free text)",
        "Loss: squared, as the target has more than two values.",
        "std. error",
    ):
        assert line in output
    assert Path("plots/residuals.png").exists()


@pytest.mark.parametrize("labels", [(0, 1), (-1, "+1"), (1, 2), (False, True), ("no", "Yes")])
def test_any_two_labels_give_the_same_fit(labels, command):
    fit = fitted(command, "fit -", on_k(labels[y] for y in Y))
    assert (fit["loss"], fit["converged"], fit["rows"]) == ("logistic", True, 8)
    np.testing.assert_allclose(params(fit), LOGISTIC_FIT, rtol=1e-7)


def test_weights_penalty_and_dropped_rows(command, homes):
    weights = np.arange(60) % 4
    homes.assign(area=homes.area.mask(homes.index < 3), n=weights).to_csv("homes.csv")
    fit = fitted(command, f"{FIT} --weights N --l2 3 --drop-missing")
    peer = Ridge(alpha=3).fit(matrix(homes)[3:], homes.price[3:], weights[3:])
    assert (list(fit["coef"]), fit["rows"], fit["dropped"]) == (["area", "zone[7]"], 57, 3)
    np.testing.assert_allclose(params(fit), [*peer.coef_, peer.intercept_], rtol=1e-9)


@pytest.mark.parametrize("formula", ["area + zone", ".", ". - id"])
def test_formula(formula, command, homes):
    fit = fitted(command, f"{FIT} --formula 'np.log(price) ~ {formula}'")
    peer = LinearRegression().fit(matrix(homes), np.log(homes.price))
    np.testing.assert_allclose(params(fit), [*peer.coef_, peer.intercept_], rtol=1e-9)


@pytest.mark.parametrize(
    ("labels", "term"),
    [
        (["<25", "25-29", ">35"], "band"),
        (["<25", "25-29", ">35"], "C(band)"),
        (["1", "2", "3+"], "C(band)"),
        (["2024-01", "2024-02", "2024-03"], "C(band)"),
    ],
)
def test_labels_that_look_like_values(labels, term, command, homes):
    homes = homes.assign(band=np.resize(labels, 60))
    homes.to_csv("homes.csv", index=False)
    fit = fitted(command, f"fit homes.csv --formula 'price ~ {term}'")
    means = fit["intercept"] + np.array([0, *fit["coef"].values()])
    np.testing.assert_allclose(np.sort(means), np.sort(homes.groupby("band").price.mean()))


def test_cross_validation(command, homes):
    fit = fitted(command, f"{FIT} --l2 100,0.5,10 --cv 3 --plots plots")
    folds, grid = KFold(3, shuffle=True, random_state=0), {"alpha": [100, 0.5, 10]}
    peer = GridSearchCV(Ridge(), grid, cv=folds, scoring="neg_mean_squared_error")
    assert fit["l2"] == peer.fit(matrix(homes), homes.price).best_params_["alpha"]
    assert Path("plots/validation.png").exists()


def test_held_out_r2(command, homes, held_out):
    fit, X, y = fitted(command, f"{FIT} --holdout 0.25"), matrix(homes), homes.price
    test = held_out(homes, "--category zone --holdout 0.25")
    r2 = LinearRegression().fit(X[~test], y[~test]).score(X[test], y[test])
    assert (fit["rows"], fit["holdout"]) == (45, {"rows": 15, "r2": pytest.approx(r2)})


def test_three_labels_from_fit_to_prediction(command, homes, held_out):
    X, y = matrix(homes), np.array(pd.qcut(homes.price, 3, ["low", "mid", "top"]))
    homes.assign(price=y).to_csv("homes.csv")
    fit = fitted(command, f"{FIT} --l2 1 --holdout 0.25 --out model")
    test = held_out(homes.assign(price=y), "--category zone --holdout 0.25")
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X[~test], y[~test])
    chances = peer.predict_proba(X)
    assert fit["coef"]["area"]["top"] == pytest.approx(peer.coef_[2, 0])
    assert fit["holdout"]["accuracy"] == pytest.approx(peer.score(X[test], y[test]))
    assert fit["holdout"]["log_loss"] == pytest.approx(metrics.log_loss(y[test], chances[test]))
    command("predict model homes.csv --out predicted.csv")
    predicted = pd.read_csv("predicted.csv")
    np.testing.assert_allclose(predicted[["P(low)", "P(mid)", "P(top)"]], chances, atol=1e-7)
    assert predicted.prediction.tolist() == peer.predict(X).tolist()


def test_users_loss_and_a_named_optimizer(command):
    Path("mine.py").write_text("def twice(z, y): return (z - y) ** 2\ndef typo(z, y): return x")
    assert "line 2: NameError" in command("fit - --loss mine.py:typo", on_k(L), status=1).stderr
    fit = fitted(command, "fit - --loss mine.py:twice --optimizer newton", on_k(L))
    np.testing.assert_allclose(params(fit), LINE_FIT)


def test_a_failed_fit_leaves_the_earlier_model(command):
    Path("model").write_text("earlier")
    result = command("fit - --out model --json", on_k(K[:, 0] > 3), status=1)
    assert not json.loads(result.stdout)["converged"]
    assert "--l2 1" in result.stderr
    assert Path("model").read_text() == "earlier"


def test_control_codes_are_spelled_out(command):
    output = command("fit -", "\x1b[2Jx,y\n" + on_k(L)).output
    assert "\\x1b[2Jx" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("options", "stdin", "cause"),
    [
        ("homes.csv --out ./homes.csv", None, "also an input"),
        (
            "homes.csv --out absent/model",
            None,
            "absent/model cannot be written: absent is not a folder",
        ),
        ("homes.csv --target cost", None, "no column 'cost' (--target); it has id, area"),
        ("homes.csv --target id", None, "column 'id' has identifiers"),
        ("homes.csv --formula 'price ~ id'", None, "column 'id' has identifiers"),
        ("homes.csv --formula 'price ~ size'", None, "no column 'size' (--formula)"),
        ("homes.csv --formula 'price ~ area + price'", None, "on its right side too"),
        ("homes.csv --holdout 20", None, "--holdout must"),
        ("homes.csv --loss magic", None, "Unknown loss"),
        ("homes.csv --loss huber:-1", None, "delta must"),
        ("homes.csv --l2 -1", None, "--l2 must"),
        ("homes.csv --weight-kind counts", None, "name their column too"),
        ("homes.csv --offset size", None, "no column 'size' (--offset)"),
        ("homes.csv --offset id", None, "line 2, column 'id': 'h0' is not a finite number"),
        ("homes.csv --target price --clusters price", None, "other than the target"),
        ("homes.csv --offset area --formula 'price ~ offset(area)'", None, "given twice"),
        ("homes.csv --clusters zone --cv 3", None, "fewer clusters than the 3 folds"),
        ("- --clusters g", "g,x,y\na,1,2\nNA,2,3\nb,3,5\n", "line 3, column 'g': the value is"),
        ("- --order a,b", "1,a\n2,b\n3,c\n", "line 3, column 2: --order does not list 'c'"),
        ("- --order a,b,a", "1,a\n2,b\n3,c\n", "each label once"),
        ("-", "x,y\n1,2\n\n?,3\n", "line 4, column 'x': the value is missing"),
        ("-", "x,y\n1,\n3,\n", "column 'y' has no values"),
        ("-", "1,1\n2,1\n", "only one value"),
        ("-", "y\n1\n2\n", "no column to predict"),
        ("- --loss logistic", "1,a\n2,b\n3,c\n", "3 labels"),
        ("- --loss ordinal", "1,a\n2,b\n3,c\n", "no known order"),
        ("- --loss gamma --drop-missing", "x,y\n?,2\n1,2\n\n2,-3\n", "but line 5 has -3"),
        ("- --formula 'y ~ np.log(x)'", "x,y\n1,2\n0,3\n2,5\n", "infinity at line 3;"),
        ("-", "".join(f"a{n % 1001},{n}\n" for n in range(3003)), "--category"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes_get_a_message(options, stdin, cause, command, homes):
    assert cause in command(f"fit {options}", stdin, status=1).stderr


@pytest.mark.parametrize("name", ["mlia/ex0.txt", "mlia/testSet.txt", "libsvm/heart_scale"])
def test_reference_tables_agree_with_scikit_learn(name, command, reference_data):
    fit = fitted(command, f"fit '{reference_data / name}' --l2 1")
    if name.startswith("libsvm"):
        sparse, y = load_svmlight_file(reference_data / name)
        X = sparse.toarray()
    else:
        table = np.loadtxt(reference_data / name)
        X, y = table[:, :-1], table[:, -1]
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12) if len(set(y)) == 2 else Ridge()
    expected = np.append(peer.fit(X, y).coef_, peer.intercept_)
    assert np.abs(params(fit) - expected).max() < 1e-6 * np.abs(expected).max()
