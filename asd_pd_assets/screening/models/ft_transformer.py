"""FT-Transformer: a pre-norm encoder, and a head on a CLS token."""

import numpy as np
from torch import Tensor

from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.deep.encoder import (
    Transformer,
    apply_layer_norm,
    initialize_linear,
    initialize_norm,
)
from asd_pd_assets.screening.models.deep.model import DeepModel
from asd_pd_assets.screening.models.deep.network import Weights


class FtTransformerNetwork(Transformer):
    has_cls_token = True

    def initialize_weights(self, column_count: int, seed: int) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        return {
            **self.initialize_encoder(rng, column_count),
            **initialize_norm("norm", self.width),
            **initialize_linear(rng, "output", self.width, 1),
        }

    def apply_head(self, weights: Weights, hidden: Tensor, row_count: int) -> Tensor:
        return apply_layer_norm(weights, "norm", hidden)


class FtTransformer(DeepModel):
    architecture = FtTransformerNetwork
