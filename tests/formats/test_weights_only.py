import library
import numpy as np
import pytest
from exports import HERE, SAMPLES, branching_net, constants, run_literally
from library import QCore
from networks import Net
from real_models import flips
from support import data, ort_run, relative_error

KINDS = {"int8": QCore.WeightsOnly.INT8, "int16": QCore.WeightsOnly.INT16}


def shrink(net, kind, **options):
    model = library.quantize(net, weights_only=KINDS[kind], **options)
    return library.save(model, HERE / f"{kind}.onnx")


def mobilenet_v1():
    net = Net(1, 3, 224, 224)
    x, inputs = net.op("Relu", net.conv("x", 3, 32, 3, strides=[2, 2])), 32
    for outputs in [64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]:
        stride = 2 if outputs == 2 * inputs != 64 else 1
        x = net.op("Relu", net.conv(x, inputs, inputs, 3, inputs, strides=[stride] * 2))
        x, inputs = net.op("Relu", net.conv(x, inputs, outputs)), outputs
    flat = net.op("Flatten", net.op("GlobalAveragePool", x))
    net.op("Gemm", flat, net.weights(1000, 1024), net.bias(1000), transB=1)
    return net.save(HERE)


def test_sizes_of_mobilenet_v1():
    net = mobilenet_v1()

    assert net.stat().st_size > 16_800_000
    assert shrink(net, "int16").stat().st_size <= 8_600_000
    assert shrink(net, "int8").stat().st_size <= 4_400_000


@pytest.mark.parametrize(("kind", "tolerance"), [("int8", 0.02), ("int16", 1e-4)])
def test_standard_onnx_with_a_scale_for_each_channel(kind, tolerance):
    net = branching_net()
    path = shrink(net, kind)
    weights = [a for a in constants(path).values() if a.ndim > 1]
    literal = run_literally(path, SAMPLES)

    assert [a.dtype.name for a in weights] == [kind] * 7
    assert all((abs(a).reshape(len(a), -1).max(1) == np.iinfo(kind).max).all() for a in weights)
    assert 0 < relative_error(literal, ort_run(net, SAMPLES)[0]) < tolerance
    assert relative_error(library.run(path, SAMPLES)[0], literal) < 1e-5
    assert relative_error(ort_run(path, SAMPLES)[0], literal) < 1e-5


def test_keep_float_holds():
    stored = constants(shrink(branching_net(), "int8", keep_float="stem,d*"))

    assert sorted(a.dtype.name for a in stored.values() if a.ndim > 1) == (
        ["float32"] * 3 + ["int8"] * 4
    )


def test_accuracy_of_mobilenet_v2():
    net = data("models/mobilenet_v2.onnx")
    images = library.preprocess(net, data("images/eval.txt"), preset="inception")
    (in_float,) = ort_run(net, images)
    (wide,), (narrow,) = (library.run(shrink(net, k), images, threads=2) for k in ("int16", "int8"))

    assert flips(wide, in_float) <= 0.2
    assert abs(wide - in_float).max() <= 0.005
    assert flips(narrow, in_float) <= 6
