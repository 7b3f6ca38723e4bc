from pathlib import Path

import pytest
from filelock import FileLock

from asd_pd_assets.files import get_temporary_path
from asd_pd_assets.lake.garbage import delete_unreferenced_files
from asd_pd_assets.lake.layout import to_stored_path
from asd_pd_assets.lake.manifest import ModelStatus, PartitionManifest
from asd_pd_assets.lake.store import Lake
from asd_pd_assets.study.file import create_lake


@pytest.mark.parametrize(
    ("lake", "path", "expected"),
    [
        ("/srv/lab/project/lake", "/srv/lab/project/lake/inbox/x.csv", "inbox/x.csv"),
        ("/srv/lab/project/lake", "/srv/lab/project/data/x.csv", "../data/x.csv"),
        ("/srv/lab/project/lake", "/srv/lab/project/lake/../data/x.csv", "../data/x.csv"),
        ("/srv/project/results/lake", "/srv/project/data/x.csv", "../../data/x.csv"),
        ("/srv/project/results/lake", "/srv/project2/x.csv", "/srv/project2/x.csv"),
        ("/drives/one/lake", "/drives/one/x.csv", "../x.csv"),
        ("/drives/one/lake", "/drives/two/x.csv", "/drives/two/x.csv"),
        ("/lake", "/data/x.csv", "/data/x.csv"),
        ("/lake", "/lake/x.csv", "x.csv"),
        ("/users/ana/project/lake", "/users/ana/Downloads/x.csv", "/users/ana/Downloads/x.csv"),
        ("/users/ana/lake", "/users/ana/x.csv", "../x.csv"),
    ],
)
def test_to_stored_path_is_relative_only_inside_the_project_directory(lake, path, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/users/ana")
    assert to_stored_path(path, Path(lake)) == expected


def test_to_stored_path_names_the_same_file_through_symbolic_links(tmp_path):
    project, external = tmp_path / "a/b/project", tmp_path / "external"
    lake = project / "lake"
    for directory in (lake, external / "corpus"):
        directory.mkdir(parents=True)
    (project / "data").symlink_to(external / "corpus")
    (tmp_path / "shortcut").symlink_to(project)
    assert to_stored_path(project / "data/x.csv", lake) == "../data/x.csv"
    assert to_stored_path(tmp_path / "shortcut/x.csv", lake) == "../x.csv"
    assert to_stored_path(project / "data/../x.wav", lake) == str(external / "x.wav")


def test_manifest_keeps_the_released_json_keys():
    content = (
        b'{"fingerprint": {"code": "c"}, "digest": "d", "rows": 2, "files": {"models/m": 3}, "tasks": ["t"], '
        b'"reason": "r", "hold": ["failed", "cause"], "retry": true, "seconds": 1.5}'
    )
    manifest = PartitionManifest.from_bytes(content)
    assert (manifest.content_hash, manifest.row_count, manifest.needs_retry) == ("d", 2, True)
    assert manifest.model_status == ModelStatus("failed", "cause")
    assert manifest.to_bytes() == content


def test_create_lake_does_not_create_frames_or_estimators(tmp_path):
    create_lake(tmp_path)
    assert not Lake(tmp_path).frames.exists()
    assert not Lake(tmp_path).estimators.exists()


@pytest.mark.parametrize("name", ["frames", "estimators"])
def test_create_lake_leaves_a_user_directory_of_that_name_unchanged(name, tmp_path):
    directory = getattr(Lake(tmp_path), name)
    directory.mkdir()
    directory.chmod(0o755)
    create_lake(tmp_path)
    assert directory.stat().st_mode & 0o777 == 0o755


def test_garbage_collection_deletes_a_temporary_dagster_home_unless_it_is_in_use(tmp_path):
    lake = Lake(tmp_path)
    create_lake(lake.root)
    temporary_home, user_directory = get_temporary_path(lake.dagster_home), lake.root / ".mine.unfinished"
    for directory in (temporary_home, user_directory):
        (directory / "history").mkdir(parents=True)
    get_temporary_path(lake.dagster_home).symlink_to(user_directory)
    with FileLock(lake.dagster_lock_file):
        delete_unreferenced_files(lake)
    assert temporary_home.exists()
    delete_unreferenced_files(lake)
    assert not temporary_home.exists()
    assert (user_directory / "history").exists()
