"""Files from ONNX Runtime's quantizer."""

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession, quantization

NETWORK = """(float[N,3,12,12] x) => (float[N,5] y) {
    a = Conv<pads=[1,1,1,1]>(x, w1, b1)  r = Relu(a)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    c = Conv<pads=[1,1,1,1], group=8>(p, w2)  l = LeakyRelu<alpha=0.1>(c)  s = Add(l, p)
    q = GlobalAveragePool(s)  gate = Sigmoid(q)  m = Mul(s, gate)  j = Concat<axis=1>(m, p)
    v = AveragePool<kernel_shape=[3,3], strides=[3,3]>(j)  f = Reshape(v, rows)
    g = Gemm<transB=1>(f, w3, b3)  h = MatMul(g, w4)  y = Softmax(h) }"""


class Samples(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.feeds = iter([{"x": images}])

    def get_next(self):
        return next(self.feeds, None)


def run_as_is(model, inputs):
    """The setting for exact sums leaves no kernel for an int8 QGemm; 7-bit weights need none."""
    return InferenceSession(model.SerializeToString()).run(None, {"x": inputs[0]})


def quantize(tool, form, **options):
    weights = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (6, 64), "b3": (6,)}
    last = np.random.default_rng(2).standard_normal((6, 5)) / 100
    model = tool.parse(NETWORK, **weights, w4=last, rows=[-1, 64])
    (images,) = tool.noise(model, 16)
    path = tool.folder / "quantized.onnx"
    quantization.quantize_static(model, path, Samples(images), quant_format=form, **options)
    return onnx.load(path), images


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("codes", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8])
def test_qoperator_becomes_qdq(tool, codes, per_channel):
    form = quantization.QuantFormat.QOperator
    model, images = quantize(
        tool, form, activation_type=codes, per_channel=per_channel, reduce_range=True
    )
    tool.reference = run_as_is
    assert {"QLinearConv", "QLinearAdd", "QLinearConcat", "QGemm"} <= set(tool.ops(model).split())
    export = tool.check(model, [images], tolerance=0.03)
    producers = {name: node.op_type for node in export.graph.node for name in node.output}
    for node in export.graph.node:
        if node.op_type in ("Conv", "MaxPool", "Reshape", "Add", "Gemm"):
            assert producers[node.input[0]] == "DequantizeLinear"


def test_qdq_nodes_stay(tool):
    model, images = quantize(tool, quantization.QuantFormat.QDQ, per_channel=True)
    export = tool.check(model, [images], tolerance=0.03)
    assert sorted(tool.ops(export).split()) == sorted(tool.ops(model).split())


@pytest.mark.parametrize(
    "node",
    [
        "QLinearGlobalAveragePool<channels_last=1>(q, s, z, s, z)",
        "QLinearAveragePool<channels_last=1, kernel_shape=[2,2]>(q, s, z, s, z)",
        "QLinearSoftmax<axis=2, opset=11>(q, s, z, t, z0)",
        "QLinearWhere(mask, q, s, z, q, t, z0, s, z)",
    ],
)
def test_contrib_forms(tool, node):
    text = f"""(float[2,4,4,3] x) => (float[?,?,?,?] y) {{
        q = QuantizeLinear(x, s, z)  r = com.microsoft.{node}  y = DequantizeLinear(r, s, z0) }}"""
    constants = {"s": 0.03, "t": 1 / 256, "z": np.uint8(120), "z0": np.uint8(0)}
    tool.check(tool.parse(text, **constants, mask=[True, False, True]), tolerance=0.02)


def test_transposes_cancel_around_a_rounding(tool):
    model = tool.parse(
        """(float[1,3,4,5] x) => (float[1,3,4,5] y) <float s = {0.01}, uint8 z = {128}> {
        t = Transpose<perm=[0,2,3,1]>(x)  q = QuantizeLinear(t, s, z)  d = DequantizeLinear(q, s, z)
        m = Softmax<axis=3>(d)  y = Transpose<perm=[0,3,1,2]>(m) }"""
    )
    assert tool.ops(tool.check(model, tool.noise(model, 1))).split() == [
        "QuantizeLinear",
        "DequantizeLinear",
        "Softmax",
    ]
