"""pytorch-tabnet's network. The library initialises, scores and explains it.

It trains in a stacked form, because torch.func cannot vectorize the library's entmax.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_tabnet.sparsemax import entmax15
from pytorch_tabnet.tab_network import TabNetNoEmbeddings
from torch import Tensor
from torch.nn import functional

from asd_pd_assets.screening.models.arrays import Array
from asd_pd_assets.screening.models.base import Matrix, Scores
from asd_pd_assets.screening.models.deep.ghost_norm import GhostNorm, apply_running_norm
from asd_pd_assets.screening.models.deep.model import DeepModel, Scorer
from asd_pd_assets.screening.models.deep.network import Network, TrainingOutput, Weights

_LOG_EPSILON = 1e-15
_INPUT_NORM = "encoder.initial_bn"
_SCALED_WEIGHTS = re.compile(r"encoder\.att_transformers\.\d+\.bn\.bn\.weight|final_mapping\.weight")


@dataclass(frozen=True, kw_only=True)
class TabNetNetwork(Network):
    """Weights have the library's names, and the field defaults train as the library does."""

    width: int
    steps: int
    virtual_batch_size: int
    n_shared: int = 2
    n_independent: int = 2
    gamma: float = 1.3
    momentum: float = 0.02
    input_momentum: float = 0.01
    lambda_sparse: float = 1e-3
    clip_value: float = 1
    # Multiplies the initial weights in _SCALED_WEIGHTS. Near 0, masks start uniform and scores near 0.5.
    initial_scale: float = 1

    has_batch_statistics: ClassVar[bool] = True

    def create_torch_module(self, column_count: int, seed: int = 0) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return TabNetNoEmbeddings(
                column_count,
                2,
                n_d=self.width,
                n_a=self.width,
                n_steps=self.steps,
                gamma=self.gamma,
                n_independent=self.n_independent,
                n_shared=self.n_shared,
                virtual_batch_size=self.virtual_batch_size,
                momentum=self.momentum,
                mask_type="entmax",
            )

    def initialize_weights(self, column_count: int, seed: int) -> dict[str, Array]:
        tensors = get_module_tensors(self.create_torch_module(column_count, seed))
        return {
            name: tensor.detach().numpy() * (self.initial_scale if _SCALED_WEIGHTS.fullmatch(name) else 1)
            for name, tensor in tensors.items()
        }

    def count_dropout_units(self, column_count: int) -> int:
        return self.width

    def count_row_entries(self, column_count: int) -> int:
        return max(column_count, 4 * self.width)

    def compute_logits(self, weights: Weights, x: Tensor, masks: Tensor | None = None) -> Tensor:
        normalize = partial(apply_running_norm, weights)
        return self._apply_steps(weights, normalize(_INPUT_NORM, x), masks, normalize)[0]

    def compute_training_output(self, weights: Weights, x: Tensor, masks: Tensor) -> TrainingOutput:
        row_count = x.shape[2]
        input_norm = GhostNorm(weights, row_count, row_count, self.input_momentum)
        ghost_norm = GhostNorm(weights, row_count, self.virtual_batch_size, self.momentum)
        logits, step_masks = self._apply_steps(weights, input_norm(_INPUT_NORM, x), masks, ghost_norm)
        attention = torch.cat(step_masks, dim=1)
        negative_entropy = (attention * (attention + _LOG_EPSILON).log()).sum()
        penalty = negative_entropy * (-self.lambda_sparse / (self.steps * row_count))
        return TrainingOutput(
            logits, penalty, input_norm.update_statistics() | ghost_norm.update_statistics()
        )

    def _apply_steps(
        self, weights: Weights, x: Tensor, masks: Tensor | None, normalize: Callable[[str, Tensor], Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the logits for the normalised input `x`, and each step's mask over the columns."""

        def apply_unit(name: str, linear_name: str, values: Tensor) -> Tensor:
            return normalize(f"{name}.bn.bn", torch.bmm(weights[f"{linear_name}.weight"], values))

        def transform_features(name: str, values: Tensor) -> tuple[Tensor, ...]:
            """Return the step's decision features and its attention features."""
            shared = "encoder.initial_splitter.shared.shared_layers"
            independent = [f"{name}.specifics.glu_layers.{index}" for index in range(self.n_independent)]
            first, *others = [
                *((f"{name}.shared.glu_layers.{i}", f"{shared}.{i}") for i in range(self.n_shared)),
                *((unit, f"{unit}.fc") for unit in independent),
            ]
            values = functional.glu(apply_unit(*first, values), 1)
            for names in others:
                values = (values + functional.glu(apply_unit(*names, values), 1)) * 0.5**0.5
            return values.chunk(2, dim=1)

        _, attention = transform_features("encoder.initial_splitter", x)
        prior, decisions, step_masks = torch.ones_like(x), [], []
        for step in range(self.steps):
            name = f"encoder.att_transformers.{step}"
            scores = apply_unit(name, f"{name}.fc", attention) * prior
            scores.detach().nan_to_num_()  # In entmax, one diverged member would raise an index error.
            step_masks.append(mask := entmax15(scores, 1))
            prior = prior * (self.gamma - mask)
            decision, attention = transform_features(f"encoder.feat_transformers.{step}", mask * x)
            decisions.append(decision)
        decision = torch.stack(decisions, dim=1).relu().sum(1)
        output = torch.bmm(weights["final_mapping.weight"], decision if masks is None else decision * masks)
        negative, positive = output.unbind(1)
        return positive - negative, step_masks


def get_module_tensors(module: Any) -> dict[str, Tensor]:
    """Return `module`'s weights and running statistics, each shared one once."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {name: tensor for name, tensor in tensors if name.startswith(("encoder", "final")) and tensor.ndim}


class TabNet(DeepModel):
    architecture = TabNetNetwork

    def _load_module(self) -> Any:
        column_count = len(self.arrays[f"{_INPUT_NORM}.weight"])
        module = TabNetNetwork(**self.parameters).create_torch_module(column_count).double().eval()
        module.encoder.group_attention_matrix = module.encoder.group_attention_matrix.double()
        for name, tensor in get_module_tensors(module).items():
            tensor.detach().copy_(torch.tensor(self.arrays[name]))
        return module

    def build_scorer(self) -> Scorer:
        return partial(_score_with_module, self._load_module())

    @torch.no_grad()
    def compute_importance(self, x: Matrix) -> Scores:
        explanation, _ = self._load_module().forward_masks(torch.tensor(np.ascontiguousarray(x, float)))
        return np.asarray(explanation.mean(0))


def _score_with_module(module: Any, x: Tensor, masks: Tensor | None) -> Tensor:
    decision = sum(module.encoder(x)[0])
    negative, positive = module.final_mapping(decision if masks is None else decision * masks.T).unbind(1)
    return positive - negative
