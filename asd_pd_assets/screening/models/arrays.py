"""The base class of models whose fitted state is a set of named arrays."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from asd_pd_assets.screening.models.base import Parameters, ScreeningModel

Array = NDArray[Any]


class ArrayModel(ScreeningModel):
    """A model whose `fit` sets `arrays`, which are stored as safetensors."""

    arrays: dict[str, Array]

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], parameters: Parameters) -> Self:
        model = cls(parameters)
        model.arrays = arrays
        return model

    def to_bytes(self) -> bytes:
        return save({name: np.asarray(array, order="C") for name, array in self.arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes, parameters: Parameters) -> Self:
        return cls.from_arrays(load(content), parameters)
