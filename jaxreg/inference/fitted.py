"""What a fit holds. `Fit` adds the methods that people call."""

import dataclasses

from jaxreg.inference.inference import Inference
from jaxreg.models.predictor import Predictor
from jaxreg.solving.result import Result


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fitted(Result, Predictor):
    #: The number of independent columns, not counting the intercept. None if not computed.
    rank: int | None
    #: How many rows were fitted, and how many were dropped for missing values.
    rows: int
    dropped: int
    l2: float
    l1: float
    inference: Inference = dataclasses.field(repr=False)
