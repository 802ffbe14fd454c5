"""How much each row matters to the fit."""

from typing import NamedTuple

import numpy as np

from jaxreg.inference.batches import Batches
from jaxreg.models.weighting import Weighting
from jaxreg.objectives.data import Data
from jaxreg.runtime.precision import epsilon


class Influence(NamedTuple):
    """What `Fit.influence` returns. Each has an entry for each fitted row."""

    #: The row's share of the parameters. The shares sum to their number.
    leverage: np.ndarray
    #: How far one Newton step moves the estimate if the row is left out. NaN at leverage 1.
    cooks_distance: np.ndarray

    @classmethod
    def of(cls, batches: Batches, data: Data, are_counts: bool, unit: float) -> "Influence":
        """In the batches' basis the Hessian is the identity. Squared steps are in `unit`s."""
        weights = data.on_host().weights
        places = np.arange(data.rows) if weights is None else np.flatnonzero(weights)
        found, least_room = np.zeros((2, data.rows)), epsilon(batches.basis) ** 0.5
        for rows in batches.split():
            terms, shares = (
                batches.terms(rows),
                Weighting(batches.weights[rows], are_counts).of_curvatures,
            )
            # By Woodbury's identity, all is done with matrices as small as a predictor.
            spreads = terms.jacobians @ terms.jacobians.mT
            hats = shares[:, None, None] * terms.curvatures @ spreads
            rooms = np.eye(hats.shape[-1]) - hats
            is_alone = np.abs(np.linalg.det(rooms)) < least_room
            rooms[is_alone] = np.eye(hats.shape[-1])
            pulls = np.linalg.solve(rooms, (shares[:, None] * terms.slopes)[..., None])
            steps = np.where(is_alone, np.nan, (pulls.mT @ spreads @ pulls)[:, 0, 0])
            found[:, places[rows]] = np.trace(hats, axis1=1, axis2=2), steps / unit
        return cls(*found)
