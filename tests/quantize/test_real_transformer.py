"""DINOv2-S with its trained weights, written out here because PyTorch is too heavy for CI."""

import library
import numpy as np
import pytest
import transformer_blocks as parts
from huggingface_hub import hf_hub_download
from networks import Net
from PIL import Image
from safetensors.numpy import load_file
from support import data, ort_run

PATCH, PATCHES, WIDTH, HEADS, BLOCKS = 14, 10, 384, 6, 12
SIDE = PATCH * PATCHES
TRAINED_PATCHES = 37


def write_dinov2(weights, folder):
    net = Net(1, 3, SIDE, SIDE, opset=17)

    def parameters(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def norm(x, name):
        return net.op("LayerNormalization", x, *parameters(name), epsilon=1e-6)

    def linear(x, name):
        matrix, bias = parameters(name)
        return net.op("Add", bias, net.op("MatMul", x, matrix.T))

    def heads(x, name, perm):
        y = net.op("Reshape", linear(x, name), [1, -1, HEADS, WIDTH // HEADS])
        return net.op("Transpose", y, perm=perm)

    def attention(x, name):
        queries = heads(x, f"{name}.attention.query", [0, 2, 1, 3])
        keys = heads(x, f"{name}.attention.key", [0, 2, 3, 1])
        values = heads(x, f"{name}.attention.value", [0, 2, 1, 3])
        scores = net.op("Div", net.op("MatMul", queries, keys), np.sqrt(WIDTH // HEADS))
        y = net.op("MatMul", net.op("Softmax", scores, axis=-1), values)
        y = net.op("Reshape", net.op("Transpose", y, perm=[0, 2, 1, 3]), [1, -1, WIDTH])
        return linear(y, f"{name}.output.dense")

    # Each patch takes the nearest trained position; the class token has the first.
    nearest = np.linspace(0, TRAINED_PATCHES - 1, PATCHES).round().astype(int)
    positions = [0, *(1 + nearest[:, None] * TRAINED_PATCHES + nearest).ravel()]
    x = net.op(
        "Conv", "x", *parameters("embeddings.patch_embeddings.projection"), strides=[PATCH, PATCH]
    )
    x = net.op("Transpose", net.op("Reshape", x, [1, WIDTH, -1]), perm=[0, 2, 1])
    x = net.op("Concat", weights["embeddings.cls_token"], x, axis=1)
    x = net.op("Add", x, weights["embeddings.position_embeddings"][:, positions])
    for block in (f"encoder.layer.{i}" for i in range(BLOCKS)):
        y = attention(norm(x, f"{block}.norm1"), f"{block}.attention")
        x = net.op("Add", net.op("Mul", y, weights[f"{block}.layer_scale1.lambda1"]), x)
        y = parts.gelu(net, linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1"))
        y = linear(y, f"{block}.mlp.fc2")
        x = net.op("Add", net.op("Mul", y, weights[f"{block}.layer_scale2.lambda1"]), x)
    net.op("Gather", norm(x, "layernorm"), 0, axis=1)
    return net.save(folder)


def read_photos(folder, count):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())[:count]
    pixels = np.stack([Image.open(path).convert("RGB").resize((SIDE, SIDE)) for path in paths])
    normalized = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return normalized.transpose(0, 3, 1, 2).astype(np.float32)


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    """The calibrated model, photos that it has not seen, and ONNX Runtime's embeddings of them."""
    calibration, photos = read_photos(data("images/calib"), 24), read_photos(data("images/eval"), 8)
    try:
        weights = load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors"))
    except OSError:
        pytest.skip("DINOv2's weights cannot be downloaded")
    path = write_dinov2(weights, tmp_path_factory.mktemp("dinov2"))
    return library.calibrate(path, calibration), photos, ort_run(path, photos)[0]


def mean_cosine(a, b):
    return np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


@pytest.mark.parametrize(("token_scales", "least"), [("off", 0.993), ("on", 0.997)])
def test_embeddings_keep_their_direction(dinov2, token_scales, least, tmp_path):
    model, photos, exact = dinov2
    choice = getattr(library.QCore.TokenScales, token_scales.upper())
    path = library.save(library.quantize(model, token_scales=choice), tmp_path / "int8.onnx")
    assert mean_cosine(library.run(path, photos)[0], exact) > least
    assert mean_cosine(ort_run(path, photos)[0], exact) > least
