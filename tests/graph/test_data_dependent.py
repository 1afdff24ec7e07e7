"""Outputs whose size depends on the data: a static plan, and a tail that is interpreted."""

import numpy as np
import onnx
import pytest
from support import qcore, qcore_json, relative_error

DETECTOR = """(float[N,3,8,8] x) => (float[?,4] found, float[?] confidence, float[N,1,64] scores) {
    c = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(c)
    b = Conv(r, box_weights)  t = Transpose<perm=[0,2,3,1]>(b)  boxes = Reshape(t, box_sizes)
    s = Conv(r, score_weights)  scores = Reshape(s, score_sizes)
    kept = NonMaxSuppression(boxes, scores, most, overlap, least)  which = Gather<axis=1>(kept, two)
    all = Reshape(boxes, rows)  picked = Gather(all, which)  found = Gemm(picked, refine)
    flat = Reshape(scores, line)  confidence = Gather(flat, which) }"""


@pytest.fixture
def detector(tool):
    constants = {"w": (8, 3, 3, 3), "box_weights": (4, 8, 1, 1), "score_weights": (1, 8, 1, 1)}
    constants |= {"box_sizes": [0, 64, 4], "score_sizes": [0, 1, 64], "rows": [-1, 4], "line": [-1]}
    constants |= {"most": [30], "overlap": [0.3], "least": [2.0], "two": 2, "refine": (4, 4)}
    model = tool.parse(DETECTOR, **constants)
    onnx.save(model, tool.source)
    return model


def samples():
    """The one of zeros has no boxes."""
    x = np.random.default_rng(0).standard_normal((4, 3, 8, 8)).astype(np.float32)
    x[1] = 0
    return x


def run(tool, model, x, *options):
    np.save(tool.folder / "x.npy", x)
    qcore("run", model, "x.npy", "-o", "out", *options, cwd=tool.folder)
    return [np.load(path) for path in sorted(tool.folder.glob("out/output_?.npy"))]


def expect(tool, model, x):
    runs = [tool.reference(model, [sample[None]]) for sample in x]
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_each_sample_has_its_own_number_of_boxes(tool, detector, batch_size):
    actual = run(tool, tool.source, samples(), "--batch-size", batch_size)
    for ours, theirs in zip(actual, expect(tool, detector, samples()), strict=True):
        assert relative_error(ours, theirs) < 1e-5
    counts = [len(tool.reference(detector, [x[None]])[0]) for x in samples()]
    assert np.load(tool.folder / "out" / "output_0.counts.npy").tolist() == counts


def test_no_boxes_at_all(tool, detector):
    found, confidence, _ = run(tool, tool.source, samples()[1:2])
    assert (found.shape, confidence.shape) == ((0, 4), (0,))
    assert "found: 0x4" in qcore("run", tool.source, tool.folder / "x.npy").stdout


def test_the_front_is_quantized(tool, detector):
    np.save(tool.folder / "x.npy", samples())
    qcore("quantize", tool.source, tool.folder / "x.npy", "-o", tool.result)
    quantized = onnx.load(tool.result)
    producers = {node.output[0]: node.op_type for node in quantized.graph.node}
    convs = [node for node in quantized.graph.node if node.op_type == "Conv"]
    assert [producers.get(node.input[1]) for node in convs] == ["DequantizeLinear"] * 3

    ours, theirs = run(tool, tool.result, samples()), expect(tool, quantized, samples())
    assert relative_error(ours[2], theirs[2]) < 0.02
    assert relative_error(ours[2], expect(tool, detector, samples())[2]) < 0.05
    assert abs(len(ours[0]) - len(theirs[0])) <= 3


def varied_samples(tool):
    x = np.random.default_rng(1).standard_normal((40, 3, 8, 8)).astype(np.float32)
    np.save(tool.folder / "x.npy", x)
    return tool.folder / "x.npy"


@pytest.mark.parametrize(("options", "verdict"), [([], "good"), (["--weight-bits", 2], "fair")])
def test_the_check_looks_ahead_of_a_filter(tool, options, verdict):
    text = """(float[1,3,8,8] x) => (float[?,4] places, float[?] peaks) {
        a = Conv<pads=[1,1,1,1]>(x, w)  b = Conv(a, v)  c = Conv(b, v)  p = Greater(c, zero)
        n = NonZero(p)  t = Transpose(n)  places = Cast<to=1>(t)  peaks = GatherND(c, t) }"""
    onnx.save(tool.parse(text, w=(8, 3, 3, 3), v=(8, 8, 1, 1), zero=0.0), tool.source)
    x = varied_samples(tool)
    check = qcore_json("quantize", tool.source, x, "-o", tool.result, *options)["check"]
    report = qcore_json("eval", tool.result, x, "--reference", tool.source)

    assert (check["measure"], check["verdict"]) == ("cosine", verdict)
    assert any("differ in size" in warning for warning in report["warnings"])


