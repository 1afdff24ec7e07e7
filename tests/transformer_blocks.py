"""The parts of transformers, in the spellings that exporters use. Tokens are 1 x 20 x 32."""

import numpy as np

TOKENS, WIDTH, HEADS = 20, 32, 4
FEATURES = WIDTH // HEADS


def linear(net, x, inputs=WIDTH, outputs=WIDTH):
    return net.op("Add", net.bias(outputs), net.op("MatMul", x, net.weights(outputs, inputs).T))


def mean(net, x, axis):
    if net.opset >= 18:
        return net.op("ReduceMean", x, [axis])
    return net.op("ReduceMean", x, axes=[axis])


def affine(net, x, shape=(WIDTH,)):
    gains, offsets = 1 + net.bias(WIDTH), net.bias(WIDTH)
    return net.op("Add", net.op("Mul", gains.reshape(shape), x), offsets.reshape(shape))


def root_mean_square(net, x, axis=-1):
    return net.op("Sqrt", net.op("Add", mean(net, net.op("Pow", x, 2.0), axis), 1e-5))


def norm_operator(net, x):
    return net.op("LayerNormalization", x, 1 + net.bias(WIDTH), net.bias(WIDTH), epsilon=1e-6)


def norm_of_pytorch(net, x):
    centred = net.op("Sub", x, mean(net, x, -1))
    return affine(net, net.op("Div", centred, root_mean_square(net, centred)))


def norm_by_reciprocal(net, x):
    centred = net.op("Sub", x, mean(net, x, 2))
    variance = net.op("Add", 1e-3, mean(net, net.op("Mul", centred, centred), 2))
    return affine(net, net.op("Mul", net.op("Reciprocal", net.op("Sqrt", variance)), centred))


def norm_of_channels(net, x):
    """ConvNeXt's, which subtracts the mean twice."""
    image = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 1]), [1, WIDTH, 4, 5])
    centre = mean(net, image, 1)
    deviation = root_mean_square(net, net.op("Sub", image, centre), 1)
    y = affine(net, net.op("Div", net.op("Sub", image, centre), deviation), (WIDTH, 1, 1))
    return net.op("Transpose", net.op("Reshape", y, [1, WIDTH, TOKENS]), perm=[0, 2, 1])


def rms_norm(net, x):
    return net.op("Mul", net.op("Div", x, root_mean_square(net, x)), 1 + net.bias(WIDTH))


# Each has the opset to write it at.
NORMS = {
    "operator": (norm_operator, 17),
    "pytorch-11": (norm_of_pytorch, 11),
    "pytorch-18": (norm_of_pytorch, 18),
    "reciprocal": (norm_by_reciprocal, 13),
    "channels": (norm_of_channels, 13),
    "rms": (rms_norm, 13),
    "rms-operator": (lambda net, x: net.op("RMSNormalization", x, 1 + net.bias(WIDTH)), 23),
}


def gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, np.sqrt(2))), 1.0)
    return net.op("Mul", net.op("Mul", x, gate), 0.5)


def gelu_by_tanh(net, x):
    cubic = net.op("Add", x, net.op("Mul", net.op("Pow", x, 3.0), 0.044715))
    gate = net.op("Add", net.op("Tanh", net.op("Mul", cubic, np.sqrt(2 / np.pi))), 1.0)
    return net.op("Mul", net.op("Mul", x, 0.5), gate)


ACTIVATIONS = {
    "erf": (gelu, 17),
    "tanh": (gelu_by_tanh, 17),
    "operator": (lambda net, x: net.op("Gelu", x), 20),
    "quick": (lambda net, x: net.op("Mul", x, net.op("Sigmoid", net.op("Mul", x, 1.702))), 17),
    "silu": (lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)), 17),
}


def heads(net, x, perm=(0, 2, 1, 3)):
    return net.op("Transpose", net.op("Reshape", x, [0, -1, HEADS, FEATURES]), perm=perm)


def join_heads(net, x):
    return net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 1, 3]), [0, -1, WIDTH])


def attend(net, queries, keys, values, edit=lambda scores: scores):
    scores = net.op("Div", net.op("MatMul", queries, keys), np.sqrt(FEATURES))
    return join_heads(net, net.op("MatMul", net.op("Softmax", edit(scores), axis=3), values))


def project(net, x):
    queries, keys, values = (linear(net, x) for _ in range(3))
    return heads(net, queries), heads(net, keys, (0, 2, 3, 1)), heads(net, values)


