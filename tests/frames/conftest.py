import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


@pytest.fixture(params=LIBRARIES.values(), ids=LIBRARIES)
def make(request):
    """Builds a frame from a dict of columns, in each library."""
    return request.param
