"""The recommended model of a cohort, selected on validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from asd_pd_assets.evaluation.leaderboard import find_unbeaten_controls
from asd_pd_assets.evaluation.metrics import compute_log_losses
from asd_pd_assets.evaluation.nested import is_nested
from asd_pd_assets.evaluation.performance import compute_metrics
from asd_pd_assets.evaluation.scores import Frame, filter_by_keys
from asd_pd_assets.lake.tables.screening_models import SELECTION_METRICS
from asd_pd_assets.screening.models.base import ScreeningModelSpec
from asd_pd_assets.study.sections.evaluation import EvaluationSettings

Specs = Mapping[str, ScreeningModelSpec]

# A difference in log loss that does not justify a more complex model, however many subjects show it.
MIN_TOLERANCE = 0.01
_MODEL_KEYS = ["model", "variant"]
_LEADERBOARD_COLUMNS = (
    *("sensitivity", "specificity", "f1", "auc", "log_loss"),
    *("observed_expected", "ece", "brier", "robustness"),
)


@dataclass(frozen=True)
class Selection:
    """The simplest model whose validation log loss is within its `tolerance` of the lowest."""

    model: str
    variant: str
    log_loss: float
    tolerance: float
    lowest_model: str
    lowest_log_loss: float
    tied_count: int

    def select_rows(self, rows: Frame) -> pl.DataFrame:
        return rows.lazy().filter(model=self.model, variant=self.variant).collect()


def select_model(validation: Frame, specs: Specs) -> Selection:
    """Select among the non-control models of the `validation` rows. A subject counts once."""
    rows = (
        validation.lazy()
        .filter(~_build_control_expression(specs))
        .select(*_MODEL_KEYS, "subject", "label", "score")
        .collect()
    )
    losses = (
        rows.with_columns(loss=compute_log_losses(rows["label"].to_numpy(), rows["score"].to_numpy()))
        .group_by(*_MODEL_KEYS, "subject", maintain_order=True)
        .agg(pl.mean("loss"))
    )
    complexity = _build_complexity_expression(specs)
    means = losses.group_by(_MODEL_KEYS).agg(pl.mean("loss").round(12))
    lowest = means.sort("loss", complexity, *_MODEL_KEYS).row(0, named=True)
    lowest_losses = losses.filter(model=lowest["model"], variant=lowest["variant"])
    differences = pl.col("loss") - pl.col("loss_right")
    tied = (
        losses.join(lowest_losses["subject", "loss"], "subject", maintain_order="left")
        .group_by(_MODEL_KEYS)
        .agg(tolerance=(differences.std() / pl.len().sqrt()).clip(MIN_TOLERANCE))
        .join(means, _MODEL_KEYS)
        .filter(pl.col("loss") - lowest["loss"] <= pl.col("tolerance"))
    )
    ranked = tied.sort(complexity, "loss", *_MODEL_KEYS)
    model, variant, loss, tolerance = ranked.select(*_MODEL_KEYS, "loss", "tolerance").row(0)
    return Selection(model, variant, loss, tolerance, lowest["model"], lowest["loss"], tied.height)


def recommend_by_log_loss(
    predictions: Frame,
    comparisons: pl.DataFrame,
    leaderboard: pl.DataFrame,
    specs: Specs,
    settings: EvaluationSettings,
) -> pl.DataFrame:
    """Return the selected model's row, with its reason and the performance of the selection procedure."""
    predictions = predictions.lazy()
    validation, test = (predictions.filter(split=split) for split in ("validation", "test"))
    selection, test_folds = select_model(validation, specs), test.select("fold", "final_threshold").collect()
    sentences = [_describe_selection(selection)]
    if is_nested(test_folds):
        folds = [predictions.filter(fold=fold) for fold in test_folds["fold"].unique(maintain_order=True)]
        fold_selections = [select_model(rows.filter(split="validation"), specs) for rows in folds]
        procedure = _evaluate_procedure(
            pl.concat(map(Selection.select_rows, fold_selections, folds, strict=True)), settings
        )
        match_count = sum(other.model == selection.model for other in fold_selections)
        sentences.append(
            f"Applied inside each outer fold, this rule chose {selection.model} in {match_count} of "
            f"{len(folds)}, and gave {_format_auc(procedure)} on people who informed no choice."
        )
    else:
        procedure = _evaluate_procedure(selection.select_rows(predictions), settings)
        sentences.append(f"On the holdout, which informed no choice, it has {_format_auc(procedure)}.")
    if controls := find_unbeaten_controls(selection.select_rows(comparisons), leaderboard["ranked_by"][0]):
        names = " or ".join(controls)
        sentences.insert(0, f"A control may do as well: {selection.model} is not shown to beat {names}.")
    row = {"model": selection.model, "variant": selection.variant, "tied_models": selection.tied_count}
    return pl.DataFrame(
        [row | procedure | {"control_as_good": bool(controls), "reason": " ".join(sentences)}]
    )


