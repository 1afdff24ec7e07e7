"""Sampling, recurrent, integer and fused operators, in forms that ONNX's node tests lack, against
ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from support import relative_error

RANDOM = np.random.default_rng(2)


def check(tool, shape, ranks, body, opset=17, **constants):
    """`ranks` maps each output, with its type, to its rank."""
    outputs = ", ".join(
        f"{name.split()[0]}[{','.join('?' * rank)}] {name.split()[1]}"
        for name, rank in ranks.items()
    )
    return tool.check(
        tool.parse(f"(float[{shape}] x) => ({outputs}) {{ {body} }}", opset, **constants)
    )


@pytest.mark.parametrize(
    ("mode", "padding", "align"),
    list(
        itertools.product(
            ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    ),
)
def test_grid_sample(tool, mode, padding, align):
    body = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={align}>(x, g)'
    reach = 1 if mode == "bicubic" else 4
    check(tool, "2,3,5,7", {"float y": 4}, body, g=RANDOM.uniform(-reach, reach, (2, 40, 30, 2)))


@pytest.mark.parametrize(
    ("opset", "target", "attributes"),
    [
        (11, 13, ""),
        (11, 17, "sampling_ratio=2,"),
        (16, 16, ""),
        (16, 16, 'mode="max", coordinate_transformation_mode="output_half_pixel",'),
    ],
)
def test_roi_align(tool, opset, target, attributes):
    regions = [[1, 2, 20, 15.5], [-6, -3, 4, 9], [10, 10, 40, 40], [5, 5, 5.2, 5.1]]
    text = f"""(float[2,3,9,11] x) => (float[4,3,3,2] y) {{
        y = RoiAlign<{attributes} output_height=3, output_width=2, spatial_scale=0.5>(x, r, i) }}"""
    tool.check(tool.parse(text, opset, r=regions, i=[0, 1, 1, 0]), None, "upgrade", target)


def test_max_roi_pool(tool):
    body = "y = MaxRoiPool<pooled_shape=[3,2], spatial_scale=0.5>(x, r)"
    check(tool, "2,3,9,11", {"float y": 4}, body, r=[[0, 1, 2, 20, 15.5], [1, 10, 10, 40, 40]])


def test_deform_conv(tool):
    body = """y = DeformConv<group=2, offset_group=3, strides=[2,1], pads=[1,1,1,1],
        dilations=[1,2]>(x, w, o, b, m)"""
    sizes = {"w": (4, 3, 3, 2), "o": (2, 36, 4, 8), "b": (4,), "m": (2, 18, 4, 8)}
    check(tool, "2,6,7,8", {"float y": 4}, body, 19, **sizes)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, ""),
        ("LSTM", 4, "input_forget=1, clip=2.0,"),
        ("GRU", 3, ""),
        ("GRU", 3, "linear_before_reset=1,"),
        ("RNN", 1, ""),
    ],
)
def test_recurrent(tool, op, gates, attributes, direction):
    count, size = (2 if direction == "bidirectional" else 1), 19
    constants = {
        "w": RANDOM.normal(0, 0.3, (count, gates * size, 4)),
        "r": RANDOM.normal(0, 0.2, (count, gates * size, size)),
        "b": (count, 2 * gates * size),
        "n": np.int32([5, 2, 4]),
        "h": (count, 3, size),
    }
    more, outputs = "", {"float y": 4, "float last": 3}
    if op == "LSTM":
        more, outputs["float cell"], constants["p"] = ", h, p", 3, (count, 3 * size)
    names = ", ".join(name.split()[1] for name in outputs)
    attributes += f' hidden_size={size}, direction="{direction}"'
    body = f"{names} = {op}<{attributes}>(x, w, r, b, n, h{more})"
    check(tool, "5,3,4", outputs, body, **constants)


@pytest.mark.parametrize(
    ("equation", "others", "rank"),
    [
        ("bchw,bkc->bkhw", [(2, 6, 3)], 4),
        ("...ij,...jk", [(1, 3, 5, 2)], 4),
        ("b c h w, h w -> c b", [(4, 5)], 2),
        ("abcd,de,ef->fa", [(5, 3), (3, 7)], 2),
        ("abcd->db", [], 2),
        ("abcd,abcd->abcd", [(2, 1, 4, 1)], 4),
    ],
)
def test_einsum(tool, equation, others, rank):
    constants = dict(zip("pq", others, strict=False))
    body = f'y = Einsum<equation="{equation}">({", ".join(["x", *constants])})'
    check(tool, "2,3,4,5", {"float y": rank}, body, **constants)


def quantized(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


@pytest.mark.parametrize(
    ("body", "w", "zero"),
    [
        ("ConvInteger<group=2, pads=[1,0,2,1], strides=[1,2]>", (6, 3, 3, 2), ()),
        ("MatMulInteger", (8, 5), (5,)),
        ("MatMulInteger", (6, 8, 5), ()),
    ],
)
def test_dynamic_quantization(tool, body, w, zero):
    body = f"q, s, z = DynamicQuantizeLinear(x)  y = {body}(q, w, z, zero)"
    check(
        tool,
        "2,6,7,8",
        {"int32 y": 4},
        body,
        w=quantized(np.uint8, *w),
        zero=quantized(np.uint8, *zero),
    )


def test_scales_for_blocks(tool):
    body = """q = QuantizeLinear<axis=1, block_size=4>(x, s, z)
        y = DequantizeLinear<axis=1, block_size=4>(q, s, z)"""
    check(
        tool,
        "3,10",
        {"float y": 2},
        body,
        21,
        s=RANDOM.uniform(0.01, 0.02, (3, 3)),
        z=quantized(np.int8, 3, 3),
    )


@pytest.mark.parametrize(("k", "attributes"), [(1, ""), (7, "largest=0,"), (50, "")])
def test_top_k_with_ties(tool, k, attributes):
    body = f"r = Round(x)  y, i = TopK<{attributes} axis=1>(r, k)"
    check(tool, "2,50,3", {"float y": 3, "int64 i": 3}, body, k=[k])


@pytest.mark.parametrize("axis", [1, 2])
def test_arg_max_with_ties(tool, axis):
    body = f"r = Round(x)  y = ArgMax<axis={axis}>(r)  z = ArgMin<axis={axis}>(r)"
    check(tool, "2,21,300", {"int64 y": 3, "int64 z": 3}, body)


def test_suppression_of_many_boxes(tool):
    body = "y = NonMaxSuppression<center_point_box=1>(b, x, most, overlap)"
    check(
        tool,
        "2,3,200",
        {"int64 y": 2},
        body,
        b=RANDOM.uniform(0.1, 1, (2, 200, 4)),
        most=[40],
        overlap=[0.4],
    )


def test_unpooling_and_folding(tool):
    body = """p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i)
        c = Reshape(x, columns)  z = Col2Im<strides=[2,1], pads=[1,1,1,1]>(c, image, block)"""
    check(
        tool,
        "2,18,4,6",
        {"float y": 4, "float z": 4},
        body,
        18,
        columns=[2, 18, 24],
        image=[7, 6],
        block=[3, 3],
    )


def test_fourier_transform_of_an_image(tool):
    body = "r = DFT<axis=2, onesided=1>(x)  c = DFT<axis=1>(r)  y = DFT<axis=1, inverse=1>(c)"
    check(tool, "2,6,8,1", {"float y": 4, "float c": 4}, body)


SIX = {"g": (6,), "b": (6,)}
HEADS = "num_heads=2"


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("BiasGelu(x, b)", {"b": (6,)}),
        ("FastGelu(x, b)", {"b": (6,)}),
        ("Gelu(x)", {}),
        ("QuickGelu(x)", {}),
        ("FusedMatMul<transB=1, alpha=0.5>(x, x)", {}),
        ("FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, x)", {}),
        ("SkipLayerNormalization<epsilon=0.001>(x, x, g, b, g)", SIX),
        (f"Attention<{HEADS}>(x, w, b)", {"w": (6, 12), "b": (12,)}),
        (f"MultiHeadAttention<{HEADS}>(x, x, x, b)", {"b": (18,)}),
        (
            "DynamicQuantizeMatMul(x, w, s, z, b)",
            {"w": quantized(np.uint8, 6, 6), "s": 0.1, "z": np.uint8(3), "b": (6,)},
        ),
    ],
)
def test_onnx_runtimes_operators(tool, body, constants, opset):
    export = check(tool, "2,5,6", {"float y": 3}, f"y = com.microsoft.{body}", opset, **constants)
    assert {node.domain for node in export.graph.node} == {""}


def test_a_model_that_onnx_runtime_has_optimised(tool):
    text = """(float[1,3,8,8] x) => (float[1,5] y) {
        a = Conv(x, w)  b = Clip(a, low, high)  c = Conv(b, k)  d = LeakyRelu<alpha=0.2>(c)
        e = Conv(d, k)  f = HardSigmoid<alpha=0.1, beta=0.3>(e)
        g = Flatten(f)  h = Gemm(g, m)  y = Elu<alpha=0.5>(h) }"""
    model = tool.parse(text, w=(4, 3, 3, 3), k=(4, 4, 3, 3), m=(16, 5), low=0.0, high=6.0)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tool.folder / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    fused = onnx.load(tool.folder / "fused.onnx")
    assert {"FusedConv", "FusedGemm"} <= set(tool.ops(fused).split())
    assert "Fused" not in tool.ops(tool.check(fused, tolerance=1e-4))


def test_opset_6_broadcasts_along_an_axis(tool):
    """ONNX Runtime has no kernels that old."""
    text = """(float[2,3,4,5] x) => (float[2,3,4,5] y) {
        a = Mul<broadcast=1, axis=1>(x, c)  y = PRelu(a, c) }"""
    model = tool.parse(text, 6, c=(3,))
    (x,), c = tool.noise(model), numpy_helper.to_array(model.graph.initializer[0])[:, None, None]
    expected = np.where(x * c < 0, x * c * c, x * c)
    assert relative_error(tool.run(model, [x], "write", tool.result)[0], expected) < 1e-6
    assert relative_error(tool.reference(tool.result, [x])[0], expected) < 1e-6


@pytest.mark.parametrize(
    ("op", "function", "reach"),
    [
        ("Log", np.log, 1e38),
        ("Sin", np.sin, 1e6),
        ("Cos", np.cos, 1e6),
        ("Atan", np.arctan, 1e38),
        ("Asin", np.arcsin, 1.1),
        ("Acos", np.arccos, 1.1),
    ],
)
def test_functions_are_accurate_over_their_whole_range(tool, op, function, reach):
    sizes = np.concatenate(
        [np.geomspace(1e-44, reach, 5000), np.linspace(0, 4, 5001), [np.inf, np.nan]]
    )
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    (y,) = tool.run(tool.parse(f"(float[N] x) => (float[N] y) {{ y = {op}(x) }}"), [x])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y, function(x.astype(float)), rtol=5e-7, atol=1e-9)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_volumes(tool, op):
    body = f"""c = {op}<group=2, strides=[2,1,3], pads=[1,0,2,2,1,0], dilations=[1,2,1]>(x, w, b)
        y = MaxPool<kernel_shape=[2,1,2], strides=[1,1,2], pads=[1,0,0,0,0,1]>(c)"""
    weights = (18, 2, 3, 2, 3) if op == "Conv" else (4, 9, 3, 2, 3)
    check(tool, "2,4,5,6,7", {"float y": 5}, body, w=weights, b=(18,))
