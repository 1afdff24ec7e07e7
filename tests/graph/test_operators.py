"""Operators in forms that ONNX's node tests lack, and upgrades, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest

IMAGE = "(float[N,6,7,8] x) => (float[?,?,?,?] y)"
SIX = {"s": (6,), "b": (6,)}


def case(opset, body, ports=IMAGE, **constants):
    return pytest.param(opset, f"{ports} {{ {body} }}", constants, id=f"{opset} {body[:50]}")


def ranked(rank):
    return f"(float[N,6,7,8] x) => (float[{','.join('?' * rank)}] y)"


OLD = [
    case(7, """y = Upsample<scales=[1.0,1.0,2.0,3.0], mode="nearest">(x)"""),
    case(9, """y = Upsample<mode="linear">(x, s)""", s=[1, 1, 2.5, 2]),
    case(10, "y = Resize(x, s)", s=[1, 1, 0.6, 0.6]),
    case(10, "y = Resize(x, s)", s=[1, 1, 1.7, 2]),
    case(11, "y = Resize(x, e, e, s)", e=(0,), s=[2, 6, 9, 5]),
    case(
        11,
        """y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn",
                      nearest_mode="floor">(x, e, s)""",
        e=(0,),
        s=[1, 1, 2.0, 0.5],
    ),
    case(7, "y = Clip<min=-0.5, max=0.25>(x)"),
    case(10, "y = Clip<max=0.25>(x)"),
    case(11, 'y = Clip(x, "", m)', m=0.25),
    case(7, "y = Pad<pads=[0,0,1,2,0,0,3,0], value=1.5>(x)"),
    case(7, 'y = Pad<pads=[0,0,1,2,0,0,3,0], mode="reflect">(x)'),
    case(9, "y = Slice<starts=[1,-3], ends=[4,99], axes=[1,3]>(x)"),
    case(9, "y, i = TopK<k=3, axis=1>(x)"),
    case(7, "y = BatchNormalization<spatial=1>(x, s, b, b, v)", **SIX, v=np.full(6, 0.5)),
    case(7, "t, mask = Dropout<ratio=0.5>(x) y = Relu(t)"),
    case(11, "y = Softmax(x)"),
    case(11, "y = LogSoftmax<axis=2>(x)"),
    case(11, "y = Softmax<axis=3>(x)"),
    case(11, "a, b = Split<axis=1, split=[2,4]>(x) y = Concat<axis=1>(b, a)"),
    case(11, "a, b = Split<axis=1>(x) y = Sub(a, b)"),
    case(11, "t = Unsqueeze<axes=[0,3]>(x) r = Relu(t) y = Squeeze<axes=[0]>(r)", ranked(5)),
    case(11, "y = ReduceSum<axes=[1,-1], keepdims=0>(x)", ranked(2)),
    case(11, "y = ReduceMax<axes=[2]>(x)"),
    case(13, "y = ReduceMean<axes=[-1]>(x)"),
    case(18, "y = GroupNormalization<num_groups=3>(x, s, b)", s=(3,), b=(3,)),
]

NEW = [
    case(14, "y = HardSwish(x)"),
    case(17, "y = LayerNormalization<axis=2>(x, s, b)", s=(7, 8), b=(8,)),
    case(18, "y = Mish(x)"),
    case(18, "a, b, y = Split<axis=3, num_outputs=3>(x)"),
    case(18, "y = ReduceL2<keepdims=0>(x, a)", ranked(2), a=[0, 2]),
    case(18, "y = ReduceLogSumExp(x, a)", a=[1]),
    case(18, "t = ReduceMin<noop_with_empty_axes=1>(x) y = Neg(t)"),
    case(18, "y = Pad(x, p, v, a)", p=[1, -2, 0, 3], v=2.0, a=[3, -2]),
    case(19, 'y = Pad<mode="wrap">(x, p)', p=[0, 0, 2, 3, 0, 0, 1, 4]),
    case(19, 'y = Pad<mode="edge">(x, p)', p=[0, 1, -2, 3, 0, 0, 1, -4]),
    case(19, "y = AveragePool<kernel_shape=[2,3], dilations=[2,2], pads=[1,1,1,1]>(x)"),
    case(22, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1, pads=[1,1,1,1]>(x)"),
    case(19, 'y = Resize<axes=[3,2]>(x, "", "", s)', s=[11, 4]),
    case(19, 'y = Resize<mode="linear", antialias=1>(x, "", s)', s=[1, 1, 0.6, 0.4]),
    case(19, 'y = Resize<mode="cubic", antialias=1>(x, "", s)', s=[1, 1, 0.6, 0.4]),
    case(19, 'y = Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(x,"","",s)', s=[5, 5]),
    case(19, 'y = Resize<axes=[2,3], keep_aspect_ratio_policy="not_smaller">(x,"","",s)', s=[9, 9]),
    case(20, "y = Gelu(x)"),
    case(20, 'y = Gelu<approximate="tanh">(x)'),
    case(21, "y = GroupNormalization<num_groups=2>(x, s, b)", **SIX),
    case(22, "y = LpNormalization<axis=1>(x)"),
    case(22, "y = LpNormalization<p=1>(x)"),
    case(23, "y = RMSNormalization(x, s)", s=(8,)),
    case(23, "y = Attention(x, x, x)"),
    case(23, "y = Attention<scale=0.2>(x, x, x, m)", m=(7, 7)),
    case(23, "y = Attention(x, x, x, m)", m=np.tri(7, dtype=bool)),
    case(
        23,
        "y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x)",
        "(float[N,5,8] x) => (float[N,5,8] y)",
    ),
    case(
        23,
        "y = Attention(x, k, v)",
        "(float[2,6,7,8] x) => (float[2,6,7,3] y)",
        k=(2, 2, 5, 8),
        v=(2, 2, 5, 3),
    ),
    case(24, "y = Swish<alpha=1.5>(x)"),
    case(18, "s = SplitToSequence<axis=2>(x, n) y = SequenceAt(s, i)", n=3, i=-1),
    case(18, "s = SplitToSequence<axis=1>(x, n) y = SequenceAt(s, i)", n=[1, 3, 2], i=1),
    case(18, "s = SplitToSequence<axis=3, keepdims=0>(x) y = SequenceAt(s, i)", ranked(3), i=5),
    case(13, "y = Softmax<axis=1>(x)"),
    case(13, "y = Softmax(x)", "(float[N,6,50,3] x) => (float[?,?,?,?] y)"),
    case(13, "y = LogSoftmax(x)", "(float[N,6,50,16] x) => (float[?,?,?,?] y)"),
    case(13, "y = SpaceToDepth<blocksize=2>(x)", "(float[N,3,4,6] x) => (float[N,12,2,3] y)"),
    case(13, "y = Conv<group=3, dilations=[2,1], strides=[1,2]>(x, w, b)", w=(6, 2, 3, 2), b=(6,)),
    case(13, 'y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w)', w=(4, 6, 2, 3)),
    case(13, "y = Conv<pads=[1,2]>(x, w)", "(float[N,3,9] x) => (float[N,4,10] y)", w=(4, 3, 3)),
    case(
        13,
        "y = ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>(x, w)",
        w=(6, 2, 3, 3),
    ),
    case(13, "y = MatMul(x, w)", w=(6, 8, 19)),
    case(13, "y = Slice(x, s, e, a, t)", s=[-1, 1], e=[-(2**63), 2**63 - 1], a=[3, 1], t=[-3, 2]),
]


@pytest.mark.parametrize(("opset", "text", "constants"), NEW)
def test_operator(tool, opset, text, constants):
    export = tool.check(tool.parse(text, opset, **constants))
    assert export.opset_import[0].version == opset


@pytest.mark.parametrize("target", [13, 18, 24])
@pytest.mark.parametrize(("opset", "text", "constants"), OLD)
def test_upgrade(tool, opset, text, constants, target):
    export = tool.check(tool.parse(text, opset, **constants), None, "upgrade", target)
    assert export.opset_import[0].version == max(opset, target)


GRIDS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
FILTERS = ['mode="linear"', 'mode="cubic"', *(f'nearest_mode="{name}"' for name in ROUNDINGS)]


@pytest.mark.parametrize(("grid", "attribute"), list(itertools.product(GRIDS, FILTERS)))
def test_resize(tool, grid, attribute):
    node = f'Resize<coordinate_transformation_mode="{grid}", {attribute}>'
    text = f"""(float[2,3,7,8] x) => (float[?,?,?,?] a, float[?,?,?,?] b, float[?,?,?,?] c) {{
        a = {node}(x, "", s)  b = {node}(x, "", "", z)  c = {node}(x, "", "", w) }}"""
    tool.check(tool.parse(text, 19, s=[1, 1, 2, 0.7], z=[2, 3, 1, 13], w=[2, 3, 21, 4]))


def test_gemm_of_any_rank(tool):
    """ONNX Runtime has no opset 29 yet."""
    text = """(float[2,4,3] x) => (float[2,3,5] y) {
        y = Gemm<transA=1, transB=1, alpha=2.0, beta=0.5>(x, w, b) }"""
    model = tool.parse(text, 29, w=(5, 4), b=(5,))
    w, b = map(onnx.numpy_helper.to_array, model.graph.initializer)
    (x,) = tool.noise(model)
    expected = 2 * x.transpose(0, 2, 1) @ w.T + 0.5 * b
    np.testing.assert_allclose(tool.run(model, [x])[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("body", "constants", "cause"),
    [
        ("y = Conv(x, w)", {"w": (4, 5, 3, 3)}, "do not fit together"),
        ("y = Conv(x, w, b)", {"w": (4, 6, 3, 3), "b": (3,)}, "one axis of size 4"),
        ("y = Conv<strides=[0,1]>(x, w)", {"w": (4, 6, 3, 3)}, "strides"),
        ("y = Conv(x)", {}, "input 2 is missing"),
        ("y = MaxPool<kernel_shape=[9,9]>(x)", {}, "does not fit"),
        ("y = Add(x, c)", {"c": (5,)}, "do not fit together"),
        ("y = Add(x, c)", {"c": 1}, "must be float32"),
        ("y = Reshape(x, s)", {"s": [0, 5]}, "cannot take the shape"),
        ("y = Transpose<perm=[0,1,1,2]>(x)", {}, "perm"),
        ("y = Softmax<axis=4>(x)", {}, "out of range"),
        ("y, z = Split<axis=1>(x, s)", {"s": [2, 5]}, "parts"),
        ("y = Slice(x, s, s, s, s)", {"s": [0]}, "step cannot be 0"),
        ('y = Resize(x, "", s)', {"s": [1, 1, 1e20, 1]}, "scale"),
        ("y = Tile(x, s)", {"s": [1, 2**30, 2**30, 1]}, "too large"),
    ],
)
def test_invalid_node_is_named(tool, body, constants, cause):
    message = tool.error(tool.parse(f"{IMAGE} {{ [culprit] {body} }}", **constants))
    assert "node 'culprit'" in message
    assert cause in message


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("size", "stride"), [("9", 2), ("?", 1)])
def test_a_dilated_same_pool_keeps_its_size_in_onnx_runtime(tool, op, size, stride):
    text = f"""(float[1,2,{size},{size}] x) => (float[?,?,?,?] y) {{
        y = {op}<kernel_shape=[3,3], dilations=[2,2], strides=[{stride},{stride}],
                 auto_pad="SAME_UPPER">(x) }}"""
    model = tool.parse(text, 19)
    inputs = tool.noise(model, 9)
    (ours,) = tool.run(model, inputs, "write", tool.result)
    assert ours.shape == (1, 2, -(-9 // stride), -(-9 // stride))
    np.testing.assert_allclose(tool.reference(tool.result, inputs)[0], ours, atol=1e-6)
