import shutil

import numpy as np
import pytest

from asd_pd_assets.errors import InputError, UnavailableError
from asd_pd_assets.speech.models.checkpoints import Checkpoint, resolve_checkpoint
from asd_pd_assets.speech.training.model_file import ModelFile
from asd_pd_assets_tests.factories.checkpoints import write_stub_checkpoint


def write_model_file(path, checkpoint):
    path.write_bytes(ModelFile("bdhpd", {"checkpoint": checkpoint}, {}, 0.5, {}).to_bytes())
    return path


def resolve_stored_directory(path, **settings):
    return ModelFile.read(path, settings).parameters["checkpoint"].resolve_directory()


def test_read_rejects_truncated_file(tmp_path):
    (tmp_path / "model").write_bytes(ModelFile("acoustic", {}, {}, 0.5, {"a": np.ones(9)}).to_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        ModelFile.read(tmp_path / "model")


def test_read_locates_moved_checkpoint_by_content(tmp_path):
    original = write_stub_checkpoint(tmp_path / "original")
    path = write_model_file(tmp_path / "model", resolve_checkpoint("encoder", original))
    assert original.encode() not in path.read_bytes()
    moved = shutil.move(original, tmp_path / "moved")
    assert resolve_stored_directory(path, encoder=str(moved)) == moved
    for other in ("lab/model", write_stub_checkpoint(tmp_path / "other", b"other weights")):
        with pytest.raises(UnavailableError, match=r"speech\.encoder no longer points"):
            resolve_stored_directory(path, encoder=other)


def test_read_accepts_absolute_checkpoint_name_of_earlier_releases(tmp_path):
    original = write_stub_checkpoint(tmp_path / "original")
    revision = resolve_checkpoint("encoder", original).revision
    path = write_model_file(tmp_path / "model", Checkpoint("encoder", original, revision))
    assert resolve_stored_directory(path, encoder="lab/model") == tmp_path / "original"
    moved = shutil.move(original, tmp_path / "moved")
    assert resolve_stored_directory(path, encoder=str(moved)) == moved
