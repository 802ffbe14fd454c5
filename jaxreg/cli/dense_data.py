"""The dense matrix that `compare` standardises, from a file or scikit-learn's bundled data."""

from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from jaxreg.cli.console import in_command_terms
from jaxreg.cli.datasets import Dataset
from jaxreg.cli.targets import Target
from jaxreg.frames.encoding import encode
from jaxreg.reading import limits

_BREAST_CANCER = "sklearn/datasets/data/breast_cancer.csv"


class DenseData(NamedTuple):
    source: str
    X: np.ndarray
    #: The features' names, then the target's.
    names: list[str]
    target: Target
    #: Constant columns, left out because the intercept does their work.
    constant: list[str]
    #: What was read from a file, in words.
    description: str | None = None
    #: Says where a row is in the file.
    place: Callable[[int], str] = "row {}".format

    @classmethod
    def breast_cancer(cls, loss: str | None) -> "DenseData":
        # Importing scikit-learn would take a tenth of the command's time.
        path = metadata.distribution("scikit-learn").locate_file(_BREAST_CANCER)
        table = np.loadtxt(str(path), delimiter=",", skiprows=1)
        source, labels = "scikit-learn's breast-cancer data", ["malignant", "benign"]
        column = pl.Series("diagnosis", np.take(labels, table[:, -1].astype(int)), pl.Enum(labels))
        names = [*(f"feature {j}" for j in range(1, table.shape[1])), column.name]
        return cls(source, table[:, :-1], names, Target.of(column, source, loss), [])

    @classmethod
    def of(cls, dataset: Dataset, loss: str | None) -> "DenseData":
        table = dataset.table
        target = Target.of(
            dataset.target, table.source, loss, dataset.ordered_by, number_pairs=True
        )
        if table.sparse is None:
            with in_command_terms(table.place):
                encoded = encode(table.frame[dataset.terms.features], target.y)
            assert encoded.encoding is not None
            X, names = encoded.X, np.array(encoded.encoding.names)
        else:
            X, names = table.sparse, np.array(table.sparse_names())
        if sparse.issparse(X):
            limits.require_shape(X.shape[0], X.shape[1], f"{table.source}, as a dense matrix,")
            X = X.toarray()
        varies = np.ptp(X, axis=0) > 0
        if not varies.any():
            raise ValueError(f"{table.source}: every feature is constant, so nothing can be fit.")
        kept = [*names[varies].tolist(), dataset.terms.target]
        constant = names[~varies].tolist()
        return cls(
            table.source, X[:, varies], kept, target, constant, dataset.describe(), table.place
        )
