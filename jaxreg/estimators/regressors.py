"""Estimators for numeric targets. Several targets are fitted one by one."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from jaxreg import losses
from jaxreg.estimators.base import LinearModel, mixed, total_weight
from jaxreg.estimators.scoring import drawn_splits, fold_scores, predicting, score
from jaxreg.losses.facts import as_loss
from jaxreg.objectives.problem import Problem
from jaxreg.regression.leave_one_out import left_out_predictions
from jaxreg.regression.paths import Penalties
from jaxreg.runtime.checks import require_number
from jaxreg.runtime.kernels import in_blocks


class LinearRegressor(RegressorMixin, LinearModel):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, which is dense or sparse, and y, with a weight for each row if given."""
        several = self.__sklearn_tags__().target_tags.multi_output
        X, y, weights = self._checked(X, y, sample_weight, multi_output=several, y_numeric=True)
        problems = self._problems(X, y.reshape(len(y), -1).T, weights)
        fits = self._solve(problems, self._bounds(problems[0]))
        self.rank_ = fits[0].rank
        if len(fits) == 1 and not (y.ndim == 2 and isinstance(self, LinearRegression)):
            self.coef_, self.n_iter_ = self.coef_[0], fits[0].steps
            self.intercept_ = self.intercept_[0] if y.ndim == 1 else self.intercept_
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The prediction for each row of X."""
        return self._linear_predictor(X)

    def _bounds(self, problem: Problem) -> Any:
        if not getattr(self, "positive", False):
            return None
        return np.where(problem.arrangement.is_coefficient, 0, -np.inf), None

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        return [self._problem(losses.squared, X, y, weights) for y in targets]


class Regressor(LinearRegressor):
    """A linear model with any row loss, by default the squared one. Parameters are `fit`'s.

    `predict` gives the mean, if the loss declares one.

    Args:
        loss: A function of z and y, such as one of `jaxreg.losses`.
        l2, l1: The penalties, against the sum of the rows' losses.
        extra: Starting values of the loss's further parameters.
        optimizer: One to use in place of the default method.

    Example:
        >>> from jaxreg.estimators import Regressor
        >>> model = Regressor(jaxreg.losses.poisson).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
        >>> model.predict([[0], [1]]).round(4)
        array([2., 6.])
    """

    loss: Any = None
    _: KW_ONLY
    l2: float = 0.0
    l1: float = 0.0
    extra: Any = None
    optimizer: Any = None

    def __sklearn_tags__(self) -> Any:
        tags, domain = super().__sklearn_tags__(), getattr(self.loss, "domain", None)
        tags.target_tags.positive_only = domain is not None and not domain(np.array([-1.0])).all()
        return tags

    def predict(self, X: Any) -> np.ndarray:
        z, mean = self._linear_predictor(X), getattr(self.loss, "mean", None)
        return z if mean is None else in_blocks(mean, z)

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        loss = as_loss(self.loss or losses.squared)
        options = {"l2": self.l2, "l1": self.l1, "extra": self.extra}
        return [self._problem(loss, X, y, weights, **options) for y in targets]


class LeastSquares(LinearRegressor):
    _: KW_ONLY
    #: Keeps the coefficients at or above zero.
    positive: bool = False
    #: Has no effect: X is never written to.
    copy_X: bool = True


class LinearRegression(LeastSquares):
    """Least squares. `n_jobs` has no effect.

    Args:
        positive: Whether to keep the coefficients at or above zero.

    Example:
        >>> from jaxreg.estimators import LinearRegression
        >>> X, y = [[-1], [0], [1]], [1, 3, 5]
        >>> LinearRegression().fit(X, y).coef_.round(4)
        array([2.])
    """

    _: KW_ONLY
    n_jobs: int | None = None


class Ridge(LeastSquares):
    """Minimises ‖y − Xw − b‖² + alpha·‖w‖². `solver` and `random_state` have no effect.

    Args:
        alpha: The strength of the penalty, or one for each target.

    Example:
        >>> from jaxreg.estimators import Ridge
        >>> X, y = [[-1], [0], [1]], [1, 3, 5]
        >>> Ridge(alpha=2).fit(X, y).coef_.round(4)
        array([1.])
    """

    alpha: Any = 1.0
    _: KW_ONLY
    solver: str = "auto"
    random_state: Any = None

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        if np.size(self.alpha) not in (1, len(targets)):
            raise ValueError(
                f"alpha must be one number, or one for each of {len(targets)} targets."
            )
        alphas = np.resize(self.alpha, len(targets))
        for alpha in alphas:
            require_number("alpha", alpha)
        problems = super()._problems(X, targets, weights)
        return [problem.varied(l2=alpha) for problem, alpha in zip(problems, alphas, strict=True)]


class Lasso(LeastSquares):
    """Minimises ‖y − Xw − b‖²/2n + alpha·‖w‖₁.

    `precompute`, `selection` and `random_state` have no effect.

    Args:
        alpha: The strength of the penalty.

    Example:
        >>> from jaxreg.estimators import Lasso
        >>> X, y = [[-1], [0], [1]], [1, 3, 5]
        >>> Lasso(alpha=1).fit(X, y).coef_.round(4)
        array([0.5])
    """

    alpha: float = 1.0
    _: KW_ONLY
    precompute: Any = False
    selection: str = "cyclic"
    random_state: Any = None

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        require_number("alpha", self.alpha)
        strength = self.alpha * total_weight(X, weights)
        penalties = mixed(strength, getattr(self, "l1_ratio", 1.0))
        return [problem.varied(**penalties) for problem in super()._problems(X, targets, weights)]


class ElasticNet(Lasso):
    """`Lasso`, with the penalty alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2).

    Args:
        alpha: The strength of the penalty.
        l1_ratio: From 0, for ridge regression, to 1, for the lasso.

    Example:
        >>> from jaxreg.estimators import ElasticNet
        >>> X, y = [[-1], [0], [1]], [1, 3, 5]
        >>> ElasticNet(alpha=1, l1_ratio=0.5).fit(X, y).coef_.round(4)
        array([0.7143])
    """

    _: KW_ONLY
    l1_ratio: float = 0.5


class RidgeCV(LinearRegressor):
    """`Ridge`, with `alpha_` chosen by exact leave-one-out or, given `cv`, over folds.

    `gcv_mode` has no effect.

    Args:
        alphas: The candidates.
        cv: A number of folds, a splitter, or pairs of training and test rows.
        scoring: One of scikit-learn's scorers.
        alpha_per_target: Whether each target chooses its own.
        store_cv_results: Whether to keep each row's leave-one-out result in `cv_results_`.

    Example:
        >>> from jaxreg.estimators import RidgeCV
        >>> X, y = [[-1], [0], [1]], [1, 3, 5]
        >>> RidgeCV(alphas=[0.1, 1, 10]).fit(X, y).alpha_
        0.1
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    alpha_per_target: bool = False
    store_cv_results: bool = False
    gcv_mode: str | None = None

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        if self.cv is None and X.shape[0] < 2:
            raise ValueError("Leaving one out needs at least 2 rows, but X has 1 sample.")
        if self.cv is not None and self.store_cv_results:
            raise ValueError("store_cv_results keeps leave-one-out results, so it needs cv=None.")
        problems = super()._problems(X, targets, weights)
        penalties = Penalties.of(problems[0], self.alphas, 0)
        if self.cv is None:
            scores = self._left_out_scores(problems, penalties.l2)
        else:
            splits = drawn_splits(self.cv, X, targets[0], classifier=False)
            terms = penalties, splits, self.scoring, self._request()
            scores = np.mean([fold_scores(Ridge(), problem, *terms)[0] for problem in problems], 1)
        scores = np.nan_to_num(
            scores if self.alpha_per_target else scores.mean(axis=0, keepdims=True), nan=-np.inf
        )
        best = penalties.l2[scores.argmax(axis=1)]
        self.alpha_, self.best_score_ = (
            a if len(a) > 1 else a.item() for a in (best, scores.max(axis=1))
        )
        return [
            problem.varied(l2=alpha)
            for problem, alpha in zip(problems, np.resize(best, len(problems)), strict=True)
        ]

    def _left_out_scores(self, problems: list[Problem], alphas: np.ndarray) -> np.ndarray:
        scores, results, weights = [], [], problems[0].data.weights
        for problem in problems:
            y, predictions = problem.data.y, left_out_predictions(problem, alphas)
            if self.scoring is None:
                errors = (predictions - y[:, None]) ** 2
                results.append(errors if weights is None else errors * weights[:, None])
                scores.append(-results[-1].mean(axis=0))
            else:
                # A model that predicts its one column lets any scorer judge the predictions.
                echo = predicting(Ridge(), np.ones(1), 0.0)
                results.append(predictions)
                scores.append(
                    [score(echo, self.scoring, z[:, None], y, weights) for z in predictions.T]
                )
        if self.store_cv_results:
            self.cv_results_ = np.stack(results, axis=1) if len(results) > 1 else results[0]
        return np.array(scores)
