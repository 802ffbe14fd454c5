"""A large file is parsed by polars, which must change nothing but the speed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxreg.reading import columns, delimited
from jaxreg.reading.options import Options
from jaxreg.reading.sources import CHUNK_BYTES, Source

CELLS = st.sampled_from(
    ["7", "-2.5", " 3 ", "", "NA", "nan", "inf", "a", '"a"', ' "a"', '"a\nb"', '"a', '5"', "1,5"]
)


def outcome(read, values):
    try:
        table = read()
        return table and (values(table), table.lines.tolist())
    except ValueError as error:
        return str(error)


@settings(max_examples=100)
@given(
    usual=st.sampled_from([("1.5", "2", "3"), ("1.5", "a", "3"), ("1.5", "2", "a")]),
    odd=st.lists(st.lists(CELLS, max_size=4) | st.lists(CELLS, min_size=3, max_size=3), max_size=2),
    separator=st.sampled_from(",; "),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_bulk_reading_agrees_with_reading_by_rows(values, usual, odd, separator, newline):
    rows = [["Title"], [], ["x", "z", "y"], *[usual] * 200, *odd, usual]
    text = "".join(separator.join(row) + newline for row in rows).encode()
    options = Options(separator=separator)
    quick = outcome(lambda: delimited.read_in_bulk(Source("t", text), options), values)
    assert quick in (None, outcome(lambda: delimited.read_by_rows(text, "t", options), values))


ROW = "0.123456789012345678901234567890123456789,007,1"
ROWS = CHUNK_BYTES // len(ROW)


@pytest.mark.parametrize(
    "row",
    [
        ROW + "\r\n",
        ROW + ",\n",
        ROW + "\n\n",
        ROW.replace(",", " ") + "\n",
        ROW.replace(",", ";").replace(".", ",") + "\n",
    ],
)
def test_usual_large_files_are_read_in_bulk(row, read, monkeypatch):
    monkeypatch.delattr(delimited, "read_by_rows")
    table = read("\ufeff" + row * ROWS)
    assert table.frame.shape == (ROWS, 3)
    assert columns.numbers(table, "column 1")[-1] == 0.123456789012345678901234567890123456789


def test_what_lies_beyond_the_sample(read):
    start = "x,code,y\n" + f"{ROW}\n" * ROWS
    with pytest.raises(ValueError, match=f"line {ROWS + 3}, column 'x': 'oops'"):
        columns.numbers(read(start + "\noops,1,1\n"), "x")
    table = read((start + "1,é,1\n").encode("cp1252"), as_text=["code"])
    assert table.frame["code"][[0, -1]].to_list() == ["007", "é"]
    assert read(start, as_text=["code"]).frame["code"][0] == "007"
