"""A TabPFN v2 checkpoint with random weights, small enough to run the real package in tests."""

from dataclasses import asdict
from pathlib import Path


def save_tiny_tabpfn(directory: Path, seed: int = 0) -> Path:
    import torch
    from tabpfn.architectures.tabpfn_v2 import TabPFNV2Config, get_architecture

    config = TabPFNV2Config(max_num_classes=10, num_buckets=0, emsize=16, nlayers=1, nhead=2)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        weights = get_architecture(config).state_dict()
        # Matrices that start at zero would give every row the same score.
        for tensor in weights.values():
            if tensor.ndim > 1 and not tensor.any():
                tensor.normal_(std=0.3)
    path = directory / "tiny-tabpfn.ckpt"
    torch.save({"state_dict": weights, "config": asdict(config)}, path)
    return path
