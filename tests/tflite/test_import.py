"""Files that LiteRT's own schema wrote run in qcore, and are compared with LiteRT."""

import json
import struct
import zipfile

import library
import numpy as np
import pytest
from flatbuffers import flexbuffers
from litert_files import Builder, Session, schema
from networks import noise
from results import tasks
from support import data, ort_session, relative_error

SHAPE = 1, 9, 10, 4
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


def window(stride=1, padding=SAME, activation=0):
    return {"padding": padding, "strideH": stride, "strideW": stride} | {
        "fusedActivationFunction": activation
    }


def conv(b, x, kernel=3, inputs=4, dilation=1, **settings):
    return b.op(
        "CONV_2D", x, noise(4, kernel, kernel, inputs) / kernel, noise(4), options="Conv2D",
        dilationHFactor=dilation, **window(**settings),
    )  # fmt: skip


def transposed_conv(size, **settings):
    return lambda b, x: b.op(
        "TRANSPOSE_CONV", [1, *size, 3], noise(3, 3, 4, 4), x, noise(3),
        options="TransposeConv", **window(2, **settings),
    )  # fmt: skip


def pool(name, **settings):
    sizes = {"filterHeight": 3, "filterWidth": 2}
    return lambda b, x: b.op(name, x, options="Pool2D", **sizes, **window(**settings))


def resize(name, options, **flags):
    return lambda b, x: b.op(name, x, [14, 23], options=options, **flags)


def strided(begin, end, steps, **masks):
    return lambda b, x: b.op("STRIDED_SLICE", x, begin, end, steps, options="StridedSlice", **masks)


def tensors(b, count, dtype="float32"):
    return [b.tensor(dtype=dtype) for _ in range(count)]


def positive(b, x):
    return b.op("ADD", b.op("ABS", x), [0.5])


def truth(b, name, *inputs):
    return b.op(name, *inputs, outputs=tensors(b, 1, "bool"))


def cast(b, x, dtype):
    return b.op("CAST", x, outputs=tensors(b, 1, dtype))


def divide_integers(name):
    def build(b, x):
        integers = cast(b, b.op("MUL", x, [20.0]), "int32")
        return b.op(name, integers, [7], outputs=tensors(b, 1, "int32"))

    return build


