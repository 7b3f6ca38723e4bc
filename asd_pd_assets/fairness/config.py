"""The configuration of an audit: its metrics, margins, contrast and interval method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from asd_pd_assets.fairness.terms import (
    FOUR_FIFTHS,
    METRICS,
    Contrast,
    Margin,
    Method,
    Metric,
    get_metric_contrast,
    require_choice,
    resolve_declared_margins,
)


@dataclass(frozen=True, kw_only=True)
class AuditConfig:
    """The validated statistical options of an audit. `audit` documents each of them."""

    metrics: Sequence[str] = METRICS
    primary: Sequence[Metric]
    margins: Mapping[Metric, Margin]
    contrast: Contrast
    method: Method
    credit_repeats: bool = False

    def __post_init__(self) -> None:
        require_choice(self.contrast, get_args(Contrast), "contrast")
        require_choice(self.method, get_args(Method), "method")
        for metric in self.metrics:
            require_choice(metric, METRICS, "metric")
        resolve_declared_margins(self.margins, self.contrast, self.primary)

    def build_margin_columns(self) -> dict[str, dict[str, object]]:
        """Return the contrast and margin columns of each metric's verdict rows.

        A difference without a declared margin has NaN bounds, and therefore gets no verdict.
        """
        declared_bounds = resolve_declared_margins(self.margins, self.contrast, self.primary)
        columns: dict[str, dict[str, object]] = {}
        for metric in dict.fromkeys((*self.metrics, *self.primary)):
            contrast = get_metric_contrast(metric, self.contrast)
            is_placeholder = metric not in declared_bounds and contrast != "difference"
            low, high = declared_bounds.get(metric, FOUR_FIFTHS if is_placeholder else (math.nan, math.nan))
            columns[metric] = {
                "metric": metric,
                "contrast": contrast,
                "margin_low": low,
                "margin_high": high,
                "placeholder_margin": is_placeholder,
            }
        return columns
