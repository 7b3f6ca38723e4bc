"""The encoder frames of a training run in one temporary file, for fast reads in bounded memory."""

import tempfile
import weakref
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Frames = NDArray[np.float32]
MAX_BLOCK_VALUES = 4_000_000  # Values in memory while computing statistics, unless one dimension has more.


class FrameFile:
    """Stores each recording as (width, time), so that a range of dimensions is one contiguous read."""

    def __init__(self, recordings: Iterable[Frames]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._extents: list[tuple[int, int]] = []  # Each recording's byte offset and frame count.
        for frames in recordings:
            frame_count, self.width = frames.shape
            self._extents.append((self._file.tell(), frame_count))
            self._file.write(np.ascontiguousarray(frames.T, np.float32).data)

    def read(self, index: int, dimensions: range | None = None) -> Frames:
        (offset, frame_count), dimensions = self._extents[index], dimensions or range(self.width)
        frames = np.empty((len(dimensions), frame_count), np.float32)
        self._file.seek(offset + dimensions.start * frame_count * frames.itemsize)
        self._file.readinto(frames.data)
        return frames

    def compute_median_and_std(self, indices: Sequence[int]) -> tuple[Frames, Frames]:
        """Return exact statistics per dimension, over all frames of the recordings at `indices`."""
        block_width = max(MAX_BLOCK_VALUES // sum(self._extents[index][1] for index in indices), 1)
        medians, stds = [], []
        for start in range(0, self.width, block_width):
            block = np.hstack(
                [self.read(index, range(self.width)[start : start + block_width]) for index in indices]
            )
            stds.append(block.std(axis=1))
            block.sort(axis=1)  # NumPy's vectorized sort is faster than `np.median`.
            medians.append((block[:, (block.shape[1] - 1) // 2] + block[:, block.shape[1] // 2]) / 2)
        return np.concatenate(medians), np.concatenate(stds)