def plain_attention(net, x):
    return attend(net, *project(net, x))


def scaled_dot_product(net, x):
    """PyTorch's, with a mask that hides every key from one query."""
    queries, keys, values = project(net, x)
    mask = np.where(net.random.random((TOKENS, TOKENS)) < 0.3, -np.inf, 0)
    mask[3] = -np.inf
    root = FEATURES**-0.25
    scores = net.op("MatMul", net.op("Mul", queries, root), net.op("Mul", keys, root))
    shares = net.op("Softmax", net.op("Add", scores, mask), axis=-1)
    shares = net.op("Where", net.op("IsNaN", shares), [0.0], shares)
    return join_heads(net, net.op("MatMul", shares, values))


def shifted_windows(net, x):
    """Swin's: four windows of five tokens, one projection, relative positions and a mask."""

    def roll(y, by):
        parts = net.op("Slice", y, [by], [TOKENS], [1]), net.op("Slice", y, [0], [by], [1])
        return net.op("Concat", *parts, axis=1)

    def edit(scores):
        scores = net.op("Add", scores, net.random.standard_normal((1, HEADS, 5, 5)))
        mask = -100.0 * (net.random.random((1, 4, 1, 5, 5)) < 0.3) * (1 - np.eye(5))
        scores = net.op("Add", net.op("Reshape", scores, [1, 4, HEADS, 5, 5]), mask)
        return net.op("Reshape", scores, [4, HEADS, 5, 5])

    y = linear(net, net.op("Reshape", roll(x, 2), [4, 5, WIDTH]), outputs=3 * WIDTH)
    y = net.op("Transpose", net.op("Reshape", y, [4, 5, 3, HEADS, FEATURES]), perm=[2, 0, 3, 1, 4])
    queries, keys, values = (net.op("Squeeze", part, [0]) for part in net.op("Split", y, outputs=3))
    y = attend(net, queries, net.op("Transpose", keys, perm=[0, 1, 3, 2]), values, edit)
    return roll(net.op("Reshape", y, [1, TOKENS, WIDTH]), TOKENS - 2)


def indexed_projection(net, x):
    """One projection whose parts are picked by index, with the heads as the batch."""
    y = net.op("Reshape", linear(net, x, outputs=3 * WIDTH), [TOKENS, 3, HEADS, FEATURES])
    y = net.op("Transpose", y, perm=[1, 2, 0, 3])
    queries, keys, values = (net.op("Gather", y, i) for i in range(3))
    scores = net.op(
        "MatMul", net.op("Mul", queries, 0.3), net.op("Transpose", keys, perm=[0, 2, 1])
    )
    y = net.op("MatMul", net.op("Softmax", scores, axis=-1), values)
    return net.op("Reshape", net.op("Transpose", y, perm=[1, 0, 2]), [1, TOKENS, WIDTH])


def changing_masks(net, x):
    """A bias and a mask of the keys that both depend on the input."""
    first = net.op("Transpose", net.op("Slice", "x", [0], [1], [2]), perm=[0, 2, 1])
    bias = net.op("Slice", "x", [0], [TOKENS], [2])

    def edit(scores):
        return net.op("Where", net.op("Greater", first, 1.0), -1e9, net.op("Add", bias, scores))

    return attend(net, *project(net, x), edit)


def attention_operator(net, x):
    operands = [linear(net, x) for _ in range(3)]
    return net.op("Attention", *operands, q_num_heads=HEADS, kv_num_heads=HEADS, is_causal=1)


ATTENTIONS = {
    "plain-11": (plain_attention, 11),
    "scaled-dot-product": (scaled_dot_product, 14),
    "shifted-windows": (shifted_windows, 17),
    "indexed-projection": (indexed_projection, 13),
    "changing-masks": (changing_masks, 17),
    "operator": (attention_operator, 23),
}


def block(net, x, norm=None, attention=plain_attention, activation=gelu):
    norm = norm or (norm_operator if net.opset >= 17 else norm_of_pytorch)
    x = net.op("Add", x, linear(net, attention(net, norm(net, x))))
    hidden = activation(net, linear(net, norm(net, x), outputs=2 * WIDTH))
    return net.op("Add", net.op("Mul", linear(net, hidden, 2 * WIDTH), 2 * net.bias(WIDTH)), x)
