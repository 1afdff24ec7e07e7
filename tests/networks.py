"""Small networks with seeded random weights."""

import numpy as np
from onnx import helper
from support import save_model


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


class Net:
    """Each method adds a node and returns its output's name, which is also the node's."""

    def __init__(self, *shape, seed=0, opset=13):
        self.inputs = {"x": list(shape)}
        self.nodes, self.constants, self.opset = [], {}, opset
        self.random = np.random.default_rng(seed)

    def constant(self, value):
        """Floats become float32, and integers int64."""
        array = np.asarray(value)
        name = f"constant{len(self.constants)}"
        self.constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def op(self, op, *inputs, name=None, outputs=1, **attributes):
        name = name or f"{op.lower()}{len(self.nodes)}"
        ports = [i if isinstance(i, str) else self.constant(i) for i in inputs]
        results = [name] if outputs == 1 else [f"{name}.{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, ports, results, name, **attributes))
        return name if outputs == 1 else results

    def weights(self, *shape):
        return self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

    def bias(self, count):
        return self.random.standard_normal(count) / 4

    def conv(self, x, inputs, outputs, kernel=1, group=1, **attributes):
        attributes.setdefault("pads", [kernel // 2] * 4)
        weights = self.weights(outputs, inputs // group, kernel, kernel)
        return self.op("Conv", x, weights, self.bias(outputs), group=group, **attributes)

    def save(self, folder, *outputs):
        return self.save_as(folder / "net.onnx", *outputs)

    def save_as(self, path, *outputs):
        """The output is the last node's unless some are named."""
        outputs = outputs or self.nodes[-1].output
        return save_model(path, self.nodes, self.inputs, outputs, self.constants, self.opset)
