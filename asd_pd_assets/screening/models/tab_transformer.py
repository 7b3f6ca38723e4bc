"""TabTransformer: a post-norm encoder, and an MLP over every column's token."""

import numpy as np
from torch import Tensor

from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.deep.encoder import Transformer, apply_linear, initialize_linear
from asd_pd_assets.screening.models.deep.model import DeepModel
from asd_pd_assets.screening.models.deep.network import Weights

_HEAD_WIDTH = 64


class TabTransformerNetwork(Transformer):
    has_cls_token = False

    def initialize_weights(self, column_count: int, seed: int) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        return {
            **self.initialize_encoder(rng, column_count),
            **initialize_linear(rng, "hidden", self.width * column_count, _HEAD_WIDTH),
            **initialize_linear(rng, "output", _HEAD_WIDTH, 1),
        }

    def apply_head(self, weights: Weights, hidden: Tensor, row_count: int) -> Tensor:
        rows = hidden.unflatten(1, (-1, row_count)).permute(0, 2, 3, 1).flatten(2)
        return apply_linear(weights, "hidden", rows)


class TabTransformer(DeepModel):
    architecture = TabTransformerNetwork
