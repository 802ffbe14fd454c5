"""What a user's containers know besides their values: index, order and mask."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jaxreg
from jaxreg import losses
from tests.references import K, L

FRAME = pd.DataFrame({"k": K[:, 0], "L": L, "pair": np.arange(8) // 2})
TURNED = FRAME.sort_values("k", ascending=False)
LEVELS, CODES = ["low", "mid", "high"], np.array([1, 0, 0, 1, 2, 0, 2, 2])
GRADES = np.array(LEVELS)[CODES]
ORDERED = pd.Categorical(GRADES, LEVELS, ordered=True)
DICTIONARY = pa.DictionaryArray.from_arrays(CODES, LEVELS, ordered=True)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        *itertools.product(
            [jaxreg.fit, jaxreg.path, jaxreg.cross_validate], ["y", "weights", "offset", "clusters"]
        ),
        (jaxreg.cross_validate, "groups"),
    ],
)
def test_rows_out_of_step_are_refused(call, name):
    with pytest.raises(ValueError, match=f"{name} has the same index labels as X, but in another"):
        call(losses.squared, TURNED[["k"]], **{"y": TURNED["L"], name: FRAME["L"]})


def test_rows_out_of_step_with_each_other_or_with_the_fit():
    with pytest.raises(ValueError, match="weights has the same index labels as y"):
        jaxreg.fit(losses.squared, K, FRAME["L"], weights=TURNED["L"])
    fit = jaxreg.fit(losses.squared, TURNED, formula="L ~ k")
    with pytest.raises(ValueError, match="offset has the same index labels as X"):
        fit.predict(TURNED, offset=FRAME["L"])
    with pytest.raises(ValueError, match="clusters has the same index labels as the fitted data"):
        fit.summary(clusters=FRAME["pair"])
    assert fit.summary(clusters=TURNED["pair"]).std_error[0] == pytest.approx(0.0774072, abs=1e-7)
    holed = jaxreg.fit(losses.squared, TURNED.replace(15, np.nan), "L", missing="drop")
    with pytest.raises(ValueError, match="another order"):
        holed.summary(clusters=FRAME["pair"][:7])


@pytest.mark.parametrize("index", [list("abcdefgh"), np.arange(8) + 1, np.arange(8.0)])
def test_other_labels_go_by_position(index):
    fit = jaxreg.fit(losses.squared, FRAME[["k"]], pd.Series(L, index))
    np.testing.assert_allclose(fit.params, np.polyfit(K[:, 0], L, 1))


@pytest.mark.parametrize("X", [K, FRAME[["k"]]])
@pytest.mark.parametrize(
    "y",
    [
        pd.Series(GRADES).astype("category"),
        pd.Categorical(GRADES, LEVELS),
        pl.Series(GRADES, dtype=pl.Categorical),
        pa.array(GRADES).dictionary_encode(),
    ],
)
def test_an_unordered_category_is_no_ordinal_target(X, y):
    with pytest.raises(ValueError, match="no known order"):
        jaxreg.fit(losses.ordinal, X, y)


@pytest.mark.parametrize("X", [K, FRAME[["k"]]])
@pytest.mark.parametrize(
    "y",
    [
        ORDERED,
        pd.Series(ORDERED),
        pd.DataFrame({"grade": ORDERED}),
        pd.Series(DICTIONARY, dtype=pd.ArrowDtype(DICTIONARY.type)),
        pl.Series(GRADES, dtype=pl.Enum(LEVELS)),
        DICTIONARY,
        pa.chunked_array([DICTIONARY[:3], DICTIONARY[3:]]),
        pd.Categorical(CODES, [2, 0, 1]),
    ],
)
def test_an_ordered_category_keeps_its_order(X, y):
    expected = jaxreg.fit(losses.ordinal, K, CODES).params
    np.testing.assert_allclose(jaxreg.fit(losses.ordinal, X, y).params, expected)


def test_the_order_in_a_file_or_a_formula(tmp_path):
    file, texts = tmp_path / "grades.parquet", FRAME.assign(grade=GRADES)
    pq.write_table(pa.table({"k": K[:, 0], "grade": DICTIONARY}), file, row_group_size=3)
    for X in file, pq.read_table(file):
        assert jaxreg.fit(losses.ordinal, X, "grade").classes.tolist() == LEVELS
    fit = jaxreg.fit(losses.ordinal, texts, formula=f"C(grade, levels={LEVELS}) ~ k")
    assert fit.classes.tolist() == LEVELS
    texts[["k", "grade"]].astype({"grade": "category"}).to_parquet(file)
    with pytest.raises(ValueError, match="no known order"):
        jaxreg.fit(losses.ordinal, file, "grade")


@pytest.mark.parametrize("labels", [CODES, GRADES])
def test_masked_labels_are_refused(labels):
    masked = np.ma.masked_array(labels, np.arange(8) == 5)
    with pytest.raises(ValueError, match="y has masked entries"):
        jaxreg.fit(losses.multinomial, K, masked)
    with pytest.raises(ValueError, match="clusters has masked entries"):
        jaxreg.fit(losses.squared, K, L, clusters=masked)
    with pytest.raises(ValueError, match="clusters has masked entries"):
        jaxreg.fit(losses.squared, K, L).summary(clusters=masked)
    with pytest.raises(ValueError, match="groups has masked entries"):
        jaxreg.cross_validate(losses.squared, K, L, groups=masked, cv=2)
    with pytest.raises(ValueError, match="clusters has a missing value at row 5"):
        jaxreg.fit(losses.squared, FRAME, "L", clusters=masked)
