from types import SimpleNamespace

import huggingface_hub.constants
import pytest

from asd_pd_assets.errors import UnavailableError
from asd_pd_assets.speech.features.settings import require_checkpoints, select_settings
from asd_pd_assets.speech.models.checkpoints import get_hub_revision, resolve_checkpoint
from asd_pd_assets.study.sections.speech_training import SpeechTraining
from asd_pd_assets_tests.factories.checkpoints import write_stub_checkpoint

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40


def get_encoder_version(name):
    return require_checkpoints(select_settings(SpeechTraining(encoder=name), ["encoder"]))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty download cache, and a mock hub that is unreachable until `commit` is set."""
    state, repository = SimpleNamespace(commit=None, downloads=[]), tmp_path / "models--lab--model"

    def get_model_info(name, revision, timeout):
        if not state.commit:
            raise ConnectionError("a message that differs every time")
        files = ("README.md", "config.json", "pytorch_model.bin", "model.safetensors")
        return SimpleNamespace(sha=state.commit, siblings=[SimpleNamespace(rfilename=file) for file in files])

    def download_file(name, file, revision):
        state.downloads.append(file)
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs" / "main").write_text(state.commit)
        return f"{write_stub_checkpoint(repository / 'snapshots' / state.commit)}/{file}"

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "model_info", get_model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    return state


@pytest.mark.parametrize("name", ["lab/model", "not a hub name", "/no/such/directory"])
def test_unavailable_checkpoint_error_names_set_command(hub, name):
    with pytest.raises(UnavailableError, match=r"`asd-pd set speech\.encoder NAME`") as error:
        get_encoder_version(name)
    assert name in str(error.value)
    assert "differs" not in str(error.value)


def test_hub_checkpoint_is_downloaded_once_and_pinned(hub):
    hub.commit = OLD_COMMIT
    assert (get_hub_revision("encoder", "lab/model"), hub.downloads) == (OLD_COMMIT, [])
    checkpoint = resolve_checkpoint("encoder", "lab/model")
    assert (str(checkpoint), hub.downloads) == (
        f"lab/model@{OLD_COMMIT[:12]}",
        ["config.json", "model.safetensors"],
    )
    hub.commit = None
    assert (get_hub_revision("encoder", "lab/model"), resolve_checkpoint("encoder", "lab/model")) == (
        OLD_COMMIT,
        checkpoint,
    )
    hub.commit = NEW_COMMIT
    assert (
        resolve_checkpoint("encoder", f"lab/model@{NEW_COMMIT}").revision
        == get_hub_revision("encoder", "lab/model")
        == NEW_COMMIT
    )
    assert checkpoint.resolve_directory().name == OLD_COMMIT


def test_local_checkpoint_is_versioned_by_content(tmp_path):
    name = write_stub_checkpoint(tmp_path)
    version, checkpoint = get_encoder_version(name), resolve_checkpoint("encoder", name)
    write_stub_checkpoint(tmp_path)
    assert resolve_checkpoint("encoder", name) == checkpoint
    write_stub_checkpoint(tmp_path, b"22")
    assert get_encoder_version(name) != version
    with pytest.raises(UnavailableError, match="have changed"):
        checkpoint.resolve_directory()
