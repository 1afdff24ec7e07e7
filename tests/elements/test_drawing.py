"""What every kind of result looks like in a message, and how qoverlay draws it."""

import re

import numpy as np
import pytest
from networks import Net
from PIL import Image
from support import launch

SIDE, ANCHORS = 64, 84
SCENE = "qimagesrc location=scene.png ! qimagedec"
SCALINGS = [1, 2]


@pytest.fixture(autouse=True)
def black_scene(in_scratch_folder):
    Image.new("RGB", (SIDE, SIDE)).save("scene.png")


def constant_model(*outputs):
    net = Net(1, 3, SIDE, SIDE)
    nothing = net.op("Mul", net.op("ReduceMax", "x", keepdims=0), 0.0)
    net.save_as("fixed.onnx", *(net.op("Add", nothing, np.float32(output)) for output in outputs))


def one_object(box, *extras):
    """YOLOv8's output for one class, with one confident anchor."""
    output = np.zeros((1, 5 + len(extras), ANCHORS))
    output[0, :, 7] = [*box, 0.9, *extras]
    return output


def drawing(decoder, scaling):
    side = SIDE * scaling
    launch(
        f"{SCENE} ! qinfer model=fixed.onnx decoder={decoder} ! videoconvert ! videoscale"
        f" ! video/x-raw,format=BGRx,width={side},height={side}"
        " ! qoverlay labels=false line-width=1"
        " ! qpreprocess resize=none layout=nhwc dtype=uint8 ! qtensorsink location=x.npy"
    )
    return np.load("x.npy")[0].astype(int)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_keypoints(scaling):
    points = np.zeros((17, 3))
    points[[5, 7, 9]] = [20, 20, 0.9], [40, 20, 0.9], [40, 44, 0.1]  # a shoulder, elbow and wrist
    constant_model(one_object([32, 32, 56, 56], *points.ravel()))
    lit = drawing("yolov8-pose", scaling).any(2)[::scaling, ::scaling]
    assert lit[20, 20:40].all()
    assert not lit[25:55, 8:56].any()


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_turned_box(scaling):
    constant_model(one_object([32, 32, 40, 10], np.pi / 6))
    rows, columns = np.nonzero(drawing("yolov8-obb", scaling).any(2))
    offsets = ((columns + 0.5) + 1j * (rows + 0.5)) / scaling - (32 + 32j)
    upright = offsets * np.exp(-1j * np.pi / 6)
    from_outline = np.maximum(abs(upright.real) - 20, abs(upright.imag) - 5)
    assert len(rows) > 100
    assert abs(from_outline).max() < 1.3


@pytest.mark.parametrize("scaling", SCALINGS)
def test_an_object_with_a_mask(scaling):
    prototypes = np.zeros((1, 32, 16, 16))
    prototypes[0, 0] = np.where(np.arange(16) < 8, 9, -9)
    constant_model(one_object([32, 32, 48, 48], 1, *31 * [0]), prototypes)
    picture = drawing("yolov8-seg", scaling)[::scaling, ::scaling]
    assert np.allclose(picture[12:52, 12:30], picture[8, 20] * 0x70 / 255, atol=3)
    assert not picture[12:52, 34:52].any()
    assert not picture[:7].any()


def test_a_map_of_classes():
    classes = np.repeat([0, 1, 2, 1], SIDE // 4)[None].repeat(SIDE, 0)
    constant_model(np.eye(3)[classes].transpose(2, 0, 1)[None])
    background, one, two, one_again = drawing("mask", 1)[30, 8::16].tolist()
    assert background == [0, 0, 0] != one == one_again != two != background


def results_in_message(properties):
    printed = launch(f"-m {SCENE} ! qinfer model=fixed.onnx {properties} ! fakesink").stdout
    return re.search("qcore-results.*results=(.*)", printed)[1].replace("\\", "")


def test_an_embedding_and_several_classes_in_messages():
    constant_model([[0.25, 0.125, 0.5, 0.125]])
    assert "embedding=(double)< 0.25, 0.125, 0.5, 0.125 >" in results_in_message(
        "decoder=embedding"
    )
    printed = results_in_message("decoder-name=classes top-k=2")
    assert re.findall(r"label_id=\(int\)(\d)", printed) == ["2", "0"]
