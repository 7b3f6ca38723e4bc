"""A frozen speech encoder's frames (for RECA-PD) and pooled layers (for the probe), in one pass."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from asd_pd_assets.compute.gpus import get_device
from asd_pd_assets.compute.task import Arrays
from asd_pd_assets.speech.data.audio import SAMPLE_RATE, Samples, load_audio
from asd_pd_assets.speech.models.checkpoints import Checkpoint
from asd_pd_assets.speech.training.determinism import enable_determinism

if TYPE_CHECKING:
    from torch import Tensor

FRAMES_PER_SECOND = 50


def extract_features(
    path: Path, checkpoint: Checkpoint, encoder_layer: int | None, crop_seconds: float, precision: str
) -> Arrays:
    """Encode the audio file `path` with the first `encoder_layer` blocks of `checkpoint`; None for all.

    `frames` (time, width) is the last block's output, truncated to `crop_seconds`.
    `pooled` (block, width) is each block's mean over time.
    """
    import torch

    samples = load_audio(path)
    seconds = len(samples) / SAMPLE_RATE
    if seconds > 60:  # The authors' release encodes such audio in chunks, and keeps only the first.
        samples = np.array_split(samples, int(seconds // 30))[0]
    with enable_determinism():
        encoder = _load_frozen_encoder(checkpoint, encoder_layer, get_device(), precision)
        with torch.inference_mode(), torch.autocast(get_device(), torch.bfloat16, precision == "bfloat16"):
            states = _encode_samples(encoder, samples).float()
    return {
        "frames": states[-1, : round(crop_seconds * FRAMES_PER_SECOND)].cpu().numpy(),
        "pooled": states.mean(dim=1).cpu().numpy(),
    }


def _encode_samples(encoder: Any, samples: Samples) -> Tensor:
    """Return each block's output, as (block, time, width)."""
    import torch

    from asd_pd_assets.speech.models import pretrained

    if encoder.config.model_type == pretrained.WHISPER:
        return pretrained.compute_whisper_states(encoder, samples, SAMPLE_RATE)
    waveform = torch.from_numpy(pretrained.standardize_waveform(samples))[None].to(encoder.device)
    return torch.cat(pretrained.compute_hidden_states(encoder, waveform)[1:])


@lru_cache(maxsize=1)
def _load_frozen_encoder(checkpoint: Checkpoint, block_count: int | None, device: str, precision: str) -> Any:
    import torch
    from torch.nn.utils import parametrize

    from asd_pd_assets.speech.models.pretrained import ENCODER_TYPES, WHISPER, load_encoder

    encoder = load_encoder(checkpoint, block_count, (*ENCODER_TYPES, WHISPER)).to(device)
    # The positional convolution would otherwise normalize its weights again for every recording.
    for module in list(encoder.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")
    if (device, precision) == ("cpu", "float32") and torch.backends.mkldnn.is_available():
        # An input in oneDNN's layout dispatches the matmul to oneDNN, twice as fast as MKL on AMD CPUs.
        for module in encoder.modules():
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda _, inputs: inputs[0].to_mkldnn())
                module.register_forward_hook(lambda _, inputs, output: output.to_dense())
    return encoder
