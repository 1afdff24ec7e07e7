"""What qinfer finds in frames, and what qoverlay draws."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import real_models
import samples
import streams
from networks import Net
from onnx import TensorProto, helper
from PIL import Image, ImageDraw
from streams import infer
from support import data, launch, ort_run, qcore

CORNERS = ("x_min", "y_min", "x_max", "y_max")
PHOTOS = "qimagesrc location=photos ! qimagedec"
SCENE = "qimagesrc location=scene.png ! qimagedec"


def softmax(scores):
    powers = np.exp(scores.astype(float) - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def column(results, *fields):
    return np.array([[result[field] for field in fields] for result in results])


def constant_model(*outputs):
    net = Net(1, 3, 32, 48)
    nothing = net.op("Mul", net.op("ReduceMax", "x", keepdims=0), 0.0)
    return net.save_as("fixed.onnx", *(net.op("Add", nothing, output) for output in outputs))


def paint_scene(size, *boxes):
    scene = Image.new("RGB", size)
    for left, top, right, bottom in boxes:
        ImageDraw.Draw(scene).rectangle((left, top, right - 1, bottom - 1), "white")
    scene.save("scene.png")


def test_classes_as_onnx_runtime_gives_them():
    Path("names.txt").write_bytes("".join(f"class-{i}\r\n" for i in range(10)).encode("utf-8-sig"))
    found = [top for [top] in infer(PHOTOS, "model=net.onnx labels-file=names.txt")]
    expected = softmax(ort_run("net.onnx", samples.default_tensors(Path("photos")))[0])

    assert [top["label"] for top in found] == [f"class-{i}" for i in expected.argmax(1)]
    assert np.allclose(column(found, "confidence")[:, 0], expected.max(1), atol=1e-5)


@pytest.mark.parametrize("platform", ["onnxruntime", "tensorrt"])
def test_pixels_go_straight_to_quantized_values(platform):
    qcore(
        "quantize", "net.onnx", "photos", "--preset=imagenet", f"--platform={platform}", "-oq.onnx"
    )
    qcore("run", "q.onnx", "photos", "-o", "out")
    log = {"GST_DEBUG": "qinfer:INFO", "GST_DEBUG_FILE": "log"}
    found = [top for [top] in infer(PHOTOS, "model=q.onnx", env=log)]

    assert "pixels become quantized values" in Path("log").read_text()
    expected = softmax(np.load("out/output_0.npy")).max(1)
    assert np.allclose(column(found, "confidence")[:, 0], expected, rtol=1e-12, atol=0)


def test_pixels_are_quantized_ahead_of_a_focus_layer():
    net = Net(1, 3, 16, 16)
    phases = [
        net.op("Slice", "x", [y, x], [16, 16], [2, 3], [2, 2]) for x in (0, 1) for y in (0, 1)
    ]
    features = net.conv(net.op("Concat", *phases, axis=1), 12, 10, 3)
    net.op("Flatten", net.op("GlobalAveragePool", features))
    net.save_as("net.onnx")
    test_pixels_go_straight_to_quantized_values("onnxruntime")


@pytest.mark.parametrize("input_type", [TensorProto.INT8, TensorProto.FLOAT])
def test_casting_is_not_quantizing(input_type):
    Image.fromarray(np.uint8([[0, 127], [128, 255]])).save("scene.png")
    net = Net(1, 1, 2, 2)
    affine = net.constant(1.0), net.constant(np.int8(-128))
    values = "x" if input_type == TensorProto.INT8 else net.op("QuantizeLinear", "x", *affine)
    net.op("Flatten", net.op("Div", net.op("DequantizeLinear", values, *affine), 50.0))
    model = onnx.load(net.save_as("levels.onnx"))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", input_type, [1, 1, 2, 2]))
    onnx.save(model, "levels.onnx")
    settings = "model=levels.onnx" + " mean=0 std=1" * (input_type == TensorProto.FLOAT)

    [[top]] = infer(SCENE, settings)
    assert top["confidence"] == pytest.approx(softmax(np.array([0, 127, 128, 255]) / 50)[3])
    if input_type == TensorProto.INT8:
        launch(f"{SCENE} ! qpreprocess {settings} ! qtensorsink location=x.npy")
        assert np.load("x.npy").ravel().tolist() == [-128, -1, 0, 127]


@pytest.mark.parametrize("size", [(299, 171), (171, 299)])
@pytest.mark.parametrize(
    "resize", ["resize=stretch", "resize=letterbox pad=0", "resize=crop crop-from=80"]
)
def test_boxes_map_back_to_the_frame(size, resize):
    x, y = size[0] // 2, size[1] // 2
    box = x - 50, y - 20, x + 10, y + 55
    paint_scene(size, box)
    streams.rectangle_finder("finder.onnx")
    [[found]] = infer(
        f"{SCENE} ! videoconvert ! video/x-raw,format=NV12", f"model=finder.onnx {resize}"
    )

    pixels = found["x"], found["y"], found["x"] + found["w"], found["y"] + found["h"]
    assert np.abs(np.subtract(pixels, box)).max() <= 299 / 64
    assert np.abs(column([found], *CORNERS) * (size * 2) - pixels).max() < 1


def suppress(scores, boxes, threshold, max_overlap):
    """The rows that are kept, best first."""
    kept, classes, best = [], scores.argmax(1), scores.max(1)
    for row in np.argsort(-best)[: (best >= threshold).sum()]:
        rivals = boxes[[other for other in kept if classes[other] == classes[row]]]
        if not (real_models.overlaps(boxes[row], rivals) > max_overlap).any():
            kept.append(row)
    return kept


@pytest.mark.parametrize("layout", ["softmax", "sigmoid", "boxes first", "yolov8", "yolov8 unit"])
def test_decoders(layout):
    random = np.random.default_rng(0)
    centres, sizes = random.uniform(0.25, 0.75, (200, 2)), random.uniform(0.2, 0.5, (200, 2))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    scores = random.uniform(0, 1, (200, 3)) ** 4
    if layout.startswith("yolov8"):
        unit = 1 if "unit" in layout else [48, 32]
        constant_model(np.hstack([centres * unit, sizes * unit, scores]).T[None])
    elif layout == "softmax":
        scores = softmax(6 * scores)
        constant_model(scores[None], boxes[None])
        scores[:, 0] = 0
    else:
        constant_model(*[scores[None], boxes[None]][:: -1 if layout == "boxes first" else 1])
    paint_scene((100, 70))
    decoder = "yolov8" if layout == "yolov8 unit" else "auto"
    [found] = infer(SCENE, f"model=fixed.onnx decoder={decoder} threshold=0.4 iou-threshold=0.3")

    kept = suppress(scores, boxes, 0.4, 0.3)
    assert 5 < len(kept) < (scores.max(1) >= 0.4).sum()
    assert column(found, "label_id")[:, 0].tolist() == scores[kept].argmax(1).tolist()
    assert np.allclose(column(found, *CORNERS), boxes[kept], atol=1e-5)
    assert np.allclose(column(found, "confidence")[:, 0], scores[kept].max(1))


def test_a_classifier_behind_a_detector():
    paint_scene((128, 128))
    scene, patch = (
        Image.open("scene.png"),
        samples.picture(3, (48, 32)).point(lambda v: 191 + v // 4),
    )
    scene.paste(patch, (16, 64))
    scene.save("scene.png")
    streams.rectangle_finder("finder.onnx")
    [box], [top] = infer(
        f"{SCENE} ! qinfer model=finder.onnx filter=nearest",
        "model=net.onnx inference-region=roi-list",
    )

    expected = softmax(ort_run("net.onnx", samples.default_tensors([patch]))[0])
    assert (box["x"], box["y"], box["w"], box["h"]) == (16, 64, 48, 32)
    assert top["region_id"] == box["region_id"]
    assert top["confidence"] == pytest.approx(expected.max(), abs=1e-5)


def test_faces_in_a_video():
    model = data("models/ultraface_rfb_320.onnx")
    Path("faces").mkdir()
    for index, path in enumerate(sorted(data("images/faces").iterdir())):
        Image.open(path).convert("RGB").resize((640, 480)).save(f"faces/{index:02}.jpg", quality=92)
    launch(
        "multifilesrc location=faces/%02d.jpg caps=image/jpeg,framerate=5/1,width=640,height=480"
        " do-timestamp=true ! avimux ! filesink location=faces.avi"
    )
    settings = ["preset=unit", "mean=127", "std=128"]
    qcore("quantize", model, "faces.avi", "-oq.onnx", *(f"--{setting}" for setting in settings))
    frames = infer("filesrc location=faces.avi ! decodebin", "model=q.onnx iou-threshold=0.3")

    photos = [Image.open(path) for path in sorted(Path("faces").iterdir())]
    x = np.stack([photo.resize((320, 240), Image.BILINEAR) for photo in photos])
    scores, boxes = ort_run(model, (x.transpose(0, 3, 1, 2).astype(np.float32) - 127) / 128)
    matched = [
        real_models.overlaps(face, column(found, *CORNERS).reshape(-1, 4)).max(initial=0) > 0.6
        for found, *outputs in zip(frames, scores, boxes, strict=True)
        for face in real_models.find_faces(*outputs)
    ]
    assert len(matched) > 100
    assert np.mean(matched) > 0.95


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ("", "'model'"),
        ("model=echo.onnx decoder=classes", "1x3x16x16"),
        ("model=net.onnx decoder=yolov8", "YOLOv8"),
        ("model=fixed.onnx decoder=boxes", "not from 0 to 1"),
        ("model=net.onnx labels-file=names.txt", "names.txt: has 2 names"),
        ("model=net.onnx labels-file=absent.txt", "absent.txt"),
    ],
)
def test_refusals_come_before_any_frame(properties, cause):
    samples.echo("echo.onnx")
    constant_model(np.full((1, 9, 2), -3.0), np.zeros((1, 9, 4)))
    Path("names.txt").write_text("cat\ndog\n")
    result = launch(f"videotestsrc ! qinfer {properties} ! fakesink", status=255, timeout=60)
    assert cause in result.stderr


def drawn(format, properties):
    """Where qoverlay changes the scene."""
    pictures = []
    for overlay in ("identity", f"qoverlay {properties}"):
        launch(
            f"{SCENE} ! videoconvert ! video/x-raw,format={format} ! qinfer model=finder.onnx"
            f" filter=nearest labels-file=names.txt ! {overlay}"
            " ! qpreprocess resize=none channels=1 dtype=uint8 ! qtensorsink location=x.npy"
        )
        pictures.append(np.load("x.npy").squeeze().astype(int))
    return np.abs(pictures[0] - pictures[1]) > 25


@pytest.mark.parametrize("format", ["RGB", "NV12", "I420"])
def test_the_overlay(format):
    paint_scene((128, 128), (32, 48, 96, 112))
    streams.rectangle_finder("finder.onnx")
    Path("names.txt").write_text("<b>%s café\n")
    outline = np.zeros((128, 128), bool)
    outline[48:112, 32:96] = True
    outline[52:108, 36:92] = False

    assert np.array_equal(drawn(format, "labels=false line-width=4"), outline)
    label = drawn(format, "line-width=4 font-size=14") & ~outline
    assert not label[48:].any()
    assert 0.5 < label[31:47, 40:90].mean() < 0.98  # black letters on a colour


def test_a_label_in_hebrew_runs_from_right_to_left():
    paint_scene((128, 128), (32, 48, 96, 112))
    streams.rectangle_finder("finder.onnx")
    # The small letters come first, so the ink of the large ones must be on the left.
    Path("names.txt").write_text(6 * "\N{HEBREW LETTER YOD}" + 2 * "\N{HEBREW LETTER SHIN}")
    background = drawn("RGB", "confidence=false font-size=20")[37:42]
    label = background[:, background.any(0).argmax() : 128 - background.any(0)[::-1].argmax()]
    left, right = np.array_split(~label, 2, axis=1)
    assert left.sum() > 4 * right.sum()


def test_the_overlay_has_upstream_do_the_cropping():
    printed = launch(
        "-v videotestsrc num-buffers=1 ! video/x-raw,format=BGRx,width=64,height=64"
        " ! videocrop left=32 ! qoverlay ! identity silent=false ! fakevideosink"
    ).stdout
    assert f"({32 * 64 * 4} bytes" in printed
    assert "GstVideoCropMeta" not in printed


@pytest.mark.parametrize(
    ("output", "words"),
    [(np.full((1, 25, 97), 1 / 97), "1x25x97"), (np.float32([[0.2, np.nan, 0.1]]), "finite")],
)
def test_what_is_no_result_is_said_once(output, words):
    constant_model(output)
    printed = launch("-m videotestsrc num-buffers=3 ! qinfer model=fixed.onnx ! fakesink").stdout
    [warning] = [line for line in printed.splitlines() if line.startswith("WARNING")]
    assert words in warning
    frames = streams.read_messages(printed, "qcore-results")
    assert [frame["results"] for frame in frames] == [[], [], []]


def test_a_letterbox_follows_the_pixel_aspect_ratio():
    paint_scene((64, 64), (8, 16, 40, 48))
    streams.rectangle_finder("finder.onnx")
    wide = f"{SCENE} ! capssetter caps=video/x-raw,pixel-aspect-ratio=2/1"
    settings = "model=finder.onnx resize=letterbox pad=0"
    launch(f"{wide} ! qpreprocess {settings} ! qtensorsink location=x.npy")
    bright = np.load("x.npy")[0, 0] > 0
    assert (bright.any(0).sum(), bright.any(1).sum()) == (32, 16)

    [[found]] = infer(wide, settings)
    assert np.allclose(column([found], *CORNERS) * 64, [8, 16, 40, 48], atol=2)
