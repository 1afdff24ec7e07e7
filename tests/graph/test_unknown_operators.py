"""An operator that qcore lacks stops only a run, and the error shows the way on."""

import numpy as np
import onnx
import pytest
from support import data, qcore, qcore_json, relative_error

TEXT = """(float[1,3,8,8] x) => (float[1,4,4,4] y) {
    c = Conv(x, w)  b = Mul(c, gain)  r = Relu(b)
    [first] u = com.microsoft.Inverse(r)  [second] n = Bernoulli<seed=1.0>(u)
    v = com.microsoft.Inverse(r)
    z = Mul(n, zero)  s = Add(z, v)  y = Conv(s, k) }"""


@pytest.fixture
def net(tool):
    model = tool.parse(TEXT, 15, w=(16, 3, 3, 3), gain=(16, 1, 1), k=(4, 16, 3, 3), zero=0.0)
    onnx.save(model, tool.source)
    np.save(tool.folder / "x.npy", tool.noise(model)[0])
    return model


def command(tool, *words, **options):
    return qcore(*words, cwd=tool.folder, **options)


@pytest.mark.parametrize("verb", ["run", "quantize"])
def test_all_are_named_with_the_tensor_to_cut_at(tool, net, verb):
    message = command(tool, verb, "model.onnx", "x.npy", "-o", "out.onnx", status=1).stderr
    assert (
        "model.onnx: unsupported operators: "
        "com.microsoft.Inverse (opset 1, node 'first' and 1 more); "
        "Bernoulli (opset 15, node 'second')"
    ) in message
    assert "--outputs r." in message


@pytest.mark.parametrize("names", ["r", "c,r"])
def test_outputs_cuts_the_model(tool, net, names):
    """Import folds 'c' away, so that one is found in the file."""
    del net.graph.output[:]
    net.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names.split(",")))
    expected = tool.reference(net, tool.noise(net))

    command(tool, "quantize", "model.onnx", "x.npy", "--outputs", names, "-o", "cut.onnx")
    command(tool, "run", "model.onnx", "x.npy", "--outputs", names, "-o", "float")
    command(tool, "run", "cut.onnx", "x.npy", "-o", "int8")
    for i, wanted in enumerate(expected):
        assert relative_error(np.load(tool.folder / "float" / f"output_{i}.npy"), wanted) < 1e-5
        assert relative_error(np.load(tool.folder / "int8" / f"output_{i}.npy"), wanted) < 0.05


@pytest.mark.parametrize(
    ("names", "cause"),
    [("ghost", "no tensor named 'ghost'"), ("x", "is an input"), ("r,r", "named twice")],
)
def test_outputs_that_cannot_be(tool, net, names, cause):
    assert cause in command(tool, "inspect", "model.onnx", "--outputs", names, status=None).stderr


def test_weight_only_quantization_passes_them_through(tool, net):
    command(tool, "quantize", "model.onnx", "--weights-only", "int8", "-o", "small.onnx")
    small = onnx.load(tool.folder / "small.onnx")
    assert tool.ops(small).count("DequantizeLinear") == 2
    assert [node.domain for node in small.graph.node if node.op_type == "Inverse"] == [
        "com.microsoft"
    ] * 2
    assert tool.reference(small, tool.noise(net))[0].shape == (1, 4, 4, 4)


def test_inspect_says_what_cannot_run():
    model = data("models/super_resolution.onnx")

    assert "SuperResolutionPreProcess" in qcore_json("inspect", model)["unsupported"]
    assert "Cannot run" in qcore("inspect", model).stdout
