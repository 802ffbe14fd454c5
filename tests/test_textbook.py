from tests.studies import textbook


def test_values_on_bundled_data():
    values = textbook.bundled_values()
    assert [value.agrees() for value in values] == [True] * 3, values


def test_values_and_pictures_on_the_textbooks_data(reference_data, tmp_path):
    values = textbook.textbook_values(reference_data)
    assert [value.agrees() for value in values] == [True] * 10, values
    textbook.draw_pictures(reference_data, tmp_path / "pictures.png")
    assert (tmp_path / "pictures.png").read_bytes().startswith(b"\x89PNG")
