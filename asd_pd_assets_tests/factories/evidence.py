"""Speech studies in which the cause of the class difference is known, run without a lake."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import soundfile

from asd_pd_assets.lake.tables.core import MODELS, PREDICTIONS
from asd_pd_assets.speech.folds.assignment import assign_folds
from asd_pd_assets.speech.training.config import list_training_configs
from asd_pd_assets.speech.training.fold import FoldTrainer
from asd_pd_assets.study.sections.speech_training import SpeechTraining
from asd_pd_assets_tests.factories.voices import RATE, generate_voice


def run_tasks(tasks):
    return [task.function(**task.arguments) for task in tasks]


def generate_vowel(rng, seconds=1.0, *, pitch=120.0, breathiness=0.01):
    """Return a sustained vowel with the small random changes of pitch and loudness that a voice has."""
    knots = np.arange(0, seconds + 0.02, 0.02)
    pitches, levels = 1 + rng.normal(0, [[0.003], [0.02]], (2, len(knots)))
    voice = generate_voice(
        seconds,
        pitch=lambda time: pitch * np.interp(time, knots, pitches),
        loudness=lambda time: np.interp(time, knots, levels),
    )
    return voice + rng.normal(0, breathiness, len(voice)).astype(np.float32)


def generate_recording(rng, cause, label, age=60):
    """Return a vowel between two silences. `cause` is what differs: "hum", "voice" or "age"."""
    severity = {"hum": 0, "voice": label, "age": (age - 40) / 40}[cause]
    breathiness = rng.uniform(0.005, 0.02) + 0.04 * max(severity, 0)
    # An impaired voice is also quieter and starts later, which the silence control must not hear.
    voice = generate_vowel(rng, 0.6, pitch=rng.uniform(100, 220), breathiness=breathiness) / 2**severity
    samples = np.pad(voice, (round(RATE * (0.25 + 0.3 * max(severity, 0))), RATE // 10))
    samples += rng.normal(0, rng.uniform(0.0005, 0.002), len(samples))
    if cause == "hum" and label:
        samples += rng.uniform(0.001, 0.003) * np.sin(2 * np.pi * 50 * np.arange(len(samples)) / RATE)
    return samples


def create_speakers(rng, count, *, age_gap=0, corpora=("north",)):
    """Return rows of `speakers`. Patients are older by `age_gap` years, and age has a deviation of 10."""
    indices = np.arange(count)
    return pl.DataFrame(
        {
            "subject": [f"s{index:03}" for index in indices],
            "corpus": np.array(corpora)[indices // 2 % len(corpora)],
            "label": indices % 2,
            "sex": rng.choice(["female", "male"], count),
            "age": (rng.normal(55, 10, count) + age_gap * (indices % 2)).round(),
        }
    ).with_columns(stage=pl.lit(None, pl.Float64), years=pl.lit(None, pl.Float64), early=False, private=False)


def create_recordings(speakers, takes=1):
    rows = speakers.select("subject", "corpus", "label").join(
        pl.DataFrame({"take": range(takes)}), how="cross", maintain_order="left_right"
    )
    name = pl.format("{}_{}.wav", "subject", "take")
    return rows.with_columns(item=name, path=name, digest=name).drop("take")


def write_study(directory, cause, speaker_count, *, seed=0, corpora=("north",)):
    """Write `manifest.csv` and one recording per speaker. Returns `speakers` and `recordings`."""
    rng = np.random.default_rng(seed)
    speakers = create_speakers(rng, speaker_count, age_gap=15 * (cause == "age"), corpora=corpora)
    recordings = create_recordings(speakers)
    directory.mkdir(parents=True, exist_ok=True)
    for path, label, age in zip(recordings["path"], speakers["label"], speakers["age"], strict=True):
        soundfile.write(directory / path, generate_recording(rng, cause, label, age), RATE)
    manifest = speakers.select("corpus", "label", "sex", "age", speaker="subject", task=pl.lit("vowel"))
    manifest.with_columns(path=recordings["path"]).write_csv(directory / "manifest.csv")
    return speakers, recordings


def simulate_features(rng, speakers, recordings, *, label_effect=0.0, age_effect=0.0):
    """Return each item's `acoustic` and `encoder` sets. Five of 20 features shift, by these deviations."""
    shifts = label_effect * speakers["label"].to_numpy() + age_effect * speakers["age"].to_numpy() / 10
    voices = rng.normal(size=(len(speakers), 3, 20))
    voices[:, 1, :5] += shifts[:, None]
    by_subject = dict(zip(speakers["subject"], voices, strict=True))
    pooled = {
        item: by_subject[subject] + rng.normal(0, 0.3, (3, 20))
        for item, subject in recordings["item", "subject"].rows()
    }
    return {
        item: {"acoustic": {"values": blocks[1]}, "encoder": {"pooled": blocks}}
        for item, blocks in pooled.items()
    }


@dataclass
class SimulatedStudy:
    """One task's folds. `features` replaces the extraction from the audio in `directory`."""

    speakers: pl.DataFrame
    recordings: pl.DataFrame
    features: dict | None = None
    directory: Path = Path()

    def __post_init__(self):
        folds = assign_folds("vowel", self.speakers, self.recordings, settings=["all_stage"], seed=0)
        self.folds, self._results = folds.recordings.partition_by("fold"), {}

    def _run_tasks(self, tasks):
        """Run `tasks`, but extract each file's features only once."""
        for task in tasks:
            key = (task.function, task.arguments.get("path"))
            if key not in self._results or key[1] is None:
                self._results[key] = task.function(**task.arguments)
            yield self._results[key]

    def create_trainer(self, model, recording_folds):
        config = next(
            item
            for item in list_training_configs(SpeechTraining(seeds=[0], keep_weights="none"))
            if item.name == model
        )
        trainer = FoldTrainer(
            config=replace(config, feature_settings={name: {} for name in config.feature_settings}),
            speakers=self.speakers,
            recordings=self.recordings,
            recording_folds=recording_folds,
            run_tasks=lambda tasks: list(self._run_tasks(tasks)),
            resolve_path=self.directory.joinpath,
        )
        if self.features and not config.spec.is_control:
            vars(trainer)["inputs"] = {
                item: {name: sets[name] for name in config.feature_settings}
                for item, sets in self.features.items()
            }
        return trainer

    def create_trainers(self, model):
        return [self.create_trainer(model, rows) for rows in self.folds]

    def train_models(self, *names):
        """Return the tables `models` and `predictions`."""
        models, predictions = [], []
        for name in names:
            for fold, trainer in enumerate(self.create_trainers(name), 1):
                keys = {"benchmark": "speech", "task": "vowel", "model": name, "fold": fold}
                model_rows, prediction_rows = trainer.train_models(lambda content, suffix: "")
                models.append(MODELS.conform_frame(model_rows, keys))
                predictions.append(PREDICTIONS.conform_frame(prediction_rows, keys))
        return pl.concat(models), pl.concat(predictions)


def simulate_study(seed, speaker_count=80, *, age_gap=0, takes=1, corpora=("north",), **effects):
    rng = np.random.default_rng(seed)
    speakers = create_speakers(rng, speaker_count, age_gap=age_gap, corpora=corpora)
    recordings = create_recordings(speakers, takes)
    return SimulatedStudy(speakers, recordings, simulate_features(rng, speakers, recordings, **effects))