def test_a_limit_on_the_loss(tool, detector):
    words = ["quantize", tool.source, varied_samples(tool), "-o", tool.result, "--max-loss", 1]
    assert qcore_json(*words)["check"]["verdict"] == "good"


def test_lists_from_a_suppression_need_no_names(tool, detector):
    text = DETECTOR.replace("float[N,1,64] scores)", "int64[?] k)")
    model = tool.parse(text.replace("}", "k = Gather<axis=1>(kept, two) }"))
    model.graph.initializer.extend(detector.graph.initializer)
    onnx.save(model, tool.source)
    report = qcore_json("eval", tool.source, varied_samples(tool), "--reference", tool.source)
    assert report["decoder"] == "detections"


def test_statistics_do_not_fit_a_model_with_another_branch(tool):
    text = """(float[1,3,8,8] x) => (float[?,?,?,?] y) {
        m = ReduceMean<keepdims=0>(x)  p = Greater(m, zero)
        z = If<then_branch = a () => (float[?,?,?,?] u) { u = Neg(x) },
               else_branch = b () => (float[?,?,?,?] v) { v = Abs(x) }>(p)  y = Conv(z, w) }"""
    words = ["quantize", tool.source, "--calibration", tool.folder / "s.qcal", "-o", tool.result]
    onnx.save(tool.parse(text, w=(4, 3, 1, 1), zero=0.0), tool.source)
    qcore("calibrate", tool.source, varied_samples(tool), "-o", tool.folder / "s.qcal")
    qcore(*words)

    onnx.save(tool.parse(text.replace("Abs", "Exp"), w=(4, 3, 1, 1), zero=0.0), tool.source)
    assert "model" in qcore(*words, status=1).stderr


def test_onnx_runtime_loads_a_pool_that_a_branch_reads(tool):
    text = """(float[1,3,H,8] x) => (float[?,?,?,?] y) {
        c = Conv(x, w)  r = Relu(c)  pooled = MaxPool<kernel_shape=[8,1]>(r)
        s = Shape(pooled)  h = Gather(s, two)  p = Equal(h, one)
        z = If<then_branch = a () => (float[?,?,?,?] u) { u = Neg(pooled) },
               else_branch = b () => (float[?,?,?,?] v) { v = Abs(pooled) }>(p)
        y = Conv(z, last) }"""
    onnx.save(tool.parse(text, w=(8, 3, 1, 1), last=(4, 8, 1, 1), one=1, two=2), tool.source)
    qcore("quantize", tool.source, varied_samples(tool), "-o", tool.result)
    quantized = onnx.load(tool.result)

    # Otherwise ONNX Runtime would abort this process.
    assert any(n.op_type == "QuantizeLinear" and "pooled" in n.input for n in quantized.graph.node)
    (ours,) = run(tool, tool.result, samples())
    assert relative_error(ours, expect(tool, quantized, samples())[0]) < 0.02


@pytest.mark.parametrize(
    "body",
    [
        "p = Greater(x, zero)  n = NonZero(p)  t = Transpose(n)  y = GatherND(x, t)",
        """m = ReduceMean<keepdims=0>(x)  p = Greater(m, zero)  r = Relu(x)
           z = If<then_branch = a () => (float[?,?] u) { u = Neg(r) },
                  else_branch = b () => (float[?,?] v) { v = Mul(r, w) }>(p)
           y = Reshape(z, line)""",
        """z = Loop<body = b (int64 i, bool go, float[1,6] v) => (bool more, float[1,6] u) {
               more = Identity(go)  u = Mul(v, w) }>(three, "", x)  y = Reshape(z, line)""",
    ],
)
def test_through_the_command(tool, body):
    text = f"(float[1,6] x) => (float[?] y) {{ {body} }}"
    model = tool.parse(text, zero=0.0, w=(6,), line=[-1], three=3)
    onnx.save(model, tool.source)
    x = np.random.default_rng(0).standard_normal((5, 6)).astype(np.float32)
    assert relative_error(run(tool, tool.source, x)[0], expect(tool, model, x)[0]) < 1e-6
