"""The command's ratios, effects, intervals and penalties."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import jaxreg

sm = pytest.importorskip("statsmodels.api")


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.fixture
def sales(homes):
    frame = homes.assign(price=np.where(homes["price"] > homes["price"].median(), "high", "cheap"))
    frame = frame.assign(zone=np.where(frame["zone"] == "7", "south", "north"))
    frame.to_csv("sales.csv", index=False)
    X = np.c_[frame["area"], frame["zone"] == "south", np.ones(len(frame))]
    return sm.Logit((frame["price"] == "high").to_numpy(), X).fit(disp=0)


def test_odds_ratios_and_marginal_effects(command, sales):
    line = "fit sales.csv --exponentiate --marginal-effects --level 0.9"
    found, expected = json.loads(command(f"{line} --json").stdout), sales.get_margeff(dummy=True)
    close([*found["exponentiated"]["upper"].values()], np.exp(sales.conf_int(0.1)[:, 1]))
    close([*found["marginal_effects"]["estimate"].values()], expected.margeff)
    close([*found["marginal_effects"]["std_error"].values()], expected.margeff_se)
    close([found["aic"], found["deviance"]], [sales.aic, -2 * sales.llf])
    text = command(line).stdout
    assert f"{np.exp(sales.params[0]):#.6g}" in text
    assert f"{expected.margeff[0]:#.6g}" in text
    assert "profile likelihood" in command("fit sales.csv --profile").stdout


def test_intervals_on_predictions(command, sales):
    command("fit sales.csv --out model")
    found = pd.read_csv(io.StringIO(command("predict model sales.csv --intervals").stdout))
    close(found[["P(high) lower", "P(high) upper"]], sales.get_prediction().conf_int())
    rows = json.loads(command("predict model sales.csv --level 0.5 --keep id --json").stdout)
    assert rows[0]["id"] == "h0"
    close([row["P(high) lower"] for row in rows], sales.get_prediction().conf_int(alpha=0.5)[:, 0])


def test_intervals_on_a_number(command, homes):
    command("fit homes.csv --formula 'price ~ area' --out model")
    found = pd.read_csv(io.StringIO(command("predict model homes.csv --intervals").stdout))
    expected = sm.OLS.from_formula("price ~ area", homes).fit().get_prediction().conf_int()
    close(found[["lower", "upper"]], expected)


def test_penalty_options(command, homes):
    formula = "price ~ area + poly(sqrt(area), degree=2)"
    weights = {"area": 0, "poly(sqrt(area), degree=2)": 2.5}
    listed = ",".join(f"{name}={weight}" for name, weight in weights.items())
    line = f"fit homes.csv --formula '{formula}' --l2 1,10 --cv loo --standardize --json"
    expected = jaxreg.cross_validate(
        jaxreg.losses.squared,
        homes,
        formula=formula,
        l2=[1, 10],
        cv="loo",
        standardize=True,
        penalty_weights=weights,
    )
    found = json.loads(command(f"{line} --penalty-weights '{listed}'").stdout)
    close([*found["coef"].values()], expected.fit.coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cv 1", "--cv must be loo"),
        ("--cv loo --l1 auto", "--cv loo goes with --l2 alone"),
        ("--penalty-weights area", "must be like dose=0"),
        ("--penalty-weights size=0 --l2 1", "'size', which is no column"),
        ("--level 95", "--level must be a share"),
        ("--profile --errors HC3", "cannot go with HC3"),
    ],
)
def test_mistakes(command, homes, options, message):
    assert message in command(f"fit homes.csv {options}", status=1).output


def test_a_hinge_gives_scores_and_no_probabilities(command, sales):
    fit = json.loads(command("fit sales.csv --loss hinge --holdout 0.2 --out m --json").stdout)
    assert set(fit["holdout"]) == {"rows", "accuracy", "mean_loss"}
    found = pd.read_csv(io.StringIO(command("predict m sales.csv").stdout))
    assert list(found) == ["z", "prediction"]
    close(found["z"], sales.model.exog @ [*fit["coef"].values(), fit["intercept"]])


def test_a_quantile_is_scored_by_its_loss(command, homes, held_out):
    options = "--category zone --holdout 0.25"
    fit = json.loads(command(f"fit homes.csv {options} --loss quantile:0.9 --json").stdout)
    z = np.c_[homes["area"], homes["zone"] == "7"] @ [*fit["coef"].values()] + fit["intercept"]
    errors = (homes["price"] - z)[held_out(homes, options)]
    close(fit["holdout"]["mean_loss"], np.maximum(0.9 * errors, -0.1 * errors).mean())


def test_effects_under_l1_are_refused_by_name(command, homes):
    refusal = command("fit homes.csv --l1 1 --marginal-effects", status=1)
    assert "--marginal-effects needs standard errors" in refusal.stderr
