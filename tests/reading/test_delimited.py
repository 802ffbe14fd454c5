"""Whatever a file holds, and wherever in it, the reader gives the right table or says why not."""

import csv
import io
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jaxreg.reading import columns
from jaxreg.reading.sources import CHUNK_BYTES

CELLS = st.sampled_from(
    ["7", "-2.5", " 3 ", "", "NA", "nan", "inf", "a", '"a"', ' "a"', '"a\nb"', '"a', '5"', "1,5"]
)


def by_the_csv_module(text, separator):
    """The lines and cells of the rows below the header, or None if they make no table."""
    lines = [line.strip() + "\n" if separator == " " else line for line in io.StringIO(text, None)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for row in reader:
            rows[line], line = [cell.strip() or None for cell in row], reader.line_num + 1
    except csv.Error:
        return None
    rows = {line: row for line, row in rows.items() if line > 3 and any(row)}
    is_even = all(len(row) >= 3 and not any(row[3:]) for row in rows.values())
    return {line: tuple(row[:3]) for line, row in rows.items()} if is_even else None


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    usual=st.sampled_from([("1.5", "2", "3"), ("1.5", "a", "3"), ("1.5", "2", "a")]),
    odd=st.lists(st.lists(CELLS, max_size=4) | st.lists(CELLS, min_size=3, max_size=3), max_size=2),
    separator=st.sampled_from(",; §"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_cells_and_lines_agree_with_the_csv_module(read, usual, odd, separator, newline):
    rows = [["Title"], [], ["x", "z", "y"], *[usual] * 200, *odd, usual]
    text = "".join(separator.join(row) + newline for row in rows)
    if expected := by_the_csv_module(text, separator):
        table = read(text, separator=separator)
        assert dict(zip(table.lines.tolist(), table.frame.rows(), strict=True)) == expected
    else:
        with pytest.raises(ValueError, match=r"line 20[4-9]: (the row has|a quotation mark)"):
            read(text, separator=separator)


PIECES = st.sampled_from([*',,;\t |"\n\n\r.-#:é\ufeff\x1a', "1", "2.5", "1,234", "x", "NA", "3:4"])
STARTS = st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"PAR1\x15", b"\x93NUMPY", b"PK\x03\x04"])
GRIDS = st.builds(
    lambda rows, separator: "\n".join(map(separator.join, rows)),
    st.lists(st.lists(CELLS | PIECES, min_size=2, max_size=3), max_size=6),
    st.sampled_from(",;\t |"),
)


@settings(max_examples=200, derandomize=True, deadline=5000)
@given(st.builds(bytes.__add__, STARTS, st.binary()) | st.lists(PIECES).map("".join) | GRIDS)
@example("x^2,y\n1,2\n4,5\n")
@example(" " * 10**5 + '"a' + ',"' * 10**4)
def test_any_input_gives_a_table_or_an_error_that_names_the_file(read, values, content):
    try:
        table = read(content)
        message = None
        assert all(
            isinstance(cells, str) or len(cells) == len(table.lines)
            for cells in values(table).values()
        )
    except ValueError as error:
        message = str(error)
    assert message is None or re.match(r"\S+table\b[^\n]+\.$", message)


def test_a_first_cell_that_looks_like_compressed_data(read, values):
    assert values(read("x^2,y\n1,2\n4,5\n")) == {"x^2": [1, 4], "y": [2, 5]}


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
def test_usual_large_files(row, read):
    table = read("\ufeff" + row * ROWS)
    assert table.frame.shape == (ROWS, 3)
    assert table.frame["column 1"].dtype.is_float() or table.decimal == ","
    assert columns.numbers(table, "column 1")[-1] == 0.123456789012345678901234567890123456789


def test_what_lies_beyond_the_sample(read):
    start = "x,code,y\n" + f"{ROW}\n" * ROWS
    with pytest.raises(ValueError, match=f"line {ROWS + 3}, column 'x': 'oops'"):
        columns.numbers(read(start + "\noops,1,1\n"), "x")
    table = read((start + "1,é,1\n").encode("cp1252"), as_text=["code"])
    assert table.frame["code"][[0, -1]].to_list() == ["007", "é"]
    assert read(start, as_text=["code"]).frame["code"][0] == "007"
