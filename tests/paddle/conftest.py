import numpy as np
import pytest
from paddle_programs import Program


@pytest.fixture
def images():
    return np.random.default_rng(1).normal(size=(8, 3, 8, 8)).astype(np.float32)


@pytest.fixture
def network():
    """A small classifier: a branch, a depthwise layer, a residual and a matrix product."""
    random, p = np.random.default_rng(2), Program()

    def conv(x, shape, kind="conv2d", groups=1):
        inputs = {"Input": x, "Filter": p.parameter(random.normal(0, 0.3, shape))}
        x = p.op(kind, inputs, "Output", paddings=[shape[2] // 2] * 2, groups=groups)
        bias = p.parameter(random.normal(0, 0.1, shape[0]))
        return p.op("elementwise_add", {"X": x, "Y": bias}, axis=1)

    stem = p.op("relu6", conv(p.feed(-1, 3, 8, 8), (8, 3, 3, 3)))
    x = conv(p.op("relu", conv(stem, (8, 1, 3, 3), "depthwise_conv2d", 8)), (8, 8, 1, 1))
    x = p.op("elementwise_add", {"X": x, "Y": stem})
    x = p.op("pool2d", x, pooling_type="avg", global_pooling=True)
    p.fetch(p.op("mul", {"X": x, "Y": p.parameter(random.normal(size=(8, 5)))}))
    return p
