import json
import subprocess
import sys

import numpy as np
import pytest
from dicom_files import PATIENT, write_dicom
from making import dice, synthetic, write_dataset, write_image, write_tiny_model
from PIL import Image

from napari_bptrans import open_project
from napari_bptrans.cli.app import main
from napari_bptrans.exchange.settings import Format


@pytest.fixture
def bptrans(capsys, tmp_path, monkeypatch, segmenter):
    """Runs a command in ``tmp_path``, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if "--json" in arguments else out + err

    return run


def in_new_python(script, *arguments):
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()[-1]


def test_from_video_to_png(bptrans, clip, tmp_path):
    assert "12 frames labelled, 6 with a polyp" in bptrans("segment", clip, "--project", "p")
    assert bptrans("status", "p", "--json")["states"]["predicted"] == 12
    assert "clip.mp4" in bptrans("status", "p")
    bptrans("export", "p", "--format", "png", "--out", "masks")
    assert dice(np.asarray(Image.open(tmp_path / "masks/clip/000005.png")), synthetic(24)[1]) > 0.9
    assert not np.asarray(Image.open(tmp_path / "masks/clip/000011.png")).any()
    bptrans("report", "p", "--out", "report.html")
    bptrans("overlay", "p", clip, "--out", "overlay.mp4")


def test_litter_is_no_error_but_a_damaged_image_is(bptrans, clip):
    (clip.parent / "._1.jpg").write_bytes(b"x")
    (clip.parent / "notes.txt").write_text("x")
    bptrans("segment", clip.parent, "--project", "p")
    (clip.parent / "1.jpg").write_bytes(b"x")
    assert (
        "1.jpg"
        in bptrans("segment", clip.parent, "--project", "p", "--json", status=1)["failures"][0]
    )


def test_evaluate(bptrans, tmp_path):
    examples = {
        "hit": synthetic(24),
        "none": synthetic(52),
        "false": (synthetic(24)[0], synthetic(52)[1]),
    }
    scores = bptrans("evaluate", write_dataset(tmp_path / "set", examples), "--json")
    assert (scores["frames"], scores["false_alarm_rate"]) == (3, 0.5)
    assert scores["dice"] == pytest.approx((scores["polyp_dice"] + 1) / 3)
    assert "0.5000" in bptrans("evaluate", "set")


def test_sources_are_listed_relinked_and_removed_with_a_second_word(bptrans, clip, tmp_path):
    bptrans("segment", clip, "--project", "p")
    with open_project("p") as project:
        project.sources["clip.mp4"].accept(4)
    clip.rename("case1.mp4")
    assert "is missing" in bptrans("sources", "p")
    (listed,) = bptrans("sources", "p", "--relink", "clip.mp4", "case1.mp4", "--json")["sources"]
    assert (listed["name"], listed["reviewed"], listed["problems"]) == ("case1.mp4", 1, [])
    assert "--yes" in bptrans("sources", "p", "--remove", "case1.mp4", status=1)
    assert "backups" in bptrans("sources", "p", "--remove", "case1.mp4", "--yes")
    assert bptrans("status", "p", "--json")["files"] == 0
    assert (tmp_path / "case1.mp4").is_file()


def test_models_are_listed_and_switched(bptrans, project, tmp_path):
    path = write_tiny_model(tmp_path / "tiny.safetensors")
    assert bptrans("models", project.folder, "--use", path.name, "--json")["active"] == str(path)
    assert "*  fast" in bptrans("models", project.folder, "--use", "fast")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("segment gone.mp4 --project p", "gone.mp4"),
        ("segment in --project p --model gone", "gone"),
        ("segment in --project p --device cuda:99", "cuda:99"),
        ("segment in --project p --sensitivity 2", "sensitivity"),
        ("segment in --project in/clip.mp4", "in/clip.mp4"),
        ("export in --out x", "not a project"),
        ("export project --out x", "no labelled frames"),
        ("evaluate in", "images/ and masks/"),
        ("import in --project p", "images/ and masks/"),
        ("finetune project", "no reviewed frames"),
        ("models project --use gone", "gone"),
        ("overlay project gone --out x.mp4", "no clip"),
        ("train gone.toml", "gone.toml"),
        ("open gone.mp4", "gone.mp4"),
    ],
)
def test_a_failure_is_one_clear_message(bptrans, clip, project, arguments, named):
    said = bptrans(*arguments.split(), status=1)
    assert said.count("Error: ") == 1
    assert named in said


def test_files_as_they_were_saved_segment_evaluate_and_import(bptrans, real_data):
    saved = real_data / "data/as-saved"
    assert bptrans("segment", saved, "--project", "p", "--json")["labelled"] == 14
    for name in ("polypgen-full-hd", "clinicdb-tiff"):
        assert bptrans("evaluate", saved / name, "--json")["dice"] > 0.6
    assert bptrans("import", saved, "--project", "p", "--json")["accepted"] == 14
    assert bptrans("status", "p", "--json")["files"] == 14


def test_no_patient_tag_reaches_a_project_an_export_a_log_or_a_checkpoint(bptrans, tmp_path, home):
    exif = Image.Exif()
    exif[0x010E] = PATIENT
    write_image(tmp_path / "in/still.jpg", synthetic(20)[0], exif=exif)
    for form in ("JPEG", "H.264"):
        write_dicom(tmp_path / "in" / form[0], [synthetic(22)[0], synthetic(30)[0]], form)
    said = bptrans("segment", "in", "--project", "out/p")
    with open_project(tmp_path / "out/p") as project:
        assert sum(len(s.accept(range(len(s))).changed) for s in project.sources.values()) == 5
    said += bptrans("export", "out/p", "--format", "lesions", "--out", "out/lesions.csv")
    for kind in set(Format) - {Format.LESIONS}:
        said += bptrans(
            "export", "out/p", "--format", kind, "--out", f"out/{kind}", "--with-frames"
        )
    said += bptrans("report", "out/p", "--out", "out/report.html")
    said += bptrans("overlay", "out/p", "H", "--out", "out/overlay.mp4")
    said += bptrans("finetune", "out/p", "--minutes", 0.01)
    name = PATIENT.split("^")[0]
    assert name not in said

    def holding(*folders):
        files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
        return [file for file in files if name.encode() in file.read_bytes()]

    assert len(holding(tmp_path / "in")) == 3
    assert not holding(tmp_path / "out", home / "cache")


LOADED = "; import sys; print(sorted({'torch', 'napari', 'qtpy', 'numpy'} & set(sys.modules)))"


def test_help_loads_nothing_heavy():
    script = "from napari_bptrans.cli.app import app; app(['--help'], standalone_mode=False)"
    assert in_new_python(script + LOADED) == "[]"


def test_python_needs_neither_napari_nor_on_a_cpu_torch(segmenter, clip):
    script = (
        "import sys; from napari_bptrans import Segmenter, open_frames; "
        "Segmenter.load(device='cpu').segment(open_frames(sys.argv[1])[0])"
    )
    assert in_new_python(script + LOADED, clip) == "['numpy']"


def test_training_and_inference_run_on_torch_s_stack_alone(tmp_path):
    write_dataset(tmp_path / "set", {"a": synthetic(24), "b": synthetic(52)})
    script = """
import sys
absent = "av onnxruntime onnx onnxscript napari qtpy pydicom platformdirs imagecodecs pycocotools"
sys.modules.update(dict.fromkeys(absent.split()))
import napari_bptrans.training.recipes.runs, napari_bptrans.training.finetune.job
from napari_bptrans.cli.app import main
main(["evaluate", sys.argv[1], "--json"])
"""
    assert json.loads(in_new_python(script, tmp_path / "set"))["dice"] > 0.9
