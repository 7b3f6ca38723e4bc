import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants as hub_constants

from asd_pd_assets.compute import gpus
from asd_pd_assets.errors import UnavailableError
from asd_pd_assets.screening.models import checkpoint as checkpoint_module
from asd_pd_assets.screening.models.registry import MODEL_SPECS
from asd_pd_assets_tests.factories.tabpfn import save_tiny_tabpfn
from asd_pd_assets_tests.screening.models.samples import (
    fit_model,
    make_binary_data,
    make_fractional_rows,
    predict_scores,
)

SPEC = MODEL_SPECS["tabpfn"]


@pytest.fixture
def checkpoint(tmp_path):
    return str(save_tiny_tabpfn(tmp_path))


def test_tabpfn_accepts_over_a_thousand_rows_and_treats_fractions_as_numbers(checkpoint):
    model = fit_model("tabpfn", make_binary_data(1100, 2), checkpoint=checkpoint, n_estimators=2)
    assert len(set(predict_scores(model, make_fractional_rows(column_count=2)))) == len(
        make_fractional_rows()
    )
    modalities = {
        feature.modality.value for feature in model._fitted_classifier.inferred_feature_schema_.features
    }
    assert modalities == {"numerical"}


def test_changed_checkpoint_has_another_name_and_is_refused_by_a_stored_model(checkpoint, tmp_path):
    model = fit_model("tabpfn", checkpoint=checkpoint)
    name = SPEC.require_checkpoint(model.parameters)
    save_tiny_tabpfn(tmp_path, seed=1)
    assert SPEC.require_checkpoint(model.parameters) != name
    with pytest.raises(UnavailableError, match="not the checkpoint"):
        SPEC.load_model_class().from_bytes(model.to_bytes(), model.parameters).predict_proba(
            make_fractional_rows()
        )


def test_missing_checkpoint_file_is_unavailable(tmp_path):
    with pytest.raises(UnavailableError, match="is not a file"):
        SPEC.require_checkpoint({"checkpoint": str(tmp_path / "absent.ckpt")})


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        time.sleep(self.server.delays.pop() if self.server.delays else 0)
        self.send_response(self.server.status)
        for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"b"', "Content-Length": 7}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"weights")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock hub on loopback, and an empty download cache."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(checkpoint_module, "_failure_times", {})
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.status, server.delays, server.paths = 200, [], []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": hub_constants.DEFAULT_ETAG_TIMEOUT,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(hub_constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_default_checkpoint_is_downloaded_once_from_a_slow_hub(hub):
    hub.delays = [2.5]
    assert checkpoint_module.resolve_checkpoint(SPEC.defaults).read_bytes() == b"weights"
    assert (
        hub.paths[0] == "/Prior-Labs/TabPFN-v2-clf/resolve/main/tabpfn-v2-classifier-finetuned-zk73skhh.ckpt"
    )
    hub.status = 503
    assert "zk73skhh.ckpt (sha256 " in SPEC.require_checkpoint(SPEC.defaults)


def test_failed_download_is_retried_only_after_a_delay(hub, monkeypatch):
    hub.status = 403
    for _ in range(2):
        with pytest.raises(UnavailableError, match=r"^the weights could not be downloaded from Prior-Labs"):
            SPEC.require_checkpoint(SPEC.defaults)
    assert len(hub.paths) == 1
    hub.status = 200
    monkeypatch.setattr(checkpoint_module, "_RETRY_DELAY_SECONDS", 0)
    assert SPEC.require_checkpoint(SPEC.defaults)


@pytest.mark.slow
@pytest.mark.skipif(not gpus.list_gpu_uuids(), reason="It needs a GPU.")
def test_tabpfn_scores_on_the_gpu_as_on_the_cpu(checkpoint):
    scores = {}
    for index, device in {None: "cpu", 0: "cuda"}.items():
        with gpus.use_gpu(index):
            model = fit_model("tabpfn", checkpoint=checkpoint)
            scores[device] = predict_scores(model, make_fractional_rows())
        assert model._fitted_classifier.devices_[0].type == device
    assert scores["cuda"] == pytest.approx(scores["cpu"], abs=1e-4)


def test_model_without_pretraining_requires_no_checkpoint():
    assert MODEL_SPECS["logistic"].require_checkpoint({}) is None


def test_spec_has_the_limits_of_the_library(checkpoint):
    config = fit_model("tabpfn", checkpoint=checkpoint)._fitted_classifier.inference_config_
    assert SPEC.max_shape == (config.MAX_NUMBER_OF_SAMPLES, config.MAX_NUMBER_OF_FEATURES)
