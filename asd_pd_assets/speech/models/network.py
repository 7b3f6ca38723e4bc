"""The benchmark's training loop, shared by the three networks and available to plug-ins."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from asd_pd_assets.compute.gpus import get_device
from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.evaluation.metrics import compute_roc_auc
from asd_pd_assets.speech.models.base import Examples, Fitted, Recording, Scores
from asd_pd_assets.speech.training.determinism import enable_determinism


@dataclass(frozen=True)
class NetworkModel(ABC):
    """A `SpeechModel` that trains a torch network with early stopping on validation AUC.

    The weights of the earliest epoch with the highest AUC are retained. A subclass sets `batch_size` and
    implements `build`, `inputs` and `optimiser`.

    Args:
        epochs: The maximum number of epochs.
        patience: The number of epochs without a strict improvement after which training stops.
    """

    epochs: int
    patience: int

    batch_size: ClassVar[int]
    grace_epochs: ClassVar[int] = 0  # The number of initial epochs that early stopping ignores.
    # Whether `state_dict` has every tensor of the network, so that `restore` need not initialize any.
    has_complete_state: ClassVar[bool] = False

    @abstractmethod
    def build(self, example: Recording) -> nn.Module:
        """Return an untrained network that maps a list of elements of `inputs` to one logit each.

        Args:
            example: A recording, from which to read the feature shapes.
        """

    @abstractmethod
    def inputs(self, recordings: Sequence[Recording]) -> Sequence[Any]:
        """Return one network input per recording.

        Args:
            recordings: The training set, the validation set, or the recordings to score.
        """

    @abstractmethod
    def optimiser(self, network: nn.Module, examples: int) -> tuple[Optimizer, LRScheduler | None]:
        """Return the optimizer, and a scheduler that is stepped after every batch, or None.

        Args:
            network: The network, already on its device.
            examples: The number of training recordings.
        """

    def prepare(self, network: Any, inputs: Any, labels: NDArray[np.int64]) -> None:  # noqa: B027 (optional)
        """Fit the state that gradient descent does not, such as normalization statistics.

        Args:
            network: The untrained network, to be modified in place.
            inputs: The result of `inputs` for the training set.
            labels: The training labels.
        """

    def epoch_order(self, labels: Tensor) -> Tensor:
        """Return the indices of the training examples for one epoch; by default a random permutation.

        Args:
            labels: The training labels.
        """
        return torch.randperm(len(labels))

    def loss(self, network: Any, batch: list[Any], labels: Tensor) -> Tensor:
        """Return the scalar loss of one batch; by default binary cross-entropy.

        Args:
            network: The network, in training mode.
            batch: Elements of `inputs`.
            labels: The labels of `batch`, on the network's device.
        """
        return nn.functional.binary_cross_entropy_with_logits(network(batch), labels.float())

    def validation_auc(self, labels: NDArray[np.int64], scores: Scores) -> float:
        """Return the metric that selects the epoch, or NaN if it is undefined.

        Args:
            labels: The validation labels.
            scores: The predicted probabilities of label 1.
        """
        return compute_roc_auc(labels, scores)

    def fit(self, train: Examples, validation: Examples, seed: int) -> Fitted:
        """Implement `SpeechModel.fit`.

        The result's `choices` are `epoch`, `epochs_run`, and the learning curve: `training_loss` and
        `validation_auc`, with one value per epoch.
        """
        with enable_determinism(seed):
            network = self.build(train.recordings[0])
            inputs, validation_inputs = self.inputs(train.recordings), self.inputs(validation.recordings)
            self.prepare(network, inputs, train.labels)
            optimizer, scheduler = self.optimiser(network.to(get_device()), len(inputs))
            labels = torch.tensor(train.labels)
            aucs: list[float] = []
            losses: list[float] = []
            while len(aucs) < self.epochs and not should_stop_early(aucs[self.grace_epochs :], self.patience):
                losses.append(self._train_epoch(network, inputs, labels, optimizer, scheduler))
                scores = _predict_scores(network, validation_inputs, self.batch_size)
                aucs.append(self.validation_auc(validation.labels, scores))
                if find_best_epoch(aucs) == len(aucs):
                    best_state = {
                        name: value.to("cpu", copy=True) for name, value in network.state_dict().items()
                    }
        choices = {
            "epoch": find_best_epoch(aucs),
            "epochs_run": len(aucs),
            "training_loss": _round_for_json(losses),
            "validation_auc": _round_for_json(aucs),
        }
        return Fitted({name: value.numpy() for name, value in best_state.items()}, choices)

    def _train_epoch(
        self,
        network: nn.Module,
        inputs: Sequence[Any],
        labels: Tensor,
        optimizer: Optimizer,
        scheduler: LRScheduler | None,
    ) -> float:
        """Train for one epoch, and return the mean of the batch losses, weighted by batch size."""
        network.train()
        order, weighted_losses = self.epoch_order(labels), []
        for indices in order.split(self.batch_size):
            optimizer.zero_grad()
            loss = self.loss(network, _select_batch(inputs, indices), labels[indices].to(get_device()))
            loss.backward()
            optimizer.step()
            if scheduler:
                scheduler.step()
            weighted_losses.append(loss.detach() * len(indices))
        return torch.stack(weighted_losses).sum().item() / len(order)

    def score(self, weights: Arrays, recordings: Sequence[Recording]) -> Scores:
        """Implement `SpeechModel.score`."""
        with enable_determinism():
            network = self.restore(weights, recordings[0])
            # With batches of one, not even rounding depends on the other recordings.
            return _predict_scores(network, self.inputs(recordings), batch_size=1)

    def restore(self, weights: Arrays, example: Recording) -> nn.Module:
        """Return the trained network on its device, in evaluation mode.

        Args:
            weights: `Fitted.weights`.
            example: A recording, passed to `build`.
        """
        if self.has_complete_state:
            with torch.device("meta"):
                network = self.build(example)
            network.to_empty(device="cpu")
        else:
            network = self.build(example)
        network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        return network.to(get_device()).eval()


def find_best_epoch(aucs: Sequence[float]) -> int:
    """Return the first epoch (1-based) with the highest AUC, or the last if any is NaN, as with one class."""
    return len(aucs) if np.isnan(aucs).any() else int(np.argmax(aucs)) + 1


def should_stop_early(aucs: Sequence[float], patience: int) -> bool:
    return bool(aucs) and len(aucs) - find_best_epoch(aucs) >= patience


def _round_for_json(values: Sequence[float]) -> list[float | None]:
    return [round(float(value), 4) if np.isfinite(value) else None for value in values]


def _select_batch(inputs: Sequence[Any], indices: Tensor) -> list[Any]:
    return [inputs[index] for index in indices.tolist()]


@torch.no_grad()
def _predict_scores(network: nn.Module, inputs: Sequence[Any], batch_size: int) -> Scores:
    network.eval()
    batches = torch.arange(len(inputs)).split(batch_size)
    # In float64, because a float32 sigmoid rounds every logit above 17 to 1.
    scores = [network(_select_batch(inputs, indices)).double().sigmoid() for indices in batches]
    return torch.cat(scores).cpu().numpy()
