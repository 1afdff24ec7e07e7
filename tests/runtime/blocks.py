"""Pieces of networks: from a tensor of 1 x 8 x 9 x 10 to another, and its channel count."""

import numpy as np


def then(op, *inputs, **attributes):
    return lambda net, x: (net.op(op, x, *inputs, **attributes), 8)


def conv(outputs, kernel, **attributes):
    return lambda net, x: (net.conv(x, 8, outputs, kernel, **attributes), outputs)


def transposed(outputs, kernel, group=1, **attributes):
    def build(net, x):
        weights = net.weights(8, outputs // group, kernel, kernel)
        y = net.op("ConvTranspose", x, weights, net.bias(outputs), group=group, **attributes)
        return y, outputs

    return build


def resize(scale, **attributes):
    return then("Resize", "", [1.0, 1.0, scale, scale], **attributes)


def silu(net, x):
    return net.op("Mul", x, net.op("Sigmoid", x)), 8


def spelt_out_hardswish(net, x):
    gate = net.op("Clip", net.op("Add", x, 3.0), 0.0, 6.0)
    return net.op("Div", net.op("Mul", x, gate), 6.0), 8


def spelt_out_gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, np.sqrt(2))), 1.0)
    return net.op("Mul", net.op("Mul", x, gate), 0.5), 8


def residual(net, x):
    return net.op("Relu", net.op("Add", net.conv(x, 8, 8, 3), x)), 8


def squeeze_and_excite(net, x):
    squeezed = net.op("Relu", net.conv(net.op("GlobalAveragePool", x), 8, 4))
    return net.op("Mul", x, net.op("HardSigmoid", net.conv(squeezed, 4, 8))), 8


def fire(net, x):
    parts = [net.op("Relu", net.conv(x, 8, n, kernel)) for n, kernel in ((5, 1), (3, 3))]
    return net.op("Concat", *parts, axis=1), 8


def dense(net, x):
    both = net.op("Concat", x, net.conv(x, 8, 4), x, axis=1)
    statistics = [net.random.uniform(0.5, 2, 20) for _ in range(4)]
    return net.op("Relu", net.op("BatchNormalization", both, *statistics)), 20


def nested_concat(net, x):
    inner = net.op("Concat", net.conv(x, 8, 3), net.op("MaxPool", x, kernel_shape=[1, 1]), axis=1)
    return net.op("Concat", net.conv(inner, 11, 2), inner, axis=1), 13


def concat_rows(net, x):
    return net.op("Concat", x, net.conv(x, 8, 8), axis=2), 8


def shuffle(net, x):
    kept, changed = net.op("Split", x, [4, 4], axis=1, outputs=2)
    both = net.op("Concat", kept, net.op("Relu", net.conv(changed, 4, 4)), axis=1)
    swapped = net.op("Transpose", net.op("Reshape", both, [1, 2, 4, 9, 10]), perm=[0, 2, 1, 3, 4])
    return net.op("Reshape", swapped, [1, 8, 9, 10]), 8


def focus(net, x):
    parts = [net.op("Slice", x, [i, 1 - i], [8, 10], [2, 3], [2, 2]) for i in (0, 1)]
    return net.op("Concat", *parts, axis=1), 16


def scale_cycle(net, x):
    halved = net.conv(x, 8, 8, 3, strides=[3, 2])
    return net.op("Add", x, net.op("Resize", halved, "", "", [1, 8, 9, 10])), 8


def pixel_shuffle(net, x):
    return net.op("DepthToSpace", x, blocksize=2, mode="CRD"), 2


def one_dimension(net, x):
    line = net.op("Reshape", x, [1, 8, 90])
    line = net.op("Conv", line, net.weights(8, 8, 3), pads=[2, 0], strides=[2])
    return net.op("Unsqueeze", net.op("MaxPool", line, kernel_shape=[2]), [3]), 8


def fully_connected(net, x):
    hidden = net.op("Gemm", net.op("Flatten", x), net.weights(12, 720), net.bias(12), transB=1)
    hidden = net.op("Gemm", net.op("Relu", hidden), net.weights(8, 12).T, net.bias(8))
    return net.op("Reshape", hidden, [1, 8, 1, 1]), 8


# These run on integers from end to end.
INTEGER = {
    "stride": conv(5, 3, strides=[2, 2]),
    "uneven padding": conv(5, 3, pads=[0, 2, 1, 0]),
    "dilation": conv(8, 3, dilations=[2, 3]),
    "groups": conv(6, 3, group=2),
    "depthwise": conv(8, 5, group=8),
    "channel multiplier": conv(16, 3, group=8),
    "transposed": transposed(3, 2, strides=[2, 2]),
    "transposed with padding": transposed(
        4, 3, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    ),
    "transposed with gaps": transposed(4, 2, strides=[3, 1], dilations=[1, 2]),
    "transposed groups": transposed(6, 4, group=2, strides=[2, 2], pads=[1] * 4),
    "transposed depthwise": transposed(8, 4, group=8, strides=[2, 2], pads=[1] * 4),
    "max pool": then("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    "average pool": then("AveragePool", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]),
    "average with padding": then(
        "AveragePool", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1
    ),
    "nearest": resize(2.0),
    "linear": resize(1.7, mode="linear"),
    "corners": resize(2.0, mode="linear", coordinate_transformation_mode="align_corners"),
    "relu6": then("Clip", 0.0, 6.0),
    "narrow clip": then("Clip", 0.25, 0.75),
    "leaky": then("LeakyRelu", alpha=0.1),
    "prelu": then("PRelu", np.linspace(-0.5, 1, 8).reshape(8, 1, 1)),
    "tanh": then("Tanh"),
    "reversed": then("Slice", [-1], [-99], [3], [-1]),
    "gathered": then("Gather", [3, 0, 1, 1], axis=2),
} | {
    block.__name__: block
    for block in (
        silu,
        spelt_out_hardswish,
        spelt_out_gelu,
        residual,
        squeeze_and_excite,
        fire,
        dense,
        nested_concat,
        concat_rows,
        shuffle,
        focus,
        scale_cycle,
        pixel_shuffle,
        one_dimension,
        fully_connected,
    )
}


def attention(net, x):
    tokens = net.op("Transpose", net.op("Reshape", x, [1, 8, 90]), perm=[0, 2, 1])
    keys = net.op("Add", net.op("MatMul", tokens, net.weights(8, 8)), net.bias(8))
    scores = net.op("MatMul", tokens, net.op("Transpose", keys, perm=[0, 2, 1]))
    mixed = net.op("MatMul", net.op("Softmax", net.op("Mul", scores, 0.2)), tokens)
    return net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1]), [1, 8, 9, 10]), 8


def difference(net, x):
    return net.op("Sub", x, net.conv(x, 8, 1)), 8


# These have a part in float.
MIXED = {
    "instance norm": then("InstanceNormalization", np.ones(8), np.zeros(8)),
    "cubic": resize(2.0, mode="cubic"),
    "reflect": then("Pad", [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
    "position": then("Add", np.linspace(0, 1, 720).reshape(1, 8, 9, 10)),
    "attention": attention,
    "difference": difference,
}
