"""Watches system calls, since a runtime's telemetry would not go through Python's sockets."""

import os
import shutil
import subprocess
import sys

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


def internet_calls(script, folder):
    # Libraries go quiet when they think that they are in CI, which would hide the fault.
    quiet = ("CI", "GITHUB_ACTIONS", "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
    environment = {name: value for name, value in os.environ.items() if name not in quiet}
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
