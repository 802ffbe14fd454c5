"""The benchmarks' data. Importing this loads only NumPy, so that it helps no entrant."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy


class Input(NamedTuple):
    kind: str
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.kind} {self.rows:,}×{self.columns:,}"

    def resized(self, factor: float, small: bool) -> "Input":
        """With `factor` times the rows and that much fewer columns; or else tiny."""
        if small:
            shape = (40, 100) if self.columns > self.rows else (900, 12)
            return Input(self.kind, *map(min, self[1:], shape))
        return Input(self.kind, round(self.rows * factor), round(self.columns / factor))

    def predictor(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
        """X; a linear function of it with a spread of 2; and the generator, to go on with."""
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((self.rows, self.columns))
        if self.kind != "independent":
            _correlate_neighbours(X, 0.9)
        if self.kind == "rare columns":
            # A fifth of the columns are indicators, set in 5 to 500 rows each.
            counts = np.geomspace(5, 500, self.columns // 5).astype(int)
            for column, count in enumerate(counts):
                X[:, column] = 0
                X[rng.choice(self.rows, count, replace=False), column] = 1
        coef = rng.standard_normal(self.columns)
        if self.kind == "rare columns":
            coef[: self.columns // 5] *= 10
        z = X @ coef
        return X, z * (2 / z.std()), rng

    def generate(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """X and labels for logistic regression."""
        X, z, rng = self.predictor(seed)
        if self.kind == "1% class":
            z -= 6.3
        y = labels(z, rng)
        if self.kind == "raw":
            X += rng.uniform(-3, 3, self.columns)
            X *= np.geomspace(0.01, 100, self.columns)[rng.permutation(self.columns)]
        if self.kind == "sorted":
            order = np.lexsort((z, y))
            X, y = X[order], y[order]
        return (np.asfortranarray(X) if self.kind == "column-major" else X), y


class Real(NamedTuple):
    """A data set that a package ships, of which every `step`th row is used."""

    name: str
    step: int = 1

    def __str__(self) -> str:
        return self.name + f", 1 row in {self.step}" * (self.step > 1)

    def resized(self, factor: float, small: bool) -> "Real":
        return self._replace(step=7) if small else self

    def generate(self, seed: int) -> tuple[Any, np.ndarray]:
        from sklearn import datasets

        if self.name == DOCSTRINGS.name:
            counts, packages = _docstring_words(self.step)
            return counts, np.strings.startswith(packages, "sklearn").astype(float)
        if self.name == TOPICS.name:
            return _topics(*_docstring_words(self.step))
        load = datasets.load_digits if self.name == DIGITS.name else datasets.load_breast_cancer
        X, y = load(return_X_y=True)
        if self.name == BREAST_CANCER.name:
            X = (X - X.mean(axis=0)) / X.std(axis=0)
        return X[:: self.step], y[:: self.step]


def labels(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(z)) < scipy.special.expit(z)).astype(float)


def _docstring_words(step: int) -> tuple[Any, np.ndarray]:
    """Counts of the words in each docstring; and the subpackage that it is in."""
    import sklearn.feature_extraction.text

    texts = [
        (text, f"{root.name}.{path.relative_to(root).parts[0]}")
        for root in (Path(package.__file__).parent for package in (scipy, sklearn))
        for path in sorted(root.rglob("*.py"))[::step]
        for text in path.read_text("utf-8").split('"""')[1::2]
    ]
    documents, packages = zip(*texts, strict=True)
    counter = sklearn.feature_extraction.text.CountVectorizer(dtype=float)
    return counter.fit_transform(documents), np.array(packages)


def _topics(counts: Any, packages: np.ndarray) -> tuple[Any, np.ndarray]:
    """tf-idf of the counts; and a class for each of the nine largest packages, and for the rest."""
    from sklearn.feature_extraction.text import TfidfTransformer

    _, codes, sizes = np.unique(packages, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return TfidfTransformer().fit_transform(counts), np.minimum(ranks[codes], 9)


def sparse_words(rows: int, columns: int, per_row: int, seed: int) -> tuple[Any, np.ndarray]:
    """Like counts of words in texts, of which a few are common and most are rare; and labels."""
    rng, chances = np.random.default_rng(seed), 1 / (np.arange(columns) + 50)
    words = rng.choice(columns, rows * per_row, p=chances / chances.sum()).astype(np.int32)
    places = np.repeat(np.arange(rows, dtype=np.int32), per_row), words
    X = scipy.sparse.csr_array((np.ones(len(words)), places), (rows, columns))
    z = X @ rng.standard_normal(columns)
    return X, labels(2 * (z - z.mean()) / z.std(), rng)


def _correlate_neighbours(X: np.ndarray, correlation: float) -> None:
    for start in range(0, len(X), 4096):
        block = X[start : start + 4096]
        for column in range(1, X.shape[1]):
            block[:, column] *= np.sqrt(1 - correlation**2)
            block[:, column] += correlation * block[:, column - 1]


HEADLINE = [
    Input("independent", 512_000, 100),
    Input("correlated", 512_000, 100),
    Input("raw", 512_000, 100),
    Input("correlated", 2_048_000, 20),
    Input("correlated", 51_200, 1_000),
]
AWKWARD = [
    Input(kind, 512_000, 100) for kind in ("sorted", "1% class", "rare columns", "column-major")
]
BREAST_CANCER = Real("breast cancer 569×30")
DIGITS = Real("raw digits 1,797×64")
DOCSTRINGS = Real("word counts of SciPy's and scikit-learn's docstrings")
TOPICS = Real("tf-idf of those docstrings, by subpackage")
