"""Regressors for counts, amounts and quantiles, with scikit-learn's scaling of the penalty."""

import dataclasses
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from sklearn.metrics import d2_tweedie_score

from jaxreg import losses
from jaxreg.estimators.base import mixed, total_weight
from jaxreg.estimators.regressors import LinearRegressor
from jaxreg.objectives.problem import Problem
from jaxreg.runtime.checks import require_number


class _MeanLoss(LinearRegressor):
    """Minimises the weighted mean of a loss, plus `alpha` times the penalty."""

    _: KW_ONLY
    alpha: float = 1.0
    #: Chooses only how scikit-learn gets there.
    solver: str = "auto"

    def _loss(self) -> losses.Loss:
        raise NotImplementedError

    def _problems(self, X: Any, targets: np.ndarray, weights: Any) -> list[Problem]:
        require_number("alpha", self.alpha)
        penalties = mixed(self.alpha * total_weight(X, weights), getattr(self, "l1_ratio", 1.0))
        return [self._problem(self._loss(), X, y, weights, **penalties) for y in targets]


class QuantileRegressor(_MeanLoss):
    """Minimises the mean pinball loss plus alpha·‖w‖₁, exactly.

    Args:
        quantile: The share of targets that lie below the prediction.
        alpha: The strength of the penalty; 0 for none.

    Example:
        >>> from jaxreg.estimators import QuantileRegressor
        >>> X, y = np.arange(5.0)[:, None], [1, 3, 5, 7, 100]
        >>> QuantileRegressor(alpha=0).fit(X, y).predict([[10]]).round(6)
        array([21.])
    """

    _: KW_ONLY
    quantile: float = 0.5
    #: Has no effect.
    solver_options: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the default penalty flattens standardised data
        return tags

    def _loss(self) -> losses.Loss:
        require_number("quantile", self.quantile, positive=True, below=1)
        return losses.quantile(self.quantile)


class _Deviance(_MeanLoss):
    _: KW_ONLY
    l1_ratio: float = 0.0
    #: Has no effect.
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = np.isreal(self._power()) and self._power() > 0
        tags.target_tags.multi_output = False
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """The mean of y for each row of X."""
        z = self._linear_predictor(X)
        return np.exp(z) if self._has_log_link() else z

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D²: the share of the deviance about the mean of y that the model explains."""
        return d2_tweedie_score(
            y, self.predict(X), sample_weight=sample_weight, power=self._power()
        )

    def _power(self) -> float:
        raise NotImplementedError

    def _has_log_link(self) -> bool:
        return True


class PoissonRegressor(_Deviance):
    """Minimises half the mean Poisson deviance plus `ElasticNet`'s penalty, with a log link.

    Args:
        alpha: The strength of the penalty; 0 for none.
        l1_ratio: The share of it that is ‖w‖₁, and not ‖w‖²/2.

    Example:
        >>> from jaxreg.estimators import PoissonRegressor
        >>> model = PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
        >>> model.predict([[0], [1]]).round(4)
        array([2., 6.])
    """

    def _power(self) -> float:
        return 1

    def _loss(self) -> losses.Loss:
        return losses.poisson


class GammaRegressor(_Deviance):
    """Minimises half the mean gamma deviance plus `ElasticNet`'s penalty, with a log link.

    Args:
        alpha: The strength of the penalty; 0 for none.
        l1_ratio: The share of it that is ‖w‖₁, and not ‖w‖²/2.

    Example:
        >>> from jaxreg.estimators import GammaRegressor
        >>> model = GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [0.5, 1.5, 2.0, 6.0])
        >>> np.exp(model.coef_).round(4)
        array([4.])
    """

    def _power(self) -> float:
        return 2

    def _loss(self) -> losses.Loss:
        return losses.gamma


class TweedieRegressor(_Deviance):
    """Minimises half the mean Tweedie deviance plus `ElasticNet`'s penalty.

    Args:
        power: The variance goes as the mean to this power.
        link: "log", "identity", or "auto": the identity for a power up to 0, and else the log.
        alpha: The strength of the penalty; 0 for none.
        l1_ratio: The share of it that is ‖w‖₁, and not ‖w‖²/2.

    Example:
        >>> from jaxreg.estimators import TweedieRegressor
        >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 0, 9])
        >>> model.predict([[0], [1]]).round(4)
        array([2. , 4.5])
    """

    _: KW_ONLY
    power: float = 0.0
    link: str = "auto"

    def _power(self) -> float:
        return self.power

    def _has_log_link(self) -> bool:
        if self.link not in ("auto", "identity", "log"):
            raise ValueError(f"link must be 'auto', 'identity' or 'log', not {self.link!r}.")
        return self.link == "log" or (self.link == "auto" and self.power > 0)

    def _loss(self) -> losses.Loss:
        logged = losses.tweedie(self.power)
        if self._has_log_link():
            return logged
        if self.power == 0:
            return losses.squared

        def tweedie(z: Any, y: Any) -> Any:
            return logged.function(jnp.log(z), y)

        return dataclasses.replace(logged, function=tweedie, mean=lambda z: z, recipe=None)
