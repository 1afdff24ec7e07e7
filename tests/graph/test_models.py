"""Whole networks as exporters wrote them, against ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support import data, qcore, relative_error

MODELS = {
    "fastestdet": (1, 3, 352, 352),
    "mnist_cntk": (1, 1, 28, 28),
    "mobilenet_v1_025": (2, 3, 224, 224),
    "mobilenet_v2": (1, 3, 224, 224),
    "ppocr_v2_cls": (2, 3, 48, 192),
    "selfie_segmentation": (1, 256, 256, 3),
    "squeezenet_1_1": (1, 3, 224, 224),
    "ultraface_rfb_320": (1, 3, 240, 320),
    "yunet_n_320": (1, 3, 320, 320),
}
REMOVED = {"BatchNormalization", "Constant", "Dropout", "Identity", "Sum"}
ZOO = sorted(Path(os.environ["QCORE_ZOO"]).glob("*.onnx")) if "QCORE_ZOO" in os.environ else []


def picture(shape):
    """Blocks of colour, with some grain."""
    random = np.random.default_rng(0)
    blocks = random.random([-(-size // 16) if size > 4 else size for size in shape])
    image = blocks[np.ix_(*[np.arange(size) // (16 if size > 4 else 1) for size in shape])]
    return (0.9 * image + 0.1 * random.random(shape)).astype(np.float32)


def photo(shape):
    """People, in 0..1: ONNX Runtime's Sigmoid is too coarse to judge an empty mask by."""
    batch, *sizes = shape
    channels_last = sizes[-1] == 3
    height, width = sizes[:2] if channels_last else sizes[1:]
    paths = sorted(data("images/faces").iterdir())[:batch]
    images = np.stack([Image.open(path).convert("RGB").resize((width, height)) for path in paths])
    images = images if channels_last else images.transpose(0, 3, 1, 2)[:, : sizes[0]]
    return images.astype(np.float32) / 255


@pytest.mark.parametrize("name", MODELS)
def test_real_model(tool, name):
    images = photo(MODELS[name]) * (255 if name == "yunet_n_320" else 1)
    export = tool.check(data(f"models/{name}.onnx"), [images], tolerance=1e-4)
    assert not (REMOVED | {"Shape", "Pad"}) & set(tool.ops(export).split())
    assert tool.describe(tool.result, "optimize")[1] == []


def test_tf2onnx_model_keeps_only_its_input_transpose(tool):
    path = data("models/selfie_segmentation.onnx")
    values, _ = tool.describe(path, "optimize", "write", tool.result)
    graph = onnx.load(tool.result).graph
    assert [n.input[0] for n in graph.node if n.op_type == "Transpose"] == [graph.input[0].name]
    assert values[graph.input[0].name][1] == values[graph.output[0].name][1] == "NHWC"


def test_custom_operators_are_named():
    message = qcore(
        "run", data("models/super_resolution.onnx"), data("images/objects"), status=1
    ).stderr
    for word in "SuperResolutionPreProcess", "SuperResolutionPostProcess":
        assert word in message


@pytest.mark.skipif(not ZOO, reason="QCORE_ZOO names no folder made by tests/peers/export_zoo.py")
@pytest.mark.parametrize("path", ZOO or [Path()], ids=lambda path: path.name)
def test_zoo_model(tool, path):
    port = onnx.load(path, load_external_data=False).graph.input[0]
    shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
    images = 4 * picture(shape) - 2
    if shape[0] > 1:
        (last,) = tool.run(path, [images[-1:]], "unbatch")
        assert relative_error(last, tool.reference(path, [images])[0][-1:]) <= 1e-4
        return
    export = tool.check(path, [images], tolerance=1e-4)
    assert not REMOVED & set(tool.ops(export).split())
    assert export.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert tool.describe(tool.result, "optimize")[1] == []
