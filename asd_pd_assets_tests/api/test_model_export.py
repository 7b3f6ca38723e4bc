import io
import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load, save
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.svm import SVC

from asd_pd_assets import (
    InputError,
    Lake,
    add_screening,
    export_model,
    load_model,
    refresh,
    score_files,
    set_setting,
    write_report,
)
from asd_pd_assets.screening.final import archive
from asd_pd_assets.screening.models.persistence import dump_estimator, has_training_rows
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets_tests.factories.final_models import (
    EXTREME_PLATELETS,
    RARE_CATEGORY,
    create_clinic_records,
    evaluate_equation,
)
from asd_pd_assets_tests.factories.lakes import create_records, create_small_lake
from asd_pd_assets_tests.factories.tabpfn import save_tiny_tabpfn

RECORDS = create_records(60, seed=1)
MODEL_MEMBER = "models/1.zip"
SCORING_SCRIPT = """
import json, pathlib, pandas
from asd_pd_assets import load_model

records = pandas.read_csv("new.csv")
models = {path.stem: load_model(path, checkpoint="tiny-tabpfn.ckpt") for path in pathlib.Path().glob("*.zip")}
print(json.dumps({
    name: [model.predict_proba(records)[:, 1].tolist(), model.predict(records).tolist()]
    for name, model in models.items()
}))
"""


@pytest.fixture(scope="module")
def model_file(finished_lake, tmp_path_factory):
    return export_model(finished_lake, tmp_path_factory.mktemp("export") / "model.zip", model="adaboost").path


def edit_member(content, names, edit):
    """Return the archive `content` with `edit` applied to a member. `names` lead through nested archives."""
    if not names:
        return edit(content)
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            target.writestr(name, edit_member(member, names[1:], edit) if name == names[0] else member)
    return buffer.getvalue()


def write_edited_copy(path, directory, names, edit):
    (directory / "edited.zip").write_bytes(edit_member(path.read_bytes(), names, edit))
    return directory / "edited.zip"


def update_json(**fields):
    return lambda content: json.dumps(json.loads(content) | fields).encode()


def update_entries(**fields):
    def edit(content):
        models = {name: entry | fields for name, entry in json.loads(content)["models"].items()}
        return update_json(models=models)(content)

    return edit


def update_arrays(name, function):
    return lambda content: save(load(content) | {name: function(load(content)[name])})


def test_default_export_scores_each_record_with_its_cohorts_recommended_model(finished_lake, tmp_path):
    result = export_model(finished_lake, tmp_path / "model.zip")
    recommended = (
        Lake(finished_lake).table("recommendation").select("cohort", "model", "variant", "threshold")
    )
    assert {
        (name, entry.model, entry.variant, entry.threshold) for name, entry in result.models.items()
    } == set(recommended.rows())
    model, expected = load_model(result.path), score_files(finished_lake, RECORDS)
    assert expected["cohort"].n_unique() == 2
    assert model.score_records(RECORDS).drop("file").equals(expected.drop("file"))
    assert model.predict(RECORDS.to_pandas()).tolist() == expected["predicted"].to_list()
    assert get_scorer("roc_auc")(model, RECORDS, RECORDS["label"]) == roc_auc_score(
        RECORDS["label"], expected["score"]
    )
    assert model.card == result.card
    assert "AUC 0." in model.card and "Fairness" in model.card
    assert str(finished_lake).encode() not in result.path.read_bytes()


def test_named_cohort_scores_every_row_even_an_empty_one(finished_lake, model_file, tmp_path):
    records = RECORDS.drop("age")
    expected = score_files(finished_lake, records, model="adaboost", cohort="adult")["score"].to_list()
    adult_file = export_model(finished_lake, tmp_path / "adult.zip", model="adaboost", cohort="adult").path
    for model in (load_model(adult_file), load_model(model_file, cohort="adult")):
        probabilities = model.predict_proba(pl.concat([records.clear(1), records]))
        assert probabilities[1:, 1].tolist() == expected
    with pytest.raises(InputError, match="no model for cohort 'child'"):
        load_model(adult_file, cohort="child")


def test_command_prints_equation_and_report_has_it(finished_lake, tmp_path, run_cli):
    output = run_cli(
        "export-model", tmp_path / "m.zip", "--model", "logistic", "--cohort", "child", lake=finished_lake
    )
    (equation,) = [line.partition(": ")[2] for line in output.splitlines() if "Linear predictor" in line]
    assert equation in (finished_lake / "report" / "report.html").read_text()
    scores = score_files(finished_lake, RECORDS, model="logistic", cohort="child")["score"]
    entries = load_model(tmp_path / "m.zip").manifest.models["child"].equation
    assert entries["Linear predictor"] == equation
    np.testing.assert_allclose(
        [evaluate_equation(entries, row)[0] for row in RECORDS.to_dicts()], scores, atol=1e-5
    )


