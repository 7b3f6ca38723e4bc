"""External validation through the study's assets: against scikit-learn, known figures and changed labels."""

import json

import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from asd_pd_assets import Lake, add_screening, refresh, remove_source
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.screening.training.fitting import cross_validate
from asd_pd_assets.study.study import Study
from asd_pd_assets_tests.factories.sites import add_table, compute_tables, create_site_table, use_small_models
from asd_pd_assets_tests.screening.training.tasks import run_tasks_inline
from asd_pd_assets_tests.shared_data import require_shared_path

OPTIONS = {"label": "ill", "features": ["x", "z"], "site": "hospital"}
SITE_KEYS = ("logistic/sites/site_models", "sites/site_recommendation", "sites/external_predictions")


def flip_labels(table, condition):
    return table.with_columns(ill=pl.when(condition).then(1 - pl.col("ill")).otherwise("ill"))


def compute_site_tables(directory, table, settings=(), **options):
    add_table(directory, table, **OPTIONS)
    use_small_models(directory / "lake", settings)
    return compute_tables(directory / "lake", "screening/sites/external_predictions", **options)


@pytest.mark.parametrize(
    ("sites", "settings"),
    [("abcdef", [("screening.recalibrate", True)]), ("ab", [("screening.protocol", "paper")])],
)
def test_labels_of_left_out_site_change_nothing_that_scores_it(tmp_path, sites, settings):
    table = create_site_table(list(sites), 40)
    before = compute_site_tables(tmp_path / "before", table, settings)
    flipped = flip_labels(table, (pl.col("hospital") == "b") & (pl.col("z") > -0.5))
    after = compute_site_tables(tmp_path / "after", flipped, settings)
    for key in (f"screening/{name}" for name in (*SITE_KEYS, "logistic/sites/external_predictions")):
        expected, actual = (
            tables[key].filter(site="b").drop("label", strict=False) for tables in (before, after)
        )
        assert expected.height and actual.equals(expected), key
    scores = (
        tables["screening/sites/external_predictions"].filter(site="a")["score"] for tables in (before, after)
    )
    assert not pl.Series.equals(*scores)


def test_sites_share_grid_searches_and_are_refitted_on_all_others(tmp_path):
    fits = set()

    def record_fits(tasks):
        for task in tasks:
            if task.function is cross_validate and task.arguments["versioned_spec"].spec.name == "logistic":
                fits.update(
                    (task.arguments["dataset"].raw.tobytes(), repr(fit)) for fit in task.arguments["fits"]
                )
        return run_tasks_inline(tasks)

    table = create_site_table(list("abcdef"), 25)
    tables = compute_site_tables(tmp_path, table, run_tasks=record_fits)
    assert len(fits) == 5 * 3 * 2  # Groups of sites, folds and candidates.
    choices = tables["screening/logistic/sites/site_models"].filter(variant="tuned")
    for site, parameters, threshold in choices["site", "parameters", "threshold"].rows():
        train, test = table.filter(pl.col("hospital") != site), table.filter(hospital=site)
        model = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / json.loads(parameters)["C"]))
        expected = model.fit(train["x", "z"], train["ill"]).predict_proba(test["x", "z"])[:, 1]
        rows = tables["screening/logistic/sites/external_predictions"].filter(site=site, variant="tuned")
        assert rows["score"].to_numpy() == pytest.approx(expected, abs=1e-3)
        assert rows["predicted"].to_list() == (rows["score"] >= threshold).cast(int).to_list()


def test_external_file_and_its_labels_change_no_model_or_score(tmp_path):
    add_table(tmp_path, create_site_table(["a"], 80), label="ill", features=["x", "z"])
    use_small_models(tmp_path / "lake")
    before = compute_tables(tmp_path / "lake", "screening/logistic/predictions")
    external, key, predictions = (
        create_site_table(["b"], seed=1),
        "screening/logistic/external/external_predictions",
        [],
    )
    for table in (external, flip_labels(external, pl.col("z") > 0)):
        add_table(tmp_path, table, "b.csv", external=True)
        after = compute_tables(tmp_path / "lake", "screening/logistic/predictions", key)
        assert [name for name in before if not before[name].equals(after[name])] == ["study"]
        predictions.append(after[key].drop("label"))
    assert predictions[0].height == 2 * 60 and predictions[0].equals(predictions[1])
    assert set(predictions[0]["threshold"]) == set(before["screening/logistic/models"]["threshold"])


def test_study_without_the_options_has_no_external_asset():
    keys = StudyAssets(Study(screening={"models": ["logistic"]}, speech={"models": []})).graph.nodes_by_key
    assert not [key for key in keys if key.startswith("screening/") and ("external" in key or "site" in key)]


