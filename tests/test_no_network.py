"""Watches system calls, since a runtime's telemetry would not go through Python's sockets."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from making import synthetic, write_dataset

WORK = """
from napari_bptrans.cli.app import app
for command in (
    "segment in --project p",
    "import set --project p",
    "finetune p --minutes 0.01",
    "export p --format coco --out out.json",
):
    assert not app(command.split(), standalone_mode=False)
"""


DOWNLOAD = """
import napari_bptrans.training.recipes.runs  # And so timm, and so huggingface_hub.
from napari_bptrans.model.hub import fetch_encoder
list(fetch_encoder("some/encoder"))
"""


def plain_environment():
    # Libraries go quiet when they think that they are in CI, which would hide the fault.
    quiet = ("CI", "GITHUB_ACTIONS", "DO_NOT_TRACK", "DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY")
    return {k: v for k, v in os.environ.items() if k not in quiet and not k.startswith("HF_")}


def internet_calls(script, folder):
    environment = plain_environment()
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", calls, "-o", "trace"]
    subprocess.run([*trace, sys.executable, "-c", script], cwd=folder, env=environment, check=True)
    return [line for line in (folder / "trace").read_text().splitlines() if "AF_INET" in line]


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_segmenting_fine_tuning_and_exporting_open_no_connection(tmp_path, clip, monkeypatch):
    own_server = "import socket as s; a = s.create_server(('127.0.0.1', 0)); "
    assert internet_calls(own_server + "s.create_connection(a.getsockname())", tmp_path)
    monkeypatch.setenv("BPTRANS_HOME", str(tmp_path / "first use"))
    write_dataset(tmp_path / "set", {"a": synthetic(24), "b": synthetic(30)})
    assert internet_calls(WORK, tmp_path) == []
    assert (tmp_path / "out.json").is_file()


def test_a_download_for_training_asks_for_its_file_and_tells_nothing_more(tmp_path):
    requests = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = plain_environment() | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        run = subprocess.run([sys.executable, "-c", DOWNLOAD], env=environment, capture_output=True)
        hub.shutdown()
    assert b"could not be downloaded" in run.stderr
    assert {path for path, _ in requests} == {"/some/encoder/resolve/main/model.safetensors"}
    assert not any("torch" in agent for _, agent in requests)
