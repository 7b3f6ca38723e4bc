"""The screening benchmark as a script of stock libraries on all cores: the baseline for speed.

    python benchmarks/stock_screening.py --data RECORDS.csv [--nested] [--seed 42]

RECORDS.csv has `cohort`, `label` and the items A1 to A10. The grids are asd-pd's. Each family's default and
tuned variants are scored, explained and perturbed, and nothing is stored.
"""

import argparse
import time
import warnings

import numpy as np
import polars as pl
import shap
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from stock_networks import StockTabNet, StockTransformer
from xgboost import XGBClassifier

from asd_pd_assets.screening.models.registry import MODEL_SPECS

ESTIMATORS = {
    "logistic": LogisticRegression(max_iter=1000),
    "random_forest": RandomForestClassifier(random_state=0),
    "adaboost": AdaBoostClassifier(random_state=0),
    "xgboost": XGBClassifier(n_jobs=1),
    "mlp": MLPClassifier(random_state=0),
    "tabnet": StockTabNet(),
    "tab_transformer": StockTransformer(),
    "ft_transformer": StockTransformer(has_cls=True),
}
DROPOUT_PASSES = 20


def fit_default_and_tuned(family, x, y, options):
    spec = MODEL_SPECS[family]
    grid = {
        name: [None if value == "none" else value for value in values]
        for name, values in {**spec.grid, **({} if options.nested else spec.paper_grid)}.items()
    }
    fold_count, scoring = (4, "neg_log_loss") if options.nested else (5, "f1")
    folds = StratifiedKFold(fold_count, shuffle=True, random_state=options.seed)
    search = GridSearchCV(ESTIMATORS[family], grid, scoring=scoring, cv=folds, n_jobs=-1, error_score="raise")
    return clone(ESTIMATORS[family]).fit(x, y), search.fit(x, y).best_estimator_


def compute_importance(model, x, y):
    match model:
        case LogisticRegression():
            return abs(model.coef_).ravel()
        case StockTabNet():
            return model.network_.explain(x)[0].sum(axis=0)
        case RandomForestClassifier() | XGBClassifier():
            return abs(np.atleast_3d(shap.TreeExplainer(model).shap_values(x))).sum(axis=(0, 2))
    return permutation_importance(model, x, y, n_repeats=10, random_state=0)["importances_mean"]


def evaluate_model(model, x, y):
    """Return the AUC, the mean accuracy under nine perturbations, and the deviation under dropout."""
    rng, ranking, accuracies = np.random.default_rng(0), compute_importance(model, x, y).argsort()[::-1], []
    for level in (1, 2, 3):
        removed = x.copy()
        removed[:, ranking[:level]] = 0
        flipped = abs(x - (rng.random(x.shape) < level / 10))
        noisy = rng.normal(x, level / 10).clip(0, 1)
        accuracies += [model.score(rows.astype(np.float32), y) for rows in (removed, flipped, noisy)]
    deviation = 0.0
    if isinstance(model, StockTransformer):
        passes = [model.predict_proba(x, with_dropout=True) for _ in range(DROPOUT_PASSES)]
        deviation = np.std(passes, axis=0).mean()
    return roc_auc_score(y, model.predict_proba(x)[:, 1]), np.mean(accuracies), deviation


def benchmark_family(family, x, y, options):
    """Return `evaluate_model`'s results for both variants, averaged over the outer folds."""
    splitter = StratifiedShuffleSplit(1, test_size=0.2, random_state=options.seed)
    if options.nested:
        splitter = StratifiedKFold(5, shuffle=True, random_state=options.seed)
        fit_default_and_tuned(family, x, y, options)  # The final models, on all rows.
    results = []
    for training, test in splitter.split(x, y):
        models = fit_default_and_tuned(family, x[training], y[training], options)
        results.append([evaluate_model(model, x[test], y[test]) for model in models])
    return np.mean(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--cohorts", help="Comma-separated. The default is every cohort of the file.")
    parser.add_argument("--families", default=",".join(ESTIMATORS))
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--nested", action="store_true", help="Nested cross-validation, not a holdout.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for (cohort,), records in pl.read_csv(options.data).group_by("cohort", maintain_order=True):
        if options.cohorts and cohort not in options.cohorts.split(","):
            continue
        x = records.select(pl.col(r"^A\d+$").cast(pl.Float32)).to_numpy(order="c", writable=True)
        for family in options.families.split(","):
            start_time = time.perf_counter()
            results = benchmark_family(family, x, records["label"].to_numpy(), options)
            cells = [
                f"AUC {auc:.4f} perturbed {accuracy:.3f} std {std:.3f}" for auc, accuracy, std in results
            ]
            print(cohort, family, f"{time.perf_counter() - start_time:.1f} s", *cells, flush=True)


if __name__ == "__main__":
    main()
