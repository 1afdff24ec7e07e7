"""Detectors and other tasks through run, eval and the check of quantize."""

from pathlib import Path

import numpy as np
import pytest
import samples
from onnx.helper import make_node
from PIL import Image
from support import call, data, launch, qcore, qcore_json, save_model

SIDE = 64
CELLS = sum((SIDE // stride) ** 2 for stride in (8, 16, 32))
YOLO = ["--preset", "yolo", "--decoder", "yolov8"]
# In a 128x64 photo, which the letterbox halves and moves down by 16: class, score and box.
OBJECTS = [(1, 0.9, [20, 12, 40, 24]), (0, 0.4, [80, 30, 32, 20])]


def detector(path, objects=OBJECTS):
    """Has YOLOv8's output, and always sees the same objects."""
    table = np.zeros((1, 6, CELLS), np.float32)
    for cell, (index, score, (x, y, width, height)) in enumerate(objects):
        centre = [(x + width / 2) / 2, (y + height / 2) / 2 + 16]
        table[0, :4, cell] = [*centre, width / 2, height / 2]
        table[0, 4 + index, cell] = score
    nodes = [
        make_node("Conv", ["x", "w"], ["features"]),
        make_node("ReduceMean", ["features"], ["mean"], keepdims=0),
        make_node("Mul", ["mean", "tiny"], ["nothing"]),
        make_node("Add", ["table", "nothing"], ["y"]),
    ]
    constants = {"w": np.ones((4, 3, 1, 1), np.float32), "tiny": np.float32(1e-7), "table": table}
    return save_model(path, nodes, {"x": [1, 3, SIDE, SIDE]}, ["y"], constants)


@pytest.fixture(autouse=True)
def dataset(workspace):
    """Both objects are true in each photo of `val`, which also has a second cat that is missed."""
    detector("finder.onnx")
    boxes = [(index, box) for index, _, box in OBJECTS] + [(0, [0, 40, 16, 16])]
    lines = [
        f"{index} {(x + w / 2) / 128} {(y + h / 2) / 64} {w / 128} {h / 64}\n"
        for index, (x, y, w, h) in boxes
    ]
    for split, count in ("train", 5), ("val", 3):
        for kind in "images", "labels":
            Path(kind, split).mkdir(parents=True)
        for index in range(count):
            samples.picture(index, (128, 64)).save(f"images/{split}/{index}.png")
            Path(f"labels/{split}/{index}.txt").write_text("".join(lines))
    Path("data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat, dog]\n")
    Path("names.txt").write_text("Katze\nHund\n")


def detections(model, *options, source="images/val/0.png"):
    [result] = qcore_json("run", model, source, *options)["results"]
    return result["detections"]


def test_run_gives_boxes_in_the_photos_own_pixels():
    found = detections("finder.onnx", *YOLO, "--threshold", 0.3, "--labels-file", "names.txt")
    assert [(one["class"], one["label"]) for one in found] == [(1, "Hund"), (0, "Katze")]
    assert np.allclose([one["score"] for one in found], [0.9, 0.4], atol=1e-4)
    assert np.allclose([one["box"] for one in found], [box for *_, box in OBJECTS], atol=0.01)
    assert len(detections("finder.onnx", *YOLO)) == 1
    assert "nothing" in qcore("run", "finder.onnx", "photos", *YOLO, "--threshold", 1).stdout


def test_run_on_tensors_gives_boxes_in_the_inputs_pixels():
    np.save("x.npy", np.zeros((1, 3, SIDE, SIDE), np.float32))
    [found] = detections("finder.onnx", "--decoder", "yolov8", source="x.npy")
    assert np.allclose(found["box"], [10, 22, 20, 12], atol=0.01)


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("convert finder.onnx --labels-file names.txt", "Hund"),
        ("quantize finder.onnx data.yaml --labels-file names.txt", "Hund"),
        ("quantize finder.onnx data.yaml", "dog"),
    ],
)
def test_a_model_stores_what_its_outputs_mean(command, label):
    qcore(*command.split(), *YOLO, "-o", "stored.onnx")
    printed = qcore("run", "stored.onnx", "images/val/0.png").stdout
    assert f"{label}  at 20,12 size 40x24" in printed


def test_each_command_reads_its_split():
    assert qcore_json("quantize", "finder.onnx", "data.yaml", "-o", "q.onnx")["samples"] == 5
    assert qcore_json("run", "finder.onnx", "data.yaml")["samples"] == 3
    assert qcore_json("run", "finder.onnx", "data.yaml", "--split", "train")["samples"] == 5
    assert qcore_json("analyze", "finder.onnx", "q.onnx", "data.yaml", *YOLO[2:])["samples"] == 3


def test_eval_measures_a_detector():
    report = qcore_json("eval", "finder.onnx", "data.yaml", *YOLO)
    # Half of the cats are found, which reaches 51 of COCO's 101 recall levels.
    cats = 100 * 51 / 101
    assert report["map"] == report["map50"] == pytest.approx((cats + 100) / 2)
    assert [(one["label"], one["count"]) for one in report["classes"]] == [("cat", 6), ("dog", 3)]
    printed = qcore("eval", "finder.onnx", "data.yaml", *YOLO, "--per-class").stdout
    rows = [line.split() for line in printed.splitlines()]
    assert ["mAP", "75.25"] in rows and ["0", "cat", "6", "50.50", "50.50"] in rows


