"""InceptionPD and RECA-PD as the authors' release computes them: baselines for timings and tests."""

import math

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from asd_pd_assets.speech.models.inception_pd import DenseHead, InceptionPd
from asd_pd_assets.speech.models.reca_pd import GROUP_SIZES, CrossAttention, RecaPd, RecaPdDataset


class BackboneAndHead(DenseHead):
    """Runs the frozen backbone in every forward pass."""

    def __init__(self, backbone):
        super().__init__(backbone.num_features)
        self.frozen = [backbone]  # A list, so that it is not registered as a trainable submodule.

    def forward(self, images):
        with torch.no_grad():
            embeddings = self.frozen[0](torch.stack(images).contiguous(memory_format=torch.channels_last))
        return super().forward(list(embeddings))


def create_literal_inception_pd(backbone, epochs, patience):
    """Return a model that reads `recording["image"]["pixels"]`."""

    class LiteralInceptionPd(InceptionPd):
        def build(self, example):
            return BackboneAndHead(backbone)

        def inputs(self, recordings):
            return [recording["image"]["pixels"] for recording in recordings]

    return LiteralInceptionPd(epochs, patience)


class FullProductAttention(CrossAttention):
    """Pads the batch and projects every frame twice. The mean is masked, as in `CrossAttention`."""

    def forward(self, batch):
        tokens = self.compute_tokens(batch)
        frames = pad_sequence([self.frame_norm(frames.T) for frames, _ in batch], batch_first=True)
        lengths = torch.tensor([frames.shape[1] for frames, _ in batch])
        mask = (torch.arange(frames.shape[1]) < lengths[:, None])[..., None]
        scores = self.query(frames) @ self.key(tokens).mT / math.sqrt(tokens.shape[-1])
        attended = self.output(self.dropout(scores.softmax(dim=-1) * mask) @ tokens)
        logits = self.classifier((attended * mask).sum(dim=1) / lengths[:, None])
        return logits[:, 1] - logits[:, 0]


class FullProductRecaPd(RecaPd):
    def build(self, example):
        return FullProductAttention(example["encoder"]["frames"].shape[1])


def create_literal_reca_pd_class(recordings, directory):
    """Return a model class with the release's I/O: compressed files per sample, a checkpoint per epoch."""
    files = {
        id(recording): [directory / f"{index}_{part}.npz" for part in range(5)]
        for index, recording in enumerate(recordings)
    }
    for recording in recordings:
        groups = np.split(recording["acoustic"]["values"], np.cumsum(GROUP_SIZES)[:-1])
        for path, values in zip(files[id(recording)], [recording["encoder"]["frames"], *groups], strict=True):
            np.savez_compressed(path, data=values)

    class CompressedDataset(list):
        def __getitem__(self, index):
            frames, *groups = (np.load(path)["data"] for path in files[id(super().__getitem__(index))])
            return torch.from_numpy(frames).T, torch.from_numpy(np.concatenate(groups))

    class LiteralRecaPd(FullProductRecaPd):
        def inputs(self, recordings):
            return CompressedDataset(recordings)

        def prepare(self, network, inputs, labels):
            super().prepare(network, RecaPdDataset(inputs), labels)

        def optimiser(self, network, examples):
            self.state = network.state_dict()
            optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.01)
            steps = self.epochs * math.ceil(examples / self.batch_size)
            return optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=4e-4, total_steps=steps)

        def validation_auc(self, labels, scores):
            torch.save(self.state, directory / "checkpoint.pt")
            return super().validation_auc(labels, scores)

    return LiteralRecaPd
