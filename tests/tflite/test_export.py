"""Exports run in LiteRT, and are compared with ONNX Runtime on the ONNX model."""

import library
import litert_files
import numpy as np
import pytest
import random_graphs
from litert_files import Session, channels_last, count_operators, export
from networks import Net, noise
from results import tasks
from support import ort_run, qcore_json, relative_error

SHAPE = 1, 4, 10, 12


def as_exported(array, model, port):
    return (
        channels_last(array)
        if library.describe(model)[port[0]][port[1]]["layout"] == "NCHW"
        else array
    )


def check_int8_rules(path):
    """Those of LiteRT's quantization specification, which its own kernels do not all enforce."""

    def levels(tensor):
        return tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]

    moves = "RESHAPE TRANSPOSE STRIDED_SLICE PAD PADV2 MIRROR_PAD GATHER TILE DEPTH_TO_SPACE "
    moves += "SPACE_TO_DEPTH MAX_POOL_2D AVERAGE_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
    fixed = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}
    for name, inputs, [output] in litert_files.list_operators(litert_files.parse(path)):
        if not output.quantization:
            continue
        if name in ("CONCATENATION", "MAXIMUM", "MINIMUM"):
            assert {levels(x) for x in inputs} == {levels(output)}
        elif name in moves.split():
            assert levels(inputs[0]) == levels(output)
        elif name in fixed:
            assert levels(output) == fixed[name]
        elif "CONV" in name:
            x, weights, bias = (inputs[i] for i in ((2, 1, 3) if "TRANS" in name else (0, 1, 2)))
            assert not weights.quantization.zeroPoint.any()
            assert np.allclose(bias.quantization.scale, levels(x)[0] * weights.quantization.scale)


def rms_error(actual, expected):
    assert actual.shape == expected.shape
    return np.sqrt(np.mean((actual - expected) ** 2) / max(np.mean(expected**2), 1e-12))


def run_both_ways(path, x):
    """In LiteRT with and without XNNPACK, and in qcore after import."""
    runs = [Session(path, kernels).run_each(x) for kernels in ("xnnpack", "builtin")]
    imported = [library.run(path, sample[None]) for sample in x]
    return *runs, [np.concatenate(parts) for parts in zip(*imported, strict=True)]


def check_export(source, x, folder, tolerance=0.04):
    """In float and in int8. Returns the operators of the latter."""
    path = folder / "net.tflite"
    quantized = library.quantize(source, x, platform="litert")
    for model in source, quantized:
        export(model, path)
        wanted = ort_run(source if model is source else library.save(model, folder / "q.onnx"), x)
        for outputs in run_both_ways(path, as_exported(x, source, ("inputs", 0))):
            for index, (actual, expected) in enumerate(zip(outputs, wanted, strict=True)):
                expected = as_exported(expected, source, ("outputs", index))
                if model is source:
                    assert relative_error(actual, expected) < 1e-4
                else:
                    assert rms_error(actual, expected) < tolerance
    check_int8_rules(path)
    return count_operators(path)


def pool(op, kernel, stride, pads, **attributes):
    return lambda n, x: n.op(
        op, x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=pads, **attributes
    )


def resize(scale, **attributes):
    return lambda n, x: n.op("Resize", x, "", [1.0, 1.0, scale, scale], **attributes)


