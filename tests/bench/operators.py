"""Times each operator in float on one thread, beside ONNX Runtime, at a size from a vision network.

    ./run python tests/bench/operators.py [WORD ...]

Each time is the shortest of several runs of a model with that one node, so it includes taking the
input and giving the output. Nodes whose output size depends on the data are left out, since
`qcore bench` times only the static plan.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import ort_session, qcore_json

RUNS = 15
RANDOM = np.random.default_rng(0)
MAP, TOKENS, SCORES = (1, 64, 56, 56), (1, 197, 384), (1, 21, 96, 96)
UNARY = """Abs Acos Asin Atan Asinh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Tan Tanh ThresholdedRelu GlobalAveragePool GlobalMaxPool GlobalLpPool
    MeanVarianceNormalization Flatten Trilu"""
BINARY = "Add Div Equal Greater GreaterOrEqual Less Max Mean Min Mul PRelu Pow Sub Sum"
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"

Case = tuple[str, str, tuple[int, ...], list[object], dict[str, object]]


def case(label: str, shape: tuple[int, ...], *constants: object, **attributes: object) -> Case:
    """The label starts with the operator. A constant that is a tuple is noise of that shape."""
    return label, label.split()[0], shape, list(constants), attributes


def indices(size: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(0, size, shape)


def list_cases() -> list[Case]:
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    regions = np.sort(RANDOM.uniform(0, 56, (20, 2, 2)), axis=1).reshape(20, 4)
    return [
        *(case(op, MAP) for op in UNARY.split()),
        *(case(op, MAP, (64, 1, 1)) for op in BINARY.split()),
        *(case(f"Reduce{op} {axis}", MAP, [axis]) for op in REDUCTIONS.split() for axis in (1, 3)),
        *(
            case(f"{op} {axis}", SCORES, axis=axis)
            for op in ("ArgMax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization")
            for axis in (1, 3)
        ),
        *(case(op, MAP, **window) for op in ("AveragePool", "MaxPool", "LpPool")),
        *(
            case(f"Resize {mode}", (1, 32, 40, 40), None, [1, 1, 2.0, 2], mode=mode)
            for mode in ("nearest", "linear", "cubic")
        ),
        *(
            case(f"Pad {mode}", MAP, [0, 0, 1, 1] * 2, mode=mode)
            for mode in ("constant", "reflect")
        ),
        *(
            case(op, (40, 1, 128), (1, gates * 128, 128), (1, gates * 128, 128), hidden_size=128)
            for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
        ),
        case("Conv", (1, 32, 40, 40), (32, 32, 3, 3), pads=[1] * 4),
        case("Conv dilated", (1, 32, 40, 40), (32, 32, 3, 3), pads=[4] * 4, dilations=[4, 4]),
        case(
            "Conv dilated far", (1, 64, 33, 33), (64, 64, 3, 3), pads=[18] * 4, dilations=[18, 18]
        ),
        case(
            "Conv depthwise dilated", MAP, (64, 1, 3, 3), pads=[2] * 4, dilations=[2, 2], group=64
        ),
        case("Conv grouped", (1, 64, 28, 28), (64, 8, 3, 3), pads=[1] * 4, group=8),
        case("Conv 3-D", (1, 16, 12, 12, 12), (16, 16, 3, 3, 3), pads=[1] * 6),
        case("ConvTranspose", (1, 32, 28, 28), (32, 32, 4, 4), strides=[2, 2], pads=[1] * 4),
        case("ConvTranspose 3-D", (1, 16, 12, 12, 12), (16, 16, 2, 2, 2), strides=[2, 2, 2]),
        case("MaxPool 3-D", (1, 16, 24, 24, 24), kernel_shape=[2] * 3, strides=[2] * 3),
        case("DeformConv", (1, 32, 28, 28), (32, 32, 3, 3), (1, 18, 28, 28), pads=[1] * 4),
        case("Gemm", (1, 1024), (1024, 1000)),
        case("MatMul", TOKENS, (384, 384)),
        case("MatMul stacked", (1, 6, 197, 64), (1, 6, 64, 197)),
        case("Einsum", (1, 64, 56, 56), (1, 50, 64), equation="bchw,bkc->bkhw"),
        case("BatchNormalization", MAP, *[(64,)] * 4),
        case("InstanceNormalization", MAP, (64,), (64,)),
        case("GroupNormalization", MAP, (64,), (64,), num_groups=8),
        case("LayerNormalization", TOKENS, (384,), (384,)),
        case("RMSNormalization", TOKENS, (384,)),
        case("LRN", MAP, size=5),
        case("GridSample", (1, 32, 56, 56), RANDOM.uniform(-1, 1, (1, 56, 56, 2))),
        case("AffineGrid", (1, 2, 3), [1, 3, 224, 224]),
        case("RoiAlign", MAP, regions, [0] * 20, output_height=7, output_width=7, sampling_ratio=2),
        case("MaxRoiPool", MAP, np.c_[np.zeros(20), regions], pooled_shape=[7, 7]),
        case("Col2Im", (1, 32 * 9, 28 * 28), [28, 28], [3, 3], pads=[1] * 4),
        case(
            "MaxUnpool",
            (1, 64, 28, 28),
            indices(64 * 56 * 56, 1, 64, 28, 28),
            kernel_shape=[2, 2],
            strides=[2, 2],
        ),
        case("DepthToSpace", MAP, blocksize=2),
        case("SpaceToDepth", MAP, blocksize=2),
        case("DFT", (64, 32, 32, 1)),
        case("TopK", (1, 8400 * 20), [300]),
        case("TopK rows", (1, 2000, 80), [5]),
        case("CumSum", MAP, np.int64(3)),
        case("Cast", MAP, to=onnx.TensorProto.INT32),
        case("Clip", MAP, 0.0, 6.0),
        case("Mod", MAP, 0.3, fmod=1),
        case("Concat", MAP, MAP, axis=1),
        case("Expand", (1, 64, 1, 56), list(MAP)),
        case("Tile", (1, 16, 56, 28), [1, 4, 1, 2]),
        case("Slice", MAP, [0, 0], [56, 56], [2, 3], [2, 2]),
        case("Transpose", MAP, perm=[0, 2, 3, 1]),
        case("Gather", (8400, 84), indices(8400, 3000)),
        case("Gather last", (1, 8400, 84), indices(84, 20), axis=2),
        case("GatherElements", (8400, 84), indices(8400, 1000, 84)),
        case("GatherND", (8400, 84), indices(84, 20000, 2)),
        case("ScatterElements", (8400, 84), indices(8400, 1000, 84), (1000, 84)),
        case("ScatterND", (8400, 84), indices(84, 20000, 2), (20000,)),
        case("OneHot", (96, 96), 21.0, [0.0, 1.0]),
        case("QuantizeLinear", MAP, 0.1),
        case("DynamicQuantizeLinear", MAP),
    ]


def as_constant(value: object) -> np.ndarray:
    array = RANDOM.uniform(0.1, 1, value) if isinstance(value, tuple) else np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def make_model(
    op: str, shape: tuple[int, ...], constants: list[object], attributes: dict[str, object]
) -> onnx.ModelProto:
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    outputs = ["y", "y1", "y2"][: {"TopK": 2, "DynamicQuantizeLinear": 3}.get(op, 1)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], outputs, **attributes)],
        op,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info("y")],
        [
            numpy_helper.from_array(as_constant(value), name)
            for name, value in zip(names, constants, strict=True)
            if name
        ],
    )
    opset = helper.make_opsetid("", 23 if op == "RMSNormalization" else 21)
    return helper.make_model(graph, opset_imports=[opset], ir_version=11)


def time_onnx_runtime(path: Path, shape: tuple[int, ...]) -> float:
    session, times = ort_session(path, threads=1), []
    feed = {"x": RANDOM.uniform(-1, 1, shape).astype(np.float32)}
    for _ in range(RUNS):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def main() -> None:
    print(f"{'operator':28} {'qcore ms':>9} {'ORT ms':>9} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "node.onnx"
        for label, op, shape, constants, attributes in list_cases():
            if sys.argv[1:] and not any(word in label for word in sys.argv[1:]):
                continue
            onnx.save(make_model(op, shape, constants, attributes), path)
            options = ["--backend", "cpu", "--threads", 1, "--runs", RUNS]
            ours, theirs = (
                qcore_json("bench", path, *options)["min_ms"],
                time_onnx_runtime(path, shape),
            )
            print(f"{label:28} {ours:9.3f} {theirs:9.3f} {ours / theirs:6.1f}", flush=True)


if __name__ == "__main__":
    main()
