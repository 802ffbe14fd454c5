import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxreg.reading import columns

CLEAN = "größe,age,city,y\n1.5,20,Zürich,0\n-2.25,31,Bern,1\n3e-2,1042,Zürich,1\n"
BODY = CLEAN.partition("\n")[2]
TABLE = {
    "größe": [1.5, -2.25, 0.03],
    "age": [20, 31, 1042],
    "city": ["Zürich", "Bern", "Zürich"],
    "y": [0, 1, 1],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def numbered(text, first, start):
    head, *rows = text.splitlines(keepends=True)
    return first + head + "".join(f"{n},{row}" for n, row in enumerate(rows, start))


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and spaces": CLEAN.replace(",3", "\t3").replace(",", " "),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "runs of spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces around quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "thousands points": GERMAN.replace("1042", "1.042"),
    "thousands commas": CLEAN.replace("1042", '"1,042"'),
    "thousands spaces": GERMAN.replace("1042", "1\u202f042"),
    "typographic minus": CLEAN.replace("-2.", "−2."),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mixed line ends": CLEAN.replace("0\n", "0\r").replace("1\n", "1\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308").replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last newline": CLEAN.rstrip(),
    "title": "Survey 2024,,,\n\n" + CLEAN,
    "title with numbers": "Survey, wave 2\nRows,3,,\n2024\n" + CLEAN,
    "title as wide as the table": "The survey of March\n" + CLEAN.replace(",", " "),
    "excel's hint": "sep=;\n" + GERMAN,
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace(BODY, BODY.replace("\n", ",\n")),
    "empty first column": re.sub("(?m)^(?=.)", ",", CLEAN),
    "pandas' row numbers": numbered(CLEAN, ",", 0),
    "R's row numbers": numbered(CLEAN, "", 1).replace(",", " "),
    "letter case": CLEAN.replace("20,Zürich", "20,ZÜRICH"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(content, read, values):
    assert values(read(content)) == TABLE


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        BODY.encode("utf-8-sig"),
        "Survey\n" + BODY,
        "# Exported: 2023-11-22\n# Source: a census\n" + BODY.replace(",", "\t"),
        "The survey of last March\n" + BODY.replace(",", " "),
        BODY.replace(",", ";").replace(".", ","),
    ],
)
def test_without_a_header(content, read, values):
    table = read(content)
    assert not table.has_names
    assert values(table) == {f"column {n}": cells for n, cells in enumerate(TABLE.values(), 1)}


def test_utf_8_with_few_letters_is_not_taken_for_a_code_page(read, values):
    table = read("1.5,20,0\n−2.25,3100,1\n0.03,42,1\n4.5,7,0\n")
    assert values(table)["column 1"] == [1.5, -2.25, 0.03, 4.5]


