"""The table in memory and the stream must see the same Parquet files alike."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import jaxreg
from jaxreg.reading import columns
from jaxreg.reading.columns import Content

FRAME = pd.DataFrame({"x": np.arange(6) + 0.5, "g": [1, 1, 2, 2, 3, 3], "y": np.arange(6.0) ** 2})
GRADES = ["low", "mid", "high"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def assert_both_read(read):
    def check(path, expected):
        table, X = read(path), jaxreg.stream(path)
        assert table.names == list(X.column_names) == list(expected)
        assert_array_equal(table.frame.cast(pl.Float64).to_numpy(), expected.astype(float))
        assert_array_equal(X[:], expected.astype(float))

    return check


@pytest.fixture
def assert_both_refuse(read):
    def check(path, cause):
        for reader in read, lambda path: jaxreg.stream(path)[:]:
            with pytest.raises(ValueError, match=cause) as caught:
                reader(path)
            assert str(path) in str(caught.value)

    return check


@pytest.mark.parametrize(
    "index",
    [
        [0, 1, 2, 0, 1, 2],
        pd.Index([9.5, 8, 7, 6, 5, 4], name="id"),
        pd.MultiIndex.from_product([[*"ab"], [1, 2, 3]], names=[None, "visit"]),
    ],
)
def test_a_pandas_index_is_no_column(index, path, assert_both_read):
    FRAME.set_axis(index).to_parquet(path)
    assert_both_read(path, FRAME)


def test_nor_is_one_that_only_some_files_have_or_that_lost_its_metadata(path, assert_both_read):
    path.mkdir()
    FRAME[:2].to_parquet(path / "0.parquet")
    FRAME[2:4].set_axis([*"ab"]).to_parquet(path / "1.parquet")
    table = pa.Table.from_pandas(FRAME[4:].set_axis([7, 7]))
    pq.write_table(table.replace_schema_metadata(), path / "2.parquet")
    assert_both_read(path, FRAME)


@pytest.mark.parametrize(
    "g", [[1, 2, 3], [-0.5, 0.25, 1], [2**40, 2**41, 2**42], [False, True, True]]
)
def test_partition_keys_are_columns(g, path, assert_both_read):
    frame = FRAME.assign(g=np.repeat(g, 2), h=[0, 1, 0, 0, 0, 1])
    frame.to_parquet(path, partition_cols=["g", "h"])
    assert_both_read(path, frame[["x", "y", "g", "h"]])


def test_a_key_that_the_files_also_store_is_read_once(path, assert_both_read):
    for g, part in FRAME.groupby("g"):
        (path / f"g={g}").mkdir(parents=True)
        part.to_parquet(path / f"g={g}/0.parquet")
    assert_both_read(path, FRAME)
    assert_both_read(path / "g=1", FRAME[:2])


def test_keys_of_text_keep_their_spelling_and_gaps(path, read):
    FRAME.assign(g=["007", "007", "7", "a/b=é", None, None]).to_parquet(path, partition_cols=["g"])
    found = read(path).frame.sort("x")["g"]
    assert found.to_list() == ["007", "007", "7", "a/b=é", None, None]
    with pytest.raises(ValueError, match="Column 'g' does not hold numbers"):
        jaxreg.fit(jaxreg.losses.squared, path, "y")


def test_files_may_differ_in_order_of_columns_and_width_of_numbers(path, assert_both_read):
    path.mkdir()
    FRAME[:3].astype({"y": "int8", "x": "float32"}).to_parquet(path / "0.parquet")
    FRAME[:0].astype(str).to_parquet(path / "1.parquet")
    FRAME[3:][["y", "x", "g"]].to_parquet(path / "2.parquet")
    assert_both_read(path, FRAME)


@pytest.mark.parametrize(
    ("place", "other", "cause"),
    [
        ("1.parquet", FRAME.assign(z=1), "Only one of .* has 'z'"),
        ("1.parquet", FRAME.assign(x="a"), "column 'x' holds double and .*string"),
        ("k=1/0.parquet", FRAME, "only one of .* is in a folder k="),
    ],
)
def test_files_that_make_no_table(place, other, cause, path, assert_both_refuse):
    (path / "k=1").mkdir(parents=True)
    FRAME.to_parquet(path / "0.parquet")
    other.to_parquet(path / place)
    assert_both_refuse(path, cause)


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_flipped_bit_fails_its_checksum(use_dictionary, path, assert_both_refuse):
    options = {"compression": None, "use_dictionary": use_dictionary, "write_statistics": False}
    FRAME.to_parquet(path, write_page_checksum=True, **options)
    content = bytearray(path.read_bytes())
    content[content.index(np.float64(2.5).tobytes()) + 6] ^= 1
    path.write_bytes(content)
    assert_both_refuse(path, "cannot be read as Parquet: .*(CRC|checksum)")


def test_no_damage_gives_a_raw_exception(path, read):
    FRAME.to_parquet(path, row_group_size=3)
    whole, refusals = path.read_bytes(), []
    for place in range(5, len(whole), 23):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        for reader in read, lambda path: jaxreg.stream(path)[:]:
            try:
                reader(path)
            except ValueError as error:
                refusals.append(str(error))
    assert refusals
    assert [refusal for refusal in refusals if str(path) not in refusal] == []


def test_integers_too_wide_for_arrow_are_named(path, assert_both_refuse):
    pytest.importorskip("polars", "1.35", "older polars cannot write Int128")
    pl.DataFrame({"x": pl.Series([1, 2], dtype=pl.Int128)}).write_parquet(path)
    assert_both_refuse(path, "more than 64 bits")


def test_repeated_names_are_refused(path, assert_both_refuse):
    pq.write_table(pa.table([[1], [2]], names=["x", "x"]), path)
    assert_both_refuse(path, "several columns are named 'x'")


def test_pandas_own_types_are_left_out(path, read, values):
    months, spans = pd.period_range("2020", periods=6, freq="M"), pd.interval_range(0, 6)
    FRAME.assign(month=months, span=spans, x=FRAME.x.astype("float16")).to_parquet(path)
    assert values(read(path)) == FRAME.to_dict("list") | {
        "month": Content.DATES,
        "span": Content.NESTED,
    }


def graded(labels, order=GRADES):
    return pd.DataFrame({"grade": pd.Categorical(labels, order, ordered=True)})


def test_an_ordered_category_keeps_its_order(path, read):
    path.mkdir()
    graded(["high"], ["low", "high"]).to_parquet(path / "0.parquet")
    graded(["mid", None, "high", "low"]).to_parquet(path / "1.parquet", row_group_size=2)
    labels = columns.labels(read(path), "grade")
    assert labels.to_list() == ["high", "mid", None, "high", "low"]
    assert labels.dtype.categories.to_list() == GRADES


def test_an_order_that_is_lost_or_disputed_is_not_made_up(path, read):
    path.mkdir()
    graded(["mid", "high", "low"]).to_parquet(path / "0.parquet", use_dictionary=False)
    assert read(path).frame["grade"].dtype != pl.Enum
    graded(GRADES).to_parquet(path / "0.parquet")
    graded(GRADES, GRADES[::-1]).to_parquet(path / "1.parquet")
    assert read(path).frame["grade"].dtype != pl.Enum
