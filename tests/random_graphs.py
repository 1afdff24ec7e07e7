"""Seeded random networks, with the branches, moves and foldable chains that passes rewrite."""

from networks import Net, noise
from onnx import TensorProto, helper, numpy_helper, shape_inference


class RandomNet(Net):
    """Each tensor has four axes and a batch of 1. Each step takes one, and its shape."""

    def __init__(self, seed):
        super().__init__(seed=seed)
        self.inputs = {"x": [1, self.pick(1, 3, 4, 9, 16), self.pick(5, 8, 13), self.pick(6, 17)]}
        self.shapes = dict(self.inputs)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def other_like(self, shape, but_axis=None):
        def rest(sizes):
            return [size for axis, size in enumerate(sizes) if axis != but_axis]

        return self.pick(*(name for name, s in self.shapes.items() if rest(s) == rest(shape)))

    def window(self, shape):
        kernel = [min(self.pick(1, 2, 3, 3, 5), size) for size in shape[2:]]
        pads = [self.pick(0, size // 2) for size in kernel * 2]
        return {"kernel_shape": kernel, "pads": pads, "strides": [self.pick(1, 1, 2)] * 2}

    def convolution(self, x, shape):
        group = self.pick(*(g for g in (1, 1, 2, shape[1]) if shape[1] % g == 0))
        outputs = group * (self.pick(1, 2) if group > 1 else self.pick(1, 4, 7, 18))
        window = self.window(shape)
        weights = self.weights(outputs, shape[1] // group, *window["kernel_shape"])
        if self.pick(0, 0, 1):
            x = self.op("Pad", x, [0, 0, 1, 0, 0, 0, 2, 1])
        bias = self.pick([], [self.bias(outputs)])
        return self.op("Conv", x, weights, *bias, group=group, **window)

    def transposed_convolution(self, x, shape):
        weights = self.weights(shape[1], 3, *[self.pick(2, 3)] * 2)
        return self.op("ConvTranspose", x, weights, strides=[self.pick(1, 2), 1])

    def product(self, x, shape):
        return self.op("MatMul", x, self.weights(self.pick(3, 8), shape[3]).T)

    def pool(self, x, shape):
        return self.op(self.pick("MaxPool", "AveragePool"), x, **self.window(shape))

    def batch_norm(self, x, shape):
        scale, variance = self.random.uniform(0.5, 2, (2, shape[1]))
        bias, mean = self.bias(shape[1]), self.bias(shape[1])
        return self.op("BatchNormalization", x, scale, bias, mean, variance)

    def affine(self, x, shape):
        sizes = self.pick([], [shape[1], 1, 1], [shape[3]], shape)
        op, constant = self.pick("Add", "Mul", "Sub"), self.random.uniform(0.5, 1.5, sizes)
        return self.op(op, *self.pick((x, constant), (constant, x)))

    def activation(self, x, shape):
        op = self.pick("Relu", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "Identity")
        return self.op(op, x) if self.pick(0, 1, 1) else self.op("Clip", x, -0.5, 2.0)

    def combine(self, x, shape):
        return self.op(self.pick("Add", "Add", "Mul", "Sub", "Sum"), x, self.other_like(shape))

    def gate(self, x, shape):
        mean = self.op("ReduceMean", x, axes=self.pick([2, 3], [1], [1, 2]))
        return self.op("Mul", x, self.op("Sigmoid", mean))

    def concat(self, x, shape):
        axis = self.pick(1, 1, 2, 3)
        return self.op("Concat", self.other_like(shape, axis), x, axis=axis)

    def slice(self, x, shape):
        axis, step = self.pick(1, 2, 3), self.pick(1, 2, -1)
        return self.op("Slice", x, [shape[axis] // 2], [999 * step], [axis], [step])

    def transpose(self, x, shape):
        return self.op("Transpose", x, perm=[0, *map(int, self.random.permutation([1, 2, 3]))])

    def channels_last(self, x, shape):
        inner = self.op("Transpose", x, perm=[0, 2, 3, 1])
        inner = self.pick(self.affine, self.activation)(inner, [shape[i] for i in (0, 2, 3, 1)])
        return self.op("Transpose", inner, perm=[0, 3, 1, 2])

    def reshape(self, x, shape):
        return self.op("Reshape", x, self.pick([1, 0, -1, 1], [1, -1, shape[3], shape[2]]))

    def resize(self, x, shape):
        scales = [1.0, 1.0, self.pick(1.0, 2.0), self.pick(1.0, 2.0)]
        return self.op("Resize", x, "", scales, mode=self.pick("nearest", "linear"))

    def measure(self, name):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.inputs["x"])
        constants = [numpy_helper.from_array(array, key) for key, array in self.constants.items()]
        graph = helper.make_graph(self.nodes, "net", [x], [], constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])
        values = shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
        [value] = (value for value in values if value.name == name)
        return [dim.dim_value for dim in value.type.tensor_type.shape.dim]

    def grow(self, step):
        """Mostly from the newest tensor, so that chains form."""
        x = self.pick(*self.shapes, *list(self.shapes)[-1:] * 2 * len(self.shapes))
        result = step(self, x, self.shapes[x])
        self.shapes[result] = self.measure(result)


STEPS = [
    *[RandomNet.convolution, RandomNet.affine, RandomNet.activation, RandomNet.combine] * 2,
    RandomNet.transposed_convolution,
    RandomNet.product,
    RandomNet.pool,
    RandomNet.batch_norm,
    RandomNet.gate,
    RandomNet.concat,
    RandomNet.slice,
    RandomNet.transpose,
    RandomNet.channels_last,
    RandomNet.reshape,
    RandomNet.resize,
]


def save(seed, folder):
    """The path of a network, and four samples for it. One output may also be read by a node."""
    net = RandomNet(seed)
    for step in RandomNet.convolution, *(net.pick(*STEPS) for _ in range(9)), RandomNet.convolution:
        net.grow(step)
    read = {name for node in net.nodes for name in node.input}
    made = list(net.shapes)[1:]
    shared = net.pick(*made)
    outputs = [name for name in made if name not in read or name == shared]
    return net.save(folder, *outputs), noise(4, *net.inputs["x"][1:], seed=seed)