@given(
    st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=9),
    st.sampled_from(["{!r},0.5", "{!r};0.5", "{!r}\t0.5", " {!r}  0.5", "{!r}|0.5"]),
)
def test_numbers_survive_exactly(read, values, numbers, row):
    assert values(read("\n".join(map(row.format, numbers))))["column 1"] == numbers


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "NaN", "null", "None", "?", "-", "#N/A"])
def test_missing_values_even_in_the_first_row(spelling, read, values):
    assert values(read(f"{spelling},a\n2,b\n3,a\n"))["column 1"] == [None, 2, 3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table"),
        ("a,b\n", "no rows of data"),
        (bytes(range(256)) * 9, "not a text file"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read as gzip"),
        (CLEAN.replace("31", "old"), "line 3, column 'age': 'old' is not a finite number"),
        (CLEAN.replace("20", "old"), "line 2, column 'age'"),
        ("Title\n\n" + CLEAN.replace("Zürich,0", '"Z\nH",0').replace("31", "x"), "line 6, col"),
        (CLEAN.replace("31", "1e999"), "line 3"),
        (CLEAN.replace("31,", ""), "line 3: the row has 3 of"),
        (CLEAN.replace("-2.25", "-2,25"), "line 3: the row has 5 of"),
        (CLEAN.replace("Bern", '"Bern'), "line 3: a quotation mark"),
        (CLEAN + CLEAN, "line 5, column 'größe'"),
        (CLEAN + "2,1093,Total,2\n", "line 5, column 'city'.* totals"),
        (CLEAN.replace("age", "y"), "2 columns named 'y'.*--names"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "2 names, but the rows have 4.*--skip-lines 1"),
        ("a,y\n$5,1\n$7,0\n$5,1\n", r"line 2, column 'a': '\$5'"),
        ("a;y\n2,5;1\n1.234;0\n3,5;1\n", "line 3, column 'a'.*--decimal"),
        ("1,234;0\n2,500;1\n", "line 1.* decimals or thousands.*--decimal"),
        ("1.234;0\n2.500;1\n", "decimals or thousands"),
        ('a,y\n"1,234",0\n500,1\n', "line 2.*decimals or thousands"),
        ("0,1,2\n5,6,0\n7,8,1\n", "--header or --no-header"),
        ("0,1\n5.5,6\n7.5,8\n", "--header or --no-header"),
        ("land,2019,2020\nde,6,0\nfr,8,1\n", "--header or --no-header"),
        ("400,500,class\n" + "0.5,1.5,a\n2.5,0.5,b\n" * 5, "--header or --no-header"),
        ("land,2000,2010\nde,6,0\nfr,8,1\n", "--header or --no-header"),
        ('x,y\n"1,5",1.234\n"2,25",2.468\n', "line 2.*decimals or thousands"),
        ("x;y\n" + "3;4\n" * 300 + "1.234;5\n", "line 302.*decimals or thousands"),
        ("x,y\n<0.5,<0.1\n1,2\n3,5\n4,4\n", "line 2.*--skip-lines 1"),
        ("name,y\nann,absent\nbo,2\ncy,5\ndi,4\n", "line 2.*--skip-lines 1"),
        (CLEAN + "2,1093,Total,2\nSource: a census,,,\n", "line 5, column 'city'.* totals"),
        ("k,x,y\n" + "a,1,2\nb,2,2.5\n" * 3 + "All,9,13.5\n", "line 8.* totals"),
        ("x;y\n" + "1;2\n2;2,5\n" * 3 + "9;13,5\n", "line 8.* totals"),
        ("1,x,0\n2,3,1\n4,5,1\n", "line 1.*--header or --no-header"),
        ("x\n7,5\n2,25\n3,5\n", "one column, 'x', with decimal commas.*--decimal"),
        ("Doses\nx\n1,5\n2\n3\n4,5\n", "one column, 'x', with decimal commas.*--decimal"),
        ("a,oops\nb,3\na,5\n", "line 1.*--header or --no-header"),
    ],
)
def test_what_cannot_be_read_is_named(content, cause, read, values):
    with pytest.raises(ValueError, match=cause):
        values(read(content))


def test_one_column_with_decimal_commas(read, values):
    assert values(read("420\n5,25\n1.901,5\n", decimal=",")) == {"column 1": [420, 5.25, 1901.5]}
    assert values(read("Doses\nx,y\n1,5\n2,5\n3,4\n")) == {"x": [1, 2, 3], "y": [5, 5, 4]}
    assert values(read("x\n1,5\n2,25\n3,5\n", decimal=",")) == {"x": [1.5, 2.25, 3.5]}
    assert list(values(read("x\n1,5\n2,25\n", separator=",")).values()) == [[1, 2], [5, 25]]


@pytest.mark.parametrize(
    ("content", "options", "first"),
    [
        ("1,234;0\n2,500;1\n", {"decimal": ","}, [1.234, 2.5]),
        ("1,234;0\n2,500;1\n", {"decimal": "."}, [1234, 2500]),
        ("0,1,2\n5,6,0\n7,8,1\n", {"header": True}, [5, 7]),
        ("0,1,2\n5,6,0\n7,8,1\n", {"header": False}, [0, 5, 7]),
        ("a,2020\n5,6\n7,8\n", {"expected": ["2020"]}, [5, 7]),
        ("Data,final\n5,6,0\n7,8,1\n", {"skip_lines": 1}, [5, 7]),
        ("5:6\n7:8\n", {"separator": ":"}, [5, 7]),
        ("а,б\nда,1\nнет,2\n".encode("cp1251"), {"encoding": "cp1251"}, ["да", "нет"]),
        ("a,a\n5,6\n7,8\n", {"names": ["a", "b"]}, [5, 7]),
    ],
)
def test_options_settle_what_is_ambiguous(content, options, first, read, values):
    assert next(iter(values(read(content, **options)).values())) == first


DIGITS = "1" * 100_000


# Were a pattern to go back over its digits, each of these would take from minutes to years.
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"x,y\n{DIGITS},1\n2,0\n3,1\n", "line 2, column 'x'"),
        (f"{DIGITS},1\n2,0\n3,1\n", "line 1, column 1"),
        ("x,y\n" + f"1,{DIGITS}\n1,{DIGITS}x\n" * 8, "line 2, column 'y'"),
        ("1 1:2\n0 1:3\n1 " + " ".join(f"{n}:12345678" for n in range(1, 60)) + "x\n", "line 3"),
    ],
    ids=["cell", "first cell", "in bulk", "many LIBSVM entries"],
)
def test_long_runs_of_digits_take_linear_time(content, cause, read):
    with pytest.raises(ValueError, match=cause):
        [columns.numbers(table, name) for table in [read(content)] for name in table.names]
