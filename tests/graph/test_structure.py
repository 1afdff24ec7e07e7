"""Local functions, If, Loop and Scan, against ONNX Runtime, and their limits."""

import numpy as np
import onnx
import pytest
from onnx import helper

PORTS = "(float[N,3,4] x) => (float[?,?,?] y)"
HEADER = '<ir_version: 10, opset_import: ["": 17, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def with_functions(body, *functions):
    texts = "\n".join(f"{FUNCTION} {text}" for text in functions)
    return onnx.parser.parse_model(f"{HEADER} test {PORTS} {{ {body} }} {texts}")


def branch(condition, yes, no, name="y"):
    return f"""{name} = If<
        then_branch = yes () => (float[?,?,?] {name}_yes) {{ {name}_yes = {yes} }},
        else_branch = no () => (float[?,?,?] {name}_no) {{ {name}_no = {no} }}>({condition})"""


def test_functions_are_written_out_at_each_call(tool):
    model = with_functions(
        "a = local.Outer<slope=0.3>(x)  b = local.Outer(a)  y = local.Inner<slope=0.5>(b, x)",
        """Inner<slope>(p, q) => (r) {
            k = Constant<value = float[1] {2}>()  l = LeakyRelu<alpha: float = @slope>(p)
            m = Mul(l, k)  r = Sum(m, q) }""",
        "Outer<slope: float = 0.1>(p) => (r) { r = local.Inner<slope: float = @slope>(p, p) }",
    )
    export = tool.check(model)
    assert not export.functions
    assert tool.ops(export) == " ".join(["LeakyRelu Mul Add"] * 3)


def test_a_function_may_hold_a_branch_and_lack_an_input(tool):
    model = with_functions(
        "y = local.F(x)",
        f"""F(p, low) => (y) {{ c = Clip(p, low)  s = ReduceSum<keepdims=0>(c)
            z = Constant<value = float {{0}}>()  g = Greater(s, z)
            {branch("g", "Neg(c)", "Exp(p)")} }}""",
    )
    for sign in 1, -1:
        tool.check(model, [sign * np.ones((2, 3, 4), np.float32)])


def test_a_function_that_calls_itself_is_refused(tool):
    model = with_functions("y = local.F(x)", "F(p) => (r) { r = local.F(p) }")
    assert "'F' calls itself" in tool.error(model)


def test_functions_that_multiply_are_refused(tool):
    doubling = [
        f"F{i}(p) => (r) {{ q = local.F{i + 1}(p)  r = local.F{i + 1}(q) }}" for i in range(30)
    ]
    model = with_functions("y = local.F0(x)", *doubling, "F30(p) => (r) { r = Neg(p) }")
    assert "nodes in functions and subgraphs; the limit is 100000" in tool.error(model)


SQUEEZE = """s = Shape(x)  h = Gather(s, axis)  c = Equal(h, one)
    t = If<then_branch = yes () => (float[?,?] p) { p = Squeeze(x, axis) },
           else_branch = no () => (float[?,?,?] q) { q = Identity(x) }>(c)
    f = Flatten(t)  y = Relu(f)"""


@pytest.mark.parametrize("height", [1, 3])
def test_a_condition_on_static_sizes_is_folded(tool, height):
    text = f"(float[N,{height},4] x) => (float[?,?] y) {{ {SQUEEZE} }}"
    model = tool.parse(text, axis=[1], one=[1])
    (x,) = tool.noise(model)
    (y,) = tool.run(model, [x], "write", tool.result)
    np.testing.assert_array_equal(y, np.maximum(x, 0).reshape(2, -1))
    assert "If" not in tool.ops(onnx.load(tool.result))


def test_a_condition_on_dynamic_sizes_is_folded_for_each_shape(tool):
    model = tool.parse(f"(float[N,H,4] x) => (float[?,?] y) {{ {SQUEEZE} }}", axis=[1], one=[1])
    assert "If" in tool.ops(tool.check(model, tool.noise(model, 1)))
    for shape in "2x1x4", "2x3x4":
        tool.call(model, "optimize", "specialize", shape, "write", tool.result)
        assert "If" not in tool.ops(onnx.load(tool.result))


@pytest.mark.parametrize("offset", [-1, 0.25, 1])
def test_branches_in_branches_read_outer_values_and_are_upgraded(tool, offset):
    inner = branch("big", "Softmax<axis=1>(r)", "Add(r, w)", "z")
    text = f"""{PORTS} {{ i = Identity(x)  r = Relu(i)  m = ReduceMean<keepdims=0>(x)
        positive = Greater(m, zero)  big = Greater(m, half)
        y = If<then_branch = yes () => (float[?,?,?] z) {{ {inner} }},
               else_branch = no () => (float[?,?,?] u) {{ u = Mul(i, w) }}>(positive) }}"""
    model = tool.parse(text, 11, w=(4,), zero=0.0, half=0.5)
    tool.check(model, [tool.noise(model)[0] / 10 + np.float32(offset)])


