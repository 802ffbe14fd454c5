"""Average marginal effects: how much the predicted mean changes with each input."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inference.fitted import Fitted
from jaxreg.inference.means.response import LinearResponse, Response
from jaxreg.inference.means.varying import VariedInput, plain_columns
from jaxreg.inference.naming import column_names, output_prefixes, parameters_of
from jaxreg.models.inputs import Inputs
from jaxreg.runtime.checks import is_sparse


class Effect(NamedTuple):
    """For each of the model's means."""

    name: str
    #: The effect, followed by its gradient in the parameters.
    figures: np.ndarray
    #: The columns of X that the input moves.
    columns: Any


def marginal_effects(fit: Fitted, inputs: Inputs) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The names, the effects and their gradients. Call this in full precision."""
    averages, encoding = Averages(Response.of(fit), inputs), fit.encoding
    labels = encoding.matrix_inputs if encoding else column_names(fit)
    plain = plain_columns(encoding) if encoding else {label: j for j, label in enumerate(labels)}
    of_columns, effects = averages.of_columns(plain), []
    for label in labels:
        effects += [of_columns[label]] if label in plain else averages.of_input(label)
    if not effects:
        raise ValueError("The model has no inputs, so it has no marginal effects.")

    # What stays of an effect whose own coefficient has run away is no measure of it.
    infinite = set(fit.inference.statistics().infinite)
    for effect in effects:
        if not len(effect.columns) or infinite.intersection(parameters_of(fit, effect.columns)):
            effect.figures[:, bool(len(effect.columns)) :] = np.nan
    size = averages.response.size
    prefixes = output_prefixes(fit, size) if size > 1 else [""]
    table = np.concatenate(np.stack([effect.figures for effect in effects], axis=1))
    return [p + effect.name for p in prefixes for effect in effects], table[:, 0], table[:, 1:]


class TrainingBlock(NamedTuple):
    rows: slice
    X: Any
    #: With a column for each output, or just one.
    offset: Any
    #: Each row's share of all the weight.
    shares: np.ndarray


class Averages:
    """Over the training rows, with their weights."""

    def __init__(self, response: Response, inputs: Inputs) -> None:
        self.response, self._inputs = response, inputs

    def of_columns(self, places: dict[Hashable, int]) -> dict[Hashable, Effect]:
        """For inputs that are columns of X. In a linear model, one pass serves them all."""
        response = self.response
        if not places:
            return {}
        if not isinstance(response, LinearResponse):
            return {name: Effect(str(name), self._of_column(j), [j]) for name, j in places.items()}
        # The mean slope in each z, and its gradient. A column moves z by its coefficient.
        slopes, gradients = np.zeros((response.size, response.outputs)), np.zeros(())
        for block in self._blocks():
            _, first, second = self._means(block)
            slopes += first[..., : response.outputs].sum(axis=0)
            gradients = gradients + response.summed_gradients(
                block.X, second[:, :, : response.outputs]
            )
        effects = {}
        for name, j in places.items():
            gradient = response.coef[:, j] @ gradients
            gradient[:, parameters_of(response.fit, [j])] += slopes
            figures = np.column_stack([slopes @ response.coef[:, j], gradient])
            effects[name] = Effect(str(name), figures, [j])
        return effects

    def of_input(self, label: Hashable) -> list[Effect]:
        """For any column of the frame."""
        varied = VariedInput(self._inputs, label)
        count = len(varied.levels or [None])
        figures = np.zeros((count, self.response.size, 1 + len(self.response.params)))
        moved = np.zeros((count, self.response.fit.features), bool)
        for block in self._blocks():
            if varied.levels is None:
                rates = varied.rates(block.rows, block.X)
                figures[0] += self._slope(block, *rates)
                moved[0] |= _fills(rates[0])
                continue
            for level, (change, gain) in enumerate(varied.to_each_level(block.rows, block.X)):
                if not level:
                    first = change
                new = block._replace(X=block.X + change, offset=block.offset + gain[:, None])
                figures[level] += self._mean(new)
                moved[level] |= _fills(change - first)
        if varied.levels is None:
            return [Effect(str(label), figures[0], np.flatnonzero(moved[0]))]
        return [
            Effect(f"{label}[{level}]", figures[j] - figures[0], np.flatnonzero(moved[j]))
            for j, level in enumerate(varied.levels)
            if j
        ]

    def _of_column(self, place: int) -> Any:
        unit = np.eye(1, self.response.fit.features, place)
        return sum(
            self._slope(block, np.broadcast_to(unit, block.X.shape), np.zeros(1))
            for block in self._blocks()
        )

    def _mean(self, block: TrainingBlock) -> np.ndarray:
        means, slopes, _ = self._means(block)
        return np.column_stack([means.sum(axis=0), self.response.summed_gradients(block.X, slopes)])

    def _slope(self, block: TrainingBlock, change: Any, of_offset: np.ndarray) -> np.ndarray:
        response, (_, first, second) = self.response, self._means(block)
        rates, gradient = response.along(block.X, change, first)
        rates = np.where(block.shares[:, None] > 0, rates + of_offset[:, None], 0)
        bends = np.einsum("nk,nmkl->nml", rates, second[:, :, : response.outputs])
        slope = np.einsum("nk,nmk->m", rates, first[..., : response.outputs])
        return np.column_stack([slope, gradient + response.summed_gradients(block.X, bends)])

    def _means(self, block: TrainingBlock) -> list[np.ndarray]:
        """With their derivatives, and each row's times its share."""
        predictors = self.response.predictors(self.response.z(block.X) + block.offset)
        predictors[block.shares == 0] = predictors[block.shares.argmax()]  # it may overflow
        return [(part.T * block.shares).T for part in self.response.means(predictors, True)]

    def _blocks(self) -> Iterator[TrainingBlock]:
        response, data = self.response, self._inputs.problem.data.on_host()
        weights = np.ones(data.rows) if data.weights is None else data.weights.astype(float)
        shares = weights / weights.sum()
        entries = response.size * response.width**2
        if not isinstance(response, LinearResponse):
            entries += response.width * len(response.params) + data.X.shape[1]
        elif not is_sparse(data.X):
            entries += data.X.shape[1]
        for rows, X in response.blocks(data.X, entries):
            offset = 0.0 if data.offset is None else data.offset[rows].reshape(X.shape[0], -1)
            if shares[rows].any():
                yield TrainingBlock(rows, X, offset, shares[rows])


def _fills(change: Any) -> np.ndarray:
    """Which columns are not all zero."""
    return np.asarray(abs(change).sum(axis=0)).ravel() > 0
