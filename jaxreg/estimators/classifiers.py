"""Estimators for labels of any type."""

from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import numpy as np
from scipy.special import log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from jaxreg import losses
from jaxreg.estimators.base import LinearModel, mixed
from jaxreg.estimators.scoring import drawn_splits, fold_scores, score
from jaxreg.losses.facts import Loss, as_loss
from jaxreg.objectives.problem import Problem
from jaxreg.regression.paths import Penalties
from jaxreg.runtime.checks import real_array, require_number


class _LinearClassifier(ClassifierMixin, LinearModel):
    _: KW_ONLY
    #: A weight for each label, or "balanced".
    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        if y.dtype.kind not in "biu" and (y.dtype.kind != "f" or np.any(y != np.floor(y))):
            check_classification_targets(y)
        self.classes_ = np.unique(y if weights is None else y[weights > 0])
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}; at least 2 are needed.")
        # A label that has no weight is no class, and its rows may as well belong to any.
        codes = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        self._solve(self._problems(X, codes, weights))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """z: for two classes one number, which is positive for the second; else one for each."""
        z = self._linear_predictor(X)
        return z[:, 0] if z.shape[1] == 1 else z

    def predict(self, X: Any) -> np.ndarray:
        z = self.decision_function(X)
        return self.classes_[(z > 0).astype(int) if z.ndim == 1 else z.argmax(axis=1)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        z = self.decision_function(X)
        return log_expit(np.column_stack([-z, z])) if z.ndim == 1 else log_softmax(z, axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        z = self.decision_function(X)
        if z.ndim > 1:
            return softmax(z, axis=1)
        odds = np.empty((2, len(z)))
        with np.errstate(over="ignore"):  # twice as fast as SciPy's expit, and as exact
            np.exp(z, out=odds[0])
            np.exp(-z, out=odds[1])
        return np.reciprocal(np.add(odds, 1, out=odds), out=odds).T

    def _problems(self, X: Any, codes: np.ndarray, weights: Any) -> list[Problem]:
        raise NotImplementedError

    def _usual_loss(self) -> Loss:
        return losses.logistic if len(self.classes_) == 2 else losses.multinomial

    def _with_class_weights(self, codes: np.ndarray, weights: Any) -> Any:
        if self.class_weight is None:
            return weights
        labels = self.classes_[codes]
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels, sample_weight=weights
        )
        return by_class[codes] * (1 if weights is None else weights)


class Classifier(_LinearClassifier):
    """A linear classifier with any row loss, by default the logistic or multinomial one.

    The loss sees the classes as 0, 1, …. One for a scalar z is fitted to each class against the
    rest, if there are more than two. Probabilities take the loss as a negative log-likelihood.

    Args:
        loss: A function of z and y, such as one of `jaxreg.losses`.
        l2, l1: The penalties, against the sum of the rows' losses.
        extra: Starting values of the loss's further parameters.
        optimizer: One to use in place of the default method.

    Example:
        >>> from jaxreg.estimators import Classifier
        >>> X, y = [[0], [1], [2], [3], [4], [5]], ["no", "no", "no", "yes", "yes", "yes"]
        >>> Classifier(jaxreg.losses.hinge).fit(X, y).predict([[1], [4]]).tolist()
        ['no', 'yes']
    """

    loss: Any = None
    _: KW_ONLY
    l2: float = 1.0
    l1: float = 0.0
    extra: Any = None
    optimizer: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second of two classes; else each class's log-probability."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict_log_proba(self, X: Any) -> np.ndarray:
        X = self._features(X)
        if not isinstance(self.fit_, list):
            return log_softmax(-self.fit_.class_losses(X), axis=1)
        against_rest = [log_softmax(-fit.class_losses(X), axis=1)[:, 1] for fit in self.fit_]
        return log_softmax(np.column_stack(against_rest), axis=1)

    def _problems(self, X: Any, codes: np.ndarray, weights: Any) -> list[Problem]:
        loss, count = as_loss(self.loss or self._usual_loss()), len(self.classes_)
        weights = self._with_class_weights(codes, weights)
        options = {"l2": self.l2, "l1": self.l1, "extra": self.extra}
        if not loss.classes and self._takes_vector(loss):
            return [self._problem(loss, X, codes, weights, outputs=count, **options)]
        targets = [codes] if loss.classes or count == 2 else np.eye(count, dtype=int)[:, codes]
        return [self._problem(loss, X, y, weights, **options) for y in targets]

    def _takes_vector(self, loss: Loss) -> bool:
        extra = loss.extra if self.extra is None else self.extra
        extra = extra(np.arange(len(self.classes_))) if callable(extra) else extra
        arguments = np.zeros(len(self.classes_)), 0, *(() if extra is None else (extra,))
        try:
            return not jax.eval_shape(lambda *given: loss.function(*given), *arguments).shape
        except TypeError:  # fitting it with a scalar z will succeed, or explain
            return False


class _Logistic(_LinearClassifier):
    _: KW_ONLY
    #: If given, overrides the ratio: None for no penalty, "l2", "l1" or "elasticnet".
    penalty: str | None = "ratio"
    #: scikit-learn's solvers share one minimum, but for "liblinear" with an intercept.
    solver: str = "auto"
    #: These choose only how scikit-learn gets there.
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0
    dual: bool = False
    intercept_scaling: float = 1

    def _penalties(self, alpha: Any, ratio: Any) -> dict[str, Any]:
        return mixed(alpha * (self.penalty is not None), self._ratio(ratio))

    def _ratio(self, ratio: Any) -> Any:
        ratios = {None: 0, "l2": 0, "l1": 1, "elasticnet": ratio, "ratio": ratio or 0}
        if self.penalty not in ratios:
            raise ValueError(
                f"penalty must be None, 'l2', 'l1' or 'elasticnet', not {self.penalty!r}."
            )
        return ratios[self.penalty]

    def _unpenalised(self, X: Any, codes: np.ndarray, weights: Any) -> Problem:
        if self.solver == "liblinear" and (self.fit_intercept or len(self.classes_) > 2):
            raise ValueError(
                "solver='liblinear' fits another model: it penalises the intercept, and takes only "
                "two classes. Leave solver out; or, for that penalty, append a column of "
                "intercept_scaling to X and pass fit_intercept=False."
            )
        return self._problem(self._usual_loss(), X, codes, self._with_class_weights(codes, weights))


class LogisticRegression(_Logistic):
    """Logistic or multinomial regression.

    The penalty is alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2). `C`, if given, sets
    `alpha` to 1/C.

    Args:
        alpha: The strength of the penalty; 0 for none.
        l1_ratio: The share of it that is ‖w‖₁.
        class_weight: A weight for each label, or "balanced".

    Example:
        >>> from jaxreg.estimators import LogisticRegression
        >>> X, y = [[0], [1], [2], [3], [4], [5]], ["no", "no", "no", "yes", "yes", "yes"]
        >>> LogisticRegression().fit(X, y).predict_proba([[2.5]]).round(4)
        array([[0.5, 0.5]])
    """

    _: KW_ONLY
    alpha: float = 1.0
    C: float | None = None
    l1_ratio: float = 0.0

    def _problems(self, X: Any, codes: np.ndarray, weights: Any) -> list[Problem]:
        require_number("alpha", self.alpha)
        if self.C is not None and self.alpha != 1:
            raise ValueError("Give C or alpha, not both: alpha is 1/C.")
        alpha = self.alpha if self.C is None else _inverse("C", self.C).item()
        return [
            self._unpenalised(X, codes, weights).varied(**self._penalties(alpha, self.l1_ratio))
        ]


class LogisticRegressionCV(_Logistic):
    """`LogisticRegression`, with the `alpha_` and `l1_ratio_` that score best.

    `alphas`, or `Cs`, lists the candidates; a whole number means so many from 1e4 to 1e-4.
    `scoring` is accuracy by default. `scores_` has the shape (folds, ratios, alphas).

    Args:
        l1_ratios: The shares of the penalty for ‖w‖₁ to try.
        cv: A number of folds, by default 5; a splitter; or pairs of training and test rows.

    Example:
        >>> from jaxreg.estimators import LogisticRegressionCV
        >>> X, y = [[0], [1], [2], [3], [4], [5]], ["no", "no", "no", "yes", "yes", "yes"]
        >>> LogisticRegressionCV(alphas=[10, 1], cv=3, scoring="neg_log_loss").fit(X, y).alpha_
        1.0
    """

    _: KW_ONLY
    alphas: Any = 10
    Cs: Any = None
    l1_ratios: Any = (0.0,)
    cv: Any = None
    scoring: Any = None

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return score(self, self.scoring, X, y, sample_weight)

    def _problems(self, X: Any, codes: np.ndarray, weights: Any) -> list[Problem]:
        if self.Cs is not None and not (np.isscalar(self.alphas) and self.alphas == 10):
            raise ValueError("Give Cs or alphas, not both: alphas is 1/Cs.")
        problem, given = (
            self._unpenalised(X, codes, weights),
            self.alphas if self.Cs is None else self.Cs,
        )
        if isinstance(given, int | np.integer):
            self.alphas_ = np.logspace(4, -4, given)
        else:
            self.alphas_ = np.ravel(
                real_array("alphas", given) if self.Cs is None else _inverse("Cs", given)
            )
        ratios = np.ravel(0.0 if self.l1_ratios is None else self.l1_ratios)
        self.l1_ratios_ = np.array([self._ratio(ratio) for ratio in ratios], float)
        model = LogisticRegression()
        model.classes_ = np.arange(len(self.classes_))  # scikit-learn's scorers see codes too
        splits = drawn_splits(self.cv, X, codes, classifier=True)
        by_ratio = [
            fold_scores(
                model,
                problem,
                Penalties.of(problem, **self._penalties(self.alphas_, ratio)),
                splits,
                self.scoring,
                self._request(),
            )
            for ratio in self.l1_ratios_
        ]
        self.scores_, params = (np.stack(part, axis=1) for part in zip(*by_ratio, strict=True))
        self.coefs_paths_ = problem.arrangement.table(params)
        means = np.nan_to_num(self.scores_.mean(axis=0), nan=-np.inf)
        # As in scikit-learn, a tie goes to the first alpha, and then to the first ratio.
        alpha, ratio = np.unravel_index(means.T.argmax(), means.T.shape)
        self.alpha_, self.l1_ratio_ = float(self.alphas_[alpha]), float(self.l1_ratios_[ratio])
        with np.errstate(divide="ignore"):
            self.Cs_ = 1 / self.alphas_
        self.C_ = float(self.Cs_[alpha])
        return [problem.varied(**self._penalties(self.alpha_, self.l1_ratio_))]


def _inverse(name: str, C: Any) -> np.ndarray:
    C = real_array(name, C).astype(float)
    if not np.all(C > 0):
        raise ValueError(f"{name} must be positive, not {C}.")
    return 1 / C
