import pytest

from jaxreg.reading import columns
from jaxreg.reading.formats import read_table
from jaxreg.reading.options import Options


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text, bytes or a path as a table."""
    path = tmp_path_factory.mktemp("reading") / "table"

    def table(content, **options):
        if isinstance(content, str | bytes):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            content = path
        return read_table(content, Options(**options))

    return table


@pytest.fixture(scope="session")
def values():
    """Gives a table's columns as lists, or as their kind if a model cannot use them."""

    def column(table, name):
        kind = columns.kind_of(table, name)
        read = columns.numbers if kind is columns.Content.NUMBERS else columns.labels
        return read(table, name).to_list() if kind.is_usable else kind

    return lambda table: {name: column(table, name) for name in table.names}