def upsample(kernel, pad, group=1, **attributes):
    return lambda n, x: n.op(
        "ConvTranspose", x, n.weights(8, 8 // group, kernel, kernel), n.bias(8),
        strides=[2, 2], pads=[pad] * 4, group=group, **attributes,
    )  # fmt: skip


def shuffle(n, x):
    x = n.op("Transpose", n.op("Reshape", x, [1, 2, 4, 10, 12]), perm=[0, 2, 1, 3, 4])
    return n.op("Reshape", x, [1, 8, 10, 12])


def split_and_swap(n, x):
    first, second = n.op("Split", x, [3, 5], axis=1, outputs=2)
    return n.op("Concat", n.op("Relu", second), first, axis=1)


def excite(n, x):
    gate = n.op("HardSigmoid", n.conv(n.op("GlobalAveragePool", x), 8, 8))
    return n.op("Mul", x, gate)


def batch_norm(n, x):
    scale, variance = n.random.uniform(-2, 2, 8), n.random.uniform(0.5, 2, 8)
    x = n.op("MaxPool", x, kernel_shape=[2, 2])
    return n.op("Relu", n.op("BatchNormalization", x, scale, n.bias(8), n.bias(8), variance))


def spelt_hard_swish(n, x):
    return n.op("Div", n.op("Mul", x, n.op("Clip", n.op("Add", x, 3.0), 0.0, 6.0)), 6.0)


def spelt_gelu(n, x):
    gate = n.op("Add", n.op("Erf", n.op("Div", x, np.sqrt(2))), 1.0)
    return n.op("Mul", n.op("Mul", x, gate), 0.5)


def blocks(n, x, mode):
    return n.op("DepthToSpace", n.conv(x, 8, 32), blocksize=2, mode=mode)


def layer_norm(n, x):
    x = n.op(
        "LayerNormalization", n.op("Transpose", x, perm=[0, 2, 3, 1]), 1 + n.bias(8), n.bias(8)
    )
    return n.op("Transpose", n.op("MatMul", x, n.weights(8, 8)), perm=[0, 3, 1, 2])


def attend(n, x):
    tokens = n.op("Reshape", x, [1, 8, 120])
    shares = n.op("Softmax", n.op("MatMul", n.op("Transpose", tokens, perm=[0, 2, 1]), tokens))
    return n.op("Reshape", n.op("MatMul", tokens, shares), [1, 8, 10, 12])


def signal(n, x):
    x = n.op("Conv", n.op("Reshape", x, [1, 8, 120]), n.weights(8, 8, 3), pads=[1, 1])
    return n.op("Reshape", n.op("MaxPool", x, kernel_shape=[2], strides=[2]), [1, 8, 10, 6])


# What stands between two convolutions, and the operators that the int8 file has besides those.
BLOCKS = {
    "same": (lambda n, x: n.conv(x, 8, 8, 3), ""),
    "even padding": (lambda n, x: n.conv(x, 8, 8, 3, strides=[2, 2]), "PAD"),
    "padding at the end": (lambda n, x: n.conv(x, 8, 8, 3, strides=[2, 2], pads=[0, 0, 1, 1]), ""),
    "dilated": (
        lambda n, x: n.conv(x, 8, 8, 3, 8, dilations=[2, 3], pads=[2] * 4),
        "PAD DEPTHWISE_CONV_2D",
    ),
    "grouped": (lambda n, x: n.conv(x, 8, 8, 3, 2), ""),
    "multiplier": (lambda n, x: n.conv(n.conv(x, 8, 16, 3, 8), 16, 8), "DEPTHWISE_CONV_2D"),
    "signal": (signal, "RESHAPE MAX_POOL_2D"),
    "upsample": (upsample(2, 0), "TRANSPOSE_CONV"),
    "upsample same": (upsample(4, 1, group=8), "TRANSPOSE_CONV"),
    "upsample cropped": (
        upsample(3, 1, group=2, output_padding=[1, 1]),
        "TRANSPOSE_CONV STRIDED_SLICE",
    ),
    "upsample extended": (upsample(3, 0, output_padding=[1, 0]), "TRANSPOSE_CONV"),
    "max pool": (pool("MaxPool", 3, 2, [1] * 4), "PADV2 MAX_POOL_2D"),
    "max pool ceil": (pool("MaxPool", 3, 2, [0] * 4, ceil_mode=1), "MAX_POOL_2D"),
    "average same": (pool("AveragePool", 3, 1, [1] * 4), "AVERAGE_POOL_2D"),
    "average with pads": (
        pool("AveragePool", 3, 1, [1] * 4, count_include_pad=1),
        "PAD AVERAGE_POOL_2D",
    ),
    "average without pads": (pool("AveragePool", 3, 2, [1] * 4), "PAD AVERAGE_POOL_2D MUL"),
    "nearest": (resize(2.0), "RESIZE_NEAREST_NEIGHBOR"),
    "nearest ceil": (resize(1.5, nearest_mode="ceil"), "GATHER"),
    "bilinear": (resize(2.0, mode="linear"), "RESIZE_BILINEAR"),
    "corners": (
        resize(1.5, mode="linear", coordinate_transformation_mode="align_corners"),
        "RESIZE_BILINEAR",
    ),
    "reflect": (
        lambda n, x: n.op("Pad", x, [0, 0, 2, 1, 0, 0, 1, 3], mode="reflect"),
        "MIRROR_PAD",
    ),
    "edge": (lambda n, x: n.op("Pad", x, [0, 0, 1, 1, 0, 0, 1, 0], mode="edge"), "MIRROR_PAD"),
    "filled": (lambda n, x: n.op("Pad", x, [0, 0, 1, 1, 0, 0, 1, 0], 9.0), "PADV2 QUANTIZE"),
    "shuffle": (shuffle, "RESHAPE TRANSPOSE"),
    "split": (split_and_swap, "STRIDED_SLICE RELU QUANTIZE CONCATENATION"),
    "flip": (lambda n, x: n.op("Slice", x, [-1], [-99], [3], [-1]), "STRIDED_SLICE"),
    "gather": (lambda n, x: n.op("Gather", x, [7, 0, -2, 3, 3, 1, 2, 5], axis=1), "GATHER"),
    "tile": (lambda n, x: n.op("Tile", x, [1, 1, 2, 1]), "TILE"),
    "pixel shuffle": (lambda n, x: blocks(n, x, "CRD"), "RESHAPE TRANSPOSE DEPTH_TO_SPACE"),
    "depth to space": (lambda n, x: blocks(n, x, "DCR"), "DEPTH_TO_SPACE"),
    "space to depth": (
        lambda n, x: n.conv(n.op("SpaceToDepth", x, blocksize=2), 32, 8),
        "SPACE_TO_DEPTH",
    ),
    "residual": (lambda n, x: n.op("Relu", n.op("Add", x, n.conv(x, 8, 8))), "ADD"),
    "excite": (excite, "MEAN DEPTHWISE_CONV_2D MUL"),
    "batch norm": (batch_norm, "MAX_POOL_2D DEPTHWISE_CONV_2D"),
    "clip": (lambda n, x: n.op("Clip", x, 0.5, 1.5), "MAXIMUM"),
    "sigmoid": (lambda n, x: n.op("Sigmoid", x), "LOGISTIC"),
    "tanh": (lambda n, x: n.op("Tanh", x), "TANH"),
    "silu": (lambda n, x: n.op("Mul", x, n.op("Sigmoid", x)), "LOGISTIC MUL DEPTHWISE_CONV_2D"),
    "hard swish": (spelt_hard_swish, "HARD_SWISH MUL DEPTHWISE_CONV_2D"),
    "gelu": (spelt_gelu, "GELU"),
    "leaky": (lambda n, x: n.op("LeakyRelu", x, alpha=0.1), "LEAKY_RELU"),
    "prelu": (lambda n, x: n.op("PRelu", x, n.bias(8).reshape(8, 1, 1)), "PRELU"),
    "mish": (lambda n, x: n.op("Mul", x, n.op("Tanh", n.op("Softplus", x))), None),
    "where": (lambda n, x: n.op("Where", n.op("Greater", x, 0.5), x, n.op("Exp", x)), None),
    "instance norm": (
        lambda n, x: n.op("InstanceNormalization", x, 1 + n.bias(8), n.bias(8)),
        None,
    ),
    "group norm": (
        lambda n, x: n.op("GroupNormalization", x, 1 + n.bias(8), n.bias(8), num_groups=2),
        None,
    ),
    "unit length": (lambda n, x: n.op("LpNormalization", x, axis=1), None),
    "layer norm": (layer_norm, None),
    "attention": (attend, None),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block(name, tmp_path):
    build, allowed = BLOCKS[name]
    net = Net(*SHAPE, opset=21 if name == "group norm" else 17)
    net.conv(build(net, net.conv("x", 4, 8)), 8, 5)
    operators = check_export(net.save(tmp_path), noise(4, *SHAPE[1:]), tmp_path)
    if allowed is not None:
        assert operators["DEQUANTIZE"] == 1
        others = operators - type(operators)(QUANTIZE=1, DEQUANTIZE=1)
        assert set(others) <= {"CONV_2D", *allowed.split()}


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph(seed, tmp_path):
    check_export(*random_graphs.save(seed, tmp_path), tmp_path, tolerance=0.08)


def classifier(folder):
    """Its first node normalises, and it flattens a whole image for its last."""
    net = Net("n", *SHAPE[1:])
    x = net.op("Mul", net.op("Sub", "x", net.bias(4).reshape(4, 1, 1)), 0.5)
    x = net.op("Clip", net.conv(x, 4, 6, 3, strides=[2, 2]), 0.0, 6.0)
    x = net.op("Gemm", net.op("Flatten", x), net.weights(7, 180), net.bias(7), transB=1)
    net.op("Softmax", x, name="scores")
    return net.save(folder)


@pytest.mark.parametrize("io", ["int8", "uint8"])
def test_integer_ends_leave_nothing_in_float(io, tmp_path):
    source, x, path = classifier(tmp_path), noise(16, *SHAPE[1:]), tmp_path / "net.tflite"
    assert export(library.quantize(source, x, platform="litert"), path, io) == []

    session = Session(path)
    assert [port["dtype"] for port in session.inputs + session.outputs] == [np.dtype(io)] * 2
    assert session.interpreter.get_signature_list() == {
        "serving_default": {"inputs": ["x"], "outputs": ["scores"]}
    }
    assert not litert_files.has_float_tensor(path)
    assert not count_operators(path)["TRANSPOSE"]
    assert rms_error(session.run_each(channels_last(x))[0], ort_run(source, x)[0]) < 0.04
    assert litert_files.list_left_by_vela(path, tmp_path) == {}
    check_int8_rules(path)


def test_operators_have_the_versions_of_their_type(tmp_path):
    source, x, path = classifier(tmp_path), noise(4, *SHAPE[1:]), tmp_path / "net.tflite"

    def versions(model):
        export(model, path)
        codes = litert_files.parse(path).operatorCodes
        return {litert_files.OPERATOR_NAMES[code.builtinCode]: code.version for code in codes}

    assert set(versions(source).values()) == {1}
    integer = versions(library.quantize(source, x, platform="litert"))
    assert (integer["CONV_2D"], integer["PAD"], integer["DEQUANTIZE"]) == (3, 2, 2)


def detector(folder):
    """Boxes of hundreds of pixels are joined with probabilities."""
    net = Net(*SHAPE)
    x = net.op("Relu", net.conv("x", 4, 8, 3))
    boxes = net.op("Mul", net.op("Exp", net.op("Mul", net.conv(x, 8, 4), 0.25)), 200.0)
    joined = net.op("Concat", boxes, net.op("Sigmoid", net.conv(x, 8, 3)), axis=1)
    net.op("Reshape", joined, [1, 7, -1])
    return net.save(folder)


@pytest.mark.parametrize("float_outputs", [True, False])
@pytest.mark.parametrize("io", ["float", "int8"])
def test_boxes_and_scores_never_share_a_scale(io, float_outputs, tmp_path):
    source, x, path = detector(tmp_path), noise(8, *SHAPE[1:]), tmp_path / "net.tflite"
    quantized = library.quantize(source, x, platform="litert", float_outputs=float_outputs)
    warnings, session = export(quantized, path, io), Session(path)
    sample, [expected] = channels_last(x[:1]), ort_run(source, x[:1])
    outputs = session.run(sample)
    if io == "int8":
        assert "those of the last layers, 2 in all" in warnings[0]
        assert not litert_files.has_float_tensor(path)
        assert sorted(y.shape for y in outputs) == [(1, 10, 12, 3), (1, 10, 12, 4)]
        (tmp_path / "rest.tflite").write_bytes(litert_files.read_metadata(path)["qcore.decoding"])
        outputs = Session(tmp_path / "rest.tflite").run(*outputs)
        sample = session.quantize(session.inputs[0], channels_last(x[:1]))
    for [actual] in outputs, library.run(path, sample):
        assert np.abs(actual - expected)[:, 4:].max() < 0.02
        assert rms_error(actual[:, :4], expected[:, :4]) < 0.02


@pytest.mark.parametrize("activation", [BLOCKS["silu"][0], spelt_hard_swish], ids=["silu", "hard"])
def test_gains_pass_through_a_gate(activation, tmp_path):
    net, sizes = Net(*SHAPE), np.geomspace(0.02, 20, 8).reshape(8, 1, 1)
    x = activation(net, net.op("Conv", "x", net.weights(8, 4, 1, 1) * sizes[..., None]))
    net.op("Conv", x, net.weights(8, 1, 3, 3) / sizes[..., None], group=8)
    source, x, path = net.save(tmp_path), noise(16, *SHAPE[1:]), tmp_path / "net.tflite"

    def error(**options):
        export(library.quantize(source, x, platform="litert", **options), path)
        [actual], [expected] = Session(path).run_each(channels_last(x)), ort_run(source, x)
        return rms_error(actual, channels_last(expected))

    assert error(equalize=False) > 0.3
    assert error(effort=library.QCore.Effort.HIGH) < 0.04
    assert error() < 0.04

    # The analyzer must put the same gains into the float model, or no tensor would be near its own.
    np.save(tmp_path / "x.npy", channels_last(x))
    report = qcore_json("analyze", source, path, tmp_path / "x.npy")
    assert min(layer["sqnr_db"] for layer in report["layers"]) > 20


def test_weights_alone_stay_in_int8(tmp_path):
    source, x, path = classifier(tmp_path), noise(2, *SHAPE[1:]), tmp_path / "net.tflite"
    quantized = library.quantize(source, weights_only=library.QCore.WeightsOnly.INT8)
    export(quantized, path)
    assert count_operators(path)["DEQUANTIZE"] == 2
    [actual], [expected] = (
        Session(path, "builtin").run_each(channels_last(x)),
        library.run(quantized, x),
    )
    assert relative_error(actual, expected) < 1e-4


def test_another_platforms_file_is_written_with_a_warning(tmp_path):
    source, x, path = detector(tmp_path), noise(4, *SHAPE[1:]), tmp_path / "net.tflite"
    quantized = library.quantize(source, x)
    [warning] = export(quantized, path)
    assert "run in float; quantize for platform litert" in warning
    assert (
        rms_error(Session(path).run(channels_last(x[:1]))[0], library.run(quantized, x[:1])[0])
        < 0.01
    )
    check_int8_rules(path)


def test_a_float_node_between_integer_ends_is_named(tmp_path):
    net = Net(*SHAPE)
    net.conv(net.op("Sin", net.conv("x", 4, 8), name="wave"), 8, 3)
    quantized = library.quantize(net.save(tmp_path), noise(4, *SHAPE[1:]), platform="litert")
    [warning] = export(quantized, tmp_path / "net.tflite", "int8")
    assert "the SIN that gives 'wave" in warning


def suppress(n, x):
    boxes, scores = n.op("Reshape", x, [1, -1, 4]), n.op("Reshape", x, [1, 4, -1])
    return n.op("NonMaxSuppression", boxes, scores, [5], name="bad")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda n, x: n.op("Atan", n.op("Abs", x), name="bad"),
            "node 'bad' (Atan) cannot be written",
        ),
        (lambda n, x: n.op("LRN", x, size=3, name="bad"), "node 'bad' (LRN) cannot be written"),
        (
            lambda n, x: n.op("Pow", x, [2], name="bad"),
            "(Pow) cannot be written as .tflite: it computes with int64",
        ),
        (resize(2.0, mode="cubic"), "not a nearest or a bilinear"),
        (pool("MaxPool", 2, 1, [0] * 4, dilations=[2, 2]), "it is dilated"),
        (suppress, "output 'bad' cannot be written"),
    ],
)
def test_what_litert_lacks_is_refused_before_calibration(build, message, tmp_path):
    net, path = Net(*SHAPE), tmp_path / "net.tflite"
    build(net, net.conv("x", 4, 8))
    with pytest.raises(library.Error) as refusal:
        library.QCore.Exporter.find("tflite", None).check(
            library.load(net.save(tmp_path)), str(path), None
        )
    assert message in refusal.value.message


