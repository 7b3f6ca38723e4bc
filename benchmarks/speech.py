"""Times one task's 25 training runs, features included, against the literal loops of the authors' release.

    python -m benchmarks.speech [SOURCE]    SOURCE as for `asd-pd add speech`; by default 80 synthetic vowels
    python -m benchmarks.speech --scale     peak memory of a run at one and ten times the recordings

Times are CPU seconds on one thread, without imports. This package is measured in full. The literal forms are
measured on a few recordings or epochs, and scaled to the recordings and epochs that this package processed.
"""

import argparse
import json
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")

import numpy as np
import timm  # noqa: F401 (imported here to exclude it from the timings)
import torch
import torchaudio  # noqa: F401
from transformers import Wav2Vec2Model  # noqa: F401

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.compute.task import CachedTaskResult
from asd_pd_assets.defs.refresh import refresh
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.speech.data.audio import load_audio
from asd_pd_assets.speech.features.image import render_spectrogram
from asd_pd_assets.speech.features.waveform import crop_waveform
from asd_pd_assets.speech.models.base import Examples
from asd_pd_assets.speech.models.pretrained import load_encoder, load_image_model, standardize_waveform
from asd_pd_assets.speech.training.config import list_training_configs
from asd_pd_assets.speech.training.fold import FoldTrainer
from asd_pd_assets.speech.training.protocol import train_and_score
from asd_pd_assets.study.sections.speech_training import SpeechTraining
from asd_pd_assets_tests.factories.checkpoints import TINY_ENCODER, save_encoder, save_tiny_checkpoints
from asd_pd_assets_tests.factories.voices import write_corpus
from benchmarks.measuring import measure_cli
from benchmarks.speech_literal import (
    FullProductRecaPd,
    create_literal_inception_pd,
    create_literal_reca_pd_class,
)


def measure_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


class ModelBenchmark:
    """One model's features and training runs, executed in this process and cached as `asd-pd run` does."""

    def __init__(self, name, training, lake, recording_folds, directory):
        config = next(config for config in list_training_configs(training) if config.name == name)
        self.directory = directory
        self.features = config.resolve_model_config().features
        self.stage_seconds = defaultdict(float)  # By feature set, and "training".
        self.run_arguments, self.epoch_counts = [], []  # One element per training run.
        for fold_rows in recording_folds.partition_by("fold"):
            FoldTrainer(
                config=config,
                speakers=lake.table("speakers"),
                recordings=lake.table("recordings"),
                recording_folds=fold_rows,
                run_tasks=lambda tasks: list(map(self.run_task, tasks)),
                resolve_path=lake.resolve_file,
            ).train_models(save_artifact=lambda content, suffix: suffix)
        self.total_seconds = sum(self.stage_seconds.values())
        stages = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in self.stage_seconds.items())
        counts = f"{sum(self.epoch_counts)} epochs in {len(self.epoch_counts)} training runs"
        print(f"{name}: {self.total_seconds:.1f} s ({stages}; {counts})")

    def run_task(self, task):
        result = CachedTaskResult(self.directory / f"{hash_value([task.function, task.arguments])}.npz")
        if result.path.exists():
            return result
        is_training = task.function is train_and_score
        stage = "training" if is_training else task.function.__module__.rpartition(".")[2]
        self.stage_seconds[stage] += measure_seconds(
            lambda: result.write_arrays(task.function(**task.arguments))
        )
        if is_training:
            self.run_arguments.append(task.arguments)
            self.epoch_counts.append(json.loads(str(result["choices"]))["epochs_run"])
        return result

    def print_speedup(self, baseline, seconds):
        print(f"  {baseline}: {seconds:,.0f} s, a speedup of {seconds / self.total_seconds:.1f}", flush=True)


def compare_inception_pd(benchmark, training, paths):
    images = [
        render_spectrogram(crop_waveform(load_audio(path), training.crop_seconds), training.image_size)
        for path in paths[:12]
    ]
    recordings, labels = [{"image": {"pixels": image}} for image in images], np.arange(12) % 2
    train, validation = Examples(recordings[:8], labels[:8]), Examples(recordings[8:], labels[8:])
    model = create_literal_inception_pd(load_image_model(benchmark.features["image"]["checkpoint"]), 1, 1)
    seconds_per_pass = measure_seconds(model.fit, train, validation, 0) / 12
    pass_count = sum(
        epoch_count * (len(run["train"].labels) + len(run["validation"].labels)) + len(run["test"])
        for run, epoch_count in zip(benchmark.run_arguments, benchmark.epoch_counts, strict=True)
    )
    benchmark.print_speedup(f"literal, {pass_count:,} backbone passes", pass_count * seconds_per_pass)


