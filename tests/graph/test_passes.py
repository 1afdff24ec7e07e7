"""The normal form. `tool.check` compares every rewritten graph with ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support import relative_error

IMAGE = "(float[N,4,6,6] x) => (float[?,?,?,?] y)"
NHWC = "(float[N,6,6,4] x) => (float[?,?,?,?] y)"
NORM = {"g": (4,), "s": (4,), "m": (4,), "v": np.array([0.5, 1, 2, 1e-3])}
FILTERS = {"w": (4, 4, 3, 3), "b": (4,)}


def optimized(tool, body, ports=IMAGE, opset=13, **constants):
    return tool.check(tool.parse(f"{ports} {{ {body} }}", opset, **constants))


def test_copies_and_constants_go(tool):
    body = """c = Constant<value_floats=[2.0]>()  d = Identity(c)  e = Mul(d, d)
        a = Dropout(x)  f = Cast<to=1>(a)  t = Pow(f, e)  y = Identity(t)"""
    assert tool.ops(optimized(tool, body)) == "Pow"


def test_outputs_that_are_inputs_constants_or_each_other(tool):
    ports = "(float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d)"
    body = "a = Identity(x)  b = Relu(x)  c = Identity(b)  d = Neg(k)"
    assert tool.ops(optimized(tool, body, ports, k=(2,))) == "Identity Relu Identity"


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("Conv", (4, 4, 3, 3)),
        ("Conv<group=4>", (4, 1, 3, 3)),
        ("ConvTranspose", (4, 4, 2, 2)),
        ("ConvTranspose<group=2>", (4, 2, 2, 2)),
    ],
)
def test_affine_steps_fold_into_the_layer(tool, layer, shape):
    body = f"""[layer] c = {layer}(x, w)  n = BatchNormalization(c, g, s, m, v)
        p = Mul(k, n)  q = Sub(k, p)  r = Div(q, h)  t = Sub(r, h)  y = Add(t, k)"""
    export = optimized(tool, body, w=shape, k=(4, 1, 1), h=3.0, **NORM)
    assert [(node.name, list(node.output)) for node in export.graph.node] == [("layer", ["y"])]


@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_becomes_plain(tool, transposed):
    body = f"""t = Gemm<alpha=0.5, beta=2.0, transB={transposed}>(x, w, b)
        y = BatchNormalization(t, g, s, m, v)"""
    shape = (4, 7) if transposed else (7, 4)
    export = optimized(tool, body, "(float[N,7] x) => (float[N,4] y)", w=shape, b=(1, 4), **NORM)
    (node,) = export.graph.node
    assert [attribute.name for attribute in node.attribute] == ["transB"]
    assert list(export.graph.initializer[1].dims) == [4]


def test_matmul_and_add_become_gemm(tool):
    ports = "(float[N,7] x) => (float[N,4] y)"
    assert (
        tool.ops(optimized(tool, "t = MatMul(x, w) y = Add(b, t)", ports, w=(7, 4), b=(4,)))
        == "Gemm"
    )


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        ("r = Relu(x)  y = BatchNormalization(r, g, s, m, v)", "Relu Mul Add"),
        ("c = Conv(x, w)  y = Mul(c, g)", "Conv Mul"),  # along the width, which is also 4
        ("c = Conv(x, w)  y = Div(k, c)", "Conv Div"),
        ("c = Conv(x, w)  t = Add(c, k)  y = Mul(t, c)", "Conv Add Mul"),
        ("c = Conv(x, w)  r = Relu(c)  y = Add(r, c)", "Conv Relu Add"),
        ("r = Relu(x)  y = Sum(x, r, x)", "Relu Add Add"),
        ("y = ReduceMean<axes=[-1,2]>(x)", "GlobalAveragePool"),
        ("y = ReduceMean<axes=[1,3]>(x)", "ReduceMean"),
    ],
)
def test_forms(tool, body, ops):
    export = tool.check(
        tool.parse(f"{IMAGE} {{ {body} }}", **FILTERS, **NORM, k=2.0), tolerance=1e-4
    )
    assert tool.ops(export) == ops


def test_folding_leaves_shared_weights_to_their_other_user(tool):
    body = """c = Conv(x, w, b)  n = BatchNormalization(c, g, s, m, v)
        d = Conv(x, w, b)  y = Add(n, d)"""
    assert tool.ops(optimized(tool, body, **FILTERS, **NORM)) == "Conv Conv Add"


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        ("t = Pad(x, p)  y = Conv<pads=[1,0,0,1]>(t, w)", "Conv"),
        ('t = Pad(x, p)  y = Conv<auto_pad="VALID">(t, w)', "Conv"),
        ('t = Pad(x, p)  y = Conv<auto_pad="SAME_UPPER">(t, w)', "Pad Conv"),
        ("t = Pad(x, p, one)  y = Conv(t, w)", "Pad Conv"),
        ('t = Pad<mode="edge">(x, p)  y = Conv(t, w)', "Pad Conv"),
        ("t = Pad(x, p)  y = AveragePool<kernel_shape=[3,3]>(t)", "AveragePool"),
        (
            "t = Pad(x, p)  y = AveragePool<kernel_shape=[3,3], pads=[1,1,0,0]>(t)",
            "Pad AveragePool",
        ),
        ("t = Pad(x, p)  u = MaxPool<kernel_shape=[3,3]>(t)  y = Neg(u)", "Pad MaxPool Neg"),
        ("r = Relu(x)  t = Pad(r, p)  y = MaxPool<kernel_shape=[3,3]>(t)", "Relu MaxPool"),
    ],
)
def test_padding_folds_only_where_exact(tool, body, ops):
    assert tool.ops(optimized(tool, body, **FILTERS, p=[0, 0, 0, 1, 0, 0, 2, 1], one=1.0)) == ops


def channels_last(op, source, result):
    """An operator as tf2onnx wraps it."""
    return f"""{result}_in = Transpose<perm=[0,3,1,2]>({source})
        {result}_out = {op.replace("@", result + "_in")}
        {result} = Transpose<perm=[0,2,3,1]>({result}_out) """


@pytest.mark.parametrize(
    ("between", "ops"),
    [
        ("t = Add(a, b)  u = Relu(t)", "Relu"),
        ("t = Sigmoid(a)  u = Mul(t, a)", "Sigmoid Mul"),
        ("t = PRelu(a, b)  u = Add(t, x)", "PRelu Add"),
        ("t = Clip(a, low)  u = Pad(t, pads)", "Clip"),
        ("l, r = Split<axis=3>(a)  u = Concat<axis=-1>(r, l)", "Split Concat"),
        ("t = Slice(a, one, five, one)  u = Softmax(t)", "Slice Softmax"),
        ("t = ReduceMean<axes=[1,2]>(a)  u = Mul(a, t)", "GlobalAveragePool Mul"),
        ("t = ReduceMax<axes=[3]>(a)  u = Sub(a, t)", "ReduceMax Sub"),
    ],
)
def test_transposes_cancel(tool, between, ops):
    body = channels_last("Conv<pads=[1,1,1,1]>(@, w)", "x", "a") + between + "\n"
    body += channels_last("Conv(@, w)", "u", "y")
    bounds = {"one": np.int32([1]), "five": np.int32([5]), "low": 0.0}
    export = optimized(tool, body, NHWC, **FILTERS, **bounds, pads=[0, 1, 2, 0, 0, 0, 1, 0])
    assert tool.ops(export) == f"Transpose Conv {ops} Conv Transpose"


def test_keras_classifier_keeps_one_transpose(tool):
    body = channels_last("Conv(@, w)", "x", "a")
    body += """r = Relu(a)  p = ReduceMean<axes=[1,2], keepdims=0>(r)
        t = MatMul(p, f)  y = Add(t, b)"""
    export = optimized(tool, body, "(float[N,6,6,4] x) => (float[N,4] y)", **FILTERS, f=(4, 4))
    assert tool.ops(export) == "Transpose Conv Relu GlobalAveragePool Flatten Gemm"


def test_shape_arithmetic_goes_and_sizes_stay_dynamic(tool):
    body = """c = Conv(x, w)  s = Shape(c)  narrow = Cast<to=6>(s)  n = Slice(narrow, zero, one)
        wide = Cast<to=7>(n)  sizes = Concat<axis=0>(wide, rest)  y = Reshape(c, sizes)"""
    text = f"(float[N,4,H,W] x) => (float[N,4,P] y) {{ {body} }}"
    model = tool.parse(text, **FILTERS, zero=[0], one=[1], rest=[4, -1])
    for size in 3, 5:
        export = tool.check(model, tool.noise(model, size))
    assert tool.ops(export) == "Conv Reshape"
    assert export.graph.input[0] == model.graph.input[0]
    assert export.graph.output[0] == model.graph.output[0]


def test_sizes_of_different_inputs_are_not_confused(tool):
    text = "(float[A,B] x, float[C,D] z) => (float[?,?] y) { s = Shape(z)  y = Reshape(x, s) }"
    tool.check(tool.parse(text), [np.ones((2, 6), np.float32), np.ones((3, 4), np.float32)])


def test_resize_to_computed_sizes(tool):
    body = """s = Shape<end=2>(x)  sizes = Concat<axis=0>(s, rest)
        y = Resize<mode="linear">(x, "", "", sizes)"""
    assert tool.ops(optimized(tool, body, opset=18, rest=[12, 9])) == "Resize"


def test_specializing_makes_every_size_static(tool):
    body = """s = Shape(x)  twice = Mul(s, factors)  y = Resize(x, "", "", twice)"""
    model = tool.parse(
        f"(float[N,3,H,W] x) => (float[N,3,?,?] y) {{ {body} }}", factors=[1, 1, 2, 2]
    )
    values, _ = tool.describe(model, "optimize", "specialize", "2x3x4x5", "write", tool.result)
    assert values["y"][0] == "2x3x8x10"
    assert tool.ops(onnx.load(tool.result)) == "Resize"
    assert "input 'x' has shape ?x3x?x?" in tool.error(model, "specialize", "1x4x4x5")


def test_a_static_graph_ends_ahead_of_a_size_that_depends_on_the_data(tool):
    body = "n = ArgMax<keepdims=0>(x)  y = Range(zero, n, one)"
    model = tool.parse(f"(float[4] x) => (int64[?] y) {{ {body} }}", zero=0, one=1)
    values, _ = tool.describe(model, "optimize", "specialize", "4")
    assert set(values) == {"x", "n"}


def test_names_are_unique_and_existing_ones_kept(tool):
    body = "a = Relu(x)  b = Relu(a)  [twin] c = Neg(b)  [twin] d = Abs(c)  [relu] y = Exp(d)"
    model = tool.parse(f"{IMAGE} {{ {body} }}")
    values, missing = tool.describe(model, "optimize", "write", tool.result)
    names = [node.name for node in onnx.load(tool.result).graph.node]
    assert names == ["relu_1", "relu_2", "twin", "twin_1", "relu"]
    assert set(values) == set("xabcdy")
    assert [line for line in missing if line[0] == "no name"] == []


def test_layouts(tool):
    body = """scaled = Mul(x, b)  first = Transpose<perm=[0,3,1,2]>(scaled)
        c = Conv(first, w, bias)  up = ConvTranspose(c, spread)
        last = Transpose<perm=[0,2,3,1]>(up)  rows = Reshape(last, sizes)
        p = GlobalAveragePool(up)  f = Flatten(p)  y = Gemm<transB=1>(f, dense)"""
    text = f"(float[1,6,6,4] x) => (float[1,5] y, float[1,25,8] rows) {{ {body} }}"
    weights = {"bias": (4,), "spread": (4, 8, 2, 2), "dense": (5, 8), "sizes": [1, -1, 8]}
    values, missing = tool.describe(tool.parse(text, **FILTERS, **weights), "optimize")
    expected = "x NHWC b C w OIHW bias O spread IOHW c NCHW last NHWC rows NAC f NC dense OI y NC"
    words = expected.split()
    assert [values[name][1] for name in words[::2]] == words[1::2]
    assert missing == []


def test_layout_of_grey_input_passes_through_a_reshape(tool):
    text = "(float[1,6,6,1] x) => (float[1,2,4,4] y) { t = Reshape(x, s)  y = Conv(t, w) }"
    values, _ = tool.describe(tool.parse(text, s=[1, 1, 6, 6], w=(2, 1, 3, 3)), "optimize")
    assert values["x"][1] == "NHWC"


def test_layout_is_not_guessed(tool):
    text = "(float[1,3,3,3] x) => (float[1,2] y) { r = Relu(x)  f = Flatten(r)  y = Gemm(f, w) }"
    assert tool.describe(tool.parse(text, w=(27, 2)), "optimize")[1] == [["no layout", "x"]]


BATCH = "(float[4,4,6,6] x) => (float[?,?] y)"
SIZES = {"rows": [4, -1], "heads": [16, 36], "tokens": [4, 4, 36], "double": [4, 4, 12, 12]}


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv(x, w)  y = Reshape(c, rows)",
        "h = Reshape(x, heads)  s = Softmax(h)  y = Reshape(s, rows)",
        'r = Resize(x, "", "", double)  y = Flatten(r)',
        "p = GlobalMaxPool(x)  y = Squeeze(p)",
        """t = Reshape(x, tokens)  e = Expand(token, tokens)  c = Concat<axis=1>(e, t)
           u = Transpose<perm=[1,0,2]>(c)  f = Flatten<axis=2>(u)  s = Softmax(f)
           z = Shape(u)  v = Reshape(s, z)  y = ReduceMax<axes=[0], keepdims=0>(v)""",
    ],
)
def test_unbatch(tool, body):
    model = tool.parse(f"{BATCH} {{ {body} }}", **FILTERS, **SIZES, token=(1, 1, 36))
    (x,) = tool.noise(model)
    (expected,) = tool.reference(model, [x])
    assert relative_error(tool.run(model, [x[2:3]], "unbatch")[0], expected[2:3]) < 1e-5


@pytest.mark.parametrize(
    "body",
    [
        "f = Flatten(x)  y = Softmax<axis=0>(f)",
        "f = Flatten(x)  m = ReduceMean<axes=[0]>(f)  y = Sub(f, m)",
        "f = Flatten(x)  y = Add(f, each)",
        "f = Flatten(x)  y = Gemm<transB=1>(f, f)",
        "t = Transpose<perm=[1,0,2,3]>(x)  y = Flatten(t)",
        "t = Transpose<perm=[1,0,2,3]>(x)  s = Add(t, x)  y = Flatten(s)",
    ],
)
def test_unbatch_refuses_to_part_samples_that_meet(tool, body):
    assert "not independent" in tool.error(
        tool.parse(f"{BATCH} {{ {body} }}", each=(4, 1)), "unbatch"
    )


@pytest.mark.parametrize(
    "body",
    [
        "q, s, z = DynamicQuantizeLinear(x)  f = Cast<to=1>(q)  y = Flatten(f)",
        """r = Reshape(x, tokens)  t = Transpose<perm=[1,0,2]>(r)
           h = RNN<hidden_size=2>(t, w, u)  y = Flatten(h)""",
    ],
)
def test_unbatch_refuses_what_it_cannot_follow(tool, body):
    model = tool.parse(f"{BATCH} {{ {body} }}", **SIZES, w=(1, 2, 36), u=(1, 2, 2))
    assert "not independent" in tool.error(model, "unbatch")
