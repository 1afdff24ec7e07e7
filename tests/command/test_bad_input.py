"""Bad input gets one message that names the cause, a non-zero exit, and no output file."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
from onnx.helper import make_node
from support import qcore, qcore_json, save_model

COMMANDS = [
    "quantize {} photos -o out/q.onnx",
    "calibrate {} photos -o out/s.qcal",
    "run {} photos -o out/results",
    "eval {} photos --reference net.onnx",
    "eval net.onnx photos --reference {}",
    "preprocess {} photos -o out/x.npy",
    "convert {} -o out/f.onnx",
    "inspect {}",
    "bench {}",
]


@pytest.fixture
def broken_photos():
    """Any look at these would add a message."""
    for path in Path("photos").iterdir():
        path.write_text("not a picture")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_model(refused, command):
    refused(command.format("absent.onnx"), "absent.onnx", "No such file")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("size", [0, 2000])
def test_a_truncated_model(refused, command, size):
    Path("cut.onnx").write_bytes(Path("net.onnx").read_bytes()[:size])
    refused(command.format("cut.onnx"), "cut.onnx")


def test_unsupported_operators_are_all_listed_before_any_image(refused, broken_photos):
    model = onnx.load("net.onnx")
    for index, name in ((1, "Wobble"), (6, "Frobnicate")):
        model.graph.node[index].op_type = name
        model.graph.node[index].name = f"node{index}"
    onnx.save(model, "odd.onnx")
    refused("quantize odd.onnx photos -o out/q.onnx", "Wobble", "node1", "Frobnicate", "node6")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("quantize", "out/absent/q.onnx"),
        ("quantize", "out"),
        ("calibrate", "out/absent/s.qcal"),
        ("preprocess", "out/absent/x.npy"),
        ("run", "net.onnx/results"),
    ],
)
def test_an_unwritable_output_is_refused_before_any_image(refused, broken_photos, command, output):
    refused(f"{command} net.onnx photos -o {output}", output.removesuffix("/results"), "cannot be")


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--method best", ["best", "minmax"]),
        ("--platform abacus", ["abacus", "onnxruntime"]),
        ("--backend abacus", ["abacus", "cpu"]),
        ("--format docx", ["docx", "onnx"]),
        ("--keep-float frist", ["frist"]),
        ("--preset imagnet", ["imagnet", "imagenet"]),
        ("--mean 1,2", ["mean", "three"]),
        ("--std 0", ["std"]),
        ("--width 0", ["width"]),
        ("--threads many", ["--threads", "many"]),
        ("--threads -1", ["--threads"]),
        ("--on-error ignore", ["ignore", "skip"]),
        ("--bgr=perhaps", ["perhaps"]),
        ("--shard 9/8", ["9/8"]),
        ("--colour red", ["--colour"]),
        ("--mean", ["--mean", "value"]),
    ],
)
def test_a_wrong_option_is_refused_before_any_image(refused, broken_photos, option, words):
    refused(f"quantize net.onnx photos -o out/q.onnx {option}", *words, status=2)


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("quantise net.onnx", "quantise"),
        ("quantize", "MODEL"),
        ("quantize net.onnx -o out/q.onnx", "DATA"),
        ("quantize net.onnx photos", "output"),
        ("quantize net.onnx photos --calibration s.qcal -o out/q.onnx", "photos"),
        ("inspect net.onnx photos", "photos"),
        ("bench net.onnx --runs 0", "--runs"),
        ("run net.onnx photos x.npy", "x.npy"),
        ("run net.onnx x.npy --shuffle", "--shuffle"),
    ],
)
def test_wrong_usage(refused, command, word):
    refused(command, word, status=2)


def test_data_that_holds_nothing(refused):
    Path("empty").mkdir()
    Path("noise.bin").write_bytes(bytes(range(1, 200)) * 30)
    Path("cut.mkv").write_bytes(samples.video(Path("clip.mkv")).read_bytes()[:200])
    Path("note.jpg").write_text("hello")
    Path("list.txt").write_text("gone.jpg\t1\n")
    np.save("none.npy", np.zeros((0, 3, 16, 16), np.float32))
    for data, cause in [
        ("empty", "no images"),
        ("absent", "No such file"),
        ("noise.bin", "not an image"),
        ("cut.mkv", "video"),
        ("note.jpg", "not a JPEG"),
        ("list.txt", "gone.jpg"),
        ("none.npy", "no samples"),
    ]:
        refused(f"quantize net.onnx {data} -o out/q.onnx", data, cause)
        refused(f"run net.onnx {data} -o out/a/b", data, cause)


def test_no_readable_image(broken_photos):
    result = qcore("quantize", "net.onnx", "photos", "-o", "out/q.onnx", status=1)
    assert result.stderr.count("error") == 1
    assert "none of the 12 images" in result.stderr
    assert samples.names_in(Path("out")) == []


@pytest.mark.parametrize("threads", [1, 3])
def test_unreadable_images_are_skipped_by_name_and_counted(threads):
    qcore("quantize", "net.onnx", "photos", "-o", "clean.onnx")
    samples.picture(0, (200, 200)).save("whole.jpg")
    Path("photos/0-cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:900])
    Path("photos/005-empty.png").touch()
    Path("photos/text.jpg").write_text("hello")
    Path("photos/gone.png").symlink_to("nowhere")

    result = qcore("quantize", "net.onnx", "photos", "-o", "q.onnx", "--threads", threads)
    assert "12 used, 4 skipped" in result.stdout
    names = ["0-cut.jpg", "005-empty.png", "gone.png", "text.jpg"]
    assert all(name in line for name, line in zip(names, result.stderr.splitlines(), strict=True))
    assert Path("q.onnx").read_bytes() == Path("clean.onnx").read_bytes()


def test_on_error_fail_keeps_the_previous_output(refused):
    Path("photos/005.png").write_text("hello")
    Path("old.onnx").write_text("precious")
    refused("quantize net.onnx photos --on-error fail -o old.onnx", "005.png")
    refused("run net.onnx photos --on-error fail -o out/results", "005.png")
    assert Path("old.onnx").read_text() == "precious"


@pytest.mark.parametrize(
    "command",
    [
        "quantize net.onnx photos -o net.onnx",
        "quantize net.onnx photos -o photos/../net.onnx",
        "quantize link.onnx photos -o net.onnx",
        "convert net.onnx -o net.onnx",
        "calibrate net.onnx list.txt -o list.txt",
        "calibrate net.onnx --calibration *.qcal -o s.qcal",
        "preprocess net.onnx photos -o net.onnx",
        "preprocess net.onnx list.txt -o photos/000.png",
        "preprocess net.onnx clip.mkv -o clip.mkv",
        "run net.onnx output_0.npy -o .",
    ],
)
def test_an_output_that_is_also_an_input(refused, command):
    Path("link.onnx").symlink_to("net.onnx")
    Path("list.txt").write_text("photos/000.png\n")
    samples.video(Path("clip.mkv"), 2)
    qcore("calibrate", "net.onnx", "photos", "-o", "s.qcal")
    qcore("preprocess", "net.onnx", "photos", "-o", "output_0.npy")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    refused(command, "also an input")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize(
    "command",
    [
        "quantize split/net.onnx photos --format onnx -o split/weights.json",
        "convert split/net.onnx --format onnx -o split/weights.json",
        "quantize split/net.onnx photos --format ppq-json -o out/q --config-location link.json",
        "analyze split/net.onnx net.onnx photos -o split/weights.json",
    ],
)
def test_an_output_that_holds_the_models_weights(refused, command):
    Path("split").mkdir()
    onnx.save(
        onnx.load("net.onnx"),
        "split/net.onnx",
        save_as_external_data=True,
        location="weights.json",
        size_threshold=0,
    )
    Path("link.json").symlink_to("split/weights.json")
    before = Path("link.json").read_bytes()
    refused(command, "also an input")
    assert Path("link.json").read_bytes() == before


def test_tensors_of_the_wrong_shape(refused):
    np.save("x.npy", np.zeros((2, 3, 9, 9), np.float32))
    refused("quantize net.onnx x.npy -o out/q.onnx", "x.npy", "9x9", "16x16")
    refused("run net.onnx x.npy -o out/results", "x.npy", "9x9", "16x16")


def test_every_input_must_be_fed(refused):
    nodes = [make_node("Add", ["left", "right"], ["y"])]
    save_model("two.onnx", nodes, {"left": ["n", 3, 4, 4], "right": ["n", 3, 4, 4]}, ["y"])
    np.save("a.npy", np.zeros((2, 3, 4, 4), np.float32))
    np.save("b.npy", np.zeros((3, 3, 4, 4), np.float32))
    refused("run two.onnx a.npy -o out/results", "two.onnx", "'right'")
    refused("run two.onnx photos -o out/results", "two.onnx", "2 inputs")
    refused("run two.onnx a.npy b.npy -o out/results", "b.npy: has 3 samples", "a.npy has 2")


def test_what_cannot_be_evaluated(refused):
    samples.echo("echo.onnx")
    samples.classifier("eleven.onnx", classes=11)
    Path("list.txt").write_text("photos/000.png\t10\n")
    refused("eval net.onnx photos", "photos", "no labels")
    refused("eval net.onnx x.npy", "x.npy", "no labels")
    refused("eval net.onnx list.txt", "000.png", "10", "0 to 9")
    refused("eval echo.onnx list.txt", "echo.onnx", "no scores")
    refused("eval net.onnx photos --reference eleven.onnx", "10 classes", "11")


def test_a_reference_that_gives_nan(refused):
    tensors = samples.default_tensors(Path("photos"))
    tensors[3] = -1
    tensors[[0, 1, 2, *range(4, 12)]] += 2
    np.save("x.npy", tensors)
    pool = [make_node("GlobalAveragePool", ["x"], ["mean"]), make_node("Flatten", ["mean"], ["f"])]
    for name in "Abs", "Sqrt":
        nodes = [*pool, make_node(name, ["f"], ["y"])]
        save_model(f"{name}.onnx", nodes, {"x": ["n", 3, 16, 16]}, ["y"])
    refused("eval Abs.onnx x.npy --reference Sqrt.onnx", "x.npy[3]", "reference", "NaN")


@pytest.mark.parametrize("folder", [b"caf\xe9", b"photos\\"])
def test_a_pipeline_that_gst_launch_could_not_read_is_not_printed(folder):
    os.rename("photos", folder)
    words = ["quantize", "net.onnx", os.fsdecode(folder), "-o", "out/my model.onnx"]
    result = qcore(*words, "--print-pipeline", status=1)
    assert result.stdout == "" and "cannot be printed" in result.stderr
    qcore(*words)


def test_names_cannot_steer_a_terminal_or_break_json():
    name = 'a\x1b[2J\x1f"\n,b\\ %s ! фото.png'
    Path("photos/000.png").rename(name)
    os.rename("photos/001.png", b"photos/caf\xe9.png")
    assert "\x1b" not in qcore("run", "net.onnx", name).stdout
    results = qcore_json("run", "net.onnx", name, "photos")["results"]
    assert [result["sample"] for result in (results[0], results[-1])] == [name, "photos/caf�.png"]
