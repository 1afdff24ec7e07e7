"""What keeps a transformer's outliers from costing accuracy, each on a network made to need it."""

import library
import numpy as np
import onnx
import pytest
import transformer_blocks as parts
from networks import Net, noise
from support import ort_run, ort_session, qcore, qcore_json

TOKENS, WIDTH = parts.TOKENS, parts.WIDTH
X, UNSEEN = noise(64, TOKENS, WIDTH), noise(16, TOKENS, WIDTH, seed=1)
SPREAD = np.geomspace(0.02, 2, WIDTH)
TOKEN_SCALES = {"token_scales": library.QCore.TokenScales.ON}


def measure(model, folder, x=X, unseen=UNSEEN, weights=1, **options):
    """The relative error, which must be the same in ONNX Runtime."""
    path = library.save(library.quantize(model, x, **options), folder / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)
    (exact,), (ours,), (theirs,) = (
        ort_run(model, unseen),
        library.run(path, unseen),
        ort_run(path, unseen),
    )
    error = np.linalg.norm((ours - exact) * weights)
    assert np.linalg.norm((theirs - exact) * weights) == pytest.approx(error, rel=0.1)
    return error / np.linalg.norm(exact * weights)


def kinds(path):
    return [step["kind"] for step in library.steps(path)]


def undo_spread(net, x):
    net.op("MatMul", x, net.weights(WIDTH, WIDTH) / SPREAD[:, None])


def uneven_norm(net):
    undo_spread(net, net.op("LayerNormalization", "x", SPREAD, SPREAD / 4))


def uneven_spelt_out_norm(net):
    centred = net.op("Sub", "x", parts.mean(net, "x", -1))
    y = net.op("Div", centred, parts.root_mean_square(net, centred))
    undo_spread(net, net.op("Add", net.op("Mul", y, SPREAD), SPREAD / 4))


def uneven_gelu(net):
    y = net.op("MatMul", "x", net.weights(WIDTH, WIDTH) * 4 * SPREAD)
    undo_spread(net, parts.gelu(net, net.op("Add", y, SPREAD)))


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (uneven_norm, ["norm", "conv", "copy"]),
        (uneven_spelt_out_norm, ["norm", "conv", "copy"]),
        (uneven_gelu, ["quantize", "conv", "conv", "copy"]),
    ],
)
def test_gains_save_weak_channels_and_add_no_step(build, steps, tmp_path):
    net = Net(1, TOKENS, WIDTH, opset=17)
    build(net)
    model = net.save(tmp_path)
    assert measure(model, tmp_path, equalize=False) > 4 * measure(model, tmp_path)
    assert kinds(tmp_path / "int8.onnx") == steps


def convnext_block(folder):
    net = Net(1, WIDTH, 4, 5, opset=17)
    spread = SPREAD.reshape(WIDTH, 1, 1)
    stream = net.op("Mul", "x", spread)
    filters = net.weights(WIDTH, 1, 7, 7) / spread[..., None]
    y = net.op("Conv", stream, filters, group=WIDTH, pads=[3] * 4, name="depthwise")
    y = parts.norm_operator(net, net.op("Transpose", y, perm=[0, 2, 3, 1]))
    y = parts.linear(net, parts.gelu(net, parts.linear(net, y)))
    net.op("Add", net.op("Transpose", y, perm=[0, 3, 1, 2]), stream)
    return net.save(folder), X.reshape(-1, WIDTH, 4, 5), UNSEEN.reshape(-1, WIDTH, 4, 5)


def test_a_depthwise_layer_gets_gains_for_the_stream(tmp_path):
    model, *samples = convnext_block(tmp_path)
    plain = measure(model, tmp_path, *samples, equalize=False)
    assert plain > 4 * measure(model, tmp_path, *samples)


def test_analyze_compares_layers_with_the_same_gains(tmp_path):
    model, x, _ = convnext_block(tmp_path)
    np.save(tmp_path / "x.npy", x)
    path = library.save(library.quantize(model, x), tmp_path / "int8.onnx")
    report = qcore_json("analyze", model, path, tmp_path / "x.npy")
    assert len(report["layers"]) >= 3
    assert min(layer["sqnr_db"] for layer in report["layers"]) > 25


def test_the_bias_behind_a_matmul_is_corrected(tmp_path):
    net = Net(1, TOKENS, WIDTH)
    parts.linear(net, "x")
    model, samples = net.save(tmp_path), (X / 8 + 1, UNSEEN / 8 + 1)
    plain = measure(model, tmp_path, *samples, bias_correction=False)
    assert plain > 1.5 * measure(model, tmp_path, *samples)


@pytest.mark.parametrize("opset", [13, 18])
def test_token_scales_save_weak_tokens(opset, tmp_path):
    net = Net(1, TOKENS, WIDTH, opset=opset)
    parts.linear(net, net.op("Relu", parts.linear(net, "x")))
    sizes = np.ones((TOKENS, 1), np.float32)
    sizes[[3, 7]] = [[100], [0]]
    model, samples = net.save(tmp_path), (X * sizes, UNSEEN * sizes, sizes <= 1)
    assert measure(model, tmp_path, *samples) > 20 * measure(
        model, tmp_path, *samples, **TOKEN_SCALES
    )
    steps = kinds(tmp_path / "int8.onnx")
    assert (steps.count("quantize-rows"), steps.count("quantize")) == (2, 0)


def test_token_scales_from_the_command(tmp_path):
    net = Net(1, TOKENS, WIDTH, opset=17)
    parts.block(net, "x")
    model, samples, path = net.save(tmp_path), tmp_path / "x.npy", tmp_path / "int8.onnx"
    np.save(samples, X)
    command = "quantize", model, samples, "-o", path, "--token-scales=on"
    assert "token-scales needs" in qcore(*command, "--platform=ncnn", status=None).stderr

    qcore(*command, "--effort=high")
    assert kinds(path).count("quantize-rows") == 4
    assert "reference" not in kinds(path)
    report = qcore_json("analyze", model, path, samples)
    assert min(layer["sqnr_db"] for layer in report["layers"]) > 25


def test_onnx_runtime_runs_every_layer_of_a_block_in_integers(tmp_path):
    net = Net(1, TOKENS, WIDTH, opset=17)
    parts.block(net, "x")
    path = library.save(library.quantize(net.save(tmp_path), X), tmp_path / "int8.onnx")
    ort_session(path, optimized_path=tmp_path / "optimized.onnx")
    operators = [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node]
    assert (operators.count("QGemm"), operators.count("Gemm")) == (6, 0)
