import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import jaxreg
from tests.references import LINE_FIT, LOGISTIC_FIT, K, L, Y


def predicted(command, stdin, options=""):
    output = command(f"predict model - {options}", stdin).stdout
    return pd.read_csv(io.StringIO(output), dtype={"id": str})


@pytest.fixture
def expected(command, homes):
    """Fits `model`, and gives the prediction for an area of 2 in the zone 007."""
    command("fit homes.csv --category zone --out model")
    X = np.column_stack([homes.area, homes.zone == "7"])
    return pytest.approx(LinearRegression().fit(X, homes.price).predict([[2, 0]])[0])


def test_columns_are_read_as_they_were_fitted(command, expected):
    for text in (
        "area,zone\n2,007\n",
        "ZONE;note;Area;price\n007;new;2,0;\n",
        "price,area,zone\nunknown,2,007\n",
        "2,007\n",
    ):
        assert predicted(command, text).prediction.tolist() == [expected]
    assert predicted(command, "007,x,2\n", "--names zone,id,area").prediction[0] == expected


def test_rows_keep_their_places(command, expected):
    text = "id,area,zone\n01,,7\n02,2,007\n"
    found = predicted(command, text, "--allow-missing --keep id")
    assert (found.id.tolist(), found.prediction[1]) == (["01", "02"], expected)
    assert predicted(command, text, "--allow-missing").prediction.isna().tolist() == [True, False]


@pytest.mark.usefixtures("expected")
def test_mistakes_get_a_message(command):
    for options, text, cause in (
        ("model -", "area,zone\n2,07\n", "line 2, column 'zone': the model has not seen '07'"),
        ("model -", "area,zone\nbig,7\n", "line 2, column 'area': 'big'"),
        ("model -", "area,zone\n2,7\n,7\n", "line 3, column 'area': the value is missing"),
        ("model -", "size,zone\n2,7\n", "lacks area"),
        ("model -", ",2,7\n", "--names"),
        ("model -", "5,2,7\n", "--names"),
        ("model homes.csv --out model", None, "also an input"),
        ("homes.csv model", None, "not a jaxreg model"),
    ):
        assert cause in command(f"predict {options}", text, status=1).stderr


@pytest.mark.usefixtures("expected")
def test_an_interrupted_run_leaves_the_earlier_file(command, monkeypatch):
    def interrupted(frame, path):
        path.write_text("half")
        raise KeyboardInterrupt

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(pl.DataFrame, "write_csv", interrupted)
    command("predict model homes.csv --out out.csv", status=130)
    assert Path("out.csv").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize(
    ("labels", "written"),
    [((-1, 1), [-1, 1]), (("=1+2", "b;@c\x07"), ["'=1+2", "b;'@c\\x07"])],
)
def test_classes_come_with_probabilities_and_stay_text(labels, written, command):
    command("fit - --out model", "".join(f"{k},{labels[y]}\n" for k, y in enumerate(Y)))
    found = predicted(command, "7\n0\n")
    assert found.prediction.tolist() == written[::-1]
    np.testing.assert_allclose(found.iloc[:, 1], expit(np.polyval(LOGISTIC_FIT, [7, 0])), 1e-7)


def test_headerless_files_with_and_without_a_target_that_came_first(command):
    command("fit - --target 1 --out model", "".join(f"{y} {k}\n" for k, y in enumerate(L)))
    for text in "99 3\n", "3\n", "y,x\n99,3\n":
        assert predicted(command, text).prediction[0] == pytest.approx(np.polyval(LINE_FIT, 3))


def test_libsvm_with_fewer_or_more_columns(command):
    jaxreg.fit(jaxreg.losses.squared, np.column_stack([K, K**2]), 1 + K + 10 * K**2).save("model")
    assert predicted(command, "0 1:2\n").prediction[0] == pytest.approx(3)
    assert predicted(command, "0 2:2 9:5\n").prediction[0] == pytest.approx(21)
    assert "from 0" in command("predict model -", "0 0:2\n", status=1).stderr
