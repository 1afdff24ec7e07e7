"""Every setting of a port, against NumPy's arithmetic and ONNX Runtime's reading of the export."""

import library
import numpy as np
import pytest
from exports import (
    SAMPLES,
    branching_net,
    constants,
    key_file,
    like_onnxruntime,
    one_conv,
    port,
    ports,
    row,
    run_literally,
)
from networks import noise
from support import ort_run, relative_error

RULES = {
    "half-even": (np.rint, [2, -2]),
    "half-up": (lambda v: np.floor(v + 0.5), [3, -2]),
    "half-down": (lambda v: np.ceil(v - 0.5), [2, -3]),
    "half-towards-zero": (lambda v: np.sign(v) * np.ceil(abs(v) - 0.5), [2, -2]),
    "half-away-from-zero": (lambda v: np.sign(v) * np.floor(abs(v) + 0.5), [3, -3]),
    "nearest": (lambda v: np.sign(v) * np.floor(abs(v) + 0.5), [3, -3]),
    "up": (np.ceil, [3, -2]),
}


def only(group, settings, model, calibration):
    """Quantizes one kind of port of a Conv, and saves the result as out.onnx."""
    keys = "\n".join(settings.split())
    platform = key_file(f"[platform]\noperators=Conv\nfloat-outputs=false\n[{group}]\n{keys}\n")
    options = {"platform": platform, "method": "minmax", "bias_correction": False}
    quantized = library.quantize(model, calibration, **options)
    library.save(quantized, "out.onnx")
    return quantized


def assert_everyone_gives(expected, x):
    np.testing.assert_array_equal(run_literally("out.onnx", x), expected)
    np.testing.assert_array_equal(library.run("out.onnx", x)[0], expected)


def rounded(x, scale, zero_point, low, high, rule=np.rint):
    scale, zero_point = np.float32(scale), np.float32(zero_point)
    return (np.clip(rule(x / scale) + zero_point, low, high) - zero_point) * scale


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", range(2, 17))
def test_every_width_of_an_activation(bits, symmetric):
    model = only("input", f"bits={bits} symmetric={symmetric}", one_conv([[1]]), row(-1, 2))
    config = port(model, "conv", "input")
    low = -(2 ** (bits - 1)) if symmetric else 0
    high = low + 2**bits - 1
    (scale,), (zero_point,) = config.get_scales(), config.get_zero_points()

    assert (config.props.min, config.props.max) == (low, high)
    assert scale == pytest.approx(2 / high if symmetric else 3 / high, rel=1e-6)
    assert zero_point == (0 if symmetric else round(high / 3))
    x = 3 * noise(1, 1, 1, 500)
    assert_everyone_gives(rounded(x, scale, zero_point, low, high), x)


@pytest.mark.parametrize(
    ("settings", "scale", "zero_point"),
    [
        ("min=-128 max=127", 3 / 255, -43),
        ("min=-127 max=127 symmetric=true", 2 / 127, 0),
        ("min=0 max=255 symmetric=true", 2 / 127, 128),
        ("min=1 max=100", 3 / 99, 34),
        ("min=-10 max=100 symmetric=true", 2 / 10, 0),
        ("bits=12 min=-2000 max=1000", 3 / 3000, -1000),
        ("power-of-two=true", 2**-6, 64),
        ("power-of-two=true symmetric=true", 2**-5, 0),
    ],
)
@pytest.mark.parametrize("group", ["input", "output"])
def test_explicit_ranges_and_powers_of_two(group, settings, scale, zero_point):
    config = port(only(group, settings, one_conv([[1]]), row(-1, 2)), "conv", group)

    assert config.get_scales() == pytest.approx([scale], rel=1e-6)
    assert config.get_zero_points() == [zero_point]
    x = 9 * noise(1, 1, 1, 500)
    limits = config.props.min, config.props.max
    assert_everyone_gives(rounded(x, *config.get_scales(), zero_point, *limits), x)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("group", ["input", "output"])
def test_rounding_of_activations(group, rule):
    model = only(group, f"symmetric=true rounding={rule}", one_conv([[1]]), row(-127, 127))
    function, ties = RULES[rule]
    x = row(2.5, -2.5, *np.arange(-140, 140, 0.25))

    expected = rounded(x, 1, 0, -128, 127, function)
    assert list(expected.flat[:2]) == ties
    assert_everyone_gives(expected, x)
    assert any("simulated" in text for text in model.get_warnings()) == (rule != "half-even")


@pytest.mark.parametrize("rule", RULES)
def test_rounding_of_weights(rule):
    weights = np.arange(-127, 127.1, 0.25).reshape(-1, 1)
    only("weight", f"symmetric=true rounding={rule}", one_conv(weights), row(1))

    (codes,) = (a for a in constants("out.onnx").values() if a.ndim == 4)
    np.testing.assert_array_equal(codes.ravel(), RULES[rule][0](weights.ravel()))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [2, 3, 4, 7, 8, 9, 12, 16])
def test_grids_of_weights(bits, symmetric, per_channel):
    weights = noise(6, 40) * np.logspace(-2, 1, 6, dtype=np.float32)[:, None]
    settings = f"bits={bits} symmetric={symmetric} per-channel={per_channel}"
    config = port(only("weight", settings, one_conv(weights), noise(2, 40, 1, 3)), "conv", "weight")
    scales, zero_points = np.c_[config.get_scales()], np.c_[config.get_zero_points()]

    groups = weights if per_channel else weights.reshape(1, -1)
    steps = 2 ** (bits - 1) - 1 if symmetric else 2**bits - 1
    widths = abs(groups).max(1) if symmetric else np.ptp(groups, axis=1)
    np.testing.assert_allclose(scales.ravel(), widths / steps, rtol=1e-6)
    expected = rounded(weights, scales, zero_points, config.props.min, config.props.max)
    assert (abs(expected - weights) <= 0.51 * scales).all()
    assert_everyone_gives(expected[None, :, None], np.eye(40, dtype=np.float32)[None, :, None])