def test_label_files_that_are_not_found_are_warned_of():
    for path in list(Path("labels/val").iterdir()):
        path.rename(path.with_suffix(".png.txt"))
    report = qcore_json("eval", "finder.onnx", "data.yaml", *YOLO)
    assert ["labels/a.txt" in warning for warning in report["warnings"]] == [True]


def test_eval_compares_detectors_and_shares_a_stored_decoder():
    qcore("convert", "finder.onnx", *YOLO, "-o", "stored.onnx")
    detector("worse.onnx", OBJECTS[:1])
    report = qcore_json("eval", "worse.onnx", "data.yaml", "--reference", "stored.onnx")
    assert (report["map"], report["agreement"], report["decoder"]) == (50, 50, "yolov8")
    assert report["reference_map"] == pytest.approx(75.25, abs=0.01)


def test_eval_compares_outputs_of_no_known_meaning():
    samples.echo("echo.onnx")
    nodes = [make_node("Mul", ["x", "gain"], ["y"])]
    save_model("loud.onnx", nodes, {"x": ["n", 3, 16, 16]}, ["y"], {"gain": np.float32(1.1)})
    report = qcore_json("eval", "loud.onnx", "photos", "--reference", "echo.onnx")
    assert (report["cosine"], report["sqnr"]) == pytest.approx((1, 20), abs=1e-3)


def test_the_element_posts_the_measures():
    line = qcore("eval", "finder.onnx", "data.yaml", *YOLO, "--print-pipeline").stdout
    printed = call("sh", "-c", line.replace("gst-launch-1.0", "gst-launch-1.0 -m")).stdout
    assert "qcore-evaluation" in printed and "75.247" in printed


def test_wrong_decoders_and_labels(refused):
    refused("run finder.onnx photos --decoder yolo9", "yolo9", "yolov8", status=2)
    refused("quantize net.onnx photos --decoder yolov8 -o out/q.onnx", "net.onnx")
    refused("eval finder.onnx photos --decoder yolov8", "photos", "no labels")
    refused("convert net.onnx --labels-file names.txt -o out/f.onnx", "names.txt", "2 names")
    Path("labels/val/1.txt").write_text("0 0.5 0.5 0.1 0.1\n0 0.5 wide\n")
    refused("eval finder.onnx data.yaml --decoder yolov8", "1.txt", "line 2")


def test_run_draws_one_picture():
    qcore("run", "finder.onnx", "images/val/0.png", *YOLO, "--draw", "out/drawn.png")
    before, after = (np.asarray(Image.open(p)) for p in ("images/val/0.png", "out/drawn.png"))
    changed = (before != after).any(axis=2)
    assert changed[34:38, 22:58].any(axis=0).all(), "the dog's lower edge"
    assert not changed[45:].any(), "the cat is under the threshold"


def test_run_draws_into_a_folder():
    samples.picture(0, (50, 70)).save("images/val/0.jpg")
    report = qcore_json("run", "finder.onnx", "images/val", *YOLO, "--draw", "out/drawn")
    assert report["outputs"] == ["out/drawn"] and len(report["results"]) == 4
    sizes = {path.name: Image.open(path).size for path in Path("out/drawn").iterdir()}
    assert sizes == {"0.jpg": (50, 70)} | dict.fromkeys(["0-2.jpg", "1.jpg", "2.jpg"], (128, 64))


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("images/val", "out/one.jpg", "folder"),
        ("images/val/0.png", "images/val/0.png", "also an input"),
        ("images/val/0.png", "images/val", "also an input"),
    ],
)
def test_drawing_loses_nothing(source, output, cause):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert cause in qcore("run", "finder.onnx", source, "--draw", output, status=1).stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_the_check_changes_no_file():
    checked = qcore_json("quantize", "net.onnx", "photos", "-o", "checked.onnx")
    assert (checked["check"]["measure"], checked["check"]["samples"] > 0) == ("flips", True)
    assert "check" not in qcore_json("quantize", "net.onnx", "photos", "--no-check", "-oq.onnx")
    assert Path("q.onnx").read_bytes() == Path("checked.onnx").read_bytes()

    qcore("calibrate", "net.onnx", "photos", "-o", "plain.qcal")
    launch(
        "qimagesrc location=photos ! qimagedec ! qpreprocess ! qobserve model=net.onnx ! tee name=t"
        " t. ! qquantize ! qexport location=q.onnx t. ! qexport location=beside.qcal"
    )
    assert Path("beside.qcal").read_bytes() == Path("plain.qcal").read_bytes()


def test_without_samples_no_check_is_made():
    qcore("calibrate", "net.onnx", "photos", "-o", "s.qcal")
    words = ["quantize", "net.onnx", "--calibration", "s.qcal", "-o", "q.onnx"]
    check = qcore_json(*words)["check"]
    assert (check["samples"], check["verdict"]) == (0, None)
    assert "no check was made" in qcore(*words).stdout


def test_a_broken_result_is_poor_and_warned_of():
    words = ["quantize", data("models/mobilenet_v1_025.onnx"), data("images/calib"), "-oq.onnx"]
    words += ["--preset", "inception", "--weight-bits", 2, "--num-buffers", 32]
    assert "verdict is poor" in qcore(*words).stderr
    report = qcore_json(*words)
    assert report["check"]["verdict"] == "poor"
    assert any("--effort high" in warning for warning in report["warnings"])


def test_copies_of_one_frame_are_not_good():
    Path("list.txt").write_text("photos/000.png\n" * 30)
    check = qcore_json("quantize", "net.onnx", "list.txt", "-o", "q.onnx")["check"]
    assert check["verdict"] in ("fair", "poor")
