from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest

from asd_pd_assets.errors import SkippedError
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets.screening.training.config import TrainingConfig
from asd_pd_assets.screening.training.limits import require_supported_shape


@pytest.mark.parametrize(
    ("model", "shape", "kind", "message"),
    [
        ("tabpfn", (10_000, 1), "continuous", None),
        ("tabpfn", (10_001, 1), "continuous", "at most 10,000 training rows, but has 10,001"),
        ("tabpfn", (3, 500), "continuous", None),
        ("tabpfn", (3, 501), "continuous", "at most 500 columns, but has 501 after encoding"),
        ("tabpfn", (3, 200), "categorical", "has 600 after encoding"),
        ("logistic", (10_001, 1), "continuous", None),
    ],
)
def test_model_is_skipped_only_past_its_limits(model, shape, kind, message):
    records = pl.DataFrame(np.indices(shape)[0], orient="row")
    records = records.cast(pl.String) if kind == "categorical" else records
    config = TrainingConfig(MODEL_SPECS[model], dict.fromkeys(records.columns, kind), seed=0)
    with pytest.raises(SkippedError, match=message) if message else nullcontext():
        require_supported_shape(config, records)
