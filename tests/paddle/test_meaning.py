"""Operators that mean something else in Paddle. tests/peers/paddle_operators.py runs the same
random models in Paddle and Paddle-Lite themselves."""

import library
import lite_file
import numpy as np
import paddle_cases
import pytest
from networks import Net, noise
from paddle_programs import Program, interpolate
from support import ort_run, relative_error


def export(net, folder):
    """The ops between the feed and the fetch, of a file that qcore reads back rightly."""
    source, x = net.save(folder), noise(*net.inputs["x"])
    path = library.save(library.load(source), folder / "net.nb")
    assert relative_error(library.run(path, x)[0], ort_run(source, x)[0]) < 1e-5
    return lite_file.read(path)[0][1:-1]


@pytest.mark.parametrize("format", ["paddle", "paddle-lite"])
@pytest.mark.parametrize(
    ("kind", "least"), [("pool", 36), ("resize", 12), ("transposed_convolution", 32), ("layer", 36)]
)
def test_random_models_keep_their_meaning_or_are_refused(tmp_path, kind, least, format):
    n_written = 0
    for source, _, x, expected in paddle_cases.cases(tmp_path, [getattr(paddle_cases, kind)], 40):
        path = source.with_suffix(".nb" if format == "paddle-lite" else "")
        try:
            library.save(library.load(source), path, format)
        except library.Error as error:
            assert "cannot be written for Paddle" in error.message and "(node '" in error.message
            continue
        assert relative_error(library.run(path, x)[0], expected) < 1e-4, source
        n_written += 1
    assert n_written >= least


def test_a_relu_stays_apart_from_a_product_without_a_bias(tmp_path):
    net = Net(1, 4)
    net.op("Relu", net.op("MatMul", "x", net.weights(4, 6)))
    product, relu = export(net, tmp_path)
    assert "activation_type" not in product.attrs and relu.type == "relu"


@pytest.mark.parametrize(
    ("kernel", "rows", "applies"), [("2/1/1", 1, False), ("4/1/1", 1, True), ("4/1/1", 3, False)]
)
def test_such_a_fused_relu_is_read_as_paddle_lite_runs_it(tmp_path, kernel, rows, applies):
    p, weights, x = Program(), noise(4, 6), noise(1, rows, 4)
    attributes = {lite_file.KERNEL: f"fc/def/{kernel}", "activation_type": "relu"}
    inputs = {"Input": p.feed(-1, rows, 4), "W": p.parameter(weights)}
    p.fetch(p.op("fc", inputs, in_num_col_dims=2, **attributes))
    expected = (x @ weights).clip(0 if applies else None, np.inf)
    assert relative_error(library.run(p.save(tmp_path), x)[0], expected) < 1e-5


def test_no_window_starts_in_the_padding(tmp_path):
    net = Net(1, 2, 7, 7)
    net.op("MaxPool", "x", kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    (pool,) = export(net, tmp_path)
    assert not pool.attrs["ceil_mode"] and pool.attrs["paddings"] == [1, 1]


@pytest.mark.parametrize(("pad", "types"), [(0, ["pool2d"]), (1, ["pad2d", "pool2d"])])
def test_an_average_never_counts_what_ceil_mode_adds(tmp_path, pad, types):
    net = Net(1, 2, 8, 8)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [pad] * 4}
    net.op("AveragePool", "x", ceil_mode=1, count_include_pad=1, **window)
    ops = export(net, tmp_path)
    assert [op.type for op in ops] == types and ops[-1].attrs["exclusive"]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"pooling_type": "max", "paddings": [1, 1]}, "wholly in the padding"),
        ({"pooling_type": "avg", "paddings": [0, 0], "exclusive": False}, "Paddle's kernels"),
    ],
)
def test_pools_that_paddles_kernels_disagree_on_are_refused(tmp_path, attributes, message):
    p = Program()
    window = {"ksize": [2, 2], "strides": [2, 2], "ceil_mode": True}
    p.fetch(p.op("pool2d", p.feed(1, 2, 7, 7), **window, **attributes))
    with pytest.raises(library.Error, match=message):
        library.load(p.save(tmp_path))


@pytest.mark.parametrize("size", [15, -1])
@pytest.mark.parametrize(
    ("op", "kernel", "spacing"),
    [
        ("bilinear_interp_v2", {}, 2),
        ("bilinear_interp_v2", {lite_file.KERNEL: "bilinear_interp_v2/def/2/1/1"}, 15 / 7),
        ("bilinear_interp", {}, 15 / 7),
    ],
)
def test_a_resize_is_read_with_its_runtimes_spacing(tmp_path, size, op, kernel, spacing):
    p, x = Program(), noise(1, 2, 15, 15)
    mode = {"align_corners": False, "align_mode": 0}
    p.fetch(p.op(op, p.feed(-1, 2, size, size), scale=[0.5, 0.5], **mode, **kernel))
    places = (np.arange(7) + 0.5) * spacing - 0.5
    assert (
        relative_error(library.run(p.save(tmp_path), x)[0], interpolate(x, places, places)) < 1e-5
    )


def test_an_output_shape_becomes_output_padding(tmp_path):
    net = Net(1, 2, 7, 5)
    net.op("ConvTranspose", "x", net.weights(2, 2, 2, 3), strides=[2, 2], output_shape=[15, 11])
    assert export(net, tmp_path)[0].attrs["output_padding"] == [1, 0]


@pytest.mark.parametrize("format", ["paddle", "paddle-lite"])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Resize", ["", [1, 1, 0.5, 0.5]], {"mode": "linear"}),
        ("Resize", ["", "", [1, 2, 1, 1]], {"mode": "linear"}),
        ("Split", [[2, 0]], {"axis": 1, "outputs": 2}),
    ],
)
def test_what_paddle_cannot_say_is_refused_by_name(tmp_path, format, op, inputs, attributes):
    net = Net(1, 2, 15, 15)
    net.op(op, "x", *inputs, name="culprit", **attributes)
    with pytest.raises(library.Error, match=f"{op} .*'culprit'"):
        library.save(library.load(net.save(tmp_path)), tmp_path / "out", format)
    assert not (tmp_path / "out").exists()
