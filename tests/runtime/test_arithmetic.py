"""The rules of docs/architecture.md, on hand-made QDQ graphs."""

import library
import numpy as np
import pytest
from networks import Net


def rounded(net, x, scale, zero_point):
    return net.op(
        "DequantizeLinear", net.op("QuantizeLinear", x, scale, zero_point), scale, zero_point
    )


def integer_conv(net, x, weights, **attributes):
    real = net.op("DequantizeLinear", np.int8(weights), 1.0, np.int8(0))
    return net.op("Conv", x, real, name="conv", **attributes)


def test_ties_round_to_even(tmp_path):
    net = Net(1, 4)
    net.op("QuantizeLinear", "x", 1.0, np.int8(0))
    (codes,) = library.run(net.save(tmp_path), np.float32([[0.5, 1.5, 2.5, -0.5]]))
    assert codes.tolist() == [[0, 2, 2, 0]]


def test_pairs_of_products_do_not_saturate(tmp_path):
    net = Net(1, 2, 1, 1)
    integer_conv(net, rounded(net, "x", 1.0, np.uint8(0)), np.full((1, 2, 1, 1), 127))
    model = net.save(tmp_path)
    assert library.precisions(model)["conv"] == "int8"
    assert library.run(model, np.full((1, 2, 1, 1), 255, np.float32))[0].item() == 64770


@pytest.mark.parametrize("size", [7, 8])
def test_padding_is_real_zero(size, tmp_path):
    random = np.random.default_rng(size)
    x, weights = (
        random.integers(-100, 100, (1, 5, size, size)),
        random.integers(-127, 128, (3, 5, 3, 3)),
    )
    net = Net(*x.shape)
    integer_conv(net, rounded(net, "x", 1.0, np.uint8(111)), weights, pads=[1] * 4, strides=[2, 2])

    padded = np.pad(x[0], ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    expected = np.einsum("chwij,ocij->ohw", windows, weights)
    assert np.array_equal(library.run(net.save(tmp_path), np.float32(x))[0][0], expected)


def test_sums_that_could_overflow_run_in_float(tmp_path):
    net = Net(1, 70000, 1, 1)
    integer_conv(net, rounded(net, "x", 1.0, np.uint8(0)), np.full((1, 70000, 1, 1), 127))
    model = net.save(tmp_path)
    (result,) = library.run(model, np.full((1, 70000, 1, 1), 255, np.float32))
    assert result.item() == pytest.approx(70000 * 127 * 255, rel=1e-3)
    assert library.describe(model)["nodes"][0]["kernel"] == "simulated"
