import polars as pl

from asd_pd_assets.evaluation.history import METRICS, MODEL_COLUMNS, describe_latest_changes, extend_history
from asd_pd_assets.lake.tables.study import HISTORY

MODEL = dict.fromkeys(MODEL_COLUMNS, "") | {"cohort": "child", "model": "mlp"}


def record_run(history, *, seed, f1, verdict):
    inputs = pl.DataFrame({"section": "setting", "key": "seed", "value": str(seed)})
    leaderboard = pl.DataFrame(
        MODEL | dict.fromkeys(METRICS, 0.5) | {"f1": f1, "protocol": "strict", "simulated": False}
    )
    verdicts = pl.DataFrame(
        MODEL | {"metric": "tpr", "attribute": "site", "subgroup": list("abcdefgh"), "verdict": verdict}
    )
    return extend_history(history, inputs, leaderboard, verdicts, now="2025-01-01", tolerance=0.01)


def test_history_lists_changed_inputs_verdicts_and_metrics_beyond_the_tolerance():
    history = record_run(HISTORY.create_empty_frame(), seed=1, f1=0.8, verdict="fair")
    history = record_run(history, seed=1, f1=0.805, verdict="fair")
    assert describe_latest_changes(history) == []
    history = record_run(history, seed=2, f1=0.9, verdict="unfair")
    assert history.select("run", "changed").rows() == [(1, None), (2, None), (3, "setting seed")]
    verdict_changes = "; ".join(f"tpr for site {subgroup} fair to unfair" for subgroup in "abcdef")
    assert describe_latest_changes(history) == [
        "Results moved for 1 of the models since the run before. Changed: setting seed.",
        f"child mlp: f1 0.805 to 0.900; {verdict_changes}; 2 more verdicts.",
    ]