@pytest.mark.slow
def test_run_reports_every_site_and_removal_purges_external_rows(tmp_path):
    lake, hostile_name = Lake(tmp_path / "lake"), "St. <b>|[Ö], 1"
    unfair = create_site_table(["unfair"], 400, seed=3, shift=1.5).with_columns(
        x=pl.when(sex="f").then(pl.col("x") - 3).otherwise("x")
    )
    sites = [create_site_table([hostile_name, "b"], 80), create_site_table(["tiny clinic"], 3, seed=1)]
    table = pl.concat([*sites, create_site_table(["no cases"], 20, seed=2, shift=-99)])
    add_table(tmp_path, table, **OPTIONS)
    add_table(tmp_path, pl.concat([unfair, table.head(2)]), "other.csv", external=True)
    use_small_models(lake.root)
    assert not refresh(lake, workers=1).failures
    aucs = lake.table("external_validation").filter(model="recommended", metric="auc")
    assert set(aucs["site"]) == {hostile_name, "b", "tiny clinic", "no cases", "other.csv", "pooled"}
    rows = lake.table("external_predictions").filter(model="recommended", site="other.csv")
    assert aucs.filter(site="other.csv")["value"].item() == pytest.approx(
        roc_auc_score(rows["label"], rows["score"])
    )
    assert aucs.filter(site="no cases")["reason"].item()
    findings = dict(lake.table("findings")["topic", "sentence"].rows())
    assert "at a new site" in findings["external_validation"]
    assert "fewer than 5 records" in findings["external_overlap"]
    assert all("other.csv" in findings[f"external_{topic}"] for topic in ("loss", "calibration", "fairness"))
    assert not [sentence for sentence in findings.values() if "corpus" in sentence]
    page = (lake.root / "report/report.html").read_text()
    assert "AUC by site" in page and "St. &lt;b&gt;" in page
    assert "tiny clinic" not in page and "a site of fewer than 5 people" in page
    remove_source(lake, "other.csv")
    assert lake.table("external_records").is_empty() and lake.table("external_predictions").is_empty()


@pytest.mark.slow
def test_heart_sites_match_reference_figures_and_scikit_learn(tmp_path):
    path, numbers = (
        require_shared_path("data/clinical/heart_four_sites.csv"),
        ["age", "trestbps", "thalach", "oldpeak"],
    )
    features = [*numbers, "sex", "exang", "cp"]
    add_screening(
        tmp_path, path, label="disease", site="site", features=features, kinds={"cp": "categorical"}
    )
    use_small_models(tmp_path)
    key = "screening/logistic/sites/external_predictions"
    predictions, table = (
        compute_tables(tmp_path, key)[key].filter(variant="default"),
        pl.read_csv(path).to_pandas(),
    )
    model = make_pipeline(
        make_column_transformer(
            (make_pipeline(StandardScaler(), SimpleImputer(strategy="median")), numbers),
            (SimpleImputer(), ["sex", "exang"]),
            (OneHotEncoder(), ["cp"]),
            (MissingIndicator(error_on_new=False), features),
        ),
        LogisticRegression(),
    )
    # The VA lacks 56 values where the other sites lack 7. Standardised missing-value indicators give it an
    # AUC of 0.69 and an O/E of 0.89; the indicators here are 0 or 1.
    figures = {
        "cleveland": (0.871, 0.85),
        "hungarian": (0.885, 0.76),
        "switzerland": (0.737, 1.45),
        "va": (0.750, 0.98),
    }
    for site, (auc, observed_expected) in figures.items():
        rows, is_training = predictions.filter(site=site), table["site"] != site
        model.fit(table[is_training], table["disease"][is_training])
        assert rows["score"].to_numpy() == pytest.approx(
            model.predict_proba(table[~is_training])[:, 1], abs=2e-3
        )
        assert roc_auc_score(rows["label"], rows["score"]) == pytest.approx(auc, abs=1e-3)
        assert rows["label"].sum() / rows["score"].sum() == pytest.approx(observed_expected, abs=0.01)


@pytest.mark.slow
def test_model_of_kaggle_toddlers_is_the_sum_on_polish_toddlers(tmp_path):
    add_screening(tmp_path, require_shared_path("data/aq10/supplement/Toddler Autism dataset July 2018.csv"))
    polish = require_shared_path("data/clinical/qchat_poland.sav")
    add_screening(tmp_path, polish, external=True, label="group", positive="ASD", instrument="qchat10")
    use_small_models(tmp_path, folds=5)
    key = "screening/logistic/external/external_predictions"
    tables = compute_tables(tmp_path, key)
    records, rows = tables["screening/external/external_records"], tables[key].filter(variant="default")
    totals = records.select(pl.sum_horizontal(f"A{number}" for number in range(1, 11))).to_series()
    for scores, is_flagged, auc in (
        (totals, totals >= 4, 0.937),
        (rows["score"], rows["predicted"] == 1, 0.935),
    ):
        assert roc_auc_score(records["label"], scores) == pytest.approx(auc, abs=5e-4)
        is_case = records["label"] == 1
        assert ((is_flagged & is_case).sum(), (~is_flagged & ~is_case).sum()) == (106, 107)
    assert "confounding_identifier" in tables["screening/external/data_audits"].filter("flagged")["audit"]