@pytest.mark.parametrize(
    "settings", ["", "symmetric=true", "bits=5", "bits=16", "rounding=half-up", "power-of-two=true"]
)
@pytest.mark.parametrize("group", ["input", "output"])
def test_per_channel_activations(group, settings):
    x = noise(4, 3, 1, 50) * np.float32([0.01, 1, 100])[:, None, None]
    model = only(group, f"per-channel=true {settings}", one_conv(np.eye(3)), x)
    config = port(model, "conv", group)
    scales, zero_points = (
        np.reshape(values, (3, 1, 1)) for values in (config.get_scales(), config.get_zero_points())
    )

    assert config.get_axis() == 1
    assert scales[2] > 1000 * scales[0]
    grid = scales, zero_points, config.props.min, config.props.max
    grid += (RULES[config.props.rounding.value_nick][0],)
    assert (abs(rounded(x, *grid) - x) <= 0.51 * scales).all()
    assert_everyone_gives(rounded(2 * x, *grid), 2 * x)


@pytest.mark.parametrize(
    ("groups", "tolerance"),
    [
        ("[activation]\nbits=16\n[weight]\nbits=16", 1e-3),
        ("[activation]\nbits=12\nsymmetric=true", 0.01),
        ("[activation]\nbits=6", 0.08),
        ("[activation]\nmin=-128\nmax=127", 0.03),
        ("[activation]\nper-channel=true", 0.03),
        ("[activation]\nper-channel=true\nbits=7\nsymmetric=true", 0.05),
        ("[activation]\npower-of-two=true\nsymmetric=true\n[weight]\npower-of-two=true", 0.06),
        ("[activation]\nrounding=half-down", 0.03),
        ("[input]\nbits=7\n[output Add]\nbits=10", 0.04),
        ("[output]\nstate=float", 0.03),
        ("[input]\nstate=float", 0.03),
        ("[activation Conv depthwise]\nbits=16", 0.03),
        ("[weight]\nbits=4", 0.2),
        ("[weight]\nbits=8\nsymmetric=false\nper-channel=false", 0.03),
        ("[weight Gemm]\nstate=float", 0.03),
        ("[bias]\nbits=16", 0.03),
        ("[bias]\nstate=float", 0.03),
        ("add-scales=shared\nconcat-scales=shared\nfloat-outputs=false", 0.03),
        ("fusable=\n", 0.03),
        ("fusable=activations\n", 0.03),
    ],
)
def test_whole_networks(groups, tolerance):
    net = branching_net()
    platform = like_onnxruntime(groups)
    library.save(library.quantize(net, SAMPLES, platform=platform, equalize=False), "out.onnx")
    (in_float,) = ort_run(net, SAMPLES)
    literal = run_literally("out.onnx", SAMPLES)

    assert 0 < relative_error(literal, in_float) < tolerance
    assert relative_error(library.run("out.onnx", SAMPLES)[0], literal) < tolerance / 3
    assert relative_error(ort_run("out.onnx", SAMPLES)[0], literal) < tolerance / 3


def scales_at(node, groups):
    model = library.quantize(branching_net(), SAMPLES, platform=like_onnxruntime(groups))
    return [p.get_scales()[0] for p in model.list_ports() if p.get_node() == node]


def test_an_adds_inputs_share_the_wider_range():
    first, second, output = scales_at("add", "add-scales=own")
    shared = scales_at("add", "add-scales=shared")

    assert first != second
    assert shared[0] == shared[1] >= 0.99 * max(first, second)
    assert shared[2] == pytest.approx(output)


def test_a_concats_ports_share_one_scale():
    assert len(set(scales_at("concat", "concat-scales=own")[:2])) == 2
    assert len(set(scales_at("concat", "concat-scales=shared"))) == 1


def test_powers_of_two_hold_for_every_scale():
    groups = "add-scales=shared\n[activation]\npower-of-two=true\n[weight]\npower-of-two=true"
    model = library.quantize(branching_net(), SAMPLES, platform=like_onnxruntime(groups))
    exponents = np.log2([scale for p in model.list_ports() for scale in p.get_scales()])

    assert len(exponents) > 100
    np.testing.assert_array_equal(exponents, exponents.round())


def test_the_five_states():
    configs = ports(library.quantize(branching_net(), SAMPLES))
    states = {key: config.get_state().value_nick for key, config in configs.items()}

    assert states["stem", "x"] == states["stem_relu", "stem_relu"] == "active"
    assert states["stem", "constant0"] == states["stem", "constant1"] == "baked"
    assert states["stem", "stem"] == states["depthwise", "stem_relu"] == "overlapped"
    assert states["pool", "pool"] == "passive"
    assert states["dense", "dense"] == "float"
    assert configs["pool", "pool"].get_master() == configs["add", "add"]


def test_an_activation_fuses_only_where_both_nodes_are_quantized():
    model = library.quantize(branching_net(), SAMPLES, keep_float="stem_relu")

    assert port(model, "stem", "output").get_state().value_nick == "active"
    assert port(model, "left", "output").get_state().value_nick == "overlapped"


@pytest.mark.parametrize("groups", ["[activation]\nbits=16", "[activation]\nper-channel=true"])
def test_a_config_without_a_kernel_says_so(groups):
    model = library.quantize(branching_net(), SAMPLES, platform=like_onnxruntime(groups))
    kernels = {node["name"]: node["kernel"] for node in library.describe(model)["nodes"]}

    assert any("simulated in float" in text for text in model.get_warnings())
    assert kernels["project"] == "simulated"
