import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jaxreg.frames.encoding import encode, is_frame

PEOPLE = {
    "age": [30, 40, 50, 60],
    "city": ["Rome", "Oslo", "Paris", "Oslo"],
    "owns": [True, False, False, True],
    "y": [1.0, 2.0, 3.0, 4.0],
}
MATRIX = [[30, 0, 1, 1], [40, 0, 0, 0], [50, 1, 0, 0], [60, 0, 0, 1]]


def test_is_frame(make):
    assert is_frame(make(PEOPLE))
    assert not any(map(is_frame, [np.eye(2), PEOPLE, pd.Series([1]), pl.LazyFrame(PEOPLE)]))


def test_importing_loads_no_slow_library():
    code = "import sys, jaxreg.frames.encoding; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "formulaic", "jax", "polars", "pyarrow"} & set(loaded)


def test_numbers_text_and_booleans(make):
    X, y, _, intercept, encoding, kept, target_levels, _ = encode(make(PEOPLE), "y")
    assert_array_equal(X, np.array(MATRIX, dtype=float), strict=True)
    assert_array_equal(y, PEOPLE["y"])
    assert encoding.names == ("age", "city[Paris]", "city[Rome]", "owns")
    assert encoding.inputs == ("age", "city", "owns")
    assert encoding.levels == {"city": ("Oslo", "Paris", "Rome")}
    assert (intercept, kept, target_levels, encoding.target) == (True, None, None, "y")


def test_without_an_intercept_the_first_category_keeps_all_levels():
    frame = pd.DataFrame({"a": list("pqp"), "b": list("uuv")})
    encoded = encode(frame, [1, 2, 3], intercept=False)
    assert encoded.encoding.names == ("a[p]", "a[q]", "b[v]")
    assert_array_equal(encoded.X, [[1, 0, 0], [0, 1, 0], [1, 0, 1]])


SIZES, ORDER = ["large", "small", None, "large"], ["tiny", "small", "large"]
ORDERED = pd.DataFrame({"size": pd.Categorical(SIZES, ORDER, ordered=True)})
CATEGORICALS = {
    "pandas": (pd.DataFrame({"size": pd.Categorical(SIZES, ORDER)}), ("small", "large")),
    "enum": (pl.DataFrame({"size": pl.Series(SIZES, dtype=pl.Enum(ORDER))}), ("small", "large")),
    "ordered arrow": (pa.table(ORDERED), ("small", "large")),
    "polars": (pl.DataFrame({"size": pl.Series(SIZES, dtype=pl.Categorical)}), None),
    "arrow": (pa.table({"size": pa.array(SIZES[1:] + SIZES[:1]).dictionary_encode()}), None),
}


def renamed(column):
    return column.rename("y") if hasattr(column, "rename") else column


@pytest.mark.parametrize(("frame", "order"), CATEGORICALS.values(), ids=CATEGORICALS)
def test_levels_follow_the_declared_order(frame, order):
    encoded = encode(frame, renamed(frame["size"]), missing="drop")
    assert encoded.encoding.levels == {"size": order or ("large", "small")}
    assert encoded.target_levels == order
    assert sorted(encoded.y) == ["large", "large", "small"]


def test_categories_of_intervals_and_of_numbers():
    frame = pd.DataFrame({"bin": pd.cut([1, 7], [0, 5, 10]), "code": pd.Categorical([3, 8])})
    encoding = encode(frame, [0, 1]).encoding
    assert encoding.names == ("bin[(5, 10]]", "code[8]")
    assert_array_equal(encoding.apply(pl.DataFrame({"bin": ["(0, 5]"], "code": [8]})), [[0, 1]])


def test_objects_that_are_numbers():
    frame = pd.DataFrame({"a": [1, 2.5, Decimal(3)], "b": [10**30, 1, 2]}, dtype=object)
    assert_array_equal(encode(frame, [1, 2, 3]).X, [[1, 1e30], [2.5, 1], [3, 2]])


def test_numeric_frames_of_mixed_types(make):
    frame = make({"a": [1, 2], "b": [True, False], "c": [0.5, 1.5]})
    assert_array_equal(encode(frame, [0, 1]).X, np.array([[1, 1, 0.5], [2, 0, 1.5]]), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numeric_frames_are_not_copied(dtype):
    values = np.arange(12, dtype=dtype).reshape(4, 3)
    frame = pd.DataFrame(values, copy=False)
    encoded = encode(frame, np.ones(4))
    assert np.shares_memory(encoded.X, values)
    assert np.shares_memory(encoded.encoding.apply(frame), values)


def test_labels_need_not_be_text():
    frame = pd.DataFrame({2: [1.0, 2.0], ("a", 1): [3.0, 4.0], 0: [5.0, 6.0]})
    encoded = encode(frame, 0)
    assert encoded.encoding.names == (2, ("a", 1))
    assert_array_equal(encoded.y, [5, 6])
    assert_array_equal(encoded.encoding.apply(frame.iloc[:, ::-1]), [[1, 3], [2, 4]])


def test_per_row_values_and_several_targets(make):
    per_row = {"weights": "age", "clusters": "city", "offset": [4, 3, 2, 1], "unused": None}
    encoded = encode(make(PEOPLE), make({"u": [1, 2, 3, 4], "v": [5, 6, 7, 8]}), per_row=per_row)
    assert encoded.encoding.names == ("owns", "y")
    assert_array_equal(encoded.y, [[1, 5], [2, 6], [3, 7], [4, 8]])
    found = {name: np.array(values).tolist() for name, values in encoded.per_row.items()}
    assert found == per_row | {"weights": PEOPLE["age"], "clusters": PEOPLE["city"]}


@pytest.mark.parametrize("column", PEOPLE)
def test_missing_values(make, column):
    frame = make(PEOPLE | {column: [PEOPLE[column][0], None, *PEOPLE[column][2:]]})
    with pytest.raises(ValueError, match=r'row 1.*missing="drop"') as error:
        encode(frame, "y")
    assert f"column '{column}'" in str(error.value)
    encoded = encode(frame, "y", missing="drop", per_row={"weights": [5, 6, 7, 8]})
    assert_array_equal(encoded.kept, [True, False, True, True])
    assert_array_equal(encoded.X, np.delete(MATRIX, 1, axis=0))
    assert_array_equal(encoded.y, [1, 3, 4])
    assert_array_equal(encoded.per_row["weights"], [5, 7, 8])


GAPS = {
    "NaN among labels": (["a", np.nan, "b"], np.array(["a", "b"], dtype=object)),
    "masked": (np.ma.array([1, 2, 3], mask=[0, 1, 0]), np.array([1, 3])),
    "nullable integers": (pd.Series([1, None, 3], dtype="Int64"), np.array([1, 3])),
    "nullable booleans": (pl.Series([True, None, False]), np.array([True, False])),
    "polars NaN": (pl.Series([1.0, np.nan, 3.0]), np.array([1.0, 3.0])),
}


@pytest.mark.parametrize(("y", "rest"), GAPS.values(), ids=GAPS)
def test_a_target_with_a_gap_keeps_its_type(y, rest):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0]})
    with pytest.raises(ValueError, match="y has a missing value at row 1"):
        encode(frame, y)
    encoded = encode(frame, y, missing="drop")
    assert_array_equal(encoded.y, rest, strict=True)
    assert_array_equal(encoded.X, [[1], [3]])


