"""The speech benchmark's frozen features, and RECA-PD's explanation."""

from asd_pd_assets.lake.schema import INTEGER, NUMBER, RESULT_KEYS, SCREENING_KEYS, TASK, TEXT, Column, Table
from asd_pd_assets.lake.tables.core import SUBJECT

_ITEM = Column("item", TEXT, "The recording. Joins to `recordings`.")
_GROUP = Column("feature_group", TEXT, "`articulation`, `glottal`, `phonation` or `prosody`.")

FROZEN_FEATURES = Table(
    "frozen_features",
    "One row per recording and pretrained network. The arrays themselves stay in the task cache.",
    (
        TASK,
        _ITEM,
        Column("feature_set", TEXT, "`encoder` or `image`."),
        Column("checkpoint", TEXT, "The network's weights, as name@revision."),
        Column("precision", TEXT, "`float32` or `bfloat16`."),
        Column("cache_key", TEXT, "The name of the arrays' `.npz` file in the task cache."),
    ),
    key=("item", "feature_set"),
)

ACOUSTIC_FEATURES = Table(
    "acoustic_features",
    "One row per recording and each of the 35 acoustic features.",
    (
        TASK,
        SUBJECT,
        _ITEM,
        _GROUP,
        Column("feature", TEXT, "The feature's name, such as `jitter`."),
        Column("value", NUMBER, "Its value; 0 where the recording leaves it undefined."),
    ),
    key=("item", "feature_group", "feature"),
)

ATTENTION = Table(
    "attention",
    "One row per test recording and feature group: RECA-PD's attention to the group.",
    (
        *RESULT_KEYS,
        SUBJECT,
        _ITEM,
        Column("label", INTEGER, "1 for a patient, 0 for a control."),
        _GROUP,
        Column("attention", NUMBER, "The group's mean weight over the frames. The four groups sum to 1."),
    ),
    key=(*RESULT_KEYS, "item", "feature_group"),
    optional=SCREENING_KEYS,
)
