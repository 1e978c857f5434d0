"""Downloads, from a stand-in for the Hugging Face Hub on the loopback interface."""

import contextlib
import http.server
import json
import socket
import threading

import pytest
from huggingface_hub import constants
from tiny_vit import DINOV2, dinov2_tensors, write_encoder

import aspil_jax
from aspil_jax.models.encoders import DEFAULT_ENCODER
from aspil_jax.models.encoders.loading import load_encoder


@pytest.fixture
def point_at(tmp_path, monkeypatch):
    def point(port):
        template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    return point


@contextlib.contextmanager
def hub_of(folder, point_at, refusal=None):
    """Serves `folder` as every repository, and yields the names that were asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append((file := folder / self.path.rpartition("/")[2]).name)
            error = refusal or (None if file.exists() else "EntryNotFound")
            self.send_response(401 if refusal else 404 if error else 200)
            content = b"" if error else file.read_bytes()
            headers = {"X-Error-Code": error} if error else {"ETag": file.stem}
            headers |= {"X-Repo-Commit": "0" * 40, "Content-Length": len(content)}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(server.server_port)
        try:
            yield asked
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("preprocessing", "mean", "deviation"),
    [
        (None, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ({"image_mean": [0.5, 0.4, 0.3], "image_std": 0.25}, (0.5, 0.4, 0.3), (0.25,) * 3),
        ({"do_normalize": False, "image_mean": [0.5] * 3}, (0,) * 3, (1,) * 3),
        ({"do_rescale": False, "image_mean": 51, "image_std": 102}, (0.2,) * 3, (0.4,) * 3),
    ],
)
def test_a_dinov2_keeps_its_own_preprocessing_and_is_downloaded_once(
    tmp_path, point_at, preprocessing, mean, deviation
):
    folder = write_encoder(tmp_path / "site", DINOV2, dinov2_tensors())
    if preprocessing:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    with hub_of(folder, point_at):
        encoder = load_encoder("some/dinov2")
    assert (encoder.shape.pixel_mean, encoder.shape.pixel_deviation) == (mean, deviation)
    assert load_encoder("some/dinov2").digest == load_encoder(str(folder)).digest == encoder.digest


def test_a_swiglu_model_is_refused_before_its_weights_are_fetched(tmp_path, point_at):
    folder = write_encoder(tmp_path / "site", DINOV2 | {"use_swiglu_ffn": True})
    with (
        hub_of(folder, point_at) as asked,
        pytest.raises(aspil_jax.InputError, match="sets use_swiglu_ffn to True"),
    ):
        load_encoder("some/giant")
    assert set(asked) == {"config.json"}


@pytest.mark.parametrize(
    ("refusal", "message"),
    [("GatedRepo", "is gated. Accept its terms .* log in"), ("RepoNotFound", "Check the name")],
)
def test_a_refusal_says_what_to_do(tmp_path, point_at, refusal, message):
    with hub_of(tmp_path, point_at, refusal), pytest.raises(aspil_jax.InputError, match=message):
        load_encoder("some/model")


def test_with_no_network_it_does_not_wait_and_names_both_ways_out(point_at, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("It waited to try again."))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(closed.getsockname()[1])
        both = "dinov2-small and mobilenetv4-small.*--encoder=FOLDER.*--encoder=none"
        with pytest.raises(aspil_jax.InputError, match=both):
            load_encoder(DEFAULT_ENCODER)
