"""BDHPD's wavelet details. The transform is linear, so one matrix product transforms all frames."""

import numpy as np
import pywt
import torch
from torch import Tensor, nn

FRAME_LENGTH, FRAME_HOP, LEVEL_COUNT = 400, 320, 5


class WaveletDetails(nn.Module):
    """Maps waveforms (batch, samples) to `db4` details of levels 5 to 1: (batch, frames, 414)."""

    matrix: Tensor

    def __init__(self) -> None:
        super().__init__()
        _, *details = pywt.wavedec(np.eye(FRAME_LENGTH), "db4", mode="symmetric", level=LEVEL_COUNT)
        self.register_buffer("matrix", torch.from_numpy(np.hstack(details)).float(), persistent=False)
        self.width = self.matrix.shape[1]

    def forward(self, waveforms: Tensor) -> Tensor:
        return waveforms.unfold(-1, FRAME_LENGTH, FRAME_HOP) @ self.matrix
