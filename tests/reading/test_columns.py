import pytest

from jaxreg.reading import columns
from jaxreg.reading.columns import Content


@pytest.fixture
def table_of(read):
    return lambda cells: read("x\ty\n" + "".join(f"{cell}\t1\n" for cell in cells))


@pytest.mark.parametrize(
    "date",
    ["2024-03-05", "5.3.2024", "03/05/24", "5 March 2024", "Mar 5, 2024", "05-MAR-24", "10:30"],
)
def test_dates_are_never_categories(date, table_of):
    assert columns.kind_of(table_of([date] * 5), "x") is Content.DATES


@pytest.mark.parametrize(
    "duration",
    ["126:30:00", "-1:30", "2 days, 2:30:00", "-1 days +23:00:00", "1.02:30:00", "P1DT2H30M"],
)
def test_nor_are_durations(duration, table_of):
    assert columns.kind_of(table_of([duration] * 5), "x") is Content.DATES


@pytest.mark.parametrize(
    "bands",
    [
        ["<25", "25-29", "30-35", ">35"],
        ["25–29", "<25", "<25", "≥30"],
        ["<=1", ">1"],
        ["0", "0", "0", "0", "1-2", "3+"],
        ["0.5-1", "1-2.5", "<0.5"],
        ["<$10,000", "$10,000 to $20,000", ">$20,000", ">$20,000"],
        ["<5%", "5-10%", ">10%"],
    ],
)
@pytest.mark.parametrize("other", ["1.5", "yes"])
def test_bands_are_labels(bands, other, read, values):
    table = read("band\ty\n" + "".join(f"{band}\t{other}\n" for band in bands * 3))
    assert values(table)["band"] == bands * 3


@pytest.mark.parametrize("error", ["#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "Err:502", "#####"])
def test_a_spreadsheets_errors_are_missing(error, table_of, values):
    assert values(table_of([error] * 8 + [2.5]))["x"] == [None] * 8 + [2.5]
    assert values(table_of(["a", error, "a", "#1"]))["x"] == ["a", None, "a", "#1"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"id-{n}" for n in range(5)], Content.IDENTIFIERS),
        ([f"remark {n % 70} of mine" for n in range(100)], Content.IDENTIFIERS),
        ([f"district {n % 30}" for n in range(100)], Content.CATEGORIES),
        (["May", "June", "May"], Content.CATEGORIES),
        (["A", "B", "7", "A"], Content.CATEGORIES),
        (["unknown"] * 20 + [1.5, 2.5, 3.5], Content.NUMBERS),
        (["<0.5"] * 9 + [">90", 0.7, 1.2, 3.4], Content.NUMBERS),
        (["1.5 kg", "2.5 kg", "1.5 kg"], Content.NUMBERS),
        (["NA", ""], Content.EMPTY),
    ],
)
def test_kinds(cells, kind, table_of):
    assert columns.kind_of(table_of(cells), "x") is kind


def test_labels_merge_letter_case_unless_taken_as_typed(table_of):
    table = table_of(["aa", "AA", "aa", "None", "NA"])
    assert columns.labels(table, "x").to_list() == ["aa", "aa", "aa", "None", None]
    assert columns.labels(table, "x", as_typed=True).to_list() == ["aa", "AA", "aa", "None", "NA"]


def test_labels_merge_a_last_point_and_full_width_letters(table_of):
    table = table_of(["north.", "north", "ｎｏｒｔｈ", "north", "south"])
    assert columns.labels(table, "x").to_list() == ["north"] * 4 + ["south"]


def test_labels_merge_spacing(table_of):
    table = table_of(["old town", "old  town", '"old\ntown"', "old town"])
    assert columns.labels(table, "x").to_list() == ["old town"] * 4


def test_numbers_as_labels_keep_their_spelling_and_order(table_of):
    labels = columns.labels(table_of(["10", "007", "9", "NA"]), "x", as_typed=True)
    assert labels.dtype.categories.to_list() == ["007", "9", "10"]


def test_known_labels(table_of):
    table = table_of(["RED", "NA", "?", "blue"])
    found = columns.known_labels(table, "x", ["Red", "NA", "blue"])
    assert found.to_list() == ["Red", "NA", None, "blue"]
    with pytest.raises(ValueError, match="line 5, column 'x': the model has not seen 'blue'"):
        columns.known_labels(table, "x", ["Red"])