def recommend_by_hap(
    hap: pl.DataFrame,
    predictions: Frame,
    specs: Specs,
    acceptable_ece: float,
    settings: EvaluationSettings,
) -> pl.DataFrame:
    """Return the simplest non-control model that ties with the lowest HAP and meets `acceptable_ece`."""
    is_control, complexity = _build_control_expression(specs), _build_complexity_expression(specs)
    tied = hap.filter("tied_with_lowest", ~is_control)
    calibrated = tied.filter(pl.col("validation_ece") <= acceptable_ece)
    if calibrated.height:
        selected = calibrated.sort(complexity, "hap", "variant").head(1)
        reason = f"The simplest with an ECE of at most {acceptable_ece:g}"
    else:
        selected = tied.sort("validation_ece", complexity, "variant").head(1)
        reason = (
            f"None has an ECE of at most {acceptable_ece:g}, so recalibrate it first. The best calibrated"
        )
    reason += (
        f" among the {tied.height} tied for the lowest HAP."
        if tied.height > 1
        else "; no other ties its HAP."
    )
    controls = hap.filter("tied_with_lowest", is_control)["model"].to_list()
    if controls:
        reason += f" It is not shown to beat the control {' or '.join(controls)}."
    procedure = _evaluate_procedure(
        filter_by_keys(predictions, selected[_MODEL_KEYS].row(0, named=True)).collect(), settings
    )
    return selected.select(
        *_MODEL_KEYS,
        tied_models=tied.height,
        control_as_good=bool(controls),
        reason=pl.lit(reason),
        **procedure,
    )


def add_test_metrics(
    selected: pl.DataFrame,
    leaderboard: pl.DataFrame,
    hap: pl.DataFrame,
    models: pl.DataFrame,
    importance: pl.DataFrame,
) -> pl.DataFrame:
    """Return the `selected` model's row with its threshold, metrics and three most important features."""
    shapley = importance.filter(kind="shapley").join(
        selected, on=_MODEL_KEYS, how="semi", maintain_order="left"
    )
    top_features = shapley.sort("rank", maintain_order=True)["feature"].head(3)
    for table, columns in (
        (leaderboard, _LEADERBOARD_COLUMNS),
        (hap, ("hap", "validation_ece")),
        (models, ("threshold",)),
    ):
        selected = selected.join(table.select(*_MODEL_KEYS, *columns), _MODEL_KEYS, "left")
    return selected.with_columns(top_features=pl.lit(", ".join(top_features)))


def _evaluate_procedure(predictions: pl.DataFrame, settings: EvaluationSettings) -> dict[str, float]:
    """Return the `selection_` columns for `predictions`, whose folds may come from different models."""
    metrics = compute_metrics(predictions.with_columns(model=pl.lit("selection"), variant=None), settings)
    return {
        f"selection_{name}{suffix}": metrics.filter(metric=metric)[column].item()
        for name, metric in SELECTION_METRICS.items()
        for suffix, column in {"": "value", "_low": "ci_low", "_high": "ci_high"}.items()
    }


def _describe_selection(selection: Selection) -> str:
    if selection.model == selection.lowest_model:
        return (
            f"{selection.model} has the lowest validation log loss ({selection.log_loss:.3f}), "
            "and no simpler model comes near it."
        )
    return (
        f"{selection.model} is the simplest model whose validation log loss ({selection.log_loss:.3f}) is "
        f"within {selection.tolerance:.3f} of the lowest ({selection.lowest_log_loss:.3f}, "
        f"{selection.lowest_model})."
    )


def _format_auc(procedure: Mapping[str, float]) -> str:
    value, low, high = (procedure[f"selection_auc{suffix}"] for suffix in ("", "_low", "_high"))
    return f"an AUC of {value:.2f} ({low:.2f} to {high:.2f})"


def _build_control_expression(specs: Specs) -> pl.Expr:
    return pl.col("model").is_in([name for name, spec in specs.items() if spec.is_control])


def _build_complexity_expression(specs: Specs) -> pl.Expr:
    return pl.col("model").replace_strict({name: spec.complexity for name, spec in specs.items()})