def compare_reca_pd(benchmark, paths):
    train, validation = (benchmark.run_arguments[0][split] for split in ("train", "validation"))

    def estimate_training_seconds(model_class):
        """Extrapolate from runs of 1 and 5 epochs, which separate the fixed cost from the cost per epoch."""
        one_epoch, five_epochs = (
            measure_seconds(model_class(epochs, epochs).fit, train, validation, 0) for epochs in (1, 5)
        )
        per_epoch, counts = (five_epochs - one_epoch) / 4, benchmark.epoch_counts
        return len(counts) * max(one_epoch - per_epoch, 0) + sum(counts) * per_epoch

    encoder = load_encoder(benchmark.features["encoder"]["checkpoint"])
    waveforms = [torch.from_numpy(standardize_waveform(load_audio(path)))[None] for path in paths]
    sample = waveforms[:: len(waveforms) // 10]
    sampled_proportion = sum(map(torch.numel, sample)) / sum(map(torch.numel, waveforms))
    encoder_seconds = sum(measure_seconds(encoder, waveform) for waveform in sample) / sampled_proportion
    literal = create_literal_reca_pd_class([*train.recordings, *validation.recordings], benchmark.directory)
    benchmark.print_speedup(
        "literal", encoder_seconds + benchmark.stage_seconds["acoustic"] + estimate_training_seconds(literal)
    )
    feature_seconds = benchmark.total_seconds - benchmark.stage_seconds["training"]
    benchmark.print_speedup(
        "optimized, but with the full matrix products",
        feature_seconds + estimate_training_seconds(FullProductRecaPd),
    )


def measure_speed(directory, source, training):
    lake = Lake(directory / "lake")
    source = source or write_corpus(directory / "corpus", 80, seconds=(1.5, 5.5))
    measure_cli("add", "speech", "--lake", lake.root, source)
    refresh(lake.root, assets=["speech/recording_folds"])
    folds = lake.table("recording_folds").sort("task", "setting", "fold")
    folds = folds.filter(task=folds["task"][0], setting=folds["setting"][0])
    recordings = lake.table("recordings").filter(task=folds["task"][0])
    paths = list(map(lake.resolve_file, recordings["path"]))
    print(f"{len(paths)} recordings of {recordings['seconds'].to_numpy().mean():.1f} s")
    print(f"Checkpoints: {training.encoder}, {training.image_model}")
    compare_inception_pd(ModelBenchmark("inception_pd", training, lake, folds, directory), training, paths)
    compare_reca_pd(ModelBenchmark("reca_pd", training, lake, folds, directory), paths)


def measure_scaling(directory, speaker_count):
    """The encoder has one block but is as wide as XLS-R, so its frames have their real size."""
    config = TINY_ENCODER | {"hidden_size": 1024, "num_hidden_layers": 1, "num_conv_pos_embedding_groups": 64}
    settings = {
        **save_tiny_checkpoints(directory),
        "encoder": save_encoder(directory / "wide", **config),
        "encoder_layer": 1,
        "image_size": 75,
        "seeds": [42],
        "epochs": 1,
    }
    for take_count in (1, 10):
        lake = directory / f"lake_{take_count}"
        corpus = directory / f"corpus_{take_count}"
        manifest = write_corpus(corpus, speaker_count, takes=take_count, seconds=(4, 6))
        measure_cli("add", "speech", "--lake", lake, manifest)
        for key, value in settings.items():
            measure_cli("set", "--lake", lake, f"speech.{key}", value)
        run = measure_cli("run", "--lake", lake)
        cache_bytes = sum(path.stat().st_size for path in lake.rglob("*.npz"))
        print(
            f"{speaker_count * take_count} recordings: peak {run.gigabytes:.2f} GB in all processes, "
            f"{cache_bytes / 1e9:.2f} GB in the task cache, {run.seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", nargs="?", type=Path)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--speakers", type=int, default=40, help="for --scale")
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--image-model", default="timm/inception_v3.tv_in1k")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if options.scale:
            measure_scaling(Path(temporary_directory), options.speakers)
        else:
            training = SpeechTraining(encoder=options.encoder, image_model=options.image_model)
            measure_speed(Path(temporary_directory), options.source, training)
