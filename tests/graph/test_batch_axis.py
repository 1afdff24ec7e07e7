"""Axis 0 is cut into samples only where the graph treats its rows alike."""

import numpy as np
import onnx
import pytest
from support import data, qcore, qcore_json, relative_error

CLIP = "t = Conv(x, w) m = ReduceMean<axes=[0]>(t) y = Sub(t, m)"


def save(tool, shape, body):
    text = f"(float[{shape}] x) => (float[?,?,?,?] y) {{ {body} }}"
    onnx.save(tool.parse(text, w=(4, 3, 3, 3)), tool.source)
    return tool.source


def run(tool, model, x, **options):
    np.save(tool.folder / "x.npy", x)
    result = qcore("run", model, tool.folder / "x.npy", "-o", tool.folder / "out", **options)
    return result.stderr if result.returncode else np.load(tool.folder / "out" / "output_0.npy")


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def expect(tool, model, samples):
    return np.concatenate([tool.reference(model, [sample])[0] for sample in samples])


@pytest.mark.parametrize(
    ("frames", "stored"),
    [("4", (4,)), ("4", (12,)), ("4", (3, 4)), ("T", (4,)), ("T", (3, 4))],
)
def test_frames_stay_together(tool, frames, stored):
    model, x = save(tool, f"{frames},3,6,6", CLIP), noise(*stored, 3, 6, 6)
    expected = expect(tool, model, x.reshape(-1, 4, 3, 6, 6))
    assert relative_error(run(tool, model, x), expected) < 1e-5

    qcore("quantize", model, tool.folder / "x.npy", "-o", tool.result)
    assert relative_error(run(tool, tool.result, x), expected) < 0.05


@pytest.mark.parametrize(
    "body",
    [
        "a = Slice(t, one, end, zero)  b = Slice(t, zero, last, zero)  y = Sub(a, b)",
        "clips = Reshape(t, pairs)  y = ReduceMax<axes=[1], keepdims=0>(clips)",
    ],
    ids=["differences", "pairs"],
)
def test_a_free_axis_that_needs_several_rows_is_not_cut(tool, body):
    text = f"(float[T,3,6,6] x) => (float[?,?,?,?] y) {{ t = Conv(x, w) {body} }}"
    lists = {"zero": [0], "one": [1], "last": [-1], "end": [2**62], "pairs": [-1, 2, 4, 4, 4]}
    onnx.save(tool.parse(text, w=(4, 3, 3, 3), **lists), tool.source)
    x = noise(3, 4, 3, 6, 6)
    assert relative_error(run(tool, tool.source, x), expect(tool, tool.source, x)) < 1e-5


@pytest.mark.parametrize("frames", ["5", "T"])
def test_a_row_of_scores_for_each_frame_is_no_classifier(tool, frames):
    body = CLIP + " p = GlobalMaxPool(y)  scores = Flatten(p)"
    text = f"(float[{frames},3,6,6] x) => (float[{frames},4] scores) {{ {body} }}"
    onnx.save(tool.parse(text, w=(4, 3, 3, 3)), tool.source)
    np.save(tool.folder / "x.npy", noise(2, 5, 3, 6, 6))
    report = qcore_json("eval", tool.source, tool.folder / "x.npy", "--reference", tool.source)
    assert (report["decoder"], report["cosine"]) == ("none", 1)


def test_part_of_a_clip_is_refused(tool):
    message = run(tool, save(tool, "4,3,6,6", CLIP), noise(6, 3, 6, 6), status=1)
    assert "4x3x6x6" in message
    assert "6x3x6x6" in message


def test_independent_rows_of_a_fixed_batch_are_samples(tool):
    model, x = save(tool, "4,3,6,6", "y = Conv(x, w)"), noise(8, 3, 6, 6)
    expected = expect(tool, model, x.reshape(2, 4, 3, 6, 6))
    assert relative_error(run(tool, model, x[:7]), expected[:7]) < 1e-5


def test_a_statistic_of_the_whole_tensor_is_taken_for_each_sample(tool):
    model, x = save(tool, "N,3,6,6", "m = ReduceMax(x) y = Div(x, m)"), noise(3, 3, 6, 6)
    assert relative_error(run(tool, model, x), expect(tool, model, x[:, None])) < 1e-5


def test_pads_that_are_not_known_yet_leave_the_batch_a_batch(tool):
    body = "s = Shape(x)  m = Mod(s, sizes)  p = Concat<axis=0>(m, m)  y = Pad(x, p)"
    text = f"(float[N,3,H,6] x) => (float[?,?,?,?] y) {{ {body} }}"
    onnx.save(tool.parse(text, sizes=[1, 1, 4, 1]), tool.source)
    np.save(tool.folder / "x.npy", noise(5, 3, 6, 6))
    assert len(qcore_json("run", tool.source, tool.folder / "x.npy")["results"]) == 5


def test_an_image_of_free_height_is_not_cut_into_rows(tool):
    body = "t = Transpose<perm=[2,0,1]>(x) u = Unsqueeze(t, a) y = Conv(u, w)"
    text = f"(float[H,W,3] x) => (float[?,?,?,?] y) {{ {body} }}"
    onnx.save(tool.parse(text, w=(4, 3, 3, 3), a=[0]), tool.source)
    x = noise(7, 6, 3)
    assert relative_error(run(tool, tool.source, x), expect(tool, tool.source, [x])) < 1e-5


def test_frames_on_axis_zero(tool):
    model, x = (
        data("cases/frames_on_axis_zero.onnx"),
        np.load(data("cases/frames_on_axis_zero.0.npy")),
    )
    expected = expect(tool, model, x.reshape(-1, 4, *x.shape[1:]))
    assert relative_error(run(tool, model, x), expected) < 1e-4
