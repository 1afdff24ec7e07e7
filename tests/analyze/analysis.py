"""Analyses through the bindings, and the same figures from ONNX Runtime and NumPy."""

import json
from pathlib import Path

import library
import numpy as np
import onnx
import onnxruntime
from library import QCore
from networks import Net, noise
from onnx import helper, numpy_helper


def report(reference, model, *inputs, threads=2, samples=0, dump_dir=None):
    models = library.load(reference), library.load(model)
    analyzer = QCore.Analyzer.new(*models, "cpu", threads, samples)
    analyzer.push([library.to_tensor(x) for x in inputs])
    return analyzer.finish(dump_dir, None)


def analyze(*arguments, **options):
    return json.loads(report(*arguments, **options).to_json())


def by_name(result):
    return {layer["name"]: layer for layer in result["layers"]}


def small_net(names=("c0", "c1", "c2", "c3")):
    """A residual classifier, saved as net.onnx, and samples for it."""
    net = Net("n", 3, 12, 12)
    first = net.op("Relu", net.conv("x", 3, 8, 3, name=names[0]), name="r0")
    second = net.op("Relu", net.conv(first, 8, 8, 3, group=8, name=names[1]), name="r1")
    total = net.op("Add", net.conv(second, 8, 8, name=names[2]), first, name="sum")
    pooled = net.op("MaxPool", total, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    last = net.op("Relu", net.conv(pooled, 8, 8, 3, name=names[3]), name="r3")
    net.op("Gemm", net.op("Flatten", last), net.weights(10, 288), net.bias(10), transB=1, name="y")
    return net.save(Path()), noise(12, 3, 12, 12)


def quantized(path, x, equalize=False, **options):
    """Without gains, each tensor can be compared with the float model's as it is."""
    return library.save(library.quantize(path, x, equalize=equalize, **options), Path("int8.onnx"))


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def set_constant(model, name, array):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(array), name))


def spoil(path, name, factor):
    """A copy of a model with one constant multiplied."""
    model = onnx.load(path)
    set_constant(model, name, constants_of(model)[name] * np.float32(factor))
    onnx.save(model, "spoiled.onnx")
    return "spoiled.onnx"


def tensors(model, names, x):
    """Any of a model's tensors, from ONNX Runtime with nothing fused."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    del opened.graph.output[:]
    opened.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(opened.SerializeToString(), options)
    return session.run(None, {"x": x})


def sqnr(reference, other):
    reference = reference.astype(np.float64)
    return 10 * np.log10((reference**2).sum() / ((reference - other) ** 2).sum())


def distances(reference, other):
    """Of two tensors as wholes."""
    a, b = reference.astype(np.float64).ravel(), other.astype(np.float64).ravel()
    norm = np.linalg.norm
    return {
        "float_norm": norm(a),
        "quantized_norm": norm(b),
        "cosine_distance": 1 - a @ b / (norm(a) * norm(b)),
        "normalized_distance": norm(a / norm(a) - b / norm(b)),
        "distance": norm(a - b),
    }