LOOP = """(float[2,3] x) => (float[?,?] y, float[?,?] sums) {{
    y, sums = Loop<body = body (int64 i, bool go, float[?,3] v)
            => (bool more, float[?,3] w, float[3] total) {{
        f = Cast<to=1>(i)  g = Mul(x, f)  w = {update}
        total = ReduceSum<keepdims=0>(w, first)  more = {more} }}>({controls}, x) }}"""


@pytest.mark.parametrize("update", ["Add(v, g)", "Concat<axis=0>(v, g)"])
@pytest.mark.parametrize(
    ("controls", "more"),
    [('four, ""', "Identity(go)"), ('"", yes', "Less(i, four)"), ("four, yes", "Less(i, one)")],
)
def test_loop(tool, update, controls, more):
    text = LOOP.format(update=update, controls=controls, more=more)
    tool.check(tool.parse(text, four=4, one=1, yes=True, first=[0]))


def test_a_loop_with_no_trips(tool):
    text = LOOP.format(update="Add(v, g)", controls="none, yes", more="Identity(go)")
    model = tool.parse(text, none=0, yes=True, first=[0])
    (x,) = tool.noise(model)
    y, sums = tool.run(model, [x])
    np.testing.assert_array_equal(y, x)
    assert sums.shape == (0, 3)


def test_a_loop_of_fixed_length_has_static_outputs(tool):
    text = LOOP.format(update="Add(v, g)", controls='four, ""', more="Identity(go)")
    values, _ = tool.describe(tool.parse(text, four=4, first=[0]), "optimize")
    assert (values["y"][0], values["sums"][0]) == ("2x3", "4x3")


def test_an_endless_loop_is_ended(tool):
    text = """(float[1] x) => (float[1] y) { y = Loop<body = body (int64 i, bool go, float[1] v)
        => (bool go, float[1] v) { }>("", "", x) }"""
    model = tool.parse(text)
    tool.feed(tool.noise(model))
    assert "over 100000 trips" in tool.error(model, "run", tool.folder)


def test_scan_along_other_axes_and_backwards(tool):
    text = """(float[2,5,3] x) => (float[2,3] last, float[2,3,5] y) {
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                       scan_output_axes=[2], scan_output_directions=[1],
            body = body (float[2,3] s, float[2,3] row) => (float[2,3] t, float[2,3] u) {
                m = Mul(s, w)  t = Add(m, row)  u = Tanh(t) }>(start, x) }"""
    tool.check(tool.parse(text, start=(2, 3), w=(3,)))


def test_subgraphs_that_lie_too_deep_are_refused(tool):
    node = helper.make_node("Neg", ["x"], ["y0"])
    for depth in range(9):
        graph = helper.make_graph(
            [node], "g", [], [helper.make_empty_tensor_value_info(f"y{depth}")]
        )
        node = helper.make_node(
            "If", ["c"], [f"y{depth + 1}"], then_branch=graph, else_branch=graph
        )
    model = tool.parse("(float[1] x, bool c) => (float[1] y) { y = Neg(y9) }")
    model.graph.node.insert(0, node)
    assert "over 8 deep" in tool.error(model)


def test_a_list_that_grows_in_a_loop(tool):
    """As PyTorch writes repeat_interleave()."""
    text = f"""{PORTS} {{
        parts = SplitToSequence<axis=1>(x)  n = SequenceLength(parts)  none = SequenceEmpty()
        all = Loop<body = body (int64 i, bool go, seq(float) list)
                => (bool more, seq(float) next) {{
            more = Identity(go)  part = SequenceAt(parts, i)  count = Gather(repeats, i)
            wide = Tile(part, count)  next = SequenceInsert(list, wide) }}>(n, "", none)
        y = ConcatFromSequence<axis=1>(all) }}"""
    tool.check(tool.parse(text, repeats=[[1, 2, 1], [1, 1, 1], [1, 3, 1]]))


@pytest.mark.parametrize(
    "body",
    [
        """s = SequenceConstruct(x, x)  n = Neg(x)  t = SequenceInsert(s, n, back)
           u = SequenceErase(t)  c = ConcatFromSequence<axis=-1, new_axis=1>(u)
           y = Reshape(c, rows)""",
        "s = SplitToSequence<axis=1, keepdims=0>(x)  y = ConcatFromSequence<axis=0, new_axis=1>(s)",
        """s = SplitToSequence<axis=2>(x, three)  u = SequenceErase(s, back)
           y = SequenceAt(u, back)""",
        "s = SequenceConstruct(x)  y = ConcatFromSequence<axis=0>(s)",
    ],
)
def test_sequences(tool, body):
    tool.check(tool.parse(f"{PORTS} {{ {body} }}", back=-1, three=3, rows=[0, 0, -1]))
