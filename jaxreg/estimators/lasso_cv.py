"""The lasso and the elastic net, with their penalty chosen by cross-validation."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from jaxreg.estimators.base import mixed, total_weight
from jaxreg.estimators.regressors import LeastSquares
from jaxreg.estimators.scoring import Splits, drawn_splits
from jaxreg.objectives.problem import Problem
from jaxreg.regression.paths import Penalties, follow_each, warn_of_failures
from jaxreg.regression.validation import fold_weights
from jaxreg.runtime.checks import real_array, require_count, require_number
from jaxreg.solving.batch import solve_each
from jaxreg.solving.result import Outcomes


class LassoCV(LeastSquares):
    """`Lasso`, with the `alpha_` that has the least mean squared error over folds.

    `mse_path_` has the shape (alphas, folds).

    Args:
        alphas: The candidates; or how many, from the least that zeroes every coefficient.
        eps: The last of those automatic candidates, as a share of the first.
        cv: A number of folds, by default 5; a splitter; or pairs of training and test rows.

    Example:
        >>> from jaxreg.estimators import LassoCV
        >>> X = np.random.default_rng(0).normal(size=(50, 3))
        >>> model = LassoCV(alphas=[1, 0.1]).fit(X, 2 * X[:, 0])
        >>> model.alpha_, model.coef_.round(1)
        (0.1, array([1.9, 0. , 0. ]))
    """

    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    #: These choose only how scikit-learn gets there.
    precompute: Any = "auto"
    selection: str = "cyclic"
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        (problem,), total = super()._problems(X, targets, weights), total_weight(X, weights)
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0))
        splits = drawn_splits(self.cv, X, targets[0], classifier=False)
        alphas = np.array([self._candidates(problem, ratio) for ratio in ratios])
        errors = np.array(
            [
                self._errors(problem, Penalties.of(problem, **mixed(total * each, ratio)), splits)
                for each, ratio in zip(alphas, ratios, strict=True)
            ]
        )
        means = np.nan_to_num(errors.mean(axis=2), nan=np.inf)
        best = np.unravel_index(means.argmin(), means.shape)
        self.alpha_, self.mse_path_ = float(alphas[best]), errors.squeeze()
        self.alphas_ = alphas if len(ratios) > 1 and np.isscalar(self.alphas) else alphas[0]
        if isinstance(self, ElasticNetCV):
            self.l1_ratio_ = float(ratios[best[0]])
        return [problem.varied(**mixed(total * self.alpha_, ratios[best[0]]))]

    def _candidates(self, problem: Problem, ratio: float) -> np.ndarray:
        if np.ndim(self.alphas):
            alphas = np.sort(np.ravel(real_array("alphas", self.alphas)))[::-1]
            for alpha in alphas:
                require_number("alphas", alpha)
            return alphas
        require_count("alphas", self.alphas, least=1)
        require_number("eps", self.eps, positive=True)
        if not ratio > 0:
            raise ValueError(f"With l1_ratio={ratio} no alpha zeroes a coefficient; list alphas.")
        X, y, weights = problem.data[:3]
        residuals = y - self.fit_intercept * np.average(y, weights=weights)
        pulls = (residuals if weights is None else weights * residuals) @ X
        most = (pulls if self.positive else abs(pulls)).max() / total_weight(X, weights) / ratio
        return (most if most > 0 else 1e-15) * np.geomspace(1, self.eps, self.alphas)

    def _errors(self, problem: Problem, penalties: Penalties, splits: Splits) -> np.ndarray:
        """For each pair of penalties and each fold; NaN where the fit failed."""
        X, y, weights = problem.data[:3]
        # `alpha` multiplies a sum of weights, so each fold is given that of the whole.
        folds = [fold_weights(problem, rows) for rows, _ in splits]
        folds = [fold * (total_weight(X, weights) / fold.sum()) for fold in folds]
        found = self._paths(problem, folds, penalties)
        warn_of_failures(found)
        params = np.where(found.converged[:, None], found.params, np.nan)
        errors = []
        for path, (_, test) in zip(np.split(params, len(splits)), splits, strict=True):
            coef, intercept = path[:, : X.shape[1]], path[:, X.shape[1] :].sum(axis=1)
            squares = (X[test] @ coef.T + intercept - y[test, None]) ** 2
            errors.append(np.average(squares, 0, None if weights is None else weights[test]))
        return np.transpose(errors)

    def _paths(self, problem: Problem, folds: list[np.ndarray], penalties: Penalties) -> Outcomes:
        if (bounds := self._bounds(problem)) is None:
            return follow_each(problem, folds, penalties, self._request())
        variants = (problem.varied(weights=fold) for fold in folds)
        return Outcomes.joined(
            [solve_each(v, penalties._asdict(), self._request(), None, bounds) for v in variants]
        )


class ElasticNetCV(LassoCV):
    """`ElasticNet`, with the `alpha_` and `l1_ratio_` that have the least error over folds.

    With several ratios, `mse_path_` has the shape (ratios, alphas, folds).

    Args:
        l1_ratio: One share of the penalty for ‖w‖₁, or several to try. The rest are `LassoCV`'s.

    Example:
        >>> from jaxreg.estimators import ElasticNetCV
        >>> X = np.random.default_rng(0).normal(size=(50, 3))
        >>> ElasticNetCV(l1_ratio=[0.1, 1], alphas=5).fit(X, 2 * X[:, 0]).l1_ratio_
        1.0
    """

    _: KW_ONLY
    l1_ratio: Any = 0.5
