"""What the tests of platforms and formats share."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from networks import Net, noise
from onnx import numpy_helper

HERE = Path()
SAMPLES = noise(8, 3, 12, 12)


def key_file(text):
    """Writes a user's platform, and returns the name to give for it."""
    Path("npu.ini").write_text(text)
    return "./npu.ini"


def like_onnxruntime(groups):
    return key_file(f"[platform]\nbased-on=onnxruntime\n{groups}\n")


def branching_net():
    """A classifier for SAMPLES with a residual block, a Concat and each form of convolution."""
    net = Net("N", 3, 12, 12)
    stem = net.op("Relu", net.conv("x", 3, 8, 3, name="stem"), name="stem_relu")
    wide = net.op("Clip", net.conv(stem, 8, 8, 3, 8, name="depthwise"), 0.0, 6.0, name="clip")
    total = net.op("Add", net.conv(wide, 8, 8, name="project"), stem, name="add")
    pooled = net.op("MaxPool", total, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    left = net.op("Relu", net.conv(pooled, 8, 4, name="left"), name="left_relu")
    right = net.conv(pooled, 8, 4, 3, 2, name="grouped")
    gated = net.op("Mul", right, net.op("Sigmoid", right), name="silu")
    mixed = net.conv(net.op("Concat", left, gated, axis=1, name="concat"), 8, 16, name="mix")
    flat = net.op("Flatten", net.op("GlobalAveragePool", mixed), name="flat")
    net.op("Gemm", flat, net.weights(5, 16), net.bias(5), transB=1, name="dense")
    return net.save(HERE)


def one_conv(weights, bias=None):
    """A 1x1 convolution of a row of pixels; `weights` is outputs by inputs."""
    weights = np.asarray(weights, np.float32)
    net = Net("N", weights.shape[1], 1, "W")
    net.op("Conv", "x", weights[..., None, None], *([] if bias is None else [bias]), name="conv")
    return net.save(HERE)


def row(*values):
    """One sample for a convolution with one input."""
    return np.array(values, np.float32).reshape(1, 1, 1, -1)


def ports(model):
    """The configs, by node and tensor."""
    return {(port.get_node(), port.get_tensor()): port for port in model.list_ports()}


def port(model, node, role):
    """A node's first config with that role."""
    found = (p for p in model.list_ports() if p.get_node() == node)
    return next(p for p in found if p.get_role().value_nick == role)


def constants(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def run_literally(path, x):
    """ONNX Runtime with no fusion, so each node means just what ONNX says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnx.checker.check_model(str(path), full_check=True)
    session = onnxruntime.InferenceSession(str(path), options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]
