"""What a GPU server imports must stay within Python 3.12."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = ["tests/test_gpu.py", "benchmarks/gpu.py"]
IMPORT_ALL = """
import json, runpy, sys
sys.path[:0] = ["src", "benchmarks"]
for script in sys.argv[1:]:
    runpy.run_path(script)
import napari_bptrans.__main__, napari_bptrans.api.segmenter
import napari_bptrans.inference.torch_runtime, napari_bptrans.training.recipes.runs
print(json.dumps([vars(module).get("__file__") for module in list(sys.modules.values())]))
"""


@pytest.fixture(scope="module")
def server_files():
    listed = subprocess.check_output([sys.executable, "-c", IMPORT_ALL, *SCRIPTS], cwd=ROOT)
    imported = [ROOT / name for name in json.loads(listed) if name]
    ours = {ROOT / "src", ROOT / "benchmarks"}
    files = [path for path in imported if ours.intersection(path.parents)]
    assert ROOT / "src/napari_bptrans/training/loop.py" in files
    return [*files, *(ROOT / script for script in SCRIPTS)]


def test_the_syntax_is_that_of_python_3_12(server_files):
    for path in server_files:
        ast.parse(path.read_bytes(), path, feature_version=(3, 12))


@pytest.fixture(scope="module")
def ruff():
    return pytest.importorskip("ruff").find_ruff_bin()


def test_no_annotation_needs_lazy_evaluation(server_files, ruff):
    options = ["--isolated", "--no-cache", "--target-version=py312", "--select=F821,TC004"]
    check = subprocess.run([ruff, "check", *options, *server_files], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout


def test_ruff_keeps_each_file_at_python_3_12(server_files, ruff):
    # The formatter drops these brackets where its target is 3.14.
    sample = "try:\n    pass\nexcept (KeyError, OSError):\n    pass\n"

    def is_rewritten(path):
        command = [ruff, "format", "--stdin-filename", path]
        return subprocess.check_output(command, cwd=ROOT, input=sample, text=True) != sample

    assert is_rewritten(ROOT / "src/napari_bptrans/plugin/launch.py")
    assert [path for path in server_files if is_rewritten(path)] == []