def dilate_by_batches(b, x):
    blocks = b.op("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 3], [2, 2]])
    return b.op("BATCH_TO_SPACE_ND", conv(b, blocks, padding=VALID), [2, 2], [[0, 1], [0, 0]])


def reshape_by_shape(b, x):
    sizes = b.op("SHAPE", x, options="Shape", outType=2, outputs=tensors(b, 1, "int32"))
    height = b.op(
        "STRIDED_SLICE", sizes, [1], [2], [1], options="StridedSlice", shrinkAxisMask=1,
        outputs=tensors(b, 1, "int32"),
    )  # fmt: skip
    packed = [b.tensor([2], "int32")]
    return b.op(
        "RESHAPE",
        x,
        b.op("PACK", height, np.int32(-1), options="Pack", valuesCount=2, outputs=packed),
    )


def half_weights(b, x):
    weights = b.op(
        "DEQUANTIZE", noise(1, 3, 3, 4).astype(np.float16), outputs=[b.tensor([1, 3, 3, 4])]
    )
    return b.op(
        "DEPTHWISE_CONV_2D",
        x,
        weights,
        noise(4),
        options="DepthwiseConv2D",
        depthMultiplier=1,
        **window(),
    )


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 "
UNARY += "RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH"
BINARY = "ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB"
COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD"
CASES = {
    **{name: lambda b, x, name=name: b.op(name, x) for name in UNARY.split()},
    **{
        name: lambda b, x, name=name: b.op(name, positive(b, x))
        for name in ("LOG", "SQRT", "RSQRT")
    },
    **{name: lambda b, x, name=name: b.op(name, x, noise(10, 4) + 3) for name in BINARY.split()},
    **{
        name: lambda b, x, name=name: truth(b, name, b.op("ROUND", x), [1.0])
        for name in COMPARISONS.split()
    },
    **{
        name: lambda b, x, name=name: b.op(name, x, [-1, 1], options="Reducer", keepDims=True)
        for name in REDUCTIONS.split()
    },
    "global mean": lambda b, x: b.op("MEAN", x, [1, 2], options="Reducer"),
    "sum without axes": lambda b, x: b.op("SUM", x, [1], options="Reducer"),
    "conv": lambda b, x: conv(b, x, stride=2, activation=RELU6),
    "conv even": lambda b, x: conv(b, x, 4, activation=RELU_N1_TO_1),
    "conv dilated": lambda b, x: conv(b, x, dilation=2, activation=RELU),
    "conv grouped": lambda b, x: conv(b, x, inputs=2, padding=VALID),
    "depthwise": lambda b, x: b.op(
        "DEPTHWISE_CONV_2D",
        x,
        noise(1, 3, 2, 8),
        noise(8),
        options="DepthwiseConv2D",
        depthMultiplier=2,
        **window(2),
    ),
    "float16": half_weights,
    "transposed same": transposed_conv([18, 20], activation=RELU),
    "transposed odd": transposed_conv([17, 19]),
    "transposed valid": transposed_conv([20, 22], padding=VALID),
    "dense": lambda b, x: b.op(
        "FULLY_CONNECTED", x, noise(5, 360), noise(5), options="FullyConnected"
    ),
    "dense rows": lambda b, x: b.op(
        "FULLY_CONNECTED",
        x,
        noise(5, 4),
        -1,
        options="FullyConnected",
        keepNumDims=True,
        fusedActivationFunction=RELU,
    ),
    "matrices": lambda b, x: b.op("BATCH_MATMUL", x, x, options="BatchMatMul", adjY=True),
    "average": pool("AVERAGE_POOL_2D", stride=2),
    "maximum": pool("MAX_POOL_2D", padding=VALID, activation=RELU),
    "bilinear": resize("RESIZE_BILINEAR", "ResizeBilinear"),
    "bilinear corners": resize("RESIZE_BILINEAR", "ResizeBilinear", alignCorners=True),
    "bilinear half": resize("RESIZE_BILINEAR", "ResizeBilinear", halfPixelCenters=True),
    "nearest": resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
    "nearest corners": resize(
        "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", alignCorners=True
    ),
    "nearest half": resize(
        "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", halfPixelCenters=True
    ),
    "softmax": lambda b, x: b.op("SOFTMAX", x, options="Softmax", beta=0.5),
    "unit length": lambda b, x: b.op("L2_NORMALIZATION", x, options="L2Norm"),
    "arg max": lambda b, x: b.op(
        "ARG_MAX", x, [3], options="ArgMax", outputType=2, outputs=tensors(b, 1, "int32")
    ),
    "arg min": lambda b, x: b.op(
        "ARG_MIN", x, [1], options="ArgMin", outputType=4, outputs=tensors(b, 1, "int64")
    ),
    "top": lambda b, x: b.op(
        "TOPK_V2", x, np.int32(2), outputs=[b.tensor(), b.tensor(dtype="int32")]
    ),
    "gelu": lambda b, x: b.op("GELU", x, options="Gelu"),
    "gelu tanh": lambda b, x: b.op("GELU", x, options="Gelu", approximate=True),
    "leaky": lambda b, x: b.op("LEAKY_RELU", x, options="LeakyRelu", alpha=0.2),
    "prelu": lambda b, x: b.op("PRELU", x, noise(1, 1, 4)),
    "power": lambda b, x: b.op("POW", positive(b, x), x),
    "add n": lambda b, x: b.op("ADD_N", x, b.op("ABS", x), x),
    "select": lambda b, x: b.op(
        "SELECT", truth(b, "LOGICAL_NOT", truth(b, "LESS", x, [0.3])), x, b.op("NEG", x)
    ),
    "select v2": lambda b, x: b.op("SELECT_V2", truth(b, "LESS", x, [0.3]), x, noise(4)),
    "integer division": divide_integers("FLOOR_DIV"),
    "integer remainder": divide_integers("FLOOR_MOD"),
    "concatenation": lambda b, x: b.op(
        "CONCATENATION", x, noise(1, 9, 2, 4), options="Concatenation", axis=-2
    ),
    "reshape": lambda b, x: b.op("RESHAPE", x, options="Reshape", newShape=[3, -1]),
    "reshape by shape": reshape_by_shape,
    "squeeze": lambda b, x: b.op("EXPAND_DIMS", b.op("SQUEEZE", x, options="Squeeze"), [-2]),
    "transpose": lambda b, x: b.op("TRANSPOSE", x, [3, 0, 2, 1]),
    "unpack": lambda b, x: b.op(
        "UNPACK", x, options="Unpack", num=4, axis=3, outputs=tensors(b, 4)
    ),
    "split": lambda b, x: b.op(
        "SPLIT", [2], x, options="Split", numSplits=2, outputs=tensors(b, 2)
    ),
    "split sizes": lambda b, x: b.op(
        "SPLIT_V", x, [-1, 1], [3], options="SplitV", numSplits=2, outputs=tensors(b, 2)
    ),
    "slice": lambda b, x: b.op("SLICE", x, [0, 2, 1, 1], [1, -1, 4, 2]),
    "strided": strided([0, 7, 1, 0], [1, 0, 9, 0], [1, -2, 3, -1], beginMask=8, endMask=10),
    "strided ellipsis": strided(
        [0, 0, -1], [0, 0, 0], [1, 1, 1], newAxisMask=1, ellipsisMask=2, shrinkAxisMask=4
    ),
    "pad": lambda b, x: b.op("PAD", x, [[0, 0], [1, 2], [0, 3], [1, 0]]),
    "pad with": lambda b, x: b.op("PADV2", x, [[0, 0], [1, 2], [0, 3], [1, 0]], [2.5]),
    "reflect": lambda b, x: b.op(
        "MIRROR_PAD", x, [[0, 0], [1, 2], [0, 3], [0, 0]], options="MirrorPad"
    ),
    "symmetric": lambda b, x: b.op(
        "MIRROR_PAD", x, [[0, 0], [1, 1], [0, 1], [0, 0]], options="MirrorPad", mode=1
    ),
    "gather": lambda b, x: b.op("GATHER", x, [[3, 0], [1, 1]], options="Gather", axis=2),
    "gather nd": lambda b, x: b.op("GATHER_ND", x, [[0, 3, 2], [0, 8, 9]]),
    "tile": lambda b, x: b.op("TILE", x, [2, 1, 1, 2]),
    "broadcast": lambda b, x: b.op("BROADCAST_TO", x, [3, 9, 10, 4]),
    "fill and range": lambda b, x: b.op(
        "ADD",
        b.op("MUL", x, b.op("FILL", [4], np.float32(2))),
        b.op("RANGE", *np.float32([1, 9, 2])),
    ),
    "blocks": lambda b, x: b.op(
        "SPACE_TO_DEPTH",
        b.op("DEPTH_TO_SPACE", x, options="DepthToSpace", blockSize=2),
        options="SpaceToDepth",
        blockSize=2,
    ),
    "depth to space": lambda b, x: b.op("DEPTH_TO_SPACE", x, options="DepthToSpace", blockSize=2),
    "dilation by batches": dilate_by_batches,
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator(name, tmp_path):
    """Behind a convolution the image is channels-first in qcore, and as an input it is not."""
    b, x = Builder(), noise(*SHAPE, seed=1)
    first = b.input(*SHAPE)
    results = [np.atleast_1d(CASES[name](b, source)) for source in (first, conv(b, first, 1))]
    path = b.save(tmp_path / "net.tflite", *map(int, np.concatenate(results)))
    exported = ort_session(library.save(library.load(path), tmp_path / "net.onnx"))
    for outputs in library.run(path, x), exported.run(None, {"t0": x}):
        for actual, expected in zip(outputs, Session(path, "builtin").run(x), strict=True):
            assert actual.dtype == expected.dtype
            assert relative_error(actual.astype(float), expected.astype(float)) < 1e-5


def quantized_network(path, dtype):
    """uint8 is the old form, in which the weights have one scale and a zero point."""
    b, random = Builder(), np.random.default_rng(0)
    shift = 128 * (dtype == "uint8")

    def levels(scale, zero_point):
        return {"dtype": dtype, "scale": scale, "zero_point": zero_point + shift}

    def layer(name, x, input_scale, shape, axis, output, **options):
        scales = 0.003 if shift else random.uniform(0.002, 0.004, 4)
        integers = (random.integers(-120, 120, shape) + shift).astype(dtype)
        weights = b.constant(integers, scale=scales, zero_point=135 if shift else 0, axis=axis)
        bias = b.constant(random.integers(-900, 900, 4), scale=scales * input_scale)
        return b.op(name, x, weights, bias, outputs=[b.tensor(**output)], **options)

    x = b.input(*SHAPE, **levels(0.02, 3))
    padded = b.op("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]], outputs=[b.tensor(**levels(0.02, 3))])
    options = {"options": "Conv2D", **window(padding=VALID, activation=RELU6)}
    y = layer("CONV_2D", padded, 0.02, (4, 3, 3, 4), 0, levels(0.04, -100), **options)
    options = {"options": "DepthwiseConv2D", "depthMultiplier": 1, **window()}
    y = layer("DEPTHWISE_CONV_2D", y, 0.04, (1, 3, 3, 4), 3, levels(0.047, 0), **options)
    y = b.op("ADD", x, y, options="Add", outputs=[b.tensor(**levels(0.103, 5))])
    return b.save(path, y)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_quantized_file_runs_in_integers(dtype, tmp_path):
    path = quantized_network(tmp_path / "net.tflite", dtype)
    x = np.random.default_rng(1).integers(0, 256, SHAPE).astype(dtype)
    [actual], [expected] = library.run(path, x), Session(path, "reference").run(x)
    assert np.abs(actual - expected).max() < 0.11
    assert np.mean(np.abs(actual - expected) > 0.01) < 0.02

    described = library.describe(path)
    assert (described["inputs"][0]["dtype"], described["inputs"][0]["layout"]) == (dtype, "NHWC")
    assert described["layers"]["int8"] == 2
    assert "Pad" not in {node["op"] for node in described["nodes"]}


def test_dynamic_range_weights(tmp_path):
    """LiteRT rounds the activations as it runs, and qcore leaves them in float."""
    b, integers = Builder(), np.random.default_rng(0).integers(-127, 128, (5, 3, 3, 4), np.int8)
    weights = b.constant(integers, scale=np.linspace(0.001, 0.002, 5))
    y = b.op("CONV_2D", b.input(*SHAPE), weights, noise(5), options="Conv2D", **window())
    path, x = b.save(tmp_path / "net.tflite", y), noise(*SHAPE)
    assert relative_error(library.run(path, x)[0], Session(path, "builtin").run(x)[0]) < 0.02


def test_a_free_size_stays_free(tmp_path):
    b = Builder()
    x = b.input(1, 1, 1, 4)
    b.graph.tensors[x].shapeSignature = [-1, -1, -1, 4]
    path = b.save(tmp_path / "net.tflite", conv(b, x, stride=2))
    session = Session(path, "builtin")
    for shape in (1, 7, 8, 4), (1, 12, 5, 4):
        session.interpreter.resize_tensor_input(x, shape)
        session.interpreter.allocate_tensors()
        assert (
            relative_error(library.run(path, noise(*shape))[0], session.run(noise(*shape))[0])
            < 1e-5
        )


def test_mediapipes_transposed_convolution(tmp_path):
    """XNNPACK is the one of LiteRT's kernel sets that has it."""
    b, options = Builder(), struct.pack("3i", 1, 2, 2)
    inputs = b.input(*SHAPE), noise(3, 2, 2, 4), noise(3)
    y = b.op(
        "Convolution2DTransposeBias", *inputs, custom=options, outputs=[b.tensor([1, 18, 20, 3])]
    )
    path, x = b.save(tmp_path / "net.tflite", y), noise(*SHAPE)
    assert relative_error(library.run(path, x)[0], Session(path).run(x)[0]) < 1e-5


def ssd(path, **changes):
    """Three classes and a background on 90 anchors. Its outputs are in TensorFlow 2's order."""
    b, random = Builder(), np.random.default_rng(3)
    x = b.input(*SHAPE[:3], 3)
    encodings = b.op("RESHAPE", conv(b, x, inputs=3), [1, 90, 4])
    scores = b.op("LOGISTIC", b.op("RESHAPE", conv(b, x, 2, inputs=3), [1, 90, 4]))
    anchors = np.c_[random.uniform(0.2, 0.8, (90, 2)), random.uniform(0.1, 0.4, (90, 2))]
    options = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4, "use_regular_nms": False}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    boxes, classes, scores, count = b.op(
        "TFLite_Detection_PostProcess", encodings, scores, anchors,
        custom=bytes(flexbuffers.Dumps(options | changes)), outputs=tensors(b, 4),
    )  # fmt: skip
    return b.save(path, scores, boxes, count, classes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_regular_nms": True, "detections_per_class": 5},
        {"max_detections": 200},
        {"nms_score_threshold": 1.0},
    ],
    ids=["fast", "by class", "few", "none"],
)
def test_detection_post_processing(options, tmp_path):
    path, x = ssd(tmp_path / "net.tflite", **options), noise(1, 9, 10, 3, seed=2)
    expected = Session(path, "builtin").run(x)
    scores, boxes, [count], classes = actual = library.run(path, x)
    kept = int(count)
    assert [y.shape for y in actual] == [y.shape for y in expected]
    assert count == expected[2]
    for index in 0, 1, 3:
        assert np.allclose(actual[index][0, :kept], expected[index][0, :kept], atol=1e-5)

    decoder = tasks.core.TensorDecoder.new(library.load(path), None)
    mapping = tasks.core.ImageMapping.new_identity(1000, 500)
    results = tasks.listed(decoder.run([tasks.tensor(y) for y in actual], mapping, 0, 0.5, 300))
    assert [result["class"] for result in results] == classes[0, :kept].tolist()
    for result, (top, left, bottom, right) in zip(results, boxes[0].clip(0, 1), strict=False):
        wanted = 1000 * left, 500 * top, 1000 * (right - left), 500 * (bottom - top)
        assert np.allclose(result["box"], wanted, atol=0.1)


def test_labels_and_ultralytics_metadata(tmp_path):
    b = Builder()
    x = b.op("RESHAPE", conv(b, b.input(1, 9, 10, 3), inputs=3), [1, 6, 60])
    described = {"author": "Ultralytics", "task": "detect", "names": {0: "cat", 1: "dog"}}
    texts = {"labels.txt": "a\r\nb\r\n", "metadata.json": json.dumps(described)}
    for name, text in texts.items():
        with zipfile.ZipFile(
            b.save(tmp_path / f"{name}.tflite", x), "a", zipfile.ZIP_DEFLATED
        ) as archive:
            archive.writestr(name, text)

    assert library.load(tmp_path / "labels.txt.tflite").get_metadata("qcore.labels") == "a\nb"
    model = library.load(tmp_path / "metadata.json.tflite")
    assert model.get_preprocess().get("resize") == "letterbox"
    assert model.get_metadata("qcore.decoder") == "yolov8"
    assert json.loads(model.get_metadata("names")) == {"0": "cat", "1": "dog"}


def test_what_qcore_lacks_is_refused_by_name(tmp_path):
    b = Builder()
    y = b.op("edgetpu-custom-op", b.op("SVDF", b.op("SVDF", b.input(*SHAPE))))
    with pytest.raises(library.Error, match="net.tflite: .* lacks: SVDF, edgetpu-custom-op "):
        library.load(b.save(tmp_path / "net.tflite", y))

    b = Builder()
    y = b.op("RELU", b.input(*SHAPE, dtype="int16", scale=0.1))
    with pytest.raises(library.Error, match="input 't0' is quantized to 16 bits"):
        library.load(b.save(tmp_path / "net.tflite", y))

    b = Builder()
    y = conv(b, b.input(*SHAPE))
    b.graph.tensors[1].type = schema.TensorType.INT4
    with pytest.raises(library.Error, match="the CONV_2D that gives 't3': tensor 't1' has a type"):
        library.load(b.save(tmp_path / "net.tflite", y))


@pytest.mark.parametrize(
    "name",
    [
        "tf2_mobilenet_v2_1.0_224_ptq",
        "yolov8n_full_integer_quant_416",
        "yolox_nano_float16_quantize",
    ],
)
def test_a_real_file(name):
    path = data(f"tflite/{name}.tflite")
    preset, count = ("yolox" if "yolox" in name else "unit"), (1 if "yolo" in name else 8)
    x = library.preprocess(path, data("images/objects"), preset=preset)[:count]
    actual = np.concatenate([library.run(path, sample[None])[0] for sample in x])
    [xnnpack], [builtin] = (Session(path, name).run_each(x) for name in ("xnnpack", "builtin"))
    if "float" in name:
        assert np.abs(actual - xnnpack).mean() < 1e-5
    else:
        assert np.abs(actual - xnnpack).mean() <= 1.5 * np.abs(builtin - xnnpack).mean()


def test_a_quantized_silu_joins_its_convolution(tmp_path):
    """With the gate as an output too, it takes three steps. Those must give the same bytes."""
    b = Builder()

    def levels(scale, zero_point):
        return [b.tensor(dtype="int8", scale=scale, zero_point=zero_point)]

    weights = b.constant(np.int8(40 * noise(4, 1, 1, 4)), scale=0.02)
    inputs = b.input(*SHAPE, dtype="int8", scale=0.02), weights, b.constant([0] * 4, scale=4e-4)
    x = b.op("CONV_2D", *inputs, options="Conv2D", outputs=levels(0.047, 9), **window())
    gate = b.op("LOGISTIC", x, outputs=levels(1 / 256, -128))
    y = b.op("MUL", x, gate, options="Mul", outputs=levels(0.023, -115))
    fused, apart = b.save(tmp_path / "fused.tflite", y), b.save(tmp_path / "apart.tflite", y, gate)
    assert "mul" in [step["kind"] for step in library.steps(apart)]
    assert "mul" not in [step["kind"] for step in library.steps(fused)]

    sample = np.random.default_rng(0).integers(-128, 128, SHAPE, np.int8)
    [actual] = library.run(fused, sample)
    assert np.array_equal(actual, library.run(apart, sample)[0])
    assert np.abs(actual - Session(fused).run(sample)[0]).max() < 0.024


def test_sparse_weights(tmp_path):
    """In blocks of 1x2, of which each row lists those that it has."""
    b, sparsity = Builder(), schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap = [0, 1, 2], [1]
    rows, listed, block = sparsity.dimMetadata = [schema.DimensionMetadataT() for _ in range(3)]
    rows.denseSize, block.denseSize, listed.format = 3, 2, schema.DimensionType.SPARSE_CSR
    listed.arraySegmentsType = schema.SparseIndexVector.Uint16Vector
    listed.arraySegments = schema.Uint16VectorT([0, 1, 1, 3])
    listed.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    listed.arrayIndices = schema.Uint8VectorT([1, 0, 1])
    weights = b.constant(noise(6))
    b.graph.tensors[weights].shape, b.graph.tensors[weights].sparsity = [3, 4], sparsity
    dense = b.op("DENSIFY", weights, outputs=[b.tensor([3, 4])])
    y = b.op("FULLY_CONNECTED", b.input(2, 4), dense, noise(3), options="FullyConnected")
    path, x = b.save(tmp_path / "net.tflite", y), noise(2, 4)
    assert relative_error(library.run(path, x)[0], Session(path, "builtin").run(x)[0]) < 1e-6

    b.graph.tensors[weights].shape = [3, 10**6]
    with pytest.raises(library.Error, match="is sparse, and expands to over 64 times the file"):
        library.load(b.save(path, y))
