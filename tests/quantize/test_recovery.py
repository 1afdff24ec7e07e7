"""effort=high, weight-bits and max-flips."""

import library
import numpy as np
import onnx
import pytest
from gi.repository import Gio
from library import QCore
from networks import Net, noise
from onnx import numpy_helper
from real_models import PREPROCESSING, flips
from runtime.blocks import INTEGER
from support import data, ort_run, qcore, qcore_json

HIGH = QCore.Effort.HIGH


def smooth(count, seed):
    """Like photos: bounded, with neighbouring pixels and channels correlated."""
    parts = noise(count, 1, 1, 1, seed=seed), noise(count, 1, 9, 1, seed=seed + 1)
    return np.tanh(sum(parts) + noise(count, 3, 9, 10, seed=seed + 2) / 3)


X, UNSEEN = smooth(64, 0), smooth(200, 10)


def sqnr(y, exact):
    return 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(y - exact))


def quality(model, folder):
    """On samples that calibration did not see, as ONNX Runtime runs the export."""
    path = library.save(model, folder / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)
    return sqnr(ort_run(path, UNSEEN)[0], ort_run(folder / "net.onnx", UNSEEN)[0])


def uneven(folder, clip=None, softmax=False):
    """Channels that span about 0.1 and 90, ahead of a depthwise layer that evens them out."""
    net = Net(1, 3, 9, 10)
    gains = np.reshape([0.03, 30] * 4, (8, 1, 1, 1))
    y = net.op("Conv", "x", net.weights(8, 3, 3, 3) * gains)
    y = net.op("Clip", y, 0.0, clip, name="uneven") if clip else net.op("Relu", y, name="uneven")
    y = net.op("Conv", y, net.weights(8, 1, 3, 3) / gains.clip(0, clip), group=8)
    y = net.op("Flatten", net.op("GlobalAveragePool", net.conv(y, 8, 10)))
    if softmax:
        net.op("Softmax", y)
    return net.save(folder)


@pytest.mark.parametrize("clip", [None, 6.0])
def test_uneven_channels_are_equalized(clip, tmp_path):
    model = library.calibrate(uneven(tmp_path, clip), X, needs=QCore.Needs.SAMPLES)
    fast = library.quantize(model, equalize=False)
    high = library.quantize(model, equalize=False, effort=HIGH)
    assert quality(high, tmp_path) > quality(fast, tmp_path) + 10

    stored = {
        p.key: p.value for p in onnx.load(library.save(high, tmp_path / "high.onnx")).metadata_props
    }
    gains = np.float32(stored["qcore.gains:uneven"].split())
    assert (gains[::2] > 8).all()
    if clip:
        assert model.get_statistics().get_range("uneven").max == clip
        assert (gains[1::2] == 1).all()


def test_equalizing_across_relu6_keeps_the_float_output(tmp_path):
    model = library.quantize(uneven(tmp_path, 6.0), X, effort=HIGH)
    rewritten = library.save(model, tmp_path / "float.onnx", "onnx-float")
    assert "Clip" in [node.op_type for node in onnx.load(rewritten).graph.node]
    assert sqnr(ort_run(rewritten, X)[0], ort_run(tmp_path / "net.onnx", X)[0]) > 100


def test_a_rounded_softmax_does_not_mislead(tmp_path):
    platform = tmp_path / "npu.ini"
    platform.write_text(
        "[platform]\nbased-on=onnxruntime\noperators=Conv,Relu,Softmax\nfloat-outputs=false\n"
    )
    path = uneven(tmp_path, softmax=True)
    model = library.calibrate(path, X, needs=QCore.Needs.SAMPLES | QCore.Needs.EVERY_TENSOR)
    options = {"platform": str(platform), "force_int8": "softmax*", "equalize": False}
    fast = quality(library.quantize(model, **options), tmp_path)
    high = quality(library.quantize(model, **options, effort=HIGH), tmp_path)
    assert onnx.load(tmp_path / "int8.onnx").graph.node[-1].op_type == "DequantizeLinear"
    assert high > fast + 20


def test_high_effort_can_be_cancelled(tmp_path):
    model = library.calibrate(uneven(tmp_path), X, needs=QCore.Needs.SAMPLES)
    cancellable = Gio.Cancellable()
    cancellable.cancel()
    cancellable.push_current()
    with pytest.raises(library.Error) as raised:
        library.quantize(model, effort=HIGH)
    cancellable.pop_current()
    assert raised.value.matches(Gio.io_error_quark(), Gio.IOErrorEnum.CANCELLED)


def stack(folder, *names):
    net = Net(1, 3, 9, 10)
    x, channels = net.op("Relu", net.conv("x", 3, 8, 3, name="first")), 8
    for name in names:
        x, channels = INTEGER[name](net, x)
    net.conv(x, channels, 4, name="last")
    return net.save(folder)


