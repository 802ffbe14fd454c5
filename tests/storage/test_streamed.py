import time
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg.matrices.streamed import streamed_matrix

NUMBERS = np.arange(150.0).reshape(50, 3) + 0.1


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("parts"), pd.DataFrame(NUMBERS, columns=[*"abc"])
    frame.index = frame.index[::-1].astype(str)  # which pandas saves as a column
    for number, (first, last) in enumerate([(0, 17), (17, 17), (17, 50)]):
        frame[first:last].to_parquet(folder / f"{number}.parquet", row_group_size=7)
    (folder / "_SUCCESS").touch()
    return folder


@given(st.integers(0, 49), st.integers(1, 60), st.lists(st.integers(0, 49), min_size=1))
def test_any_rows_of_parquet_files(parquet, start, length, picks):
    X, expected = jaxreg.stream(parquet, ["c", "a"]), NUMBERS[:, [2, 0]]
    for first in range(start, 50, length):
        assert_array_equal(X[first : first + length], expected[first : first + length])
    assert_array_equal(X[picks], expected[picks])


def test_the_next_block_is_read_while_this_one_is_in_use():
    X = jaxreg.stream(np.ones((400_000, 3), np.int8))  # so each block is a copy, in float64
    tracemalloc.start()
    try:
        block, deadline = X[:100_000], time.monotonic() + 30
        while tracemalloc.get_traced_memory()[0] < 2 * block.nbytes:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["<f8", "<f4", ">f8", "i2"])
def test_blocks_reach_an_accelerator_with_every_bit(dtype):
    stored = NUMBERS.astype(dtype)
    X = jaxreg.stream(stored, block_rows=8)
    with jax.enable_x64(True):
        matrix = streamed_matrix(X, np.zeros(3), False, 1).replace(in_place=False)
        assert_array_equal(matrix.each_row(lambda block, _: block.features), stored)


def test_the_default_spends_few_passes(data):
    X = jaxreg.stream(data[0], block_rows=3000)
    assert jaxreg.fit(jaxreg.losses.logistic, X, data[1]).converged
    assert 3 < X.passes <= 12  # on so few rows, picking the centre and a pilot each count as one


@pytest.mark.slow
def test_a_large_memory_map_streams_and_fits_least_squares(tmp_path):
    """The map is of 1 GiB, but all its rows after the first thousand are holes in the file."""
    path, rows = tmp_path / "X.npy", 2**22
    X, y = np.lib.format.open_memmap(path, "w+", float, (rows, 32), True), np.zeros(rows)
    X[:1000] = np.random.default_rng(0).standard_normal((1000, 32))
    y[:1000] = X[:1000] @ np.arange(1, 33) + 100
    X.flush()
    problem = jaxreg.Problem(jaxreg.losses.squared, np.load(path, mmap_mode="r"), y)
    assert isinstance(problem.data.X, type(jaxreg.stream(path)))
    A = np.column_stack([X[:1001], np.ones(1001)])
    A[-1] *= np.sqrt(rows - 1000)  # one row stands for all those of zeros
    expected = np.linalg.lstsq(A, y[:1001])[0]
    assert_allclose(jaxreg.minimize(problem).params, expected, rtol=1e-9)


def test_names_carry_through(tmp_path):
    generator, path = np.random.default_rng(0), tmp_path / "table.parquet"
    frame = pd.DataFrame(generator.random((40, 4)), columns=["u", "w", "y", "v"])
    frame.to_parquet(path)
    fit = jaxreg.fit(jaxreg.losses.squared, path, "y", weights="w")
    assert fit.columns == ("u", "v")
    expected = jaxreg.fit(jaxreg.losses.squared, frame, "y", weights="w").predict(frame)
    assert_allclose(fit.predict(path), expected)
    assert_allclose(fit.predict(frame[["v", "u"]]), expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, None, 3]}, "X has NaN at row 1, column 'a'"),
        ({"a": ["1", "2", "3"]}, "Column 'a' does not hold numbers"),
        ({"a": [1, 2, 3], "y": [1, 2, None]}, "y has a missing value at row 2"),
        ({"a": [1, 2, 3], "y": pd.Categorical(["a", None, "b"])}, "y has a missing value at row 1"),
    ],
)
def test_a_bad_column_is_named(tmp_path, columns, message):
    pd.DataFrame({"y": [0, 1, 0]} | columns).to_parquet(tmp_path / "table.parquet")
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(jaxreg.losses.squared, tmp_path, "y")


def test_a_targets_declared_order_is_kept(data, tmp_path):
    labels = pd.Categorical.from_codes(data[1].astype(int), ["z", "a"])
    frame = pd.DataFrame(data[0], columns=[*"abc"]).assign(y=labels)
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=5000)
    fit = jaxreg.fit(jaxreg.losses.logistic, jaxreg.stream(tmp_path, block_rows=3000), "y")
    assert fit.classes.tolist() == ["z", "a"]
    assert fit.coef[0] > 0


@pytest.mark.parametrize("place", [jaxreg.stream, jaxreg.shard])
def test_a_frames_names_are_not_dropped(place):
    with pytest.raises(TypeError, match="column names"):
        place(pd.DataFrame(NUMBERS))


def test_what_cannot_stream_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no Parquet files"):
        jaxreg.stream(tmp_path)
    for number, name in enumerate("ab"):
        pd.DataFrame({name: [1.0]}).to_parquet(tmp_path / f"{number}.parquet")
    with pytest.raises(ValueError, match=r"Only one of .* has 'a'"):
        jaxreg.stream(tmp_path)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"load .*table\.csv first"):
        jaxreg.stream(tmp_path / "table.csv")


@pytest.mark.parametrize("values", [NUMBERS, NUMBERS.astype(int)])
def test_masked_entries_are_refused(values):
    with pytest.raises(ValueError, match="X has masked entries"):
        jaxreg.stream(np.ma.masked_equal(values, values[7, 1]))
    assert_array_equal(jaxreg.stream(np.ma.masked_equal(values, -9999))[:], values)


def test_a_damaged_npy_file_is_named(tmp_path):
    np.save(path := tmp_path / "X.npy", NUMBERS)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match=r"X\.npy cannot be read as a table of numbers"):
        jaxreg.stream(path)


def test_damage_that_only_a_full_pass_meets_is_named(data, tmp_path):
    (X, y), path = data, tmp_path / "table.parquet"
    options = {"compression": None, "use_dictionary": False, "data_page_size": 1000}
    pd.DataFrame(X, columns=[*"abc"]).to_parquet(path, write_page_checksum=True, **options)
    content = bytearray(path.read_bytes())
    content[content.index(X[-5, 1].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"^\S+table\.parquet cannot be read as Parquet[^\n]*$"):
        jaxreg.fit(jaxreg.losses.logistic, jaxreg.stream(path, block_rows=3000), y)
