"""Transformer blocks against ONNX Runtime, and the steps that they run as."""

import library
import numpy as np
import onnx
import pytest
import transformer_blocks as parts
from networks import Net, noise
from support import ort_run, relative_error

X = noise(16, parts.TOKENS, parts.WIDTH)
SPELLINGS = {
    f"{role}-{name}": ({role: part}, opset)
    for role, table in [
        ("norm", parts.NORMS),
        ("activation", parts.ACTIVATIONS),
        ("attention", parts.ATTENTIONS),
    ]
    for name, (part, opset) in table.items()
}


def network(folder, name="norm-operator"):
    spelling, opset = SPELLINGS[name]
    net = Net(1, parts.TOKENS, parts.WIDTH, opset=opset)
    parts.block(net, parts.block(net, "x", **spelling), **spelling)
    return net.save(folder)


def kinds(model):
    return [step["kind"] for step in library.steps(model)]


@pytest.mark.parametrize("name", SPELLINGS)
def test_float(name, tmp_path):
    model = network(tmp_path, name)
    assert relative_error(library.run(model, X)[0], ort_run(model, X)[0]) < 1e-5
    steps = kinds(model)
    assert [steps.count(kind) for kind in ("norm", "attention", "swish", "conv")] == [4, 2, 2, 8]


@pytest.mark.parametrize("name", SPELLINGS)
def test_quantized(name, tmp_path):
    model = network(tmp_path, name)
    path = library.save(library.quantize(model, X), tmp_path / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)

    (exact,), (theirs,), (ours,) = ort_run(model, X), ort_run(path, X), library.run(path, X)
    error = np.linalg.norm(ours - exact)
    assert error < 0.03 * np.linalg.norm(exact)
    assert error < 1.1 * np.linalg.norm(theirs - exact)
    assert np.linalg.norm(ours - theirs) < error
    assert np.array_equal(ours, library.run(path, X, threads=3)[0])

    steps = [step for step in library.steps(path) if step["kind"] in ("conv", "attention")]
    assert [step["precision"] for step in steps] == 10 * ["int8"]


@pytest.mark.parametrize("name", [n for n in SPELLINGS if "windows" not in n and "masks" not in n])
def test_a_block_is_seven_steps(name, tmp_path):
    block = ["norm", "conv", "attention", "conv", "norm", "conv", "conv"]
    assert kinds(library.quantize(network(tmp_path, name), X)) == [*block, *block, "copy"]


@pytest.mark.parametrize("name", ["norm-pytorch-11", "attention-scaled-dot-product"])
def test_observing_inner_values_changes_no_model(name, tmp_path):
    model, files = network(tmp_path, name), []
    for needs in library.QCore.Needs.USUAL, library.QCore.Needs.EVERY_TENSOR:
        quantized = library.quantize(library.calibrate(model, X, needs=needs))
        files.append(library.save(quantized, tmp_path / "int8.onnx").read_bytes())
    assert files[0] == files[1]


def test_shares_that_are_an_output_are_still_computed(tmp_path):
    net = Net(1, parts.TOKENS, parts.WIDTH, opset=17)
    y = parts.block(net, "x")
    model = net.save(tmp_path, y, next(n.name for n in net.nodes if n.op_type == "Softmax"))
    for ours, theirs in zip(library.run(model, X), ort_run(model, X), strict=True):
        assert relative_error(ours, theirs) < 1e-5


def test_keep_float_leaves_an_attention_in_float(tmp_path):
    model = network(tmp_path)
    first = next(step["name"] for step in library.steps(model) if step["kind"] == "attention")
    steps = library.steps(library.quantize(model, X, keep_float=first))
    assert [s["precision"] for s in steps if s["kind"] == "attention"] == ["float", "int8"]


@pytest.mark.parametrize("tokens", [1, 511, 3000, 8200])
def test_integer_sums_hold_when_every_share_and_value_is_the_largest(tokens, tmp_path):
    """Equal scores give each key the whole share. Beyond 8191 keys the step runs in float."""
    net = Net(1, tokens, 4)
    zero = net.constant(np.uint8(0))
    rounded = net.op("DequantizeLinear", net.op("QuantizeLinear", "x", 1.0, zero), 1.0, zero)
    query = net.op("Slice", rounded, [0], [1], [1])
    scores = net.op("MatMul", query, net.op("Transpose", rounded, perm=[0, 2, 1]))
    net.op("MatMul", net.op("Softmax", scores, axis=-1), rounded)
    (y,) = library.run(net.save(tmp_path), np.full((1, tokens, 4), 255, np.float32))
    assert np.allclose(y, 255)


@pytest.mark.parametrize("quantized", [False, True])
def test_patches_are_cut_and_joined_by_one_copy_each(quantized, tmp_path):
    """As MobileViT does it, with blocks between two convolutions."""
    width, x = parts.WIDTH, noise(16, 3, 4, 12)
    net = Net(1, 3, 4, 12, opset=17)

    def rearrange(y, *shapes):
        y = net.op("Transpose", net.op("Reshape", y, shapes[0]), perm=[0, 2, 1, 3])
        return net.op("Reshape", y, shapes[1])

    y = rearrange(net.conv("x", 3, width), [2 * width, 2, 6, 2], [1, width, 12, 4])
    y = net.op("Reshape", net.op("Transpose", y, perm=[0, 3, 2, 1]), [4, 12, width])
    y = parts.norm_operator(net, parts.block(net, y))
    y = net.op("Transpose", net.op("Reshape", y, [1, 4, 12, width]), perm=[0, 3, 2, 1])
    net.conv(rearrange(y, [2 * width, 6, 2, 2], [1, width, 4, 12]), width, 4)
    path = net.save(tmp_path)

    model = library.quantize(path, x) if quantized else path
    error = relative_error(library.run(model, x)[0], ort_run(path, x)[0])
    assert error < (0.05 if quantized else 1e-5)
    assert [kind for kind in kinds(model)[1:-1] if kind in ("copy", "add")] == ["copy", "copy"]


@pytest.mark.parametrize("name", ["norm-operator", "norm-pytorch-11"])
@pytest.mark.parametrize("quantized", [False, True])
def test_only_the_picked_token_goes_through_the_last_layers(name, quantized, tmp_path):
    spelling, opset = SPELLINGS[name]
    net = Net(1, parts.TOKENS, parts.WIDTH, opset=opset)
    every_token = spelling["norm"](net, parts.block(net, "x", **spelling))
    picked = net.op("Gather", every_token, -3, axis=1)
    narrow = net.save_as(tmp_path / "narrow.onnx", picked)
    whole = net.save_as(tmp_path / "whole.onnx", picked, every_token)
    if quantized:
        narrow, whole = library.quantize(narrow, X), library.quantize(whole, X)

    assert relative_error(library.run(narrow, X)[0], library.run(whole, X)[1][:, -3]) < 1e-6
    macs = [[s["macs"] for s in library.steps(m) if s["kind"] == "conv"] for m in (narrow, whole)]
    assert list(np.divide(macs[1], macs[0])) == [1, *3 * [parts.TOKENS]]
    assert kinds(narrow).count("norm") == 3


def test_threads_that_share_out_the_tokens_give_the_same_bytes(tmp_path):
    net, x = Net(1, 197, 1024), noise(1, 197, 1024)
    net.op("Add", parts.linear(net, "x", 1024, 1024), "x")
    model = library.quantize(net.save(tmp_path), x)
    assert np.array_equal(library.run(model, x)[0], library.run(model, x, threads=2)[0])