@pytest.mark.parametrize(
    "dtype", ["Int64", "Float64", "boolean", "double[pyarrow]", "string", "Sparse[float]"]
)
def test_gaps_in_nullable_features(dtype):
    frame = pd.DataFrame({"x": pd.Series([1, None, 0]).astype(dtype)})
    assert_array_equal(encode(frame, [1, 2, 3], missing="drop").X, [[1], [0]])


REFUSED = {
    "dates": ([datetime.date(2020, 1, 1)] * 3, "'x' holds dates"),
    "times": ([datetime.datetime(2020, 1, 1)] * 3, "'x' holds dates"),
    "durations": ([datetime.timedelta(1)] * 3, "'x' holds dates"),
    "lists": ([[1], [2], [3]], "'x' must hold only numbers or only text"),
    "infinity": ([1.0, np.inf, 2.0], "'x' has infinity at row 1"),
    "identifier": ([f"id{row}" for row in range(50)], "'x' looks like an identifier"),
    "levels": ([str(row // 2) for row in range(20_002)], "'x' has 10,001 levels"),
}


@pytest.mark.parametrize(("values", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_columns(make, values, message):
    with pytest.raises(ValueError, match=message):
        encode(make({"x": values}), np.ones(len(values)))


MISTAKES = {
    "stray word": (pd.DataFrame({"x": [1, "n/a", 3]}), [1, 2, 3], "'x'.*row 1.*'n/a'"),
    "duplicates": (pd.DataFrame([[1, 2]], columns=["a", "a"]), [1], "several columns named 'a'"),
    "arrow duplicates": (pa.table([[1], [2]], names=["a", "a"]), [1], "several columns named"),
    "unknown target": (pd.DataFrame(PEOPLE), "z", r"lacks the columns \['z'\] named by y"),
    "no target": (pd.DataFrame(PEOPLE), None, "no target"),
    "short target": (pd.DataFrame(PEOPLE), [1, 2], "each of the 4 rows"),
    "no rows": (pd.DataFrame({"x": []}), [], "no rows"),
}


@pytest.mark.parametrize(("frame", "y", "message"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes(frame, y, message):
    with pytest.raises(ValueError, match=message):
        encode(frame, y)


def test_many_levels_give_a_sparse_matrix():
    codes = np.arange(600) % 200
    frame = pd.DataFrame({"x": np.arange(600.0), "shop": [f"{code:03}" for code in codes]})
    encoded = encode(frame, np.ones(600))
    expected = np.column_stack([frame["x"], np.eye(200)[codes, 1:]])
    assert sparse.isspmatrix_csr(encoded.X)
    assert_array_equal(encoded.X.toarray(), expected)
    assert_array_equal(encoded.encoding.apply(frame[7:8]).toarray(), expected[7:8])


def test_apply_matches_by_name_in_any_library(make):
    encoding = encode(pd.DataFrame(PEOPLE), "y").encoding
    row = {"owns": [False], "extra": [None], "city": ["Rome"], "age": [7.5]}
    assert_array_equal(encoding.apply(make(row)), [[7.5, 0, 1, 0]])
    for change, message in [
        ({"city": ["Bonn"]}, "'city' has the unseen category 'Bonn' at row 0"),
        ({"city": [1]}, "'city' holds numbers, but held text"),
        ({"age": ["7"]}, "'age' holds text, but held numbers"),
        ({"age": [None]}, "row 0, column 'age'"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoding.apply(make(row | change))
    with pytest.raises(ValueError, match=r"lacks the columns \['city', 'owns'\]"):
        encoding.apply(make({"age": [1]}))


def test_integers_wider_than_numpys():
    frame = pl.DataFrame({"a": [1, 2, 4], "y": [3, 5, 9]}, schema=dict.fromkeys("ay", pl.Int128))
    encoded = encode(frame, "y")
    assert (encoded.X.tolist(), encoded.y.tolist()) == ([[1], [2], [4]], [3, 5, 9])
