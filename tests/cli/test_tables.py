import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxreg.cli.datasets import from_table
from jaxreg.cli.tables import read_table

CLEAN = "größe,age,label\n1.5,20,0\n-2.25,31,1\n3e-2,42,1\n"
X, Y = [[1.5, 20], [-2.25, 31], [0.03, 42]], [0, 1, 1]


def read(folder, content, **options):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return from_table(read_table(path, **options))


SAVED = {
    "clean": CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "tabs": CLEAN.replace(",", "\t"),
    "runs of spaces": CLEAN.replace(",", "   "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.partition("\n")[2].encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "Survey 2024,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": ",a,b,y\n0,1.5,20,0\n1,-2.25,31,1\n2,3e-2,42,1\n",
    "R": '"a" "b" "y"\n"1" 1.5 20 0\n"2" -2.25 31 1\n"3" 0.03 42 1\n',
    "text labels": "1.5,20,No\n-2.25,31,yes\n3e-2,42,YES\n",
    "signed labels": CLEAN.replace(",0\n", ",-1\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(content, tmp_path):
    dataset = read(tmp_path, content)
    assert (dataset.X.tolist(), dataset.y.tolist()) == (X, Y)


@given(st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=9), st.sampled_from(",;\t |"))
def test_numbers_survive_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.mktemp("tables") / "numbers.txt"
    path.write_text("".join(f"{value!r}{separator}7.5\n" for value in values))
    np.testing.assert_array_equal(read_table(path).numbers(0), values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table"),
        ("a,b\n", "no table"),
        (bytes(range(256)) * 9, "not a text file"),
        (CLEAN.replace("31", "old"), "line 3, column 'age': 'old' is not a finite number"),
        (CLEAN.replace("31", "NA"), "line 3, column 'age': the value is missing"),
        (CLEAN.replace("31", "1e999"), "line 3"),
        (CLEAN.replace("31,1", "31"), "line 3: the row has 2 of"),
        ("a,b,y\n1,2,\n3,4,\n", "column 'y' has no values"),
        (CLEAN.replace("31,1", "31,x"), "line 3, column 'label'"),
        ("1,?,0\n2,3,1\n4,5,1\n", "line 1, column 2"),
        ("1,234;0\n2,500;1\n", "decimals or thousands"),
        ("0,1,2\n5,6,0\n7,8,1\n", "--header or --no-header"),
        ("1,a\n2,b\n3,c\n", "3 labels"),
        ("1,1\n2,1\n", "only one value"),
    ],
)
def test_what_cannot_be_read_is_named(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "1,234;0\n2,500;1\n", decimal=",").X.tolist() == [[1.234], [2.5]]
    assert len(read(tmp_path, "0,1,2\n5,6,0\n7,8,1\n", header=True).y) == 2
    assert len(read(tmp_path, "0,1,2\n5,6,0\n7,8,1\n", header=False).y) == 3