def test_integer_ends_need_a_quantized_model(tmp_path):
    with pytest.raises(library.Error, match="io=int8 needs quantized activations"):
        export(classifier(tmp_path), tmp_path / "net.tflite", "int8")
    assert not (tmp_path / "net.tflite").exists()


def test_instance_masks_are_decoded_from_prototypes_that_are_channels_last(tmp_path):
    net = Net(1, 3, 64, 64)
    levels = [
        net.conv("x", 3, 8, stride, strides=[stride] * 2, pads=[0] * 4) for stride in (8, 16, 32)
    ]
    table = net.op("Concat", *(net.op("Reshape", x, [1, 8, -1]) for x in levels), axis=2)
    boxes, scores, weights = net.op("Split", table, [4, 1, 3], axis=1, outputs=3)
    table = net.op("Concat", net.op("Add", boxes, 32.0), net.op("Sigmoid", scores), weights, axis=1)
    source = net.save(tmp_path, table, net.conv("x", 3, 3, 4, strides=[4, 4], pads=[0] * 4))
    export(source, tmp_path / "net.tflite")

    def find_masks(path):
        return [
            found["mask"]
            for found in tasks.listed(tasks.decode(library.load(path), "yolov8-seg", threshold=0.1))
        ]

    assert find_masks(tmp_path / "net.tflite") == find_masks(source) != []