@pytest.mark.parametrize(
    "block",
    [
        "residual",
        "groups",
        "dilation",
        "transposed",
        "silu",
        "squeeze_and_excite",
        "one_dimension",
        "fully_connected",
        "dense",
    ],
)
def test_high_effort_gains_on_every_block(block, tmp_path):
    model = library.calibrate(stack(tmp_path, "depthwise", block), X, needs=QCore.Needs.SAMPLES)
    fast = quality(library.quantize(model, equalize=False), tmp_path)
    high = quality(library.quantize(model, equalize=False, effort=HIGH), tmp_path)
    assert high > fast + 0.2


def test_four_bit_weights(tmp_path):
    model = library.calibrate(
        stack(tmp_path, "residual", "depthwise", "residual"), X, needs=QCore.Needs.SAMPLES
    )
    fast = quality(library.quantize(model, weight_bits=4), tmp_path)
    assert quality(library.quantize(model, weight_bits=4, effort=HIGH), tmp_path) > fast + 3

    constants = map(numpy_helper.to_array, onnx.load(tmp_path / "int8.onnx").graph.initializer)
    narrow = {c.shape: c.min() >= -8 and c.max() <= 7 for c in constants if c.ndim == 4}
    assert narrow == {
        (8, 3, 3, 3): False,
        (8, 8, 3, 3): True,
        (8, 1, 5, 5): False,
        (4, 8, 1, 1): False,
    }


def test_order_threads_and_shards_change_nothing(tmp_path):
    model, x = library.load(uneven(tmp_path)), smooth(40, 0)

    def calibrated(samples, threads):
        calibrator = QCore.Calibrator.new(model, None, threads, QCore.Needs.USUAL)
        calibrator.keep_samples(16)
        calibrator.push([library.to_tensor(samples)], None)
        return calibrator.snapshot(None)

    for i, part in enumerate(np.split(x, [7])):
        calibrated(part, 2).get_statistics().save(str(tmp_path / f"{i}.qcal"))
    merged = model.with_statistics(QCore.Statistics.load([str(tmp_path / "*.qcal")]))
    files = {
        library.save(library.quantize(m, effort=HIGH), tmp_path / "int8.onnx").read_bytes()
        for m in (calibrated(x, 1), calibrated(x[::-1], 3), merged)
    }
    assert len(files) == 1 and b"qcore.gains" in files.pop()


def test_without_enough_samples(tmp_path):
    with pytest.raises(library.Error, match="set keep-samples"):
        library.quantize(library.calibrate(uneven(tmp_path), X), effort=HIGH)
    same = library.quantize(uneven(tmp_path), X[[0, 1, 2] * 5], max_flips=1)
    assert "3 different samples are too few to tell" in same.get_warnings()[0]


def test_max_flips_keeps_the_culprit_in_float(tmp_path):
    net = Net(1, 3, 9, 10)
    gains = np.reshape([1e-4, 10] * 8, (16, 1, 1, 1))
    y = net.op(
        "Conv",
        net.op("Relu", net.conv("x", 3, 16, 3)),
        net.weights(16, 16, 1, 1) * gains,
        name="culprit",
    )
    y = net.op("Conv", y, net.weights(16, 1, 9, 10) / gains, group=16, name="reader")
    net.op("Flatten", net.conv(y, 16, 10))
    x, unseen = noise(128, 3, 9, 10), noise(500, 3, 9, 10, seed=1)
    model = library.calibrate(net.save(tmp_path), x, needs=QCore.Needs.SAMPLES)
    (exact,) = ort_run(tmp_path / "net.onnx", unseen)

    assert flips(library.run(library.quantize(model, effort=HIGH), unseen)[0], exact) > 15
    kept = library.quantize(model, max_flips=8)
    assert flips(library.run(kept, unseen)[0], exact) <= 8
    assert "max-flips keeps 'culprit' in float" in kept.get_warnings()[0]
    assert [
        name for name, precision in library.precisions(kept).items() if precision == "float"
    ] == ["reader", "flatten5"]
    assert "keeps no tensor" in library.quantize(model, max_flips=100).get_warnings()[0]


def test_max_flips_needs_a_classifier(tmp_path):
    with pytest.raises(library.Error, match="max-flips needs a classifier"):
        QCore.Quantizer(max_flips=1).check(library.load(stack(tmp_path)))


@pytest.mark.parametrize(
    ("name", "option", "most_flips", "most_in_float"),
    [("mobilenet_v1_025", "--effort=high", 7.0, 0), ("mobilenet_v1_025", "--max-flips=3", 4.5, 5)],
)
def test_a_hard_model(name, option, most_flips, most_in_float, tmp_path):
    model, out = data(f"models/{name}.onnx"), tmp_path / "int8.onnx"
    preset = PREPROCESSING[name]["preset"]
    qcore("quantize", model, data("images/calib"), "--preset", preset, option, "-o", out)
    assert (
        qcore_json("eval", out, data("images/eval.txt"), "--reference", model)["flips"]
        <= most_flips
    )

    nodes = onnx.load(out).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    in_float = {
        name for node in nodes if node.op_type == "Conv" for name in node.input[:2]
    } - dequantized
    assert len(in_float) <= most_in_float
