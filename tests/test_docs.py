"""Runs the manual's examples."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from making import synthetic, write_dataset, write_image
from typer.main import get_command

from napari_bptrans.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a window, hours or a cluster, and have tests of their own. Here they are only parsed.
ELSEWHERE = {"open", "train", "--workers", "--scheduler"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = re.findall(r"(?:^|&& )bptrans (.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(autouse=True)
def files(tmp_path, clip, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "clip.mp4")
    clip.parent.rename("videos")
    write_image(tmp_path / "stills" / "a.jpg", synthetic(20)[0])
    write_dataset(tmp_path / "dataset", {"a": synthetic(24), "b": synthetic(30)})


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["result"].labels.shape == synthetic(20)[1].shape


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(page):
    for words in commands(page):
        name, *arguments = words
        if ELSEWHERE.intersection(words):
            get_command(app).commands[name].make_context(name, arguments)
        else:
            hurry = ["--minutes", "0.01"] * (name == "finetune")
            assert not app([*words, *hurry], standalone_mode=False)
