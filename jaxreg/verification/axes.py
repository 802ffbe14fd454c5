"""The directions along which derivatives are compared: coordinates, or random mixes of them."""

import dataclasses
import functools

import numpy as np
from scipy.sparse import csr_array

#: Up to this many parameters, every entry is checked on its own.
MAX_SINGLE_AXES = 64

_BANDS = 4
_NARROWEST_BAND = np.log(1e3)


@dataclasses.dataclass(frozen=True)
class Axes:
    """Directions that share no coordinate. Each moves its coordinates by their `scales`."""

    scales: np.ndarray
    #: Each coordinate's axis, or `number` if it is in none.
    labels: np.ndarray
    number: int

    @classmethod
    def of(cls, scales: np.ndarray, coordinates: np.ndarray, most: int) -> "Axes":
        """`coordinates` shared evenly among at most `most` axes."""
        number = min(most, len(coordinates))
        labels = np.full(len(scales), number)
        labels[coordinates] = np.arange(len(coordinates)) * number // len(coordinates)
        return cls(scales, labels, number)

    @classmethod
    def alike(cls, scales: np.ndarray, slopes: np.ndarray) -> "Axes":
        """A few axes, each of coordinates alike in size and slope, so that none hides another."""
        kinds, labels = np.unique(_band(scales) * _BANDS + _band(slopes), return_inverse=True)
        return cls(scales, labels, len(kinds))

    @property
    def are_single(self) -> bool:
        return self.number == len(self.scales)

    @classmethod
    def single(cls, scales: np.ndarray) -> "Axes":
        return cls(scales, np.arange(len(scales)), len(scales))

    def members(self, axis: int) -> np.ndarray:
        return np.flatnonzero(self.labels == axis)

    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels)[: self.number]

    @functools.cached_property
    def directions(self) -> list[np.ndarray]:
        return [np.where(self.labels == axis, self.scales, 0) for axis in range(self.number)]

    def project(self, vector: np.ndarray) -> np.ndarray:
        """The product of `vector` with each direction. A NaN spoils only its own axis."""
        return self._matrix @ vector

    @functools.cached_property
    def _matrix(self) -> csr_array:
        used = np.flatnonzero(self.labels < self.number)
        shape = self.number, len(self.scales)
        return csr_array((self.scales[used], (self.labels[used], used)), shape)


def _band(values: np.ndarray) -> np.ndarray:
    """Each value's place among a few bands of magnitude, the largest first."""
    logs = np.log(np.abs(values))
    usable = np.isfinite(logs)
    if not usable.any():
        return np.zeros(len(values), int)
    width = max(np.ptp(logs[usable]) / _BANDS, _NARROWEST_BAND)
    return np.fmin((logs[usable].max() - logs) / width, _BANDS - 1).clip(0).astype(int)
