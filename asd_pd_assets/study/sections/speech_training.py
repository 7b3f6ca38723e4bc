"""Which speech models are trained, from which checkpoints, and for how long."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, ValidationInfo, field_validator

from asd_pd_assets.study.sections.base import Identifier, Section

# The settings that take a hub name or a directory.
CHECKPOINT_KEYS = ("speech.encoder", "speech.finetune_encoder", "speech.image_model")
ENCODERS_KEY = "speech.encoders"  # A table of such settings.


def is_checkpoint_key(key: str) -> bool:
    """Return whether the dotted `key` takes a hub name or a directory."""
    return key in CHECKPOINT_KEYS or key.rpartition(".")[0] == ENCODERS_KEY


def _resolve_checkpoint_directory(name: str, info: ValidationInfo) -> str:
    """Return `name` as an absolute path if it is a directory, which distinguishes it from a hub name."""
    if not info.context:
        return name
    directory = info.context["lake"] / Path(name).expanduser()
    return str(directory.resolve()) if name.startswith((".", "~")) or directory.is_dir() else name


CheckpointName = Annotated[
    str, StringConstraints(min_length=1), AfterValidator(_resolve_checkpoint_directory)
]


class Plugin(Section):
    """A user-defined speech model."""

    model: str = Field(
        pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)+$", description="The class's import path, as in `lab.Model`."
    )
    features: tuple[Literal["waveform", "encoder", "image", "acoustic"], ...] = Field(
        ("waveform",), description="The feature sets that the model reads."
    )
    parameters: dict[str, Any] = Field({}, description="Keyword arguments for the class.")
    gpu: bool = Field(
        False, description="Whether each training run gets a GPU of its own, where there is one."
    )


class SpeechTraining(Section):
    models: tuple[Identifier, ...] | None = Field(
        None, description="The models in the study; all when unset. The controls always run."
    )
    plugins: dict[Identifier, Plugin] = Field(
        {}, description='Your own models, as in {mine = {model = "lab.Model", features = ["encoder"]}}.'
    )
    encoder: CheckpointName = Field(
        "facebook/wav2vec2-xls-r-300m",
        description="The frozen encoder of reca_pd and ssl_probe: a hub name, name@revision or a directory.",
    )
    encoders: dict[Identifier, CheckpointName] = Field(
        {},
        description='Further frozen encoders, each a model like ssl_probe: {tiny = "openai/whisper-tiny"}.',
    )
    finetune_encoder: CheckpointName = Field(
        "microsoft/wavlm-base", description="The encoder that bdhpd fine-tunes: a hub name or a directory."
    )
    image_model: CheckpointName = Field(
        "timm/inception_v3.tf_in1k",
        description="The frozen timm model of inception_pd: a hub name or a directory.",
    )
    encoder_layer: int = Field(
        8, ge=1, le=48, description="The block that reca_pd reads; ssl_probe chooses among those up to it."
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32",
        description="The floating-point type of the frozen networks; bfloat16 changes some decisions.",
    )
    finetune_precision: Literal["float32", "bfloat16"] = Field(
        "float32",
        description="The floating-point type in which bdhpd's encoder trains; it scores in float32.",
    )
    crop_seconds: float = Field(
        10.0, ge=0.25, le=30, description="The duration of a network's input, in seconds."
    )
    image_size: int = Field(600, ge=75, le=2000, description="The side of a spectrogram image, in pixels.")
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(
        (42, 43, 44, 45, 46), min_length=1, max_length=100, description="One training run per seed."
    )
    epochs: int = Field(20, ge=1, le=1000, description="The maximum number of training epochs.")
    patience: int = Field(5, ge=1, description="Epochs without a gain in validation AUC before stopping.")
    keep_weights: Literal["main", "first_fold", "all", "none"] = Field(
        "main",
        description="Which models are stored: `main` is the first seed of the main setting, and "
        "`first_fold` is that of fold 1 only.",
    )

    def get_settings(self) -> dict[str, Any]:
        """Return the fields by name, and each entry of `encoders` under `encoders.NAME`."""
        return dict(self) | {f"encoders.{name}": value for name, value in self.encoders.items()}

    @field_validator("seeds")
    @classmethod
    def _validate_distinct_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError(f"each seed must be listed once, but got {list(seeds)}")
        return seeds
