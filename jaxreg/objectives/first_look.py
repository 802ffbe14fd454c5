"""The pass that checks a tall X for NaN, and what it prepares for the fit on the way."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.matrices.storage import Storage
from jaxreg.objectives.linear import LinearObjective
from jaxreg.objectives.opening import Opening
from jaxreg.objectives.sampling import sample_of, unusualness

# A quadratic loss takes no Hessian from its sample, only the rough size of the rows' terms.
_EVEN_SAMPLE_SIZE = 4096


class FirstLook(NamedTuple):
    """The default is for an X that was too small to need one."""

    shows_finite: bool = False
    sample_size: int = 0
    #: For each row, if the sample is to favour those that stand out.
    unusualness: Any = None
    opening: Opening | None = None

    @classmethod
    def of(
        cls, objective: LinearObjective, start: Any, storage: Storage, y: Any, size: int
    ) -> "FirstLook":
        """`size` is that of a sample whose Hessian is to stand in for all the rows'."""
        if (opening := Opening.of(objective, start)) is not None:
            is_finite = bool(np.isfinite(opening.gram).all())
            return cls(is_finite, min(size, _EVEN_SAMPLE_SIZE), opening=opening)
        picks, pilot = storage.pilot()
        targets = np.asarray(y[picks], objective.rows.targets.dtype)
        unusual, is_finite = unusualness(objective, start, pilot, targets)
        return cls(is_finite, size, unusual)

    def sample(self, objective: LinearObjective) -> dict[str, Any] | None:
        """The `matrix` and `rows` of a representative sample, if there are enough to gain by it."""
        if not self.sample_size:
            return None
        is_even = self.unusualness is None
        unusual = np.ones(objective.matrix.rows) if is_even else self.unusualness
        return sample_of(objective, unusual, self.sample_size)