def test_study_without_logistic_has_no_coefficients(tmp_path):
    lake = create_small_lake(tmp_path / "lake", models=[])
    result = refresh(lake, assets=["screening/coefficients"], workers=1)
    assert "screening/coefficients" in result.computed and not result.failures
    assert Lake(lake).table("coefficients").is_empty()


def test_export_replaces_only_an_exported_model(finished_lake, model_file, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    with zipfile.ZipFile(shutil.copy(model_file, tmp_path / "extended.zip"), "a") as file:
        file.writestr("notes.txt", "notes")
    for path in (tmp_path / "notes.txt", tmp_path / "extended.zip", tmp_path):
        with pytest.raises(InputError, match="is not an exported model"):
            export_model(finished_lake, path, overwrite=True)
    path = export_model(finished_lake, tmp_path / "model.zip", model="majority").path
    with pytest.raises(InputError, match="--overwrite"):
        export_model(finished_lake, path)
    export_model(finished_lake, path, model="adaboost", overwrite=True)
    assert path.read_bytes() == model_file.read_bytes()


def test_simulated_model_is_announced(finished_lake, tmp_path, monkeypatch, caplog):
    read_table = Lake.table
    monkeypatch.setattr(Lake, "table", lambda lake, name: read_table(lake, name).with_columns(simulated=True))
    model = load_model(export_model(finished_lake, tmp_path / "model.zip").path)
    assert caplog.text.count("trained on simulated data") == 2
    assert "trained on simulated data" in model.card
    assert model.score_records(RECORDS)["simulated"].all()


def test_lake_of_earlier_release_gets_advice(lake_copy, tmp_path):
    (lake_copy / "lake.json").write_bytes(update_json(format=3)((lake_copy / "lake.json").read_bytes()))
    with pytest.raises(InputError, match=r"earlier release. Run `asd-pd run`"):
        export_model(lake_copy, tmp_path / "model.zip")


@pytest.mark.parametrize(
    ("names", "edit", "message"),
    [
        ([], lambda content: content[:-100], "damaged"),
        ([], lambda content: content.replace(b"Screening", b"screening", 1), "damaged.*Bad CRC"),
        ([archive.MANIFEST_NAME], lambda content: b"[" * 100_000, "damaged"),
        ([archive.MANIFEST_NAME], update_json(format_version=2), "format 2.*Upgrade"),
        ([archive.MANIFEST_NAME], update_json(models={}), "damaged.*models"),
        ([archive.MANIFEST_NAME], update_entries(model="antigravity"), "no model 'antigravity'"),
        ([archive.MANIFEST_NAME], update_entries(threshold=2), "damaged.*threshold"),
        (
            [archive.MANIFEST_NAME],
            update_entries(is_plugin=True, packages=["lab"]),
            "trusted_packages=.'lab'",
        ),
        ([MODEL_MEMBER, "manifest.json"], update_json(codings=[]), "damaged"),
        ([MODEL_MEMBER, "model.safetensors"], update_arrays("children_left", np.zeros_like), "child node"),
        ([MODEL_MEMBER, "model.safetensors"], update_arrays("value", np.negative), "example record"),
    ],
)
def test_invalid_archive_is_rejected(model_file, tmp_path, names, edit, message):
    with pytest.raises(InputError, match=f"edited.zip.*{message}"):
        load_model(write_edited_copy(model_file, tmp_path, names, edit))


def test_nested_archives_count_towards_size_limit(model_file, tmp_path, monkeypatch):
    def append_zeros(content):
        with zipfile.ZipFile(buffer := io.BytesIO(content), "a", zipfile.ZIP_DEFLATED) as file:
            file.writestr("zeros", bytes(2_000_000))
        return buffer.getvalue()

    monkeypatch.setattr(archive, "MAX_EXTRACTED_BYTES", 1_000_000)
    with pytest.raises(InputError, match="limit is 1,000,000 extracted bytes"):
        load_model(write_edited_copy(model_file, tmp_path, [MODEL_MEMBER], append_zeros))


def test_file_cannot_import_module_without_callers_trust(model_file, tmp_path, monkeypatch):
    (tmp_path / "lab_payload.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)

    def insert_estimator(content):
        schema_edit = update_json(__module__="lab_payload")
        with zipfile.ZipFile(buffer := io.BytesIO(content), "a") as file:
            file.writestr(
                "model.skops", edit_member(dump_estimator(LogisticRegression()), ["schema.json"], schema_edit)
            )
        parameters = {"import_path": "lab_payload.Model", "trusted_packages": ["lab_payload"]}
        return edit_member(buffer.getvalue(), ["manifest.json"], update_json(parameters=parameters))

    path = write_edited_copy(model_file, tmp_path, [MODEL_MEMBER], insert_estimator)
    path = write_edited_copy(path, tmp_path, [archive.MANIFEST_NAME], update_entries(is_plugin=True))
    with pytest.raises(InputError, match=r"holds lab_payload.LogisticRegression"):
        load_model(path)
    with pytest.raises(SystemExit, match="imported"):
        load_model(path, trusted_packages=["lab_payload"])


def test_training_rows_are_detected_in_nested_estimator():
    x, y = RECORDS[:, :10].to_numpy(), RECORDS["label"].to_numpy()
    assert has_training_rows(CalibratedClassifierCV(SVC(), cv=2).fit(x, y))
    assert not has_training_rows(LogisticRegression().fit(x, y))


@pytest.mark.slow
def test_every_family_gives_predicts_scores_in_new_process_without_lake(tmp_path, caplog):
    lake, checkpoint = tmp_path / "lake", save_tiny_tabpfn(tmp_path)
    add_screening(lake, create_clinic_records(100), name="clinic", all_features=True)
    sizes = {
        "epochs": 1,
        "n_estimators": 2,
        "layers": 1,
        "min_optimizer_steps": 1,
        "checkpoint": str(checkpoint),
    }
    settings = {
        "folds": 2,
        "recalibrate": True,
        "dropout_passes": 2,
        "estimators.neighbours": "sklearn.neighbors.KNeighborsClassifier",
        "grids": {name: {} for name in MODEL_SPECS},
        "parameters": {
            name: {key: sizes[key] for key in spec.defaults.keys() & sizes}
            for name, spec in MODEL_SPECS.items()
        },
    }
    for key, value in settings.items():
        set_setting(lake, f"screening.{key}", value)
    set_setting(lake, "evaluation.bootstrap_samples", 200)
    names = [*MODEL_SPECS, "neighbours"]
    assert not refresh(lake, models=names, workers=1).failures
    records = create_clinic_records(40, seed=1)
    records.write_csv(tmp_path / "new.csv")
    expected = {name: score_files(lake, tmp_path / "new.csv", model=name) for name in names}
    exports = {name: export_model(lake, tmp_path / f"{name}.zip", model=name) for name in names}
    report = write_report(lake).read_text()
    shutil.rmtree(lake)

    actual = json.loads(subprocess.check_output([sys.executable, "-c", SCORING_SCRIPT], cwd=tmp_path))
    for name in names:
        np.testing.assert_allclose(actual[name][0], expected[name]["score"], atol=1e-12, err_msg=name)
        assert actual[name][1] == expected[name]["predicted"].to_list()
        holds_rows = name in ("tabpfn", "neighbours")
        assert (f"{name} holds training rows" in exports[name].card) == holds_rows
        assert (f"{name} holds training rows" in caplog.text) == holds_rows
        content = exports[name].path.read_bytes().decode("latin-1")
        assert not [
            text for text in (RARE_CATEGORY, str(EXTREME_PLATELETS), str(tmp_path)) if text in content
        ]

    (entry,) = exports["logistic"].models.values()
    assert entry.equation["Linear predictor"] in report and RARE_CATEGORY not in report
    is_covered = records["pain"].ne_missing(RARE_CATEGORY)
    scores = [evaluate_equation(entry.equation, row)[0] for row in records.filter(is_covered).to_dicts()]
    np.testing.assert_allclose(scores, expected["logistic"]["score"].filter(is_covered), atol=1e-5)

    edit = update_json(parameters={"model_path": str(checkpoint)})
    path = write_edited_copy(exports["tabpfn"].path, tmp_path, [MODEL_MEMBER, "manifest.json"], edit)
    with pytest.raises(InputError, match="but not 'model_path'"):
        load_model(path, checkpoint=checkpoint)
    with pytest.raises(InputError, match=r"not the checkpoint.*checkpoint=PATH"):
        load_model(exports["tabpfn"].path, checkpoint=tmp_path / "new.csv")
