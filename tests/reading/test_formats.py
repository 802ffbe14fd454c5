import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxreg.reading.columns import Content

DAY = datetime.datetime(2024, 3, 5)
COLUMNS = {"day": [DAY] * 3, "x": [1.234, None, 3.0], "city": ["a", "b", "a"], "y": [0, 1, 1]}
EXPECTED = COLUMNS | {"day": Content.DATES}


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def test_parquet(read, values):
    frame = pd.DataFrame(COLUMNS, index=[7, 3, 9]).astype({"city": "category"})
    assert values(read(written(frame.to_parquet))) == EXPECTED


def test_xlsx_with_a_cover_sheet_a_title_and_a_margin(read, values):
    rows = [[None, *row] for row in (COLUMNS, *zip(*COLUMNS.values(), strict=True))]
    content = workbook(
        cover=[["About"]], data=[["Survey"], [], *rows], more=[[5, "#DIV/0!"], [6, 1]]
    )
    assert values(read(content)) == values(read(content, decimal=",")) == EXPECTED
    assert values(read(content, sheet="More", header=False))["column 2"] == [None, 1]


def test_durations_and_errors_in_a_spreadsheet(read, values):
    shifts = [datetime.timedelta(hours=hours) for hours in (26, 50.5, 26, 130, 26, 3)]
    ratios = ["#DIV/0!"] * 4 + [1.5, "#REF!"]
    rows = zip(shifts, ratios, ["#VALUE!"] * 6, range(6), strict=True)
    found = values(read(workbook(data=[["shift", "ratio", "broken", "y"], *rows])))
    assert (found["shift"], found["broken"]) == (Content.DATES, Content.EMPTY)
    assert found["ratio"] == [None] * 4 + [1.5, None]


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1"])
def test_npy(dtype, read, values):
    content = written(lambda file: np.save(file, np.array([[1, 2], [3, 4]], dtype)))
    assert values(read(content)) == {"column 1": [1, 3], "column 2": [2, 4]}


def test_libsvm_keeps_its_indices(read):
    table = read("# made by hand\r\n+1 2:0.5 4:-1 \r\n\r\n-1\r\n-1 3:2e1 # last\r\n")
    assert table.sparse.toarray().tolist() == [[0, 0.5, 0, -1], [0, 0, 0, 0], [0, 0, 20, 0]]
    assert (table.frame["label"].to_list(), table.lines.tolist()) == ([1, -1, -1], [2, 4, 5])
    assert read("1 0:5 1:6\n").sparse_names() == ("column 0", "column 1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (written(lambda file: np.save(file, np.array([{}]))), "Object arrays cannot be loaded"),
        (written(lambda file: np.save(file, np.ones((2, 2, 2)))), r"shape \(2, 2, 2\)"),
        (written(pd.DataFrame(COLUMNS).to_parquet)[:-20], "cannot be read as Parquet"),
        (workbook(data=[[1, 2]])[:-40], "cannot be read as xlsx"),
        ("1 1:2\n0 1:3\n1 1:x\n", "line 3: a LIBSVM row"),
        ("1 1:2\n0 2:3 1:1\n", "line 2: a LIBSVM row"),
        ("1 1:2\n0 1:3\n1 1:nan\n", "line 3: a LIBSVM row"),
        ("1 999999999:2\n", "limit of 5,000,000 columns"),
        ("1," * 100_001 + "\n", "limit of 100,000 columns"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals(content, cause, read):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_enormous_expansion_is_refused(read):
    def zipped(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/worksheets/sheet1.xml", repeated)

    repeated = b"1,1\n" * (2**25 + 1)
    for content in gzip.compress(repeated), written(zipped):
        with pytest.raises(ValueError, match="bytes when expanded"):
            read(content)
